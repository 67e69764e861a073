"""Hold a verified bundle's items in a temporary database until the store imports them.

The bundle is read once, so what is imported is what was verified, even if the file changes meanwhile. The
database lies in the temporary folder, and needs about as much room as a compact bundle.
"""

import json
from collections.abc import Callable, Iterator
from typing import IO, NamedTuple

from ledger.errors import InputError, IntegrityError
from ledger.proof.text import printable
from ledger.proof.verifier.bundle import verify_bundle
from ledger.proof.verifier.report import Item, Report
from ledger.store.database import connect
from ledger.store.tree import LOG_SPAN, index_of, position
from ledger.store.writer import Incoming
from ledger.system.progress import Progress, no_progress

_BATCH = 1000
_BATCH_BYTES = 8 << 20
_MAX_LISTED = 3
_decode = json.JSONDecoder().raw_decode


class Spooled(NamedTuple):
    position: int
    leaf: bytes
    raw: bytes | None

    def incoming(self) -> Incoming:
        return Incoming(self.leaf, self.raw, _decode(self.raw.decode())[0] if self.raw else None)


class Spool:
    """An anonymous temporary database, so that a crash leaves no memory's text behind."""

    def __init__(self) -> None:
        self._db = connect("", create=True)
        self._db.execute(
            "PRAGMA journal_mode=OFF; PRAGMA cache_size=-8000; BEGIN;"
            "CREATE TABLE items (pos INTEGER PRIMARY KEY, kind TEXT, leaf BLOB, raw BLOB)"
        ).fetchall()
        self.starts: dict[str, int] = {}  # each spooled log's first position, by origin

    def close(self) -> None:
        self._db.close(True)

    def fill(
        self, stream: IO[bytes], wanted: Callable[[Report], set[str]], progress: Progress = no_progress
    ) -> Report:
        """Verify a whole bundle, and spool the items of the logs that `wanted` picks from its header.

        Raises IntegrityError if it fails, and FormatError if it is not a bundle. Missing records are allowed.
        """
        selected: set[str] = set()
        batch: list[tuple[int, str, bytes, bytes | None]] = []
        size = done = total = 0

        def on_header(report: Report) -> None:
            nonlocal total
            selected.update(wanted(report))
            for origin in selected:
                if report.logs[origin].checkpoint.size >= LOG_SPAN:
                    raise InputError(f"{origin} is past the limit of 2^40 records.", code="limit_exceeded")
                self.starts.setdefault(origin, position(len(self.starts), 0))
            logs = report.logs.values()
            total = sum(log.checkpoint.size - log.start for log in logs if log.start is not None)

        def on_item(item: Item) -> None:
            nonlocal size
            if item.log in selected:
                batch.append((self.starts[item.log] + item.position, item.kind, item.leaf, item.raw))
                size += len(item.raw or b"")
                if len(batch) == _BATCH or size > _BATCH_BYTES:
                    flush()

        def flush() -> None:
            nonlocal size, done
            self._db.executemany("INSERT OR REPLACE INTO items VALUES (?, ?, ?, ?)", batch)
            size, done = 0, done + len(batch)
            batch.clear()
            progress("Verifying", done, max(total, done) if total else 0)

        report = verify_bundle(stream, on_header=on_header, on_item=on_item)
        if report.kind != "bundle":
            raise IntegrityError("It is a version 0.1 bundle, which is unsigned.", code="bad_bundle")
        if not report.sound:
            failures = [str(failure) for failure in report.failures if failure.code != "missing"]
            more = ", and more" if len(failures) > _MAX_LISTED else ""
            listed = printable("; ".join(failures[:_MAX_LISTED]))
            raise IntegrityError(f"It fails verification: {listed}{more}.", code="bad_bundle")
        flush()
        return report

    def absorb(self, other: "Spool", origin: str) -> None:
        """Add another spool's items of a log. A record takes the place of a bare leaf hash, but never the reverse."""
        start = self.starts.setdefault(origin, position(len(self.starts), 0))
        rows = other._db.execute(
            "SELECT * FROM items WHERE pos >= ? AND pos < ?", other._span(origin, 0, LOG_SPAN)
        )
        self._db.executemany(
            "INSERT INTO items VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE"
            " SET kind = excluded.kind, leaf = excluded.leaf, raw = excluded.raw WHERE excluded.raw NOT NULL",
            ((start + index_of(pos), kind, leaf, raw) for pos, kind, leaf, raw in rows),
        )

    def items(self, origin: str, start: int, stop: int, kind: str = "%") -> Iterator[Spooled]:
        """Yield a log's items in index order. `kind` picks one of the bundle's three arrays."""
        sql = "SELECT pos, leaf, raw FROM items WHERE pos >= ? AND pos < ? AND kind LIKE ? ORDER BY pos"
        for pos, leaf, raw in self._db.execute(sql, (*self._span(origin, start, stop), kind)):
            yield Spooled(index_of(pos), leaf, raw)

    def count_memories(self, origin: str, start: int, stop: int) -> int:
        sql = "SELECT count(*) FROM items WHERE pos >= ? AND pos < ? AND kind = 'entries'"
        return int(self._db.execute(sql, self._span(origin, start, stop)).get)

    def _span(self, origin: str, start: int, stop: int) -> tuple[int, int]:
        return self.starts[origin] + min(start, LOG_SPAN), self.starts[origin] + min(stop, LOG_SPAN)
