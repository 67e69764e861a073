"""Update the derived tables inside the transaction that adds the records."""

from collections.abc import Callable, Iterable, Sequence

from ledger.format.events import MAX_CLOCK
from ledger.index import fulltext
from ledger.index.fitness import FitnessEvent, MemoryState, apply
from ledger.index.replay import Replay
from ledger.index.schema import BATCH, COLUMNS, STATE_COLUMNS, Row, derive_rows, position_batches
from ledger.store.snapshot import VerifiedRecord
from ledger.store.tree import LOG_SPAN, log_of
from ledger.store.writer import Writer

_INSERT = {
    table: f"INSERT OR REPLACE INTO {table} ({columns}) VALUES ({', '.join('?' * len(columns.split(',')))})"
    for table, columns in COLUMNS.items()
} | {
    "memories": f"INSERT OR REPLACE INTO memories ({COLUMNS['memories']}, idle_since)"
    " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?9, ?9)"
}
_UPDATE = (
    "UPDATE memories SET fitness = ?, accesses = ?, reinforcements = ?, idle_since = ?, archived = ?,"
    " superseded_by = ? WHERE pos = ?"
)


class MemoryProjection:
    def __init__(self, writer: Writer, apply_forgets: Callable[[Writer], None]) -> None:
        self._apply_forgets = apply_forgets
        self._writer = writer
        self._db = writer.db
        self._stale: set[int] = set()
        self._all_stale = False

    def add(self, records: Sequence[VerifiedRecord]) -> None:
        """Index records of one log, which must be in order."""
        rows = derive_rows(self._writer, records)
        latest = self._max_clock() if rows["touches"] else 0
        self._insert(rows)
        if rows["memories"]:
            fulltext.add(self._db, [(record.pos, record.data) for record in records if record.is_memory])
            self._writer.count_memories(log_of(records[0].pos), len(rows["memories"]))
            self._mark_stale(rows["memories"])
        self._apply_events(rows, latest)
        self._all_stale |= bool(rows["sweeps"])

    def _insert(self, rows: dict[str, list[Row]]) -> None:
        for table, new_rows in rows.items():
            if new_rows:
                self._db.executemany(_INSERT[table], new_rows)

    def _mark_stale(self, memories: list[Row]) -> None:
        """Mark as stale the new memories that earlier events already affect."""
        first, last = memories[0][0], memories[-1][0]
        for (target,) in self._db.execute(
            "SELECT target FROM touches WHERE target BETWEEN ?1 AND ?2"
            " UNION ALL SELECT * FROM (SELECT NULL FROM sweeps WHERE bound > ?1 AND bound <= ?3 LIMIT 1)",
            (first, last, first | (LOG_SPAN - 1)),
        ):
            if isinstance(target, int):
                self._stale.add(target)
            else:
                self._all_stale = True

    def _apply_events(self, rows: dict[str, list[Row]], latest: int) -> None:
        """Apply at once each event that is last in replay order. Mark the targets of any other as stale."""
        last = {}
        for pos, clock, _, at in rows["events"]:
            if clock > latest:
                last[pos], latest = at, clock
        for pos, target, effect, prefix, value in rows["touches"]:
            if pos not in last:
                self._stale.add(target)
            elif stored := self._db.execute(
                f"SELECT {STATE_COLUMNS} FROM memories m WHERE pos = ? AND mark = ?", (target, prefix)
            ).get:
                state = apply(MemoryState(*stored), FitnessEvent(0, "", pos, effect, last[pos], value))
                self._db.execute(_UPDATE, (*state, target))

    def remove(self, pos: int) -> None:
        self._db.execute("DELETE FROM memories WHERE pos = ?", (pos,))
        self._writer.count_memories(log_of(pos), -self._db.changes())
        self._db.execute("DELETE FROM events WHERE pos = ?", (pos,))
        was_event = bool(self._db.changes())
        for table in ("tags", "copies", *(("touches", "sweeps") if was_event else ())):
            self._db.execute(f"DELETE FROM {table} WHERE pos = ?", (pos,))
        self._all_stale |= was_event
        fulltext.remove(self._db, pos)

    def _max_clock(self) -> int:
        return int(self._db.execute("SELECT CAST(ifnull(max(clock), 0) AS INTEGER) FROM events").get)

    def next_clock(self) -> int:
        """Return the next clock, above the own log's last. It will be signed, so only verified records count."""
        writer = self._writer
        by_clock = self._db.execute("SELECT pos FROM events ORDER BY clock DESC")
        highest = _first_clock(writer.verify_one(pos) for (pos,) in by_clock)
        by_clock.close()
        own = writer.latest(writer.own, '"clock":') if writer.own else ()
        return min(max(highest, _first_clock(own), 0) + 1, MAX_CLOCK)

    def finish(self, new_logs: bool, new_records: bool) -> None:
        if new_logs:
            self._resolve_new_logs()
        if new_logs or new_records:
            self._apply_forgets(self._writer)
        if self._all_stale or self._stale:
            replay, stale = Replay(self._writer), sorted(self._stale)
            batches = (stale[at : at + BATCH] for at in range(0, len(stale), BATCH))
            for batch in position_batches(self._writer, "memories") if self._all_stale else batches:
                changed = [(*new, pos) for pos, old, new in replay.replay_states(batch) if old != new]
                self._db.executemany(_UPDATE, changed)

    def _resolve_new_logs(self) -> None:
        """Derive the events' targets again, since they may refer to a log that has only now arrived."""
        for positions in position_batches(self._writer, "events"):
            rows = derive_rows(self._writer, self._writer.verify(positions).values())
            self._insert({table: rows[table] for table in ("touches", "sweeps")})
            self._all_stale = True


def _first_clock(records: Iterable[VerifiedRecord | None]) -> int:
    clocks = (record.data.get("clock") for record in records if record and not record.is_memory)
    return next((clock for clock in clocks if type(clock) is int), 0)
