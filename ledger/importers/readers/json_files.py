"""JSON files: lines, an array, or an object that holds the array, such as a tool's reply or a 0.1 bundle."""

import io
from collections.abc import Iterator
from enum import Enum, auto
from typing import Any, BinaryIO

from ledger.format.bundle import ARRAYS, FORMAT, OLD_VERSION
from ledger.format.errors import FormatError
from ledger.format.record import Json
from ledger.importers.readers.chain import read_chain
from ledger.importers.readers.drafts import FileWarning, Item
from ledger.importers.readers.graph import Graph, is_graph_row
from ledger.importers.readers.json_stream import JsonCursor
from ledger.importers.readers.rows import normalize_names, quote_value, row_draft
from ledger.importers.readers.text import Text
from ledger.system.progress import Progress, no_progress

_ROW_ARRAYS = frozenset({"rows", "entries", "memories", "entities", "relations"})
_MAX_NON_ROWS = 1000
_PARTIAL = FileWarning("This is one page of a longer reply. Import the other pages too.")


class Shape(Enum):
    ROWS = auto()  # objects one after another, or arrays of them
    WRAPPED = auto()  # an object with the rows in one of its members
    CHAIN = auto()  # a 0.1 bundle
    BUNDLE = auto()  # any other bundle: only the verifier may read it


def detect_shape(file: BinaryIO) -> Shape:
    """Detect the shape from the first object, whose members may come in any order."""
    cursor = JsonCursor(Text(file))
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


def _shape_by_items(cursor: JsonCursor, name: str) -> Shape | None:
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


def read_json(file: BinaryIO, shape: Shape, progress: Progress) -> Iterator[Item]:
    warnings: list[FileWarning] = []
    rows = _rows(JsonCursor(Text(file, progress)), shape, warnings)
    yield from read_chain(rows) if shape is Shape.CHAIN else _read_rows(rows)
    yield from warnings[:1]


def _rows(cursor: JsonCursor, shape: Shape, warnings: list[FileWarning]) -> Iterator[tuple[str, Any]]:
    while start := cursor.peek():
        if start == "[":
            yield from _items(cursor)
        elif shape is Shape.ROWS:
            yield f"line {cursor.line}", cursor.value()
        else:
            for name in cursor.members():
                if name in _ROW_ARRAYS and cursor.peek() == "[":
                    yield from _items(cursor)
                elif cursor.value() and name in ("truncated", "nextCursor"):
                    warnings.append(_PARTIAL)


def _items(cursor: JsonCursor) -> Iterator[tuple[str, Any]]:
    for number, (line, value) in enumerate(cursor.items(), 1):
        yield f"item {number} on line {line}", value


def _read_rows(values: Iterator[tuple[str, Any]]) -> Iterator[Item]:
    graph = Graph()
    for where, value in values:
        try:
            row = _row(value)
            if reply := _tool_reply(row):
                yield from _read_reply(reply)
            elif is_graph_row(row):
                yield from graph.read(where, row)
            elif "entryhash" in row and "contenthash" in row:
                # Rows dumped from memory.db may be in any order, so only their own hashes are checked.
                yield next(read_chain([(where, row)]))
            elif row.get("content") or any(cell not in (None, "", []) for cell in row.values()):
                yield row_draft(where, row)
        except FormatError as error:
            message = f"{where.capitalize()}: " + error.message + ("" if str(error).endswith(".") else ".")
            raise FormatError(message, code=error.code) from None
    yield from graph.finish()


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


def _read_reply(reply: str) -> Iterator[Item]:
    file = io.BytesIO(reply.encode(errors="surrogatepass"))
    shape = detect_shape(file)
    if shape is Shape.BUNDLE:
        raise FormatError("this is a tool's reply with a bundle inside it. Save the reply's text alone")
    return read_json(file, shape, no_progress)
