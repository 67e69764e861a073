"""`sync`: import and export through a remote that every machine can reach. A round pulls, then pushes.

Each step leaves both sides consistent, so a round can be interrupted at any moment and the next one continues.
"""

import json
from collections.abc import Callable
from contextlib import suppress
from typing import Literal, TypedDict

from ledger.errors import InputError, IntegrityError, MemsealError, run
from ledger.format.text import quoted
from ledger.format.times import format_time, now_ms
from ledger.index.store import Store
from ledger.replication.import_bundle import refused_forget_warnings
from ledger.replication.trust import SignerEntry, Waiting, describe_waiting, how_to_trust, list_signers
from ledger.sync.pull import pull_log, report_missing
from ledger.sync.push import push_log
from ledger.sync.remotes.base import normalize_location, open_remote
from ledger.sync.remotes.names import parse_listing
from ledger.sync.state import FileInfo, Round, erased_indexes, load_cache
from ledger.system.files import write_atomically
from ledger.system.hints import for_terminal
from ledger.system.locks import FileLock
from ledger.system.progress import Progress, no_progress

_SETTING = "sync"
_OUTCOME = "sync-outcome.json"
_MAX_LISTED = 10


class SyncReply(TypedDict):
    status: Literal["synced", "unchanged", "failed"]
    """`failed`: there are `problems`, though everything else was done."""
    location: str
    first: bool
    """The location is new. From now on the whole store is shared through it."""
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
    problems: list[str]
    warnings: list[str]


class SyncStatus(TypedDict):
    location: str
    status: Literal["pending", "ok", "failed"]
    lastSync: str | None
    """When a round last completed."""
    waiting: list[Waiting]
    problems: list[str]
    warnings: list[str]
    next: list[str]


def sync(store: Store, location: str | None, progress: Progress = no_progress) -> SyncReply:
    """Run one round. A new location is saved once it has been reached."""
    chosen = _location(store) if location is None else normalize_location(location, store.paths)
    if chosen is None:
        step = run("sync", "LOCATION")
        raise InputError("This store has no sync location. " + step + " (a folder or s3://bucket/prefix).")
    store.create()
    with store.translate_errors(), _lock(store):
        return _sync_and_record(store, chosen, progress, interactive=True)


def sync_in_background(store: Store) -> None:
    """Run one round, unless another process is already syncing."""
    with store.translate_errors(), _lock(store).if_free() as free:
        if free and store.path.exists() and (location := _location(store)):
            _sync_and_record(store, location, no_progress, interactive=False)


def sync_off(store: Store) -> None:
    """Turn sync off after any round in progress. The remote keeps its files."""
    with store.translate_errors(), _lock(store):
        with store.locked() as keys:
            keys.save(keys.state().with_setting(_SETTING, None))
        (keys.folder / _OUTCOME).unlink(missing_ok=True)


def sync_status(store: Store) -> SyncStatus:
    """Return the outcome of the last round, without contacting the remote."""
    status = _load_outcome(store, _location(store) or "")
    known = {signer.key for signer in store.keys.state().signers.values()}
    status["waiting"] = [signer for signer in status["waiting"] if signer["key"] not in known]
    status["next"] = [f"Sync is failing. {problem}" for problem in status["problems"]]
    status["next"] += [
        f"A signer is waiting to be trusted. Only the user may decide. {how_to_trust(signer)}"
        for signer in status["waiting"][:_MAX_LISTED]
    ]
    return status


def _location(store: Store) -> str | None:
    return store.keys.state().settings.get(_SETTING) if store.exists() else None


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


def _sync_and_record(store: Store, location: str, progress: Progress, *, interactive: bool) -> SyncReply:
    outcome = _load_outcome(store, location)
    try:
        with store.translate_errors():
            reply, outcome["warnings"] = _sync(store, location, progress, interactive)
        outcome["lastSync"] = format_time(now_ms())
        outcome["waiting"], outcome["problems"] = reply["waiting"], reply["problems"]
    except MemsealError as error:
        outcome["problems"] = [error.message]
        _save_outcome(store, outcome)
        raise
    _save_outcome(store, outcome)
    return reply


def _save_outcome(store: Store, outcome: SyncStatus) -> None:
    outcome["status"] = "failed" if outcome["problems"] else "ok"
    if outcome["location"] == _location(store):
        content = json.dumps(for_terminal(outcome, store.paths)).encode()
        write_atomically(store.keys.folder / _OUTCOME, content)


def _sync(store: Store, location: str, progress: Progress, interactive: bool) -> tuple[SyncReply, list[str]]:
    with store.read() as snapshot:
        current = snapshot.state.current or ""
    # A missing folder may be an unmounted share, so a background sync never creates it.
    remote = open_remote(location, store.paths, store.keys.folder.name, create=interactive)
    listing = parse_listing(remote.listing())
    before = _location(store)
    if first := location != before:
        store.keys.change(lambda state: state.with_setting(_SETTING, location))

    cache_path = store.keys.folder / "sync-notes.json"
    round = Round(store, remote, listing, load_cache(cache_path, location), progress)
    if first and before:
        round.warnings.append(f"{before} keeps what it has, and `forget` no longer reaches it.")
    round.cache.logs = sorted({*round.cache.logs, current})
    try:
        # The current log comes first: if it is rolled back or cloned, nothing may be appended or sent.
        _for_each_log(round, pull_log, [current, *sorted(listing.files.keys() - {current})])
        with store.read() as snapshot:
            blocking = [problem for problem in snapshot.problems if problem.stops != "nothing"]
            others = sorted(log.origin for log in snapshot.logs.values() if log.origin != current)
            erased = len(snapshot.erased)
            round.warnings += refused_forget_warnings(snapshot)
        if blocking:
            round.problems += [p.message for p in blocking if p.kind != "forked" or not round.problems]
        else:
            _for_each_log(round, push_log, [current, *others])
            round.cache.erased = erased
        _for_each_log(round, report_missing, [current, *others])
        _report_copies(round)
        copies = [copy for copies in listing.copies.values() for copy in copies]
        round.cache.seen |= {copy.path: FileInfo(copy.stamp) for copy in copies}
        round.cache.keep_only({file.path for files in (copies, *listing.files.values()) for file in files})
    finally:
        round.cache.save(cache_path)
    return _build_reply(round, first), round.warnings[:_MAX_LISTED]


def _for_each_log(round: Round, step: Callable[[Round, str], None], origins: list[str]) -> None:
    """Run a step for each log. A problem with one log does not stop the others."""
    for origin in origins:
        try:
            step(round, origin)
        except (IntegrityError, InputError) as error:
            round.problems.append(error.message)


def _report_copies(round: Round) -> None:
    """Name the copies that were not removed, and may hold forgotten text."""
    with round.store.read() as snapshot:
        erased = {
            origin: erased_indexes(snapshot, origin)
            for origin in {*round.listing.copies, *round.listing.backups}
        }
    holding = []
    for origin, indexes in erased.items():
        # A name has the digest of its content, so the copy of a file that lacks a record lacks it too.
        lacks = {file.path: round.cache.lacks(file) for file in round.listing.files[origin]}
        for copy in (*round.listing.copies[origin], *round.listing.backups[origin]):
            if any(map(copy.spans, indexes - lacks.get(copy.original, set()))):
                holding.append(copy.path)
    if holding:
        round.warnings.append(
            f"Copies in the sync location may still hold forgotten text. Remove them: {_name_some(sorted(holding))}."
        )


def _name_some(paths: list[str]) -> str:
    more = f" and {len(paths) - _MAX_LISTED:,} more" if len(paths) > _MAX_LISTED else ""
    return ", ".join(quoted(path, 200) for path in paths[:_MAX_LISTED]) + more


def _build_reply(round: Round, first: bool) -> SyncReply:
    listing, changed = round.listing, round.received or round.files_written or round.files_removed
    waiting = [describe_waiting(round.store, key) for key in sorted(round.waiting)]
    signers = list_signers(round.store)["signers"]
    warnings = round.warnings + [f"A signer is waiting to be trusted. {how_to_trust(s)}" for s in waiting]
    if strays := listing.strays:
        warnings.append(
            f"Stray files and conflict copies are not read, and can be removed: {_name_some(strays)}."
        )
    return {
        "status": "failed" if round.problems else "synced" if changed else "unchanged",
        "location": round.cache.location,
        "first": first,
        "received": round.received,
        "sent": round.sent,
        "filesRead": round.files_read,
        "filesWritten": round.files_written,
        "filesRemoved": round.files_removed,
        "signers": [signer for signer in signers if listing.files.get(signer["log"])],
        "waiting": waiting,
        "strays": [quoted(name, 1024)[1:-1] for name in strays],
        "problems": round.problems,
        "warnings": warnings,
    }
