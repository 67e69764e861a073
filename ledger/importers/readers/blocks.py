"""A Markdown file's top-level blocks, as markdown-it finds them, each with its text as written."""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from textwrap import dedent
from typing import TYPE_CHECKING, NamedTuple

from ledger.format.errors import LimitError
from ledger.format.record import MAX_CONTENT_BYTES, MAX_LABEL_CHARS
from ledger.importers.readers.text import MAX_ITEM_CHARS, too_long

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

Lines = Iterable[tuple[int, str]]

# Text from a web page or a word processor has other bullets, and no-break spaces after them.
_PASTED_BULLET = re.compile(r"^([ \t]*+)[•◦▪●–](?=[ \t])", re.MULTILINE)
_KINDS = {"fence": "code", "code_block": "code", "bullet_list": "bullets", "ordered_list": "steps"}
_SLICE_CHARS = 1 << 19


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
    first, size, limit = 1, 0, _SLICE_CHARS
    for number, line in lines:
        first = first if pending else number
        pending.append(line.removeprefix("\ufeff"))
        if (size := size + len(line) + 1) > limit or len(pending) > 2 * MAX_CONTENT_BYTES:
            *whole, last = _parse(pending, first) or [Block("hr", number + 1, "")]
            yield from whole
            pending, first = pending[last.line - first :], last.line
            size = sum(map(len, pending)) + len(pending)
            if last.kind == "paragraph" and len(last.text) > MAX_CONTENT_BYTES:
                raise LimitError(f"The memory on line {first} is past the limit of 1 MiB. Add blank lines.")
            if size > MAX_ITEM_CHARS or len(pending) > 1.5 * MAX_CONTENT_BYTES:
                raise too_long(first)
            limit = min(2 * size + _SLICE_CHARS, MAX_ITEM_CHARS)
    yield from _parse(pending, first)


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
