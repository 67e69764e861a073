"""What a query points at: for each term and date, the memories that have it and what that is worth."""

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
    holders: Sequence[int]
    """In rising order."""

    def intersect(self, positions: KeysView[int]) -> Iterable[int]:
        holders = self.holders
        if len(holders) <= 10 * len(positions):
            return positions & holders
        return [pos for pos in positions if holders[bisect_right(holders, pos) - 1] == pos]


def weigh_terms(postings: Postings, query: Query, spans: Sequence[Span]) -> list[WeightedTerm]:
    """Weightiest first. A word that no memory holds is a clue too: it shows how much the others leave open."""
    db, total = postings.db, postings.indexed

    def idf(holders: Sequence[int]) -> float:
        """BM25's inverse document frequency, in the form that stays above zero."""
        return math.log(1 + (max(total - len(holders), 0) + 0.5) / (len(holders) + 0.5))

    weighted_terms = []
    for term in query.terms:
        holders = postings.holders(term.match)
        if term.piece:
            weighted_terms.append(WeightedTerm("piece", PIECE * idf(holders), holders))
            continue
        weighted_terms.append(WeightedTerm("word", idf(holders), holders))
        # A tag is among the indexed words too. This is the extra for having been chosen as one.
        if holders and (tagged := positions(db, _TAGGED, term.spellings[0])):
            weighted_terms.append(WeightedTerm("tag", TAG * idf(holders), tagged))
    # Half for the time itself, and half for it or the week after: things are often written down later.
    for late in (0, WEEK_MS) if spans else ():
        holders = [
            pos
            for span in fulltext.merge_ranges((start, end + late) for start, end in spans)
            for pos in positions(db, "SELECT pos FROM memories WHERE at >= ? AND at < ?", *span)
        ]
        weighted_terms.append(WeightedTerm("date", idf(holders) / 2, sorted(holders)))
    return sorted(weighted_terms, key=lambda weighted: -weighted.weight)
