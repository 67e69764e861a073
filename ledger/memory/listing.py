"""The lists that need no query: the timeline, and memories by state."""

from collections.abc import Callable
from functools import partial

from ledger.errors import InputError
from ledger.memory.paging import Window, is_listed, list_reply, take_page
from ledger.memory.render import render_entry
from ledger.memory.replies import Answer, Entry, ListReply, TimelineReply
from ledger.proof.text import quoted
from ledger.search.filters import Filters
from ledger.search.view import View
from ledger.store.index.fitness import MemoryState
from ledger.store.snapshot import VerifiedRecord

PREVIEW = 120
SORTS = ("fitness", "recent", "oldest", "accesses")
_SORT_ALIASES = {"newest": "recent", "created": "recent", "createdat": "recent", "accesscount": "accesses"}

Render = Callable[[View, VerifiedRecord, MemoryState | None], Entry]


def list_page(view: View, filters: Filters, window: Window, order: str, render: Render) -> Answer[ListReply]:
    filters = filters.resolve(*view.spaces)
    candidates = view.in_order(filters, order, window.cursor)
    page = take_page(view, candidates, window, partial(is_listed, view, filters), render)
    return list_reply(view, page)


def list_timeline(
    view: View, tag: str | None, filters: Filters, window: Window, include_content: bool
) -> Answer[TimelineReply]:
    reply, shown, _ = list_page(
        view, filters, window, "recent", render_entry if include_content else _preview
    )
    return Answer({**reply, "tag": tag or None, "includeContent": include_content}, shown)


def list_memories(view: View, filters: Filters, sort: str | None, window: Window) -> Answer[ListReply]:
    wanted = (sort or "fitness").strip().lower().replace("_", "")
    if (order := _SORT_ALIASES.get(wanted, wanted)) not in SORTS:
        raise InputError(f"There is no sort {quoted(wanted)}. Use one of: {', '.join(SORTS)}.")
    return list_page(view, filters, window, order, _with_counts)


def list_promotions(view: View, window: Window) -> Answer[ListReply]:
    return list_page(view, Filters(active_only=True, promotable=True), window, "proven", with_target)


def list_at_risk(view: View, below: int, window: Window) -> Answer[ListReply]:
    filters = Filters(active_only=True, fitness_below=below)
    return list_page(view, filters, window, "weakest", _with_counts)


def _preview(view: View, memory: VerifiedRecord, state: MemoryState | None) -> Entry:
    entry = render_entry(view, memory, state)
    if len(entry["content"]) > PREVIEW:
        entry["content"] = f"{entry['content'][:PREVIEW]}..."
    return entry


def _with_counts(view: View, memory: VerifiedRecord, state: MemoryState | None) -> Entry:
    entry = render_entry(view, memory, state)
    if state:
        entry["accessCount"], entry["reinforcementCount"] = state.accesses, state.reinforcements
    return entry


def with_target(view: View, memory: VerifiedRecord, state: MemoryState | None) -> Entry:
    entry = _with_counts(view, memory, state)
    if entry["type"] == "preference":
        entry["target"] = "CLAUDE.md"
    elif entry["type"] == "episodic" or entry.get("category", "").casefold() == "decision":
        entry["target"] = "Skill or Config"
    else:
        entry["target"] = "Documentation"
    return entry
