"""Takes what is new of one log from the shared place, and looks at the rest only for forks."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import replace

from ledger.errors import AUDIT, InputError, IntegrityError
from ledger.format.errors import FormatError
from ledger.format.keys import log_key
from ledger.index import queries
from ledger.keydir.state import Signer
from ledger.replication.forks import find_conflict
from ledger.replication.plan import apply_plan, plan_import, record_fork
from ledger.replication.spool import Spool
from ledger.replication.trust import REMOVED, how_to_revive
from ledger.store.health import Log, fork_message, verify_checkpoint
from ledger.store.snapshot import Snapshot
from ledger.store.writer import ForkError
from ledger.sync.remotes.names import RemoteFile, path_of
from ledger.sync.state import FORK, FileInfo, Round, erased_indexes
from ledger.tlog.checkpoint import Checkpoint
from ledger.tlog.note import NoteError
from ledger.verifier.report import LogReport, Report

HEADER_BYTES = 16 << 10
# Keys and checkpoints both begin with their log's name.
_STRING = re.compile(rb'"memseal/[0-9a-f]{32}(?:[^"\\]|\\.)*"')
_UNREADABLE = "It is half copied, or is no bundle."


def pull_log(round: Round, origin: str) -> None:
    signer = round.store.keys.state().signers.get(origin)
    if signer is None:
        _find_key(round, origin)
    elif not signer.dropped:
        reader = _Reader(round, origin)
        reader.grow()
        reader.look_at_rest()
        reader.fill_in()
        reader.report()


def fetch_records(round: Round, origin: str, indexes: set[int]) -> bool:
    """Whether any of these records, which the store has lost, could be put back."""
    before = round.received
    _Reader(round, origin).fill_in(indexes)
    return round.received > before


def report_missing(round: Round, origin: str) -> None:
    """Records that neither this store nor the shared place has. Only their writer's round fails for them."""
    noted = filter(None, map(round.cache.of, round.contents.files[origin]))
    lacked = {index for seen in noted for index in seen.lacks or ()}
    with round.store.read() as snapshot:
        log, is_current = snapshot.log_named(origin), origin == snapshot.state.current
        if log is None or lacked <= erased_indexes(snapshot, origin):
            return
        absent = _absent(snapshot, log, lacked)
    if not absent:
        return
    which = f"{len(absent):,}, starting with index {min(absent):,}"
    if is_current:
        round.problems.append(
            f"Records that are altered or missing here were not sent: {which}. "
            + AUDIT
            + " Then import a bundle that has them, or forget them."
        )
    else:
        round.warnings.append(
            f"Records of {log.signer.name} ({origin}) that the shared place lacks, though nobody with the right "
            f"has erased them: {which}. This store fails its audit until their writer restores or forgets them."
        )


def _find_key(round: Round, origin: str) -> None:
    is_empty = not any(file.size for file in round.contents.files[origin])
    if is_empty and origin in round.store.keys.state().settings.get(REMOVED, ()):
        return
    for file in round.contents.files[origin]:
        if not (seen := round.cache.of(file)) or not seen.key:
            key, _ = _peek(round, file)
            seen = round.cache.seen[file.path] = FileInfo(file.stamp, key or "none")
        if seen.key.startswith(origin):
            round.waiting.add(seen.key)
            return
    round.warnings.append(f"The folder {origin.partition('/')[2]} has no file that names its signer.")


def _peek(round: Round, file: RemoteFile) -> tuple[str | None, Checkpoint | None]:
    try:
        return peek_key_and_head(round.remote.peek(file.path, HEADER_BYTES), file.origin, file.size)
    except OSError:
        return None, None


class _Reader:
    def __init__(self, round: Round, origin: str) -> None:
        self._round, self._store, self._origin = round, round.store, origin
        self._tried: set[RemoteFile] = set()
        self._is_current = origin == self._store.keys.state().current
        with self._store.read() as snapshot:
            abandoned = round.abandoned(snapshot, origin)
            self._erased = erased_indexes(snapshot, origin)
        self._files = [file for file in round.contents.files[origin] if file not in abandoned]
        for file in self._files:
            seen = round.cache.of(file)
            if seen and (
                seen.key or (seen.fault == FORK and not self._signer.forked and not self._signer.limit)
            ):
                del round.cache.seen[file.path]  # it was judged under other trust

    @property
    def _signer(self) -> Signer:
        return self._store.keys.state().signers[self._origin]

    @property
    def _limit(self) -> Checkpoint | None:
        return verify_checkpoint(self._signer.limit or "", self._signer.key)

    @property
    def _stopped(self) -> bool:
        """Every file of the own log is still read, to find where the two branches parted."""
        return self._signer.forked and not self._signer.limit and not self._is_current

    def _held(self) -> int:
        with self._store.read() as snapshot:
            log = snapshot.log_named(self._origin)
        return log.head.size if log else 0

    def _may_serve(self, file: RemoteFile) -> bool:
        seen = self._round.cache.of(file)
        return file not in self._tried and not (seen and (seen.fault or not self._trusts(seen.exporter)))

    def _trusts(self, exporter: str) -> bool:
        signer = self._store.keys.state().signers.get(exporter.partition("+")[0])
        return not exporter or bool(signer and not signer.dropped)

    def _next(self, size: int) -> RemoteFile | None:
        """The file that goes furthest from here, and of those the smallest."""
        fits = (file for file in self._files if file.spans(size) and self._may_serve(file))
        return max(fits, key=lambda file: (file.size, file.start), default=None)

    def grow(self) -> None:
        if (limit := self._limit) and not self._store.keys.can_sign(self._origin):
            self._grow_to(limit)
            return
        while not self._stopped and (file := self._next(held := self._held())):
            if limit and held >= limit.size:
                return
            self._read(file)

    def _grow_to(self, limit: Checkpoint) -> None:
        """Only the limit vouches for a retired key's records, so all its files are taken at once, or none."""
        size, first, cache = self._held(), None, self._round.cache
        for each in self._files:
            # Nothing says which file of a false history was the false one, so each gets another try.
            if size < limit.size and (seen := cache.of(each)) and seen.fault == FORK:
                del cache.seen[each.path]
        with closing(Spool()) as spool:
            while size < limit.size and (file := self._next(size)):
                report = self._verify(file, spool)
                if not (report and self._trusts(str(report.exporter))):
                    return  # the next round goes another way
                offer, size = report.logs[self._origin], file.size
                first = first or offer
                if size >= limit.size:
                    try:
                        self._take(file, spool, replace(offer, start=first.start, frontier=first.frontier))
                    except ForkError:
                        cache.seen[file.path] = FileInfo(file.stamp, fault=FORK)

    def look_at_rest(self) -> None:
        """A file in the held range is fetched only if this store must know what it holds."""
        held, cache = self._held(), self._round.cache
        for file in self._files:
            seen = cache.of(file)
            if self._stopped or file in self._tried or (seen and (seen.fault or seen.lacks is not None)):
                continue
            may_hold_erased = self._signer.own and any(map(file.spans, self._erased))
            if may_hold_erased or self._round.publishes(self._origin):
                self._read(file)
            elif not seen and file.size <= held:
                _, head = _peek(self._round, file)
                with self._store.read() as snapshot:
                    agrees = head and not find_conflict(snapshot, head)
                if agrees:
                    cache.seen[file.path] = FileInfo(file.stamp)
                else:
                    self._read(file)

    def fill_in(self, suspects: Iterable[int] = ()) -> None:
        """Fetches records that an earlier file lacked, or that were damaged here, from files that have them."""
        lacked = {index for file in self._files for index in self._lacks(file)}
        with self._store.read() as snapshot:
            log = snapshot.log_named(self._origin)
            wanted = _absent(snapshot, log, lacked.union(suspects)) if log else set()
        for file in reversed(self._files):
            has = set(filter(file.spans, wanted)) - set(self._lacks(file))
            if has and not self._stopped and self._may_serve(file) and self._read(file):
                wanted -= has - set(self._lacks(file))

    def _lacks(self, file: RemoteFile) -> list[int]:
        seen = self._round.cache.of(file)
        return (seen.lacks or []) if seen else []

    def _read(self, file: RemoteFile) -> bool:
        with closing(Spool()) as spool:
            report = self._verify(file, spool)
            trusted = bool(report) and self._trusts(str(report and report.exporter))
            if report:
                self._take(file, spool, report.logs[self._origin], trusted)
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
                raise IntegrityError("It is a bundle of something else.")
            if path_of(self._origin, log.start, log.checkpoint.size, report.digest or "") != file.path:
                raise IntegrityError("It is not the file that its name says.")
        except FileNotFoundError:
            return None  # its writer has merged it into another
        except OSError as error:
            round.warnings.append(f"{file.path} cannot be read: {error.strerror}. Check its permissions.")
            return None
        except (IntegrityError, InputError, FormatError) as error:
            cause = _UNREADABLE if isinstance(error, FormatError) else str(error)
            round.cache.seen[file.path] = FileInfo(file.stamp, fault=cause)
            return None
        absent = (*report.erased, *report.missing)
        lacks = sorted(each.position for each in absent if each.log == self._origin)
        round.cache.seen[file.path] = FileInfo(file.stamp, exporter=str(report.exporter), lacks=lacks)
        return report

    def _take(self, file: RemoteFile, spool: Spool, offer: LogReport, trusted: bool = True) -> None:
        # Until it has been held against the store, the file must not pass for seen: this can still fail.
        seen = self._round.cache.seen.pop(file.path)
        while True:
            plan = plan_import(self._store, spool, offer, self._signer)
            record_fork(self._store, plan)
            if not (trusted and plan.changes):
                break
            with self._store.write(repairing=True) as writer:
                if not plan.is_current(writer):
                    continue
                self._round.received += apply_plan(writer, spool, plan, self._round.progress)
            self._round.received += plan.head.size - plan.size if plan.head else 0
            break
        self._round.cache.seen[file.path] = (
            FileInfo(file.stamp, fault=FORK) if plan.obstacle == "fork" else seen
        )

    def report(self) -> None:
        round, signer, held, limit = self._round, self._signer, self._held(), self._limit
        noted = [(file, seen) for file in self._files if (seen := round.cache.of(file))]
        if signer.forked and not limit:
            round.problems.append(fork_message(self._origin, signer, self._is_current))
            return
        if any(seen.fault == FORK for _, seen in noted):
            round.warnings.append(fork_message(self._origin, signer, self._is_current))
        for file, seen in noted:
            if seen.fault not in ("", FORK):
                holds_up = seen.fault != _UNREADABLE and file.spans(held) and not (limit or self._is_current)
                (round.problems if holds_up else round.warnings).append(
                    f"{file.path} was not taken. {seen.fault} Its writer's next sync replaces it."
                )
        strangers = {
            seen.exporter
            for file, seen in noted
            if file.size > held and seen.exporter.partition("+")[0] not in round.store.keys.state().signers
        }
        round.waiting |= strangers - {""}
        if limit and held >= limit.size:
            if any(file.size > held for file in self._files):
                round.warnings.append(
                    f"The retired key of {signer.name} ({self._origin}) has written more, which is not imported. "
                    + how_to_revive(signer)
                )
        elif any(file.start > held for file in self._files) and not any(f.spans(held) for f in self._files):
            round.warnings.append(
                f"The shared place lacks the records of {signer.name} ({self._origin}) from index {held:,}, so "
                "later ones wait. Run `memseal sync` on the machine that wrote them: it puts them back."
            )


def _absent(snapshot: Snapshot, log: Log, suspects: set[int]) -> set[int]:
    """The indexes of records that the store should have. Counting spares a walk over every row."""
    erased = erased_indexes(snapshot, log.origin)
    positions = {log.start + index for index in suspects - erased if index < log.head.size}
    positions -= set(_intact(snapshot, sorted(positions)))
    counted = snapshot.memory_counts()[log.no] + queries.count_events(snapshot, log.span)
    if counted != log.head.size - len(erased):
        positions.update(snapshot.without_records(log.span))
    return {pos - log.start for pos in positions} - erased


def _intact(snapshot: Snapshot, positions: list[int]) -> Iterator[int]:
    for at in range(0, len(positions), 100):
        yield from snapshot.verify(positions[at : at + 100])


def peek_key_and_head(top: bytes, origin: str, size: int) -> tuple[str | None, Checkpoint | None]:
    """The JSON around them is not parsed: a key fits only its own log's name, and a head only its key."""
    texts = []
    with suppress(ValueError):
        texts = [text for text in map(json.loads, _STRING.findall(top)) if text.startswith(origin)]
    for key in texts:
        with suppress(NoteError):
            if log_key(key).name == origin:
                heads = (verify_checkpoint(text, key) for text in texts)
                return key, next((head for head in heads if head and head.size == size), None)
    return None, None
