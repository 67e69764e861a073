"""Place past turns beside saved facts. Each kind is ranked by itself, so a long history changes no fact's score.

A turn is long, and some turn has most words of any query. So none comes before a fact that may answer the query, and
one comes unasked only if it clearly matches.

The thresholds are choices, made on bug reports and their duplicates and on the tuned coding sets.
"""

import heapq
import re
from collections.abc import Iterator
from itertools import chain, islice, takewhile
from operator import ge

from ledger.proof.members import read_session
from ledger.search.candidates import POOL, Candidate
from ledger.search.corpus import read_turns
from ledger.search.everyday import is_everyday
from ledger.search.ranking import Hit, Search, rank
from ledger.search.signals import list_matched
from ledger.search.tokenizer import parse_query
from ledger.search.view import View
from ledger.store.snapshot import VerifiedRecord

_WORTH_SHOWING = 0.02
"""A fact with a lower score yields to any turn with a higher one."""
_RIVALS = 5
_MAY_ANSWER = 0.15, 0.4, 0.35
"""A fact needs this share of the query's topics, this share of its weight, or this cosine."""
_FEWEST_WORDS, _LIKELY = 3, 0.3
_CLEAR_BY_WORDS = 0.7, 0.6
"""The least share of the query, and lead over other turns."""
_CLEAR_BY_MEANING = 0.4, 0.65, 0.22
"""The least share of the query, cosine, and lead in cosine."""
_FAILURE = re.compile(r"^Error: (?P<error>.+)\n(?:Fixed by|Then ran): .+", re.MULTILINE)
_SHORTEST_ERROR = 20


def has_turns(view: View) -> bool:
    return bool(read_turns(view.personal.index))


def merge_with_facts(query: str, facts: Iterator[Hit], turns: Iterator[Hit]) -> Iterator[Hit]:
    """Yield the facts down to the last that may answer, the likely turns, the facts worth showing, and the rest.

    No score is above an earlier one.
    """
    topics = sum(not is_everyday(term.spellings[0]) for term in parse_query(query).terms)
    best_facts, best_turns = list(islice(facts, POOL)), list(islice(turns, _RIVALS))
    end = max((place for place, fact in enumerate(best_facts, 1) if _may_answer(fact, topics)), default=0)
    named = list(takewhile(lambda turn: turn.candidate is None and turn.score == 1, best_turns))  # by id
    likely = list(takewhile(_is_likely, best_turns[len(named) :]))
    rest = heapq.merge(
        ((hit.score >= _WORTH_SHOWING, hit) for hit in chain(best_facts[end:], facts)),
        ((False, hit) for hit in chain(best_turns[len(named) + len(likely) :], turns)),
        key=lambda pair: (pair[0], pair[1].score),
        reverse=True,
    )
    ceiling = 1.0
    for hit in chain(named, best_facts[:end], likely, (hit for _, hit in rest)):
        ceiling = min(ceiling, hit.score)
        yield hit._replace(score=ceiling)


def _is_likely(hit: Hit) -> bool:
    return (
        hit.candidate is not None and hit.score >= _LIKELY and _count_topics(hit.candidate) >= _FEWEST_WORDS
    )


def _may_answer(hit: Hit, topics: int) -> bool:
    """Judge a fact by itself, since a turn that asked the same question would always match better."""
    if hit.score < _WORTH_SHOWING:
        return False
    if (fact := hit.candidate) is None:  # the query names its id, or its time
        return True
    matches = (
        _count_topics(fact) / max(topics, 1),
        fact.signals.get("share of the query", 0),
        fact.cosine or 0,
    )
    return any(map(ge, matches, _MAY_ANSWER))


def _is_clear(turn: Candidate) -> bool:
    signals = turn.signals
    share, lead = signals["share of the query"], signals["words, above rivals"]
    by_meaning = share, signals.get("cosine", 0), signals.get("cosine, above rivals", 0)
    is_close = all(map(ge, (share, lead), _CLEAR_BY_WORDS)) or all(map(ge, by_meaning, _CLEAR_BY_MEANING))
    return is_close and _count_topics(turn) >= _FEWEST_WORDS


def _count_topics(turn: Candidate) -> int:
    return sum(not is_everyday(word) for word in list_matched(turn))


def find_clear_turn(view: View, search: Search, session: str) -> tuple[VerifiedRecord, str] | None:
    """Return another session's turn that had this very error, or else the best one if it clearly matches.

    The text that comes with it is the part that matters.
    """
    if not has_turns(view):
        return None
    hits = list(islice(rank(view, search._replace(of_turns=True)).hits, _RIVALS))
    verified, text = view.verify(hit.pos for hit in hits), _blur(search.query)
    turns = [
        (hit.candidate, turn)
        for hit in hits
        if (turn := verified.get(hit.pos)) and read_session(turn.data) != session
    ]
    for _, turn in turns:
        for failure in _FAILURE.finditer(turn.data["content"]):
            lines = map(_blur, failure["error"].split(" … "))
            if any(len(line) >= _SHORTEST_ERROR and line in text for line in lines):
                return turn, failure[0]
    for candidate, turn in turns[:1]:
        if candidate and _is_clear(candidate):
            return turn, turn.data["content"]
    return None


def _blur(text: str) -> str:
    """Leave out the numbers, which change from one run to the next."""
    return re.sub(r"\d+", "0", text)
