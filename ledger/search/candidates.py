"""Find the few dozen memories of one space that are worth scoring, by words, by dialogue and by vectors.

Only the index is read, and no Python code runs for a match that is not among the best.
"""

import heapq
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import TYPE_CHECKING, NamedTuple

from pyroaring import BitMap64

from ledger.search import bitslices
from ledger.search.context import add_context
from ledger.search.everyday import is_everyday
from ledger.search.features import FeatureReader, Features
from ledger.search.models import Signals
from ledger.search.term_weights import WeightedQuery

if TYPE_CHECKING:
    from ledger.search.nearest import Similarity

# These bound the work in a large store. None depends on the page, so every page of a result has one order.
POOL, LOOKUP_POOL, LARGEST_POOL = 22, 300, 1000
SEEDS = 12
NEAREST = 20
_CERTAIN = 10
"""How many of the best hits by words are sure to be in the pool, whatever their project and fitness."""


@dataclass(slots=True)
class Candidate:
    pos: int
    """Its position in the view."""
    row: Features
    query: WeightedQuery
    """As weighed in the candidate's own space."""
    matched: float = 0
    """The summed weights of the query's terms that it has."""
    words: float = 0
    """That sum, discounted for length as in BM25, and with what a turn borrows from its neighbours."""
    cosine: float | None = None
    is_turn: bool = False
    in_other_package: bool = False
    is_on_topic: bool = False
    """It has more of the query than everyday words."""
    signals: Signals = field(default_factory=dict)


class Candidates(NamedTuple):
    pool: list[Candidate]
    rest: Iterator[tuple[int, float]]
    """The weaker matches with their sums, best first. They are read only if a caller pages that far."""


def find_candidates(
    first: int, query: WeightedQuery, rows: FeatureReader, similarity: "Similarity | None", *, is_lookup: bool
) -> Candidates:
    """`first` is the space's first position in the view. A look-up finds only what has one of its words or is near."""
    sums: dict[int, float] = {}
    wanted = [term.postings for term in query.terms if term.kind == "word" or not is_lookup]
    among = rows.narrow(BitMap64().union(BitMap64(), *wanted))
    weighted = [(term.weight, term.postings) for term in query.terms]
    matches = rows.select(bitslices.rank_by_sum(weighted, among, sums), POOL)

    def to_candidate(row: Features, words: float | None = None) -> Candidate:
        matched = sums.get(row.pos)
        if matched is None:
            matched = sum([weight for weight, postings in weighted if row.pos in postings])
        return Candidate(first | row.pos, row, query, matched, words or matched * row.length_norm)

    # Many memories tie on a word or two, and long texts lead the sums of a long query.
    size = LOOKUP_POOL if is_lookup else POOL + len(wanted) // 2
    words = {row.pos: sums[row.pos] * row.length_norm for row in _take_pool(matches, sums, size)}
    speakers: set[int] = set()
    if not is_lookup:
        seeds = [rows.cache[pos] for pos in heapq.nlargest(SEEDS, words, key=words.__getitem__)]
        turns = add_context(seeds, query.terms, rows)
        words |= turns
        speakers = {rows.cache[pos].speaker for pos in turns} - {0}
    by_words = sorted(words, key=lambda pos: words[pos] * rows.cache[pos].prior, reverse=True)
    kept = _count_until(size, [rows.cache[pos].text for pos in by_words])
    chosen = [rows.cache[pos] for pos in by_words[:kept]]
    if similarity:
        chosen += islice(rows.select(similarity.nearest(rows.corpus), NEAREST), NEAREST)
    pool = {row.pos: to_candidate(row, words.get(row.pos)) for row in chosen}

    cosines = similarity.score(list(pool)) if similarity else {}
    on_topic = _find_on_topic(query, BitMap64(pool))
    for pos, candidate in pool.items():
        candidate.cosine = cosines.get(pos)
        candidate.is_turn = candidate.row.speaker in speakers
        candidate.is_on_topic = pos in on_topic
    rest = chain(
        ((first | pos, words[pos]) for pos in by_words[kept:] if pos not in pool),
        ((first | row.pos, sums[row.pos]) for row in matches if row.pos not in pool and row.pos not in words),
    )
    return Candidates(list(pool.values()), rest)


def _find_on_topic(query: WeightedQuery, among: BitMap64) -> set[int]:
    topics = (term for term in query.terms if term.kind != "bonus" and not is_everyday(term.text))
    return set().union(*(among & term.postings for term in topics))


def _count_until(distinct: int, texts: Sequence[int]) -> int:
    """Return how many of the texts it takes to have so many distinct ones."""
    seen = set()
    for count, text in enumerate(texts, 1):
        seen.add(text)
        if len(seen) == distinct:
            return count
    return len(texts)


def _take_pool(matches: Iterator[Features], sums: dict[int, float], size: int) -> list[Features]:
    """Take so many distinct texts, and go on while a better project or fitness could lift the next among the best."""
    taken, texts = [], set()
    best = [0.0] * _CERTAIN
    for row in matches:
        taken.append(row)
        if row.text not in texts:
            texts.add(row.text)
            heapq.heappushpop(best, sums[row.pos] * row.prior)
        if len(texts) >= size and (sums[row.pos] <= best[0] or len(texts) >= LARGEST_POOL):
            break
    return taken


def split_repeats(ranked: Iterable[Candidate]) -> tuple[list[Candidate], list[Candidate]]:
    """Return the first candidate with each text in each space, and the others. A shared original is not shown."""
    distinct: dict[tuple[int, int], Candidate] = {}
    repeats = []
    for candidate in ranked:
        space = candidate.pos - candidate.row.pos
        if distinct.setdefault((space, candidate.row.text), candidate) is not candidate:
            repeats.append(candidate)
    return list(distinct.values()), repeats
