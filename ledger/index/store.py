"""A store together with its index: every read and write here sees the two in step."""

import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import apsw

from ledger.errors import REPAIR, IntegrityError, MemsealError, StorageError
from ledger.index import vectors
from ledger.index.cursor import Cursor, read_cursor
from ledger.index.file import IndexFile, create_scratch
from ledger.index.follower import SLICE, Follower
from ledger.index.projection import read_clock
from ledger.index.tail import Tail
from ledger.keydir.state import IMPORTING, VERSION
from ledger.store.database import CORRUPTION_ERRORS
from ledger.store.health import Problem
from ledger.store.scrub import scrub
from ledger.store.snapshot import Snapshot
from ledger.store.store import LogStore
from ledger.store.tree import in_list
from ledger.store.writer import Writer
from ledger.system.files import remove
from ledger.system.paths import StorePaths
from ledger.system.progress import Progress, no_progress

READ_PATIENCE = 2.0
"""How many seconds a read waits for another process to finish indexing. Then it answers with a warning."""


class Store(LogStore):
    def __init__(
        self, paths: StorePaths, *, read_only: bool = False, index_folder: Path | None = None
    ) -> None:
        super().__init__(paths, read_only=read_only)
        self.progress: Progress = no_progress
        """Reports on indexing that no caller asked for, such as a rebuild before a read."""
        self.team: str | None = None
        """The team's name, if this is a team's store."""
        self._given = IndexFile(index_folder) if index_folder else None
        self._live: IndexFile | None = None
        self._temporary: tuple[Any, IndexFile] | None = None
        self._tail = Tail()
        self._choosing = threading.Lock()

    def close(self) -> None:
        super().close()
        temporary, self._temporary = self._temporary, None
        for index in filter(None, (self._given, self._live, temporary and temporary[1])):
            index.pool.close()
        if temporary:
            temporary[0].cleanup()

    @property
    def index(self) -> IndexFile:
        """The live index, or a temporary one for a backup, a read-only key directory or a store not yet migrated."""
        if index := self._given or (not self.is_copy and self._live):
            return index
        keys = self.keys
        with self._choosing:
            if not self.is_copy and keys.state().version == VERSION and os.access(keys.folder, os.W_OK):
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
        """Yield a snapshot whose index has every write that was acknowledged before the call, or that warns."""
        wanted: dict[int, int] | None = None
        with self._blaming_index():
            while True:
                # The index is opened first. In the other order, a write in between would look like a rollback.
                with (
                    self._begin_index() as (db, cursor),
                    self.read_log(despite_problems=despite_problems) as snapshot,
                ):
                    if not _is_readable(snapshot):
                        with closing(create_scratch()) as empty:
                            yield _attach(snapshot, empty)
                        return
                    is_usable = not cursor.needs_rebuild(snapshot)
                    if is_usable and cursor.is_renumbered(snapshot) and not self._given:
                        # An older backup was restored. The live index stays as it is until `recover`.
                        aside = Store(self.paths, read_only=True, index_folder=self._temporary_index().folder)
                        with closing(aside), aside.read(despite_problems=despite_problems) as restored:
                            restored.problems += cursor.find_problems(restored)
                            yield restored
                        return
                    if is_usable and (wanted is not None or not cursor.is_behind(snapshot)):
                        if wanted is not None:
                            snapshot.problems += self._check_caught_up(cursor, snapshot, wanted)
                        snapshot.problems += cursor.find_problems(snapshot)
                        yield _attach(snapshot, db)
                        return
                    wanted = {log.no: log.end for log in cursor.due(snapshot)}
                with suppress(
                    *[apsw.Error, OSError, StorageError] * is_usable
                ):  # a full disk must not stop reads
                    self.catch_up(patience=READ_PATIENCE if is_usable else None)

    def _begin_index(self) -> AbstractContextManager[tuple[apsw.Connection, Cursor]]:
        return (self.index if self.find_keys() else IndexFile(self.folder / "no index")).begin()

    def _check_caught_up(
        self, cursor: Cursor, snapshot: Snapshot, wanted: dict[int, int]
    ) -> tuple[Problem, ...]:
        lacking = sum(
            max(wanted.get(no, 0) - span.start, 0) for no, span in cursor.unindexed(snapshot).items()
        )
        if not lacking:
            return ()
        message = f"The latest {lacking:,} records are not indexed yet, so this reply may be out of date. "
        with self.index.lock.if_free() as free:
            cause = "If that lasts, check the disk's free space, and " + REPAIR
            return (Problem("index", message + (cause if free else f"Wait for {self.index.lock.holder()}.")),)

    @contextmanager
    def _blaming_index(self) -> Iterator[None]:
        """Translate errors. If the index is at fault, delete it, so that the next call builds a new one."""
        try:
            with self.translate_errors():
                yield
        except Exception as error:
            suspect = isinstance(error.__cause__, CORRUPTION_ERRORS) or isinstance(
                error, TypeError | ValueError | LookupError | OverflowError
            )
            if suspect and self.find_keys() and self.index.is_damaged():
                with suppress(OSError, StorageError):
                    self.index.delete()
                message = (
                    f"The index {self.index.path} was damaged. No memory is lost. Try again, or " + REPAIR
                )
                raise IntegrityError(message, code="store_damaged") from error
            raise

    def catch_up(
        self, progress: Progress | None = None, *, patience: float | None = None, thorough: bool = False
    ) -> None:
        """Bring the index up to date, a slice at a time. With `patience`, give up if its lock is held for longer.

        `thorough` also indexes the logs of an unfinished import, and records that were restored in gaps.
        """
        index, done = self.index, 0
        with self.translate_errors():
            index.create_folder()
            if self.keys.state().pending:
                with self.read_log():  # this takes the store's lock, which comes before the index's
                    pass
            while True:
                with index.lock if patience is None else index.lock.if_free(patience) as free:
                    if free is False:
                        return
                    # The key directory is read under the lock, so no erasure that has been answered is missed.
                    with index.begin() as (db, cursor), self.read_log() as snapshot:
                        if not snapshot.held:
                            return
                        total = done + sum(map(len, cursor.unindexed(snapshot).values()))
                        count = (
                            None
                            if cursor.needs_rebuild(snapshot)
                            else _advance(db, cursor, snapshot, thorough)
                        )
                if count is None:
                    self.rebuild_index(progress, if_needed=True)
                elif count < SLICE:
                    return
                else:
                    (progress or self.progress)("Indexing", done := done + count, total)
                    time.sleep(0.002)  # lets a waiting process take the lock

    def rebuild_index(self, progress: Progress | None = None, *, if_needed: bool = False) -> None:
        """Build a new index aside while the old one serves, and install it. It never replaces one that knows more."""
        index = self.index
        index.create_folder()
        with self.read_log():  # this may take the store's lock, which comes before the index's
            pass
        with self.translate_errors(), index.build_lock, closing(create_scratch()) as built:
            with index.begin() as (_, cursor), self.read_log() as snapshot:
                if not cursor.needs_rebuild(snapshot) and (if_needed or cursor.find_rollbacks(snapshot)):
                    return
                total, done = sum(log.head.size for log in snapshot.logs.values()), 0
            follower, count, trust = Follower(built, replay_all=True), SLICE, snapshot.state
            with built:
                follower.follow_keys(snapshot, read_cursor(built))
                while count >= SLICE:
                    with self.read_log() as snapshot:
                        if read_cursor(built).needs_rebuild(snapshot) or snapshot.state.settings.get(
                            IMPORTING
                        ) != trust.settings.get(IMPORTING):
                            break
                        count = follower.follow_logs(snapshot, with_imports=True)
                    (progress or self.progress)("Indexing", min(done := done + count, total), total)
                follower.projection.update_states()
            with index.lock:
                with index.begin() as (old, _), self.read_log() as snapshot:
                    if (cursor := read_cursor(built)).needs_rebuild(snapshot):
                        return
                    built.execute("BEGIN")
                    _advance(built, cursor, snapshot)
                    with suppress(*CORRUPTION_ERRORS), built:
                        vectors.copy(old, built)
                index.install(built)

    @contextmanager
    def write(self, *, repairing: bool = False, patience: float = 60) -> Iterator[Writer]:
        """Like `write_log`, with an index that shows the transaction's own records.

        If a record was erased, its text is gone from the files when this returns.
        """
        self._prepare_index()
        with self._blaming_index(), self.locked():
            self._prepare_index()
            self.index.create_folder()
            with self.index.lock, self.index.begin() as (db, cursor):
                follower = Follower(db)
                with self.write_log(repairing=repairing) as writer:
                    writer.problems += cursor.find_problems(writer) + self._check_caught_up(
                        cursor, writer, {log.no: log.end for log in cursor.due(writer)}
                    )
                    writer.require("reads", *([] if repairing else ["writes"]))
                    _attach(writer, db).open_index = _follow_lazily(db, follower, writer)
                    writer.read_clock = lambda: read_clock(writer.index)
                    writer.indexed_numbers = {origin: known.no for origin, known in cursor.logs.items()}
                    yield writer
                    if writer.restored:
                        writer.open_index()
                with suppress(apsw.Error):  # the log has it, so the index catches up later
                    db.execute("COMMIT")
        if writer.erasing:
            self.scrub(patience)
        elif writer.changes:
            self.index_if_idle()

    def _prepare_index(self) -> None:
        """Catch up, if there is anything to do. Called before the lock is taken, it keeps the hold short."""
        self.require_writable()
        with self._blaming_index():
            with self._begin_index() as (_, cursor), self.read_log() as snapshot:
                is_behind = snapshot.held and (cursor.needs_rebuild(snapshot) or cursor.is_behind(snapshot))
            if is_behind:
                self.catch_up()

    @contextmanager
    def append(self) -> Iterator[Writer]:
        """Like `write_log`, for memories alone. The index is only read, and may lack `writer.unindexed`."""
        with self._blaming_index():
            while True:
                with self.write_log() as writer, self.index.begin() as (db, cursor):
                    if not cursor.needs_rebuild(writer):
                        writer.problems += cursor.find_problems(writer)
                        if IMPORTING not in writer.state.settings:
                            writer.unindexed = self._tail.read(
                                writer, list(cursor.unindexed(writer).values())
                            )
                        yield _attach(writer, db)
                        return
                self.catch_up()

    def count_unindexed(self) -> int:
        """Return how many records the next read would have to index first."""
        with self._blaming_index(), self._begin_index() as (_, cursor), self.read_log() as snapshot:
            if cursor.needs_rebuild(snapshot):
                return sum(log.head.size for log in snapshot.logs.values())
            return sum(len(cursor.unindexed(snapshot)[log.no]) for log in cursor.due(snapshot))

    def index_if_idle(self) -> None:
        """Catch up unless that means waiting, or doing an import's work. A failure is left for the next read."""
        with suppress(MemsealError), self._blaming_index():
            if self.exists() and not self.setting(IMPORTING):
                with self.translate_errors(), self._begin_index() as (_, cursor), self.read_log() as snapshot:
                    is_behind = (
                        snapshot.held and not cursor.needs_rebuild(snapshot) and cursor.is_behind(snapshot)
                    )
                if is_behind:
                    self.catch_up(patience=0)

    @contextmanager
    def edit_index(self) -> Iterator[apsw.Connection]:
        """Run a transaction on the index alone."""
        self._prepare_index()
        with self._blaming_index(), self.index.lock, self.index.begin() as (db, _):
            yield db
            db.execute("COMMIT")

    def scrub(self, patience: float = 60) -> None:
        """Remove any erased text that is left in the store's and the index's files. Call it without the lock."""

        def scrub_index() -> bool:
            self.catch_up()
            for prompt in self.keys.folder.glob("sessions/*/prompt"):  # waiting to be captured
                remove(prompt)
            return self.index.flush()

        with self.translate_errors():
            scrub(self.keys, self.pool, scrub_index, patience)


def _is_readable(snapshot: Snapshot) -> bool:
    return bool(snapshot.held) and not any(problem.stops == "reads" for problem in snapshot.problems)


def _advance(db: apsw.Connection, cursor: Cursor, snapshot: Snapshot, thorough: bool = False) -> int:
    """Index one slice in the open transaction, commit it, and return its size."""
    follower = Follower(db)
    follower.follow_keys(snapshot, cursor)
    count = follower.follow_logs(snapshot, with_imports=thorough)
    if thorough and count < SLICE:
        follower.fill_gaps(snapshot)
    follower.projection.update_states()
    db.execute("COMMIT")
    return count


def _follow_lazily(db: apsw.Connection, follower: Follower, writer: Writer) -> Callable[[], apsw.Connection]:
    followed = writer.changes

    def open_index() -> apsw.Connection:
        nonlocal followed
        if followed != writer.changes:
            followed = writer.changes
            while follower.follow_logs(writer) >= SLICE:
                pass
            if writer.restored:
                follower.fill_gaps(writer)
            follower.projection.update_states()
        return db

    return open_index


def _attach(snapshot: Snapshot, db: apsw.Connection) -> Any:
    snapshot.open_index, snapshot.find_leaves = lambda: db, partial(_find_leaves, db)
    return snapshot


def _find_leaves(db: apsw.Connection, positions: Iterable[int]) -> dict[int, bytes]:
    sql = "SELECT j.value, ifnull(m.leaf, (SELECT leaf FROM all_events WHERE pos = j.value)) FROM json_each(?) j"
    rows = db.execute(f"{sql} LEFT JOIN all_memories m ON m.pos = j.value", in_list(positions))
    return {pos: leaf for pos, leaf in rows if leaf}
