"""Compute a memory's state by replaying its events. Pure. Fitness is in whole millionths, rounded down."""

from collections.abc import Iterable
from enum import IntEnum
from typing import NamedTuple

FULL = 1_000_000
BOOST = 100_000
ARCHIVED_BELOW = 200_000
PROMOTED_FROM = 900_000
_MAX_COUNT = 2**53 - 1
WEEK_MS = 7 * 24 * 3600 * 1000
BY_AGENT, BY_PERSON = 1, 2
"""Who disputes a memory. An older `deprecate` does not say who wrote it, and counts as an agent's."""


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
    UNDO = 10
    PIN = 11
    UNPIN = 12
    ARCHIVE_ONE = 13
    RESTORE = 14
    CARRY_FITNESS = 15
    CARRY_ACCESSES = 16
    CARRY_REINFORCEMENTS = 17
    CLEAR = 18
    CARRY_DISPUTE = 19
    CARRY_BRIEFED = 20
    BRIEFED = 21
    """An access by a briefing."""


class FitnessEvent(NamedTuple):
    """One event's effect on a memory. These sort into replay order: by clock, then log, then index."""

    clock: int
    log: str
    event: int
    effect: int
    at: int
    value: int
    """A count, a fitness, who disputes, the other memory's hash prefix, the time to decay up to, or a threshold."""


class MemoryState(NamedTuple):
    fitness: int
    accesses: int
    reinforcements: int
    idle_since: int
    """The start of the idle time that has not been decayed yet."""
    archived: bool
    superseded_by: int | None
    """The hash prefix of the newer memory."""
    supersedes: bool
    """Whether it has ever replaced another."""
    pinned: bool = False
    cleared: bool = False
    """A person has said that what looks like a secret in it is none."""
    disputed: int = 0
    """`BY_AGENT` or `BY_PERSON` while its latest rating is a `deprecate`, and otherwise 0."""
    briefed: int = 0
    """How many of its accesses were briefings, which say nothing about its worth."""

    @property
    def is_active(self) -> bool:
        return not self.archived and self.superseded_by is None


def initial_state(decay_start: int) -> MemoryState:
    return MemoryState(FULL, 0, 0, decay_start, False, None, False)


def apply(state: MemoryState, event: FitnessEvent) -> MemoryState:
    fitness, accesses, reinforcements, idle_since, archived, superseded_by = state[:6]
    supersedes, pinned, cleared, disputed, briefed = state[6:]
    match event.effect:
        case Effect.ACCESS:
            accesses = min(accesses + event.value, _MAX_COUNT)
            idle_since = max(idle_since, event.at)
        case Effect.BRIEFED:
            accesses = min(accesses + event.value, _MAX_COUNT)
            briefed = min(briefed + event.value, _MAX_COUNT)
            idle_since = max(idle_since, event.at)
        case Effect.REINFORCE:
            fitness = max(min(fitness + BOOST, FULL), ARCHIVED_BELOW)
            reinforcements = min(reinforcements + 1, _MAX_COUNT)
            idle_since = max(idle_since, event.at)
            archived, superseded_by, disputed = False, None, 0
        case Effect.RESTORE:
            fitness, idle_since = max(fitness, ARCHIVED_BELOW), max(idle_since, event.at)
            archived, superseded_by, disputed = False, None, 0
        case Effect.PIN:
            fitness, archived, pinned = max(fitness, ARCHIVED_BELOW), False, True
            disputed = min(disputed, BY_AGENT)  # the person's last word is that it be shown
        case Effect.UNPIN:
            idle_since, pinned = max(idle_since, event.at) if pinned else idle_since, False
        case Effect.ARCHIVE_ONE:
            archived = True
        case Effect.CLEAR:
            cleared = True
        case Effect.CARRY_FITNESS:
            fitness = event.value
        case Effect.CARRY_ACCESSES:
            accesses = min(accesses + event.value, _MAX_COUNT)
        case Effect.CARRY_REINFORCEMENTS:
            reinforcements = min(reinforcements + event.value, _MAX_COUNT)
        case Effect.CARRY_DISPUTE:
            disputed = max(disputed, event.value)
        case Effect.CARRY_BRIEFED:
            briefed = min(briefed + event.value, _MAX_COUNT)
        case Effect.DEPRECATE:
            fitness, disputed = fitness // 2, max(disputed, event.value)
        case Effect.DECAY if not pinned:
            weeks = max(0, event.value - idle_since) // WEEK_MS
            idle_since += weeks * WEEK_MS
            fitness = decay_by(fitness, weeks)
        case Effect.ARCHIVE if not pinned:
            archived = archived or fitness < event.value
        case Effect.SUPERSEDED:
            superseded_by = event.value
        case Effect.SUPERSEDES if superseded_by == event.value:
            superseded_by = None  # two memories that replace each other must not both vanish
    archived = archived or fitness < ARCHIVED_BELOW
    supersedes = supersedes or event.effect == Effect.SUPERSEDES
    return MemoryState(
        fitness, accesses, reinforcements, idle_since, archived, superseded_by, supersedes, pinned, cleared,
        disputed, briefed,
    )  # fmt: skip


def decay_by(fitness: int, weeks: int) -> int:
    while weeks and fitness:
        fitness, weeks = fitness * 95 // 100, weeks - 1
    return fitness


def condense(sweeps: Iterable[FitnessEvent]) -> list[FitnessEvent]:
    """Reduce each run of consecutive decays to the one that reaches furthest, which has the same effect."""
    condensed: list[FitnessEvent] = []
    for event in sweeps:
        if condensed and condensed[-1].effect == event.effect == Effect.DECAY:
            condensed[-1] = max(condensed[-1], event, key=lambda decay: decay.value)
        else:
            condensed.append(event)
    return condensed
