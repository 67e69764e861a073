"""The one way from a query to ranked memories. Callers differ only in their `Cutoff`."""

import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import NamedTuple

from ledger.search.ranking import LARGEST_POOL, TOP, Hit, Ranking, Search, rank
from ledger.search.view import View
from ledger.store.snapshot import VerifiedRecord

_LITERAL_WORDS, _NOT_LITERAL = 3, 0.9


class Cutoff(NamedTuple):
    least: float = 0
    """The score that each hit needs."""
    best: float = 0
    """The score that the best hit needs, or there are none."""
    share: float = 0
    """The share of the best hit's score that each other one needs."""


_EVERY_HIT = Cutoff()


def retrieve(view: View, search: Search, cutoff: Cutoff = _EVERY_HIT) -> Ranking:
    ranking = rank(view, search, max(cutoff.least, cutoff.best * cutoff.share))
    hits = _put_literal_first(view, search.query.strip(), ranking.hits)
    if cutoff.best:
        top = list(islice(hits, TOP))
        best = max((hit.score for hit in top), default=0)
        hits = iter([hit for hit in top if best >= cutoff.best and hit.score >= cutoff.share * best])
    return ranking._replace(hits=hits)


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
