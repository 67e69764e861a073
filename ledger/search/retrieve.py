"""The one way from a query to ranked memories."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import chain, islice
from typing import TYPE_CHECKING

from ledger.search import models
from ledger.search.candidates import LARGEST_POOL
from ledger.search.filters import Filters
from ledger.search.lookalikes import Lookalike, find_lookalikes
from ledger.search.ranking import Hit, Ranking, Search, rank
from ledger.search.signals import read_bearing
from ledger.search.view import View
from ledger.store.snapshot import VerifiedRecord

if TYPE_CHECKING:
    from ledger.search.semantic import Embedder

_LITERAL_WORDS, _NOT_LITERAL = 3, 0.9
_WELL_ALIKE = 0.15
_UNASKED, _SHARE_OF_BEST = 10, 0.1


def retrieve(view: View, search: Search, least: float = 0) -> Ranking:
    """Return the hits that score at least this."""
    ranking = rank(view, search, least)
    return ranking._replace(hits=_put_literal_first(view, search.query.strip(), ranking.hits))


def retrieve_unasked(view: View, search: Search) -> list[Hit]:
    """Return the hits for a text that may need none, such as a prompt."""
    hits = list(islice(retrieve(view, search).hits, _UNASKED))
    if not hits or not _bears(hits[0]):
        return []
    return [hit for hit in hits if hit.score >= _SHARE_OF_BEST * hits[0].score]


def _bears(hit: Hit) -> bool:
    return hit.candidate is None or models.passes("bearing", read_bearing(hit.candidate))


def drop_rewordings(
    view: View, hits: Sequence[Hit], memories: Mapping[int, VerifiedRecord], embedder: "Embedder | None"
) -> Iterator[Hit]:
    """Yield the hits, but for those that look like a better one. A single later one stays, as it may be an update."""

    @cache
    def find_alike(pos: int) -> list[Lookalike]:
        return find_lookalikes(view, memories[pos], embedder, Filters())

    dropped: set[int] = set()
    for hit in hits:
        if hit.pos in dropped:
            continue
        yield hit
        if hit.candidate is None or hit is hits[-1]:
            continue
        alike = find_alike(hit.pos)
        if sum(each.chance >= _WELL_ALIKE for each in alike) > 1:
            # One thing was said again and again, and not every two wordings are alike.
            group = [each.row.pos for each in alike if each.row.pos in memories]
            dropped.update(group)
            for pos in group:
                dropped.update(each.row.pos for each in find_alike(pos) if each.chance >= _WELL_ALIKE)
        else:
            dropped.update(each.row.pos for each in alike if each.row.at < hit.candidate.row.at)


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
