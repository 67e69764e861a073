"""Works out memories' standing afresh from the events in view."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from ledger.index.fitness import FitnessEvent, MemoryState, apply, condense, initial_state
from ledger.index.schema import STATE_COLUMNS
from ledger.store.snapshot import Snapshot
from ledger.store.tree import IN_LIST, LOG_SPAN, in_list, log_of

_STEP = "CAST(e.clock AS INTEGER), e.pos, CAST(t.effect AS INTEGER), CAST(e.at AS INTEGER), CAST(t.value AS INTEGER)"
_WHOLE = "e.clock + e.at + t.effect + t.value NOT NULL"
_BATCH = 2000


class Replayed(NamedTuple):
    pos: int
    stored: MemoryState
    derived: MemoryState


class Replay:
    def __init__(self, snapshot: Snapshot) -> None:
        self._db = snapshot.db
        self._origins = {no: log.origin for no, log in snapshot.logs.items()}
        rows = self._db.execute(
            f"SELECT CAST(t.bound AS INTEGER), {_STEP} FROM sweeps t JOIN events e USING (pos) WHERE {_WHOLE}"
        )
        self._sweeps = sorted((step, bound) for bound, *row in rows if bound and (step := self._step(*row)))
        self._bounds = sorted({bound for _, bound in self._sweeps})
        self._reach: tuple[int, int] | None = None
        self._reaching: list[FitnessEvent] = []
        self._run = cache(lambda first, end: condense(self._reaching[first:end]))

    def _step(self, clock: int, pos: int, effect: int, at: int, value: int) -> FitnessEvent | None:
        origin = self._origins.get(log_of(pos))
        return FitnessEvent(clock, origin, pos, effect, at, value) if origin else None

    def _sweeps_over(self, pos: int) -> list[FitnessEvent]:
        """Neighbouring memories are reached by the same sweeps, so the answer is kept for the next."""
        reach = log_of(pos), bisect(self._bounds, pos)
        if reach != self._reach:
            self._reach, last = reach, pos | (LOG_SPAN - 1)
            self._reaching = [step for step, bound in self._sweeps if pos < bound <= last]
            self._run.cache_clear()
        return self._reaching

    def _touches(self, positions: Sequence[int]) -> dict[int, list[FitnessEvent]]:
        touches = defaultdict(list)
        for target, *row in self._db.execute(
            f"SELECT m.pos, {_STEP} FROM memories m CROSS JOIN touches t ON t.target = m.pos AND t.mark = m.mark"
            f" CROSS JOIN events e ON e.pos = t.pos WHERE m.pos {IN_LIST} AND {_WHOLE}",
            in_list(positions),
        ):
            if step := self._step(*row):
                touches[target].append(step)
        return touches

    def steps(self, pos: int) -> list[FitnessEvent]:
        """Every event that reaches one memory, in the order of the fold."""
        return sorted(self._touches([pos]).get(pos, []) + self._sweeps_over(pos))

    def replay_states(self, positions: Sequence[int]) -> list[Replayed]:
        touches = self._touches(positions)
        rows = self._db.execute(
            f"SELECT m.pos, CAST(ifnull(m.born, 0) AS INTEGER), {STATE_COLUMNS} FROM memories m WHERE m.pos {IN_LIST}",
            in_list(positions),
        )
        return [
            Replayed(pos, MemoryState(*stored), self._fold(pos, born, touches.get(pos, [])))
            for pos, born, *stored in rows
        ]

    def _fold(self, pos: int, born: int, touches: list[FitnessEvent]) -> MemoryState:
        sweeps, state, done = self._sweeps_over(pos), initial_state(born), 0
        for touch in (*sorted(touches), None):
            due = bisect(sweeps, touch) if touch else len(sweeps)
            for step in self._run(done, due):
                state = apply(state, step)
            state, done = apply(state, touch) if touch else state, due
        return state

    def everything(self) -> Iterator[list[Replayed]]:
        last = -1
        more = f"SELECT pos FROM memories WHERE pos > ? ORDER BY pos LIMIT {_BATCH}"
        while (positions := [pos for (pos,) in self._db.execute(more, (last,))]) and max(positions) > last:
            yield self.replay_states(positions)
            last = max(positions)
