"""The one way from a query to ranked memories."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice

from ledger.search import models
from ledger.search.candidates import LARGEST_POOL
from ledger.search.filters import Filters
from ledger.search.lookalikes import find_lookalikes
from ledger.search.past_turns import has_turns, merge_with_facts
from ledger.search.ranking import Hit, Ranking, Search, rank
from ledger.search.rewordings import find_repeats
from ledger.search.signals import read_bearing
from ledger.search.style import PAST_TURN
from ledger.search.view import View
from ledger.store.snapshot import VerifiedRecord

_LITERAL_WORDS, _NOT_LITERAL = 3, 0.9
_UNASKED = 10
_FEW_REPEATS, _MOST_REPEATS = 2, 200


def retrieve(view: View, search: Search, least: float = 0) -> Ranking:
    """Return the hits that score at least this."""

    def rank_kind(kind: Search) -> Ranking:
        ranking = rank(view, kind, least)
        return ranking._replace(hits=_put_literal_first(view, search.query.strip(), ranking.hits))

    facts, filters = rank_kind(search), search.filters
    if filters.prefix is None and not filters.unflagged & PAST_TURN and has_turns(view):
        turns = rank_kind(search._replace(of_turns=True))
        return Ranking(merge_with_facts(search.query, facts.hits, turns.hits), facts.cut or turns.cut)
    return facts


def retrieve_unasked(view: View, search: Search) -> list[Hit]:
    """Return the hits for a text that may need none, such as a prompt."""
    ranked = retrieve(view, search).hits
    hits = list(islice(ranked, _UNASKED))
    if len(hits) > _FEW_REPEATS and len(find_repeats(view, hits[0], hits, search.query)) > _FEW_REPEATS:
        # What was said many times would seem common, be its own rival, and crowd out the rest.
        repeats = find_repeats(view, hits[0], chain(hits, islice(ranked, _MOST_REPEATS)), search.query)
        hits = list(islice(retrieve(view, search._replace(without=frozenset(repeats))).hits, _UNASKED))
    return hits if hits and _bears(view, hits, search) else []


def _bears(view: View, hits: Sequence[Hit], search: Search) -> bool:
    best = hits[0]
    if best.candidate is None:
        return best.score == 1  # an id names a memory, but "not today" asks for none of today's
    if models.passes("bearing", read_bearing(best.candidate)):
        return True
    others = {hit.pos: hit.candidate for hit in hits[1:] if hit.candidate}
    if not models.passes("bearing", read_bearing(best.candidate, list(others.values()))):
        return False
    # It would pass with no rivals, so see whether they only say the same.
    memory = view.verify([best.pos]).get(best.pos)
    alike = find_lookalikes(view, memory, search.embedder, Filters()) if memory else []
    same = [others[each.row.pos] for each in alike if each.row.pos in others]
    return len(same) > 1 and models.passes("bearing", read_bearing(best.candidate, same))


def has_substring(memory: VerifiedRecord, needle: str) -> bool:
    return any(needle.lower() in text.lower() for text in (memory.data["content"], *memory.data["tags"]))


def _put_literal_first(view: View, needle: str, hits: Iterator[Hit]) -> Iterator[Hit]:
    """For a short query with symbols, which words ignore, put the memories that have it as typed before the others."""
    if len(needle.split()) > _LITERAL_WORDS or not re.search(r"[^\w\s]", needle.rstrip("?!.")):
        return hits
    head = list(islice(hits, LARGEST_POOL))
    memories = view.verify(hit.pos for hit in head)
    literal = {pos for pos, memory in memories.items() if memory.is_memory and has_substring(memory, needle)}
    if not literal:
        return chain(head, hits)
    ceiling = _NOT_LITERAL * min(hit.score for hit in head if hit.pos in literal)
    others = (
        hit._replace(score=min(hit.score, ceiling)) for hit in chain(head, hits) if hit.pos not in literal
    )
    return chain((hit for hit in head if hit.pos in literal), others)
