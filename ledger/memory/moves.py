"""The index of moves: replaced memories whose text has since been made private, or moved to another project.

No record changes, so the earlier version keeps the text under its old labels. The gate holds it to the new ones too.
"""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import apsw

from ledger.search.style import PRIVATE
from ledger.store.index.fitness import Effect
from ledger.store.index.schema import hash_prefix


class _Reach(NamedTuple):
    project: int | None
    folder: int | None
    flags: int


class _Version(NamedTuple):
    pos: int
    superseded_by: int | None
    reach: _Reach


def update(db: apsw.Connection, texts: Collection[int]) -> None:
    """Work out the moves of the memories with these `text_key`s."""
    sql = f"SELECT leaf, pos, superseded_by, project, folder, marks & {PRIVATE} FROM memories WHERE text = ?"
    for text in texts:
        versions = {
            hash_prefix(leaf): _Version(pos, superseded_by, _Reach(*reach))
            for leaf, pos, superseded_by, *reach in db.execute(sql, (text,))
        }
        db.execute("DELETE FROM moves WHERE pos IN (SELECT pos FROM all_memories WHERE text = ?)", (text,))
        for version, last in _pair_with_last(versions).items():
            reach = last.reach
            if last.superseded_by is not None and _has_erased_relabel(db, last):
                reach = reach._replace(flags=PRIVATE)  # its labels went with it, and may have said so
            if reach != version.reach:
                db.execute("INSERT INTO moves VALUES (?, ?, ?, ?)", (version.pos, *reach))


def select_failing(condition: str) -> str:
    """Return SQL for the positions of the memories whose text, where it is now, fails a condition on `m`."""
    return f"SELECT pos FROM moves m WHERE NOT ({condition})"


def _pair_with_last(versions: Mapping[int, _Version]) -> dict[_Version, _Version]:
    """Return, for each version, the last of its replacements that has its text, or else itself."""
    last: dict[_Version, _Version] = {}
    for version in versions.values():
        chain = set()
        while version not in last and version not in chain:
            chain.add(version)
            if version.superseded_by is not None:
                version = versions.get(version.superseded_by, version)
        last |= dict.fromkeys(chain, last.get(version, version))
    return last


def _has_erased_relabel(db: apsw.Connection, version: _Version) -> bool:
    """Only a replacement that changes no text carries the fitness over."""
    sql = f"""
        SELECT 1 FROM touches older
        CROSS JOIN touches newer ON newer.pos = older.pos AND newer.effect = {Effect.SUPERSEDES:d}
        CROSS JOIN touches carry
            ON (carry.target, carry.effect, carry.pos) = (newer.target, {Effect.CARRY_FITNESS:d}, newer.pos)
        WHERE (older.target, older.effect, older.value) = (?, {Effect.SUPERSEDED:d}, ?) LIMIT 1
    """
    return bool(db.execute(sql, (version.pos, version.superseded_by)).get)
