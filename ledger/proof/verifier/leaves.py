"""The leaves that a bundle shows of one log, kept in 41 bytes each, and what they prove together."""

from array import array
from collections.abc import Collection, Iterator

from ledger.proof.bundle import ARRAYS, LogHeader
from ledger.proof.tree import HASH_SIZE, Frontier
from ledger.proof.verifier.report import Code, Failure, LogReport, Report


class Leaves:
    def __init__(self, header: LogHeader, where: str) -> None:
        earlier = tuple(item.checkpoint for item in header.consistency)
        compact = header.frontier is not None
        self.log = LogReport(
            header.key, header.checkpoint, header.start, compact, earlier, inactive=header.inactive
        )
        if compact or header.start == 0:
            self.log.frontier = tuple(header.frontier or ())
        self.where = where
        self.roots = {checkpoint.size: checkpoint.root for checkpoint in (*earlier, header.checkpoint)}
        """The log's root at each size for which the bundle shows it."""
        self.failed = False
        """An item has failed, so the leaves cannot be expected to match the root."""
        self._indexes = array("q")
        self._hashes = bytearray()
        self._arrays = bytearray()

    def add(self, index: int, leaf: bytes, array_name: str) -> None:
        self._indexes.append(index)
        self._hashes += leaf
        self._arrays.append(ARRAYS.index(array_name))

    def find(self, indexes: Collection[int]) -> dict[int, tuple[bytes, str]]:
        """Return the leaf at each of these indexes that the bundle shows, and the array that it is in."""
        if not indexes:
            return {}
        return {
            index: (
                bytes(self._hashes[slot * HASH_SIZE : (slot + 1) * HASH_SIZE]),
                ARRAYS[self._arrays[slot]],
            )
            for slot, index in enumerate(self._indexes)
            if index in indexes
        }

    def check(self, report: Report, wanted: Collection[int]) -> None:
        """Check for duplicate positions, gaps and a wrong root. Record the root at each wanted size."""
        log, size = self.log, self.log.checkpoint.size
        start = size if log.start is None else log.start
        # Where every leaf has a proof, the tree is worth building only for an earlier root.
        tree = Frontier(start, log.frontier) if log.frontier is not None and (log.compact or wanted) else None
        previous, expected = -1, start
        for index, leaf in self.in_order():
            if index == previous:
                self._fail(report, "range", "this position is in the bundle more than once", index)
            elif index >= start:
                if index > expected:
                    self._report_gap(report, expected, index)
                expected = index + 1
                if tree is not None:
                    if index in wanted and not self.failed:
                        self.roots[index] = tree.root()
                    tree.append(leaf)
            previous = index
        if expected < size:
            self._report_gap(report, expected, size)
        if tree is not None and not self.failed and tree.root() != log.checkpoint.root:
            why = f"the frontier and the leaves from index {start} on do not match the signed root: one was altered"
            self._fail(report, "root", why, None)

    def find_roots(self, sizes: Collection[int]) -> dict[int, bytes]:
        """Return the root at each of these sizes that the bundle shows. Its leaves have passed `check`."""
        if any(size not in self.roots for size in sizes):
            self.check(Report(), sizes)
        return {size: self.roots[size] for size in sizes if size in self.roots}

    def in_order(self) -> Iterator[tuple[int, bytes]]:
        hashes = memoryview(self._hashes)
        for slot in sorted(range(len(self._indexes)), key=self._indexes.__getitem__):
            yield self._indexes[slot], hashes[slot * HASH_SIZE : (slot + 1) * HASH_SIZE].tobytes()

    def _report_gap(self, report: Report, first: int, end: int) -> None:
        what = "this leaf is" if end - first == 1 else f"the leaves from this one to index {end - 1} are"
        self._fail(report, "range", f"{what} in the log's range, but not in the bundle", first)

    def _fail(self, report: Report, code: Code, message: str, index: int | None) -> None:
        self.failed = True
        report.fail(Failure(code, self.where, message, self.log.key.name, index))
