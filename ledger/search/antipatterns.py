"""Choose the antipatterns that apply to a task. One shared word is not enough, unless it is the forbidden action."""

import re
from collections.abc import Iterator

from ledger.search.english import STOP_WORDS
from ledger.search.filters import Filters
from ledger.search.ranking import Hit, Search
from ledger.search.retrieve import retrieve
from ledger.search.tokenizer import stem
from ledger.search.view import View

MIN_SCORE, MIN_SCORE_IF_ACTION = 0.45, 0.28
_PROHIBITIONS = {"never", "avoid", "don", "dont", "please"}
_ACTION_WORDS = 4


def rank_antipatterns(view: View, search: Search) -> Iterator[Hit]:
    verb = set(_list_first_words(search.query, 1))
    here = Filters(scope=search.project).resolve(*view.spaces)
    for hit in retrieve(view, search, MIN_SCORE_IF_ACTION).hits:
        rule = view.verify([hit.pos]).get(hit.pos) if hit.score < MIN_SCORE else None
        action = _list_first_words(rule.data["content"], _ACTION_WORDS) if rule else []
        if not rule or (verb.intersection(action) and here.matches(rule.data)):
            yield hit


def _list_first_words(text: str, count: int) -> list[str]:
    words = re.findall(r"\w\w+", text[:300].casefold())
    return [stem(word) for word in words if word not in STOP_WORDS and word not in _PROHIBITIONS][:count]
