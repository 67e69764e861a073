"""Blank the lines of a note that are no memories: includes, bare embeds, and the blocks that a program writes."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from ledger.system.note_files import NOTES
from ledger.system.places import is_local
from ledger.transfer.readers.drafts import Include, Skipped

_LONGEST = 2000
"""A longer line is only text."""
_FENCE = re.compile(r"\s*+(`{3,}+(?!.*`)|~{3,}+)")
_MENTION = re.compile(r"(?<!\S)@((?:\\ |[^\s`])++)")
_BULLET = re.compile(r"\s*+(?:[-*+]\s++)?")
_EMBEDS = re.compile(r"(?:!\[\[[^\]]++\]\]\s*+|!\[[^\]]*+\]\([^)]*+\)\s*+)++")
_TAG = re.compile(r"<(?P<end>/)?(?P<name>[A-Za-z][\w-]*+)[^<>]*+>")
_COMMENT = re.compile(r"<!--(?P<name>.*)-->")
_START, _END = {"begin", "start"}, {"end", "stop"}
_MEMORY_TOOL = re.compile(
    r"(?i)(?<![a-z])(?:mem0|[a-z]*mem|(?:super|open|agent)memory|beads|byterover)(?![a-z])"
)
_GENERATED = re.compile(
    r"(?i)auto.?(?:generated|managed|updated)|(?:generated|managed|maintained) (?:by|automatically)"
    r"|automatically (?:generated|managed|updated)|do not (?:edit|modify) (?:this|manually|by hand|between|below)"
)
_NOTICE_LINES = 4


def omit_lines(
    lines: list[str], start: int, path: Path, *, has_mentions: bool
) -> Iterator[Include | Skipped]:
    """Blank such lines from `start` on, and yield what they were. With `has_mentions`, prose may include too."""
    prose = list(_list_prose(lines, start))
    for block in _find_generated(lines, prose):
        lines[block.start : block.stop] = [""] * len(block)
        yield Skipped("Generated blocks", f"line {block.start + 1}")
    for at in prose:
        bullet = _BULLET.match(lines[at])
        text = lines[at][bullet.end() if bullet else 0 :].strip()
        if _EMBEDS.fullmatch(text):
            lines[at] = ""
            yield Skipped("Embeds", f"line {at + 1}")
        elif _MENTION.fullmatch(text) and (include := _find_include(text[1:], at, path)):
            lines[at] = ""
            yield include
        elif has_mentions:
            names = _MENTION.findall(re.sub(r"`[^`]*+`", "", text))
            yield from filter(None, (_find_include(name.rstrip(".,;:!?)"), at, path) for name in names))


def _find_include(name: str, at: int, path: Path) -> Include | None:
    """`@types/node` and `@ana` are only text, since they name no file."""
    target = path.parent / os.path.expanduser(name.replace("\\ ", " "))
    if not is_local(str(target), str(path)):
        return None
    is_file = target.suffix.lower() in NOTES or os.path.isfile(target)
    return Include(f"line {at + 1}", name, target) if is_file else None


def _list_prose(lines: list[str], start: int) -> Iterator[int]:
    """Yield the lines that are outside code blocks, and might be one of these."""
    fence = ""
    for at, line in enumerate(lines[start:], start):
        found = _FENCE.match(line[:_LONGEST])
        if fence:
            fence = "" if found and found[1].startswith(fence) else fence
        elif found:
            fence = found[1]
        elif len(line) <= _LONGEST and re.search("[@!<]", line):
            yield at


def _find_generated(lines: list[str], prose: list[int]) -> Iterator[range]:
    """Yield the blocks between two markers that name a memory tool, or that start by saying that they are generated."""
    opened: dict[str, int] = {}
    for at in prose:
        name, is_end = _read_marker(lines[at].strip())
        if name and not is_end:
            opened.setdefault(name, at)
        elif name and (first := opened.pop(name, None)) is not None:
            notice = [
                line[:_LONGEST] for line in lines[first : min(at, first + 2 * _NOTICE_LINES)] if line.strip()
            ]
            remarks = (line for line in notice[:_NOTICE_LINES] if re.match(r"\s*+(?:[<>_]|\*\S|This )", line))
            if _MEMORY_TOOL.search(lines[at]) or any(map(_GENERATED.search, remarks)):
                yield range(first, at + 1)


def _read_marker(line: str) -> tuple[str, bool]:
    """Return the name of the block that a tag or a comment may start or end, and whether it ends it."""
    if tag := _TAG.fullmatch(line):
        return f"<{tag['name']}>", bool(tag["end"])
    if comment := _COMMENT.fullmatch(line):
        words = re.findall(r"[^\W_]+", comment["name"].casefold())
        name = next((word for word in words if word not in _START | _END), "-")
        return name, comment["name"].lstrip().startswith("/") or not _END.isdisjoint(words[:2] + words[-1:])
    return "", False
