"""Decay and archival. Each is one event that names a rule and the sizes of the logs in view, not a list of memories.

So the event stays small however many memories it reaches, and says nothing that was read from a projection.
"""

from collections.abc import Iterator

from ledger.format.record import Json
from ledger.format.times import format_time, now_ms
from ledger.index.fitness import FULL, WEEK_MS, Effect, FitnessEvent, MemoryState, apply
from ledger.index.schema import STATE_COLUMNS
from ledger.memory import ids
from ledger.memory.replies import ArchiveReply, DecayReply, with_warnings
from ledger.store.snapshot import Snapshot
from ledger.store.writer import Writer

DAY_MS = WEEK_MS // 7
_NAMED = 100


def decay(snapshot: Snapshot) -> DecayReply:
    """A dry run, unless the view is a writer."""
    until = now_ms()
    step = FitnessEvent(0, "", 0, Effect.DECAY, until, until)
    decayed = archived = 0
    for _, before in _standings(snapshot, f"m.fitness > 0 AND m.idle_since <= {until - WEEK_MS}"):
        decayed += 1
        archived += apply(before, step).archived and not before.archived
    if decayed and isinstance(snapshot, Writer):
        snapshot.append({"op": "decay", "until": format_time(until), "logs": _sizes(snapshot)})
    reply: DecayReply = {
        "status": "ok",
        "dryRun": not isinstance(snapshot, Writer),
        "decayed": decayed,
        "archived": archived,
    }
    return with_warnings(snapshot, reply)


def decay_is_due(snapshot: Snapshot) -> bool:
    """Whether a day has passed since any machine in view last ran it. A clock that is ahead does not put it off."""
    recent = "SELECT 1 FROM events WHERE op = 'decay' AND op <> 'access' AND abs(at - ?) < ? LIMIT 1"
    return not snapshot.db.execute(recent, (now_ms(), DAY_MS)).get


def archive(snapshot: Snapshot, below: int) -> ArchiveReply:
    """A dry run, unless the view is a writer."""
    positions = [pos for pos, _ in _standings(snapshot, f"NOT m.archived AND m.fitness < {below:d}")]
    if positions and isinstance(snapshot, Writer):
        snapshot.append({"op": "archive", "below": below, "logs": _sizes(snapshot)})
    named = snapshot.verify(positions[:_NAMED])
    reply: ArchiveReply = {
        "status": "ok",
        "dryRun": not isinstance(snapshot, Writer),
        "threshold": below / FULL,
        "archived": len(positions),
        "ids": [ids.short_id(snapshot, memory) for _, memory in sorted(named.items()) if memory.is_memory],
    }
    return with_warnings(snapshot, reply)


def _standings(snapshot: Snapshot, condition: str) -> Iterator[tuple[int, MemoryState]]:
    for pos, *state in snapshot.rows(f"SELECT m.pos, {STATE_COLUMNS} FROM memories m WHERE {condition}"):
        yield pos, MemoryState(*state)


def _sizes(snapshot: Snapshot) -> list[Json]:
    return [
        {"log": log.origin, "size": log.head.size}
        for log in sorted(snapshot.logs.values(), key=lambda log: log.origin)
    ]
