"""The signals from which the models score a query's candidates. Each function adds some to `Candidate.signals`.

Most compare a candidate with its rivals, since the size of a BM25 sum or of a cosine means little by itself: it
changes with the store, the query and the model. Only the everyday words depend on a language.
"""

import math
from collections.abc import Mapping, Sequence
from itertools import combinations

from ledger.search.candidates import Candidate
from ledger.search.everyday import is_everyday
from ledger.search.features import APART
from ledger.search.models import Signals
from ledger.search.tokenizer import index_terms
from ledger.store.snapshot import VerifiedRecord

_RIVALS_BY_WORDS, _RIVALS_BY_MEANING = 9, 19
_UNRELATED_COSINES = (0.15, 0.15)
"""Stand-ins for the rivals that a small store lacks."""
_LENGTH_LIMIT = 0.7
_COMPARED_CHARS = 500
_ALL = 0.95


def add_match_signals(candidates: Sequence[Candidate], mean_length: float) -> None:
    """Say how well each candidate matches. Memories of other projects are no rivals, unless there are only those."""
    own = [each for each in candidates if each.row.prior > APART] or candidates
    rivals = {each.row.text: each for each in own}.values()
    best_words, *other_words = sorted((each.words for each in rivals), reverse=True)
    usual_words = sum(other_words[:_RIVALS_BY_WORDS]) / _RIVALS_BY_WORDS
    cosines = sorted((each.cosine for each in rivals if each.cosine is not None), reverse=True)
    best_cosine = cosines[0] if cosines else 0
    other_cosines = [*cosines[1 : 1 + _RIVALS_BY_MEANING], *_UNRELATED_COSINES]
    usual_cosine = math.fsum(other_cosines) / len(other_cosines)

    for each in candidates:
        total = max(each.query.total, 0.01)
        share = min(each.words / best_words, 1) if best_words else 0
        length = math.log((each.row.length + 1) / (mean_length + 1))
        each.signals = {
            "words, share of the best": share,
            "words, near the best": share**4,
            "words, above rivals": (each.words - usual_words) / math.sqrt(total),
            "words, share of the best, if all are everyday": 0 if each.is_on_topic else share,
            "share of the query": min(each.matched / total, 1),
            "length": max(min(length, _LENGTH_LIMIT), -_LENGTH_LIMIT),
        }
        if each.cosine is not None:
            each.signals["cosine"] = each.cosine
            each.signals["cosine, below the best"] = min(each.cosine - best_cosine, 0)
            each.signals["cosine, above rivals"] = each.cosine - usual_cosine


def add_order_signals(best: Sequence[Candidate], memories: Mapping[int, VerifiedRecord]) -> None:
    """Among close matches, favour the later: it has all that the earlier has of the query, and is worded like it."""
    known = sorted((each for each in best if each.pos in memories), key=lambda each: (each.row.at, each.pos))
    words = {each.pos: list_words(memories[each.pos]) for each in known}
    terms = {each.pos: list_matched(each) for each in known}
    for earlier, later in combinations(known, 2):
        if not _may_follow(earlier, later) or is_same_note(memories[earlier.pos], memories[later.pos]):
            continue
        had, has = terms[earlier.pos], terms[later.pos]
        if sum(had[term] for term in had.keys() & has.keys()) < _ALL * sum(had.values()):
            continue
        one, other = words[earlier.pos], words[later.pos]
        closeness = (2 * len(one & other) / max(len(one) + len(other), 1)) ** 2
        _raise_to(earlier, "has a later twin", closeness)
        _raise_to(later, "has an earlier twin", closeness * rate_against(earlier, best[0]) ** 2)


def read_bearing(best: Candidate, rewordings: Sequence[Candidate] = ()) -> Signals:
    """Return the signals that say whether the best hit bears on the query at all. Its rewordings are no rivals."""
    telling = sum(weight * _rate_word(word) for word, weight in list_matched(best).items())
    freed = sum(each.words for each in rewordings) / _RIVALS_BY_WORDS / math.sqrt(max(best.query.total, 0.01))
    standing = best.signals.get("words, above rivals", 0) + freed
    return best.signals | {"telling words": math.log1p(telling), "words, above rivals": standing}


def _rate_word(word: str) -> float:
    """Return how likely a word is to name a topic. In any language, long words and identifiers mostly do."""
    if is_everyday(word):
        return 0
    if not word.isalpha():
        return 1 if word.isascii() else 0.5  # a pair of characters may straddle two words
    return min(max(len(word) - 2, 0) / 6, 1)


def rate_against(candidate: Candidate, best: Candidate) -> float:
    """Return how well a candidate matches beside the best one, from 0 to 1."""
    return min(_rate(candidate) / _rate(best), 1) if _rate(best) else 0


def is_same_note(one: VerifiedRecord, other: VerifiedRecord) -> bool:
    """The passages of one imported note share their headings, and hold together."""
    first, second = one.data.get("source", {}), other.data.get("source", {})
    return first.get("kind") == "markdown" and "file" in first and first["file"] == second.get("file")


def _rate(candidate: Candidate) -> float:
    share = candidate.signals["words, share of the best"]
    if candidate.cosine is None:
        return share
    return (share + math.exp(4 * candidate.signals["cosine, below the best"])) / 2


def _may_follow(earlier: Candidate, later: Candidate) -> bool:
    """A later memory that was deprecated, or is of another project or package, says nothing of the earlier one."""
    if earlier.in_other_package != later.in_other_package:
        return False
    return earlier.row.project == later.row.project and later.row.prior >= _ALL * earlier.row.prior


def list_words(memory: VerifiedRecord) -> set[str]:
    return set(filter(str.isalnum, index_terms(memory.data["content"][:_COMPARED_CHARS])[1]))


def list_matched(candidate: Candidate) -> dict[str, float]:
    """Return the weight of each of the query's words and dates that the candidate has."""
    return {
        term.text: term.weight
        for term in candidate.query.terms
        if term.kind != "bonus" and candidate.row.pos in term.postings
    }


def _raise_to(candidate: Candidate, signal: str, value: float) -> None:
    candidate.signals[signal] = max(candidate.signals.get(signal, 0), value)
