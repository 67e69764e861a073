"""The index follows the log from outside. Every read and write here sees the two in step.

An inclusion proof shows that a record is in the log. An answer must also know that no record supersedes it, and
that no match was left out. Only a reader of the whole log knows that, so its conclusions are kept on the trusted
side, in the key directory. Authenticating tables inside `ledger.db` would not do: with page encryption an old
page can be put back unnoticed, and a MAC on each row misses a deleted row.
"""

import os
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from enum import Enum, auto
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import apsw

from ledger.errors import REPAIR, MemsealError, StorageError
from ledger.proof.tree import leaf_hash
from ledger.store.index.checksums import IndexDamagedError, damage_error
from ledger.store.index.cursor import Cursor, read_cursor
from ledger.store.index.file import NO_INDEX, IndexFile, begin_without_index, create_scratch
from ledger.store.index.follower import SLICE, Follower
from ledger.store.index.projection import Indexer
from ledger.store.index.retry import retry
from ledger.store.index.snapshot import Snapshot, Writer
from ledger.store.index.tail import Tail
from ledger.store.log import LogStore
from ledger.store.problems import Problem
from ledger.store.scrub import scrub
from ledger.store.snapshot import LogSnapshot, Unverified, VerifiedRecord, decode_known
from ledger.store.state import VERSION, TrustedState
from ledger.system.locks import wait_limit
from ledger.system.progress import Progress, no_progress

if TYPE_CHECKING:
    from tempfile import TemporaryDirectory

READ_PATIENCE = 2.0
"""How many seconds a read waits for another process to finish indexing. Then it answers with a warning."""


class _Standing(Enum):
    """How the index stands to a snapshot of the log, and what a read does about it."""

    NO_LOG = auto()
    """There is no log that can be read. An empty index serves."""
    UNUSABLE = auto()
    """It is missing or damaged, or holds records that no longer count. The read waits for a new one."""
    RENUMBERED = auto()
    """A rollback has also changed the logs' numbers, so the index's positions do not fit the file.

    A temporary index serves, and the live one stays as it is until `recover`.
    """
    BEHIND = auto()
    """The read catches up once, and warns of whatever is still lacking."""
    IN_STEP = auto()
    """It lacks nothing. After an ordinary rollback it knows more than the log, and the read warns of that."""


class Index:
    def __init__(self, log: LogStore, indexer: Indexer, folder: Path | None = None) -> None:
        """`folder` names an index to use in place of the store's own."""
        self.log, self._indexer = log, indexer
        self.progress: Progress = no_progress
        """Reports on indexing that no caller asked for, such as a rebuild before a read."""
        self.team: str | None = None
        """What its snapshots have as `team`."""
        self._given = IndexFile(folder) if folder else None
        self._live: IndexFile | None = None
        self._temporary: tuple[TemporaryDirectory[str], IndexFile] | None = None
        self._tail = Tail()
        self._choosing = threading.Lock()
        self._in_step: tuple[object, ...] = ()
        """The cursor, the key directory and the log's file, when a read last found all in step and well."""

    def close(self) -> None:
        temporary, self._temporary = self._temporary, None
        for file in (self._given, self._live):
            if file:
                file.close()
        if temporary:
            folder, file = temporary
            file.close()
            folder.cleanup()

    @property
    def file(self) -> IndexFile:
        """The live index, or a temporary one for a backup, a read-only key directory or a store not yet migrated."""
        if self._given:
            return self._given
        if self._live and not self.log.is_copy:
            return self._live
        keys = self.log.keys
        with self._choosing:
            if not self.log.is_copy and keys.state().version == VERSION and os.access(keys.folder, os.W_OK):
                self._live = self._live or IndexFile(keys.folder / "index")
                return self._live
        return self._temporary_index()

    def _temporary_index(self) -> IndexFile:
        with self._choosing:
            if self._temporary is None:
                from tempfile import TemporaryDirectory

                folder = TemporaryDirectory(prefix="memseal-index-", ignore_cleanup_errors=True)
                self._temporary = folder, IndexFile(Path(folder.name))
            return self._temporary[1]

    @contextmanager
    def read(self, *, despite_problems: bool = False) -> Iterator[Snapshot]:
        """Yield a snapshot whose index has every write that was acknowledged before the call, or that warns.

        The block may raise `IndexDamagedError`, after which the next read rebuilds the index. See `retry`.
        """
        with self.log.translate_errors(), ExitStack() as opened:
            snapshot = self._open_snapshot(opened, despite_problems)
            snapshot.team = self.team
            yield snapshot

    def _open_snapshot(self, opened: ExitStack, despite_problems: bool) -> Snapshot:
        wanted: dict[int, int] | None = None  # where each log ended when this read last caught up
        while True:
            # The index is opened first. In the other order, a write in between would look like a rollback.
            db, cursor = opened.enter_context(self._begin_index())
            stamp = self.log.pool.stamp
            log = opened.enter_context(self.log.read(despite_problems=despite_problems))
            standing = self._compare(cursor, log)
            if standing is _Standing.NO_LOG:
                empty = opened.enter_context(closing(create_scratch()))
                return opened.enter_context(closing(Snapshot(log, empty)))
            if standing is _Standing.RENUMBERED:
                aside = opened.enter_context(
                    closing(Index(self.log, self._indexer, self._temporary_index().folder))
                )
                restored = opened.enter_context(aside.read(despite_problems=despite_problems))
                restored.problems += cursor.find_problems(restored, self.log.advisor)
                return restored
            if standing is _Standing.IN_STEP or (standing is _Standing.BEHIND and wanted is not None):
                if wanted is not None:
                    log.problems += self._check_caught_up(cursor, log, wanted)
                log.problems += cursor.find_problems(log, self.log.advisor)
                if standing is _Standing.IN_STEP and not log.problems:
                    self._in_step = cursor, TrustedState(log.state, log.anchors, log.erased), stamp
                return opened.enter_context(closing(Snapshot(log, db)))
            wanted = {each.no: each.end for each in cursor.due(log)}
            opened.close()
            if standing is _Standing.UNUSABLE:
                self.catch_up()
            else:
                with suppress(StorageError):  # a full disk must not stop reads
                    self.catch_up(patience=min(READ_PATIENCE, wait_limit.get()))

    def look_up(self, sql: str, params: Sequence[bytes]) -> list[VerifiedRecord] | None:
        """Return the records whose positions and leaf hashes a query selects, or None if that takes a `read`.

        Each write is anchored before it is acknowledged. So while the anchors and all else stand as they did at a
        read that found no problem, the index is still in step, and a record needs only its proven hash.
        """
        pool, in_step = self.log.pool, self._in_step  # before the query: another thread may be catching up
        if not in_step:
            return None
        with self.log.translate_errors():
            (rows, cursor), inode = self.file.query(sql, params), pool.inode()
            if not inode or in_step != (cursor, self.log.keys.read(), pool.stamp):
                return None
            records = []
            for pos, leaf in rows:
                with pool.borrow(inode) as conn:
                    conn.begin("")  # one statement needs no transaction
                    raw = Unverified(conn.db).record(pos)
                if not raw or leaf_hash(raw) != leaf:
                    return None
                records.append(decode_known(pos, leaf, raw))
            return records

    def _compare(self, cursor: Cursor, snapshot: LogSnapshot) -> _Standing:
        if not snapshot.held or any(problem.stops == "reads" for problem in snapshot.problems):
            return _Standing.NO_LOG
        if cursor.needs_rebuild(snapshot):
            return _Standing.UNUSABLE
        if cursor.is_renumbered(snapshot) and not self._given:
            return _Standing.RENUMBERED
        return _Standing.BEHIND if cursor.is_behind(snapshot) else _Standing.IN_STEP

    def _begin_index(self) -> AbstractContextManager[tuple[apsw.Connection, Cursor]]:
        return self.file.begin() if self.log.find_keys() else begin_without_index()

    def _check_caught_up(
        self, cursor: Cursor, snapshot: LogSnapshot, wanted: dict[int, int]
    ) -> tuple[Problem, ...]:
        lacking = sum(
            max(wanted.get(no, 0) - span.start, 0) for no, span in cursor.unindexed(snapshot).items()
        )
        if not lacking:
            return ()
        message = f"The latest {lacking:,} records are not indexed yet, so this reply may be out of date. "
        with self.file.lock.if_free() as free:
            if not free:
                return (Problem("index", f"{message}Wait for {self.file.lock.holder()}."),)
        return (Problem("index", message + "If that lasts, check the disk's free space, and " + REPAIR),)

    def check(self, *, thorough: bool = False) -> bool:
        """Read the whole index, and return False if it is damaged. The next read or write then rebuilds it."""
        with self.log.translate_errors():
            if not (self.log.find_keys() and self.file.is_built()):
                return True
            return self.file.check(thorough=thorough)

    def catch_up(
        self, progress: Progress | None = None, *, patience: float | None = None, thorough: bool = False
    ) -> None:
        """Bring the index up to date, a slice at a time. With `patience`, give up if its lock is held for longer.

        `thorough` also indexes the logs of an unfinished import, and records that were restored in gaps.
        """
        with self.log.translate_errors():
            self.file.create_folder()
            if self.log.keys.state().pending:
                with self.log.read():  # this takes the store's lock, which comes before the index's
                    pass
            retry(lambda: self._index_slices(progress or self.progress, patience, thorough))

    def _index_slices(self, progress: Progress, patience: float | None, thorough: bool) -> None:
        file, done = self.file, 0
        while True:
            with ExitStack() as holding:
                if patience is None:
                    holding.enter_context(file.lock)
                elif not holding.enter_context(file.lock.if_free(patience)):
                    return
                # The key directory is read under the lock, so no erasure that has been answered is missed.
                with file.begin() as (db, cursor), self.log.read() as snapshot:
                    if not snapshot.held:
                        return
                    total = done + sum(map(len, cursor.unindexed(snapshot).values()))
                    count = None
                    if not cursor.needs_rebuild(snapshot):
                        count = _advance(Follower(db, self._indexer), cursor, snapshot, thorough)
                        file.commit(db)
            if count is None:
                self.rebuild(progress, if_needed=True)
            elif count < SLICE:
                return
            else:
                done += count
                progress("Indexing", done, total)
                time.sleep(0.002)  # lets a waiting process take the lock

    def rebuild(self, progress: Progress | None = None, *, if_needed: bool = False) -> None:
        """Build a new index aside while the old one serves, and install it. It never replaces one that knows more."""
        file = self.file
        file.create_folder()
        with self.log.read():  # this may take the store's lock, which comes before the index's
            pass
        with self.log.translate_errors(), file.build_lock:
            with file.begin() as (_, cursor), self.log.read() as snapshot:
                if not cursor.needs_rebuild(snapshot) and (if_needed or cursor.find_rollbacks(snapshot)):
                    return
            with self.replay(file, progress or self.progress) as built:
                if built:
                    with file.open_remains() as old, built:
                        if old:
                            self._indexer.carry_over(old, built)
                    file.install(built)
            file.clear_past()  # they may hold records that no longer count

    @contextmanager
    def replay(
        self, file: IndexFile, progress: Progress, sizes: Mapping[str, int] | None = None
    ) -> Iterator[apsw.Connection | None]:
        """Yield a new index of the logs, or of only so many records of each, or None if the keys changed meanwhile.

        It is yielded under the lock of the file that it is for, so it lacks no erasure that has been answered.
        """
        with closing(create_scratch()) as built:
            self._fill(built, sizes, progress)
            with file.lock:
                with self._read_log(sizes) as snapshot, built:
                    cursor = read_cursor(built)
                    if is_usable := not cursor.needs_rebuild(snapshot):
                        _advance(Follower(built, self._indexer), cursor, snapshot)
                yield built if is_usable else None

    @contextmanager
    def _read_log(self, sizes: Mapping[str, int] | None) -> Iterator[LogSnapshot]:
        with self.log.read() as snapshot:
            yield snapshot if sizes is None else snapshot.up_to(sizes)

    def _fill(self, built: apsw.Connection, sizes: Mapping[str, int] | None, progress: Progress) -> None:
        """Index the logs into an empty index. Stop early if the keys or an import change what it should hold."""
        follower, count, done = Follower(built, self._indexer, replay_all=True), SLICE, 0
        with built:
            with self._read_log(sizes) as first:
                total = sum(log.head.size for log in first.logs.values())
                importing = first.state.settings.get("importing")
                follower.follow_keys(first, read_cursor(built))
            while count >= SLICE:
                with self._read_log(sizes) as snapshot:
                    if read_cursor(built).needs_rebuild(snapshot):
                        break
                    if snapshot.state.settings.get("importing") != importing:
                        break
                    count = follower.follow_logs(snapshot, with_imports=True)
                done += count
                progress("Indexing", min(done, total), total)
            follower.projection.update_states()

    @contextmanager
    def write(self, *, repairing: bool = False, patience: float = 60) -> Iterator[Writer]:
        """Like `LogStore.write`, with an index that shows the transaction's own records.

        If a record was erased, its text is gone from the files when this returns.
        """
        self._prepare_index()
        with self.log.locked() as keys:
            self._prepare_index()
            self.file.create_folder()
            with self.file.lock, self.file.begin() as (db, cursor):
                begin = partial(Writer, db, cursor, Follower(db, self._indexer))
                with self.log.transact(keys, begin, repairing=repairing) as writer, closing(writer):
                    wanted = {log.no: log.end for log in cursor.due(writer)}
                    writer.problems += cursor.find_problems(writer, self.log.advisor)
                    writer.problems += self._check_caught_up(cursor, writer, wanted)
                    writer.require("reads")
                    if not repairing:
                        writer.require("writes")
                    if cursor is NO_INDEX and writer.held:  # a reader has just found damage
                        raise damage_error(self.file.path)
                    writer.team = self.team
                    yield writer
                    if writer.restored:
                        writer.follow()
                # The log has the records, so after a failure here the index catches up later.
                with suppress(apsw.Error, OSError, IndexDamagedError):
                    self.file.commit(db)
        if writer.erasing:
            self.scrub(patience)
        elif writer.changes:
            self.catch_up_if_idle()

    def _prepare_index(self) -> None:
        """Catch up, if there is anything to do. Called before the lock is taken, it keeps the hold short."""
        self.log.require_writable()
        with self.log.translate_errors():
            with self._begin_index() as (_, cursor), self.log.read() as snapshot:
                is_behind = snapshot.held and (cursor.needs_rebuild(snapshot) or cursor.is_behind(snapshot))
            if is_behind:
                self.catch_up()

    @contextmanager
    def append(self) -> Iterator[Writer]:
        """Like `LogStore.write`, for memories alone. The index is only read, and may lack `writer.unindexed`."""
        while True:
            with self.log.locked() as keys, self.file.begin() as (db, cursor):
                with self.log.transact(keys, partial(Writer, db, cursor, None)) as writer, closing(writer):
                    is_usable = self._tail.is_unchanged(cursor, writer) or self._check_tail(cursor, writer)
                    if is_usable:
                        writer.unindexed = self._tail.positions
                        is_whole = self._tail.is_whole and "importing" not in writer.state.settings
                        writer.unindexed_keys = self._tail.keys if is_whole else None
                        writer.team = self.team
                        yield writer
                if is_usable:
                    self._tail.extend(cursor, writer)
                    return
            self.catch_up()

    def _check_tail(self, cursor: Cursor, writer: Writer) -> bool:
        """Compare the index with the log, and read the records that it lacks. Return False if it is unusable."""
        if cursor.needs_rebuild(writer):
            return False
        writer.problems += cursor.find_problems(writer, self.log.advisor)
        writer.problems += self._tail.read(cursor, writer)
        return True

    def count_unindexed(self) -> int:
        """Return how many records the next read would have to index first."""
        with self.log.translate_errors(), self._begin_index() as (_, cursor), self.log.read() as snapshot:
            if cursor.needs_rebuild(snapshot):
                return sum(log.head.size for log in snapshot.logs.values())
            return sum(len(cursor.unindexed(snapshot)[log.no]) for log in cursor.due(snapshot))

    def catch_up_if_idle(self, *, may_rebuild: bool = False) -> None:
        """Catch up unless that means waiting, or doing an import's work. A failure is left for the next read."""
        with suppress(MemsealError):
            if not self.log.exists() or self.log.settings.get("importing"):
                return
            with self.log.translate_errors(), self._begin_index() as (_, cursor), self.log.read() as snapshot:
                standing = self._compare(cursor, snapshot)
            if standing is _Standing.BEHIND or (standing is _Standing.UNUSABLE and may_rebuild):
                self.catch_up(patience=0)

    def catch_up_after_write(self) -> None:
        """Like `catch_up_if_idle`, for a caller that has just appended, and so knows that the index is behind."""
        with suppress(MemsealError), self.log.translate_errors():
            if not self.log.settings.get("importing"):
                retry(lambda: self._index_slices(self.progress, 0, thorough=False))

    @contextmanager
    def edit(self) -> Iterator[apsw.Connection]:
        """Run a transaction on the index alone."""
        self._prepare_index()
        with self.log.translate_errors(), self.file.lock, self.file.begin() as (db, cursor):
            if cursor is NO_INDEX:
                raise damage_error(self.file.path)
            yield db
            self.file.commit(db)

    def scrub(self, patience: float = 60) -> None:
        """Remove any erased text that is left in the store's and the index's files. Call it without the lock."""

        def scrub_index() -> bool:
            self.catch_up()
            with self._begin_index() as (db, _):
                self._indexer.scrub(self.log.keys.folder, db)
            return all([self.file.clear_past(), self.file.flush()])

        with self.log.translate_errors():
            scrub(self.log.keys, self.log.pool, lambda: retry(scrub_index), patience)


def _advance(follower: Follower, cursor: Cursor, snapshot: LogSnapshot, thorough: bool = False) -> int:
    """Index one slice in the open transaction, and return its size."""
    follower.follow_keys(snapshot, cursor)
    count = follower.follow_logs(snapshot, with_imports=thorough)
    if thorough and count < SLICE:
        follower.fill_gaps(snapshot)
    follower.projection.update_states()
    return count
