"""Look up the postings of a query's terms and dates, and weigh them."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

from pyroaring import BitMap64

from ledger.index import fulltext
from ledger.index.fitness import WEEK_MS
from ledger.index.queries import total_memories
from ledger.index.tokenizer import Query, Term, phrase_terms
from ledger.search.dates import Span
from ledger.store.snapshot import Snapshot

PIECE = 0.5
TAG = 0.5


class WeightedTerm(NamedTuple):
    kind: Literal["word", "piece", "tag", "date"]
    weight: float
    postings: BitMap64


def weigh_terms(snapshot: Snapshot, query: Query, spans: Sequence[Span]) -> list[WeightedTerm]:
    """Return the terms, heaviest first. One with no postings counts too: it shows how much the others miss."""
    db, total = snapshot.index, total_memories(snapshot)
    wanted = {part for term in query.terms for spelling in term.spellings for part in phrase_terms(spelling)}
    found = fulltext.read(db, wanted | {fulltext.TAG + term.spellings[0] for term in query.terms})
    if hidden := fulltext.read_hidden(db):
        found = {term: postings - hidden for term, postings in found.items()}

    def idf(postings: BitMap64) -> float:
        """Return BM25's inverse document frequency, in the form that stays above zero."""
        return math.log(1 + (max(total - len(postings), 0) + 0.5) / (len(postings) + 0.5))

    def match(term: Term) -> BitMap64:
        phrases = ([found[part] for part in phrase_terms(spelling)] for spelling in term.spellings)
        first, *others = (one.intersection(*rest) if rest else one for one, *rest in phrases)
        return first.union(*others) if others else first

    terms = []
    for term in query.terms:
        postings = match(term)
        if term.piece:
            terms.append(WeightedTerm("piece", PIECE * idf(postings), postings))
            continue
        terms.append(WeightedTerm("word", idf(postings), postings))
        # A tag is among the indexed words too. This is the bonus for being a tag.
        if tagged := found[fulltext.TAG + term.spellings[0]]:
            terms.append(WeightedTerm("tag", TAG * idf(postings), tagged))
    # Half for the time itself, and half for it or the week after: things are often written down later.
    for late in (0, WEEK_MS) if spans else ():
        postings = BitMap64()
        for start, end in spans:
            postings |= fulltext.read_period(db, start, end + late) - hidden
        terms.append(WeightedTerm("date", idf(postings) / 2, postings))
    return sorted(terms, key=lambda term: -term.weight)
