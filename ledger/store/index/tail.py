"""The log's tail: the records that the index has not reached, among which an append must still find a duplicate."""

from ledger.proof.keyed import read_key
from ledger.store.health import Log
from ledger.store.index.cursor import Cursor
from ledger.store.index.snapshot import Writer
from ledger.store.index.versions import Version
from ledger.store.problems import Problem, gap_problem
from ledger.store.scan import read_slots
from ledger.store.snapshot import VerifiedRecord

_LIMIT = 2000
"""The most records of one log that an append reads. A tail is longer only while the index is being filled."""


class Tail:
    """Verifies each record once. Use it under the store's lock."""

    def __init__(self) -> None:
        self.positions: dict[str, list[int]] = {}
        """The tail's memories, by `contentHash`."""
        self.keys: dict[str, Version] = {}
        """The last version of each key in it."""
        self.is_whole = True
        self._read_up_to: dict[int, int] = {}
        """For each log with a tail, from where that starts."""
        self._gaps = 0
        self._after_append: tuple[object, ...] = ()

    def is_unchanged(self, cursor: Cursor, writer: Writer) -> bool:
        """Return whether the last append found no problem, and left the index, the keys and the logs as they are."""
        return self._after_append == (cursor, writer.state, writer.erased.digest, writer.held)

    def read(self, cursor: Cursor, writer: Writer) -> tuple[Problem, ...]:
        """Take in what others have appended. Return a problem if some of that is altered or missing."""
        # An unfinished import is hidden, so it has no duplicates to offer.
        spans = {} if "importing" in writer.state.settings else cursor.unindexed(writer)
        if self._gaps or self._read_up_to.keys() != {span.start for span in spans.values()}:
            self.positions, self.keys, self._read_up_to, self._gaps = {}, {}, {}, 0
            self.is_whole = True
        for no, span in spans.items():
            first = self._read_up_to.get(span.start, span.start)
            if first < span.stop - _LIMIT:
                first, self.is_whole = span.stop - _LIMIT, False
            self._read_from(writer, writer.held[no], first)
            self._read_up_to[span.start] = span.stop
        return (gap_problem(self._gaps),) if self._gaps else ()

    def _read_from(self, writer: Writer, log: Log, first: int) -> None:
        while first < log.end:
            slots = read_slots(writer, log, first, log.end)
            first += len(slots)
            for pos, status, leaf, raw in slots:
                if leaf and raw:
                    if record := writer.parse(log, pos, leaf, raw):
                        self._add(record)
                elif status != "erased":
                    self._gaps += 1

    def extend(self, cursor: Cursor, writer: Writer) -> None:
        """Take in what this writer has just committed, so that the next append need not read it."""
        self._after_append = ()
        own = writer.own
        if own is None or writer.problems or "importing" in writer.state.settings:
            return
        for record in writer.appended:
            self._add(record)
        known = cursor.logs.get(own.origin)
        self._read_up_to[own.start + (known.done if known else 0)] = own.end
        self._after_append = cursor, writer.state, writer.erased.digest, writer.held

    def _add(self, record: VerifiedRecord) -> None:
        if record.is_memory and (key := read_key(record.data)):
            version = Version.of(record)
            self.keys[key] = max(version, self.keys.get(key, version))
        elif record.is_memory:
            self.positions.setdefault(record.data["contentHash"], []).append(record.pos)
