"""Group the blocks under one heading into passages that each mean alone what they meant in the file.

What cannot stand alone stays with its neighbour: a lead-in with what it introduces, code with the text before
it, a step with the other steps. Form decides in every language, and where it is unclear, text stays together,
which never changes its meaning. `Never do this.` has the form of any other fact, so a few words that warn or point
to a neighbour count too. They can only keep text together, never split it.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from textwrap import dedent
from typing import NamedTuple

from ledger.memory.note_text import MAX_HEADER_CHARS, name_cells
from ledger.memory.screening.tokens import find_tokens
from ledger.transfer.readers.blocks import Block

_SHORT = 400
"""A list or a table up to this length stays whole with its lead-in."""
_LONGEST_LEAD = 200
_LONGEST_RUN = 2000
"""How much text stays with a line that only may be its title."""
_LONGEST_STEPS = 8000
"""Steps up to this length stay together, since their order is their meaning."""
_LONGEST_GROUP = 64_000
_LONGEST_TITLE = 60
_MOST_LINES = 200
_WRAPPED_FROM = 50

_LISTS = ("bullets", "steps", "table")
_STEPS, _PEM = "<steps>", "<pem>"
_MARKER = re.compile(r"\s*+[-*+•◦▪●–](?:\s++|$)")
_SENTENCE_END = re.compile(r"""[.!?。！？][*_)"'”`]{0,4}$""")
_COLON_END = re.compile(r"[:：][*_]{0,3}$")
_QUESTION_END = re.compile(r"[?？][*_]{0,3}$")
_BOLD = re.compile(r"[^\w*]{0,4}(\*\*|__)[^*\n]{1,200}\1")
_OPENING_TAG = re.compile(r"<([A-Za-z][\w-]*+)[^<>]*+>")
# A word or two before a comma, or a short label: the form of `Otherwise,`, `Sin embargo,` and `**Why:**`.
_OPENER = re.compile(r"[*_]{0,2}(?:\w++(?: \w++)?[,，、]|\w++(?: \w++){0,2}[*_]{0,2}(?:：|:[*_]{0,2}\s))")
WARNS = re.compile(
    r"(?i)(?<![a-z])(?:never|not|don['’]?ts?|avoid|forbidden|banned|deprecated|obsolete|anti.?patterns?)(?![a-z])"
)
_POINTS_AHEAD = re.compile(
    r"(?i)\b(?:the following|as follows|below(?! \d))"
    r"|\b(?:folgende|siguientes|lo siguiente|suivantes?\W*+$|следующее)|以下|如下"
    r"|\b(?:these(?: \w++)?|(?:do|of) this)\W*+$|^\W*+(?:(?:\w++ )?things|what)\b[^.!?:\n]*+$"
    r"|^\W*+(?:these are \w++(?: \w++)?|never|avoid|do not|don['’]?ts?|forbidden)\W*+$"
)
_POINTS_BACK = re.compile(
    r"[*_]{0,2}(?:(?:This|These|That|Those)(?! (?:project|repo|repository|file|document|codebase|app|guide)\b)"
    r"|It|They|Then|Otherwise|But|However|Instead|Except|Exceptions?|Unless|Because|Or|Nor|And|Also|For example"
    r"|Examples?|Why|Reason|How to apply|Answer)\b(?!-)"
)


class Passage(NamedTuple):
    line: int
    text: str
    leads: tuple[str, ...] = ()
    """What introduced it, if it was split from a list."""


def split_passages(blocks: Sequence[Block], by_line: bool) -> Iterator[Passage]:
    """Yield a section's passages. With `by_line`, a paragraph may be a list with one item on each line."""
    joined = _join_lists(_join_spans([_name_cells(block) for block in blocks]))
    group: _Group | None = None
    for block in (part for whole in joined for part in _split_block(whole, by_line)):
        if group and group.takes(block):
            group.add(block)
            continue
        if group:
            yield from _split_group(group.blocks)
        group = None if block.kind == "hr" else _Group(block)
    if group:
        yield from _split_group(group.blocks)


class _Group:
    """Blocks that are read together."""

    def __init__(self, first: Block) -> None:
        self.blocks = [first]
        self._size = len(first.text)
        self._reaches_all = _points_ahead(first) and not is_label(first) and not _is_title(first.text)
        """Whether it speaks of the rest of the section, as `Everything below is obsolete.` does."""
        self._is_open = _may_introduce(first)
        """Whether more prose may still depend on what is here."""

    def add(self, block: Block) -> None:
        if block.kind != "hr":
            # After an aside such as `Why:`, it is unclear what the next paragraph speaks of.
            is_aside = block.kind == "paragraph" and _continues(block.text, self.blocks[0].text)
            stays_open = self._is_open and (self._reaches_all or _is_prose(block))
            self._is_open = is_aside or _may_introduce(block) or stays_open
            self.blocks.append(block)
            self._size += len(block.text)

    def takes(self, block: Block) -> bool:
        first, last = self.blocks[0], self.blocks[-1]
        if self._size > _LONGEST_GROUP and not is_label(last):
            return False
        if block.kind == "hr":
            return _is_lead(last) or (last is first and _may_introduce(last))
        if block.kind in ("code", "blockquote") or is_label(last):
            return True
        if block.kind in _LISTS:
            is_next_list = last.kind in _LISTS and first.kind == "paragraph"
            return last.kind == "paragraph" or is_next_list or is_label(first)
        return block.kind == "paragraph" and self._takes_paragraph(block)

    def _takes_paragraph(self, block: Block) -> bool:
        first, last = self.blocks[0], self.blocks[-1]
        if _may_introduce(last) and (is_label(block) or _SENTENCE_END.search(block.text[-5:])):
            return True
        if (
            _may_introduce(block)
            and len(self.blocks) > 2
            and _is_lead(first)
            and _may_introduce(self.blocks[1])
        ):
            return True  # under two lead-ins, the outer one may reach this one too
        if last.kind in _LISTS and len(last.text) > _SHORT:
            return False
        if _continues(block.text, first.text) and self._size <= _LONGEST_STEPS:
            return True
        if last.kind in ("bullets", "steps") and not self._is_open:
            # With no lead-in above a list, the text below may be what says what it is.
            is_title = _may_introduce(block) and (first.kind != "paragraph" or not is_label(block))
            return not _may_introduce(first) and not is_title and self._size <= _SHORT
        if is_label(block) or (_is_question(block.text) and _is_question(first.text)):
            return False
        if last.kind == "code":  # text below code mostly explains it
            return not _may_introduce(block) and self._size <= _LONGEST_RUN
        return self._is_open and (_is_lead(first) or self._size <= _LONGEST_RUN)


def is_label(block: Block) -> bool:
    """Return whether a paragraph ends in a colon, or is a title in bold."""
    text = block.text
    is_bold = _BOLD.fullmatch(text) and not _SENTENCE_END.search(text)
    return block.kind == "paragraph" and bool(is_bold or _COLON_END.search(text[-4:]))


def _points_ahead(block: Block) -> bool:
    is_short = block.kind == "paragraph" and len(block.text) <= _LONGEST_LEAD
    return is_short and bool(_POINTS_AHEAD.search(block.text))


def _is_lead(block: Block) -> bool:
    """Return whether a paragraph surely introduces what follows."""
    return is_label(block) or _points_ahead(block)


def may_head_sections(block: Block, level: int) -> bool:
    """Return whether the last paragraph above a subheading may introduce the subsections. `level` is its section's."""
    # Under the file's title, a few words are a tagline.
    is_words = level > 1 and re.fullmatch(r"[\w '’-]+", block.text) is not None
    return len(block.text) < _LONGEST_LEAD and (_is_lead(block) or (is_words and _may_introduce(block)))


def _is_title(text: str) -> bool:
    is_short = len(text) <= _LONGEST_TITLE and len(text.split()) <= 6 and "\n" not in text
    return is_short and not _SENTENCE_END.search(text) and not re.search("[:：]", text)


def _is_question(text: str) -> bool:
    return bool(_QUESTION_END.search(text[-4:]))


def _answers(text: str, before: str) -> bool:
    return _is_question(before) and not _is_question(text)


def _may_introduce(block: Block) -> bool:
    """Return whether a paragraph is a lead-in, a question, or a short line that ends no sentence."""
    text = block.text
    if block.kind != "paragraph":
        return False
    is_unfinished = len(text) <= _LONGEST_LEAD and "\n" not in text and not _SENTENCE_END.search(text)
    is_short = len(text) <= _LONGEST_TITLE and not re.search("[:：]", text)
    if is_unfinished and (is_short or WARNS.search(text)):
        return True
    return _is_question(text) or _is_lead(block)


def _continues(text: str, first: str) -> bool:
    """Return whether a text points back, or starts with an opener or in lower case unlike the first of its group."""
    if _POINTS_BACK.match(text):
        return True
    if _OPENER.match(text):
        return not _OPENER.match(first)
    return text[:1].islower() and not first[:1].islower()


def _is_prose(block: Block) -> bool:
    """A marked list or code is all that a lead-in introduces. Lines with no markers are not."""
    return block.kind == "paragraph" or (block.kind == "bullets" and not _MARKER.match(block.text))


def _join_spans(blocks: Sequence[Block]) -> list[Block]:
    """Make one block of steps that other blocks interrupt, and one of all within a pair of tags or a PEM key."""
    joined: list[Block] = []
    opened: dict[str, int] = {}
    for block in blocks:
        span = _name_ended_span(block)
        at = opened.get(span)
        if at is not None and len(joined[at].text) < _LONGEST_STEPS:
            text = _join([*joined[at:], block])
            joined[at:] = [Block("steps" if span == _STEPS else "html_block", joined[at].line, text)]
            opened = {name: start for name, start in opened.items() if start < at}
            if span == _STEPS:  # more steps may follow
                opened[span] = at
            continue
        tag = _OPENING_TAG.match(block.text)
        if block.kind == "steps":
            opened[_STEPS] = len(joined)
        elif "-----BEGIN " in block.text and "-----END " not in block.text:
            opened[_PEM] = len(joined)
        elif tag and f"</{tag[1]}>" not in block.text and len(opened) < 20:
            opened[tag[1]] = len(joined)
        joined.append(block)
    return joined


def _name_ended_span(block: Block) -> str:
    """Return what a block goes on with or closes: steps, a tag by its name, or a PEM key."""
    if block.kind == "steps" and block.number > 1:
        return _STEPS
    if tag := re.search(r"</([\w-]++)>$", block.text[-100:]):
        return tag[1]
    return _PEM if "-----END " in block.text else ""


def _join_lists(blocks: Sequence[Block]) -> Iterator[Block]:
    """Make one list of bullets that code or a change of marker interrupts, so that all keep their lead-in."""
    for is_listed, group in groupby(blocks, lambda block: block.kind in ("bullets", "code", "blockquote")):
        items: list[list[Block]] = []
        for block in group:
            if block.kind == "bullets":
                for item in block.items:
                    if not (items and _answers(item.text, items[-1][-1].text)):
                        items.append([])
                    items[-1].append(item)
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
            if is_outside and last[0] != ">" and (is_label(lead) or (_is_title(last) and last[0].isupper())):
                yield from (_make_list([*items, item._replace(text=above)]), lead)
                items = []
            else:
                items.append(item)
        yield _make_list(items)
    else:
        yield block


def _has_long_secret(text: str) -> bool:
    """Screening would not recognize the lines of a private key one by one."""
    return any("\n" in text[secret.start : secret.end] for secret in find_tokens(text))


def _split_lines(block: Block) -> Iterator[Block]:
    """Yield a paragraph's lines as a list, unless it is prose that was wrapped to a width."""
    lines = [line.strip() for line in block.text.split("\n")]
    has_stops = bool(_SENTENCE_END.search(lines[-1]))
    wraps = [_is_wrapped(line, after, has_stops) for line, after in pairwise(lines)]
    first = Block("paragraph", block.line, lines[0])
    if 3 * sum(wraps) >= len(wraps) or is_label(block) or is_label(first):  # after a label, they may be steps
        yield block
        return
    items = [[first]]
    for number, (line, is_wrapped) in enumerate(zip(lines[1:], wraps, strict=True), block.line + 1):
        if not (is_wrapped or _continues(line, items[-1][0].text) or _answers(line, items[-1][-1].text)):
            items.append([])
        items[-1].append(Block("item", number, line))
    parts = [Block("paragraph", item[0].line, _join(item)) for item in items]
    titles = [
        at for at, part in enumerate(parts[:-1]) if _may_introduce(part) and not _is_question(part.text)
    ]
    # A title has nothing to mark its end, so the lines after it stay with it.
    if has_stops and titles == [0]:
        yield parts.pop(0)
    elif len(block.text) > _LONGEST_RUN:
        titles = [at for at in titles if _is_lead(parts[at]) and len(parts) - at <= _MOST_LINES]
    if titles and len(parts) == len(items):
        parts[titles[0] :] = [parts[titles[0]]._replace(text=_join(parts[titles[0] :]))]
    yield _make_list(parts) if len(parts) > 1 else parts[0]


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
    others = [at for at, block in enumerate(group) if block.kind != "paragraph"]
    has_long_list = group[-1].kind in _LISTS and len(group[-1].text) > _SHORT
    if has_long_list and len(others) > 1 and group[-2].kind == "paragraph" and not is_label(group[0]):
        # The prose above a long list is its lead-in, more than it is a remark on what came before.
        yield from _split_group(group[: others[-2] + 1])
        yield from _split_group(group[others[-2] + 1 :])
        return
    at = others[0] if others else 0
    leads, main, rest = tuple(block.text for block in group[:at]), group[at], group[at + 1 :]
    if rest and all(each.kind in _LISTS for each in group[at:]) and len(_join(group)) > _SHORT:
        for each in group[at:]:
            yield from _split_group([*group[:at], each])
        return
    if main.kind == "steps":
        is_whole = len(main.text) <= _LONGEST_STEPS
    elif main.kind == "table" or not all(map(_is_title, leads)):
        is_whole = len(main.text) <= _SHORT and (main.kind, len(main.items)) != ("table", 1)
    else:
        is_whole = False
    items = list(main.items)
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
    """Return whether a list's item may introduce the later ones."""
    if len(text) > _LONGEST_LEAD or "\n" in text:
        return False
    is_short = len(text) <= _LONGEST_TITLE
    return bool(_COLON_END.search(text) or (is_short and _POINTS_AHEAD.search(text)))


def _name_cells(table: Block) -> Block:
    """Return a table as a list of rows that each have the columns' names."""
    if table.kind != "table":
        return table
    header, _, *rows = table.text.split("\n")
    numbered = enumerate(rows if len(header) <= MAX_HEADER_CHARS else [], table.line + 2)
    items = [Block("item", number, f"- {name_cells(header, row)}") for number, row in numbered]
    return _make_list(items)._replace(kind="table", line=table.line) if items else table


def _strip_marker(item: str) -> str:
    marker = _MARKER.match(item)
    first, _, rest = item[marker.end() if marker else 0 :].partition("\n")
    return f"{first}\n{dedent(rest)}".strip()


def _join(blocks: Sequence[Block]) -> str:
    """Join blocks, with a blank line where the file had a gap."""
    parts = [blocks[0].text]
    for before, block in pairwise(blocks):
        has_gap = block.line > before.line + before.text.count("\n") + 1
        parts += "\n\n" if has_gap else "\n", block.text
    return "".join(parts)
