"""Compare an imported text with its file as that is now.

A text is in the file if some whole lines there spell it. Spacing, wrapping, emphasis, list markers and the order of
passages do not count, so reformatting a file changes nothing.
"""

import re
import unicodedata
from collections.abc import Iterator
from itertools import accumulate, pairwise

MAX_HEADER_CHARS = 400
"""A longer header is not repeated in each row of its table."""

_MARKER = r"(?:[-*+•◦▪●–]|\d{1,9}[.)])(?:\s|$)"
_ITEM = re.compile(rf"\s*+{_MARKER}")
_FORMATTING = re.compile(rf"^(?:\s|[>#]|{_MARKER})++|[\s*_\ufeff]++")
_FENCE = re.compile(r"\s*+(?:```|~~~)")
_TABLE_RULE = re.compile(r"[\s|:]*+-[\s|:-]*+")
_REDACTED = "[redacted "


class NoteText:
    def __init__(self, text: str) -> None:
        lines = re.split(r"\r\n?|\n", text)
        spelled = [_spell(line) for line in (*lines, *_list_named_rows(lines))]
        self._text, self._lines = "".join(spelled), set(spelled)
        self._ends = {0, *accumulate(map(len, spelled))}

    def has(self, text: str) -> bool:
        text, was_redacted, _ = text.partition(_REDACTED)
        lines = [_spell(line) for line in text.split("\n")]
        if self._lines.issuperset(filter(None, lines)):
            return True
        wanted, at = "".join(lines), -1
        while (at := self._text.find(wanted, at + 1)) >= 0:
            if at in self._ends and (was_redacted or at + len(wanted) in self._ends):
                return True
        return False

    def keep_present(self, text: str) -> str:
        """Return the text without the items and sentences that have left the file.

        Return nothing if the rest would mean something else, as a list does without its lead-in.
        """
        parts: list[str] = []
        for block in _split_blocks(text):
            is_whole = self.has(block) or _FENCE.match(block)
            parts += [block] if is_whole else re.split(r"(?<=[.!?。！？]\n)(?=.)", block)
        is_present = [self.has(part) for part in parts]
        if all(is_present):
            return text
        for (part, is_kept), (after, is_after_kept) in pairwise(zip(parts, is_present, strict=True)):
            if not is_kept and is_after_kept and _introduces(part, after):
                return ""
        kept = [part for part, is_kept in zip(parts, is_present, strict=True) if is_kept]
        return "" if all(map(_is_lead, kept)) else "".join(kept).strip()


def _spell(line: str) -> str:
    return _FORMATTING.sub("", unicodedata.normalize("NFC", line))


def _split_blocks(text: str) -> list[str]:
    """Return the paragraphs, list items and code blocks, each with the blank lines after it."""
    blocks: list[list[str]] = []
    is_in_code = False
    for line in text.splitlines(keepends=True):
        is_fence = bool(_FENCE.match(line))
        is_after_break = not blocks or not blocks[-1][-1].strip() or _FENCE.match(blocks[-1][-1])
        if not blocks or (
            not is_in_code and line.strip() and (is_after_break or is_fence or _ITEM.match(line))
        ):
            blocks.append([])
        blocks[-1].append(line)
        is_in_code ^= is_fence
    return ["".join(lines) for lines in blocks]


def _is_lead(part: str) -> bool:
    return part.startswith("#") or part.rstrip("*_ \n").endswith((":", "："))


def _introduces(part: str, after: str) -> bool:
    if _is_lead(part) or _FENCE.match(after):
        return True
    if not _ITEM.match(after):
        return False
    return not _ITEM.match(part) or _measure_indent(after) > _measure_indent(part)


def _measure_indent(text: str) -> int:
    return len(text) - len(text.lstrip())


def name_cells(header: str, row: str) -> str:
    """Write each cell of a table's row beside its column's name, which a lone row and screening both need."""
    names, cells = _split_cells(header), _split_cells(row)
    if len(cells) != len(names):
        return f"{header}\n{row}"
    named = (f"{name}: {cell}" if name else cell for name, cell in zip(names, cells, strict=True) if cell)
    return "; ".join(named).replace("; Value: ", " = ")  # there the cell before it is the label


def _split_cells(row: str) -> list[str]:
    return [cell.strip() for cell in re.split(r"(?<!\\)\|", row.strip().removeprefix("|").removesuffix("|"))]


def _list_named_rows(lines: list[str]) -> Iterator[str]:
    header = None
    for before, line in pairwise(lines):
        if "|" not in line:
            header = None
        elif header:
            yield name_cells(header, line)
        elif _TABLE_RULE.fullmatch(line) and len(before) <= MAX_HEADER_CHARS:
            header = before
