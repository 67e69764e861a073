"""Keep one log's remote folder complete, in files of bounded size, and free of forgotten text.

Adding, merging, restoring and replacing are one step: write the ranges that no good file covers, then remove
the files that this made redundant. Each file ends in a checkpoint of its own, so a `forget` sends again only
the file that held the record, and a new one with the event.

A log's writer may never sync again, and a newcomer has only the location. So any member that holds records which
no usable file covers writes them too. In another person's log it replaces no file but its own.
"""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from ledger.errors import REPAIR, IntegrityError
from ledger.memory.store import Store
from ledger.proof.checkpoint import Checkpoint, sign_checkpoint
from ledger.store.health import Log, verify_checkpoint
from ledger.store.index.snapshot import Snapshot
from ledger.store.scan import scan
from ledger.sync.branches import save_past_limit
from ledger.sync.membership.messages import origin_of
from ledger.sync.pull import fetch_records, peek_head
from ledger.sync.remotes.names import RemoteFile, find_gaps, path_of
from ledger.sync.replication.forks import verify_prefix
from ledger.sync.state import FORK, FileInfo, Round, erased_indexes, name_some
from ledger.transfer.export.bundle import ConcurrentForgetError, write_log

FILE_BYTES = 400 << 10
"""The most that a file holds of a log's first `GROWTH` records, unless one record is larger."""
GROWTH = 50_000
"""With each further run of this many records, a file may hold `FILE_BYTES` more. That keeps a long log's files few."""
SHORT_TAIL_BYTES = 64 << 10
"""A file runs on to the log's head if that adds no more than this. It then has its erased leaves' events too."""
MAX_SMALL_FILES = 12
"""Once a log ends in this many files that are under half full, its next write merges the latest."""
_ERASED_BYTES = 160  # what an erased leaf takes in a bundle
_BATCH = 1000


@dataclass(frozen=True)
class _Survey:
    log: Log
    erased: set[int]
    chain: list[RemoteFile]
    """Files that peers can rely on. None contains another."""
    redundant: list[RemoteFile]
    """Files that this store may remove once the chain covers them."""
    obsolete: list[RemoteFile]
    """Files that must go: they hold forgotten text, or their writer was removed."""


class _Slice(NamedTuple):
    start: int
    end: Checkpoint


def push_log(round: Round, origin: str) -> None:
    while True:
        with round.store.index.read() as snapshot:
            log = snapshot.log_named(origin)
            if log is None or not _may_write(round, snapshot, log):
                return
            survey, is_current = _survey(round, snapshot, log), origin == snapshot.state.current
        slices = _plan_slices(round, survey, is_current)
        if not slices:
            break
        with suppress(ConcurrentForgetError):
            if not _upload_all(round, survey, slices):
                continue
            with round.store.index.read() as snapshot:
                after = _survey(round, snapshot, log)
            if after.erased == survey.erased:
                survey = after
                break
    if round.publishes(origin):
        round.cache.published[origin] = log.head.size
    _remove_replaced(round, survey)


def remove_dropped_logs(round: Round) -> None:
    """As the admin, delete the files of removed keys of which no record counts."""
    if not (round.roster and round.is_admin):
        return
    for key, removed in round.roster["removed"].items():
        if removed["limit"]:
            continue
        files = round.listing.files.pop(origin_of(key), [])
        if origin_of(key) not in round.store.log.settings.get("disowned", ()):
            save_past_limit(round, key, files)
        for file in files:
            round.remove(file.path)


def _is_keeper(round: Round, log: Log) -> bool:
    """Return whether this store may replace the files that others wrote for the log."""
    if _is_forked(log):
        return False
    return log.signer.own or (round.is_admin and round.is_removed(log.origin))


def _is_forked(log: Log) -> bool:
    return log.signer.forked and not log.signer.limit


def _may_write(round: Round, snapshot: Snapshot, log: Log) -> bool:
    if log.signer.dropped:
        return False
    if round.is_removed(log.origin):  # short of its limit, it may be another branch
        limit = verify_checkpoint(log.signer.limit or "", log.signer.key)
        return bool(limit and limit.root == log.head.root)
    if log.origin == snapshot.state.current and "at" in snapshot.state.settings.get("importing", ()):
        return False  # peers, too, get an import whole or not at all
    if not _is_forked(log):
        return True
    if log.signer.own and erased_indexes(snapshot, log.origin):
        round.warnings.append(
            f"The files of {log.origin} may still hold forgotten text. They are replaced once its key is retired."
        )
    # The key's holder may not know of the branch that this store has. Once it is there, that machine rescues it.
    return not round.publishes(log.origin)


def _survey(round: Round, snapshot: Snapshot, log: Log) -> _Survey:
    erased, is_current = erased_indexes(snapshot, log.origin), log.origin == snapshot.state.current
    obsolete, usable, redundant = [], [], []
    takes_over = round.is_removed(log.origin) and round.publishes(log.origin)
    is_keeper = _is_keeper(round, log)
    for file in round.listing.files[log.origin]:
        info = round.cache.get(file)
        if info is None or _awaits_trust(snapshot, log, file, info):
            continue
        if info.is_read and set(filter(file.spans, erased)) - set(info.lacks or ()):
            if is_keeper or file.path in round.cache.written:
                obsolete.append(file)
        elif _is_usable(round, snapshot, log, info, erased):
            if is_current and _is_oversized(snapshot, log, file):
                redundant.append(file)
            else:
                usable.append(file)
        elif takes_over and not round.may_export(info.exporter):
            obsolete.append(file)
        elif info.is_read and info.fault != FORK and (is_current or file.path in round.cache.written):
            redundant.append(file)
    # A copy that is first seen after the erasure may be a clean file on its way here, so it gets one round.
    newly_erased = len(snapshot.erased) != round.cache.erased
    for copy in round.listing.copies[log.origin]:
        if is_keeper and any(map(copy.spans, erased)) and (newly_erased or round.cache.get(copy)):
            obsolete.append(copy)

    chain: list[RemoteFile] = []
    for file in sorted(usable, key=lambda file: (file.start, -file.size, file.path)):
        if not chain or file.size > chain[-1].size:
            chain.append(file)
        elif is_current or file.path in round.cache.written:
            redundant.append(file)
    return _Survey(log, erased, chain, redundant, obsolete)


def _awaits_trust(snapshot: Snapshot, log: Log, file: RemoteFile, info: FileInfo) -> bool:
    """Return whether the file must stay because it has records that this store cannot import yet."""
    is_unknown = bool(info.exporter) and origin_of(info.exporter) not in snapshot.state.signers
    return is_unknown and file.size > log.head.size and not log.signer.limit


def _is_usable(round: Round, snapshot: Snapshot, log: Log, info: FileInfo, erased: set[int]) -> bool:
    """Return whether peers can rely on the file: a member wrote it, and it lacks nothing that this store has."""
    if info.lacks is None or not round.may_export(info.exporter):
        return False
    return not any(snapshot.verify_one(log.start + index) for index in set(info.lacks) - erased)


def _is_oversized(snapshot: Snapshot, log: Log, file: RemoteFile) -> bool:
    """Return whether the file must be split, as those of release 2 may. Only the log's own key can do that."""
    limit = _max_bytes(file.start)
    if file.length <= 2 * limit or file.size - file.start < 2 or file.size > log.head.size:
        return False
    return sum(snapshot.unverified.sizes(log.span[file.start : file.size]).values()) > limit


def _remove_replaced(round: Round, survey: _Survey) -> None:
    """Remove the files that are no longer needed, except one that may be the last to hold a record."""
    origin, size, cache = survey.log.origin, survey.log.head.size, round.cache
    files, copies = round.listing.files[origin], round.listing.copies[origin]
    lost = {index for file in survey.chain for index in cache.lacks(file)} - survey.erased
    covered = [f for f in survey.redundant if not find_gaps(survey.chain, f.start, min(f.size, size))]
    kept = []
    if round.is_removed(origin):
        save_past_limit(round, survey.log.signer.key, [file for file in survey.obsolete if file in files])
    for file in (*survey.obsolete, *covered):
        info = cache.get(file)
        is_intact = file in files and info is not None and not info.fault
        if is_intact and set(filter(file.spans, lost)) - cache.lacks(file):
            if any(map(file.spans, survey.erased - cache.lacks(file))):
                kept.append(file.path)
            continue
        round.remove(file.path)
        (files if file in files else copies).remove(file)
    if kept:
        round.problems.append(
            "These files still hold forgotten text, since they also hold records that are damaged here and could "
            f"not be fetched: {name_some(kept)}. The next sync tries again."
        )


def _plan_slices(round: Round, survey: _Survey, is_current: bool) -> list[_Slice]:
    """Return the files that must be written, in the log's order."""
    log, size = survey.log, survey.log.head.size
    if is_current and size == 0 and not survey.chain:
        return [_Slice(0, log.head)]  # even an empty log has a folder, which shows that this machine syncs
    if round.publishes(log.origin):
        spans = [(0, size)]
    else:
        spans = [(file.start, min(file.size, size)) for file in survey.obsolete]
        usable = [file for file in round.listing.files[log.origin] if round.is_usable(file)]
        if _is_forked(log):  # a file that was not compared may be of the other branch
            usable = [file for file in usable if round.cache.get(file)]
        spans += find_gaps(usable, 0, size)
    slices: list[_Slice] = []
    for start, stop in sorted(gap for span in spans for gap in find_gaps(survey.chain, *span)):
        if slices:
            start = max(start, slices[-1].end.size)
        if start >= stop:
            continue
        if _is_short_tail(round.store, log, stop):
            stop = size
        if is_current and stop == size and not (slices or survey.obsolete):
            start = _extend_for_merge(survey.chain, start, size)
        for end in _find_ends(round, log, start, stop):
            slices.append(_Slice(start, end))
            start = end.size
    return slices


def _max_bytes(start: int) -> int:
    return FILE_BYTES * (1 + start // GROWTH)


def _read_sizes(store: Store, log: Log, start: int, stop: int) -> Iterator[tuple[int, int]]:
    """Yield each record's index and length."""
    for first in range(start, stop, _BATCH):
        positions = range(log.start + first, log.start + min(first + _BATCH, stop))
        with store.log.read() as snapshot:
            sizes = snapshot.unverified.sizes(positions)
        for pos in positions:
            yield pos - log.start, sizes.get(pos, _ERASED_BYTES)


def _is_short_tail(store: Store, log: Log, start: int) -> bool:
    total = 0
    for _, length in _read_sizes(store, log, start, log.head.size):
        total += length
        if total > SHORT_TAIL_BYTES:
            return False
    return True


def _extend_for_merge(chain: Sequence[RemoteFile], start: int, size: int) -> int:
    """Return an earlier start if small files pile up. A record is rewritten only when its file grows by half."""
    small: list[RemoteFile] = []
    for file in reversed([file for file in chain if file.start < start]):
        if file.length >= _max_bytes(file.start) // 2:
            break
        small.append(file)
    if len(small) >= MAX_SMALL_FILES:
        for count, file in enumerate(small):
            if count and file.size - file.start > 2 * (size - start):
                break
            start = file.start
    return start


def _find_ends(round: Round, log: Log, start: int, stop: int) -> list[Checkpoint]:
    """Return the checkpoints that end a range's files. The last is at `stop`, or at the nearest size after it."""
    can_sign = round.store.log.keys.can_sign(log.origin)
    ends = []
    for end in _sign_ends(round.store, log, start, stop) if can_sign else _reuse_ends(round, log, start):
        ends.append(end)
        if end.size >= stop:
            return ends
    return [*ends, log.head]


def _sign_ends(store: Store, log: Log, start: int, stop: int) -> Iterator[Checkpoint]:
    """Yield a checkpoint wherever a file is full. Each is a prefix of the head, so it claims nothing new."""
    cuts, total = [start], 0
    for index, length in _read_sizes(store, log, start, stop):
        if total and total + length > _max_bytes(cuts[-1]):
            cuts.append(index)
            total = 0
        total += length
    key = store.log.keys.signing_key(log.origin)
    for size in (*cuts[1:], stop):
        with store.log.read() as snapshot:
            prefix = verify_prefix(snapshot, log, size)
        if prefix and size < log.head.size:
            yield sign_checkpoint(key, size, prefix.root())


def _reuse_ends(round: Round, log: Log, start: int) -> Iterator[Checkpoint]:
    """Yield the checkpoints that the files of another machine's log end in, since this one can sign none."""
    for file in sorted(round.listing.files[log.origin], key=lambda file: file.size):
        if not (start < file.size < log.head.size and (end := peek_head(round, file))):
            continue
        with round.store.log.read() as snapshot:
            prefix = verify_prefix(snapshot, log, end.size)
        if prefix and prefix.root() == end.root:
            start = end.size
            yield end


def _upload_all(round: Round, survey: _Survey, slices: Sequence[_Slice]) -> bool:
    """Upload the files. Return False to start over if damaged records were fetched back instead.

    The last goes first, so that an interrupted round shows peers no half of an import, and no erased leaf
    without its `forget`.
    """
    done, total = 0, sum(end.size - start for start, end in slices)
    for start, end in reversed(slices):
        round.progress("Sending", done, total)
        if not _upload(round, survey, start, end):
            return False
        done += end.size - start
    round.progress("Sending", total, total)
    return True


def _upload(round: Round, survey: _Survey, start: int, end: Checkpoint) -> bool:
    log, lost = survey.log, set()
    with tempfile.TemporaryFile(dir=round.store.log.folder) as content:
        written = write_log(round.store, log, start, content, end=end)
        if written.missing:
            slots = (slot for batch in scan(round.store.log, log, start, end.size) for slot in batch)
            lost = {slot.pos - log.start for slot in slots if slot.status not in ("intact", "erased")}
            if fetch_records(round, log.origin, lost):
                return False
        if written.unproven:
            raise IntegrityError(
                f"The stored tree of {log.origin} is damaged, so it was not sent. " + REPAIR,
                code="store_damaged",
            )
        path = path_of(log.origin, start, end.size, written.digest)
        content.seek(0)
        stamp = round.remote.write(path, content)
    state = round.store.log.keys.state()
    lacks = sorted({index for index in survey.erased if start <= index < end.size} | lost)
    round.cache.seen[path] = FileInfo(stamp, exporter=state.signers[state.current or ""].key, lacks=lacks)
    round.cache.written.add(path)
    files = round.listing.files[log.origin]
    files[:] = [file for file in files if file.path != path]
    files.append(RemoteFile(path, stamp, log.origin, start, end.size))
    round.files_written += 1
    round.sent += end.size - start
    return True
