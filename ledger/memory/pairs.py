"""Pair memories with their older look-alikes, for review. Each memory takes a search, so a scan may end early."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from ledger.memory import paging
from ledger.memory.browse import render_row
from ledger.memory.paging import Page
from ledger.memory.replies import Entry
from ledger.search import queries
from ledger.search.filters import Filters
from ledger.search.lookalikes import find_lookalikes
from ledger.search.signals import is_same_note
from ledger.search.style import PAST_TURN
from ledger.search.view import View
from ledger.store.index.snapshot import Snapshot
from ledger.store.snapshot import VerifiedRecord

if TYPE_CHECKING:
    from ledger.search.semantic import Embedder

_LEAST_COMPARED = 25


class Pair(NamedTuple):
    newer: VerifiedRecord
    older: VerifiedRecord
    cursor: queries.Cursor
    """It continues after every pair of the newer memory."""


@dataclass
class Scan:
    pairs: list[Pair] = field(default_factory=list)
    compared: int = 0
    withheld: list[int] = field(default_factory=list)
    cursor: queries.Cursor | None = None
    """Where it stopped, if that was before the oldest memory."""


def scan(view: View, cursor: str | None, embedder: "Embedder | None", seconds: float) -> Scan:
    """Compare memories, newest first, for about this much processor time."""
    found, last, deadline = Scan(), None, time.thread_time() + seconds
    memories = view.in_order(Filters(active_only=True, unflagged=PAST_TURN), cursor=cursor)
    for memory, _, key in paging.verify_candidates(view, memories, found.withheld):
        if found.compared >= _LEAST_COMPARED and time.thread_time() > deadline:
            found.cursor = last
            break
        found.compared, last = found.compared + 1, key
        for older in _iter_older(view.home(memory), memory, key[0], embedder):
            found.pairs.append(Pair(memory, older, key))
    return found


def take_page(view: View, found: Scan, pairs: list[Pair], limit: int) -> Page[Entry]:
    """Render these of a scan's pairs. A page runs past its limit, rather than part one memory's pairs."""
    page: Page[Entry] = Page()
    page.withheld, page.cursor, last = found.withheld, found.cursor, None
    for pair in pairs:
        if 0 <= limit <= len(page.entries) and pair.cursor != last:
            page.cursor = last
            break
        memories, last = [pair.newer, pair.older], pair.cursor
        states = queries.read_states(view.home(pair.newer), (memory.pos for memory in memories))
        entry, older = (render_row(view, memory, states[memory.pos]) for memory in memories)
        entry["older"] = older
        page.entries.append(entry)
        page.memories += memories
    return page


def _iter_older(
    home: Snapshot, memory: VerifiedRecord, at: int, embedder: "Embedder | None"
) -> Iterator[VerifiedRecord]:
    """Yield the older look-alikes in the memory's own space, likeliest first, except those that belong beside it."""
    for row, _ in find_lookalikes(View(home), memory, embedder, Filters(not_after=at)):
        other = home.verify_one(row.pos) if (row.at, row.pos) < (at, memory.pos) else None
        if other is None or is_same_note(memory, other):
            continue
        if {memory.data["type"], other.data["type"]} != {"correction", "antipattern"}:
            yield other
