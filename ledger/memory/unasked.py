"""Choose the few memories that are worth showing to an agent that did not ask."""

from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING

from ledger.index import fulltext, queries
from ledger.index.filters import Filters
from ledger.index.style import CAPTURED, SECRET
from ledger.index.triggers import Action
from ledger.memory.paging import is_listed, verify_candidates
from ledger.memory.render import is_mine
from ledger.search.ranking import Search, rank
from ledger.store.snapshot import Snapshot, VerifiedRecord

if TYPE_CHECKING:
    from ledger.search.semantic import Embedder

MAX_SHOWN = 3
CLEAR_BY_WORDS, CLEAR_BY_MEANING = 0.5, 0.49
"""The score that the best hit needs."""
NEAR_BEST = 0.7
"""The share of that hit's score that the others need."""


def _scope(snapshot: Snapshot, project: str | None) -> Filters:
    return Filters(active_only=True, scope=project or "", unflagged=SECRET | CAPTURED).resolve(snapshot)


def _may_show(snapshot: Snapshot, filters: Filters, memory: VerifiedRecord) -> bool:
    is_theirs = memory.data["type"] == "preference" and not is_mine(snapshot, memory)
    return not is_theirs and is_listed(snapshot, filters, memory)


def find_relevant(
    snapshot: Snapshot, text: str, project: str | None, embedder: "Embedder | None"
) -> list[tuple[VerifiedRecord, str | None]]:
    """Return the memories that clearly bear on a prompt or an error, each with the id of any later look-alike."""
    filters, least = _scope(snapshot, project), CLEAR_BY_MEANING if embedder else CLEAR_BY_WORDS
    hits = list(
        islice(
            rank(snapshot, Search(text, filters, project, embedder), least * NEAR_BEST).hits, 2 * MAX_SHOWN
        )
    )
    best = max((hit.score for hit in hits), default=0)
    hits = [hit for hit in hits if best >= least and hit.score >= NEAR_BEST * best]
    memories = snapshot.verify_across(hit.pos for hit in hits)
    found: dict[str, tuple[VerifiedRecord, str | None]] = {}
    for hit in hits:
        if (memory := memories.get(hit.pos)) and _may_show(snapshot, filters, memory):
            newer = memories[hit.newer].data["id"] if hit.newer in memories else None
            found.setdefault(memory.data["contentHash"], (memory, newer))
    return list(found.values())[:MAX_SHOWN]


def find_triggered(snapshot: Snapshot, action: Action, project: str | None) -> Iterator[VerifiedRecord]:
    """Yield the memories whose `when` matches, the most proven first."""
    filters = _scope(snapshot, project)
    found = queries.in_order(
        snapshot, filters, "proven", among=lambda space: fulltext.find_triggered(space.index, action)
    )
    return (
        memory
        for memory, _, _ in verify_candidates(snapshot, found, [])
        if _may_show(snapshot, filters, memory)
    )
