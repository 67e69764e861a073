"""The briefing: what to know before starting work, as a few lines of text."""

import json
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, zip_longest

from ledger.errors import InputError
from ledger.format.record import is_salvaged
from ledger.format.text import printable
from ledger.index.filters import Filters
from ledger.index.queries import in_order
from ledger.memory.paging import Page, add_paging, json_size, verify_candidates
from ledger.memory.render import signer_of
from ledger.memory.replies import BriefingReply, Entry
from ledger.store.snapshot import Snapshot, VerifiedRecord

_SECTIONS = (
    ("Preferences", Filters(type="preference", active_only=True), "fitness"),
    ("Antipatterns", Filters(type="antipattern", active_only=True), "fitness"),
    ("Recent decisions", Filters(category="decision", active_only=True), "recent"),
    ("Recent corrections", Filters(type="correction", active_only=True), "recent"),
)
_REST = ("Other recent memories", Filters(active_only=True), "recent")
_MORE = "More is stored: use recall."
_MIN_TEXT = 60
_MAX_LINE = 4000
_ENVELOPE = 4500


def build_briefing(
    snapshot: Snapshot, project: str | None, max_chars: int, reply_chars: int | None
) -> tuple[BriefingReply, list[VerifiedRecord]]:
    """Fill the main sections in turn, so that none crowds out the others. Other memories get the room left."""
    if max_chars < 0:
        raise InputError("`maxChars` must not be negative. Leave it out for 4,000.")
    max_chars = min(max_chars, reply_chars - _ENVELOPE) if reply_chars else max_chars
    page: Page[Entry] = Page()
    lines: dict[str, list[str]] = {title: [] for title, _, _ in (*_SECTIONS, _REST)}
    room, reply_room = max_chars - len(_MORE) - 1, reply_chars - _ENVELOPE if reply_chars else None
    main = zip_longest(*(_read_section(snapshot, project, page, *section) for section in _SECTIONS))
    rest = _read_section(snapshot, project, page, *_REST)
    seen = set()
    for title, memory in chain(filter(None, chain.from_iterable(main)), rest):
        if memory.data["contentHash"] in seen:
            continue
        heading = 0 if lines[title] else len(title) + 4
        line = _format_line(snapshot, memory, min(max(max_chars // 4, 300), _MAX_LINE, room - heading - 1))
        if line is None or (reply_room is not None and (reply_room := reply_room - json_size(line)) < 0):
            page.truncated = True
            break
        room -= heading + len(line) + 1
        seen.add(memory.data["contentHash"])
        lines[title].append(line)
        page.memories.append(memory)

    shown = [line for title, body in lines.items() if body for line in (f"## {title}", *body)]
    text = "\n".join([*shown, _MORE] if page.truncated and max_chars >= len(_MORE) else shown)
    page.withheld = list(dict.fromkeys(page.withheld))
    reply: BriefingReply = {"status": "ok", "project": project, "count": len(page.memories), "briefing": text}
    return add_paging(snapshot, page, reply), page.memories


def _read_section(
    snapshot: Snapshot, project: str | None, page: Page[Entry], title: str, filters: Filters, order: str
) -> Iterator[tuple[str, VerifiedRecord]]:
    filters = replace(filters, scope=project or "")
    for memory, _, _ in verify_candidates(snapshot, in_order(snapshot, filters, order), page.withheld, 16):
        if filters.matches(memory.data):
            yield title, memory


def _format_line(snapshot: Snapshot, memory: VerifiedRecord, room: int) -> str | None:
    """Format a memory as one line. The text is quoted, so that it cannot pass for a heading or another memory."""
    notes = [_quote(memory.data["id"])[1:-1], memory.data["createdAt"][:10]]
    if signer := signer_of(snapshot, memory.pos):
        notes.append(f"from {_quote(signer)}")
    if is_salvaged(memory.data):
        notes.append("salvaged, unverified")
    text, cut = memory.data["content"][: max(room, 0) + 1], ""
    while len(line := f"- {_quote(text)}{cut} ({', '.join(notes)})") > room:
        text, cut = text[: len(text) - max(1, (len(line) - room) // 6)], "..."
        if len(text) < _MIN_TEXT:
            return None
    return line


def _quote(text: str) -> str:
    return printable(json.dumps(text, ensure_ascii=False))
