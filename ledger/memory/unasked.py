"""Choose the few memories that are worth showing to an agent that did not ask."""

from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

from ledger.format.provenance import read_folder
from ledger.format.record import Json
from ledger.index import fulltext, queries
from ledger.index.filters import Filters
from ledger.index.style import CAPTURED, SECRET
from ledger.index.triggers import Action
from ledger.memory.paging import is_listed, verify_candidates
from ledger.memory.render import is_mine
from ledger.search.ranking import Search, rank
from ledger.store.snapshot import Snapshot, VerifiedRecord
from ledger.system.git import Workplace

if TYPE_CHECKING:
    from ledger.search.semantic import Embedder

MAX_SHOWN = 3
CLEAR_BY_WORDS, CLEAR_BY_MEANING = 0.5, 0.49
"""The score that the best hit needs."""
NEAR_BEST = 0.7
"""The share of that hit's score that the others need."""


def _scope(snapshot: Snapshot, project: str | None, unflagged: int = SECRET | CAPTURED) -> Filters:
    return Filters(active_only=True, scope=project or "", unflagged=unflagged).resolve(snapshot)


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


class Triggered(NamedTuple):
    memory: VerifiedRecord
    stops: bool


def find_triggered(snapshot: Snapshot, action: Action, here: Workplace) -> list[Triggered]:
    """Return each text whose `when` matches: the pinned first, then the most proven.

    A rule holds even if it seems to have a secret, which the snapshot masks.
    """
    filters = _scope(snapshot, here.project, CAPTURED)
    candidates = queries.in_order(
        snapshot, filters, "proven", among=lambda space: fulltext.find_triggered(space.index, action)
    )
    found = []
    for memory, state, _ in verify_candidates(snapshot, candidates, []):
        is_pinned, is_rule = bool(state and state.pinned), memory.data["type"] == "antipattern"
        if _may_show(snapshot, filters, memory) and (is_rule or not memory.is_masked):
            stops = is_rule and (is_pinned or _may_stop(memory.data, here))
            found.append((is_pinned, Triggered(memory, stops)))
    by_text: dict[str, Triggered] = {}
    for _, each in sorted(found, key=lambda pair: (pair[0], pair[1].stops), reverse=True):
        by_text.setdefault(each.memory.data["contentHash"], each)
    return list(by_text.values())


def _may_stop(rule: Json, here: Workplace) -> bool:
    """An agent's rule for everywhere stops calls only where it was saved. Elsewhere it is a note."""
    is_agents = rule.get("via") == "agent" or "savedIn" in rule  # a copy has another `via`
    if not is_agents or rule.get("project") or read_folder(rule):
        return True
    return str(rule.get("savedIn", "")).casefold() == (here.project or here.folder or "").casefold()
