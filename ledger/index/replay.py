"""Recompute memory states from the events in a snapshot."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from ledger.index.fitness import FitnessEvent, MemoryState, apply, condense, initial_state
from ledger.index.schema import STATE_COLUMNS
from ledger.store.snapshot import Snapshot
from ledger.store.tree import IN_LIST, LOG_SPAN, in_list, log_of

_EVENT = "CAST(e.clock AS INTEGER), e.pos, CAST(t.effect AS INTEGER), CAST(e.at AS INTEGER), CAST(t.value AS INTEGER)"
_COMPLETE = "e.clock + e.at + t.effect + t.value NOT NULL"


class Replayed(NamedTuple):
    pos: int
    stored: MemoryState
    derived: MemoryState


class Replay:
    def __init__(self, snapshot: Snapshot) -> None:
        self._db = snapshot.db
        self._origins = {no: log.origin for no, log in snapshot.logs.items()}
        sql = f"SELECT CAST(t.bound AS INTEGER), {_EVENT} FROM sweeps t JOIN events e USING (pos)"
        rows = self._db.execute(f"{sql} WHERE {_COMPLETE}")
        sweeps = ((self._to_event(*row), bound) for bound, *row in rows if bound)
        self._sweeps = sorted((event, bound) for event, bound in sweeps if event)
        self._bounds = sorted({bound for _, bound in self._sweeps})
        self._cache_key: tuple[int, int] | None = None
        self._cached_sweeps: list[FitnessEvent] = []
        self._condensed = cache(lambda first, end: condense(self._cached_sweeps[first:end]))

    def _to_event(self, clock: int, pos: int, effect: int, at: int, value: int) -> FitnessEvent | None:
        origin = self._origins.get(log_of(pos))
        return FitnessEvent(clock, origin, pos, effect, at, value) if origin else None

    def _find_sweeps(self, pos: int) -> list[FitnessEvent]:
        """Return the sweeps that affect a memory. Neighbours share them, so the last result is cached."""
        key = log_of(pos), bisect(self._bounds, pos)
        if key != self._cache_key:
            self._cache_key, last = key, pos | (LOG_SPAN - 1)
            self._cached_sweeps = [event for event, bound in self._sweeps if pos < bound <= last]
            self._condensed.cache_clear()
        return self._cached_sweeps

    def _read_touches(self, positions: Sequence[int]) -> dict[int, list[FitnessEvent]]:
        touches = defaultdict(list)
        for target, *row in self._db.execute(
            f"SELECT m.pos, {_EVENT} FROM memories m CROSS JOIN touches t ON t.target = m.pos AND t.mark = m.mark"
            f" CROSS JOIN events e ON e.pos = t.pos WHERE m.pos {IN_LIST} AND {_COMPLETE}",
            in_list(positions),
        ):
            if event := self._to_event(*row):
                touches[target].append(event)
        return touches

    def list_events(self, pos: int) -> list[FitnessEvent]:
        """Return every event that affects one memory, in replay order."""
        return sorted(self._read_touches([pos]).get(pos, []) + self._find_sweeps(pos))

    def replay_states(self, positions: Sequence[int]) -> list[Replayed]:
        touches = self._read_touches(positions)
        sql = f"SELECT m.pos, CAST(ifnull(m.born, 0) AS INTEGER), {STATE_COLUMNS} FROM memories m"
        rows = self._db.execute(f"{sql} WHERE m.pos {IN_LIST}", in_list(positions))
        return [
            Replayed(pos, MemoryState(*stored), self._fold(pos, start, touches.get(pos, [])))
            for pos, start, *stored in rows
        ]

    def _fold(self, pos: int, decay_start: int, touches: list[FitnessEvent]) -> MemoryState:
        sweeps, state, done = self._find_sweeps(pos), initial_state(decay_start), 0
        for touch in (*sorted(touches), None):
            due = bisect(sweeps, touch) if touch else len(sweeps)
            for event in self._condensed(done, due):
                state = apply(state, event)
            state, done = apply(state, touch) if touch else state, due
        return state
