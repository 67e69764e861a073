"""Reads a JSON document a piece at a time: the outer object and its arrays by hand, each value in C.

No value is built until it is known to be within the limits, or so short that it cannot do harm.
"""

import json
import re
from collections.abc import Iterator
from typing import Any, Protocol

from ledger.proof.errors import FormatError, LimitError, RuleError
from ledger.proof.record import MAX_CONTAINERS
from ledger.proof.text import quoted

MAX_ITEM_BYTES = 16 << 20
MAX_ITEM_DEPTH = 32
CHUNK = 1 << 18
# A number or a literal has no closing delimiter, so this much is buffered to see where it ends.
LOOKAHEAD = 1 << 10
# With this many times as much buffered, a typical item is complete, and need not be measured before it is built.
_MARGIN = 8

_SPACE = re.compile(r"[ \t\r\n]*")
_TO_NEXT_OBJECT = re.compile(r",[ \t\r\n]{0,99}(?=\{)")
_TO_BRACKET = re.compile(r'(?:[^"\[\]{}]++|"[^"]*+")*+')


class Readable(Protocol):
    def read(self, count: int, /) -> str: ...


class JsonStream:
    def __init__(self, text: Readable) -> None:
        self._text = text
        self._space, self._decoder = _SPACE, _DECODER
        self._buffer = ""
        self._at = 0
        self._line, self._counted = 1, 0
        self.last_size = 0
        """How many characters the latest value took."""

    @property
    def line(self) -> int:
        self._line += self._buffer.count("\n", self._counted, self._at)
        self._counted = self._at
        return self._line

    def peek(self) -> str:
        """Return the next character that is not white space, or "" at the end."""
        skipped = 0
        while True:
            start = self._at
            self._at = _end_of(self._space, self._buffer, start)
            skipped += self._at - start
            if skipped > MAX_ITEM_BYTES:
                raise self._over_limit("white space longer than the limit of 16 MiB")
            if len(self._buffer) - self._at >= _MARGIN * LOOKAHEAD or not (more := self._text.read(CHUNK)):
                return self._buffer[self._at : self._at + 1]
            self._refill([more])

    def members(self) -> Iterator[str]:
        """Yield the name of each member of an object. The caller reads its value before asking for more."""
        seen = set()
        for _ in self._sequence("{", "}"):
            name = self._name()
            if name in seen:
                raise _duplicate(name)
            seen.add(name)
            self._expect(":")
            yield name

    def items(self) -> Iterator[Any]:
        for _ in self._sequence("[", "]"):
            yield self.value()
            # Nearly every item is an object right after a comma, which needs no looking ahead.
            safe_end = len(self._buffer) - _MARGIN * LOOKAHEAD
            while self._at < safe_end and (match := _TO_NEXT_OBJECT.match(self._buffer, self._at)):
                self._at = match.end()
                yield self._value("{")

    def value(self) -> Any:
        """Return the next value. A number that is not a plain integer of at most 16 digits becomes a float."""
        return self._value(self.peek())

    def finish(self) -> None:
        if self.peek():
            raise self._not_json("there is more after the end")

    def _name(self) -> str:
        if self.peek() != '"':
            raise self._not_json("a member's name was expected")
        return str(self.value())

    def _value(self, opening: str) -> Any:
        try:
            value, end = self._decoder.raw_decode(self._buffer, self._at)
            brackets = self._buffer.count("{", self._at, end) + self._buffer.count("[", self._at, end)
            if brackets > MAX_ITEM_DEPTH:
                self._buffer_value()
        except (json.JSONDecodeError, RecursionError):
            if opening in ("{", "[", '"'):
                self._buffer_value()
            try:
                value, end = self._decoder.raw_decode(self._buffer, self._at)
            except json.JSONDecodeError as error:
                self._at = error.pos
                why = error.msg.removesuffix(" at").removesuffix(" starting")
                raise self._not_json(why.lower()) from None
        self.last_size = size = end - self._at
        if type(value) is float and size >= LOOKAHEAD:
            raise self._over_limit(f"a number longer than the limit of {LOOKAHEAD - 1:,} characters")
        if size > MAX_ITEM_BYTES // 4 and len(self._buffer[self._at : end].encode()) > MAX_ITEM_BYTES:
            raise self._over_limit("an item larger than the limit of 16 MiB")
        self._at = end
        return value

    def _sequence(self, opening: str, closing: str) -> Iterator[None]:
        self._expect(opening)
        if self.peek() != closing:
            yield
            while self.peek() == ",":
                self._at += 1
                yield
        self._expect(closing)

    def _expect(self, delimiter: str) -> None:
        if self.peek() != delimiter:
            raise self._not_json(f"`{delimiter}` was expected" if self.peek() else "it ends too soon")
        self._at += 1

    def _buffer_value(self) -> None:
        """Read until the buffer holds all of the value that starts here, checking the limits."""
        extent, piece = _Extent(), self._buffer[self._at :]
        size, pieces = len(piece), []
        while not extent.ends_in(piece):
            if size > MAX_ITEM_BYTES:
                raise self._over_limit("an item larger than the limit of 16 MiB")
            if not (piece := self._text.read(CHUNK)):
                break
            pieces.append(piece)
            size += len(piece)
        if extent.depth > MAX_ITEM_DEPTH:
            raise self._over_limit(f"an item nested deeper than the limit of {MAX_ITEM_DEPTH}")
        if extent.containers > MAX_CONTAINERS:
            raise self._over_limit(f"an item past the limit of {MAX_CONTAINERS:,} arrays and objects")
        if pieces:
            self._refill(pieces)

    def _refill(self, pieces: list[str]) -> None:
        self._line, self._counted = self.line, 0
        self._buffer = "".join([self._buffer[self._at :], *pieces])
        self._at = 0

    def _not_json(self, why: str) -> FormatError:
        return FormatError(f"The file is not JSON: {why} at line {self.line:,}. Get a fresh copy.")

    def _over_limit(self, what: str) -> LimitError:
        return LimitError(f"The file has {what} at line {self.line:,}. Check that it is the right file.")


class _Extent:
    """Follows the brackets and quotes of one value across pieces of text, without building anything."""

    def __init__(self) -> None:
        self.depth = 0
        self.containers = 0
        self._carry = ""

    def ends_in(self, piece: str) -> bool:
        """Return whether the value ends, or passes a limit, within this piece."""
        text = (self._carry + piece).replace("\\\\", "").replace('\\"', "")
        self._carry = ""
        if self.depth == 0 and text.startswith('"') and '"' in text[1:]:
            return True
        at = 0
        while (at := _end_of(_TO_BRACKET, text, at)) < len(text):
            if text[at] == '"':
                self._carry = '"\\' if text.endswith("\\") else '"'
                break
            if text[at] in "[{":
                self.depth += 1
                self.containers += 1
            else:
                self.depth -= 1
            if not 0 < self.depth <= MAX_ITEM_DEPTH or self.containers > MAX_CONTAINERS:
                return True
            at += 1
        return False


def _end_of(pattern: re.Pattern[str], text: str, start: int) -> int:
    match = pattern.match(text, start)
    return match.end() if match else start


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        # Up to the first duplicate, the pairs and the dict have the same names in the same order.
        names = zip(pairs, [*members, None], strict=False)
        raise _duplicate(next(name for (name, _), unique in names if name != unique))
    return members


def _duplicate(name: str) -> RuleError:
    return RuleError(f"the member name {quoted(name)} is repeated")


def _integer(text: str) -> int | float:
    return int(text) if len(text.lstrip("-")) <= 16 and text != "-0" else 0.0


def _constant(text: str) -> None:
    raise FormatError(f"The file is not JSON: it has the value {text}. Check that it is the right file.")


_DECODER = json.JSONDecoder(object_pairs_hook=_object, parse_int=_integer, parse_constant=_constant)
