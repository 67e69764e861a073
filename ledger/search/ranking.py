"""Rank the memories that match a query. docs/search.md explains the score.

1. Each memory's own terms and date make its base score.
2. The best of them, the seeds, are scored again together with the memories written around them.
3. Semantic similarity is blended in, if enabled, and project and fitness scale the result.

Only the index is read, so the caller must verify the records at the positions returned.
"""

import heapq
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from itertools import chain, islice
from typing import TYPE_CHECKING

from pyroaring import BitMap64

from ledger.index import fulltext
from ledger.index.filters import Filters
from ledger.index.tokenizer import Query, parse_query
from ledger.search import bitslices
from ledger.search.context import add_context
from ledger.search.dates import parse_date_spans
from ledger.search.features import FeatureReader, Features
from ledger.search.term_weights import WeightedTerm, weigh_terms
from ledger.store.snapshot import Snapshot

if TYPE_CHECKING:
    from ledger.search.nearest import Similarity
    from ledger.search.semantic import Embedder

LEXICAL_WEIGHT = 2  # what matching all of a query's terms is worth, in cosines
MIN_COSINE = 0.2  # the least at which a memory with no matching term is returned
PINNED, TOP = 3, 10  # the best PINNED lexical hits always stay within the first TOP results

# These bound the work in a large store. None depends on `count`, so every page of a result has one order.
WEIGHT_STEPS = 127  # how finely base scores are rounded
POOL = 50
LARGEST_POOL = 1000
SEEDS = 20

Scores = dict[int, float]


def rank(
    snapshot: Snapshot,
    query: str,
    filters: Filters,
    *,
    project: str | None,
    count: int,
    embedder: "Embedder | None",
) -> list[int]:
    """Return up to `count` positions, best first. Duplicates come after all distinct texts."""
    parsed = parse_query(query)
    if not parsed.terms:
        return []
    rows = FeatureReader(snapshot.index, filters, project)
    spans = parse_date_spans(query, datetime.now().astimezone())
    terms = weigh_terms(snapshot, parsed, spans)

    base: Scores = {}
    size = LARGEST_POOL if parsed.short else POOL
    hits = rows.select(_find_hits(terms, parsed.short, base), size)
    pool = _take_pool(hits, base, size)
    scores = {row.pos: base[row.pos] * row.length_norm for row in pool}
    if parsed.short:
        _weigh_by_density(snapshot, parsed, scores, rows)
    lexical = _score_words(scores, terms, rows)
    if not parsed.short:
        seeds = list(islice(_distinct(_best_first(scores, rows)), SEEDS))
        scores |= add_context(seeds, terms, rows)
    if embedder and (similarity := embedder.similarity(snapshot, query)):
        scores = _blend(scores, sum(term.weight for term in terms), similarity, rows)

    ranked = _best_first(scores, rows)
    best_lexical = sorted((row for row in ranked if row.pos in lexical), key=lambda row: -lexical[row.pos])
    ordered = _distinct(chain(ranked, (row for row in hits if row.pos not in scores)))
    top = list(islice(ordered, TOP))
    return list(islice(_unique_positions(chain(_pin_lexical_hits(best_lexical, top), ordered)), count))


def _find_hits(terms: Sequence[WeightedTerm], words_only: bool, scores: Scores) -> Iterator[int]:
    """Yield the memories that match any term, or any whole word, by base score, which is added to `scores`."""
    unit = max((term.weight for term in terms if term.postings), default=1) / WEIGHT_STEPS
    slices = bitslices.add_up((max(round(term.weight / unit), 1), term.postings) for term in terms)
    wanted = (term.postings for term in terms if term.kind == "word" or not words_only)
    for total, positions in bitslices.descending(slices, BitMap64().union(*wanted)):
        scores.update(dict.fromkeys(positions, total * unit))
        yield from positions


def _by_score(scores: Scores) -> list[int]:
    return sorted(sorted(scores, reverse=True), key=scores.__getitem__, reverse=True)


def _take_pool(hits: Iterator[Features], base: Scores, size: int) -> list[Features]:
    """Take the hits to rank in full: `size` distinct texts, so that duplicates cannot crowd the others out.

    Continue while a better project, fitness or length could still lift the next hit into the top.
    """
    taken, texts = [], set()
    top = [0.0] * TOP
    for row in hits:
        taken.append(row)
        if row.text not in texts:
            texts.add(row.text)
            heapq.heappushpop(top, base[row.pos] * row.prior * row.length_norm)
        if len(texts) >= size and (base[row.pos] <= top[0] or len(texts) >= LARGEST_POOL):
            break
    return taken


def _weigh_by_density(snapshot: Snapshot, query: Query, scores: Scores, rows: FeatureReader) -> None:
    """Favour short texts and repeated words a little, as BM25 does, since many memories tie on a word or two."""
    repeated = fulltext.read(
        snapshot.index, [fulltext.REPEATED + term.spellings[0] for term in query.terms]
    ).values()
    density = {
        pos: (1 + sum(pos in each for each in repeated)) / (rows.cache[pos].length + 10) for pos in scores
    }
    most = max(density.values(), default=1)
    for pos, value in density.items():
        scores[pos] *= 0.9 + 0.1 * value / most


def _score_words(scores: Scores, terms: Sequence[WeightedTerm], rows: FeatureReader) -> Scores:
    """Return the scores without what dates added, for the memories that match a word."""
    if not any(term.kind == "date" for term in terms):
        return dict(scores)
    lexical: Scores = {}
    pool = BitMap64(scores)
    for term in terms:
        for pos in pool & term.postings if term.kind != "date" else ():
            lexical[pos] = lexical.get(pos, 0) + term.weight * rows.cache[pos].length_norm
    return lexical


def _blend(scores: Scores, most: float, similarity: "Similarity", rows: FeatureReader) -> Scores:
    """Blend in cosines. Lexical scores count as a share of `most`, so similarity decides among weak matches."""
    nearest = [row.pos for row in islice(rows.select(similarity.nearest(), POOL), POOL)]
    cosines = similarity.score([*scores, *nearest])
    # A memory that has no vector yet is assumed to be as similar as its lexical score suggests.
    blended = {pos: (LEXICAL_WEIGHT + (pos not in cosines)) * score / most for pos, score in scores.items()}
    for nth, pos in enumerate(_by_score(cosines), 1):
        if pos in scores or cosines[pos] >= MIN_COSINE:
            # Cosines lie close together, so the very nearest also get a reciprocal-rank bonus.
            blended[pos] = blended.get(pos, 0) + max(cosines[pos], 0) + 1 / nth
    return blended


def _best_first(scores: Scores, rows: FeatureReader) -> list[Features]:
    """Sort by score times prior, rounded so that equal sums tie. The newer memory wins a tie."""
    cache = rows.cache
    keyed = [
        (int(score * (row := cache[pos]).prior * 1e6 + 0.5), row.at, row) for pos, score in scores.items()
    ]
    return [row for _, _, row in sorted(keyed, reverse=True)]


def _distinct(ranked: Iterable[Features]) -> Iterator[Features]:
    """Yield each text's first memory, then the duplicates, in case a first one fails verification."""
    seen, duplicates = set(), []
    for row in ranked:
        if row.text in seen:
            duplicates.append(row)
        else:
            seen.add(row.text)
            yield row
    yield from duplicates


def _pin_lexical_hits(best_lexical: Sequence[Features], top: Sequence[Features]) -> list[Features]:
    """Move the best lexical hits into the top rows, so that context never buries them."""
    pinned = {row.text: row for row in reversed(list(islice(_distinct(best_lexical), PINNED)))}
    shown = {row.text for row in top}
    missing = [row for text, row in reversed(pinned.items()) if text not in shown]
    others = [row for row in top if row.text not in pinned]
    displaced = others[len(others) - len(missing) :]
    return [*(row for row in top if row not in displaced), *missing, *displaced]


def _unique_positions(ranked: Iterable[Features]) -> Iterator[int]:
    seen = set()
    for row in ranked:
        if row.pos not in seen:
            seen.add(row.pos)
            yield row.pos
