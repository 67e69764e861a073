"""The briefing: what to know before starting work, as a few lines of text."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice, zip_longest
from typing import Any

from ledger.errors import InputError
from ledger.memory.lines import attribute, format_line
from ledger.memory.paging import Page, add_paging, is_listed, json_size, verify_candidates
from ledger.memory.projects import suggest_merge
from ledger.memory.render import is_mine
from ledger.memory.replies import Answer, BriefingReply, Entry
from ledger.search.filters import Filters
from ledger.search.lookalikes import find_newer
from ledger.search.style import CAPTURED, SECRET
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
    ("Most used", Filters(used=True), "accesses"),
)
_REST = ("Other recent memories", Filters(), "recent")
_STOPPED = ("Where work stopped", Filters(flagged=CAPTURED), "recent")
_THEIRS = "Teammates' own preferences"
_EVERYWHERE = ", for all projects"
_ALIKE = 0.9  # lower than elsewhere, since a needless mark costs little
_MORE = "More is stored: use recall."
_MAX_LINE = 4000
_ENVELOPE = 4500
_FIRST = 12
_TURNS = 2

_Item = tuple[str, VerifiedRecord]
"""A memory, and its section's title."""


def build_briefing(
    view: View, project: str | None, max_chars: int, reply_chars: int | None
) -> Answer[BriefingReply]:
    if max_chars < 0:
        raise InputError("`maxChars` must not be negative. Leave it out for 4,000.")
    max_chars = min(max_chars, reply_chars - _ENVELOPE) if reply_chars else max_chars
    page: Page[Entry] = Page()
    titles = [title for title, _, _ in (*_RULES, *_OTHERS, _REST)]
    lines: dict[str, list[str]] = {
        title: [] for title in (_PINNED[0], *titles, *(t + _EVERYWHERE for t in titles), _THEIRS, _STOPPED[0])
    }
    room, reply_room = max_chars - len(_MORE) - 1, reply_chars - _ENVELOPE if reply_chars else None
    for title, memory, newer in _pair_lookalikes(view, _choose(view, project, page)):
        heading = 0 if lines[title] else len(title) + 4
        longest = _MAX_LINE if title == _PINNED[0] else min(max(max_chars // 4, 300), _MAX_LINE)
        longest = longest * 2 // 3 if title == _STOPPED[0] else longest
        line = format_line(
            memory.data["content"], attribute(view, memory, newer), min(longest, room - heading - 1)
        )
        if line is None or (reply_room is not None and (reply_room := reply_room - json_size(line)) < 0):
            page.truncated = True
            break
        room -= heading + len(line) + 1
        lines[title].append(line)
        page.memories.append(memory)

    shown = [line for title, body in lines.items() if body for line in (f"## {title}", *body)]
    text = "\n".join([*shown, _MORE] if page.truncated and max_chars >= len(_MORE) else shown)
    page.withheld = list(dict.fromkeys(page.withheld))
    reply: BriefingReply = {"status": "ok", "project": project, "count": len(page.memories), "briefing": text}
    if hint := suggest_merge(view.personal, project):
        reply["note"] = hint
    return add_paging(view, page, reply)._replace(used=page.memories)


def _choose(view: View, project: str | None, page: Page[Entry]) -> Iterator[_Item]:
    """Yield the pinned memories, and then from each section in turn, so that none crowds out the others.

    Within a project, the rules for all projects together get one turn, and other global memories the room left.
    """

    def read(section: tuple[str, Filters, str], suffix: str = "", **where: Any) -> Iterator[_Item]:
        title, filters, order = section
        hidden = SECRET | CAPTURED & ~filters.flagged
        filters = filters._replace(active_only=True, unflagged=hidden, **where).resolve(*view.spaces)
        for memory, _, _ in verify_candidates(view, view.in_order(filters, order), page.withheld, 16):
            if not is_listed(view, filters, memory):
                continue
            if is_mine(view, memory) or (memory.data["type"] != "preference" and section != _STOPPED):
                yield title + suffix, memory
            elif memory.data.get("project") and section != _STOPPED:
                yield _THEIRS, memory

    yield from read(_PINNED, scope=project or "")
    yield from islice(read(_STOPPED, **{"project": project} if project else {"scope": ""}), _TURNS)
    if project:
        everywhere = _take_turns(read(section, _EVERYWHERE, scope="") for section in _RULES)
        own = [read(section, project=project) for section in (*_RULES, *_OTHERS)]
        # After the first few lines, the project's newest memories get every other one.
        main = _take_turns([*own, everywhere])
        yield from islice(main, _FIRST)
        yield from _take_turns([main, read(_REST, project=project)])
    suffix = _EVERYWHERE if project else ""
    yield from _take_turns(read(section, suffix, scope="") for section in (*_RULES, *_OTHERS))
    yield from read(_REST, suffix, scope="")


def _take_turns(sections: Iterable[Iterator[_Item]]) -> Iterator[_Item]:
    return filter(None, chain.from_iterable(zip_longest(*sections)))


def _pair_lookalikes(view: View, items: Iterable[_Item]) -> Iterator[tuple[str, VerifiedRecord, str | None]]:
    """Yield each text once, with the id of any later look-alike, which comes first unless the memory is pinned."""
    seen: set[str] = set()

    def pair(
        title: str, memory: VerifiedRecord, depth: int
    ) -> Iterator[tuple[str, VerifiedRecord, str | None]]:
        if memory.data["contentHash"] in seen:
            return
        seen.add(memory.data["contentHash"])
        found = (
            find_newer(view, memory, None, Filters(unflagged=SECRET), _ALIKE, _ALIKE) if depth < 3 else None
        )
        newer = view.verify([found[1].pos]).get(found[1].pos) if found else None
        if newer and newer.data["type"] == "preference" and not is_mine(view, newer):
            newer = None
        if newer and title != _PINNED[0]:
            yield from pair(title, newer, depth + 1)
        yield title, memory, newer.data["id"] if newer else None

    for title, memory in items:
        yield from [(title, memory, None)] if title == _STOPPED[0] else pair(title, memory, 0)
