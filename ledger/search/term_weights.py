"""Look up the postings of a query's terms and dates, and weigh them."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Literal, NamedTuple

from pyroaring import BitMap64

from ledger.search import fulltext
from ledger.search.corpus import Corpus
from ledger.search.dates import Span
from ledger.search.everyday import is_everyday
from ledger.search.tokenizer import Query, Term, index_terms, phrase_terms
from ledger.search.variants import find_variants
from ledger.store.index.fitness import WEEK_MS
from ledger.system.progress import batched

# Factors on a term's weight.
PIECE, PHRASE, GENERAL = 0.5, 0.7, 0.4
VARIANT, VARIANT_OF_KNOWN = 0.75, 0.35
TAG, REPEATED = 0.3, 0.35  # what a word adds for being a tag, and for occurring twice as in BM25

MAX_SEARCHED, MAX_VARIED, MAX_TOTAL = 100, 12, 40
_MAX_COUNTED_CHARS, _MAX_COUNT = 10_000, 8
_PRIOR_MEMORIES = 20
_MAX_VARIANTS = 12


class WeightedTerm(NamedTuple):
    kind: Literal["word", "piece", "bonus", "date"]
    text: str
    weight: float
    postings: BitMap64


class WeightedQuery(NamedTuple):
    terms: list[WeightedTerm]
    total: float
    """What a memory with all of the query's words would score."""
    cut: bool
    is_known: bool
    """Some memory has one of its words as typed."""


class Rarity:
    """Inverse document frequency in one corpus, scaled so that a long word that one memory has weighs about 1."""

    def __init__(self, corpus: Corpus) -> None:
        self._size = corpus.size + _PRIOR_MEMORIES

    def weigh(self, word: str, count: int) -> float:
        """A small store cannot show which words are common. In any language the short ones tend to be (Zipf)."""
        usual_share = 0.25 * 0.4 ** max(len(word.encode()) - 2, 0) if word.isalpha() else 0
        expected = max(count, 1) + _PRIOR_MEMORIES * usual_share
        return max(math.log(self._size / expected, self._size), 0.01)


def weigh_form(term: Term) -> float:
    word = term.spellings[0]
    weight = 1.0
    if term.piece:
        weight = PIECE
    elif " " in word and word.isascii():
        weight = PHRASE
    if is_everyday(word):
        weight *= GENERAL
    return weight


def read_postings(corpus: Corpus, terms: Sequence[Term], extra: Sequence[str] = ()) -> dict[str, BitMap64]:
    wanted = {part for term in terms for spelling in term.spellings for part in phrase_terms(spelling)}
    return corpus.read(wanted.union(extra))


def match(found: Mapping[str, BitMap64], term: Term) -> BitMap64:
    phrases = ([found[part] for part in phrase_terms(spelling)] for spelling in term.spellings)
    first, *others = (one.intersection(*rest) if rest else one for one, *rest in phrases)
    return first.union(*others) if others else first


def weigh_terms(corpus: Corpus, text: str, query: Query, spans: Sequence[Span]) -> WeightedQuery:
    rarity = Rarity(corpus)
    bonuses = {fulltext.TAG: TAG, fulltext.REPEATED: REPEATED}
    marked = [mark + term.spellings[0] for term in query.terms if not term.piece for mark in bonuses]
    found = read_postings(corpus, query.terms, marked)
    matched = {term: match(found, term) for term in query.terms}
    varied = _find_varied(corpus, matched)
    counts = Counter(index_terms(text[:_MAX_COUNTED_CHARS])[1])

    weighed: list[list[WeightedTerm]] = []
    total = 0.0
    for term, postings in matched.items():
        word, own = term.spellings[0], []
        factor = weigh_form(term) * math.sqrt(min(counts[word] or 1, _MAX_COUNT))
        weight = factor * rarity.weigh(word, len(postings))
        total += weight
        if postings:
            own.append(WeightedTerm("piece" if term.piece else "word", word, weight, postings))
            for mark, share in bonuses.items():
                if having := found.get(mark + word):
                    own.append(WeightedTerm("bonus", word, share * weight, having))
        if term in varied and (near := varied[term] - postings):
            share = VARIANT_OF_KNOWN if postings else VARIANT
            weight = share * factor * rarity.weigh(word, len(near) + len(postings))
            own.append(WeightedTerm("piece" if postings else "word", word, weight, near))
        if own:
            weighed.append(own)
    weighed.sort(key=lambda own: -own[0].weight)
    terms = [term for own in weighed[:MAX_SEARCHED] for term in own]
    terms += _weigh_dates(corpus, spans, rarity)
    is_cut = query.cut or len(weighed) > MAX_SEARCHED
    return WeightedQuery(terms, min(total, MAX_TOTAL), is_cut, is_known=any(matched.values()))


def _find_varied(corpus: Corpus, matched: Mapping[Term, BitMap64]) -> dict[Term, BitMap64]:
    """Return the memories that have a variant of each of the query's rarest words: a typo's fix, or another form."""
    words = sorted((term for term in matched if weigh_form(term) == 1), key=lambda term: len(matched[term]))
    varied = {}
    for term in words[:MAX_VARIED]:
        word, is_known = term.spellings[0], bool(matched[term])
        variants = find_variants(
            corpus.db, word, is_known=is_known, may_be_typo=word not in corpus.spelled_right
        )
        found = (
            each for some in batched(variants, limit=_MAX_VARIANTS) for each in corpus.read(some).values()
        )
        if present := list(islice(filter(None, found), _MAX_VARIANTS)):
            varied[term] = BitMap64().union(*present)
    return varied


def _weigh_dates(corpus: Corpus, spans: Sequence[Span], rarity: Rarity) -> list[WeightedTerm]:
    """Give half for the time itself, and half for it or the week after: things are often written down later."""
    if not spans:
        return []
    terms = []
    for late in (0, WEEK_MS):
        postings = BitMap64().union(
            *(fulltext.read_period(corpus.db, start, end + late) for start, end in spans)
        )
        if postings := corpus.keep(postings):
            terms.append(WeightedTerm("date", f"+{late}", rarity.weigh("", len(postings)) / 2, postings))
    return terms
