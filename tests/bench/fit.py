"""Fit the models of `ledger.search.models`, and write their weights: `python -m tests.bench.fit FOLDER`.

FOLDER has other people's sets: public/conflicts, public/bugs and locomo, and also coding. docs/performance.md says
where they are from. The signals are those of the real search, in real stores. A few depend on the weights, so run it
twice after a change. `fixtures/recall/coding-held-out` is never fitted on.
"""

import json
import sys
from collections import defaultdict
from functools import cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np

from ledger.memory.unasked import MAX_SHOWN
from ledger.proof.times import time_ms
from ledger.search import embedding, lookalikes, models
from ledger.search.filters import Filters
from ledger.search.ranking import Search, model_for, rank
from ledger.search.signals import read_bearing
from tests.bench.sets import OWN, holding, make_restated, read_conversation, read_set, split_projects
from tests.insides import spaces_of

_WORDS = ["words, share of the best", "words, above rivals", "length"]
_EVERYDAY = ["words, share of the best, if all are everyday"]
_ORDER = ["has a later twin", "has an earlier twin", "may update the best"]
_COSINES = ["cosine, below the best", "cosine, above rivals"]
SIGNALS = {
    # By words, and what meaning adds.
    "wanted": (_WORDS + _EVERYDAY + _ORDER, [*_COSINES, "words, near the best"]),
    "wanted turn": (_WORDS, _COSINES),
    "bearing": (
        ["words, above rivals", "share of the query", "telling words"],
        ["cosine, above rivals"],
    ),
    "alike": (["overlap"], ["cosine", "cosine, above rivals"]),
    "updates": (
        ["overlap", "overlap, above rivals", "shared tags", "announces a change"],
        ["cosine, above rivals"],
    ),
}
FALSE_ALARMS = {"bearing": 0.07, "alike": 0.15}
"""In the coding sets, the share of prompts with no answer, and of memories with no predecessor, that
a model's `least` lets through."""
IMPORTANCE = {"notes": 1, "chains": 0.5, "conflicts": 1, "bugs": 2, "languages": 0.3}
"""A coding set has 0.5, since it counts once with cues and once without."""
SMALL_STORES = {2: 6, 8: 4, 30: 2}
"""How many stores of each size are sampled from a set, so that scores hold in a new store too."""
RIDGE = 0.1


class Case(NamedTuple):
    """The candidates for one question, or for one new memory."""

    source: str
    signals: list[dict[str, float]]
    labels: list[bool]
    has_answer: bool
    is_small: bool


def read_sets(folder):
    sets = [read_set(OWN / name) for name in ("coding", "coding-hard", "notes", "chains")]
    sets += split_projects(read_set(OWN / "languages"))
    sets += [make_restated(), read_set(folder / "coding", "coding-easy")]
    sets += [read_set(folder / "public" / name) for name in ("conflicts", "bugs")]
    return sets + [read_conversation(file) for file in sorted((folder / "locomo").glob("*-memories.jsonl"))]


def collect(sets):
    """Return the cases for each set of weights."""
    cases = defaultdict(list)
    # Each of many stores would load the model, and embed the same texts.
    with (
        mock.patch.object(embedding.Model, "embed", cache(embedding.Model.embed)),
        mock.patch.object(embedding, "Model", cache(embedding.Model)),
    ):
        for number, whole in enumerate(sets):
            for each in [whole, whole.without_cues()] if whole.has_cues else [whole]:
                _collect_store(each, cases, is_small=False)
                for size, count in SMALL_STORES.items() if _is_sampled(each) else ():
                    for seed in range(1 if each.name == "languages" else count):
                        _collect_store(each.sample(size, 100 * number + seed), cases, is_small=True)
    return cases


def _is_sampled(set):
    return set.name != "bugs" and not set.name.startswith("locomo")


def _collect_store(set, cases, *, is_small):
    def add(model, rows, has_answer):
        by_weights = defaultdict(list)
        for signals, label in rows:
            by_weights[models.name_weights(model, signals)].append((signals, label))
        for name, found in by_weights.items():
            cases[name].append(Case(set.name, *map(list, zip(*found, strict=True)), has_answer, is_small))

    with holding(set.memories) as (ledger, keys):
        for with_meaning in (False, True):
            if with_meaning:
                ledger.enable_semantic()
            spaces = spaces_of(ledger)
            with spaces.read() as view:
                memories = view.verify(pos for pos, _ in view.in_order(Filters()))
                key_at = {pos: keys[memory.data["id"]] for pos, memory in memories.items()}
                embedder = spaces.find_embedder()
                for question in set.questions:
                    _collect_question(view, embedder, set, question, key_at, add)
                if set.name.startswith(("coding", "languages")):
                    _collect_pairs(view, embedder, set, memories, key_at, add)


def _collect_question(view, embedder, set, question, key_at, add):
    project, has_answer = question["project"], bool(question["relevant"])
    filters = Filters(active_only=True, scope=project).resolve(*view.spaces)
    hits = islice(rank(view, Search(question["query"], filters, project, embedder)).hits, 40)
    rows = [(hit.candidate, key_at[hit.pos] in question["relevant"]) for hit in hits if hit.candidate]
    for model in ("wanted", "wanted turn"):
        add(model, [(each.signals, label) for each, label in rows if model_for(each) == model], has_answer)
    is_shown = any(label for _, label in rows[:MAX_SHOWN])
    if rows and (is_shown or not has_answer) and set.name.startswith(("coding", "languages")):
        add("bearing", [(read_bearing(rows[0][0]), is_shown)], has_answer)


def _collect_pairs(view, embedder, set, memories, key_at, add):
    predecessors = {each["key"]: each.get("updates") or each.get("duplicates") for each in set.memories}
    for pos, memory in memories.items():
        key, at = key_at[pos], time_ms(memory.data["createdAt"])
        earlier = lookalikes.compare(view, memory, embedder, Filters(not_after=at))
        rows = [(each.signals, key_at[each.row.pos] == predecessors[key]) for each in earlier]
        add("alike", rows, predecessors[key] in key_at.values())
        later = lookalikes.compare(view, memory, embedder, Filters(), later=True)
        add("updates", [(each.signals, predecessors[key_at[each.row.pos]] == key) for each in later], True)


def fit(cases, without=None):
    """Return the weights that fit the cases of every set but one."""
    weights = {}
    for model, (by_words, with_meaning) in SIGNALS.items():
        for name, signals in (
            (f"{model}, by words", by_words),
            (f"{model}, with meaning", by_words + with_meaning),
        ):
            used = [case for case in cases[name] if case.source != without]
            weights[name] = _fit_one(used, signals, FALSE_ALARMS.get(model))
    return weights


def _fit_one(cases, names, false_alarms):
    def to_matrix(case):
        return np.array([[1, *(signals.get(name, 0) for name in names)] for signals in case.signals])

    matrices = [to_matrix(case) for case in cases]
    labels = np.concatenate([case.labels for case in cases])
    importance = np.concatenate([[IMPORTANCE.get(case.source, 0.5)] * len(case.labels) for case in cases])
    fitted = _solve(np.concatenate(matrices), labels, importance)
    weights = dict(zip(["bias", *names], fitted.round(3).tolist(), strict=True))
    if false_alarms:
        worst = [
            (matrix @ fitted).max()
            for case, matrix in zip(cases, matrices, strict=True)
            if case.source.startswith("coding") and not case.has_answer and not case.is_small
        ]
        weights["least"] = round(models.to_chance(np.quantile(worst, 1 - false_alarms)), 3)
    return weights


def _solve(matrix, labels, importance):
    """Logistic regression with a ridge penalty, by Newton's method."""
    weights, ridge = np.zeros(matrix.shape[1]), RIDGE * np.eye(matrix.shape[1])
    for _ in range(15):
        chances = 1 / (1 + np.exp(-matrix @ weights))
        gradient = matrix.T @ (importance * (labels - chances)) - ridge @ weights
        hessian = (matrix.T * (importance * chances * (1 - chances))) @ matrix + ridge
        weights += np.linalg.solve(hessian, gradient)
    return weights


if __name__ == "__main__":
    fitted = fit(collect(read_sets(Path(sys.argv[1]))))
    models.WEIGHTS_FILE.write_text(json.dumps(fitted, indent=2) + "\n", encoding="utf-8")
