"""Decay and archival. Each is one event that names a rule and the sizes of the logs in view, not a list of memories.

So the event stays small however many memories it reaches, and says nothing that was read from a projection.
"""

from ledger.format.record import Json
from ledger.format.times import format_time, now_ms
from ledger.index import queries
from ledger.index.fitness import FULL, WEEK_MS, Effect, FitnessEvent, apply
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
    for _, before in queries.idle_since(snapshot, until - WEEK_MS):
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
    return not queries.has_decay_near(snapshot, now_ms(), DAY_MS)


def archive(snapshot: Snapshot, below: int) -> ArchiveReply:
    """A dry run, unless the view is a writer."""
    positions = queries.unarchived_below(snapshot, below)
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


def _sizes(snapshot: Snapshot) -> list[Json]:
    return [
        {"log": log.origin, "size": log.head.size}
        for log in sorted(snapshot.logs.values(), key=lambda log: log.origin)
    ]
