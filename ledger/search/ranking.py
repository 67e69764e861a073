"""Rank the memories that match a query. docs/search.md explains the score.

1. Each memory's own terms and date make its base score.
2. Among the best of them, the turns of a dialogue are scored again together with those around them.
3. Semantic similarity is added, if enabled, and project and fitness scale the result.
4. The first hits bring their later look-alikes along.

Only the index is read, so the caller must verify the records at the positions returned.
"""

import heapq
import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from itertools import chain, islice
from typing import TYPE_CHECKING, NamedTuple

from pyroaring import BitMap64

from ledger.search import bitslices, fulltext, queries
from ledger.search.context import add_context
from ledger.search.dates import Span, split_dates
from ledger.search.english import POINTING, QUESTION, STOP_WORDS
from ledger.search.features import OTHER_PROJECT, FeatureReader, Features
from ledger.search.filters import Filters
from ledger.search.lookalikes import find_newer
from ledger.search.style import ANNOUNCES_CHANGE, SPEAKER_SHIFT
from ledger.search.term_weights import WeightedTerm, is_general, weigh_terms
from ledger.search.tokenizer import Query, parse_query
from ledger.search.view import View
from ledger.store.index.projects import project_keys
from ledger.store.index.snapshot import Snapshot

if TYPE_CHECKING:
    from ledger.search.nearest import Similarity
    from ledger.search.semantic import Embedder

HALF = 0.6  # the strength that scores 0.5
LEXICAL_SHARE = 0.5  # of the strength by words, when a cosine is added to it
TURN_FACTOR = 2  # then the words of a turn count for more, since its vector lacks its context
NO_WORD_BONUS = 0.1  # divided by its rank in cosines, for a memory that shares no word with the query
SMALL_TALK = 0.25  # the factor for a query whose words name no topic
FOUND = 0.26  # the least strength of a memory that has all of a short query, however long or common it is
MIN_COSINE = 0.2  # the least at which a memory with no matching term is returned
KEPT, TOP = 3, 10  # the best KEPT lexical hits always stay within the first TOP results
WITH_NEWER = 2  # how many of the first hits are checked for a later look-alike
WEAKLY_ALIKE = 0.45  # enough for the first hit, if the later memory announces a change
TIE = 0.97  # the share of a hit's score at which a look-alike goes first though it announces no change

# These bound the work in a large store. None depends on the page, so every page of a result has one order.
POOL = 30
LARGEST_POOL = 1000
SEEDS = 12
NEAREST = 50

_ID = re.compile(r"\bmem_[0-9a-f]{4,16}\b")

Scores = dict[int, float]


class Search(NamedTuple):
    query: str
    filters: Filters
    project: str | None = None
    embedder: "Embedder | None" = None


class Hit(NamedTuple):
    pos: int
    score: float
    """From 0 to 1."""
    newer: int | None = None


class Ranking(NamedTuple):
    hits: Iterator[Hit]
    """Best first. Duplicates come after all distinct texts."""
    cut: bool
    """The query was too long for all its words to be searched."""


def rank(view: View, search: Search, min_score: float = 0) -> Ranking:
    """Rank the memories of all the view's spaces. A score means the same in each, so their hits are merged."""
    query, projects = parse_query(search.query), project_keys(view.spaces, search.project)
    spans, rest = split_dates(search.query, datetime.now().astimezone())
    named: list[Hit] = []
    found, turns, cut = [], set[int](), False
    for space in view.spaces:
        rows, first = FeatureReader(space, search.filters, projects), view.across(space, 0)
        named += [Hit(first | row.pos, 1) for row in rows.select(_find_named(space, search.query), POOL)]
        ranking, in_dialogue = _rank_space(space, first, search, query, spans, rest, rows, min_score)
        found.append(ranking.hits)
        turns, cut = turns.union(first | pos for pos in in_dialogue), cut or ranking.cut
    hits = heapq.merge(*found, key=lambda hit: -hit.score) if view.teams else found[0]
    top: Iterable[Hit] = (best := list(islice(hits, TOP)))
    if not spans:  # whoever names a time wants what held then
        top = _add_newer(view, search, best, turns)
    return Ranking(_unique(chain(named, top, hits)), cut)


def _rank_space(
    snapshot: Snapshot,
    first: int,
    search: Search,
    query: Query,
    spans: Sequence[Span],
    rest: str,
    rows: FeatureReader,
    min_score: float,
) -> tuple[Ranking, list[int]]:
    """Return one space's hits, with `first` added to each position, and the first ones that are turns of a dialogue."""
    terms, total, cut = weigh_terms(snapshot, query, spans)
    if spans and all(term.spellings[0] in STOP_WORDS for term in parse_query(rest).terms):
        # It asks for the memories of a time, such as "what did we do yesterday".
        period = BitMap64().union(*(fulltext.read_period(snapshot.index, *span) for span in spans))
        terms, total = [WeightedTerm("word", 2, period), *(term for term in terms if term.kind != "date")], 2
        topical = 1.0
    else:
        topical = 1 if spans and QUESTION.search(rest) else _weigh_topic(search.query, query)
    scale: float = (total + 2) ** -0.4  # a longer query matches more by chance

    base: Scores = {}
    size = LARGEST_POOL if query.short else POOL
    wanted = [term.postings for term in terms if term.kind == "word" or not query.short]
    candidates = rows.narrow(BitMap64().union(BitMap64(), *wanted))
    matches = rows.select(bitslices.rank_by_sum([term[1:] for term in terms], candidates, base), size)
    scores = {row.pos: base[row.pos] * row.length_norm for row in _take_pool(matches, base, size)}
    if query.short:
        _weigh_by_density(snapshot, query, scores, rows)
    lexical, ranked = _score_words(scores, terms, rows), _best_first(scores, rows)
    turns = {} if query.short else add_context(list(islice(_distinct(ranked), SEEDS)), terms, rows)
    scores |= turns
    similarity = query.terms and search.embedder and search.embedder.similarity(snapshot, search.query)
    if similarity:
        scale *= LEXICAL_SHARE
        scores |= {pos: TURN_FACTOR * score for pos, score in turns.items()}
        scores = _add_cosines(scores, scale, similarity, rows)
    ranked = _best_first(scores, rows) if turns or similarity else ranked

    lower = search.query.lower()
    is_pointing = (
        topical == 1 and len(lower.split()) <= 10 and POINTING.search(lower) and not QUESTION.search(lower)
    )
    is_lookup = query.short and topical == 1

    def score(row: Features) -> float:
        strength = (scores.get(row.pos) or base[row.pos] * row.length_norm) * row.prior * scale * topical
        if is_pointing and base.get(row.pos, 0) < min(total / 2, 1.5):  # at most about one word
            strength *= 2 * SMALL_TALK
        if is_lookup and row.prior > OTHER_PROJECT and base.get(row.pos, 0) >= 0.95 * total:
            strength = max(strength, FOUND + strength / 10)
        return strength / (strength + HALF)

    def iter_rest() -> Iterator[Features]:
        for row in matches:
            if (most := base[row.pos] * scale * topical) / (most + HALF) < min_score:
                return
            if row.pos not in scores:
                yield row

    ordered = _distinct(row for row in chain(ranked, iter_rest()) if not min_score or score(row) >= min_score)
    top = list(islice(ordered, TOP))
    if turns or similarity:
        best = sorted((row for row in ranked if row.pos in lexical), key=lambda row: -lexical[row.pos])
        top = _keep_lexical_hits(
            [row for row in islice(_distinct(best), KEPT) if score(row) >= min_score], top
        )
    speakers = {rows.cache[pos].style >> SPEAKER_SHIFT for pos in turns} - {0}
    spoken = [row.pos for row in top if row.pos in turns or row.style >> SPEAKER_SHIFT in speakers]
    return Ranking((Hit(first | row.pos, score(row)) for row in chain(top, ordered)), cut), spoken


def _weigh_topic(text: str, query: Query) -> float:
    """Discount small talk: everyday words alone, or a remark with just one other, such as "great, ship it"."""
    topics = sum(not is_general(term) for term in query.terms)
    is_remark = topics == 1 and not query.short and not QUESTION.search(text.lower())
    return SMALL_TALK if not topics else 2 * SMALL_TALK if is_remark else 1


def _find_named(snapshot: Snapshot, query: str) -> Iterator[int]:
    """Yield the memories whose ids the query holds, or is."""
    for start in _ID.findall(query)[:TOP]:
        yield from queries.find_by_id(snapshot, start, f"{start}g", None, 2)
    if len(words := query.split(maxsplit=1)) == 1:
        yield from queries.find_by_id(snapshot, words[0], words[0], None, 2)


def _add_newer(view: View, search: Search, hits: list[Hit], turns: set[int]) -> Iterator[Hit]:
    """Put a later look-alike beside its hit: before it, if it announces a change or matches as well, else after it."""
    strong = [
        hit.pos for hit in hits[:WITH_NEWER] if hit.score >= 0.8 * hits[0].score and hit.pos not in turns
    ]
    memories, scores = view.verify(strong) if strong else {}, dict(hit[:2] for hit in hits)
    for hit in hits:
        memory, least = memories.get(hit.pos), WEAKLY_ALIKE if hit == hits[0] else 1
        if not (found := memory and find_newer(view, memory, search.embedder, search.filters, 1, least)):
            yield hit
            continue
        likeness, newer = found
        own = scores.get(newer.pos, 0)
        goes_first = likeness >= 1 and own >= hit.score * (0.5 if newer.style & ANNOUNCES_CHANGE else TIE)
        pair = [hit._replace(newer=newer.pos), Hit(newer.pos, max(own, hit.score))]
        yield from reversed(pair) if goes_first else pair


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


def _add_cosines(scores: Scores, scale: float, similarity: "Similarity", rows: FeatureReader) -> Scores:
    nearest = [row.pos for row in islice(rows.select(similarity.nearest(), NEAREST), NEAREST)]
    cosines = similarity.score([*scores, *nearest])
    # A memory that has no vector yet is assumed to be as similar as its words suggest.
    blended = {pos: score if pos in cosines else score / LEXICAL_SHARE for pos, score in scores.items()}
    for nth, (pos, cosine) in enumerate(sorted(cosines.items(), key=lambda each: -each[1]), 1):
        if pos in scores or cosine >= MIN_COSINE:
            blended[pos] = (
                blended.get(pos, 0) + (max(cosine, 0) + (pos not in scores) * NO_WORD_BONUS / nth) / scale
            )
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


def _keep_lexical_hits(best: Sequence[Features], top: Sequence[Features]) -> list[Features]:
    """Move the best lexical hits into the top rows, so that context never buries them."""
    kept, shown = {row.text: row for row in reversed(best)}, {row.text for row in top}
    missing = [row for text, row in reversed(kept.items()) if text not in shown]
    others = [row for row in top if row.text not in kept]
    displaced = others[len(others) - len(missing) :]
    return [*(row for row in top if row not in displaced), *missing, *displaced]


def _unique(hits: Iterable[Hit]) -> Iterator[Hit]:
    seen = set()
    for hit in hits:
        if hit.pos not in seen:
            seen.add(hit.pos)
            yield hit
