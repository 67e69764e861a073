"""Which of a few texts bear on a task. Unlike recall, this must be able to answer "none"."""

import math
from collections import Counter
from collections.abc import Sequence

import apsw

from ledger.index.english import GENERAL_WORDS
from ledger.index.tokenizer import TOKENIZER, indexed_text, parse_query


def rank_by_overlap(task: str, texts: Sequence[str]) -> list[int]:
    """The indexes of the texts that share key terms with the task, best first."""
    parts = [
        " ".join(task.split()[start : start + 40]) for start in range(0, min(len(task.split()), 2000), 40)
    ]
    terms = {
        term.match
        for part in parts
        for term in parse_query(part).terms
        if term.spellings[0] not in GENERAL_WORDS
    }
    holders = _holders(terms, texts)
    shared: Counter[int] = Counter()
    scores: dict[int, float] = {}
    for found in holders:
        for index in found:
            shared[index] += 1
            scores[index] = scores.get(index, 0) + math.log(1 + len(texts) / len(found))
    # One word in common is chance, unless the task has hardly any others.
    needed = 1 if len(terms) <= 2 else 2
    bearing = sorted((index for index in scores if shared[index] >= needed), key=lambda i: (-scores[i], i))
    return [index for index in bearing if scores[index] >= scores[bearing[0]] / 3]


def _holders(matches: set[str], texts: Sequence[str]) -> list[list[int]]:
    db = apsw.Connection(":memory:")
    try:
        with db:
            db.execute(f"""CREATE VIRTUAL TABLE t USING fts5(body, content='', tokenize="{TOKENIZER}")""")
            db.executemany("INSERT INTO t(rowid, body) VALUES (?, ?)", enumerate(map(indexed_text, texts)))
        return [[index for (index,) in db.execute("SELECT rowid FROM t(?)", (m,))] for m in sorted(matches)]
    finally:
        db.close()
