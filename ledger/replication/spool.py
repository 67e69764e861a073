"""A verified bundle's items, set aside in a scratch file until the store takes them.

The bundle is read once, so what is taken is what was verified, however the file changes meanwhile.
"""

import json
from collections.abc import Callable, Iterator
from typing import IO, NamedTuple

from ledger.errors import InputError, IntegrityError
from ledger.format.text import printable
from ledger.store.database import connect
from ledger.store.tree import LOG_SPAN, index_of, position
from ledger.store.writer import Incoming
from ledger.system.progress import Progress, no_progress
from ledger.verifier.bundle import verify_bundle
from ledger.verifier.report import Item, Report

_BATCH = 1000
_BATCH_BYTES = 8 << 20
_NAMED_FAILURES = 3
_decode = json.JSONDecoder().raw_decode


class Spooled(NamedTuple):
    position: int
    leaf: bytes
    raw: bytes | None

    def incoming(self) -> Incoming:
        return Incoming(self.leaf, self.raw, _decode(self.raw.decode())[0] if self.raw else None)


class Spool:
    """The scratch file has no name, so a crash leaves no memory's text behind."""

    def __init__(self) -> None:
        self._db = connect("", create=True)
        self._db.execute(
            "PRAGMA journal_mode=OFF; PRAGMA cache_size=-8000; BEGIN;"
            "CREATE TABLE items (pos INTEGER PRIMARY KEY, kind TEXT, leaf BLOB, raw BLOB)"
        ).fetchall()
        self._starts: dict[str, int] = {}

    def close(self) -> None:
        self._db.close(True)

    @property
    def origins(self) -> set[str]:
        return set(self._starts)

    def fill(
        self, stream: IO[bytes], wanted: Callable[[Report], set[str]], progress: Progress = no_progress
    ) -> Report:
        """Verifies a whole bundle, and keeps the items of the logs that `wanted` picks from its header.

        Raises IntegrityError if it fails, and FormatError if it is no bundle. Missing records are no failure.
        """
        kept: set[str] = set()
        batch: list[tuple[int, str, bytes, bytes | None]] = []
        size = done = total = 0

        def on_header(report: Report) -> None:
            nonlocal total
            kept.update(wanted(report))
            for origin in kept:
                if report.logs[origin].checkpoint.size >= LOG_SPAN:
                    raise InputError(
                        f"The log {origin} is past a store's limit of 2^40 records.", code="limit_exceeded"
                    )
                self._starts.setdefault(origin, position(len(self._starts), 0))
            total = sum(
                log.checkpoint.size - log.start for log in report.logs.values() if log.start is not None
            )

        def on_item(item: Item) -> None:
            nonlocal size
            if item.log in kept:
                batch.append((self._starts[item.log] + item.position, item.kind, item.leaf, item.raw))
                size += len(item.raw or b"")
                if len(batch) == _BATCH or size > _BATCH_BYTES:
                    flush()

        def flush() -> None:
            nonlocal size, done
            self._db.executemany("INSERT OR REPLACE INTO items VALUES (?, ?, ?, ?)", batch)
            size, done = 0, done + len(batch)
            batch.clear()
            progress("Verifying", done, total and max(total, done))

        report = verify_bundle(stream, on_header=on_header, on_item=on_item)
        if report.kind != "bundle":
            raise IntegrityError("It is a version 0.1 bundle, which nobody has signed.", code="bad_bundle")
        if not report.sound:
            failures = [str(failure) for failure in report.failures if failure.code != "missing"]
            more = ", and more" if len(failures) > _NAMED_FAILURES else ""
            raise IntegrityError(
                printable(f"It fails its check: {'; '.join(failures[:_NAMED_FAILURES])}{more}."),
                code="bad_bundle",
            )
        flush()
        return report

    def items(self, origin: str, start: int, stop: int, kind: str = "%") -> Iterator[Spooled]:
        """In order of index. `kind` picks one of the bundle's three arrays."""
        sql = "SELECT pos, leaf, raw FROM items WHERE pos >= ? AND pos < ? AND kind LIKE ? ORDER BY pos"
        for pos, leaf, raw in self._db.execute(sql, (*self._span(origin, start, stop), kind)):
            yield Spooled(index_of(pos), leaf, raw)

    def item(self, origin: str, index: int) -> Spooled | None:
        found = list(self.items(origin, index, index + 1))
        return found[0] if found else None

    def count_memories(self, origin: str, start: int, stop: int) -> int:
        sql = "SELECT count(*) FROM items WHERE pos >= ? AND pos < ? AND kind = 'entries'"
        return int(self._db.execute(sql, self._span(origin, start, stop)).get)

    def _span(self, origin: str, start: int, stop: int) -> tuple[int, int]:
        return self._starts[origin] + min(start, LOG_SPAN), self._starts[origin] + min(stop, LOG_SPAN)
