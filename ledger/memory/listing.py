"""The lists that need no query: the timeline, and memories by their standing."""

from collections.abc import Callable

from ledger.errors import InputError
from ledger.format.text import quoted
from ledger.index.filters import Filters
from ledger.index.fitness import MemoryState
from ledger.index.queries import in_order
from ledger.memory.paging import Window, list_reply, take_page
from ledger.memory.render import render_entry
from ledger.memory.replies import Entry, ListReply, TimelineReply
from ledger.store.snapshot import Snapshot, VerifiedRecord

PREVIEW = 120
SORTS = ("fitness", "recent", "oldest", "accesses")
_SORT_SPELLINGS = {"newest": "recent", "created": "recent", "createdat": "recent", "accesscount": "accesses"}

Show = Callable[[Snapshot, VerifiedRecord, MemoryState | None], Entry]


def list_page(snapshot: Snapshot, filters: Filters, window: Window, order: str, show: Show) -> ListReply:
    candidates = in_order(snapshot, filters, order, window.cursor)
    page = take_page(snapshot, candidates, window, lambda memory: filters.matches(memory.data), show)
    return list_reply(snapshot, page)


def list_timeline(
    snapshot: Snapshot, tag: str | None, filters: Filters, window: Window, include_content: bool
) -> TimelineReply:
    reply = list_page(snapshot, filters, window, "recent", render_entry if include_content else _preview)
    return {**reply, "tag": tag or None, "includeContent": include_content}


def list_memories(snapshot: Snapshot, filters: Filters, sort: str | None, window: Window) -> ListReply:
    wanted = (sort or "fitness").strip().lower().replace("_", "")
    if (order := _SORT_SPELLINGS.get(wanted, wanted)) not in SORTS:
        raise InputError(f"There is no sort {quoted(wanted)}. Use one of: {', '.join(SORTS)}.")
    return list_page(snapshot, filters, window, order, _with_counts)


def list_promotions(snapshot: Snapshot, window: Window) -> ListReply:
    return list_page(snapshot, Filters(active_only=True, promotable=True), window, "proven", _with_target)


def list_at_risk(snapshot: Snapshot, below: int, window: Window) -> ListReply:
    return list_page(
        snapshot, Filters(active_only=True, fitness_below=below), window, "weakest", _with_counts
    )


def _preview(snapshot: Snapshot, memory: VerifiedRecord, state: MemoryState | None) -> Entry:
    shown = render_entry(snapshot, memory, state)
    if len(shown["content"]) > PREVIEW:
        shown["content"] = f"{shown['content'][:PREVIEW]}..."
    return shown


def _with_counts(snapshot: Snapshot, memory: VerifiedRecord, state: MemoryState | None) -> Entry:
    shown = render_entry(snapshot, memory, state)
    if state:
        shown["accessCount"], shown["reinforcementCount"] = state.accesses, state.reinforcements
    return shown


def _with_target(snapshot: Snapshot, memory: VerifiedRecord, state: MemoryState | None) -> Entry:
    shown = _with_counts(snapshot, memory, state)
    if shown["type"] == "preference":
        shown["target"] = "CLAUDE.md"
    elif shown["type"] == "episodic" or shown.get("category", "").casefold() == "decision":
        shown["target"] = "Skill or Config"
    else:
        shown["target"] = "Documentation"
    return shown
