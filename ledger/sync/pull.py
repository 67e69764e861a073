"""Import one log's new records from the remote, and check its other files for forks."""

import json
import re
from collections.abc import Iterable
from contextlib import closing, suppress
from dataclasses import replace

from ledger.errors import InputError, IntegrityError
from ledger.export.batches import FIX_MISSING
from ledger.format.errors import FormatError
from ledger.format.keys import log_key
from ledger.index import queries
from ledger.keydir.state import Signer
from ledger.membership.age import DecryptError
from ledger.membership.messages import is_name, origin_of
from ledger.membership.signers import discard_branch
from ledger.recovery.staging import importing
from ledger.replication.forks import find_conflict
from ledger.replication.plan import apply_plans, plan_import, record_fork
from ledger.replication.spool import Spool
from ledger.replication.trust import REMOVED, how_to_retrust, name_machine
from ledger.store.health import Log, fork_message, verify_checkpoint
from ledger.store.snapshot import Snapshot
from ledger.store.tree import LOG_SPAN
from ledger.store.writer import ForkError
from ledger.sync.remotes.names import RemoteFile, path_of
from ledger.sync.state import FORK, FileInfo, Round, erased_indexes
from ledger.system.batches import batched
from ledger.tlog.checkpoint import Checkpoint
from ledger.tlog.note import NoteError
from ledger.verifier.report import LogReport, Report

HEADER_BYTES = 16 << 10
# Keys and checkpoints both begin with their log's name.
_STRING = re.compile(rb'"memseal/[0-9a-f]{32}(?:[^"\\]|\\.)*"')
_UNREADABLE = "It is half copied, or is no bundle."  # saved in the cache and compared, so do not reword it


def pull_log(round: Round, origin: str) -> None:
    signer = round.store.keys.state().signers.get(origin)
    if signer is None:
        _find_key(round, origin)
    elif not signer.dropped:
        puller = _LogPuller(round, origin)
        puller.grow()
        puller.check_other_files()
        puller.fetch_missing()
        puller.report()


def fetch_records(round: Round, origin: str, indexes: set[int]) -> bool:
    """Try to restore these damaged or lost records from the remote, and return whether any came back."""
    before = round.received
    _LogPuller(round, origin).fetch_missing(indexes)
    return round.received > before


def report_missing(round: Round, origin: str) -> None:
    """Report records that neither this store nor the remote has. Only their writer's round fails."""
    lacked = {index for file in round.listing.files[origin] for index in round.cache.lacks(file)}
    with round.store.read() as snapshot:
        log, is_current = snapshot.log_named(origin), origin == snapshot.state.current
        if log is None or lacked <= erased_indexes(snapshot, origin):
            return
        absent = _find_absent(snapshot, log, lacked)
    if not absent:
        return
    summary = f"{len(absent):,}, starting with index {min(absent):,}"
    if is_current:
        round.problems.append(f"Records altered or missing here were not sent: {summary}. " + FIX_MISSING)
    else:
        round.warnings.append(
            f"Records of {log.signer.name} ({origin}) that the sync location lacks, with no authorized erasure: "
            f"{summary}. This store fails its audit until their writer restores or forgets them."
        )


def _find_key(round: Round, origin: str) -> None:
    """Add an untrusted log's key to the waiting signers."""
    files = round.listing.files[origin]
    if not any(file.size for file in files) and origin in round.store.keys.state().settings.get(REMOVED, ()):
        return
    for file in files:
        info = round.cache.get(file)
        # Only a key is cached. A file that gave none may have been evicted or offline, and keeps its stamp.
        if key := info.key if info and info.key.startswith(origin) else _peek(round, file)[0]:
            round.cache.seen[file.path] = FileInfo(file.stamp, key)
            round.waiting.add(key)
            return
    round.warnings.append(
        f"The folder {origin.partition('/')[2]} has no file that names its signer, or none that can be read now. "
        "The next sync tries again."
    )


def _peek(round: Round, file: RemoteFile) -> tuple[str | None, Checkpoint | None]:
    try:
        return peek_key_and_head(round.remote.peek(file.path, HEADER_BYTES), file.origin, file.size)
    except OSError:
        return None, None


class _LogPuller:
    def __init__(self, round: Round, origin: str) -> None:
        self._round, self._store, self._origin = round, round.store, origin
        self._tried: set[RemoteFile] = set()
        self._is_current = origin == self._store.keys.state().current
        with self._store.read() as snapshot:
            abandoned = round.abandoned(snapshot, origin)
            self._erased = erased_indexes(snapshot, origin)
        self._files = [file for file in round.listing.files[origin] if file not in abandoned]
        fork_cleared = not self._signer.forked and not self._signer.limit
        for file in self._files:
            if (info := round.cache.get(file)) and (info.key or (info.fault == FORK and fork_cleared)):
                del round.cache.seen[file.path]  # cached before the signer's trust changed

    @property
    def _signer(self) -> Signer:
        return self._store.keys.state().signers[self._origin]

    @property
    def _limit(self) -> Checkpoint | None:
        return verify_checkpoint(self._signer.limit or "", self._signer.key)

    @property
    def _stopped(self) -> bool:
        """Whether a fork ends the pull. The current log is still read, to find where the branches diverged."""
        return self._signer.forked and not self._signer.limit and not self._is_current

    def _local_size(self) -> int:
        with self._store.read() as snapshot:
            log = snapshot.log_named(self._origin)
        return log.head.size if log else 0

    def _is_candidate(self, file: RemoteFile) -> bool:
        info = self._round.cache.get(file)
        return file not in self._tried and not (info and (info.fault or not self._trusts(info.exporter)))

    def _trusts(self, exporter: str) -> bool:
        return not exporter or origin_of(exporter) == self._origin or self._round.may_export(exporter)

    def _next_file(self, size: int) -> RemoteFile | None:
        """Return the smallest of the files that reach furthest from this size, or reach the limit."""
        candidates = (file for file in self._files if file.spans(size) and self._is_candidate(file))
        end = limit.size if (limit := self._limit) else LOG_SPAN
        return max(candidates, key=lambda file: (min(file.size, end), -file.size, file.start), default=None)

    def grow(self) -> None:
        if (limit := self._limit) and not self._store.keys.can_sign(self._origin):
            self._grow_to(limit)
            return
        while not self._stopped and (file := self._next_file(size := self._local_size())):
            if limit and size >= limit.size:
                return
            self._read(file)

    def _grow_to(self, limit: Checkpoint) -> None:
        """Import a retired key's files all at once or not at all, since only the limit authenticates them."""
        size, first, cache = self._local_size(), None, self._round.cache
        for each in self._files:
            # Nothing shows which file of a forged history was the forged one, so retry each.
            if size < limit.size and (info := cache.get(each)) and info.fault == FORK:
                del cache.seen[each.path]
        with closing(Spool()) as spool:
            while size < limit.size and (file := self._next_file(size)):
                report = self._verify(file, spool)
                if not (report and self._trusts(str(report.exporter))):
                    return  # the next round tries other files
                offer, size = report.logs[self._origin], file.size
                first = first or offer
                if size >= limit.size:
                    try:
                        self._import(file, spool, replace(offer, start=first.start, frontier=first.frontier))
                    except ForkError:
                        cache.seen[file.path] = FileInfo(file.stamp, fault=FORK)

    def check_other_files(self) -> None:
        """Check the unread files for forks. Download one only if this store must know what it contains."""
        size, cache = self._local_size(), self._round.cache
        for file in self._files:
            info = cache.get(file)
            if self._stopped or file in self._tried or (info and (info.fault or info.lacks is not None)):
                continue
            may_hold_erased = self._signer.own and any(map(file.spans, self._erased))
            if may_hold_erased or self._round.publishes(self._origin):
                self._read(file)
            elif not info and file.size <= size:
                _, head = _peek(self._round, file)
                with self._store.read() as snapshot:
                    consistent = head and not find_conflict(snapshot, head)
                if consistent:
                    cache.seen[file.path] = FileInfo(file.stamp)
                else:
                    self._read(file)

    def fetch_missing(self, suspects: Iterable[int] = ()) -> None:
        """Fetch records that an earlier file lacked, or that are damaged here, from files that have them."""
        lacks = self._round.cache.lacks
        lacked = {index for file in self._files for index in lacks(file)}
        with self._store.read() as snapshot:
            log = snapshot.log_named(self._origin)
            wanted = _find_absent(snapshot, log, lacked.union(suspects)) if log else set()
        for file in reversed(self._files):
            available = set(filter(file.spans, wanted)) - lacks(file)
            if available and not self._stopped and self._is_candidate(file) and self._read(file):
                wanted -= available - lacks(file)

    def _read(self, file: RemoteFile) -> bool:
        """Verify and import a file, and return whether it is valid and its exporter is trusted."""
        with closing(Spool()) as spool:
            if not (report := self._verify(file, spool)):
                return False
            trusted = self._trusts(str(report.exporter))
            self._import(file, spool, report.logs[self._origin], trusted)
        return trusted

    def _verify(self, file: RemoteFile, spool: Spool) -> Report | None:
        round = self._round
        self._tried.add(file)
        try:
            with round.remote.read(file.path) as stream:
                round.files_read += 1
                report = spool.fill(stream, lambda header: {self._origin} & set(header.logs), round.progress)
            log = report.logs.get(self._origin)
            if log is None or log.start is None:
                raise IntegrityError("It is a bundle of another log.")
            if (
                path_of(self._origin, log.start, log.checkpoint.size, report.digest or "", file.is_encrypted)
                != file.path
            ):
                raise IntegrityError("Its content does not match its name.")
        except FileNotFoundError:
            return None  # its writer has merged it into another
        except OSError as error:
            round.warnings.append(
                f"{file.path} cannot be read: {error.strerror}. The next sync tries again. If this lasts, check its "
                "permissions, and that it is downloaded."
            )
            return None
        except (IntegrityError, InputError, FormatError) as error:
            cause = _UNREADABLE if isinstance(error, FormatError | DecryptError) else str(error)
            round.cache.seen[file.path] = FileInfo(file.stamp, fault=cause)
            return None
        absent = (*report.erased, *report.missing)
        lacks = sorted(each.position for each in absent if each.log == self._origin)
        round.cache.seen[file.path] = FileInfo(file.stamp, exporter=str(report.exporter), lacks=lacks)
        self._take_machine_name(report)
        return report

    def _take_machine_name(self, report: Report) -> None:
        state, origin = self._store.keys.state(), origin_of(str(report.exporter))
        signer = None if self._round.roster or origin == state.current else state.signers.get(origin)
        # Whoever has a retired key may not rename it.
        if signer and is_name(report.machine) and not (signer.limit and signer.machine):
            name_machine(self._store, origin, report.machine)

    def _import(self, file: RemoteFile, spool: Spool, offer: LogReport, trusted: bool = True) -> None:
        # The import can still fail, so keep the file out of the cache until it has been compared with the store.
        round = self._round
        info = round.cache.seen.pop(file.path)
        while True:
            plan = plan_import(self._store, spool, offer, self._signer)
            if plan.conflict and file.start == 0 and trusted and self._is_removed_at(offer.checkpoint):
                round.report_cuts(discard_branch(self._store, self._origin))
                plan = plan_import(self._store, spool, offer, self._signer)
            record_fork(self._store, plan)
            if not (trusted and plan.changes):
                break
            with importing(self._store, round.progress) as journal:
                restored = apply_plans(self._store, journal, spool, [plan], round.progress)
            if restored is not None:
                round.received += restored + plan.new_size - plan.size
                break
        round.cache.seen[file.path] = FileInfo(file.stamp, fault=FORK) if plan.obstacle == "fork" else info

    def _is_removed_at(self, head: Checkpoint) -> bool:
        limit = self._limit
        return bool(limit and limit.root == head.root and self._round.is_removed(self._origin))

    def report(self) -> None:
        round, signer, size, limit = self._round, self._signer, self._local_size(), self._limit
        cached = [(file, info) for file in self._files if (info := round.cache.get(file))]
        if signer.forked and not limit:
            round.problems.append(fork_message(self._origin, signer, self._is_current))
            return
        if any(info.fault == FORK for _, info in cached):
            round.warnings.append(fork_message(self._origin, signer, self._is_current))
        for file, info in cached:
            if info.fault not in ("", FORK):
                blocks = info.fault != _UNREADABLE and file.spans(size) and not (limit or self._is_current)
                (round.problems if blocks else round.warnings).append(
                    f"{file.path} was not imported. {info.fault} Its writer's next sync replaces it."
                )
        exporters = {info.exporter for file, info in cached if file.size > size and info.exporter}
        signers = round.store.keys.state().signers
        if not round.roster:
            round.waiting |= {key for key in exporters if origin_of(key) not in signers}
        if limit and size >= limit.size:
            if any(file.size > size for file in self._files) and not round.roster:
                round.warnings.append(
                    f"The retired key of {signer.name} ({self._origin}) has later records, which are not imported. "
                    + how_to_retrust(signer)
                )
        elif any(file.start > size for file in self._files) and not any(f.spans(size) for f in self._files):
            round.warnings.append(
                f"The sync location lacks the records of {signer.name} ({self._origin}) from index {size:,}, so "
                "later ones wait. Run `memseal sync` on the machine that wrote them to restore them."
            )


def _find_absent(snapshot: Snapshot, log: Log, suspects: set[int]) -> set[int]:
    """Return the indexes of records that the store should have but lacks."""
    erased = erased_indexes(snapshot, log.origin)
    positions = {log.start + index for index in suspects - erased if index < log.head.size}
    for batch in batched(sorted(positions), limit=100):
        positions.difference_update(snapshot.verify(batch))
    positions.update(queries.list_gaps(snapshot, log.span))
    return {pos - log.start for pos in positions} - erased


def peek_key_and_head(prefix: bytes, origin: str, size: int) -> tuple[str | None, Checkpoint | None]:
    """Find the log's key and checkpoint in a file's first bytes. Both can be verified without the JSON."""
    texts = []
    with suppress(ValueError):
        texts = [text for text in map(json.loads, _STRING.findall(prefix)) if text.startswith(origin)]
    for key in texts:
        with suppress(NoteError):
            if log_key(key).name == origin:
                heads = (verify_checkpoint(text, key) for text in texts)
                return key, next((head for head in heads if head and head.size == size), None)
    return None, None
