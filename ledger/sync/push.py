"""Keeps one log's folder as it should be: whole, in few files, and free of forgotten text.

One step serves to add, merge, put back and replace: write the log from some index up to its head, then
remove what that made needless. It goes to the head since the `forget` for an erased leaf may lie there.
"""

import tempfile
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from ledger.errors import REPAIR, IntegrityError
from ledger.export.bundle import ConcurrentForgetError, write_log
from ledger.store.health import Log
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
    """Files that others can rely on, none of them within another."""
    spare: list[RemoteFile]
    """Files that this store may remove once the chain covers them."""
    doomed: list[RemoteFile]
    """Files that must go: they hold forgotten text, or a branch that was given up."""


def push_log(round: Round, origin: str) -> None:
    while True:
        with round.store.read() as snapshot:
            log = snapshot.log_named(origin)
            if log is None or not _may_write(round, snapshot, log):
                return
            survey, is_current = _survey(round, snapshot, log), origin == snapshot.state.current
        start = _first_needed(round, survey, is_current)
        if start is None:
            break
        with suppress(ConcurrentForgetError):
            if not _write(
                round, survey, _merged(survey.chain, start, log.head.size) if is_current else start
            ):
                continue
            with round.store.read() as snapshot:
                after = _survey(round, snapshot, log)
            if after.erased == survey.erased:
                survey = after
                break
    covered = [
        file for file in survey.spare if _gap(survey.chain, file.start, min(file.size, log.head.size)) is None
    ]
    for file in (*survey.doomed, *covered):
        round.remote.remove(file.path)
        round.files_removed += 1
        for listed in (round.contents.files[origin], round.contents.copies[origin]):
            with suppress(ValueError):
                listed.remove(file)


def _may_write(round: Round, snapshot: Snapshot, log: Log) -> bool:
    if not log.signer.own or log.signer.dropped:
        return False
    if log.signer.forked and not log.signer.limit:
        if erased_indexes(snapshot, log.origin):
            round.warnings.append(
                f"The files of {log.origin} may still hold forgotten text. They are replaced once its key is retired."
            )
        return False
    return True


def _survey(round: Round, snapshot: Snapshot, log: Log) -> _Survey:
    erased, is_current = erased_indexes(snapshot, log.origin), log.origin == snapshot.state.current
    doomed, usable, spare = round.abandoned(snapshot, log.origin), [], []
    for file in round.contents.files[log.origin]:
        seen = round.cache.of(file)
        if seen is None or file in doomed or _awaits_trust(snapshot, log, file, seen):
            continue
        if (seen.fault or seen.lacks is not None) and set(filter(file.spans, erased)) - set(seen.lacks or ()):
            doomed.append(file)
        elif _is_usable(snapshot, log, seen, erased):
            usable.append(file)
        elif seen.fault != FORK and (seen.fault or seen.lacks is not None):
            spare.append(file)
    # A copy that is first seen after the erasure may be a clean file on its way here, so it gets one round.
    lately = len(snapshot.erased) != round.cache.erased
    for copy in round.contents.copies[log.origin]:
        if any(map(copy.spans, erased)) and (lately or round.cache.of(copy)):
            doomed.append(copy)

    chain: list[RemoteFile] = []
    for file in sorted(usable, key=lambda file: (file.start, -file.size, file.path)):
        (chain if not chain or file.size > chain[-1].size else spare).append(file)
    # What this store has lost must not vanish from the shared place too.
    lost = {index for file in chain for index in _lacks(round, file)} - erased
    spare = [
        file
        for file in spare
        if (is_current or file.path in round.cache.written)
        and not set(filter(file.spans, lost)) - _lacks(round, file)
    ]
    return _Survey(log, erased, chain, spare, doomed)


def _awaits_trust(snapshot: Snapshot, log: Log, file: RemoteFile, seen: FileInfo) -> bool:
    """It has records that this store has not taken and could not write again, so it stays whatever it holds."""
    is_stranger = bool(seen.exporter) and seen.exporter.partition("+")[0] not in snapshot.state.signers
    return is_stranger and file.size > log.head.size and not log.signer.limit


def _lacks(round: Round, file: RemoteFile) -> set[int]:
    seen = round.cache.of(file)
    return set(seen.lacks or ()) if seen else set()


def _is_usable(snapshot: Snapshot, log: Log, seen: FileInfo, erased: set[int]) -> bool:
    """Peers may trust no key of mine but the log's own, so the current log is kept under that."""
    exporter = snapshot.state.signers.get(seen.exporter.partition("+")[0])
    if seen.lacks is None or exporter is None or exporter.dropped:
        return False
    if log.origin == snapshot.state.current and exporter.key != log.signer.key:
        return False
    return not any(snapshot.verify_one(log.start + index) for index in set(seen.lacks) - erased)


def _first_needed(round: Round, survey: _Survey, is_current: bool) -> int | None:
    size = survey.log.head.size
    if is_current and not survey.chain:
        return 0  # even an empty log shows peers its key
    whole = round.publishes(survey.log.origin)
    spans = [(0, size)] if whole else [(file.start, min(file.size, size)) for file in survey.doomed]
    gaps = (_gap(survey.chain, *span) for span in spans)
    return min((gap for gap in gaps if gap is not None), default=None)


def _gap(chain: Iterable[RemoteFile], start: int, stop: int) -> int | None:
    """The first index in the range that no file covers."""
    for file in chain:
        if file.spans(start):
            start = file.size
    return start if start < stop else None


def _merged(chain: Sequence[RemoteFile], start: int, size: int) -> int:
    """Where to start instead, once small files abound. A record is written again only as its file grows by half."""
    earlier = [file for file in chain if file.start < start]
    if sum(file.size - file.start < SMALL for file in earlier) >= MAX_SMALL_FILES:
        for count, file in enumerate(reversed(earlier)):
            length = file.size - file.start
            if length >= SMALL or (count and length > 2 * (size - start)):
                break
            start = file.start
    return start


def _write(round: Round, survey: _Survey, start: int) -> bool:
    """False if records that were damaged here have first been fetched back, so that it must begin again."""
    log, lost = survey.log, set()
    round.progress("Sending", 0, log.head.size - start)
    with tempfile.TemporaryFile(dir=round.store.folder) as content:
        written = write_log(round.store, log, start, content)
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
        path = path_of(log.origin, start, log.head.size, written.digest)
        content.seek(0)
        stamp = round.remote.write(path, content)
    round.progress("Sending", log.head.size - start, log.head.size - start)
    state = round.store.keys.state()
    lacks = {index for index in survey.erased if start <= index < log.head.size} | lost
    round.cache.seen[path] = FileInfo(
        stamp, exporter=state.signers[state.current or ""].key, lacks=sorted(lacks)
    )
    round.cache.written[path] = log.head.note
    round.contents.files[log.origin].append(RemoteFile(path, stamp, log.origin, start, log.head.size))
    round.files_written += 1
    round.sent += log.head.size - start
    return True
