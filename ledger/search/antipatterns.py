"""Choose the antipatterns that apply to a task. One shared word is not enough, unless it is the forbidden action."""

import re
from collections.abc import Iterator

from ledger.search import models
from ledger.search.candidates import Candidate
from ledger.search.english import STOP_WORDS
from ledger.search.features import APART
from ledger.search.filters import Filters
from ledger.search.ranking import Hit, Search
from ledger.search.retrieve import retrieve
from ledger.search.signals import read_bearing
from ledger.search.tokenizer import stem
from ledger.search.view import View

_LEAST, _LEAST_IF_ACTION = 0.26, 0.02
_LEAST_BEARING = 0.5
"""Several rules can apply at once, so one that bears on the task need not score well beside the others."""
_PROHIBITIONS = {"never", "avoid", "don", "dont", "please"}
_ACTION_WORDS = 4


def rank_antipatterns(view: View, search: Search) -> Iterator[Hit]:
    verb = set(_list_first_words(search.query, 1))
    here = Filters(scope=search.project).resolve(*view.spaces)
    for hit in retrieve(view, search, _LEAST_IF_ACTION).hits:
        if hit.score >= _LEAST or (hit.candidate and _bears(hit.candidate)):
            yield hit
        elif rule := view.verify([hit.pos]).get(hit.pos):
            action = _list_first_words(rule.data["content"], _ACTION_WORDS)
            if verb.intersection(action) and here.matches(rule.data):
                yield hit


def _bears(rule: Candidate) -> bool:
    return rule.row.prior > APART and models.chance("bearing", read_bearing(rule)) >= _LEAST_BEARING


def _list_first_words(text: str, count: int) -> list[str]:
    words = re.findall(r"\w\w+", text[:300].casefold())
    return [stem(word) for word in words if word not in STOP_WORDS and word not in _PROHIBITIONS][:count]
