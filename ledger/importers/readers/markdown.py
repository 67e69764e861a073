"""Markdown notes: one memory for each top-level bullet or paragraph, with the headings above it as tags.

A bullet keeps what is nested under it, and a code block joins the bullet or paragraph that it follows.
A heading that no tag would preserve becomes a memory itself. Front matter and comments are skipped, with
a warning. `export --format markdown` writes each memory as a comment that holds its labels, then a code
block that holds its text; such a pair is read back exactly.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain, dropwhile, islice
from typing import NamedTuple

from ledger.format.errors import FormatError, LimitError
from ledger.format.record import MAX_CONTENT_BYTES, MAX_LABEL_CHARS
from ledger.format.text import printable
from ledger.importers.readers.drafts import Draft, FileWarning
from ledger.importers.readers.rows import normalize_names, row_draft
from ledger.importers.readers.text import MAX_ITEM_CHARS, too_long

LABELS_START, LABELS_END = "<!-- memseal {", "} -->"

Lines = Iterator[tuple[int, str]]

_SOURCE = {"kind": "markdown"}
_HEADING = re.compile(r" {0,3}(#{1,6})(?:\s|$)")
_UNDERLINE = re.compile(r" {0,3}(=+|-{2,})$")
_RULE = re.compile(r" {0,3}([-*_])(?: *\1){2,}+$")
_BULLET = re.compile(r"\s*+(?:[-*+•]|\d{1,9}[.)])(?:\s+|$)")
_FENCE = re.compile(r"\s*+(`{3,}+(?=[^`]*$)|~{3,})")
_FRONT_MATTER_LINES = 200


@dataclass
class _Skipped:
    count: int = 0
    first: int = 0

    def add(self, number: int) -> None:
        self.count += 1
        self.first = self.first or number


@dataclass
class _Block:
    """The bullet or paragraph that is being read."""

    line: int
    bullet_indent: int | None = None
    margin: int = 0  # where a bullet's text starts
    lines: list[str] = field(default_factory=list)
    size: int = 0
    gap: bool = False  # a blank line has followed it

    def add(self, line: str) -> None:
        if self.gap:
            self.lines.append("")
        self.gap = False
        self.lines.append(line[min(self.margin, len(line) - len(line.lstrip(" \t"))) :])
        self.size += len(self.lines[-1]) + 1
        if self.size > MAX_CONTENT_BYTES + 1:
            raise LimitError(f"The memory on line {self.line} is past the limit of 1 MiB. Add blank lines.")

    def accepts(self, line: str) -> bool:
        """Return whether a line that is not blank, a heading or a rule belongs here."""
        if self.bullet_indent is not None and _indent(line) >= self.bullet_indent + 2:
            return True
        if _BULLET.match(line):
            return False
        return not self.gap or _indent(line) >= 4 or _FENCE.match(line) is not None


class _Heading(NamedTuple):
    line: int
    level: int
    title: str


def read_markdown(lines: Lines) -> Iterator[Draft | FileWarning]:
    skipped = _Skipped()
    headings: dict[int, str] = {}
    bare: Draft | None = None  # the latest heading, while nothing is under it
    for part in filter(None, _parts(_skip_front_matter(lines, skipped), skipped)):
        if isinstance(part, Draft):
            bare = None
            yield part
        elif isinstance(part, _Block):
            if content := "\n".join(part.lines).strip():
                bare = None
                yield _draft(part.line, content, headings)
        elif title := _strip_heading(part.title):
            if bare and part.level <= max(headings):
                yield bare
            headings = {above: text for above, text in headings.items() if above < part.level}
            bare = _draft(part.line, title, headings)
            if len(title) > MAX_LABEL_CHARS:
                yield bare
                bare, title = None, title[: MAX_LABEL_CHARS - 1] + "…"
            headings[part.level] = title
    if bare:
        yield bare
    if skipped.count:
        yield FileWarning(f"Comments and front matter skipped: {skipped.count:,}, from line {skipped.first}.")


def _draft(number: int, content: str, headings: dict[int, str]) -> Draft:
    return Draft(f"line {number}", content, tuple(dict.fromkeys(headings.values())), source=_SOURCE)


def _parts(lines: Lines, skipped: _Skipped) -> Iterator[_Block | _Heading | Draft | None]:
    """Yield finished blocks, headings, and exported memories."""
    block: _Block | None = None
    for number, whole in lines:
        line = whole.rstrip().removeprefix("\ufeff")
        if _is_comment(line):
            skipped.add(number)
            number, line = _after_comment(number, line, lines)
            if not line:
                continue
        if not line:
            if block:
                block.gap = True
        elif _is_labels(line):
            yield from (block, _read_exported(number, line, lines))
            block = None
        elif block and block.bullet_indent is None and not block.gap and _is_underline(block, line):
            yield _Heading(block.line, 1 if "=" in line else 2, block.lines[0])
            block = None
        elif (heading := _HEADING.match(line)) and not (block and block.margin and _indent(line) >= 2):
            yield from (block, _Heading(number, len(heading[1]), line[heading.end() :]))
            block = None
        elif _RULE.match(line):
            yield block
            block = None
        else:
            if not (block and block.accepts(line)):
                yield block
                block, line = _start_block(number, line)
            block.add(line)
            if fence := _FENCE.match(line):
                for code in _read_code(fence[1], lines):
                    block.add(code)
                block.add(line[: fence.end()])
                block.gap = True
    yield block


def _start_block(number: int, line: str) -> tuple[_Block, str]:
    if bullet := _BULLET.match(line):
        return _Block(number, _indent(line), bullet.end()), line[bullet.end() :]
    return _Block(number), line


def _is_underline(block: _Block, line: str) -> bool:
    return len(block.lines) == 1 and block.size <= MAX_LABEL_CHARS and _UNDERLINE.match(line) is not None


def _indent(line: str) -> int:
    return len(line[: len(line) - len(line.lstrip())].expandtabs(4))


def _read_code(fence: str, lines: Lines) -> Iterator[str]:
    """Yield the lines up to the fence that closes a code block."""
    for _, line in lines:
        if (mark := line.strip()).startswith(fence) and not mark.strip(fence[0]):
            return
        yield line


def _is_labels(line: str) -> bool:
    return line.startswith(LABELS_START) and line.endswith(LABELS_END)


def _is_comment(line: str) -> bool:
    opens = line.lstrip().startswith("<!--")
    return opens and line.find("-->") in (-1, len(line) - 3) and not _is_labels(line)


def _after_comment(number: int, line: str, lines: Lines) -> tuple[int, str]:
    """Return the line on which the comment ends, and what follows it there."""
    for last, text in chain([(number, line)], lines):
        if "-->" in text:
            return last, text.partition("-->")[2].strip()
    raise FormatError(f"The comment on line {number} never ends, and hides the rest. Close it with -->.")


def _read_exported(number: int, comment: str, lines: Lines) -> Draft:
    try:
        row = normalize_names(json.loads(comment[len(LABELS_START) - 1 : 1 - len(LABELS_END)]))
    except (ValueError, RecursionError):
        raise FormatError(f"The labels on line {number} are not valid JSON. Remove that comment.") from None
    fence = _FENCE.match(next((line for _, line in lines if line.strip()), ""))
    if fence is None:
        raise FormatError(f"No code block follows the labels on line {number}. Remove that comment.")
    text, size = [], 0
    for line in _read_code(fence[1], lines):
        text.append(line)
        if (size := size + len(line) + 1) > MAX_ITEM_CHARS // 2:
            raise too_long(number)
    # The labels hold the exact text when it cannot be shown as it is. An edit to what is shown wins.
    shown, exact = "\n".join(text), row.get("content")
    row["content"] = exact if isinstance(exact, str) and printable(exact) == shown else shown
    try:
        return row_draft(f"line {number}", row, _SOURCE)
    except FormatError as error:
        raise FormatError(f"Line {number}: {error}.") from None


def _skip_front_matter(lines: Lines, skipped: _Skipped) -> Lines:
    """Skip front matter: `name: value` lines between two rules at the very top."""
    lines = dropwhile(lambda numbered: not numbered[1].strip(), lines)
    start = list(islice(lines, 2))
    if len(start) == 2 and start[0][1].strip() == "---" and re.match(r"[\w-]+:", start[1][1]):
        for numbered in islice(lines, _FRONT_MATTER_LINES):
            if numbered[1].strip() in ("---", "..."):
                skipped.add(start[0][0])
                return lines
            start.append(numbered)
            if len(numbered[1]) > MAX_CONTENT_BYTES:
                break
    return chain(start, lines)


def _strip_heading(title: str) -> str:
    """Return a heading without its closing hashes and its emphasis."""
    words = title.split()
    if words and not words[-1].strip("#"):
        words.pop()
    return " ".join(words).replace("**", "").replace("`", "").strip()
