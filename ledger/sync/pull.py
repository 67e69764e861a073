"""Import one log's new records from the remote, check its other files for forks, and restore what is damaged here."""

import json
import re
from collections.abc import Iterable
from contextlib import closing, suppress
from dataclasses import replace
from typing import Literal, NamedTuple

from ledger.errors import InputError, IntegrityError, sentences
from ledger.proof.checkpoint import Checkpoint
from ledger.proof.errors import FormatError
from ledger.proof.tree import fold
from ledger.proof.verifier.report import LogReport
from ledger.search import queries
from ledger.store.health import Log, verify_checkpoint
from ledger.store.index.snapshot import Snapshot
from ledger.store.problems import fork_message
from ledger.store.scan import scan
from ledger.store.state import Signer
from ledger.store.tree import LOG_SPAN
from ledger.store.writer import ForkError
from ledger.sync.membership.age import DecryptError
from ledger.sync.membership.signers import discard_branch
from ledger.sync.remotes.names import RemoteFile, find_gaps, path_of
from ledger.sync.replication.forks import find_conflict
from ledger.sync.replication.plan import Plan, apply_plans, plan_import, record_fork
from ledger.sync.replication.spool import Spool
from ledger.sync.state import FORK, UNREADABLE, FileInfo, Round, count_held, erased_indexes
from ledger.system.progress import batched

HEADER_BYTES = 16 << 10
BACKGROUND_CHECK = 4096
"""How many records of each log a background round checks for damage. The next one goes on from there."""
# A checkpoint begins with its log's name.
_STRING = re.compile(rb'"memseal/[0-9a-f]{32}(?:[^"\\]|\\.)*"')

# A bundle's header names its exporter's key before any other.
_EXPORTER = re.compile(rb'"key": ?"(memseal/[0-9A-Za-z+/=]+)"')


class Intake(NamedTuple):
    status: Literal["level", "extended", "diverged"]
    """`level`: the location has nothing more. `diverged`: it has a valid file of another branch."""
    unread: list[str]
    """The files that may hold later records, but cannot be read or joined to the log now."""


def pull_log(round: Round, origin: str) -> None:
    signer = round.store.log.keys.state().signers.get(origin)
    if signer and not signer.dropped:
        puller = _LogPuller(round, origin)
        puller.pull()
        puller.report()


def take_in(round: Round, origin: str) -> Intake:
    """Import all that the location has of a log, as far as that extends the local copy. No fork is marked.

    The store's own log grows past its anchor, as it must once both directories were restored from a backup.
    """
    puller = _LogPuller(round, origin, catch_up=True)
    puller.pull()
    size, files, cache = puller.size, round.listing.files[origin], round.cache
    is_diverged = any((info := cache.get(file)) and info.fault == FORK for file in files)
    unread = []
    for file in files:
        info = cache.get(file)
        is_of_other_branch = is_diverged and info and (info.fault == FORK or info.lacks is not None)
        if file.size > size and not is_of_other_branch:
            unread.append(file.path)
    if is_diverged:
        return Intake("diverged", unread)
    return Intake("extended" if puller.has_grown else "level", unread)


def fetch_records(round: Round, origin: str, indexes: set[int]) -> bool:
    """Try to restore these damaged or lost records from the remote, and return whether any came back."""
    before = round.received
    _LogPuller(round, origin).fetch_missing(indexes)
    return round.received > before


def read_file(round: Round, file: RemoteFile, spool: Spool) -> LogReport | None:
    """Verify a file into the spool, and import nothing. Return None if it is unusable.

    Any exporter's file will do: the log's key vouches for each record, and the file may have the only copy.
    """
    known = round.cache.get(file)
    offer = _verify(round, file, spool)
    if offer is None:
        return None
    del round.cache.seen[file.path]  # it has not been compared with the store
    if known:
        round.cache.seen[file.path] = known
    return offer


def peek_head(round: Round, file: RemoteFile) -> Checkpoint | None:
    """Return the checkpoint that a file ends in, from its first bytes alone."""
    return find_head(_peek(round, file), round.store.log.keys.state().signers[file.origin].key, file.size)


def _peek(round: Round, file: RemoteFile) -> bytes:
    try:
        return round.remote.peek(file.path, HEADER_BYTES)
    except OSError:
        return b""


def find_head(prefix: bytes, key: str, size: int) -> Checkpoint | None:
    """Find a checkpoint of this key and size in a bundle's first bytes. It can be verified without the JSON."""
    for literal in _STRING.findall(prefix):
        with suppress(ValueError):
            head = verify_checkpoint(json.loads(literal), key)
            if head and head.size == size:
                return head
    return None


def report_missing(round: Round, origin: str) -> None:
    """Report records that neither this store nor the remote has. Only their writer's round fails."""
    lacked = {index for file in round.listing.files[origin] for index in round.cache.lacks(file)}
    if not lacked:
        return
    with round.store.index.read() as snapshot:
        log, is_current = snapshot.log_named(origin), origin == snapshot.state.current
        if log is None or lacked <= erased_indexes(snapshot, origin):
            return
        absent = _find_absent(snapshot, log, lacked)
        untrusted = [problem.message for problem in snapshot.problems if problem.kind == "untrusted"]
    if not absent:
        return
    summary = f"{len(absent):,}, starting with index {min(absent):,}"
    if is_current:
        advice = "The sync location lacks them too. Import a bundle from a machine or a backup that has them."
        if untrusted:  # an older key directory knows neither a later key nor what it forgot
            advice = sentences("A later key of this store may have forgotten them.", *untrusted)
        round.problems.append(sentences(f"Records altered or missing here were not sent: {summary}.", advice))
    else:
        round.warnings.append(
            f"Records of {log.signer.name} ({origin}) that the sync location lacks, with no authorized erasure: "
            f"{summary}. This store fails its audit until their writer has restored them."
        )


def _verify(round: Round, file: RemoteFile, spool: Spool) -> LogReport | None:
    """Verify a file into the spool, and note in the cache what it is."""
    try:
        with round.remote.read(file.path) as stream:
            round.files_read += 1
            report = spool.fill(stream, lambda header: {file.origin} & set(header.logs), round.progress)
        offer = report.logs.get(file.origin)
        if offer is None or offer.start is None:
            raise IntegrityError("It is a bundle of another log.")
        if path_of(file.origin, offer.start, offer.checkpoint.size, report.digest or "") != file.path:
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
        cause = UNREADABLE if isinstance(error, FormatError | DecryptError) else str(error)
        round.cache.seen[file.path] = FileInfo(file.stamp, fault=cause)
        return None
    absent = (*report.erased, *report.missing)
    lacks = sorted(each.position for each in absent if each.log == file.origin)
    round.cache.seen[file.path] = FileInfo(file.stamp, exporter=str(report.exporter), lacks=lacks)
    return offer


class _LogPuller:
    def __init__(self, round: Round, origin: str, *, catch_up: bool = False) -> None:
        self._round, self._store, self._origin, self._catch_up = round, round.store, origin, catch_up
        self._files = round.listing.files[origin]
        self._tried: set[RemoteFile] = set()
        self._has_discarded = False
        self.size = count_held(self._store, origin)
        """How many records the store had after the last import. A writer may have added to its own log since."""
        self.has_grown = False
        self._is_current = origin == self._store.log.keys.state().current
        if catch_up or not (self._signer.forked or self._signer.limit):
            self._forget_forks()  # they were found before the signer's trust, or the local copy, changed

    @property
    def _signer(self) -> Signer:
        return self._store.log.keys.state().signers[self._origin]

    @property
    def _limit(self) -> Checkpoint | None:
        return verify_checkpoint(self._signer.limit or "", self._signer.key)

    @property
    def _stopped(self) -> bool:
        """Whether a fork ends the pull. The current log is still read, to find where the branches diverged."""
        return self._signer.forked and not (self._signer.limit or self._is_current or self._catch_up)

    def pull(self) -> None:
        # Damage comes first: a log cannot grow while the last leaves that it has are damaged.
        if damaged := self._find_damage():
            self.fetch_missing(damaged)
            self._tried.clear()
        self._grow()
        self._check_other_files()
        if self._has_discarded:
            self._tried.clear()
            self._forget_forks()
            self._grow()
        self.fetch_missing()

    def _forget_forks(self) -> None:
        for file in self._files:
            if (info := self._round.cache.get(file)) and info.fault == FORK:
                del self._round.cache.seen[file.path]

    def _find_damage(self) -> set[int]:
        """Return the indexes of the local records that fail verification. A round checks each log once."""
        round = self._round
        if not self._files or self._origin in round.checked:
            return set()
        with self._store.log.read() as snapshot:
            log = snapshot.log_named(self._origin)
        if log is None:
            return set()
        round.checked.add(self._origin)
        start, stop = 0, log.head.size
        if round.in_background:
            start = round.cache.check_from.get(self._origin, 0)
            stop = start + BACKGROUND_CHECK
            round.cache.check_from[self._origin] = stop if stop < log.head.size else 0
        slots = (slot for batch in scan(self._store.log, log, start, stop) for slot in batch)
        return {slot.pos - log.start for slot in slots if slot.status not in ("intact", "erased")}

    def _next_file(self, size: int) -> RemoteFile | None:
        """Return the smallest of the files that reach furthest from this size, or reach the limit."""
        untried = (file for file in self._files if file not in self._tried)
        candidates = [file for file in untried if file.spans(size) and self._round.is_usable(file)]
        end = limit.size if (limit := self._limit) else LOG_SPAN
        return max(candidates, key=lambda file: (min(file.size, end), -file.size, file.start), default=None)

    def _grow(self) -> None:
        limit = self._limit
        if limit is None or self._store.log.keys.can_sign(self._origin):
            while not self._stopped and (file := self._next_file(self.size)):
                if limit and self.size >= limit.size:
                    return
                if limit or self._is_current:
                    self._read(file)
                else:
                    self._read_run(file)
        if limit:
            self._grow_to(limit)

    def _grow_to(self, limit: Checkpoint) -> None:
        """Import a retired key's files all at once or not at all, since only the limit authenticates them."""
        size, first, cache = self.size, None, self._round.cache
        if size >= limit.size:
            return
        self._tried.clear()
        self._forget_forks()  # nothing shows which file of a forged history was the forged one
        with closing(Spool()) as spool:
            while size < limit.size and (file := self._next_file(size)):
                self._tried.add(file)
                offer = _verify(self._round, file, spool)
                if not (offer and self._round.is_usable(file)):
                    return  # the next round tries other files
                first, size = first or offer, file.size
                if size >= limit.size:
                    try:
                        self._import(file, spool, replace(offer, start=first.start, frontier=first.frontier))
                    except ForkError:
                        cache.seen[file.path] = FileInfo(file.stamp, fault=FORK)

    def _check_other_files(self) -> None:
        """Check the unread files for forks. Download one only if this store must know what it contains."""
        cache = self._round.cache
        unread = [file for file in self._files if not ((info := cache.get(file)) and info.is_read)]
        if not unread:
            return
        with self._store.index.read() as snapshot:
            erased = erased_indexes(snapshot, self._origin)
        for file in unread:
            if self._stopped or file in self._tried:
                continue
            may_hold_erased = self._signer.own and any(map(file.spans, erased))
            if may_hold_erased or self._round.publishes(self._origin):
                self._read(file)
            elif not cache.get(file) and file.size <= self.size:
                self._compare_header(file)

    def _compare_header(self, file: RemoteFile) -> None:
        """Note a file whose checkpoint agrees with the store's copy, without downloading it. Read any other."""
        prefix = _peek(self._round, file)
        head = find_head(prefix, self._signer.key, file.size)
        with self._store.index.read() as snapshot:
            is_consistent = head and not find_conflict(snapshot, head)
        if is_consistent and (exporter := _EXPORTER.search(prefix)):
            self._round.cache.seen[file.path] = FileInfo(file.stamp, exporter=exporter[1].decode())
        else:
            self._read(file)

    def fetch_missing(self, suspects: Iterable[int] = ()) -> None:
        """Fetch records that an earlier file lacked, or that are damaged here, from files that have them.

        Any exporter's file will do, since each record is checked against the local checkpoint.
        """
        cache = self._round.cache
        lacked = {index for file in self._files for index in cache.lacks(file)}
        with self._store.index.read() as snapshot:
            log = snapshot.log_named(self._origin)
            wanted = _find_absent(snapshot, log, lacked.union(suspects)) if log else set()
        for file in reversed(self._files):
            info, available = cache.get(file), set(filter(file.spans, wanted)) - cache.lacks(file)
            if not available or file in self._tried or (info and info.fault):
                continue
            if self._read(file):
                wanted -= available - cache.lacks(file)

    def _read(self, file: RemoteFile) -> bool:
        """Verify and import a file, and return whether it is valid and of the local branch."""
        self._tried.add(file)
        with closing(Spool()) as spool:
            offer = _verify(self._round, file, spool)
            return offer is not None and not self._import(file, spool, offer).conflict

    def _read_run(self, first: RemoteFile) -> None:
        """Import a file together with those that continue it. They appear at once, and are indexed once."""
        cache, later = self._round.cache, dict[RemoteFile, FileInfo]()
        self._tried.add(first)
        with closing(Spool()) as spool:
            if not (offer := _verify(self._round, first, spool)):
                return
            is_trusted, info = self._round.is_usable(first), cache.seen.pop(first.path)
            while is_trusted and (file := self._next_file(offer.checkpoint.size)):
                if file.start != offer.checkpoint.size:
                    break
                with closing(Spool()) as part:
                    if not (more := _verify(self._round, file, part)):
                        self._tried.add(file)
                        break
                    continues = (
                        self._round.is_usable(file) and fold(more.frontier or ()) == offer.checkpoint.root
                    )
                    verified = cache.seen.pop(file.path)
                    if not continues:
                        break
                    spool.absorb(part, self._origin)
                later[file], offer = verified, replace(offer, checkpoint=more.checkpoint)
            cache.seen[first.path] = info
            if not self._import(first, spool, offer).conflict:
                cache.seen |= {file.path: verified for file, verified in later.items()}
                self._tried.update(later)

    def _import(self, file: RemoteFile, spool: Spool, offer: LogReport) -> Plan:
        # The import can still fail, so keep the file out of the cache until it has been compared with the store.
        round = self._round
        info = round.cache.seen.pop(file.path)
        is_trusted = round.trusts(self._origin, info)
        while True:
            plan = plan_import(self._store, spool, offer, self._signer, catch_up=self._catch_up)
            if plan.conflict and is_trusted and self._replaces_local_branch(offer.checkpoint):
                round.report_cuts(discard_branch(self._store, self._origin))
                self._has_discarded = True
                plan = plan_import(self._store, spool, offer, self._signer, catch_up=self._catch_up)
            if not self._catch_up:
                record_fork(self._store, plan)
            if not is_trusted:
                plan.head = None  # its exporter could leave new records out
            if not plan.changes:
                break
            with self._store.importing(round.progress) as journal:
                restored = apply_plans(self._store, journal, spool, [plan], round.progress)
            if restored is not None:
                round.restored += restored
                round.received += restored + plan.new_size - plan.size
                self.has_grown |= plan.new_size > plan.size
                break
        self.size = plan.new_size
        round.cache.seen[file.path] = FileInfo(file.stamp, fault=FORK) if plan.conflict else info
        return plan

    def _replaces_local_branch(self, head: Checkpoint) -> bool:
        """Return whether this is the limit of a removed log, and the location has the whole log up to it."""
        limit = self._limit
        if not (limit and limit.root == head.root and self._round.is_removed(self._origin)):
            return False
        return not find_gaps(self._files, 0, limit.size)

    def report(self) -> None:
        round, signer, size, limit = self._round, self._signer, self.size, self._limit
        cached = [(file, info) for file in self._files if (info := round.cache.get(file))]
        if signer.forked and not limit:
            round.problems.append(fork_message(self._origin, signer, self._is_current))
            return
        if any(info.fault == FORK for _, info in cached):
            round.warnings.append(fork_message(self._origin, signer, self._is_current))
        for file, info in cached:
            if info.fault not in ("", FORK):
                blocks = info.fault != UNREADABLE and file.spans(size) and not (limit or self._is_current)
                (round.problems if blocks else round.warnings).append(
                    f"{file.path} was not imported. {info.fault} Its writer's next sync replaces it."
                )
        if limit and size >= limit.size:
            return
        if any(file.start > size for file in self._files) and not any(f.spans(size) for f in self._files):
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
