"""Decay and archival. Each is one event that names a rule and the logs' sizes, not a list of memories.

So the event stays small however many memories it affects, and signs nothing read from an untrusted table.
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
_MAX_IDS = 100


def decay(snapshot: Snapshot) -> DecayReply:
    """Decay the idle memories. This is a dry run unless the snapshot is a writer."""
    until = now_ms()
    event = FitnessEvent(0, "", 0, Effect.DECAY, until, until)
    decayed = archived = 0
    for _, before in queries.idle_since(snapshot, until - WEEK_MS):
        decayed += 1
        archived += apply(before, event).archived and not before.archived
    if decayed and isinstance(snapshot, Writer):
        snapshot.append({"op": "decay", "until": format_time(until), "logs": _log_sizes(snapshot)})
    dry_run = not isinstance(snapshot, Writer)
    reply: DecayReply = {"status": "ok", "dryRun": dry_run, "decayed": decayed, "archived": archived}
    return with_warnings(snapshot, reply)


def decay_is_due(snapshot: Snapshot) -> bool:
    """Return whether no machine has run decay within a day. A clock that is far ahead does not postpone it."""
    return not queries.has_decay_near(snapshot, now_ms(), DAY_MS)


def archive(snapshot: Snapshot, below: int) -> ArchiveReply:
    """Archive the memories below this fitness. This is a dry run unless the snapshot is a writer."""
    positions = queries.unarchived_below(snapshot, below)
    if positions and isinstance(snapshot, Writer):
        snapshot.append({"op": "archive", "below": below, "logs": _log_sizes(snapshot)})
    named = snapshot.verify(positions[:_MAX_IDS])
    reply: ArchiveReply = {
        "status": "ok",
        "dryRun": not isinstance(snapshot, Writer),
        "threshold": below / FULL,
        "archived": len(positions),
        "ids": [ids.short_id(snapshot, memory) for _, memory in sorted(named.items()) if memory.is_memory],
    }
    return with_warnings(snapshot, reply)


def _log_sizes(snapshot: Snapshot) -> list[Json]:
    logs = sorted(snapshot.logs.values(), key=lambda log: log.origin)
    return [{"log": log.origin, "size": log.head.size} for log in logs]
