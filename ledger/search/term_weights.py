"""Look up the postings of a query's terms and dates, and weigh them."""

import math
from bisect import bisect_right
from collections.abc import Iterable, KeysView, Sequence
from typing import Literal, NamedTuple

from ledger.index import fulltext
from ledger.index.fitness import WEEK_MS
from ledger.index.tokenizer import Query
from ledger.search.dates import Span
from ledger.search.postings import Postings, positions

PIECE = 0.5
TAG = 0.5

_TAGGED = "SELECT pos FROM tags WHERE tag = ? AND typeof(pos) = 'integer' ORDER BY pos"


class WeightedTerm(NamedTuple):
    kind: Literal["word", "piece", "tag", "date"]
    weight: float
    postings: Sequence[int]
    """In ascending order."""

    def intersect(self, positions: KeysView[int]) -> Iterable[int]:
        postings = self.postings
        if len(postings) <= 10 * len(positions):
            return positions & postings
        return [pos for pos in positions if postings[bisect_right(postings, pos) - 1] == pos]


def weigh_terms(index: Postings, query: Query, spans: Sequence[Span]) -> list[WeightedTerm]:
    """Return the terms, heaviest first. One with no postings counts too: it shows how much the others miss."""
    db, total = index.db, index.indexed

    def idf(postings: Sequence[int]) -> float:
        """Return BM25's inverse document frequency, in the form that stays above zero."""
        return math.log(1 + (max(total - len(postings), 0) + 0.5) / (len(postings) + 0.5))

    terms = []
    for term in query.terms:
        postings = index.read(term.match)
        if term.piece:
            terms.append(WeightedTerm("piece", PIECE * idf(postings), postings))
            continue
        terms.append(WeightedTerm("word", idf(postings), postings))
        # A tag is among the indexed words too. This is the bonus for being a tag.
        if postings and (tagged := positions(db, _TAGGED, term.spellings[0])):
            terms.append(WeightedTerm("tag", TAG * idf(postings), tagged))
    # Half for the time itself, and half for it or the week after: things are often written down later.
    for late in (0, WEEK_MS) if spans else ():
        postings = [
            pos
            for span in fulltext.merge_ranges((start, end + late) for start, end in spans)
            for pos in positions(db, "SELECT pos FROM memories WHERE at >= ? AND at < ?", *span)
        ]
        terms.append(WeightedTerm("date", idf(postings) / 2, sorted(postings)))
    return sorted(terms, key=lambda term: -term.weight)
