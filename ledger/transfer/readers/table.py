"""CSV and TSV as spreadsheets save them. The header's names are those of a JSON row."""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from ledger.proof.errors import FormatError
from ledger.proof.record import Json
from ledger.transfer.readers.rows import is_read, normalize_name, normalize_names, quote_value
from ledger.transfer.readers.text import MAX_ITEM_CHARS, Text

_HEADER_LINES = 30
_ALSO_CONTENT = ("note", "notes", "fact", "body", "memories", "description")
_NULLS = ("", "null", "none", "nan", "n/a", "#n/a", "na", "\\n", "-")
_SHORT_DATE = re.compile(r"(\d\d?)[/-](\d\d?)[/-](\d{4})\b")
_NO_SEPARATOR = "\x1f"


class Header(NamedTuple):
    line: int
    separator: str
    names: list[str]
    known: int
    has_content: bool

    def is_certain(self) -> bool:
        """Return whether this is a table even without a table's extension. "Notes, ideas" may be a title."""
        return self.known > 1 or (self.line == 1 and len(self.names) > 1 and self.has_content)


def find_header(start: str, separators: str = ",;\t|") -> Header | None:
    """Return the first line with the most known names, under any separator. A title may stand above it."""
    found, widest = [], dict.fromkeys(separators, 0)
    for number, line in enumerate(start.split("\n", _HEADER_LINES)[:_HEADER_LINES], 1):
        for separator in separators:
            with suppress(csv.Error):
                cells = next(csv.reader([line[:10_000]], delimiter=separator, skipinitialspace=True))
                names, width = _name_columns([cell.strip() for cell in cells]) or [], sum(map(bool, cells))
                known = sum(map(is_read, names))
                # Below a row as wide as itself, a lone "note" or "text" is a value.
                if known > 1 or (known and (width > widest[separator] or width == 1 == max(widest.values()))):
                    used = separator if len(names) > 1 else _NO_SEPARATOR  # in a lone column, a comma is text
                    found.append(Header(number, used, names, known, "content" in map(normalize_name, cells)))
                widest[separator] = max(widest[separator], width)
    return max(found, key=lambda header: (header.known, sum(map(bool, header.names))), default=None)


def _name_columns(cells: list[str]) -> list[str] | None:
    """Return the names, if one column holds the memory's text."""
    found = normalize_names(dict.fromkeys(cells, ""))
    if "content" in found or {"mistake", "correction"} <= found.keys():
        return cells
    names = [normalize_name(cell) for cell in cells]
    at = next((names.index(name) for name in _ALSO_CONTENT if name in names), None)
    return None if at is None else [*cells[:at], "content", *cells[at + 1 :]]


def read_table(text: Text, start: str) -> Iterator[tuple[str, Json]]:
    """Yield each row under the header, with its location. `start` is the start of the same text."""
    header = find_header(start)
    if header is None:
        first = quote_value(start.strip().partition("\n")[0])
        raise FormatError(
            f"It is a table that starts with {first}, and no column is named `content`, `text` or `memory`. "
            "Put one of these names above the memories' text."
        )
    names = header.names
    if repeated := [name for at, name in enumerate(names) if is_read(name) and name in names[:at]]:
        raise FormatError(f"Line {header.line} has two columns named {quote_value(repeated[0])}. Rename one.")
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ITEM_CHARS))
    lines = (f"{line}\n" for _, line in islice(text.lines(), header.line, None))
    rows = csv.reader(_mark_end(lines), delimiter=header.separator, skipinitialspace=True)
    columns = normalize_names({name: name for name in names})
    content, time = columns.get("content"), columns.get("createdat")
    iso_date = _find_date_order(start, header, time) if time else None
    number = header.line + 1
    try:
        for written in rows:
            cells = [cell.strip() for cell in written]
            if cells and cells[-1].endswith("\0"):
                if cells != ["\0"]:
                    raise FormatError(f"A quote on line {number} is never closed. Close it, or double it.")
            elif any(cells[len(names) :]):
                raise FormatError(
                    f"Line {number} has {len(cells)} cells, and the header has {len(names)}. "
                    f"Put double quotes around a cell that contains {header.separator!r}."
                )
            elif cells not in ([], [""], ["```"]) and _name_columns(cells) != names:
                pairs = zip(names, [*cells, *[""] * len(names)], strict=False)
                row = {name: _read_cell(name, cell, content) for name, cell in pairs}
                if time and iso_date and (written_time := row[time]):
                    row[time] = _SHORT_DATE.sub(iso_date, written_time)
                yield f"line {number}", row
            number = header.line + rows.line_num + 1
    except csv.Error as error:
        raise FormatError(f"The row on line {number} is not valid CSV: {error}. Check its quotes.") from None


def _find_date_order(start: str, header: Header, column: str) -> str | None:
    """Return a template that puts the year first, if the column's first dates all fit just one order."""
    at, first, second = header.names.index(column), 0, 0
    lines = start.split("\n")[header.line :]
    with suppress(csv.Error):
        for cells in csv.reader(lines, delimiter=header.separator, skipinitialspace=True):
            if at < len(cells) and (date := _SHORT_DATE.match(cells[at])):
                first, second = max(first, int(date[1])), max(second, int(date[2]))
    if first > 12 >= second:
        return r"\3-\2-\1"
    return r"\3-\1-\2" if second > 12 >= first else None


def _mark_end(lines: Iterator[str]) -> Iterator[str]:
    """End with a character that no file has. An open quote takes it in, where `strict` would refuse `"a" ,` too."""
    yield from lines
    yield "\0"


def _read_cell(name: str, cell: str, content: str | None) -> str | None:
    if name == content:
        return cell
    if cell.lower() in _NULLS:
        return None
    is_list = name.lower() in ("tags", "tag", "labels", "keywords", "categories") and cell[0] != "["
    return cell.replace(";", ",").replace("|", ",").replace("\n", ",") if is_list else cell
