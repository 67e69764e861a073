"""Group the blocks under one heading into passages that each mean alone what they meant in the file.

What cannot stand alone stays with its neighbour: a lead-in with what it introduces, code with the text before
it, a step with the other steps. Where that is unclear, text stays together, which never changes its meaning.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from textwrap import dedent
from typing import NamedTuple

from ledger.importers.readers.blocks import Block
from ledger.screening import find_secrets

_SHORT = 400
"""A list or a table up to this length stays whole with its lead-in."""
_LONGEST_LEAD = 200
_LONGEST_STEPS = 8000
_WRAPPED_FROM = 50

_LISTS = ("bullets", "steps", "table")
_MARKER = re.compile(r"\s*+[-*+•◦▪●–](?:\s++|$)")
_SENTENCE_END = re.compile(r"""[.!?。！？][*_)"'”`]{0,4}$""")
_COLON_END = re.compile(r"[:：][*_]{0,3}$")
_BOLD = re.compile(r"[^\w*]{0,4}(\*\*|__)[^*\n]{1,200}\1")
_OPENING_TAG = re.compile(r"<([A-Za-z][\w-]*+)[^<>]*+>")
_REFERS_BACK = re.compile(
    r"[*_]{0,2}(?:(?:This|These|That|Those)\b(?! (?:project|repo|repository|file|document|codebase|app|guide)\b)"
    r"|(?:It|They|Then|Otherwise|But|However|Instead|Except|Exceptions?|Unless|Because|Or"
    r"|For example|Examples?|Why|Reason|How to apply)\b(?!-))"
)


class Passage(NamedTuple):
    line: int
    text: str
    leads: tuple[str, ...] = ()
    """What introduced it, if it was split from a list."""


def split_passages(blocks: Sequence[Block], by_line: bool) -> Iterator[Passage]:
    """Yield a section's passages. With `by_line`, a paragraph may be a list with one item on each line."""
    parts = [part for block in _join_lists(_join_spans(blocks)) for part in _split_block(block, by_line)]
    group: list[Block] = []
    is_introduced = False
    for block in parts:
        if group and not _belongs(block, group, is_introduced):
            yield from _split_group(group)
            group, is_introduced = [], False
        if block.kind != "hr":
            group.append(block)
            is_introduced = is_lead(block) or (is_introduced and block.kind == "paragraph")
    if group:
        yield from _split_group(group)


def is_lead(block: Block) -> bool:
    """Return whether a paragraph only introduces what follows: it ends in a colon, or is a title in bold."""
    text = block.text
    is_bold = _BOLD.fullmatch(text) and not _SENTENCE_END.search(text)
    return block.kind == "paragraph" and bool(is_bold or _COLON_END.search(text[-4:]))


def _is_title(text: str) -> bool:
    is_short = len(text) <= 60 and len(text.split()) <= 6 and "\n" not in text
    return is_short and not _SENTENCE_END.search(text) and not re.search("[:：]", text)


def _is_heading(block: Block) -> bool:
    return is_lead(block) or (block.kind == "paragraph" and _is_title(block.text))


def _belongs(block: Block, group: list[Block], is_introduced: bool) -> bool:
    last = group[-1]
    if block.kind == "hr":
        return False
    if block.kind in ("code", "blockquote") or is_lead(last):
        return True
    if last.kind == "paragraph" and block.kind in _LISTS:
        return True
    if _is_heading(last) and (is_lead(block) or _SENTENCE_END.search(block.text[-5:])):
        return True
    if _is_heading(block) and len(group) > 2 and is_lead(group[0]) and _is_heading(group[1]):
        return True  # under two lead-ins, the outer one may reach this one too
    if block.kind != "paragraph" or (last.kind in _LISTS and len(last.text) > _SHORT):
        return False
    continues = _REFERS_BACK.match(block.text) or (last.kind == "code" and block.text[:1].islower())
    return bool(continues) or (is_introduced and not is_lead(block))


def _join_spans(blocks: Sequence[Block]) -> list[Block]:
    """Make one block of steps that other blocks interrupt, and one of all within a pair of tags or a PEM key."""
    joined: list[Block] = []
    opened: dict[str, int] = {}
    for block in blocks:
        closes = re.findall(r"</([\w-]++)>$", block.text[-100:]) or re.findall("(-----)END ", block.text)
        ends = "1." if block.kind == "steps" and block.number > 1 else closes[0] if closes else ""
        if (at := opened.get(ends, len(joined))) < len(joined) and len(joined[at].text) < _LONGEST_STEPS:
            text = _join([*joined[at:], block])
            joined[at:] = [Block("steps" if ends == "1." else "html_block", joined[at].line, text)]
            opened = {name: start for name, start in opened.items() if start < at or name == ends == "1."}
            continue
        if block.kind == "steps":
            opened["1."] = len(joined)
        elif "-----BEGIN " in block.text and "-----END " not in block.text:
            opened["-----"] = len(joined)
        elif (
            (tag := _OPENING_TAG.match(block.text)) and f"</{tag[1]}>" not in block.text and len(opened) < 20
        ):
            opened[tag[1]] = len(joined)
        joined.append(block)
    return joined


def _join_lists(blocks: Sequence[Block]) -> Iterator[Block]:
    """Make one list of bullets that code or a change of marker interrupts, so that all keep their lead-in."""
    for is_listed, group in groupby(blocks, lambda block: block.kind in ("bullets", "code", "blockquote")):
        items: list[list[Block]] = []
        for block in group:
            if block.kind == "bullets":
                items += ([item] for item in block.items)
            elif is_listed and items:
                items[-1].append(block)
            else:
                yield block
        if items:
            yield _make_list([item[0]._replace(text=_join(item)) for item in items])


def _split_block(block: Block, by_line: bool) -> Iterator[Block]:
    if block.kind == "paragraph" and by_line and not _has_long_secret(block.text):
        yield from _split_lines(block)
    elif block.kind == "bullets":
        # With no blank line above it, the next list's lead-in is parsed as the end of an item.
        items: list[Block] = []
        for item in block.items:
            above, _, last = item.text.rpartition("\n")
            lead = Block("paragraph", item.line + item.text.count("\n"), last)
            is_outside = above and last[0] not in " \t" and item is not block.items[-1]
            if is_outside and last[0] != ">" and (is_lead(lead) or (_is_title(last) and last[0].isupper())):
                yield from (_make_list([*items, item._replace(text=above)]), lead)
                items = []
            else:
                items.append(item)
        yield _make_list(items)
    else:
        yield block


def _has_long_secret(text: str) -> bool:
    """Screening would not recognize the lines of a private key one by one."""
    return any("\n" in text[start:end] for start, end, _ in find_secrets(text))


def _split_lines(block: Block) -> Iterator[Block]:
    """Yield a paragraph's lines as a list, unless it is prose that was wrapped to a width."""
    lines = [line.strip() for line in block.text.split("\n")]
    has_stops = bool(_SENTENCE_END.search(lines[-1]))
    wraps = [_is_wrapped(line, after, has_stops) for line, after in pairwise(lines)]
    first = Block("paragraph", block.line, lines[0])
    if 3 * sum(wraps) >= len(wraps) or is_lead(block) or is_lead(first):  # after a lead-in, they may be steps
        yield block
        return
    items = [[first]]
    for number, (line, is_wrapped) in enumerate(zip(lines[1:], wraps, strict=True), block.line + 1):
        if not (is_wrapped or _REFERS_BACK.match(line)):
            items.append([])
        items[-1].append(Block("item", number, line))
    if has_stops and len(items[0]) == 1 < len(items) and _is_title(first.text) and len(lines[0].split()) < 4:
        yield items.pop(0)[0]
    yield _make_list([Block("item", item[0].line, _join(item)) for item in items])


def _is_wrapped(line: str, after: str, has_stops: bool) -> bool:
    """Return whether a sentence goes on in the next line. `has_stops` says that the writer ends sentences."""
    if _SENTENCE_END.search(line):
        return False
    signs = (has_stops, len(line) >= _WRAPPED_FROM, after[:1].islower())
    return line.endswith(",") or sum(signs) >= 2


def _make_list(items: Sequence[Block]) -> Block:
    return Block("bullets", items[0].line, "\n".join(item.text for item in items), items=tuple(items))


def _split_group(group: list[Block]) -> Iterator[Passage]:
    """Yield a group whole, or each item of its list with the lead-ins."""
    at = next((at for at, block in enumerate(group) if block.kind != "paragraph"), 0)
    leads, main, rest = tuple(block.text for block in group[:at]), group[at], group[at + 1 :]
    if main.kind == "steps":
        is_whole = len(main.text) <= _LONGEST_STEPS
    elif main.kind == "table" or not all(map(_is_title, leads)):
        is_whole = len(main.text) <= _SHORT
    else:
        is_whole = False
    items = _read_rows(main) if main.kind == "table" else list(main.items)
    if is_whole or not items or sum(map(len, leads)) > _LONGEST_LEAD or rest:
        yield Passage(group[0].line, _join(group))
        return
    for item in items:
        text = _strip_marker(item.text)
        if item is not items[-1] and _is_inner_lead(text):
            # Whether the later items are under it is unclear, so they stay as written.
            yield Passage(item.line, _join(items[items.index(item) :]), leads)
            return
        yield Passage(item.line, text, leads)


def _is_inner_lead(text: str) -> bool:
    return len(text) <= _LONGEST_LEAD and "\n" not in text and bool(_COLON_END.search(text))


def _read_rows(table: Block) -> list[Block]:
    """Return a table's rows, with each cell named by its column."""
    header, _, *rows = table.text.split("\n")
    names, items = _split_cells(header), []
    for number, row in enumerate(rows if len(header) <= _SHORT else [], table.line + 2):
        text = f"{header}\n{row}"
        if len(cells := _split_cells(row)) == len(names):
            text = "; ".join(
                f"{n}: {cell}" if n else cell for n, cell in zip(names, cells, strict=True) if cell
            )
        items.append(Block("item", number, f"- {text}"))
    return items


def _split_cells(row: str) -> list[str]:
    return [cell.strip() for cell in re.split(r"(?<!\\)\|", row.strip().removeprefix("|").removesuffix("|"))]


def _strip_marker(item: str) -> str:
    marker = _MARKER.match(item)
    first, _, rest = item[marker.end() if marker else 0 :].partition("\n")
    return f"{first}\n{dedent(rest)}".strip()


def _join(blocks: Sequence[Block]) -> str:
    """Join blocks, with a blank line where the file had a gap."""
    gaps = ("\n" * (1 + (b.line > a.line + a.text.count("\n") + 1)) + b.text for a, b in pairwise(blocks))
    return blocks[0].text + "".join(gaps)
