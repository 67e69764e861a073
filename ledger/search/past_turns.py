"""Place past turns beside saved facts. Each kind is ranked by itself, so a long history changes no fact's score.

A turn is long, and some turn has most words of any query. So none comes before a fact that may answer the query, and
one comes before another fact, or unasked, only if it clearly matches.

The thresholds are choices, made on bug reports and their duplicates and on the tuned coding sets.
"""

import heapq
import re
from collections.abc import Iterator
from itertools import chain, islice, takewhile
from operator import ge

from ledger.proof.members import read_session
from ledger.search import models
from ledger.search.candidates import Candidate
from ledger.search.corpus import read_turns
from ledger.search.everyday import is_everyday
from ledger.search.ranking import Hit, Search, rank
from ledger.search.signals import list_matched, read_bearing
from ledger.search.view import View
from ledger.store.snapshot import VerifiedRecord

_WORTH_SHOWING = 0.02
"""A fact with a lower score yields to any turn with a higher one."""
_RIVALS = 5
_ANSWERS_BY_WORDS, _ANSWERS_BY_MEANING = 0.1, 0.3
"""A fact with this share of the query, or this cosine, may answer it."""
_FEWEST_WORDS, _LIKELY = 3, 0.3
_FAR_MORE, _NEARER = 2.5, 0.1
"""To come before the facts, a turn needs this many times their share of the query, and this much more cosine."""
_CLEAR_BY_WORDS = 0.7, 0.6
"""The least share of the query, and lead over other turns."""
_CLEAR_BY_MEANING = 0.4, 0.65, 0.22
"""The least share of the query, cosine, and lead in cosine."""
_FAILURE = re.compile(r"^Error: (?P<error>.+)\n(?:Fixed by|Then ran): .+", re.MULTILINE)
_SHORTEST_ERROR = 20


def has_turns(view: View) -> bool:
    return bool(read_turns(view.personal.index))


def merge_with_facts(facts: Iterator[Hit], turns: Iterator[Hit]) -> Iterator[Hit]:
    """Yield the facts that may answer, the turns that outdo the other facts, and then the rest.

    Of the rest, the facts that are worth showing come first. No score is above an earlier one.
    """
    best_facts, best_turns = list(islice(facts, _RIVALS)), list(islice(turns, _RIVALS))
    named = list(takewhile(lambda turn: turn.candidate is None and turn.score == 1, best_turns))  # by id
    end = max((place for place, fact in enumerate(best_facts, 1) if _may_answer(fact)), default=0)
    answers, best_facts, best_turns = best_facts[:end], best_facts[end:], best_turns[len(named) :]
    leading = [] if end == _RIVALS else list(takewhile(lambda turn: _outdoes(turn, best_facts), best_turns))
    merged = heapq.merge(
        ((hit.score >= _WORTH_SHOWING, hit) for hit in chain(best_facts, facts)),
        ((False, hit) for hit in chain(best_turns[len(leading) :], turns)),
        key=lambda pair: (pair[0], pair[1].score),
        reverse=True,
    )
    ceiling = 1.0
    for hit in chain(named, answers, leading, (hit for _, hit in merged)):
        ceiling = min(ceiling, hit.score)
        yield hit._replace(score=ceiling)


def _may_answer(hit: Hit) -> bool:
    """A turn that asked the same question has all of its words, so the fact is judged by itself."""
    if (fact := hit.candidate) is None:
        return True
    if fact.signals.get("share of the query", 0) >= _ANSWERS_BY_WORDS:
        return True
    return (fact.cosine or 0) >= _ANSWERS_BY_MEANING or models.passes("bearing", read_bearing(fact))


def _outdoes(turn: Hit, facts: list[Hit]) -> bool:
    """Return whether the query is about this turn, and about none of the facts."""
    if turn.candidate is None or turn.score < _LIKELY or _count_topics(turn.candidate) < _FEWEST_WORDS:
        return False
    share, cosine = turn.candidate.signals["share of the query"], turn.candidate.cosine
    for fact in (hit.candidate for hit in facts):
        if fact is None or share < _FAR_MORE * fact.signals.get("share of the query", 0):
            return False
        if cosine is not None and fact.cosine is not None and cosine < fact.cosine + _NEARER:
            return False
    return True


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
