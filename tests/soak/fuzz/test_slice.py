"""A short seeded run of every fuzz target, without atheris."""

import importlib
import random

import pytest

from tests.soak.fuzz.__main__ import TARGETS

ROUNDS = 100
AWKWARD = [
    b"\0",
    b"\xff",
    b"\n",
    b"\r\n",
    b'"',
    b"\\",
    b"\\ud800",
    b"[",
    b"{",
    b"}",
    b",",
    b"-0",
    b"1e9",
    b"null",
]


def mutate(data, rng):
    for _ in range(rng.choice([1, 1, 2, 5])):
        start = rng.randrange(len(data) + 1)
        end = start + rng.choice([0, 1, 1, 8, 200])
        patch = rng.choice([b"", rng.randbytes(1), rng.choice(AWKWARD), data[start:end] * 2])
        data = data[:start] + patch + data[end:]
    return data


@pytest.mark.parametrize("name", TARGETS)
def test_seeds_and_changes_of_them(name):
    target, rng = importlib.import_module(f"tests.soak.fuzz.{name}"), random.Random(name)
    seeds = target.seeds()
    assert seeds
    rounds = getattr(target, "ROUNDS", ROUNDS)
    for data in [b"", *seeds, *(mutate(rng.choice(seeds), rng) for _ in range(rounds))]:
        target.check(data)
