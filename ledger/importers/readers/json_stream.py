"""Walks JSON of any size and layout, holding one value at a time and knowing its line.

Bundles have a strict reader of their own. This one is for files that people edit: it accepts values one after
another, trailing commas and duplicate names, and its errors quote the location.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

from ledger.format.errors import FormatError, LimitError
from ledger.format.record import MAX_CONTAINERS, MAX_CONTENT_BYTES
from ledger.format.text import quoted
from ledger.importers.readers.text import CHUNK, MAX_ITEM_CHARS, Text, too_long
from ledger.screening import find_secrets

_SPACE = re.compile(r"[\s\ufeff]*")  # files joined with `cat` have a byte-order mark at each seam
_LONGEST_TOKEN = 12  # an escaped surrogate pair
_decode = json.JSONDecoder().raw_decode


class JsonCursor:
    def __init__(self, text: Text) -> None:
        self._text = text
        self._buffer = ""
        self._at = 0
        self._line = 1
        self._counted = 0

    @property
    def line(self) -> int:
        self._line += self._buffer.count("\n", self._counted, self._at)
        self._counted = self._at
        return self._line

    def peek(self) -> str:
        """Return the next character that is not space, or "" at the end."""
        while True:
            if space := _SPACE.match(self._buffer, self._at):
                self._at = space.end()
            if self._at < len(self._buffer):
                return self._buffer[self._at]
            if not self._extend():
                return ""

    def value(self) -> Any:
        if self._buffer[self._at : self._at + 1] != "{":
            self.peek()
        while True:
            near_end = len(self._buffer) - _LONGEST_TOKEN
            try:
                value, end = _decode(self._buffer, self._at)
            except json.JSONDecodeError as error:
                start = self._at
                truncated = error.pos >= near_end or error.msg.startswith("Unterminated string")
                if not (truncated and self._extend()):
                    raise self._not_json(error.msg, error.pos - start) from None
            except (RecursionError, ValueError):
                why = "is nested past the limit of 32 deep, or contains a huge number"
                raise LimitError(f"Line {self.line} {why}. Check that this is the right file.") from None
            else:
                length = end - self._at
                if length > MAX_ITEM_CHARS:
                    raise too_long(self.line)
                if end < near_end or not self._extend():  # a number may continue in the next chunk
                    self._at += length
                    return value

    def items(self) -> Iterator[tuple[int, Any]]:
        """Yield the values of the next array, each with its line."""
        for _ in self._parts("[", "]"):
            yield self.line, self.value()

    def members(self) -> Iterator[str]:
        """Yield the member names of the next object. The caller reads each value before continuing."""
        for _ in self._parts("{", "}"):
            if self.peek() != '"':
                raise self._not_json("expecting a name in double quotes")
            name = self.value()
            self._expect(":")
            yield name

    def _parts(self, opening: str, closing: str) -> Iterator[None]:
        self._expect(opening)
        while self.peek() != closing:
            yield
            if self.peek() != closing:
                self._expect(",")
        self._expect(closing)

    def _expect(self, character: str) -> None:
        if self.peek() != character:
            raise self._not_json(f"expecting '{character}'")
        self._at += 1

    def _extend(self) -> bool:
        line, pending = self.line, self._buffer[self._at :]
        if len(pending) > MAX_ITEM_CHARS:
            raise too_long(line)
        more = self._text.read_past(pending)
        self._buffer, self._at, self._counted = pending + more, 0, 0
        # Millions of empty arrays fit in 16 MiB of text, but not in memory. No memory has so many brackets.
        if len(pending) > CHUNK and sum(map(self._buffer.count, "[{")) > MAX_CONTENT_BYTES + MAX_CONTAINERS:
            raise too_long(line)
        return bool(more)

    def _not_json(self, why: str, offset: int = 0) -> FormatError:
        at = self._at + offset
        line = self.line + self._buffer.count("\n", self._at, at)
        if at >= len(self._buffer) or why.startswith("Unterminated string"):
            cause = f"It ends in the middle of the JSON that starts on line {self.line}."
            return FormatError(f"{cause} If it was truncated, get a fresh copy.")
        found = self._buffer[at : at + 30].partition("\n")[0]
        where = f"at {quoted(found)}" if found else "at its end"
        around = self._buffer[max(0, at - 5000) : at].rpartition("\n")[2] + self._buffer[at : at + 5000]
        if found and find_secrets(around.replace('\\"', '"')):
            where = "near a suspected secret"
        why = why[0].lower() + why[1:].removesuffix(" at")
        return FormatError(f"Line {line} is not valid JSON {where}: {why}. Fix that line.")
