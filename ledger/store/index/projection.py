"""Turn verified records into rows of the index, and keep the memories' states up to date."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Protocol

import apsw

from ledger.proof.events import Event, Ref, read_event
from ledger.proof.record import Json
from ledger.proof.times import is_time, time_ms
from ledger.store.index import recency, versions
from ledger.store.index.fitness import ARCHIVED_BELOW, BY_AGENT, BY_PERSON, WEEK_MS, Effect, FitnessEvent
from ledger.store.index.replay import Replay, apply_last, break_rings
from ledger.store.index.schema import (
    PREFIX_BYTES,
    decay_start,
    hash_prefix,
    original_of,
    position_key,
    text_key,
)
from ledger.store.snapshot import VerifiedRecord
from ledger.store.tree import IN_LIST, LOG_SPAN, in_list, position
from ledger.system.progress import batched

_WEEKS = f"(?3 - idle_since) / {WEEK_MS}"
# `fitness.apply` for a sweep that comes last in replay order, in one statement.
_APPLY_SWEEP = {
    Effect.DECAY: f"fitness = decay_by(fitness, {_WEEKS}), idle_since = idle_since + {_WEEKS} * {WEEK_MS},"
    f" archived = archived OR decay_by(fitness, {_WEEKS}) < {ARCHIVED_BELOW} WHERE {_WEEKS} > 0",
    Effect.ARCHIVE: "archived = 1 WHERE NOT archived AND fitness < ?3",
}
_RELINKS = (Effect.REINFORCE, Effect.RESTORE, Effect.SUPERSEDED, Effect.SUPERSEDES)
_INTENDED = {"archive": Effect.ARCHIVE_ONE, "restore": Effect.RESTORE}
_CARRIES = (
    Effect.CARRY_FITNESS,
    Effect.CARRY_ACCESSES,
    Effect.CARRY_REINFORCEMENTS,
    Effect.CARRY_DISPUTE,
    Effect.CARRY_BRIEFED,
)


class Indexer(Protocol):
    """Keeps whatever else is derived from the records: words, labels, vectors. It is given only verified ones."""

    def add_memories(self, db: apsw.Connection, memories: Sequence[VerifiedRecord], batch: int) -> list[Json]:
        """Add rows of its own, and return the other columns of each memory's row in `all_memories`."""

    def add_event(self, db: apsw.Connection, event: VerifiedRecord) -> None: ...

    def remove(self, db: apsw.Connection, positions: Collection[int]) -> None:
        """Remove all that it has of these records. Their rows in `all_memories` are still there."""

    def add_erased(self, db: apsw.Connection, positions: Collection[int]) -> None:
        """Each of these records was erased, or a `forget` that names it has come."""

    def follow_replacements(self, db: apsw.Connection, texts: Collection[int]) -> None:
        """Memories with these `text_key`s were replaced, brought back or removed."""

    def carry_over(self, old: apsw.Connection, new: apsw.Connection) -> None:
        """Copy what is costly to compute again into an index that was rebuilt."""

    def scrub(self, keys_folder: Path, db: apsw.Connection) -> None:
        """Delete the texts that wait outside the index, after an erasure."""


class Projection:
    """Use it inside a transaction, and call `update_states` before that commits."""

    def __init__(self, db: apsw.Connection, indexer: Indexer, *, replay_all: bool = False) -> None:
        self._db, self._indexer = db, indexer
        self._replay_all = replay_all
        self._stale: set[int] = set()
        self._relinked: set[int] = set()
        self._rekeyed: set[bytes] = set()
        self._removed_texts: set[int] = set()
        self._erased: set[int] = set()

    def add_log(self, no: int, origin: str) -> None:
        """Give a log its number. Events that came before it referred to it by a negative one."""
        first = self._start_of(origin)
        self._db.execute("UPDATE origins SET no = ? WHERE origin = ?", (no, origin))
        for table, column in (("touches", "target"), ("sweeps", "bound")):
            sql = f"UPDATE {table} SET {column} = {column} - ?1 + ?3 WHERE {column} >= ?1 AND {column} < ?2"
            self._db.execute(sql, (first, first + LOG_SPAN, position(no, 0)))

    def _start_of(self, origin: str) -> int:
        no = self._db.execute("SELECT no FROM origins WHERE origin = ?", (origin,)).get
        if no is None:
            no = self._db.execute("SELECT min(ifnull(min(no), 0), 0) - 1 FROM origins").get
            self._db.execute("INSERT INTO origins (no, origin) VALUES (?, ?)", (no, origin))
        return position(no, 0)

    def add(self, records: Sequence[VerifiedRecord], batch: int) -> None:
        """Index records of one log, in order. Unless `batch` is 0, they have no effect until it is revealed."""
        if memories := [record for record in records if record.is_memory]:
            self._add_memories(memories, batch)
        for record in records:
            if not record.is_memory:
                self._add_event(record, batch)

    def skip_erased(self, pos: int) -> None:
        self._erased.add(pos)

    def _add_memories(self, memories: Sequence[VerifiedRecord], batch: int) -> None:
        db = self._db
        described = self._indexer.add_memories(db, memories, batch)
        rows = [_describe(memory, batch) for memory in memories]
        for row, more in zip(rows, described, strict=True):
            row.update(more)
        columns, values = ", ".join(rows[0]), ", ".join("?" for _ in rows[0])
        sql = f"INSERT INTO all_memories ({columns}) VALUES ({values})"
        db.executemany(sql, [tuple(row.values()) for row in rows])
        self._rekeyed |= versions.add(db, memories)
        copies = [
            (memory.pos, position_key(original)) for memory in memories if (original := original_of(memory))
        ]
        db.executemany("INSERT INTO copies VALUES (?, ?)", copies)
        recency.follow_log_order(db, [(row["pos"], row["at"]) for row in rows if not row["copied"]])
        counter = "hidden_memories" if batch else "memories"
        db.execute(f"UPDATE meta SET {counter} = {counter} + ?", (len(memories),))
        # Events may have arrived before the memories that they affect.
        first, last = memories[0].pos, memories[-1].pos
        touched = db.execute(
            "SELECT DISTINCT target FROM touches WHERE target BETWEEN ? AND ?", (first, last)
        )
        self._stale.update(pos for (pos,) in touched)
        if db.execute(
            "SELECT 1 FROM sweeps WHERE bound > ? AND bound <= ? LIMIT 1", (first, last | LOG_SPAN - 1)
        ).get:
            self._stale.update(memory.pos for memory in memories)

    def _add_event(self, record: VerifiedRecord, batch: int) -> None:
        db, (pos, leaf, _, data) = self._db, record
        claimed = data["clock"] if type(data.get("clock")) is int else 0
        event = read_event(data) or Event("", claimed, time_ms(data["createdAt"]))
        is_last = not self._replay_all and event.clock > read_clock(db)
        db.execute(
            "INSERT INTO all_events VALUES (?, ?, ?, ?, ?, ?)",
            (pos, event.clock, event.op, event.at, leaf, batch),
        )
        if event.op == "forget":
            id, written = data["target"].get("id"), data.get("writtenAt", "")
            db.execute(
                "INSERT INTO forgets VALUES (?, ?, ?, ?, ?, ?)",
                (
                    pos,
                    *event.targets[0],
                    id if type(id) is str else None,
                    time_ms(written) if is_time(written) else None,
                ),
            )
            if (target := event.targets[0]).position < LOG_SPAN:
                self._erased.add(self._start_of(target.log) + target.position)
        self._indexer.add_event(db, record)
        for old in event.projects[:-1]:
            db.execute("INSERT OR IGNORE INTO merges VALUES (?, ?, ?)", (pos, old, event.projects[-1]))
        self._add_touches(pos, event, batch, is_last)
        self._add_sweeps(pos, event, batch, is_last)

    def _add_touches(self, pos: int, event: Event, batch: int, is_last: bool) -> None:
        """Store what an event does to the records that it names. If it is last in replay order, apply that now."""
        db = self._db
        starts = {origin: self._start_of(origin) for origin in {ref.log for ref in event.targets}}
        touches = {
            (starts[ref.log] + ref.position, effect, ref.leaf[:PREFIX_BYTES]): value
            for ref, effect, value in _list_effects(event)
            if ref.position < LOG_SPAN
        }
        for (target, effect, prefix), value in touches.items():
            db.execute(
                "INSERT INTO touches VALUES (?, ?, ?, ?, ?)", (target, int(effect), pos, prefix, value)
            )
            if batch:
                continue
            if effect == Effect.UNDO:
                self._replay_all = True
            if effect in _RELINKS:
                self._relinked.add(target)
            if is_last:
                apply_last(db, target, prefix, FitnessEvent(0, "", pos, effect, event.at, value))
            else:
                self._stale.add(target)

    def _add_sweeps(self, pos: int, event: Event, batch: int, is_last: bool) -> None:
        """Like `_add_touches`, for an event that affects whole logs."""
        db = self._db
        for origin, size in event.sizes:
            first, effect = self._start_of(origin), Effect[event.op.upper()]
            bound = first + min(size, LOG_SPAN - 1)
            db.execute("INSERT INTO sweeps VALUES (?, ?, ?, ?)", (bound, pos, int(effect), event.value))
            if batch:
                continue
            is_undone = db.execute("SELECT 1 FROM touches WHERE target = ? LIMIT 1", (pos,)).get
            if is_last and not is_undone:
                sql = f"UPDATE all_memories SET {_APPLY_SWEEP[effect]} AND NOT pinned AND key IS NULL"
                db.execute(f"{sql} AND pos >= ?1 AND pos < ?2", (first, bound, event.value))
            else:
                self._replay_all = True

    def reveal(self) -> None:
        """Make the hidden batch visible, and let its events take effect."""
        db, hidden = self._db, "JOIN all_events USING (pos) WHERE batch = (SELECT hidden FROM meta)"
        if db.execute("SELECT 1 FROM all_events WHERE batch = (SELECT hidden FROM meta) LIMIT 1").get:
            self._stale.update(pos for (pos,) in db.execute(f"SELECT target FROM touches {hidden}"))
            sweeping = f"SELECT 1 FROM sweeps {hidden} UNION SELECT 1 FROM touches {hidden} AND effect = ?"
            if db.execute(sweeping, (int(Effect.UNDO),)).get:
                self._replay_all = True
        self._rekeyed |= versions.list_hidden(db)
        db.execute(
            "UPDATE meta SET hidden = hidden + 1, memories = memories + hidden_memories, hidden_memories = 0"
        )

    def remove(self, positions: Collection[int]) -> None:
        db, these = self._db, in_list(positions)
        self._indexer.remove(db, positions)
        self._rekeyed |= versions.remove(db, positions)
        self._removed_texts |= self._read_texts(positions, "supersedes")
        removed = list(db.execute(f"DELETE FROM all_memories WHERE pos {IN_LIST} RETURNING batch", these))
        db.executemany(
            "UPDATE meta SET memories = memories - (hidden <> ?1), hidden_memories = hidden_memories - (hidden = ?1)",
            removed,
        )
        tables = ["gaps", "copies"]
        # An event is erased only if it had been altered.
        if db.execute(f"DELETE FROM all_events WHERE pos {IN_LIST} RETURNING 1", these).get:
            tables += ["forgets", "touches", "sweeps", "merges"]
            self._replay_all = True
        for table in tables:
            db.execute(f"DELETE FROM {table} WHERE pos {IN_LIST}", these)
        self._relinked.update(positions)
        self._erased.update(positions)

    def update_states(self) -> None:
        db, stale = self._db, sorted(self._stale)
        if self._rekeyed:
            versions.choose_live(db, self._rekeyed)
            self._rekeyed = set()
        if self._erased:
            self._indexer.add_erased(db, self._erased)
            self._erased = set()
        if self._replay_all:
            stale = [
                pos for (pos,) in db.execute("SELECT pos FROM all_memories WHERE key IS NULL ORDER BY pos")
            ]
        if stale:
            replay = Replay(db)
            for positions in batched(stale):
                replay.update_states(positions)
                linked = (
                    f"SELECT pos FROM all_memories WHERE pos {IN_LIST}"
                    " AND (replaced_by NOT NULL OR survivor OR supersedes OR pos IN (SELECT pos FROM moves))"
                )
                self._relinked.update(pos for (pos,) in db.execute(linked, in_list(positions)))
        if self._relinked:
            break_rings(db, self._relinked)
            self._indexer.follow_replacements(db, self._removed_texts | self._read_texts(self._relinked))
        self._replay_all, self._stale, self._relinked, self._removed_texts = False, set(), set(), set()

    def _read_texts(self, positions: Collection[int], condition: str = "1") -> set[int]:
        sql = f"SELECT text FROM all_memories WHERE pos {IN_LIST} AND {condition}"
        return {text for (text,) in self._db.execute(sql, in_list(positions))}


def _describe(memory: VerifiedRecord, batch: int) -> Json:
    data, at, start = memory.data, time_ms(memory.data["createdAt"]), decay_start(memory)
    return {
        "pos": memory.pos,
        "leaf": memory.leaf,
        "id": data["id"],
        "type": data["type"],
        "text": text_key(data["contentHash"]),
        "at": at,
        "recency": at,
        "by_person": data.get("via") == "person",
        "copied": "source" in data,
        "decay_start": start,
        "idle_since": start,
        "batch": batch,
        **versions.describe(memory),
    }


def read_clock(db: apsw.Connection) -> int:
    return int(db.execute("SELECT ifnull(max(clock), 0) FROM all_events").get)


def _list_effects(event: Event) -> list[tuple[Ref, Effect, int]]:
    match event.op:
        case "access":
            effect = Effect.BRIEFED if event.is_briefing else Effect.ACCESS
            return [(ref, effect, n) for ref, n in zip(event.targets, event.counts, strict=True)]
        case "deprecate" if not event.intent:
            return [(event.targets[0], Effect.DEPRECATE, BY_PERSON if event.by_person else BY_AGENT)]
        case "reinforce" | "deprecate" | "undo" | "pin" | "unpin" | "clear":
            return [(event.targets[0], _INTENDED.get(event.intent) or Effect[event.op.upper()], 0)]
        case "relate":
            newer, older = event.targets
            if event.relation == "supersedes":
                return [
                    (newer, Effect.SUPERSEDES, hash_prefix(older.leaf)),
                    (older, Effect.SUPERSEDED, hash_prefix(newer.leaf)),
                    *((newer, *each) for each in zip(_CARRIES, event.carried or (), strict=False)),
                ]
            return [(newer, Effect.RELATED_TO, 0), (older, Effect.RELATED_FROM, 0)]
    return []
