"""Rank the memories that match a query. A score is the chance that a memory is what was wanted.

1. `term_weights` turns the query's words, their variants and its dates into weighted terms.
2. `candidates` finds a few dozen memories in each space, by those terms, by dialogue and by vectors.
3. `signals` describes each beside its rivals, and the best one's later look-alikes join them.
4. A fitted model turns the signals into odds, which project, package and fitness then change.

A memory that the query names by its id, or by nothing but a time, needs no model.
The caller must verify the records at the positions returned.
"""

import heapq
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from itertools import chain, takewhile
from typing import TYPE_CHECKING, NamedTuple

from pyroaring import BitMap64

from ledger.search import fulltext, models, queries
from ledger.search.candidates import POOL, Candidate, find_candidates, split_repeats
from ledger.search.corpus import Corpus
from ledger.search.dates import Span, split_dates
from ledger.search.english import STOP_WORDS
from ledger.search.features import FeatureReader, Features
from ledger.search.filters import Filters
from ledger.search.lookalikes import find_updates
from ledger.search.packages import read_working_package
from ledger.search.signals import add_match_signals, add_order_signals, is_same_note, rate_against
from ledger.search.term_weights import WeightedQuery, weigh_terms
from ledger.search.tokenizer import parse_query
from ledger.search.view import View
from ledger.store.index.projects import project_keys
from ledger.store.index.snapshot import Snapshot
from ledger.store.snapshot import VerifiedRecord

if TYPE_CHECKING:
    from ledger.search.semantic import Embedder

_COMPARED = 8
"""How many of the best candidates are compared with each other."""
_PRIOR_POWER = 3
"""A memory's odds are multiplied by its `prior` to this power."""
_OWN_PACKAGE, _OTHER_PACKAGE = 1.4, 0.6
"""Factors on the `prior` of a memory that was saved below the root. They are choices, and not fitted."""
_TWIN_FLOOR = -3
"""The log odds below which having a later twin takes no memory. The two may be siblings, and both are then shown."""
_BELOW = 0.5
_LEAST_COSINE, _LEAST_UPDATE = 0.2, 0.01
"""What a memory needs if it has nothing of the query's words: this cosine, or this score as a possible update."""
_OF_THE_TIME = 0.5
"""The score of each memory from a time that is all that the query names."""
_MAX_NAMED = 10
_ID = re.compile(r"\bmem_[0-9a-f]{4,16}\b")


class Search(NamedTuple):
    query: str
    filters: Filters
    project: str | None = None
    embedder: "Embedder | None" = None
    of_turns: bool = False
    """Rank the past turns, and not the saved facts."""
    without: frozenset[int] = frozenset()
    """Rank as if the saved facts at these positions in the view were not stored."""


class Hit(NamedTuple):
    pos: int
    score: float
    candidate: Candidate | None = None
    """What was scored, unless the hit needed no model."""


class Ranking(NamedTuple):
    hits: Iterator[Hit]
    """Best first. Duplicates come after all distinct texts."""
    cut: bool
    """The query was too long for all its words to be searched."""


def rank(view: View, search: Search, least: float = 0) -> Ranking:
    """Rank the memories of all the view's spaces together, down to the score `least`."""
    query, now = parse_query(search.query), datetime.fromtimestamp(view.personal.now / 1000).astimezone()
    spans, other_words = split_dates(search.query, now)
    is_only_time = bool(spans) and all(t.spellings[0] in STOP_WORDS for t in parse_query(other_words).terms)
    projects = project_keys(view.spaces, search.filters.project or search.project)
    named: list[Hit] = []
    pool: list[Candidate] = []
    rests, periods, lengths, cut = [], [], [], False
    for space in view.spaces:
        first, rows = (
            view.across(space, 0),
            FeatureReader(space, search.filters, projects, of_turns=search.of_turns),
        )
        rows.corpus.leave_out(pos for home, pos in map(view.resolve, search.without) if home is space)
        named += [Hit(first | row.pos, 1) for row in rows.select(_find_named(space, search.query), POOL)]
        weighted = weigh_terms(rows.corpus, search.query, query, [] if is_only_time else spans)
        similarity = None
        if search.embedder and query.terms and not is_only_time:
            among = None if search.of_turns else rows.corpus.only
            may_be_typo = query.short and _is_near_a_word(rows.corpus, search.query, weighted)
            similarity = search.embedder.similarity(space, search.query, among, may_be_typo=may_be_typo)
        found = find_candidates(first, weighted, rows, similarity, is_lookup=query.short)
        _favour_package(view, space, found.pool, projects)
        pool += found.pool
        rests.append(found.rest)
        lengths.append(rows.mean_length)
        cut = cut or weighted.cut
        if is_only_time:
            periods.append(_list_period(first, rows, spans))

    # Whoever names a past time wants what held then.
    wants_current = not spans or any(start <= now.timestamp() * 1000 < end for start, end in spans)
    # Only its own key's next version updates a keyed value, and nothing updates what happened.
    if search.filters.prefix is not None or search.of_turns:
        wants_current = False
    hits, repeats = (
        _score(view, search, pool, max(lengths), wants_current=wants_current) if pool else ([], [])
    )
    weaker = [_score_weaker(rest, hits) for rest in rests]
    merged = heapq.merge(hits, *weaker, *periods, key=lambda hit: -hit.score)
    enough = (takewhile(lambda hit: hit.score >= least, each) for each in (merged, repeats))
    return Ranking(_drop_seen(chain(named, *enough)), cut)


def _is_near_a_word(corpus: Corpus, text: str, weighted: WeightedQuery) -> bool:
    """Return whether no memory has the query's words, but one has a variant of them, or has them inside a word."""
    if weighted.is_known:
        return False
    return bool(weighted.terms or corpus.keep(fulltext.find_substring(corpus.db, text) or BitMap64()))


def _favour_package(view: View, space: Snapshot, pool: list[Candidate], projects: frozenset[int]) -> None:
    package = read_working_package(view, space)
    if not any(package):
        return
    for each in pool:
        if each.row.project not in projects:
            continue
        if each.row.pos in package.own:
            each.row = each.row._replace(prior=each.row.prior * _OWN_PACKAGE)
        elif each.row.pos in package.others:
            each.row = each.row._replace(prior=each.row.prior * _OTHER_PACKAGE)
            each.in_other_package = True


def model_for(candidate: Candidate) -> models.Model:
    return "wanted turn" if candidate.is_turn else "wanted"


def _score(
    view: View, search: Search, pool: list[Candidate], mean_length: float, *, wants_current: bool
) -> tuple[list[Hit], list[Hit]]:
    """Return the hits with distinct texts, and then their duplicates, in case a first one fails verification."""
    add_match_signals(pool, mean_length)
    odds = {each.pos: _log_odds(each) for each in pool}

    def sort_key(each: Candidate) -> tuple[float, int, int]:
        return round(odds[each.pos], 6), each.row.at, each.pos

    distinct, repeats = split_repeats(sorted(pool, key=sort_key, reverse=True))
    compared = [each for each in distinct[:_COMPARED] if not each.is_turn]
    if compared and wants_current:
        memories = view.verify(each.pos for each in compared)
        add_order_signals(compared, memories)
        for each in compared:
            odds[each.pos] = max(_log_odds(each), min(odds[each.pos], _TWIN_FLOOR))
        # What was not compared may have a later twin too, so it does not pass those that were.
        ceiling = min(odds[each.pos] for each in compared)
        odds |= {each.pos: min(odds[each.pos], ceiling) for each in distinct[_COMPARED:] if not each.is_turn}
        if best := memories.get(compared[0].pos):
            for update in _add_updates(view, search, compared[0], best, distinct):
                # A guess lifts a memory to just below the one that it may update, and no further.
                lifted = min(_log_odds(update), odds[compared[0].pos] - _BELOW)
                odds[update.pos] = max(odds.get(update.pos, lifted), lifted)

    def to_hit(each: Candidate) -> Hit:
        return Hit(each.pos, models.to_chance(odds[each.pos]), each)

    ranked = sorted(distinct, key=lambda each: round(odds[each.pos], 6), reverse=True)
    return list(filter(_has_grounds, map(to_hit, ranked))), list(filter(_has_grounds, map(to_hit, repeats)))


def _has_grounds(hit: Hit) -> bool:
    assert hit.candidate
    if hit.candidate.words or (hit.candidate.cosine or 0) >= _LEAST_COSINE:
        return True
    return "may update the best" in hit.candidate.signals and hit.score >= _LEAST_UPDATE


def _log_odds(candidate: Candidate) -> float:
    fitted = models.log_odds(model_for(candidate), candidate.signals)
    return fitted + _PRIOR_POWER * math.log(candidate.row.prior)


def _add_updates(
    view: View, search: Search, best: Candidate, memory: VerifiedRecord, pool: list[Candidate]
) -> Iterator[Candidate]:
    """Yield the best hit's later look-alikes, and add the new ones to the pool. An update often has other words."""
    known = {each.pos: each for each in pool}
    updates = find_updates(view, memory, search.embedder, search.filters)
    records = view.verify(each.row.pos for each in updates)
    is_lookup = parse_query(search.query).short
    for row, signals in updates:
        if row.pos not in records or is_same_note(memory, records[row.pos]):
            continue
        if not (update := known.get(row.pos)):
            if is_lookup and not models.passes("alike", signals):
                continue
            update = _stand_in(row._replace(prior=row.prior * best.row.prior), best, pool)
            pool.append(update)
        lift = math.sqrt(models.chance("updates", signals))
        update.signals["may update the best"] = lift * (1 - rate_against(update, best))
        yield update


def _stand_in(row: Features, best: Candidate, pool: Sequence[Candidate]) -> Candidate:
    """Return a candidate for a memory that the query did not find, and that so matches no better than the worst."""
    relative = [name for name in best.signals if name.startswith("cosine") or name == "words, above rivals"]
    signals = {name: min(0, *(each.signals.get(name, 0) for each in pool)) for name in relative}
    signals["words, share of the best"] = 0
    return Candidate(row.pos, row, best.query, cosine=signals.get("cosine"), signals=signals)


def _score_weaker(rest: Iterator[tuple[int, float]], hits: Sequence[Hit]) -> Iterator[Hit]:
    """Score the matches past the pool in proportion to the weakest match in it."""
    scores = [hit.score for hit in hits if hit.candidate and hit.candidate.words]
    if not scores:
        return
    strongest, share = 0.0, 1.0
    for pos, strength in rest:
        strongest = strongest or strength
        share = min(share, strength / strongest)
        yield Hit(pos, scores[-1] * share)


def names_id(query: str, id: str) -> bool:
    """Return whether the query is this id, or holds the start of it."""
    return query.strip() == id or id.startswith(tuple(_ID.findall(query)))


def _find_named(snapshot: Snapshot, query: str) -> Iterator[int]:
    """Yield the memories whose ids the query holds, or is."""
    for start in _ID.findall(query)[:_MAX_NAMED]:
        yield from queries.find_by_id(snapshot, start, f"{start}g", None, 2)
    if len(words := query.split(maxsplit=1)) == 1:
        yield from queries.find_by_id(snapshot, words[0], words[0], None, 2)


def _list_period(first: int, rows: FeatureReader, spans: Sequence[Span]) -> Iterator[Hit]:
    """Yield the memories of a time, the last first, for a query such as "what did we do yesterday"."""
    period = BitMap64().union(*(fulltext.read_period(rows.db, *span) for span in spans))
    for row in rows.select(reversed(period.to_array()), POOL):
        yield Hit(first | row.pos, _OF_THE_TIME)


def _drop_seen(hits: Iterable[Hit]) -> Iterator[Hit]:
    seen = set()
    for hit in hits:
        if hit.pos not in seen:
            seen.add(hit.pos)
            yield hit
