"""Lookups that sum up the index: its labels, its sessions, and the memories that a person has reviewed."""

import json
from collections.abc import Collection, Iterator

from ledger.index.filters import Filters
from ledger.index.snapshot import Snapshot

_MAX_LABELS = 1000


def list_label_examples(snapshot: Snapshot) -> set[int]:
    """Return a memory for each of the commonest tags, categories and projects. The index has only their hashes."""
    commonest = f"ORDER BY count(*) DESC LIMIT {_MAX_LABELS}"
    examples = (
        f"SELECT max(pos) FROM tags GROUP BY tag {commonest}",
        f"SELECT max(pos) FROM all_memories WHERE category NOT NULL GROUP BY category {commonest}",
        f"SELECT max(last) FROM places GROUP BY project ORDER BY sum(memories) DESC LIMIT {_MAX_LABELS}",
    )
    queries = (f"SELECT pos FROM memories WHERE pos IN ({sql})" for sql in examples)
    return {pos for sql in queries for (pos,) in snapshot.index.execute(sql)}


def list_sessions(snapshot: Snapshot) -> Iterator[tuple[int, int, int, int, int, int]]:
    """Yield a session's key, first and last time, one position, and its numbers of memories and of receipts.

    A session that has both comes twice.
    """
    return snapshot.rows(
        "SELECT session, min(at), max(at), max(pos), count(*), 0 FROM memories WHERE session NOT NULL GROUP BY session"
        " UNION ALL SELECT session, min(r.at), max(r.at), max(pos), 0, count(*)"
        " FROM receipts r CROSS JOIN events USING (pos) GROUP BY session"
    )


def find_by_leaves(snapshot: Snapshot, filters: Filters, leaves: Collection[str]) -> set[int]:
    """Return the matching memories whose first version has one of these leaf hashes, given in hex."""
    where, params = filters.sql(snapshot)
    is_named = "ifnull(first_leaf, leaf) IN (SELECT unhex(value) FROM json_each(?))"
    sql = f"SELECT pos FROM memories m WHERE {where} AND {is_named}"
    rows = snapshot.index.execute(sql, (*params, json.dumps(list(leaves)))) if leaves else ()
    return {pos for (pos,) in rows}
