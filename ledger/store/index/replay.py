"""Recompute memory states from the indexed events."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache

import apsw

from ledger.store.index.fitness import Effect, FitnessEvent, MemoryState, apply, condense, initial_state
from ledger.store.index.schema import PREFIX_BYTES, STATE_COLUMNS
from ledger.store.tree import IN_LIST, INDEX_BITS, LOG_SPAN, in_list, log_of

_EVENT = "e.clock, o.origin, e.pos, t.effect, e.at, t.value"
_WITH_EVENT = f"CROSS JOIN events e ON e.pos = t.pos CROSS JOIN origins o ON o.no = e.pos >> {INDEX_BITS}"
_TOUCHES = f"all_memories m CROSS JOIN touches t ON t.target = m.pos AND t.prefix = substr(m.leaf, 1, {PREFIX_BYTES})"
NOT_UNDONE = (
    f"NOT EXISTS (SELECT 1 FROM touches u JOIN events USING (pos) WHERE u.target = e.pos AND u.effect = {Effect.UNDO:d}"
    f" AND u.prefix = substr(e.leaf, 1, {PREFIX_BYTES}))"
)
_FOLDED = STATE_COLUMNS.replace("superseded_by", "replaced_by")  # before `break_rings` has its say
_UPDATE = (
    f"UPDATE all_memories SET ({_FOLDED}) = ({', '.join('?' for _ in MemoryState._fields)}) WHERE pos = ?"
)


class Replay:
    def __init__(self, db: apsw.Connection) -> None:
        self._db = db
        rows = db.execute(f"SELECT t.bound, {_EVENT} FROM sweeps t {_WITH_EVENT} WHERE {NOT_UNDONE}")
        self._sweeps = sorted((FitnessEvent(*event), bound) for bound, *event in rows)
        self._bounds = sorted({bound for _, bound in self._sweeps})
        self._cache_key: tuple[int, int] | None = None
        self._cached_sweeps: list[FitnessEvent] = []
        self._condensed = cache(lambda first, end: condense(self._cached_sweeps[first:end]))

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
        sql = f"SELECT m.pos, {_EVENT} FROM {_TOUCHES} {_WITH_EVENT} WHERE m.pos {IN_LIST}"
        for target, *event in self._db.execute(sql, in_list(positions)):
            touches[target].append(FitnessEvent(*event))
        return touches

    def list_events(self, pos: int) -> list[FitnessEvent]:
        """Return every event that affects one memory, in replay order."""
        return sorted(self._read_touches([pos]).get(pos, []) + self._find_sweeps(pos))

    def update_states(self, positions: Sequence[int]) -> None:
        touches, changed = self._read_touches(positions), []
        sql = f"SELECT pos, decay_start, {_FOLDED} FROM all_memories WHERE pos {IN_LIST} AND key IS NULL"
        for pos, start, *stored in self._db.execute(sql, in_list(positions)):
            if list(state := self._fold(pos, start, touches.get(pos, []))) != stored:
                changed.append((*state, pos))
        self._db.executemany(_UPDATE, changed)

    def _fold(self, pos: int, decay_start: int, touches: list[FitnessEvent]) -> MemoryState:
        sweeps, state, done = self._find_sweeps(pos), initial_state(decay_start), 0
        for touch in sorted(touches):
            due = bisect(sweeps, touch)
            for sweep in self._condensed(done, due):
                state = apply(state, sweep)
            state, done = apply(state, touch), due
        for sweep in self._condensed(done, len(sweeps)):
            state = apply(state, sweep)
        return state


def apply_last(db: apsw.Connection, target: int, prefix: bytes, event: FitnessEvent) -> None:
    """Apply an event that comes after all others in replay order."""
    sql = f"SELECT {_FOLDED} FROM all_memories WHERE pos = ? AND key IS NULL AND substr(leaf, 1, {PREFIX_BYTES}) = ?"
    if stored := db.execute(sql, (target, prefix)).get:
        db.execute(_UPDATE, (*apply(MemoryState(*stored), event), target))


def break_rings(db: apsw.Connection, changed: Iterable[int]) -> None:
    """Keep one memory current wherever replacements form a ring, as they can when machines act apart.

    The survivor is the newer end of the ring's last event, so it is the same on every machine.
    """
    former = db.execute("UPDATE all_memories SET survivor = 0 WHERE survivor RETURNING pos")
    successor = (
        f"SELECT {_EVENT}, n.target FROM {_TOUCHES} AND t.effect = {Effect.SUPERSEDED:d} AND t.value = m.replaced_by"
        f" {_WITH_EVENT} CROSS JOIN touches n ON n.pos = t.pos AND n.effect = {Effect.SUPERSEDES:d}"
        " WHERE m.pos = ? ORDER BY 1 DESC, 2 DESC, 3 DESC LIMIT 1"
    )
    # An erased memory has no state, but still links the others.
    successor_of_erased = (
        f"SELECT {_EVENT}, n.target FROM touches t {_WITH_EVENT} LEFT JOIN touches n ON n.pos = t.pos"
        f" AND n.effect = {Effect.SUPERSEDES:d} WHERE t.target = ?1 AND t.effect IN ({Effect.SUPERSEDED:d},"
        f" {Effect.REINFORCE:d}, {Effect.RESTORE:d}) AND NOT EXISTS (SELECT 1 FROM all_memories WHERE pos = ?1)"
        " ORDER BY 1 DESC, 2 DESC, 3 DESC LIMIT 1"
    )
    seen: set[int] = set()
    for pos in [*(pos for (pos,) in former), *changed]:
        path = {}
        while pos not in seen:
            seen.add(pos)
            link = db.execute(successor, (pos,)).get or db.execute(successor_of_erased, (pos,)).get
            if link and link[-1] is not None:
                path[pos], pos = link, link[-1]
        if pos in path:
            ring = list(path.values())[list(path).index(pos) :]
            db.execute("UPDATE all_memories SET survivor = 1 WHERE pos = ?", (max(ring)[-1],))
