"""`sync`: import and export through a remote that every machine can reach, and record how that went."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Literal, NotRequired, TypedDict

from ledger.errors import InputError, MemsealError, run
from ledger.format.text import quoted
from ledger.format.times import format_time, now_ms
from ledger.index.store import Store
from ledger.keydir.state import ENCRYPT
from ledger.replication.trust import SignerEntry, Waiting, describe_waiting, how_to_trust, list_signers
from ledger.sync.attachment import LOCATION, render_commands, update_attachment
from ledger.sync.remotes.base import normalize_location
from ledger.sync.round import open_round, run_round
from ledger.sync.start import use_location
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
    """The location is new. From now on the whole store is shared through it."""
    encrypted: bool
    held: bool
    """Nothing was exchanged, since there may be a later roster that this machine cannot read."""
    received: int
    sent: int
    """Both count records, including events."""
    filesRead: int
    filesWritten: int
    filesRemoved: int
    signers: list[SignerEntry]
    """The trusted signers that have a folder there."""
    waiting: list[Waiting]
    strays: list[str]
    changes: list[str]
    """Who has joined or left in this round, and the like."""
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
    next: list[str]
    encrypted: NotRequired[bool]


def sync(
    store: Store,
    location: str | None,
    progress: Progress = no_progress,
    prepare: Callable[[Round], None] | None = None,
) -> SyncReply:
    """Run one round. A new location is saved once it has been reached. `prepare` may change how the store syncs."""
    chosen = require_location(store) if location is None else normalize_location(location, store.paths)
    with syncing(store):
        return sync_locked(store, chosen, progress, prepare)


def sync_in_background(store: Store) -> None:
    """Run one round, unless another process is already syncing."""
    with store.translate_errors(), _lock(store).if_free() as free:
        if free and store.path.exists() and (location := _location(store)):
            # A missing folder may be an unmounted share, so a background sync never creates it.
            sync_locked(store, location, create=False)


def sync_off(store: Store) -> None:
    """Turn sync off after any round in progress. The remote keeps its files."""
    with syncing(store):
        store.keys.change(lambda state: state.with_setting(LOCATION, None))
        (store.keys.folder / _OUTCOME).unlink(missing_ok=True)


def sync_status(store: Store) -> SyncStatus:
    """Return the outcome of the last round, without contacting the remote."""
    status = _load_outcome(store, _location(store) or "")
    known = {signer.key for signer in store.keys.state().signers.values()}
    status["waiting"] = [signer for signer in status["waiting"] if signer["key"] not in known]
    status["next"] = [f"Sync is failing. {problem}" for problem in status["problems"]]
    status["next"] += [
        f"A signer is waiting to be trusted. Only the user may decide. {how_to_trust(signer)}"
        for signer in status["waiting"][:MAX_LISTED]
    ]
    status["encrypted"] = ENCRYPT in store.keys.state().settings
    status["next"] += status["warnings"] * status["encrypted"]
    return status


def require_location(store: Store) -> str:
    if location := _location(store):
        return location
    step = run("sync", "LOCATION", "--encrypt")
    raise InputError("This store has no sync location. " + step + " (a folder or s3://bucket/prefix).")


def _location(store: Store) -> str | None:
    return store.keys.state().settings.get(LOCATION) if store.exists() else None


@contextmanager
def syncing(store: Store) -> Iterator[None]:
    """Hold the sync lock, under which alone the membership changes. Create the store if there is none."""
    store.create()
    with store.translate_errors(), _lock(store):
        yield


def _lock(store: Store) -> FileLock:
    """Return the sync lock. It is not the store's lock, so that writers never wait for the network."""
    return FileLock(store.keys.folder / "sync.lock")


def _load_outcome(store: Store, location: str) -> SyncStatus:
    pending = SyncStatus(
        location=location, status="pending", lastSync=None, waiting=[], problems=[], warnings=[], next=[]
    )
    with suppress(OSError, ValueError, TypeError, KeyError):
        saved: SyncStatus = json.loads((store.keys.folder / _OUTCOME).read_bytes())
        if saved["location"] == location and saved.keys() == pending.keys():
            return saved
    return pending


def sync_locked(
    store: Store,
    location: str,
    progress: Progress = no_progress,
    prepare: Callable[[Round], None] | None = None,
    *,
    create: bool = True,
    until: Stage = "end",
) -> SyncReply:
    """Run one round and save its outcome. The caller holds the sync lock."""
    outcome = _load_outcome(store, location)
    try:
        with store.translate_errors():
            reply, outcome["warnings"] = _sync(store, location, progress, prepare, create, until)
        outcome["lastSync"] = format_time(now_ms())
        outcome["waiting"], outcome["problems"] = reply["waiting"], reply["problems"]
    except MemsealError as error:
        outcome["problems"] = [error.message]
        _save_outcome(store, outcome)
        raise
    finally:
        update_attachment(store)
    _save_outcome(store, outcome)
    return reply


def _save_outcome(store: Store, outcome: SyncStatus) -> None:
    outcome["status"] = "failed" if outcome["problems"] else "ok"
    if outcome["location"] == _location(store):
        write_atomically(store.keys.folder / _OUTCOME, json.dumps(render_commands(store, outcome)).encode())


def _sync(
    store: Store,
    location: str,
    progress: Progress,
    prepare: Callable[[Round], None] | None,
    create: bool,
    until: Stage,
) -> tuple[SyncReply, list[str]]:
    before, received, warnings = _location(store), 0, []
    if prepare:  # on a listing of its own, since it may change which files count
        with open_round(store, location, progress, create=create) as round:
            prepare(round)
        received, warnings = round.received, round.warnings
    with open_round(store, location, progress, create=create) as round:
        use_location(round)
        round.received, round.warnings, round.until = received, warnings, until
        if before not in (None, location):
            round.warnings.append(f"{before} keeps what it has, and `forget` no longer reaches it.")
        run_round(round)
    return _build_reply(round, location != before), round.warnings[:MAX_LISTED]


def _build_reply(round: Round, first: bool) -> SyncReply:
    listing, changed = round.listing, round.received or round.files_written or round.files_removed
    waiting = [describe_waiting(round.store, key) for key in sorted(round.waiting)]
    signers = list_signers(round.store)["signers"]
    warnings = round.warnings + [f"A signer is waiting to be trusted. {how_to_trust(s)}" for s in waiting]
    if strays := listing.strays:
        warnings.append(
            f"Stray files and conflict copies are not read, and can be removed: {name_some(strays)}."
        )
    return {
        "status": "failed" if round.problems else "synced" if changed else "unchanged",
        "location": round.cache.location,
        "first": first,
        "encrypted": ENCRYPT in round.store.keys.state().settings,
        "held": round.held,
        "received": round.received,
        "sent": round.sent,
        "filesRead": round.files_read,
        "filesWritten": round.files_written,
        "filesRemoved": round.files_removed,
        "signers": [signer for signer in signers if listing.files.get(signer["log"])],
        "waiting": waiting,
        "strays": [quoted(name, 1024)[1:-1] for name in strays],
        "changes": round.changes,
        "problems": round.problems,
        "warnings": warnings,
    }
