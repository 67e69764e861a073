"""Keep one log's remote folder complete, in few files, and free of forgotten text.

Adding, merging, restoring and replacing are one step: write the log from some index to its head, then remove
the files that this made redundant. It writes to the head because an erased leaf's `forget` may be there.
"""

import tempfile
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from ledger.errors import REPAIR, IntegrityError
from ledger.export.bundle import ConcurrentForgetError, write_log
from ledger.keydir.state import IMPORTING
from ledger.membership.messages import origin_of
from ledger.replication.trust import machine_name, name_machine
from ledger.store.health import Log, verify_checkpoint
from ledger.store.scan import scan
from ledger.store.snapshot import Snapshot
from ledger.sync.pull import fetch_records
from ledger.sync.remotes.names import RemoteFile, path_of
from ledger.sync.state import FORK, FileInfo, Round, erased_indexes

MAX_SMALL_FILES = 12
SMALL = 10_000
"""In records. A larger file is never merged, since every peer would fetch it again."""


@dataclass(frozen=True)
class _Survey:
    log: Log
    erased: set[int]
    chain: list[RemoteFile]
    """Files that peers can rely on. None contains another."""
    redundant: list[RemoteFile]
    """Files that this store may remove once the chain covers them."""
    obsolete: list[RemoteFile]
    """Files that must go: they hold forgotten text or an abandoned branch, or their writer was removed."""


def push_log(round: Round, origin: str) -> None:
    while True:
        with round.store.read() as snapshot:
            log = snapshot.log_named(origin)
            if log is None or not _may_write(round, snapshot, log):
                return
            survey, is_current = _survey(round, snapshot, log), origin == snapshot.state.current
        start = _find_start(round, survey, is_current)
        if start is None:
            break
        if is_current:
            start = _extend_for_merge(survey.chain, start, log.head.size)
        with suppress(ConcurrentForgetError):
            if not _upload(round, survey, start):
                continue
            with round.store.read() as snapshot:
                after = _survey(round, snapshot, log)
            if after.erased == survey.erased:
                survey = after
                break
    size = log.head.size
    if round.publishes(origin):
        round.cache.published[origin] = size
    covered = [f for f in survey.redundant if find_gap(survey.chain, f.start, min(f.size, size)) is None]
    for file in (*survey.obsolete, *covered):
        round.remove(file.path)
        for listed in (round.listing.files[origin], round.listing.copies[origin]):
            with suppress(ValueError):
                listed.remove(file)


def _may_write(round: Round, snapshot: Snapshot, log: Log) -> bool:
    if not (log.signer.own or (round.is_admin and round.is_removed(log.origin))) or log.signer.dropped:
        return False
    if round.is_removed(log.origin):  # short of its limit, it may be another branch
        limit = verify_checkpoint(log.signer.limit or "", log.signer.key)
        return bool(limit and limit.root == log.head.root)
    if log.origin == snapshot.state.current and "at" in snapshot.state.settings.get(IMPORTING, ()):
        return False  # peers, too, get an import whole or not at all
    forked = log.signer.forked and not log.signer.limit
    if forked and erased_indexes(snapshot, log.origin):
        round.warnings.append(
            f"The files of {log.origin} may still hold forgotten text. They are replaced once its key is retired."
        )
    return not forked


def _survey(round: Round, snapshot: Snapshot, log: Log) -> _Survey:
    erased, is_current = erased_indexes(snapshot, log.origin), log.origin == snapshot.state.current
    obsolete, usable, redundant = round.abandoned(snapshot, log.origin), [], []
    takes_over = round.is_removed(log.origin) and round.publishes(log.origin)
    for file in round.listing.files[log.origin]:
        info = round.cache.get(file)
        if info is None or file in obsolete or _awaits_trust(snapshot, log, file, info):
            continue
        if (info.fault or info.lacks is not None) and set(filter(file.spans, erased)) - set(info.lacks or ()):
            obsolete.append(file)
        elif _is_usable(round, snapshot, log, info, erased):
            usable.append(file)
        elif takes_over and not round.may_export(info.exporter):
            obsolete.append(file)
        elif info.fault != FORK and (info.fault or info.lacks is not None):
            redundant.append(file)
    # A copy that is first seen after the erasure may be a clean file on its way here, so it gets one round.
    newly_erased = len(snapshot.erased) != round.cache.erased
    for copy in round.listing.copies[log.origin]:
        if any(map(copy.spans, erased)) and (newly_erased or round.cache.get(copy)):
            obsolete.append(copy)

    chain: list[RemoteFile] = []
    for file in sorted(usable, key=lambda file: (file.start, -file.size, file.path)):
        (chain if not chain or file.size > chain[-1].size else redundant).append(file)
    # What this store has lost must not vanish from the remote too.
    lost = {index for file in chain for index in round.cache.lacks(file)} - erased
    redundant = [
        file
        for file in redundant
        if (is_current or file.path in round.cache.written)
        and not set(filter(file.spans, lost)) - round.cache.lacks(file)
    ]
    return _Survey(log, erased, chain, redundant, obsolete)


def _awaits_trust(snapshot: Snapshot, log: Log, file: RemoteFile, info: FileInfo) -> bool:
    """Return whether the file must stay because it has records that this store cannot import yet."""
    is_unknown = bool(info.exporter) and origin_of(info.exporter) not in snapshot.state.signers
    return is_unknown and file.size > log.head.size and not log.signer.limit


def _is_usable(round: Round, snapshot: Snapshot, log: Log, info: FileInfo, erased: set[int]) -> bool:
    """Return whether peers can rely on the file. For the current log, they may trust only that log's key."""
    if info.lacks is None or not round.may_export(info.exporter):
        return False
    if log.origin == snapshot.state.current and info.exporter != log.signer.key:
        return False
    return not any(snapshot.verify_one(log.start + index) for index in set(info.lacks) - erased)


def _find_start(round: Round, survey: _Survey, is_current: bool) -> int | None:
    """Return the index from which the log must be uploaded, or None if the remote has enough."""
    size = survey.log.head.size
    if is_current and not survey.chain:
        return 0  # even an empty log shows peers its key
    complete = round.publishes(survey.log.origin)
    spans = [(0, size)] if complete else [(file.start, min(file.size, size)) for file in survey.obsolete]
    gaps = (find_gap(survey.chain, *span) for span in spans)
    return min((gap for gap in gaps if gap is not None), default=None)


def find_gap(chain: Iterable[RemoteFile], start: int, stop: int) -> int | None:
    """Return the first index in the range that no file covers."""
    for file in chain:
        if file.spans(start):
            start = file.size
    return start if start < stop else None


def _extend_for_merge(chain: Sequence[RemoteFile], start: int, size: int) -> int:
    """Return an earlier start if small files pile up. A record is rewritten only when its file grows by half."""
    earlier = [file for file in chain if file.start < start]
    if sum(file.size - file.start < SMALL for file in earlier) >= MAX_SMALL_FILES:
        for count, file in enumerate(reversed(earlier)):
            length = file.size - file.start
            if length >= SMALL or (count and length > 2 * (size - start)):
                break
            start = file.start
    return start


def _upload(round: Round, survey: _Survey, start: int) -> bool:
    """Upload the log from `start`. Return False to start over if damaged records were fetched back instead."""
    log, size, lost = survey.log, survey.log.head.size, set()
    # A file has its exporter's name, since an event could not be erased. In an encrypted space, the roster has.
    state = round.store.keys.state()
    if machine := "" if round.roster else machine_name(state):
        name_machine(round.store, state.current or "", machine)
    round.progress("Sending", 0, size - start)
    with tempfile.TemporaryFile(dir=round.store.folder) as content:
        written = write_log(round.store, log, start, content, machine)
        if written.unproven:
            raise IntegrityError(
                f"The stored tree of {log.origin} is damaged, so it was not sent. " + REPAIR,
                code="store_damaged",
            )
        if written.missing:
            slots = (slot for batch in scan(round.store, log, start) for slot in batch)
            lost = {slot.pos - log.start for slot in slots if slot.status in ("altered", "missing")}
            if fetch_records(round, log.origin, lost):
                return False
        path = path_of(log.origin, start, size, written.digest, encrypted=bool(round.roster))
        content.seek(0)
        stamp = round.remote.write(path, content)
    round.progress("Sending", size - start, size - start)
    lacks = sorted({index for index in survey.erased if start <= index < size} | lost)
    round.cache.seen[path] = FileInfo(stamp, exporter=state.signers[state.current or ""].key, lacks=lacks)
    round.cache.written[path] = log.head.note
    round.listing.files[log.origin].append(RemoteFile(path, stamp, log.origin, start, size))
    round.files_written += 1
    round.sent += size - start
    return True
