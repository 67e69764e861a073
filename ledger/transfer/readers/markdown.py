"""Markdown text as memories: each passage, after the headings above it, since a briefing shows no tags.

`export --format markdown` writes each memory as a comment that holds its labels, then a code block that holds
its text. Such a pair is read back exactly.
"""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from ledger.proof.errors import FormatError
from ledger.proof.record import MAX_LABEL_CHARS, MAX_TAGS
from ledger.proof.text import printable
from ledger.transfer.readers.blocks import LABELS_END, LABELS_START, Block, read_blocks
from ledger.transfer.readers.drafts import Draft, Skipped
from ledger.transfer.readers.passages import Passage, is_label, may_head_sections, split_passages
from ledger.transfer.readers.rows import normalize_names, row_draft

_FILE_NAME = re.compile(r"^(?:CLAUDE|AGENTS|GEMINI|MEMORY|README)(?:(?:\.local)?\.md(?:\s*+[-–—:]\s*+|$)|$)")
_NO_WORDS = re.compile(r"(?:</?[\w-]++>|\[[ xX]\]|[\s*_`#>|+:.-])*+")


class _Title(NamedTuple):
    """What stands above the text that follows, until a heading of its level or a higher one."""

    level: int
    text: str
    is_tag: bool


def read_markdown(
    blocks: Iterable[Block],
    note: Draft,
    titles: Sequence[str] = (),
    *,
    is_plain: bool = False,
    is_index: bool = False,
) -> Iterator[Draft | Skipped]:
    """Yield the memories, each with the labels of `note`. `titles` stand after its place, above every heading."""
    above = [_Title(0, title, is_tag=False) for title in titles]
    heading: Block | None = None
    for section, after in _split_sections(_read_comments(iter(blocks), note)):
        yield from (part for part in section if not isinstance(part, Block))
        body = [part for part in section if isinstance(part, Block)]
        level = heading.number if heading else 0
        is_parent = after is not None and after.number > level
        while body and body[-1].kind == "hr":
            body.pop()
        lead = body.pop() if is_parent and body and may_head_sections(body[-1], level) else None
        by_line = is_plain or (len(body) == 1 and not heading and not after)
        passages = [each for each in split_passages(body, by_line) if not _NO_WORDS.fullmatch(each.text)]
        for passage in passages:
            if not (is_index and is_label(Block("paragraph", 0, passage.text))):
                yield _build_draft(note, passage, above)
        is_empty = not (passages or is_parent or any(isinstance(part, Draft) for part in section))
        if heading and is_empty and not is_index:
            # A heading with nothing under it is a statement, or an unfilled part of a template.
            text = above.pop().text
            if len(text.split()) > 2 or len(text.encode()) >= 20:
                yield _build_draft(note, Passage(heading.line, text), above)
            else:
                yield Skipped("Empty headings", f"line {heading.line}")
        if lead:
            above.append(_Title(level, lead.text, is_tag=False))
        heading = after
        if heading:
            above = [title for title in above if title.level < heading.number]
            above.append(_Title(heading.number, _strip_emphasis(heading.inner), is_tag=True))


def _split_sections(
    parts: Iterable[Block | Draft | Skipped],
) -> Iterator[tuple[list[Block | Draft | Skipped], Block | None]]:
    """Yield what lies between headings, with the heading that ends it."""
    section: list[Block | Draft | Skipped] = []
    for part in parts:
        if isinstance(part, Block) and part.kind == "heading":
            yield section, part
            section = []
        else:
            section.append(part)
    yield section, None


def _build_draft(note: Draft, passage: Passage, above: Sequence[_Title]) -> Draft:
    titles = (*(title.text for title in above), *passage.leads)
    context = join_titles([*note.place, *titles])
    text = trim_lines(passage.text)
    is_block = "\n" in text and not text[0].isalpha()
    joint = ("" if context.endswith((".", "!", "?")) else ":") + ("\n" if is_block else " ")
    return replace(
        note,
        where=f"line {passage.line}",
        content=context + joint + text if context else text,
        tags=add_tags(note.tags, [title.text for title in above if title.is_tag]),
        bare=text,
        titles=titles,
    )


def list_headings(draft: Draft) -> set[str]:
    """Return what stands before a draft's own text, and what would if its note came alone or with another folder."""
    before = draft.content.removesuffix(draft.bare or "")
    if not draft.whole_place:
        return {before}
    own = join_titles([*draft.place, *draft.titles])
    joints = [before.removeprefix(own)] if own else [": " + before, ":\n", "\n\n"]
    places = (draft.whole_place[start:] for start in range(len(draft.whole_place) + 1))
    return {before, *(join_titles([*place, *draft.titles]) + joint for place in places for joint in joints)}


def join_titles(titles: Iterable[str]) -> str:
    """Join titles from the outermost in. One that repeats another, as a heading may its file's name, stands once."""
    texts = (_FILE_NAME.sub("", _strip_emphasis(text)).rstrip(":： ") for text in titles)
    return " > ".join({re.sub("[ _-]", "", text.casefold()): text for text in texts if text}.values())


def trim_lines(text: str) -> str:
    return "\n".join(line.rstrip() for line in text.split("\n")).strip()


def add_tags(tags: Sequence[str], titles: Sequence[str]) -> tuple[str, ...]:
    """Add the titles that fit in a tag, leaving room for the caller's own."""
    fitting = [title for title in titles if 0 < len(title) <= MAX_LABEL_CHARS]
    return tuple(dict.fromkeys([*tags, *fitting[: max(0, MAX_TAGS - 10 - len(tags))]]))


def _strip_emphasis(title: str) -> str:
    return re.sub(r"(?<![\w/*])\*\*(?=[^\s/*])|(?<=[^\s/*])\*\*(?![\w/*])", "", " ".join(title.split()))


def _read_comments(blocks: Iterator[Block], note: Draft) -> Iterator[Block | Draft | Skipped]:
    """Take out the comments, and read those that label an exported memory."""
    for block in blocks:
        if block.kind != "html_block" or not block.text.startswith("<!--"):
            yield block
        elif block.text.startswith(LABELS_START) and block.text.endswith(LABELS_END):
            yield _read_exported(block, next(blocks, block), note)
        else:
            comment, end, rest = block.text.partition("-->")
            if not end:
                raise FormatError(
                    f"The comment on line {block.line} never ends, and hides the rest. Close it with -->."
                )
            yield Skipped("Comments", f"line {block.line}")
            rest = re.sub(r"<!--(?:(?!<!--|-->).)*+-->", "", rest).strip()
            yield from read_blocks(enumerate(rest.split("\n"), block.line + comment.count("\n")))


def _read_exported(labels: Block, code: Block, note: Draft) -> Draft:
    number = labels.line
    try:
        row = normalize_names(json.loads(labels.text[len(LABELS_START) - 1 : 1 - len(LABELS_END)]))
    except (ValueError, RecursionError):
        raise FormatError(f"The labels on line {number} are not valid JSON. Remove that comment.") from None
    if not code.text.startswith(("```", "~~~")):
        raise FormatError(f"No code block follows the labels on line {number}. Remove that comment.")
    # The labels hold the exact text when it cannot be shown as it is. An edit to what is shown wins.
    exact = row.get("content")
    row["content"] = exact if isinstance(exact, str) and printable(exact) == code.inner else code.inner
    try:
        return row_draft(f"line {number}", row, note.source or {})
    except FormatError as error:
        raise FormatError(f"Line {number}: {error}.") from None
