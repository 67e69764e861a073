"""The index's table of vectors, and the setting that names their model."""

import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

import apsw

from ledger.proof.members import read_cues
from ledger.proof.record import Json
from ledger.store.index.file import DAMAGE_ERRORS
from ledger.store.state import State
from ledger.store.tree import IN_LIST, in_list

_WANTED = "(key IS NULL OR length > 0)"
"""A keyed value may have no text, so that no search finds it."""
_MISSING = f"{_WANTED} AND NOT EXISTS (SELECT 1 FROM vectors WHERE pos = m.pos)"


class Setting(NamedTuple):
    model: str
    folder: str
    digest: str

    @staticmethod
    def of(state: State) -> "Setting | None":
        members = state.settings.get("semantic")
        return Setting(*(members[name] for name in Setting._fields)) if members else None


def find_missing(db: apsw.Connection, first: int, end: int, limit: int) -> list[int]:
    """Return the first memories in this range that have no vector."""
    rows = db.execute(
        f"SELECT pos FROM memories m WHERE pos >= ? AND pos < ? AND {_MISSING} ORDER BY pos LIMIT ?",
        (first, end, limit),
    )
    return [pos for (pos,) in rows]


def find_missing_among(db: apsw.Connection, positions: Iterable[int], limit: int) -> list[int]:
    """Return the last current ones of these memories that have no vector."""
    sql = f"SELECT pos FROM memories m WHERE pos {IN_LIST} AND superseded_by IS NULL AND {_MISSING}"
    return [pos for (pos,) in db.execute(f"{sql} ORDER BY pos DESC LIMIT {limit:d}", in_list(positions))]


def count_wanted(db: apsw.Connection) -> int:
    return int(db.execute(f"SELECT count(*) FROM memories WHERE {_WANTED}").get)


def count(db: apsw.Connection) -> int:
    return int(db.execute("SELECT count(*) FROM vectors").get)


def save(db: apsw.Connection, vectors: Iterable[tuple[int, bytes | None, bytes]]) -> None:
    """Store each vector, given with its memory's position and leaf hash, unless that memory is gone."""
    latest = db.execute("SELECT ifnull(max(added), 0) FROM vectors").get
    first = max(latest + 1, time.time_ns() // 1000)  # based on the clock, so that it rises across a rebuild
    db.executemany(
        "INSERT OR IGNORE INTO vectors SELECT ?1, pos, ?4 FROM all_memories WHERE pos = ?2 AND leaf = ifnull(?3, leaf)",
        ((added, *vector) for added, vector in enumerate(vectors, first)),
    )


def copy(old: apsw.Connection, new: apsw.Connection) -> None:
    """Carry the vectors over to a rebuilt index. Each is read by itself, so a damaged page costs only its own."""
    sql = "SELECT vector FROM vectors JOIN all_memories USING (pos) WHERE pos = ? AND leaf = ?"

    with suppress(*DAMAGE_ERRORS):
        if old.execute("SELECT 1 FROM vectors LIMIT 1").get is None:
            return

    def read_intact() -> Iterator[tuple[int, bytes, bytes]]:
        for pos, leaf in new.execute("SELECT pos, leaf FROM all_memories ORDER BY at, pos"):
            try:
                vector = old.execute(sql, (pos, leaf)).get
            except DAMAGE_ERRORS:
                continue
            if vector:
                yield pos, leaf, vector

    save(new, read_intact())


def clear(db: apsw.Connection) -> None:
    db.execute("DELETE FROM vectors")


def read(db: apsw.Connection, pos: int) -> bytes | None:
    vector: bytes | None = db.execute("SELECT vector FROM vectors WHERE pos = ?", (pos,)).get
    return vector


def texts_to_embed(memory: Json) -> list[str]:
    """Return the whole of a memory and, if it has cues, each of its parts. Their vectors are stored end to end.

    The tags come first, since they often name a topic that the text takes for granted.
    """
    text = ": ".join(filter(None, (", ".join(memory["tags"][:8]), memory["content"])))
    if cues := read_cues(memory):
        return [" ".join([*cues, text]), text, *cues]
    return [text]
