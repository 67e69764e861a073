"""Lookups that sum up the index: its labels, its sessions, its flagged memories, and what an export holds."""

import json
from collections.abc import Collection, Iterator, Sequence
from typing import Literal

from ledger.search.filters import Filters
from ledger.search.style import PAST_TURN
from ledger.store.index.fitness import FULL, Effect
from ledger.store.index.snapshot import Snapshot
from ledger.store.tree import IN_LIST, in_list

_MAX_LABELS = 1000
_MAX_TAGS = 2000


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


def list_sessions(snapshot: Snapshot) -> Iterator[tuple[int, int, int, int, int, int, int]]:
    """Yield a session's key, first and last time, one position, and its numbers of memories, turns and receipts.

    A session that has memories and receipts comes twice. An imported or relabelled memory counts at `decay_start`,
    when it was written here. A past turn counts at its own date, since it names the session that it happened in.
    """
    is_turn = f"marks & {PAST_TURN}"
    at = f"iif({is_turn}, at, decay_start)"
    return snapshot.rows(
        f"SELECT session, min({at}), max({at}), max(pos), count(*), count(*) FILTER (WHERE {is_turn}), 0"
        f" FROM memories m WHERE session NOT NULL AND {snapshot.gate.condition} GROUP BY session"
        " UNION ALL SELECT session, min(r.at), max(r.at), max(pos), 0, 0, count(*)"
        " FROM receipts r CROSS JOIN events USING (pos) GROUP BY session"
    )


def find_by_leaves(snapshot: Snapshot, filters: Filters, leaves: Collection[str]) -> set[int]:
    """Return the matching memories whose first version has one of these leaf hashes, given in hex."""
    if not leaves:
        return set()
    where, params = filters.sql(snapshot)
    is_named = "ifnull(first_leaf, leaf) IN (SELECT unhex(value) FROM json_each(?))"
    sql = f"SELECT pos FROM memories m WHERE {where} AND {is_named}"
    return {pos for (pos,) in snapshot.index.execute(sql, (*params, json.dumps(list(leaves))))}


Having = Literal["any", "archived", "superseded", "pinned", "disputed", "rated", "related"] | int
"""A property of a memory. A number is one of the flags in `style`."""

_CONDITIONS: dict[Having, str] = {
    "any": "1",
    "archived": "archived",
    "superseded": "superseded_by NOT NULL",
    "pinned": "pinned",
    "related": f"pos IN (SELECT target FROM touches WHERE effect = {Effect.RELATED_TO:d})",
    "disputed": "disputed",
    "rated": f"fitness < {FULL}",
}


def list_memories(snapshot: Snapshot, among: Sequence[int], having: Having) -> list[int]:
    """Return those of these positions that hold a memory with the property, in order."""
    condition = _CONDITIONS.get(having) or f"flags & {having:d}"
    if isinstance(among, range):
        where, params = "BETWEEN ? AND ?", list[int | str]((among.start, among.stop - 1))
    else:
        where, params = IN_LIST, [*in_list(among)]
    sql = f"SELECT pos FROM memories WHERE pos {where} AND ({condition}) ORDER BY pos"
    return [pos for (pos,) in snapshot.index.execute(sql, params)]


def list_tag_examples(snapshot: Snapshot) -> set[int]:
    """Return a memory for each of the commonest tags, since the index has only their hashes."""
    sql = f"SELECT max(pos) FROM tags JOIN memories USING (pos) GROUP BY tag ORDER BY count(*) DESC LIMIT {_MAX_TAGS}"
    return {pos for (pos,) in snapshot.index.execute(sql)}
