"""Decay and archival. Each is one event that names a rule and the logs' sizes, not a list of memories.

So the event stays small however many memories it affects. Time alone changes nothing until a decay runs, and no
week is charged twice, whichever machines run one. The weeks of an undone decay are due again at the next.
"""

from collections.abc import Callable
from functools import partial

from ledger.errors import InputError, run
from ledger.memory import ids
from ledger.memory.rating import status_event
from ledger.memory.replies import ArchiveReply, DecayReply, UndoDecayReply, with_warnings
from ledger.memory.store import Store
from ledger.proof.record import Json
from ledger.proof.times import format_time, now_ms
from ledger.search import queries
from ledger.search.filters import Filters
from ledger.search.style import RULE
from ledger.store.index.fitness import ARCHIVED_BELOW, BY_PERSON, FULL, WEEK_MS, MemoryState, decay_by
from ledger.store.index.snapshot import Snapshot, Writer
from ledger.store.snapshot import VerifiedRecord

DAY_MS = WEEK_MS // 7
_MAX_IDS = 100


def decay(store: Store, *, dry_run: bool, spare_rules: bool) -> DecayReply:
    """Decay the idle memories. They are counted before the lock is taken, and updated after it is released."""
    store.accesses.flush(0.1 if dry_run else 5)
    until = now_ms()
    if not dry_run:
        store.log.create()
    with store.index.read() as snapshot:
        decayed, archived, _ = queries.preview_decay(snapshot, until)
        spared = _find_rules(snapshot, partial(_would_decay_away, until)) if spare_rules else {}
        archived -= len(spared)
        reply: DecayReply = {"status": "ok", "dryRun": dry_run, "decayed": decayed, "archived": archived}
        event = {"op": "decay", "until": format_time(until), "logs": _log_sizes(snapshot)}
        with_warnings(snapshot, reply)
    if not dry_run:
        with store.index.write() as writer:
            if decayed:
                writer.append_all([event, *(status_event("restore", rule) for rule in spared.values())])
    return reply


def _find_rules(snapshot: Snapshot, would_go: Callable[[MemoryState], bool]) -> dict[int, VerifiedRecord]:
    """Return the rules of a person that a sweep would archive. Unless a person asked for it, they are restored."""
    states = queries.read_states(snapshot, queries.list_flagged(snapshot, RULE))
    wanted = {pos: state for pos, state in states.items() if state.is_active and state.disputed != BY_PERSON}
    return snapshot.verify(pos for pos, state in wanted.items() if not state.pinned and would_go(state))


def _would_decay_away(until: int, state: MemoryState) -> bool:
    return decay_by(state.fitness, max(until - state.idle_since, 0) // WEEK_MS) < ARCHIVED_BELOW


def decay_unattended(store: Store) -> None:
    """Decay, unless a machine has done so within a day. A clock that is far ahead does not postpone that."""
    with store.index.read() as snapshot:
        if not snapshot.own or queries.has_decay_near(snapshot, now_ms(), DAY_MS):
            return
        if warning := warn_of_mass_archival(snapshot):
            raise InputError(warning)
    decay(store, dry_run=False, spare_rules=True)


def warn_of_mass_archival(snapshot: Snapshot) -> str | None:
    """Return a warning if a decay would archive most active memories, as after months away or with a wrong clock."""
    now, active = now_ms(), queries.count(snapshot, Filters(active_only=True))
    if (lost := queries.preview_decay(snapshot, now)[2]) <= active / 2:
        return None
    return (
        f"Decay would archive {lost:,} of {active:,} active memories, so automatic decay is paused. The date here is "
        f"{format_time(now)[:10]}. If that is right and the user wants them archived, " + run("decay") + "."
    )


def warn_of_past_decay(snapshot: Snapshot) -> str | None:
    """Return a warning if a decay ran with a wrong clock, or left nothing active."""
    decays, step = queries.list_decays(snapshot), " To undo that, " + run("decay", "--undo") + "."
    if any(until > now_ms() + DAY_MS for _, until in decays):
        return (
            "Decay ran on a machine whose clock was ahead of this one's, and may have archived too much."
            + step
        )
    if (
        decays
        and queries.count(snapshot, Filters())
        and not queries.count(snapshot, Filters(active_only=True))
    ):
        return "Decay has run, and no memory is active." + step
    return None


def undo(store: Store) -> UndoDecayReply:
    """Undo every decay that charged for time that has not come yet, or else the latest one."""
    with store.index.write() as writer:
        before, decays = queries.count(writer, Filters(active_only=True)), queries.list_decays(writer)
        chosen = [ref for ref, until in decays if until > now_ms() + DAY_MS] or [ref for ref, _ in decays[:1]]
        for ref in chosen:
            writer.append({"op": "undo", "target": ref.members()})
    with store.index.read() as snapshot:
        restored = max(queries.count(snapshot, Filters(active_only=True)) - before, 0)
        return with_warnings(snapshot, UndoDecayReply(status="ok", undone=len(chosen), restored=restored))


def archive(store: Store, below: int, *, dry_run: bool, spare_rules: bool) -> ArchiveReply:
    """Archive the memories below this fitness."""
    store.accesses.flush(0.1 if dry_run else 1)
    with store.index.read() if dry_run else store.index.write() as snapshot:
        return _archive(snapshot, below, spare_rules)


def _archive(snapshot: Snapshot, below: int, spare_rules: bool) -> ArchiveReply:
    """This is a dry run unless the snapshot is a writer."""
    spared = _find_rules(snapshot, lambda state: state.fitness < below) if spare_rules else {}
    positions = [pos for pos in queries.unarchived_below(snapshot, below) if pos not in spared]
    if positions and isinstance(snapshot, Writer):
        sweep = {"op": "archive", "below": below, "logs": _log_sizes(snapshot)}
        snapshot.append_all([sweep, *(status_event("restore", rule) for rule in spared.values())])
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
