"""A Markdown file's top-level blocks, as markdown-it finds them, each with its text as written."""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from textwrap import dedent
from typing import TYPE_CHECKING, NamedTuple

from ledger.proof.errors import LimitError
from ledger.proof.record import MAX_CONTENT_BYTES, MAX_LABEL_CHARS
from ledger.transfer.readers.text import MAX_ITEM_CHARS

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

Lines = Iterable[tuple[int, str]]

LABELS_START, LABELS_END = "<!-- memseal {", "} -->"

# Text from a web page or a word processor has other bullets, and no-break spaces after them.
_PASTED_BULLET = re.compile(r"^([ \t]*+)[•◦▪●–](?=[ \t])", re.MULTILINE)
_KINDS = {"fence": "code", "code_block": "code", "bullet_list": "bullets", "ordered_list": "steps"}
_ITEM = re.compile(r"(?:[-*+•◦▪●–]|\d{1,9}[.)])(?:\s|$)|\|")
_OPENERS = ("#", "<!--")
_SLICE_CHARS = 1 << 19
_MAX_LIST_LINES = 1_000_000


class Block(NamedTuple):
    kind: str
    """`heading`, `paragraph`, `bullets`, `steps`, `item`, `table`, `code`, `blockquote`, `html_block` or `hr`."""
    line: int
    text: str
    inner: str = ""
    """The title of a heading, or the text between a code block's fences."""
    number: int = 1
    """A heading's level, or the first step's number."""
    items: tuple["Block", ...] = ()


def read_blocks(lines: Lines) -> Iterator[Block]:
    """Parse a slice at a time, so that a large export fits in memory. A slice's last block may go on in the next."""
    pending: list[str] = []
    gauge = _Gauge()
    first, size, limit = 1, 0, _SLICE_CHARS
    for number, line in lines:
        if not pending:
            first = number
        pending.append(line.removeprefix("\ufeff"))
        size += len(line) + 1
        if gauge.starts_block(number, line) and size > limit:
            *whole, last = _parse(pending, first) or [Block("hr", number + 1, "")]
            yield from whole
            pending, first = pending[last.line - first :], last.line
            size = sum(map(len, pending)) + len(pending)
            if size > gauge.longest_text and last.kind not in ("bullets", "steps", "table"):
                raise _too_large(first)
            limit = 2 * size + _SLICE_CHARS
    yield from _parse(pending, first)


class _Gauge:
    """Measures blocks by the look of their lines, and refuses one that is past a limit before the slow parser sees it.

    A part is what cannot be split: a paragraph, a table's row, or an item with all that is nested in it.
    """

    def __init__(self) -> None:
        self.longest_text = 2 * MAX_CONTENT_BYTES
        """A paragraph may still be split into lines."""
        self._part_line, self._indent, self._room = 1, 0, self.longest_text
        self._list_line, self._list_size = 0, 0
        self._is_after_blank = True

    def starts_block(self, number: int, line: str) -> bool:
        """Take the next line, and return whether it seems to start a block that is no list or table."""
        text = line.lstrip()
        indent = len(line[: len(line) - len(text)].expandtabs(4))
        is_outermost = text != "" and (indent <= self._indent + 1 or (indent < 4 and not self._list_line))
        is_item = is_outermost and _ITEM.match(text) is not None
        is_block = is_outermost and not is_item and (self._is_after_blank or text.startswith(_OPENERS))
        self._is_after_blank = not text
        if is_block and text.startswith(LABELS_START):  # an export, whose escapes make a text longer
            self.longest_text = MAX_ITEM_CHARS
        if is_item or is_block:
            self._part_line, self._indent = number, min(indent, 3)
            is_nesting = (is_item or text[0] == ">") and self.longest_text < MAX_ITEM_CHARS
            self._room = MAX_CONTENT_BYTES if is_nesting else self.longest_text
        self._room -= len(line) + 1
        if self._room < 0:
            raise _too_large(self._part_line)

        if is_block:
            self._list_line, self._list_size = 0, 0
        elif is_item or self._list_line:
            self._list_line = self._list_line or number
            self._list_size += len(line) + 1
            if self._list_size > MAX_ITEM_CHARS or number - self._list_line >= _MAX_LIST_LINES:
                raise LimitError(
                    f"The list or table that starts on line {self._list_line} is past the limit of 16 MiB or "
                    f"{_MAX_LIST_LINES:,} lines. Put headings between its parts."
                )
        return is_block


def _too_large(line: int) -> LimitError:
    return LimitError(
        f"The memory that starts on line {line} is past the limit of 1 MiB. "
        "Split it with blank lines, or into items that are not nested."
    )


@cache
def _load_parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    # A link's definition leaves no token, so as a `reference` its text would be lost.
    return MarkdownIt("commonmark").enable("table").disable(["inline", "text_join", "reference"])


def _parse(lines: list[str], first: int) -> list[Block]:
    source = "\n".join(lines) + "\n"
    tokens = _load_parser().parse(_PASTED_BULLET.sub(r"\1-", source.replace("\xa0", " ")))
    blocks: list[tuple[Block, list[Block]]] = []
    for at, token in enumerate(tokens):
        if token.map is None or not (token.level == 0 or (token.level, token.type) == (1, "list_item_open")):
            continue
        start, end = token.map
        text, kind = dedent("\n".join(lines[start:end])).rstrip(), token.type.removesuffix("_open")
        if kind == "list_item":
            blocks[-1][1].append(Block("item", first + start, text))
        elif kind == "heading" and len(text) > MAX_LABEL_CHARS:  # such as a paragraph with a rule under it
            blocks.append((Block("paragraph", first + start, tokens[at + 1].content), []))
        elif kind == "heading":
            blocks.append((Block(kind, first + start, text, tokens[at + 1].content, int(token.tag[1])), []))
        else:
            inner = "\n".join(lines[start + 1 : start + 1 + token.content.count("\n")])
            number = int(token.attrs.get("start", 1))
            blocks.append((Block(_KINDS.get(kind, kind), first + start, text, inner, number), []))
    return [block._replace(items=tuple(items)) for block, items in blocks]
