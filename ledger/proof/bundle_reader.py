"""Reads a bundle of either version as a stream, whatever the order of its members."""

from collections.abc import Iterator
from typing import IO, Any

from ledger.proof.bundle import ARRAYS, FORMAT, OLD_VERSION, VERSION
from ledger.proof.errors import FormatError, LimitError, RuleError
from ledger.proof.jsonstream import MAX_ITEM_BYTES, JsonStream
from ledger.proof.record import Json
from ledger.proof.text import open_text

MAX_MEMBERS = 100
# Every valid item contains a hash in hex, so a long run of shorter items is refused early.
SHORTEST_ITEM = 64
MAX_SHORT_ITEMS = 1000

Array = tuple[str, Iterator[Any]]


class BundleReader:
    """A streaming reader. Items can be verified only after the header, so if they come first it reads twice.

    `header` has every member but the arrays of items. It has `format`, `version`, `key` and `logs`, if the
    file has them, once `open` returns, and the rest once `arrays` is exhausted. `location` is the part being read.
    """

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self._start = stream.tell()
        self.header: Json = {}
        self.location = "bundle"
        self._ahead: list[Array] = []
        self._rest = self._walk(self.header)

    def open(self) -> str:
        """Read as much of the header as verifying items needs, and return the version."""
        skipped = False
        for name, items in self._rest:
            if not skipped and self._has_header():
                self._ahead.append((name, items))
                break
            skipped = True
        if skipped:
            self._stream.seek(self._start)
            self._rest = self._walk({})
        if self.header.get("format") != FORMAT:
            raise FormatError(f"The file is not a bundle: its `format` is not {FORMAT}. Check the path.")
        if self.header.get("version") not in (VERSION, OLD_VERSION):
            raise FormatError("The bundle's `version` is neither '1' nor '0.1'. Try a newer memseal.")
        return str(self.header["version"])

    def arrays(self) -> Iterator[Array]:
        """Yield `entries`, `events` and `erased` in the file's order, each with its items."""
        yield from self._ahead
        yield from self._rest

    def _has_header(self) -> bool:
        needed = {"key", "logs"} if self.header.get("version") == VERSION else set()
        return {"format", "version", *needed} <= self.header.keys()

    def _walk(self, header: Json) -> Iterator[Array]:
        json, size = JsonStream(open_text(self._stream)), 0
        if json.peek() != "{":
            raise FormatError("The file is not a bundle: it is not a JSON object. Check the path.")
        for count, name in enumerate(json.members(), 1):
            size += json.last_size
            if name in ARRAYS and json.peek() == "[":
                items = self._items(json, name)
                yield name, items
                _skip(json, items)
            else:
                self.location = name if name in ("logs", *ARRAYS) else "bundle"
                header[name] = json.value()
                size += json.last_size
            self.location = "bundle"
            if size > MAX_ITEM_BYTES or count > MAX_MEMBERS:
                raise LimitError(
                    f"Apart from its items, the bundle is past the limit of 16 MiB or {MAX_MEMBERS} members. "
                    "Check that it is the right file."
                )
        json.finish()

    def _items(self, json: JsonStream, name: str) -> Iterator[Any]:
        count = 0
        try:
            for item in json.items():
                yield item
                count += 1
        except RuleError:
            self.location = f"{name}[{count}]"
            raise


def _skip(json: JsonStream, items: Iterator[Any]) -> None:
    short_items = 0
    for _ in items:
        if json.last_size < SHORTEST_ITEM:
            short_items += 1
        if short_items > MAX_SHORT_ITEMS:
            raise LimitError(
                f"The file has more than the limit of {MAX_SHORT_ITEMS:,} items that are too short to be records. "
                "Check that it is the right file."
            )
