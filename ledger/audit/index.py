"""The full audit: verify the records and trees, then check that every derived table matches the records."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import apsw

from ledger.audit.log import Audit, audit_records
from ledger.errors import REPAIR, IntegrityError
from ledger.index.fulltext import IndexAudit
from ledger.index.replay import Replay
from ledger.index.schema import COLUMNS, counts_differ, derive_rows
from ledger.index.vectors import vectors_differ
from ledger.store.health import unsigned_ranges
from ledger.store.scan import Slot
from ledger.store.snapshot import Snapshot
from ledger.store.store import Store
from ledger.store.tree import log_of
from ledger.system.progress import Progress

_BUCKET_BITS = 8


def audit_store(store: Store, progress: Progress) -> Audit:
    expected = _Expected()
    audit = audit_records(store, progress, expected.visit)
    if audit.logs and not any(finding.kind == "damaged" for finding in audit.findings):
        try:
            for what in list(expected.find_differences(store, audit, progress)):
                audit.report("projection", f"The {what} does not match the log. " + REPAIR)
        except IntegrityError as error:
            audit.report("damaged", error.message)
    return audit


class _Expected:
    """Hash sums of the rows derived from the records, by table and bucket of positions, so that memory stays flat.

    Other processes may write meanwhile. What they append lies past the audited sizes, and a bucket in which
    they erased a record is skipped.
    """

    def __init__(self) -> None:
        self._states_differ = False
        self._sums: dict[str, Counter[int]] = {table: Counter() for table in COLUMNS}
        self._fulltext = IndexAudit()
        self._unknown: set[int] = set()
        """Positions whose records fail verification, so that their rows cannot be checked."""
        self._erased: set[int] = set()
        self._log_sets: set[frozenset[int]] = set()

    def visit(self, snapshot: Snapshot, slots: Sequence[Slot]) -> None:
        records = [record for slot in slots if (record := slot.record())]
        self._erased.update(slot.pos for slot in slots if slot.status == "erased")
        self._unknown |= {slot.pos for slot in slots} - {record.pos for record in records} - self._erased
        self._log_sets.add(frozenset(snapshot.held))
        for table, rows in derive_rows(snapshot, records).items():
            sums = self._sums[table]
            for row in rows:
                sums[row[0] >> _BUCKET_BITS] += hash(repr(row))
        memories = [(record.pos, record.data) for record in records if record.is_memory]
        self._fulltext.expect(memories)
        states = Replay(snapshot).replay_states([pos for pos, _ in memories])
        self._states_differ |= any(stored != derived for _, stored, derived in states)

    def find_differences(self, store: Store, audit: Audit, progress: Progress) -> Iterator[str]:
        if self._states_differ:
            yield "fitness index"
        ends = {log.no: log.end for log in audit.logs}
        for done, table in enumerate(COLUMNS):
            progress("Checking the indexes", done, len(COLUMNS) + 1)
            with store.read() as snapshot:
                if self._table_differs(store, snapshot, table, ends):
                    yield f"table `{table}`"

        @contextmanager
        def connection() -> Iterator[apsw.Connection]:
            with store.read() as snapshot:
                yield snapshot.db

        progress("Checking the indexes", len(COLUMNS), len(COLUMNS) + 1)
        erasing = bool(store.keys.pending_task("scrub"))
        spans = [(log.start, log.end) for log in audit.logs]
        differs = self._fulltext.differs(connection, spans, self._unknown)
        with store.read() as snapshot:
            if differs and (erasing or self._erased_since(store, snapshot, ends)):
                audit.warnings.append("A concurrent forget left the search index unchecked. Audit again.")
            elif differs:
                yield "search index"
            if counts_differ(snapshot):
                yield "count of memories"
        if vectors_differ(store):
            yield "table of vectors"

    def _erased_since(self, store: Store, snapshot: Snapshot, ends: dict[int, int]) -> set[int]:
        logs = {log.origin: log for log in snapshot.held.values()}
        listed = (logs[e.log].start + e.position for e in store.keys.erased().values() if e.log in logs)
        return {pos for pos in listed if pos < ends.get(log_of(pos), 0)} - self._erased

    def _table_differs(self, store: Store, snapshot: Snapshot, table: str, ends: dict[int, int]) -> bool:
        if snapshot.db.execute(f"PRAGMA integrity_check({table})").get != "ok":
            return True
        if table in ("touches", "sweeps") and len(self._log_sets | {frozenset(snapshot.held)}) > 1:
            return False  # a log was imported meanwhile, and earlier events now reach it
        erasing = self._erased if store.keys.pending_task("scrub") else set()
        gaps = unsigned_ranges(snapshot.logs)
        found: Counter[int] = Counter()
        for row in snapshot.rows(f"SELECT {COLUMNS[table]} FROM {table}"):
            pos = row[0]
            if not isinstance(pos, int):
                return True
            if pos < ends.get(log_of(pos), -1):
                if pos not in self._unknown and pos not in erasing:
                    found[pos >> _BUCKET_BITS] += hash(repr(row))
            elif any(first <= pos <= last for first, last in gaps):
                return True
        skipped = {pos >> _BUCKET_BITS for pos in self._erased_since(store, snapshot, ends)}
        expected = self._sums[table]
        return any(found[bucket] != expected[bucket] for bucket in (found.keys() | expected.keys()) - skipped)
