"""The review queues: memories that want a person's decision, less those that were marked as done.

The marks are leaf hashes in a file of the key directory, so they hold no text, and change no memory. They name a
memory's first version, so they outlast a change of labels.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, NotRequired

from ledger.errors import InputError
from ledger.memory import ids, paging, pairs
from ledger.memory.browse import render_row
from ledger.memory.checkouts import Checkouts
from ledger.memory.gate import mask
from ledger.memory.listing import with_target
from ledger.memory.paging import Window
from ledger.memory.replies import Answer, Entry, ListReply, Reply
from ledger.memory.store import Store
from ledger.proof.members import read_first_leaf
from ledger.proof.text import quoted
from ledger.search import overview, path_terms
from ledger.search.filters import Filters
from ledger.search.style import PAST_TURN, SECRET
from ledger.search.view import View
from ledger.store.index.fitness import FULL, MemoryState
from ledger.store.index.snapshot import Snapshot
from ledger.store.snapshot import VerifiedRecord
from ledger.system.files import write_atomically

if TYPE_CHECKING:
    from ledger.search.semantic import Embedder

LOOKALIKES, GONE = "look-alikes", "gone"
_QUEUES = {
    "secrets": (Filters(flagged=SECRET), "recent"),
    "at-risk": (Filters(active_only=True, unflagged=PAST_TURN, fitness_below=FULL * 4 // 10), "weakest"),
    "promotions": (Filters(active_only=True, unflagged=PAST_TURN, promotable=True), "proven"),
    "corrections": (Filters(active_only=True, type="correction"), "recent"),
}
_NAMES = (LOOKALIKES, GONE, *_QUEUES)
_CITING = Filters(active_only=True, unflagged=PAST_TURN)
_FILE = "reviewed"
_GIT_SECONDS = 2.0
_SECONDS = 0.25
"""How long a scan for look-alikes may take."""

Marks = defaultdict[str, set[str]]


class ReviewReply(ListReply):
    waiting: dict[str, int]
    """How many are left in each queue."""
    pairsArePartial: NotRequired[bool]
    """There was time to count the look-alikes only among the newest memories."""
    total: NotRequired[int]
    note: NotRequired[str]
    compared: NotRequired[int]
    """How many memories this page searched for a look-alike."""


class MarkReply(Reply):
    status: str
    count: int


def read_marks(store: Store) -> Marks:
    marks: Marks = defaultdict(set)
    with store.log.translate_errors(), suppress(FileNotFoundError):
        if keys := store.log.find_keys():
            for line in (keys.folder / _FILE).read_text("ascii", "replace").splitlines():
                queue, _, mark = line.partition(" ")
                marks[queue].add(mark)
    return marks


def build_marks(view: View, queue: str, handles: Sequence[str]) -> set[str]:
    """Return the marks for these memories. For look-alikes, each two handles are a pair."""
    _check_queue(queue)
    memories = [ids.require_across(view, handle) for handle in handles]
    size = 2 if queue == LOOKALIKES else 1
    if not memories or len(memories) % size:
        raise InputError("No memory was chosen, or half of a pair. Pass an id, or two for each look-alike.")
    return {_to_mark(*memories[at : at + size]) for at in range(0, len(memories), size)}


def save_marks(store: Store, queue: str, given: set[str], undo: bool) -> MarkReply:
    with store.log.locked() as keys:
        marks = read_marks(store)
        marks[queue] = marks[queue] - given if undo else marks[queue] | given
        lines = (f"{name} {each}\n" for name in _NAMES for each in sorted(marks[name]))
        write_atomically(keys.folder / _FILE, "".join(lines).encode("ascii", "replace"))
    return {"status": "reopened" if undo else "done", "count": len(given)}


def list_queue(
    view: View, marks: Marks, queue: str, done: bool, window: Window, embedder: "Embedder | None"
) -> Answer[ReviewReply]:
    _check_queue(queue)
    marked = {name: _find_marked(view, filters, marks[name]) for name, (filters, _) in _QUEUES.items()}
    waiting = {name: view.count(_QUEUES[name][0]) - len(marked[name]) for name in _QUEUES}
    view.checkouts = checkouts = Checkouts(view, _GIT_SECONDS if queue == GONE else None)
    gone = _find_gone(view, checkouts, marks[GONE])
    waiting[GONE] = len(gone) - sum(gone.values())
    reply = ReviewReply(status="ok", count=0, entries=[], waiting=waiting)
    seconds = math.inf if queue == LOOKALIKES and window.limit < 0 else _SECONDS
    scan = pairs.scan(view, None, embedder, seconds)
    waiting[LOOKALIKES] = len(_select_pairs(scan, marks[LOOKALIKES], done=False))
    if scan.cursor:
        reply["pairsArePartial"] = True
    if queue == LOOKALIKES:
        reply["total"] = len(_select_pairs(scan, marks[queue], done=done))
        if window.cursor:
            scan = pairs.scan(view, window.cursor, embedder, seconds)
        page = pairs.take_page(view, scan, _select_pairs(scan, marks[queue], done=done), window.limit)
        reply["compared"] = scan.compared
    elif queue == GONE:
        found = view.in_order(_CITING, cursor=window.cursor, among=_list_citing)
        candidates = (candidate for candidate in found if gone.get(candidate[0]) == done)
        page = paging.take_page(view, candidates, window, bool, render_row)
        reply["total"] = sum(gone.values()) if done else waiting[queue]
        if not checkouts.is_complete:
            reply["note"] = "Git is missing or slow, so some cited paths were not checked. Try again later."
    else:
        found = view.in_order(*_QUEUES[queue], window.cursor)
        candidates = (candidate for candidate in found if (candidate[0] in marked[queue]) == done)
        render = {"secrets": _render_secret, "promotions": _render_promotion}.get(queue, render_row)
        page = paging.take_page(view, candidates, window, bool, render)
        reply["total"] = len(marked[queue]) if done else waiting[queue]
    reply["count"], reply["entries"] = len(page.entries), page.entries
    return paging.add_paging(view, page, reply)


def _check_queue(queue: str) -> None:
    if queue not in _NAMES:
        raise InputError(f"There is no queue {quoted(queue)}. Use one of: {', '.join(_NAMES)}.")


def _to_mark(*memories: VerifiedRecord) -> str:
    return " ".join(sorted((read_first_leaf(memory.data) or memory.leaf).hex() for memory in memories))


def _find_marked(view: View, filters: Filters, marks: set[str]) -> set[int]:
    return {
        view.across(space, pos)
        for space in view.spaces
        for pos in overview.find_by_leaves(space, filters, marks)
    }


def _list_citing(space: Snapshot) -> Iterable[int]:
    return path_terms.find_citing(space.index)


def _find_gone(view: View, checkouts: Checkouts, marks: set[str]) -> dict[int, bool]:
    """Return the memories that cite a path which is gone, each with whether it is marked as done."""
    found = view.in_order(_CITING, among=_list_citing)
    return {
        view.locate(memory): _to_mark(memory) in marks
        for memory, _, _ in paging.verify_candidates(view, found, [])
        if checkouts.list_gone(memory.data)
    }


def _render_secret(view: View, memory: VerifiedRecord, state: MemoryState | None) -> Entry:
    entry = render_row(view, mask(memory), state)
    if (start := entry["content"].find("[redacted ") - 100) > 0:
        entry["passage"] = f"… {entry['content'][start:]}"
    return entry


def _render_promotion(view: View, memory: VerifiedRecord, state: MemoryState | None) -> Entry:
    return render_row(view, memory, state) | with_target(view, memory, state)


def _select_pairs(scan: pairs.Scan, marks: set[str], *, done: bool) -> list[pairs.Pair]:
    return [pair for pair in scan.pairs if (_to_mark(pair.newer, pair.older) in marks) == done]
