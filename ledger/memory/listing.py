"""The lists that need no query: the timeline, and memories by state."""

from collections.abc import Callable
from functools import partial

from ledger.errors import InputError
from ledger.format.text import quoted
from ledger.index.filters import Filters
from ledger.index.fitness import MemoryState
from ledger.index.queries import in_order
from ledger.memory.paging import Window, is_listed, list_reply, take_page
from ledger.memory.render import render_entry
from ledger.memory.replies import Entry, ListReply, TimelineReply
from ledger.store.snapshot import Snapshot, VerifiedRecord

PREVIEW = 120
SORTS = ("fitness", "recent", "oldest", "accesses")
_SORT_ALIASES = {"newest": "recent", "created": "recent", "createdat": "recent", "accesscount": "accesses"}

Render = Callable[[Snapshot, VerifiedRecord, MemoryState | None], Entry]


def list_page(snapshot: Snapshot, filters: Filters, window: Window, order: str, render: Render) -> ListReply:
    filters = filters.resolve(snapshot)
    candidates = in_order(snapshot, filters, order, window.cursor)
    page = take_page(snapshot, candidates, window, partial(is_listed, snapshot, filters), render)
    return list_reply(snapshot, page)


def list_timeline(
    snapshot: Snapshot, tag: str | None, filters: Filters, window: Window, include_content: bool
) -> TimelineReply:
    reply = list_page(snapshot, filters, window, "recent", render_entry if include_content else _preview)
    return {**reply, "tag": tag or None, "includeContent": include_content}


def list_memories(snapshot: Snapshot, filters: Filters, sort: str | None, window: Window) -> ListReply:
    wanted = (sort or "fitness").strip().lower().replace("_", "")
    if (order := _SORT_ALIASES.get(wanted, wanted)) not in SORTS:
        raise InputError(f"There is no sort {quoted(wanted)}. Use one of: {', '.join(SORTS)}.")
    return list_page(snapshot, filters, window, order, _with_counts)


def list_promotions(snapshot: Snapshot, window: Window) -> ListReply:
    return list_page(snapshot, Filters(active_only=True, promotable=True), window, "proven", with_target)


def list_at_risk(snapshot: Snapshot, below: int, window: Window) -> ListReply:
    filters = Filters(active_only=True, fitness_below=below)
    return list_page(snapshot, filters, window, "weakest", _with_counts)


def _preview(snapshot: Snapshot, memory: VerifiedRecord, state: MemoryState | None) -> Entry:
    entry = render_entry(snapshot, memory, state)
    if len(entry["content"]) > PREVIEW:
        entry["content"] = f"{entry['content'][:PREVIEW]}..."
    return entry


def _with_counts(snapshot: Snapshot, memory: VerifiedRecord, state: MemoryState | None) -> Entry:
    entry = render_entry(snapshot, memory, state)
    if state:
        entry["accessCount"], entry["reinforcementCount"] = state.accesses, state.reinforcements
    return entry


def with_target(snapshot: Snapshot, memory: VerifiedRecord, state: MemoryState | None) -> Entry:
    entry = _with_counts(snapshot, memory, state)
    if entry["type"] == "preference":
        entry["target"] = "CLAUDE.md"
    elif entry["type"] == "episodic" or entry.get("category", "").casefold() == "decision":
        entry["target"] = "Skill or Config"
    else:
        entry["target"] = "Documentation"
    return entry
