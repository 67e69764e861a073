"""Look up the postings of a query's terms and dates, and weigh them. A word that one memory has weighs 1."""

import math
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from pyroaring import BitMap64

from ledger.search import fulltext
from ledger.search.dates import Span
from ledger.search.english import GENERAL_WORDS
from ledger.search.queries import total_memories
from ledger.search.tokenizer import Query, Term, phrase_terms, stem
from ledger.search.variants import find_variants
from ledger.store.index.fitness import WEEK_MS
from ledger.store.index.snapshot import Snapshot

# Factors on a term's weight.
PIECE, PHRASE, GENERAL = 0.5, 0.7, 0.4
TAG = 0.4  # a bonus for being a tag, and not only a word
VARIANT, VARIANT_OF_KNOWN = 0.75, 0.35
UNKNOWN = 0.7  # what a word that no memory has adds to the query's total
MAX_UNKNOWN = 12

PRIOR_MEMORIES = (
    100  # added to the store's size, since every word of a small store would otherwise look common
)
MAX_SEARCHED, MAX_VARIED = 64, 12

_GENERAL_STEMS = frozenset(map(stem, GENERAL_WORDS))


class WeightedTerm(NamedTuple):
    kind: Literal["word", "piece", "tag", "date"]
    weight: float
    postings: BitMap64


class WeightedQuery(NamedTuple):
    terms: list[WeightedTerm]
    """Heaviest first."""
    total: float
    """What a memory with all of the query's words would score."""
    cut: bool


def is_general(term: Term) -> bool:
    return term.spellings[0] in GENERAL_WORDS or stem(term.spellings[0]) in _GENERAL_STEMS


def weigh_form(term: Term) -> float:
    is_phrase = " " in term.spellings[0] and term.spellings[0].isascii()
    return (PIECE if term.piece else PHRASE if is_phrase else 1) * (GENERAL if is_general(term) else 1)


def read_postings(
    snapshot: Snapshot, terms: Sequence[Term], extra: Sequence[str] = ()
) -> dict[str, BitMap64]:
    wanted = {part for term in terms for spelling in term.spellings for part in phrase_terms(spelling)}
    return fulltext.read(snapshot.index, wanted.union(extra))


def match(found: Mapping[str, BitMap64], term: Term) -> BitMap64:
    phrases = ([found[part] for part in phrase_terms(spelling)] for spelling in term.spellings)
    first, *others = (one.intersection(*rest) if rest else one for one, *rest in phrases)
    return first.union(*others) if others else first


def weigh_terms(snapshot: Snapshot, query: Query, spans: Sequence[Span]) -> WeightedQuery:
    db, size = snapshot.index, total_memories(snapshot) + PRIOR_MEMORIES
    found = read_postings(snapshot, query.terms, [fulltext.TAG + term.spellings[0] for term in query.terms])
    if hidden := fulltext.read_hidden(db):
        found = {term: postings - hidden for term, postings in found.items()}

    def idf(count: int) -> float:
        return math.log(size / (min(count, size - 1) + 0.5), size / 1.5)

    matched = {term: match(found, term) for term in query.terms}
    doubtful = sorted(
        (term for term in matched if weigh_form(term) == 1), key=lambda term: len(matched[term])
    )
    variants = {
        term: find_variants(db, term.spellings[0], is_known=bool(matched[term]))
        for term in doubtful[:MAX_VARIED]
    }
    if words := [word for each in variants.values() for word in each]:
        found |= fulltext.read(db, words)

    terms, total, unknown = list[WeightedTerm](), 0.0, 0.0
    for term, postings in matched.items():
        factor, first = weigh_form(term), len(terms)
        if postings:
            terms.append(
                WeightedTerm("piece" if term.piece else "word", factor * idf(len(postings)), postings)
            )
        if variants.get(term) and (
            near := BitMap64().union(*map(found.__getitem__, variants[term])) - postings - hidden
        ):
            weight = (VARIANT_OF_KNOWN if postings else VARIANT) * idf(len(near) + len(postings))
            terms.append(WeightedTerm("piece" if postings else "word", weight, near))
        total += terms[first].weight if terms[first:] else 0
        unknown += 0 if terms[first:] else factor * UNKNOWN
        if postings and not term.piece and (tagged := found[fulltext.TAG + term.spellings[0]]):
            terms.append(WeightedTerm("tag", TAG * terms[first].weight, tagged))
    terms.sort(key=lambda term: -term.weight)
    cut, terms = query.cut or len(terms) > MAX_SEARCHED, terms[:MAX_SEARCHED]

    # Half for the time itself, and half for it or the week after: things are often written down later.
    for late in (0, WEEK_MS) if spans else ():
        postings = (
            BitMap64().union(*(fulltext.read_period(db, start, end + late) for start, end in spans)) - hidden
        )
        terms += [WeightedTerm("date", idf(len(postings)) / 2, postings)] if postings else []
    return WeightedQuery(terms, min(total + min(unknown, MAX_UNKNOWN), MAX_SEARCHED), cut)
