"""The lists that need no query: the timeline, and memories by their standing."""

from collections.abc import Callable

from ledger.errors import InputError
from ledger.format.text import quoted
from ledger.index.filters import Filters
from ledger.index.fitness import PROMOTED_FROM, Standing
from ledger.memory.paging import Window, in_order, list_reply, newest_first, take_page
from ledger.memory.render import entry
from ledger.memory.replies import Entry, ListReply, TimelineReply
from ledger.store.snapshot import Checked, View

PREVIEW = 120
PROMOTABLE = f"m.fitness >= {PROMOTED_FROM} AND (m.accesses >= 10 OR m.reinforcements >= 5)"
SORTS = ("fitness", "recent", "oldest", "accesses")
_SORT_SPELLINGS = {"newest": "recent", "created": "recent", "createdat": "recent", "accesscount": "accesses"}

Show = Callable[[View, Checked, Standing | None], Entry]


def listed(
    view: View,
    filters: Filters,
    window: Window,
    keys: tuple[str, ...],
    condition: str = "1",
    show: Show = entry,
) -> ListReply:
    candidates = in_order(view, filters, window, keys, condition)
    return list_reply(
        view, take_page(view, candidates, window, lambda memory: filters.admits(memory.data), show)
    )


def timeline(
    view: View, tag: str | None, filters: Filters, window: Window, include_content: bool
) -> TimelineReply:
    reply = listed(view, filters, window, newest_first(view), show=entry if include_content else _preview)
    return {**reply, "tag": tag or None, "includeContent": include_content}


def list_memories(view: View, filters: Filters, sort: str | None, window: Window) -> ListReply:
    newest = newest_first(view)
    orders = {
        "fitness": ("m.fitness", *newest),
        "recent": newest,
        "oldest": tuple(f"-({key})" for key in newest),
        "accesses": ("m.accesses", *newest),
    }
    wanted = (sort or "fitness").strip().lower().replace("_", "")
    keys = orders.get(_SORT_SPELLINGS.get(wanted, wanted))
    if keys is None:
        raise InputError(f"There is no sort {quoted(wanted)}. Use one of: {', '.join(SORTS)}.")
    return listed(view, filters, window, keys, show=_with_counts)


def promotions(view: View, window: Window) -> ListReply:
    keys = "m.fitness", "m.accesses", *newest_first(view)
    return listed(view, Filters(active_only=True), window, keys, PROMOTABLE, _with_target)


def at_risk(view: View, threshold: int, window: Window) -> ListReply:
    keys = "-m.fitness", *newest_first(view)
    return listed(view, Filters(active_only=True), window, keys, f"m.fitness < {threshold:d}", _with_counts)


def _preview(view: View, memory: Checked, standing: Standing | None) -> Entry:
    shown = entry(view, memory, standing)
    if len(shown["content"]) > PREVIEW:
        shown["content"] = f"{shown['content'][:PREVIEW]}..."
    return shown


def _with_counts(view: View, memory: Checked, standing: Standing | None) -> Entry:
    shown = entry(view, memory, standing)
    if standing:
        shown["accessCount"], shown["reinforcementCount"] = standing.accesses, standing.reinforcements
    return shown


def _with_target(view: View, memory: Checked, standing: Standing | None) -> Entry:
    shown = _with_counts(view, memory, standing)
    if shown["type"] == "preference":
        shown["target"] = "CLAUDE.md"
    elif shown["type"] == "episodic" or shown.get("category", "").casefold() == "decision":
        shown["target"] = "Skill or Config"
    else:
        shown["target"] = "Documentation"
    return shown
