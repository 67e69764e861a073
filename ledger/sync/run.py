"""`sync`: import and export through a remote that every machine can reach, and record how that went."""

import json
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Literal, NamedTuple, NotRequired, TypedDict

from ledger.errors import InputError, MemsealError, run, sentences
from ledger.memory.store import Store
from ledger.proof.text import quoted
from ledger.proof.times import format_time, now_ms
from ledger.sync import changes, leftovers
from ledger.sync.attachment import render_commands, suggest_team, team_flag, update_attachment
from ledger.sync.joins import Waiting, describe_request, list_waiting
from ledger.sync.membership.signers import has_membership
from ledger.sync.remotes.base import is_bucket, normalize_location
from ledger.sync.remotes.names import Listing
from ledger.sync.replication.trust import SignerEntry, list_signers
from ledger.sync.round import open_round, run_round
from ledger.sync.start import note_filled, use_location
from ledger.sync.state import MAX_LISTED, Round, Stage, name_some
from ledger.system.files import write_atomically
from ledger.system.locks import FileLock
from ledger.system.progress import Progress, no_progress

_OUTCOME = "sync-outcome.json"


class SyncReply(TypedDict):
    status: Literal["synced", "unchanged", "failed"]
    """`failed`: there are `problems`, though everything else was done."""
    location: str
    first: bool
    """The space is new to the location. From now on the whole store is shared through it."""
    encrypted: Literal[True]
    held: bool
    """Nothing was exchanged, since there may be a later roster that this machine cannot read."""
    received: int
    sent: int
    """Both count records, including events."""
    restored: int
    """How many of the received records were altered or missing here."""
    filesRead: int
    filesWritten: int
    filesRemoved: int
    signers: list[SignerEntry]
    """The trusted signers that have a folder there."""
    waiting: list[Waiting]
    """The user's own machines that wait for approval."""
    strays: list[str]
    plainFiles: list[str]
    """What plain sync has left at the location."""
    changes: list[str]
    """Who has joined or left, and teammates' changes to pinned memories, since a person last synced."""
    problems: list[str]
    warnings: list[str]
    space: NotRequired[str]
    spaces: NotRequired[list["SyncReply"]]
    """With teams, each space's own reply, under its name as `space`. The counts above are then their sums."""


class SyncStatus(TypedDict):
    location: str
    status: Literal["pending", "ok", "failed"]
    lastSync: str | None
    """When a round last completed."""
    waiting: list[Waiting]
    problems: list[str]
    warnings: list[str]
    plainFiles: list[str]
    changes: list[str]
    """What background rounds have found, and the next `sync` reports."""
    next: list[str]
    encrypted: bool
    """False for a store that synced in plain text, and has stopped."""


class _Outcome(NamedTuple):
    """What is saved of the last round."""

    location: str
    status: Literal["pending", "ok", "failed"] = "pending"
    lastSync: str | None = None
    problems: Sequence[str] = ()
    warnings: Sequence[str] = ()
    plainFiles: Sequence[str] | None = None
    """None until a round of this release has listed the location."""


def sync(
    store: Store,
    location: str | None,
    progress: Progress = no_progress,
    prepare: Callable[[Round], None] | None = None,
) -> SyncReply:
    """Run one round for a person. A new location is saved once it has been reached. `prepare` may found a space."""
    chosen = require_location(store) if location is None else normalize_location(location, store.log.paths)
    if prepare is None:
        require_membership(store, chosen)
    with syncing(store):
        reply = sync_locked(store, chosen, progress, prepare)
        reply["changes"] = changes.take_changes(store)
    return reply


def sync_in_background(store: Store) -> None:
    """Run one round, unless another process is already syncing."""
    with store.log.translate_errors(), sync_lock(store).if_free() as free:
        if free and store.log.path.exists() and has_membership(store) and (location := _location(store)):
            sync_locked(store, location, in_background=True)


def sync_off(store: Store) -> None:
    """Turn sync off after any round in progress. The remote keeps its files."""
    with syncing(store):
        if (location := _location(store)) and _load_outcome(store, location).plainFiles != []:
            leftovers.watch_location(store, location)
        store.log.keys.change(lambda state: state.without("sync"))
        (store.log.keys.folder / _OUTCOME).unlink(missing_ok=True)


def sync_status(store: Store) -> SyncStatus:
    """Return the outcome of the last round. It never contacts a bucket."""
    location, is_stopped = _location(store) or "", not has_membership(store)
    outcome = _load_outcome(store, location)
    if outcome.plainFiles is None or is_stopped:
        outcome = _add_leftovers(store, outcome)
    waiting = list_waiting(store)
    lead = "" if is_stopped else "Sync is failing. "
    failures = [lead + problem for problem in outcome.problems]
    return SyncStatus(
        location=location,
        status=outcome.status,
        lastSync=outcome.lastSync,
        waiting=waiting,
        problems=list(outcome.problems),
        warnings=list(outcome.warnings),
        plainFiles=list(outcome.plainFiles or ()),
        changes=changes.list_changes(store),
        next=[*failures, *map(describe_request, waiting), *outcome.warnings],
        encrypted=not is_stopped,
    )


def _add_leftovers(store: Store, outcome: _Outcome) -> _Outcome:
    """Bring an earlier release's outcome up to date with what plain sync has left."""
    location = outcome.location
    listing = Listing() if is_bucket(location) else leftovers.look_at(store, location)
    outcome = outcome._replace(plainFiles=_name_plain_files(listing))
    if not has_membership(store):
        steps = leftovers.describe_stopped(store, location, listing)
        return outcome._replace(status="failed", problems=[steps], warnings=[])
    steps_left = leftovers.describe_leftovers(store, location, listing.plain)
    return outcome._replace(warnings=steps_left or outcome.warnings)


def require_membership(store: Store, location: str) -> None:
    """Refuse a store that has no space to sync or to move, and say how to start one at this location."""
    if has_membership(store):
        return
    if before := _location(store):
        steps = leftovers.describe_stopped(store, before, leftovers.look_at(store, before))
        raise InputError(steps, code="not_allowed")
    message = (
        "This store does not sync yet, so nothing was written. To start, "
        + run("sync", location, "--encrypt")
        + ". If another machine syncs there already, get a code from `memseal invite` on it, and "
        + run("join", "CODE")
        + "."
    )
    raise InputError(sentences(message, suggest_team(store, location)))


def require_location(store: Store) -> str:
    if location := _location(store):
        return location
    step = run("sync", "LOCATION", *(team_flag(store) or ["--encrypt"]))
    raise InputError("This store has no sync location. " + step + " (a folder or s3://bucket/prefix).")


def _location(store: Store) -> str | None:
    return store.log.keys.state().settings.get("sync") if store.log.exists() else None


@contextmanager
def syncing(store: Store) -> Iterator[None]:
    """Hold the sync lock, under which alone the membership changes. Create the store if there is none."""
    store.log.create()
    with store.log.translate_errors(), sync_lock(store):
        yield


def sync_lock(store: Store) -> FileLock:
    """Return the sync lock. It is not the store's lock, so that writers never wait for the network."""
    return FileLock(store.log.keys.folder / "sync.lock")


def _load_outcome(store: Store, location: str) -> _Outcome:
    with suppress(OSError, ValueError, TypeError, KeyError):
        saved = json.loads((store.log.keys.folder / _OUTCOME).read_bytes())
        if saved["location"] == location:
            return _Outcome(**{name: saved[name] for name in _Outcome._fields if name in saved})
    return _Outcome(location)


def _save_outcome(store: Store, outcome: _Outcome) -> None:
    outcome = outcome._replace(status="failed" if outcome.problems else "ok")
    if outcome.location == _location(store):
        content = json.dumps(render_commands(store, outcome._asdict()))
        write_atomically(store.log.keys.folder / _OUTCOME, content.encode())


def sync_locked(
    store: Store,
    location: str,
    progress: Progress = no_progress,
    prepare: Callable[[Round], None] | None = None,
    *,
    until: Stage = "end",
    in_background: bool = False,
) -> SyncReply:
    """Run one round, and save its outcome and its changes. The caller holds the sync lock."""
    try:
        with store.log.translate_errors():
            is_first = location != _location(store) or not has_membership(store)
            round = _run(store, location, progress, prepare, until, in_background)
            reply = _build_reply(round, first=is_first)
    except MemsealError as error:
        _save_outcome(store, _load_outcome(store, location)._replace(problems=[error.message]))
        raise
    finally:
        update_attachment(store)
    now, warnings = format_time(now_ms()), round.warnings[:MAX_LISTED]
    _save_outcome(store, _Outcome(location, "ok", now, round.problems, warnings, reply["plainFiles"]))
    return reply


def _run(
    store: Store,
    location: str,
    progress: Progress,
    prepare: Callable[[Round], None] | None,
    until: Stage,
    in_background: bool,
) -> Round:
    before, warnings = _location(store), list[str]()
    # A folder that the store has used and that is missing may only be unmounted, so it is never made again.
    create = location != before or bool(store.log.settings.get("syncFilling")) or not has_membership(store)
    if prepare:  # on a listing of its own, since it may change which files count
        with open_round(store, location, progress, create=create) as round:
            prepare(round)
        warnings = round.warnings
    with open_round(store, location, progress, create=create) as round:
        round.warnings, round.until, round.in_background = warnings, until, in_background
        use_location(round)
        if before and before != location:
            leftovers.watch_location(store, before)
            if is_bucket(before) or os.path.isdir(before):
                round.warnings.insert(0, f"{before} keeps what it has, and `forget` no longer reaches it.")
        try:
            with changes.watching_pins(round):
                run_round(round)
        finally:
            if round.restored:
                round.changes.append(
                    f"Restored records that were altered or missing here: {round.restored:,}."
                )
            changes.keep_changes(store, round.changes)
            note_filled(round)
    round.warnings[:0] = [
        *leftovers.describe_leftovers(store, location, round.listing.plain),
        *leftovers.check_earlier_locations(store, location),
    ]
    return round


def _name_plain_files(listing: Listing) -> list[str]:
    return sorted(_make_printable(file.path) for file in listing.plain)


def _make_printable(path: str) -> str:
    return quoted(path, 1024)[1:-1]


def _build_reply(round: Round, *, first: bool) -> SyncReply:
    listing, waiting = round.listing, list_waiting(round.store)
    signers = list_signers(round.store)["signers"]
    warnings = [*round.warnings, *map(describe_request, waiting)]
    if listing.strays:
        warnings.append(
            f"Stray files and conflict copies are not read, and can be removed: {name_some(listing.strays)}."
        )
    status: Literal["synced", "unchanged", "failed"] = "unchanged"
    if round.problems:
        status = "failed"
    elif round.received or round.files_written or round.files_removed:
        status = "synced"
    return {
        "status": status,
        "location": round.cache.location,
        "first": first,
        "encrypted": True,
        "held": round.held,
        "received": round.received,
        "sent": round.sent,
        "restored": round.restored,
        "filesRead": round.files_read,
        "filesWritten": round.files_written,
        "filesRemoved": round.files_removed,
        "signers": [signer for signer in signers if listing.files.get(signer["log"])],
        "waiting": waiting,
        "strays": [_make_printable(name) for name in listing.strays],
        "plainFiles": _name_plain_files(listing),
        "changes": round.changes,
        "problems": round.problems,
        "warnings": warnings,
    }
