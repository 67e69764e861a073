"""The briefing: what to know before starting work, as a few lines of text."""

import math
from collections.abc import Iterable, Iterator
from itertools import chain, islice, zip_longest
from typing import Any

from ledger.errors import InputError
from ledger.memory.lines import WORTH_SAVING, attribute, format_line
from ledger.memory.paging import Page, add_paging, is_listed, json_size, verify_candidates
from ledger.memory.projects import suggest_merge
from ledger.memory.render import is_mine
from ledger.memory.replies import Answer, BriefingReply, Entry
from ledger.memory.stopped import abridge_turn, list_last_turns
from ledger.search.corpus import Corpus
from ledger.search.filters import Filters
from ledger.search.packages import order_by_package
from ledger.search.style import PAST_TURN, SECRET
from ledger.search.view import View
from ledger.store.snapshot import VerifiedRecord

_PINNED = ("Pinned", Filters(pinned=True), "oldest")
_RULES = (
    ("Preferences", Filters(type="preference"), "proven"),
    ("Antipatterns", Filters(type="antipattern"), "proven"),
)
_OTHERS = (
    ("Recent decisions", Filters(category="decision"), "recent"),
    ("Recent corrections", Filters(type="correction"), "recent"),
    ("Most used", Filters(used=True), "used"),
)
_REST = ("Other recent memories", Filters(), "recent")
_STOPPED = "Where work stopped"
_THEIRS = "Teammates' own preferences"
_EVERYWHERE = ", for all projects"
_MORE = "More is stored: use recall."
_MIN_LINE, _MAX_LINE = 300, 4000
_ENVELOPE = 4500
"""Room in a reply for everything but the text: a warning, a note and the withheld records."""
_FIRST = 12
"""After this many lines, the project's newest memories get every other one."""

_Item = tuple[str, VerifiedRecord]
"""A memory, and its section's title."""


def build_briefing(
    view: View, project: str | None, max_chars: int, reply_chars: int | None, session: str | None = None
) -> Answer[BriefingReply]:
    """Return the briefing. `max_chars` bounds its characters, and `reply_chars` its bytes as JSON."""
    if max_chars < 0:
        raise InputError("`maxChars` must not be negative. Leave it out for 4,000.")
    bytes_left = math.inf
    if reply_chars:
        bytes_left = reply_chars - _ENVELOPE
        max_chars = min(max_chars, reply_chars - _ENVELOPE)
    page: Page[Entry] = Page()
    lines: dict[str, list[str]] = {title: [] for title in _list_titles()}
    room = max_chars - len(_MORE) - 1
    for title, memory in _drop_repeats(_choose(view, project, session, page)):
        heading = 0 if lines[title] else len(f"## {title}\n")
        longest = min(_limit_line(title, max_chars), room - heading - 1)
        text = abridge_turn(memory.data["content"], longest) if title == _STOPPED else memory.data["content"]
        line = format_line(text, attribute(view, memory), longest)
        if line is None or json_size(line) > bytes_left:
            page.truncated = True
            break
        room, bytes_left = room - heading - len(line) - 1, bytes_left - json_size(line)
        lines[title].append(line)
        page.memories.append(memory)

    shown = [line for title, body in lines.items() if body for line in (f"## {title}", *body)]
    if page.truncated and max_chars >= len(_MORE):
        shown.append(_MORE)
    page.withheld = list(dict.fromkeys(page.withheld))
    reply = BriefingReply(status="ok", project=project, count=len(page.memories), briefing="\n".join(shown))
    if hint := suggest_merge(view.personal, project):
        reply["note"] = hint
    elif not any(Corpus(space.index).size for space in view.spaces):
        reply["note"] = WORTH_SAVING
    return add_paging(view, page, reply)._replace(used=page.memories)


def _list_titles() -> list[str]:
    """Return the sections in the order in which they are printed."""
    own = [title for title, _, _ in (*_RULES, *_OTHERS, _REST)]
    return [_PINNED[0], *own, *(title + _EVERYWHERE for title in own), _THEIRS, _STOPPED]


def _limit_line(title: str, max_chars: int) -> int:
    """Only a pinned memory may take more than a quarter of the room."""
    if title == _PINNED[0]:
        return _MAX_LINE
    longest = min(max(max_chars // 4, _MIN_LINE), _MAX_LINE)
    return longest * 2 // 3 if title == _STOPPED else longest


def _choose(view: View, project: str | None, session: str | None, page: Page[Entry]) -> Iterator[_Item]:
    """Yield the pinned memories, and then from each section in turn, so that none crowds out the others.

    Within a project, the rules for all projects together get one turn, and other global memories the room left.
    """

    def read(section: tuple[str, Filters, str], suffix: str = "", **where: Any) -> Iterator[_Item]:
        title, filters, order = section
        filters = filters._replace(active_only=True, unflagged=SECRET | PAST_TURN, **where)
        filters = filters.resolve(*view.spaces)
        for memory, _, _ in verify_candidates(
            view, order_by_package(view, filters, order), page.withheld, 16
        ):
            if not is_listed(view, filters, memory):
                continue
            if is_mine(view, memory) or memory.data["type"] != "preference":
                yield title + suffix, memory
            elif memory.data.get("project"):
                yield _THEIRS, memory

    yield from read(_PINNED, scope=project or "")
    yield from ((_STOPPED, turn) for turn in list_last_turns(view, project, session, page.withheld))
    if project:
        everywhere = _take_turns(read(section, _EVERYWHERE, scope="") for section in _RULES)
        own = [read(section, project=project) for section in (*_RULES, *_OTHERS)]
        main = _take_turns([*own, everywhere])
        yield from islice(main, _FIRST)
        yield from _take_turns([main, read(_REST, project=project)])
    suffix = _EVERYWHERE if project else ""
    yield from _take_turns(read(section, suffix, scope="") for section in (*_RULES, *_OTHERS))
    yield from read(_REST, suffix, scope="")


def _take_turns(sections: Iterable[Iterator[_Item]]) -> Iterator[_Item]:
    return filter(None, chain.from_iterable(zip_longest(*sections)))


def _drop_repeats(items: Iterable[_Item]) -> Iterator[_Item]:
    seen: set[str] = set()
    for title, memory in items:
        if memory.data["contentHash"] not in seen:
            seen.add(memory.data["contentHash"])
            yield title, memory
