"""JSON files: lines, an array, or an object that holds the array, such as a tool's reply or a 0.1 bundle."""

import io
import json
import re
from collections.abc import Iterator
from enum import Enum, auto
from typing import Any, BinaryIO

from ledger.memory.screening import find_secrets
from ledger.proof.bundle import ARRAYS, FORMAT, OLD_VERSION
from ledger.proof.errors import FormatError
from ledger.proof.jsonstream import LOOKAHEAD, JsonStream, Readable
from ledger.proof.members import OPTIONAL
from ledger.proof.record import Json
from ledger.proof.text import quoted
from ledger.system.progress import Progress, no_progress
from ledger.transfer.readers.chain import ENVELOPE_FORMAT, check_report, open_envelope, read_chain
from ledger.transfer.readers.drafts import FileWarning, Item, Skipped
from ledger.transfer.readers.graph import Graph, is_graph_row
from ledger.transfer.readers.rows import (
    is_keyed_row,
    is_read,
    normalize_names,
    quote_value,
    read_metadata,
    row_draft,
)
from ledger.transfer.readers.text import Text

BLANK_ROWS = "Blank rows"

_ROW_ARRAYS = frozenset(
    {"rows", "entries", "memories", "entities", "relations", "results", "data", "items", "notes", "facts"}
)
_MAX_NON_ROWS = 1000
_MAX_NAMES = 200
_EMPTY: tuple[object, ...] = (None, "", [], {})
_PARTIAL = FileWarning("This is one page of a longer reply. Import the other pages too.")


class Shape(Enum):
    ROWS = auto()  # objects one after another, or arrays of them
    WRAPPED = auto()  # an object with the rows in one of its members
    CHAIN = auto()  # a 0.1 bundle
    ENVELOPE = auto()  # an .eco file, which holds one
    BUNDLE = auto()  # any other bundle: only the verifier may read it


class _EditedJson(JsonStream):
    """The verifier's parser, for files that people and other tools write.

    It lets pass a comma after the last row, a repeated name, NaN and a long integer, and its errors quote the place.
    """

    def __init__(self, text: Readable) -> None:
        super().__init__(text)
        # Files joined with `cat` have a byte-order mark at each seam.
        self._space = re.compile(r"[\s\ufeff]*")
        self._decoder = json.JSONDecoder(parse_int=lambda text: int(text) if len(text) < LOOKAHEAD else 0.0)

    def members(self) -> Iterator[str]:
        for _ in self._parts("{", "}"):
            name = self._name()
            self._expect(":")
            yield name

    def items(self) -> Iterator[tuple[int, Any]]:
        """Yield the values of the next array, each with its line."""
        for _ in self._parts("[", "]"):
            yield self.line, self.value()

    def _parts(self, opening: str, closing: str) -> Iterator[None]:
        for _ in self._sequence(opening, closing):
            if self.peek() != closing:
                yield

    def _not_json(self, why: str) -> FormatError:
        text, at = self._buffer, self._at
        if at >= len(text) or why.startswith("unterminated string"):
            cause = f"It ends in the middle of its JSON, on line {self.line}."
            return FormatError(f"{cause} If it was truncated, get a fresh copy.")
        found = text[at : at + 30].partition("\n")[0]
        around = text[max(0, at - 5000) : at].rpartition("\n")[2] + text[at : at + 5000]
        if not found:
            where = "at its end"
        elif find_secrets(around.replace('\\"', '"')):
            where = "near a suspected secret"
        else:
            where = f"at {quoted(found)}"
        return FormatError(
            f"Line {self.line} is not valid JSON {where}: {why}. "
            "Look there and just before, for such things as a comma too many, a comment or single quotes."
        )


def detect_shape(file: BinaryIO) -> Shape:
    """Detect the shape from the first object, whose members may come in any order."""
    cursor = _EditedJson(Text(file))
    if cursor.peek() != "{":
        return Shape.ROWS
    seen: Json = {}
    for name in cursor.members():
        if cursor.peek() != "[" or (name not in _ROW_ARRAYS and name not in ARRAYS):
            seen[name] = cursor.value() if name in ("format", "version") else bool(cursor.value())
        elif shape := _shape_by_items(cursor, name):
            return shape if shape is Shape.BUNDLE or "content" not in seen else Shape.ROWS
        else:
            seen[name] = []
        if seen.get("format") == ENVELOPE_FORMAT:
            return Shape.ENVELOPE
        if seen.get("format") == FORMAT and seen.get("version", OLD_VERSION) != OLD_VERSION:
            return Shape.BUNDLE
        if len(seen) > 1000:
            break
    if "content" in normalize_names(seen):
        return Shape.ROWS
    if "manifest" in seen or "logs" in seen:
        return Shape.BUNDLE
    if "format" in seen:
        is_chain = (seen["format"], seen.get("version")) == (FORMAT, OLD_VERSION)
        return Shape.CHAIN if is_chain else Shape.BUNDLE
    return Shape.WRAPPED if any(seen.get(name) == [] for name in _ROW_ARRAYS) else Shape.ROWS


def _shape_by_items(cursor: _EditedJson, name: str) -> Shape | None:
    """Skip an array, or return early if its items decide the shape."""
    non_rows = 0
    for _, item in cursor.items():
        if not isinstance(item, dict) or not item:
            non_rows += 1
        elif name in ARRAYS and {"log", "index"} <= item.keys() and ("nonce" in item or "leafHash" in item):
            return Shape.BUNDLE
        elif name == "rows":
            return Shape.WRAPPED
        if non_rows > _MAX_NON_ROWS:
            return Shape.WRAPPED
    return None


def read_json(file: BinaryIO, shape: Shape, source: Json, progress: Progress) -> Iterator[Item]:
    cursor = _EditedJson(Text(file, progress))
    if shape is Shape.ENVELOPE:
        envelope = cursor.value()
        inner = io.BytesIO(open_envelope(envelope).encode(errors="surrogatepass"))
        if detect_shape(inner) is not Shape.CHAIN:
            raise FormatError(
                "Its `bundleText` is not a 0.1 bundle. Save that text as a file, and import that."
            )
        yield from read_json(inner, Shape.CHAIN, source, no_progress)
        yield from check_report(envelope)
        return
    warnings: list[FileWarning] = []
    rows = _rows(cursor, shape, warnings)
    yield from read_chain(rows) if shape is Shape.CHAIN else read_rows(rows, source)
    yield from warnings[:1]


def read_values(text: Readable) -> Iterator[tuple[str, Any]]:
    """Yield an array's items, or the values that stand one after another, each with its place."""
    return _rows(_EditedJson(text), Shape.ROWS, [])


def read_members(text: Readable, listed: str) -> Iterator[tuple[int, str, Any]]:
    """Yield an object's members, each with its line. The array named `listed` comes an item at a time."""
    cursor = _EditedJson(text)
    for name in cursor.members():
        if name == listed and cursor.peek() == "[":
            yield from ((line, name, item) for line, item in cursor.items())
        else:
            yield cursor.line, name, cursor.value()


def _rows(cursor: _EditedJson, shape: Shape, warnings: list[FileWarning]) -> Iterator[tuple[str, Any]]:
    while start := cursor.peek():
        if start == "[":
            yield from _items(cursor)
        elif shape is Shape.ROWS:
            yield f"line {cursor.line}", cursor.value()
        else:
            for name in cursor.members():
                if name in _ROW_ARRAYS and cursor.peek() == "[":
                    yield from _items(cursor)
                elif cursor.value() and name in ("truncated", "nextCursor", "next"):
                    warnings.append(_PARTIAL)


def _items(cursor: _EditedJson) -> Iterator[tuple[str, Any]]:
    for number, (line, value) in enumerate(cursor.items(), 1):
        yield f"item {number} on line {line}", value


def read_rows(values: Iterator[tuple[str, Any]], source: Json) -> Iterator[Item]:
    graph, names = Graph(source), set[str]()
    for where, value in values:
        try:
            row = _row(value)
            is_new = type(value) is dict and len(names) < _MAX_NAMES and not names.issuperset(value)
            if is_new and not is_graph_row(row) and not is_keyed_row(row):
                names.update(name for name in value if value[name] not in _EMPTY or is_read(name))
            if "metadata" in row and len(names) < _MAX_NAMES:
                names.update(read_metadata(row["metadata"]))
            if type(content := row.get("content")) is list and (reply := _tool_reply(row)):
                yield from _read_reply(reply, source)
            elif is_graph_row(row):
                yield from graph.read(where, row)
            elif "entryhash" in row and "contenthash" in row:
                # Rows dumped from memory.db may be in any order, so only their own hashes are checked.
                yield next(read_chain([(where, row)]))
            elif (type(content) is str and content.strip()) or is_keyed_row(row) or not _is_blank(row):
                yield row_draft(where, row, source)
            else:
                yield Skipped(BLANK_ROWS, where)
        except FormatError as error:
            message = f"{where.capitalize()}: " + error.message + ("" if str(error).endswith(".") else ".")
            raise FormatError(message, code=error.code) from None
    yield from graph.finish()
    if "via" in names:  # a store's own export
        names -= {member.name for member in OPTIONAL}
    if unread := sorted(name for name in names if not is_read(name)):
        listed = ", ".join(quote_value(name) for name in unread[:20])
        yield FileWarning(
            f"Fields that were not imported: {listed}. To keep one, move it to the text or tags."
        )


def _is_blank(row: Json) -> bool:
    if "content" not in row:
        return all(cell in _EMPTY for cell in row.values())
    text = row["content"]
    return (text is None or (isinstance(text, str) and not text.strip())) and not row.get("mistake")


def _row(value: Any) -> Json:
    if isinstance(value, dict):
        return normalize_names(value)
    if isinstance(value, str) or value is None:
        return {"content": value}
    raise FormatError(f'{quote_value(value)} is not a memory. Write each one as {{"content": "its text"}}')


def _tool_reply(row: Json) -> str | None:
    """Return the text of an MCP result that was saved whole, as the Inspector's command line prints it."""
    match row.get("content"):
        case [{"type": "text", "text": str(text)}, *_] if text.lstrip().startswith(("{", "[")):
            return text
    return None


def _read_reply(reply: str, source: Json) -> Iterator[Item]:
    file = io.BytesIO(reply.encode(errors="surrogatepass"))
    shape = detect_shape(file)
    if shape is Shape.BUNDLE:
        raise FormatError("this is a tool's reply with a bundle inside it. Save the reply's text alone")
    return read_json(file, shape, source, no_progress)
