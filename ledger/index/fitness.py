"""A memory's standing, as a fold over the events that reach it. Pure, and in whole millionths rounded down."""

from collections.abc import Iterable
from enum import IntEnum
from typing import NamedTuple

FULL = 1_000_000
BOOST = 100_000
ARCHIVED_BELOW = 200_000
PROMOTED_FROM = 900_000
_MOST = 2**53 - 1
WEEK_MS = 7 * 24 * 3600 * 1000


class Effect(IntEnum):
    """What an event does to one memory. The numbers are stored."""

    ACCESS = 1
    REINFORCE = 2
    DEPRECATE = 3
    SUPERSEDED = 4
    SUPERSEDES = 5
    RELATED_TO = 6
    RELATED_FROM = 7
    DECAY = 8
    ARCHIVE = 9


class FitnessEvent(NamedTuple):
    """Steps sort into the order of the fold: by clock, then log, then index."""

    clock: int
    log: str
    event: int
    effect: int
    at: int
    value: int
    """A count of accesses, the other memory's mark, the time charged up to, or the fitness to archive below."""


class MemoryState(NamedTuple):
    fitness: int
    accesses: int
    reinforcements: int
    idle_since: int
    """The start of the first week that is neither used nor charged."""
    archived: bool
    superseded_by: int | None
    """The mark of the newer memory."""


def initial_state(born: int) -> MemoryState:
    return MemoryState(FULL, 0, 0, born, False, None)


def fold(born: int, steps: Iterable[FitnessEvent]) -> MemoryState:
    state = initial_state(born)
    for step in steps:
        state = apply(state, step)
    return state


def apply(state: MemoryState, step: FitnessEvent) -> MemoryState:
    fitness, accesses, reinforcements, idle_since, archived, superseded_by = state
    match step.effect:
        case Effect.ACCESS:
            accesses = min(accesses + step.value, _MOST)
            idle_since = max(idle_since, step.at)
        case Effect.REINFORCE:
            fitness = max(min(fitness + BOOST, FULL), ARCHIVED_BELOW)
            reinforcements = min(reinforcements + 1, _MOST)
            idle_since = max(idle_since, step.at)
            archived, superseded_by = False, None
        case Effect.DEPRECATE:
            fitness //= 2
        case Effect.DECAY:
            weeks = max(0, step.value - idle_since) // WEEK_MS
            idle_since += weeks * WEEK_MS
            while weeks and fitness:
                fitness, weeks = fitness * 95 // 100, weeks - 1
        case Effect.ARCHIVE:
            archived = archived or fitness < step.value
        case Effect.SUPERSEDED:
            superseded_by = step.value
        case Effect.SUPERSEDES if superseded_by == step.value:
            superseded_by = None  # two memories that replace each other must not both vanish
    return MemoryState(
        fitness, accesses, reinforcements, idle_since, archived or fitness < ARCHIVED_BELOW, superseded_by
    )


def condense(sweeps: Iterable[FitnessEvent]) -> list[FitnessEvent]:
    """Of decays that follow one another, only the one that reaches furthest makes a difference."""
    kept: list[FitnessEvent] = []
    for step in sweeps:
        if kept and kept[-1].effect == step.effect == Effect.DECAY:
            kept[-1] = max(kept[-1], step, key=lambda decay: decay.value)
        else:
            kept.append(step)
    return kept
