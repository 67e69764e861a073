"""Which memories answer a query, best first. docs/search.md explains the score.

1. Each memory's own words and date give it a first score.
2. The best of them, the seeds, are scored again together with the memories written around them.
3. Meaning is blended in, if it is on, and project and fitness scale the result.

Only projections are read, so the result is a list of positions for the caller to check.
"""

import heapq
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from itertools import chain, combinations, islice
from typing import TYPE_CHECKING

import apsw

from ledger.index.filters import Filters
from ledger.index.tokenizer import Query, parse_query
from ledger.search.dates import parse_date_spans
from ledger.search.features import FeatureReader, Features
from ledger.search.postings import Postings
from ledger.search.term_weights import WeightedTerm, weigh_terms
from ledger.store.snapshot import Snapshot
from ledger.store.tree import IN_LIST, in_list, log_of

if TYPE_CHECKING:
    from ledger.search.nearest import Similarity
    from ledger.search.semantic import Embedder

# The share of a word's weight that a memory gets from a neighbour which has it, by the neighbour's place.
BORROWED = {-2: 0.3, -1: 0.5, 1: 0.3, 2: 0.2}
ANSWERED = 0.8  # in place of BORROWED[-1], when that neighbour ends in a question
SESSION_MS = 30 * 60_000
WORDS = 2  # what all of a query's words are worth, in cosines
RELATED = 0.2  # the least cosine at which meaning alone finds a memory
KEPT, TOP = 3, 10

# These bound the work in a large store. None depends on `count`, so every page of a result has one order.
CANDIDATES = 500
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
    """Up to `count` positions, best first. A text's further copies come after all distinct texts."""
    parsed = parse_query(query)
    if not parsed.terms:
        return []
    rows = FeatureReader(snapshot.db, filters, project)
    spans = parse_date_spans(query, datetime.now().astimezone())
    weighted_terms = weigh_terms(Postings(snapshot), parsed, spans)

    first: Scores = {}
    size = LARGEST_POOL if parsed.short else POOL
    stages = [_lookup_hits(weighted_terms, first)] if parsed.short else _hits(weighted_terms, first)
    hits = (row for stage in stages for row in rows.passing(stage, size))
    pool = _take_pool(hits, first, size)
    scores = {row.pos: first[row.pos] * row.length_norm for row in pool}
    if parsed.short:
        _weigh_by_density(snapshot.db, parsed, scores)
    on_words = _without_dates(scores, weighted_terms, rows)
    if not parsed.short:
        seeds = list(islice(_distinct(_best_first(scores, rows)), SEEDS))
        scores |= _in_context(seeds, weighted_terms, rows)
    if embedder and (similarity := embedder.similarity(snapshot, query)):
        scores = _blend(scores, sum(weighted.weight for weighted in weighted_terms), similarity, rows)

    ranked = _best_first(scores, rows)
    best_on_words = sorted((row for row in ranked if row.pos in on_words), key=lambda row: -on_words[row.pos])
    ordered = _distinct(chain(ranked, (row for row in hits if row.pos not in scores)))
    top = list(islice(ordered, TOP))
    return list(islice(_once(chain(_keeping(best_on_words, top), ordered)), count))


def _hits(weighted_terms: Sequence[WeightedTerm], scores: Scores) -> Iterator[list[int]]:
    """Every memory that has a clue, by first score, which is put in `scores`.

    Common words at first only add to memories found by rarer ones, once they could not lift another into
    the best three (Turtle and Flood's max-score). Memories with nothing but those words are a second list,
    made on demand.
    """
    put_off: list[WeightedTerm] = []
    for number, weighted in enumerate(weighted_terms):
        if put_off or (
            len(scores) >= POOL
            and len(scores) + len(weighted.holders) > CANDIDATES
            and sum(rest.weight for rest in weighted_terms[number:]) < sorted(scores.values())[-KEPT]
        ):
            put_off.append(weighted)
            _credit(scores, weighted.intersect(scores.keys()), weighted.weight)
        else:
            _credit(scores, weighted.holders, weighted.weight)
    yield _by_score(scores)
    others: Scores = {}
    for weighted in put_off:
        _credit(others, (pos for pos in weighted.holders if pos not in scores), weighted.weight)
    scores |= others
    yield _by_score(others)


def _lookup_hits(weighted_terms: Sequence[WeightedTerm], scores: Scores) -> list[int]:
    """Like `_hits`, but only memories that hold one of the words asked for."""
    for weighted in sorted(weighted_terms, key=lambda weighted: weighted.kind != "word"):
        _credit(
            scores,
            weighted.holders if weighted.kind == "word" else weighted.intersect(scores.keys()),
            weighted.weight,
        )
    return _by_score(scores)


def _credit(scores: Scores, positions: Iterable[int], weight: float) -> None:
    if not scores:
        scores.update(dict.fromkeys(positions, weight))
        return
    so_far = scores.get
    for pos in positions:
        scores[pos] = so_far(pos, 0.0) + weight


def _by_score(scores: Scores) -> list[int]:
    return sorted(sorted(scores, reverse=True), key=scores.__getitem__, reverse=True)


def _take_pool(hits: Iterator[Features], first: Scores, size: int) -> list[Features]:
    """The hits to rank in full: `size` different texts, so that copies of one cannot crowd the others out.

    It goes on while a better project, fitness or length could still lift the next hit into the top.
    """
    taken, texts = [], set()
    top = [0.0] * TOP
    for row in hits:
        taken.append(row)
        if row.text not in texts:
            texts.add(row.text)
            heapq.heappushpop(top, first[row.pos] * row.prior * row.length_norm)
        if len(texts) >= size and (first[row.pos] <= top[0] or len(texts) >= LARGEST_POOL):
            break
    return taken


def _weigh_by_density(db: apsw.Connection, query: Query, scores: Scores) -> None:
    """Many memories tie on a word or two. Those that are more about it, by BM25, go first."""
    match = " OR ".join(term.match for term in query.terms if not term.piece)
    sql = f"SELECT rowid, -bm25(words) FROM words(?) WHERE +rowid {IN_LIST}"
    density: Scores = dict(db.execute(sql, (match, *in_list(scores)))) if len(scores) > 1 else {}
    most = max((value or 0 for value in density.values()), default=0)
    for pos, value in density.items() if most > 0 else ():
        scores[pos] *= 0.9 + 0.1 * (value or 0) / most


def _without_dates(scores: Scores, weighted_terms: Sequence[WeightedTerm], rows: FeatureReader) -> Scores:
    on_words = dict(scores)
    for weighted in weighted_terms:
        for pos in weighted.intersect(scores.keys()) if weighted.kind == "date" else ():
            on_words[pos] -= weighted.weight * rows.known[pos].length_norm
    # Rounding lets equal sums tie, whatever the order they were added in.
    return {pos: round(score, 9) for pos, score in on_words.items() if score > 1e-9}


def _in_context(
    seeds: Sequence[Features], weighted_terms: Sequence[WeightedTerm], rows: FeatureReader
) -> Scores:
    """Scores the seeds and their neighbours. A word counts once: as a memory's own, or its best borrowing."""
    lends: dict[int, dict[int, float]] = {}
    for run in rows.around([seed.pos for seed in seeds]):
        present = [(place, rows.known[pos]) for place, pos in enumerate(run) if pos in rows.known]
        for _, row in present:
            lends.setdefault(row.pos, {row.pos: row.length_norm})
        for (before, earlier), (after, later) in combinations(present, 2):
            if (apart := after - before) in BORROWED and _same_sitting(earlier, later):
                onward = ANSWERED if earlier.asks and apart == 1 else BORROWED[-apart]
                lends[earlier.pos][later.pos] = onward * earlier.length_norm
                lends[later.pos][earlier.pos] = BORROWED[apart] * later.length_norm

    scores: Scores = {}
    for weighted in weighted_terms:
        best: Scores = {}
        for holder in weighted.intersect(lends.keys()):
            if weighted.kind in ("date", "tag"):
                best[holder] = lends[holder][holder]
                continue
            for pos, share in lends[holder].items():
                if share > best.get(pos, 0):
                    best[pos] = share
        for pos, share in best.items():
            scores[pos] = scores.get(pos, 0) + share * weighted.weight
    return scores


def _same_sitting(one: Features, other: Features) -> bool:
    return (
        abs(one.at - other.at) <= SESSION_MS
        and one.project == other.project
        and log_of(one.pos) == log_of(other.pos)
    )


def _blend(scores: Scores, most: float, similarity: "Similarity", rows: FeatureReader) -> Scores:
    """Words count as a share of the `most` they could give, so a weak match leaves the choice to meaning."""
    nearest = [row.pos for row in islice(rows.passing(similarity.nearest(), POOL), POOL)]
    cosines = similarity.of([*scores, *nearest])
    # A memory that has no vector yet is taken to be as near in meaning as it is in words.
    blended = {pos: (WORDS + (pos not in cosines)) * score / most for pos, score in scores.items()}
    for place, pos in enumerate(_by_score(cosines), 1):
        if pos in scores or cosines[pos] >= RELATED:
            # Cosines lie close together, so the very nearest are also paid for their place.
            blended[pos] = blended.get(pos, 0) + max(cosines[pos], 0) + 1 / place
    return blended


def _best_first(scores: Scores, rows: FeatureReader) -> list[Features]:
    """By score and standing, and the newer of two that tie."""
    return sorted(
        map(rows.known.__getitem__, scores),
        key=lambda row: (round(scores[row.pos] * row.prior, 9), row.at, row.pos),
        reverse=True,
    )


def _distinct(ranked: Iterable[Features]) -> Iterator[Features]:
    """Each text's first copy, and after all of those the others, in case a first one fails its check."""
    seen, copies = set(), []
    for row in ranked:
        if row.text in seen:
            copies.append(row)
        else:
            seen.add(row.text)
            yield row
    yield from copies


def _keeping(best_on_words: Sequence[Features], top: Sequence[Features]) -> list[Features]:
    """The top rows, with the best hits on their own words moved in, so that context never buries those."""
    kept = {row.text: row for row in reversed(list(islice(_distinct(best_on_words), KEPT)))}
    shown = {row.text for row in top}
    missing = [row for text, row in reversed(kept.items()) if text not in shown]
    others = [row for row in top if row.text not in kept]
    displaced = others[len(others) - len(missing) :]
    return [*(row for row in top if row not in displaced), *missing, *displaced]


def _once(ranked: Iterable[Features]) -> Iterator[int]:
    seen = set()
    for row in ranked:
        if row.pos not in seen:
            seen.add(row.pos)
            yield row.pos
