"""Decay and archival. Each is one event that names a rule and the sizes of the logs in view, not a list of memories.

So the event stays small however many memories it reaches, and says nothing that was read from a projection.
"""

from collections.abc import Iterator

from ledger.format.record import Json
from ledger.format.times import format_time, now_ms
from ledger.index.fitness import FULL, WEEK_MS, Effect, Standing, Step, apply
from ledger.index.schema import STANDING
from ledger.memory import ids as handles
from ledger.memory.replies import ArchiveReply, DecayReply, warned
from ledger.store.snapshot import View
from ledger.store.writer import Writer

DAY_MS = WEEK_MS // 7
_NAMED = 100


def decay(view: View) -> DecayReply:
    """A dry run, unless the view is a writer."""
    until = now_ms()
    step = Step(0, "", 0, Effect.DECAY, until, until)
    decayed = archived = 0
    for _, before in _standings(view, f"m.fitness > 0 AND m.idle_since <= {until - WEEK_MS}"):
        decayed += 1
        archived += apply(before, step).archived and not before.archived
    if decayed and isinstance(view, Writer):
        view.append({"op": "decay", "until": format_time(until), "logs": _sizes(view)})
    reply: DecayReply = {
        "status": "ok",
        "dryRun": not isinstance(view, Writer),
        "decayed": decayed,
        "archived": archived,
    }
    return warned(view, reply)


def decay_is_due(view: View) -> bool:
    """Whether a day has passed since any machine in view last ran it. A clock that is ahead does not put it off."""
    recent = "SELECT 1 FROM events WHERE op = 'decay' AND op <> 'access' AND abs(at - ?) < ? LIMIT 1"
    return not view.db.execute(recent, (now_ms(), DAY_MS)).get


def archive(view: View, below: int) -> ArchiveReply:
    """A dry run, unless the view is a writer."""
    positions = [pos for pos, _ in _standings(view, f"NOT m.archived AND m.fitness < {below:d}")]
    if positions and isinstance(view, Writer):
        view.append({"op": "archive", "below": below, "logs": _sizes(view)})
    named = view.check(positions[:_NAMED])
    reply: ArchiveReply = {
        "status": "ok",
        "dryRun": not isinstance(view, Writer),
        "threshold": below / FULL,
        "archived": len(positions),
        "ids": [handles.name(view, memory) for _, memory in sorted(named.items()) if memory.is_memory],
    }
    return warned(view, reply)


def _standings(view: View, condition: str) -> Iterator[tuple[int, Standing]]:
    for pos, *standing in view.rows(f"SELECT m.pos, {STANDING} FROM memories m WHERE {condition}"):
        yield pos, Standing(*standing)


def _sizes(view: View) -> list[Json]:
    return [
        {"log": log.origin, "size": log.head.size}
        for log in sorted(view.logs.values(), key=lambda log: log.origin)
    ]
