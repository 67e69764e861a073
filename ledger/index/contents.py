"""Lookups in the index that tell an export what it holds."""

from collections.abc import Sequence
from typing import Literal

from ledger.index.fitness import Effect
from ledger.index.snapshot import Snapshot
from ledger.store.tree import IN_LIST, in_list

Having = Literal["archived", "superseded", "pinned", "related", "labelled"] | int
"""A property of a memory. A number is one of the flags in `style`."""

_CONDITIONS: dict[Having, str] = {
    "archived": "archived",
    "superseded": "superseded_by NOT NULL",
    "pinned": "pinned",
    "related": f"pos IN (SELECT target FROM touches WHERE effect = {Effect.RELATED_TO:d})",
    "labelled": "type <> 'fact' OR category NOT NULL OR project NOT NULL",
}
_MAX_TAGS = 2000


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
