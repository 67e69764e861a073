"""Find which of a few texts are relevant to a task. Unlike recall, this must be able to answer "none"."""

import math
from collections import Counter
from collections.abc import Sequence

from ledger.index.english import GENERAL_WORDS
from ledger.index.tokenizer import index_terms, parse_query, phrase_terms, stem


def rank_by_overlap(task: str, texts: Sequence[str]) -> list[int]:
    """Return the indexes of the texts that share key terms with the task, best first."""
    words = task.split()[:2000]
    queries = (parse_query(" ".join(words[start : start + 40])) for start in range(0, len(words), 40))
    terms = {term.spellings for q in queries for term in q.terms if term.spellings[0] not in GENERAL_WORDS}
    shared: Counter[int] = Counter()
    scores: dict[int, float] = {}
    for found in _read_postings(terms, texts):
        for index in found:
            shared[index] += 1
            scores[index] = scores.get(index, 0) + math.log(1 + len(texts) / len(found))
    # One word in common is chance, unless the task has hardly any others.
    needed = 1 if len(terms) <= 2 else 2
    relevant = sorted((index for index in scores if shared[index] >= needed), key=lambda i: (-scores[i], i))
    return [index for index in relevant if scores[index] >= scores[relevant[0]] / 3]


def _read_postings(terms: set[tuple[str, ...]], texts: Sequence[str]) -> list[list[int]]:
    stems = [set(map(stem, index_terms(text)[1])) for text in texts]
    wanted = ([set(map(stem, phrase_terms(spelling))) for spelling in term] for term in sorted(terms))
    return [[at for at, have in enumerate(stems) if any(map(have.issuperset, phrases))] for phrases in wanted]
