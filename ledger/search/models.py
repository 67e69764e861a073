"""The fitted models: logistic regressions over named signals.

`python -m tests.bench.fit` writes weights.json. A model uses the signals that it has a weight for, and a signal that
is absent counts as 0. Each model has a second set of weights, for when there are vectors.
"""

import json
import math
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Literal

Model = Literal["wanted", "wanted turn", "bearing", "alike", "updates"]
"""Each gives the chance that:

- wanted: a memory is what a query was after. A turn of a dialogue has weights of its own.
- bearing: a memory bears on a text that may have been no query at all, such as a prompt.
- alike: a memory repeats another, or makes it outdated.
- updates: the same, for a later memory that is already known to be the likest.
"""

Signals = dict[str, float]
WEIGHTS_FILE = Path(__file__).with_name("weights.json")


@cache
def load_weights() -> dict[str, dict[str, float]]:
    weights: dict[str, dict[str, float]] = json.loads(WEIGHTS_FILE.read_bytes())
    return weights


def name_weights(model: Model, signals: Mapping[str, float]) -> str:
    return f"{model}, with meaning" if "cosine" in signals else f"{model}, by words"


def log_odds(model: Model, signals: Mapping[str, float]) -> float:
    weights = load_weights()[name_weights(model, signals)]
    total = weights["bias"]
    for name, value in signals.items():
        total += weights.get(name, 0) * value
    return total


def to_chance(log_odds: float) -> float:
    return 1 / (1 + math.exp(min(-log_odds, 50)))


def chance(model: Model, signals: Mapping[str, float]) -> float:
    return to_chance(log_odds(model, signals))


def passes(model: Model, signals: Mapping[str, float]) -> bool:
    """Return whether the chance reaches the model's `least`, which was chosen for a set share of false alarms."""
    return chance(model, signals) >= load_weights()[name_weights(model, signals)]["least"]
