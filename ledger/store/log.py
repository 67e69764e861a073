"""One user's log: its file, its keys, and the order of steps in every read and write."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import apsw

from ledger.errors import InputError, MemsealError, NotFoundError, run
from ledger.store import create
from ledger.store.database import (
    CORRUPTION_ERRORS,
    WAL_LIMIT,
    connect,
    create_tables,
    is_blank,
    translate_error,
    truncate_wal,
)
from ledger.store.health import Advisor, Health, Log, extends, read_log_rows, verify_checkpoint
from ledger.store.index.retry import count_commit
from ledger.store.keydir import (
    StoreKeys,
    bind,
    find_keys_by_origin,
    find_keys_by_path,
    is_bound_elsewhere,
)
from ledger.store.pool import Pool, PooledConnection
from ledger.store.problems import FOREIGN, LOST
from ledger.store.snapshot import LogSnapshot
from ledger.store.state import NOTHING_TRUSTED, VERSION, TrustedState
from ledger.store.writer import LogWriter
from ledger.system.files import make_private_folder
from ledger.system.paths import StorePaths

if TYPE_CHECKING:
    from ledger.store.settings import Settings

W = TypeVar("W", bound=LogWriter)
_FILE_ERRORS = (apsw.Error, OSError, UnicodeDecodeError)


class LogStore:
    """Safe to share between threads. Nothing is opened until it is used, and only a write creates files."""

    def __init__(self, paths: StorePaths, advisor: Advisor, *, read_only: bool = False) -> None:
        self.paths, self.advisor = paths, advisor
        self.folder = paths.folder
        self.path = self.folder / "ledger.db"
        self.read_only = read_only
        self.pool = Pool(self.path)
        self.on_first_run: Callable[[], None] | None = None
        """Called under the lock, when a store is created at a path that is new to the key directory."""
        self._keys: StoreKeys | None = None
        self._finding = threading.RLock()
        """Makes all threads share one `StoreKeys`. With two, a thread could wait for a lock that it holds."""
        self.is_copy = False
        """The file is a backup: its keys belong to a store at another path."""
        self._latest_memory: tuple[bytes, str | None] | None = None
        self._next_wal_trim = 0.0

    def close(self) -> None:
        self.pool.close()

    def exists(self) -> bool:
        """Return whether there is a store here, or was one that is now lost."""
        with self.translate_errors():
            keys = self.find_keys()
            return bool(keys and keys.state().current) or bool(self.pool.inode())

    def is_deleted(self) -> bool:
        """Return whether the store that this opened has since been deleted with its user, or moved."""
        if self._keys is None or self.is_copy or self.pool.inode():
            return False
        bound = find_keys_by_path(self.paths.key_dir, self.path)
        return bound is None or bound.folder != self._keys.folder

    def _refuse_if_deleted(self) -> None:
        if self.is_deleted():
            message = "This store was deleted or moved while it was open. Open it again."
            raise NotFoundError(message, code="no_store")

    @property
    def keys(self) -> StoreKeys:
        if self._keys and not self.is_copy:
            return self._keys
        with self.translate_errors():
            if keys := self.find_keys():
                return keys
            if self.pool.inode():
                raise FOREIGN.error()
        raise self.absent()

    def absent(self) -> NotFoundError:
        return NotFoundError(
            f"There is no store at {self.folder} yet. To create one, " + run("remember", "TEXT") + ".",
            code="no_store",
        )

    @property
    def settings(self) -> "Settings":
        """The store's settings, or none if they cannot be read. Any real use of the store reports that."""
        try:
            return self.keys.state().settings
        except (MemsealError, OSError):
            return {}

    def claim(self) -> StoreKeys:
        """Return this path's keys, binding an empty folder if it has none. The store's file is not touched."""
        with self.translate_errors(), self._finding:
            self._keys = self.find_keys() or bind(self.paths.key_dir, self.path, self.paths.user)
            return self._keys

    def find_keys(self) -> StoreKeys | None:
        with self._finding:
            if self._keys is None or (self.is_copy and not self.pool.inode()):
                self.is_copy = False
                key_dir = self.paths.key_dir
                keys = find_keys_by_path(key_dir, self.path)
                if keys is None and (inode := self.pool.inode()):
                    # A store that is being created is bound before its file appears.
                    keys = find_keys_by_path(key_dir, self.path) or self._find_moved_keys(inode)
                self._keys = keys
            return self._keys

    def _find_moved_keys(self, inode: int) -> StoreKeys | None:
        rows = {}
        with suppress(*CORRUPTION_ERRORS), self.pool.borrow(inode) as conn:
            rows = read_log_rows(conn.db)
        # An older key directory knows only an earlier key of the store.
        writers = [key.partition("+")[0] for key, row in rows.items() if row.wrote and key.isprintable()]
        found = (find_keys_by_origin(self.paths.key_dir, origin) for origin in writers)
        keys = next(filter(None, found), None)
        if keys and is_bound_elsewhere(self.paths.key_dir, keys):
            self.is_copy = True  # reading a backup must not make it the store
        elif keys:
            self._rebind(keys)
        return keys

    def _rebind(self, keys: StoreKeys) -> None:
        with suppress(OSError):  # a read-only key directory still allows reads
            bind(self.paths.key_dir, self.path, self.paths.user, keys)
        self.is_copy = False

    @contextmanager
    def translate_errors(self) -> Iterator[None]:
        try:
            yield
        except _FILE_ERRORS as error:
            raise translate_error(error, self.path) from error

    @contextmanager
    def read(self, *, despite_problems: bool = False, fresh: bool = False) -> Iterator[LogSnapshot]:
        """Yield a snapshot, which is empty if there is no store. `fresh` bypasses cached pages."""
        with self.translate_errors():
            if fresh:
                self.pool.close()
            keys = self.find_keys()
            while True:
                # The anchors are read first. In the other order, a write in between would look like a rollback.
                trust = self._read_trust(keys) if keys else NOTHING_TRUSTED
                inode = self.pool.inode()
                if inode is None or (keys and not trust.state.current and self._is_being_created(keys)):
                    self._refuse_if_deleted()
                    yield self._empty_snapshot(trust)
                    return
                with self.pool.borrow(inode) as conn:
                    conn.begin("BEGIN")
                    snapshot = LogSnapshot(conn.db, trust, conn.health(trust, self.advisor))
                    if snapshot.problems and self._trust_changed(keys, trust):
                        keys = self.find_keys()
                        continue
                    # A forget lists its leaf before it commits, so this list has all of the snapshot's.
                    if keys:
                        snapshot.erased = keys.erased()
                    if not despite_problems:
                        snapshot.require("reads")
                    yield snapshot
                    return

    def _trust_changed(self, keys: StoreKeys | None, trust: TrustedState) -> bool:
        """Return whether the key directory changed since `trust` was read, which may explain a problem."""
        return keys.state() is not trust.state if keys else self.find_keys() is not None

    def _is_being_created(self, keys: StoreKeys) -> bool:
        with self.pool.borrow(self.pool.inode() or 0) as conn:
            return is_blank(conn.db) or bool(keys.state().current or keys.state().pending)

    def _read_trust(self, keys: StoreKeys) -> TrustedState:
        trust = keys.read()
        if trust.state.pending:
            with keys.lock:
                create.resolve_pending_key(keys, self.pool)
            return keys.read()
        return trust

    def _empty_snapshot(self, trust: TrustedState) -> LogSnapshot:
        db = connect("", create=True)
        create_tables(db)
        return LogSnapshot(db, trust, Health({}, (LOST,) if trust.state.current else ()))

    def require_writable(self) -> None:
        if self.read_only:
            raise InputError(
                "This memory is open read-only. Reopen it without --read-only.", code="read_only"
            )

    @contextmanager
    def locked(self) -> Iterator[StoreKeys]:
        """Hold the store's lock, and create the store if there is none."""
        self.require_writable()
        keys = self._keys
        if keys is None or self.is_copy:
            keys = self.keys if self.exists() else self.claim()
        try:
            with keys.lock:
                state = keys.state()
                if state.version < VERSION:  # an older release must not write once this one has
                    keys.save(state)
                if state.pending:
                    create.resolve_pending_key(keys, self.pool)
                if not state.current or not self.pool.inode():
                    self._create_if_blank(keys)
                yield keys
        except _FILE_ERRORS as error:
            self._refuse_if_deleted()
            raise translate_error(error, self.path) from error

    def create(self) -> None:
        """Create the store, unless it exists."""
        with self.locked():
            pass

    def _create_if_blank(self, keys: StoreKeys) -> None:
        state = keys.state()
        if inode := self.pool.inode():
            with self.pool.borrow(inode) as conn:
                if not is_blank(conn.db):
                    return
        self._refuse_if_deleted()
        self.pool.close()
        make_private_folder(self.folder)
        if state.current and not inode:
            self._move_to_evidence()
        if not state.current:
            keys.set_pending("welcome")
        create.create_store(keys, self.path)
        create.resolve_pending_key(keys, self.pool)
        self.first_run(keys)

    def first_run(self, keys: StoreKeys) -> None:
        """Call `on_first_run`, unless it has already completed. The caller holds the lock."""
        if self.on_first_run and keys.pending_task("welcome"):
            self.on_first_run()
            keys.clear_pending("welcome")

    def _move_to_evidence(self) -> None:
        """Move what is left of a lost store's files out of SQLite's way."""
        target = self.evidence("lost") / self.path.name
        for suffix in ("-wal", "-shm", ""):
            if os.path.exists(f"{self.path}{suffix}"):
                make_private_folder(target.parent)
                os.replace(f"{self.path}{suffix}", f"{target}{suffix}")

    def evidence(self, why: str) -> Path:
        """Return a new path in the evidence folder. Only the erasure of a prefix changes what is there."""
        now = time.strftime("%Y%m%d-%H%M%S", time.gmtime())
        return self.folder / "evidence" / f"{now}-{why}-{os.urandom(2).hex()}"

    @contextmanager
    def write(self, *, repairing: bool = False) -> Iterator[LogWriter]:
        """Take the lock, and run one transaction. See `transact`."""
        with self.locked() as keys, self.transact(keys, LogWriter, repairing=repairing) as writer:
            yield writer

    @contextmanager
    def transact(
        self,
        keys: StoreKeys,
        begin: Callable[[apsw.Connection, StoreKeys, TrustedState, Health], W],
        *,
        repairing: bool = False,
    ) -> Iterator[W]:
        """Run one transaction inside `locked`. It is signed and anchored when the block ends, or else rolled back.

        `repairing` lets it begin despite a problem that stops writes; `append` still refuses until that is fixed.
        """
        with self.pool.borrow(self.pool.inode() or 0) as conn:
            trust = keys.read()
            conn.begin("BEGIN IMMEDIATE")
            writer = begin(conn.db, keys, trust, conn.health(trust, self.advisor))
            if writer.problems:
                writer.require("reads")
                if not repairing:
                    writer.require("writes")
                if not any(problem.stops == "writes" for problem in writer.problems):
                    writer.quarantine_unsigned_rows()
            writer.latest_memory = self._latest_memory
            yield writer
            count_commit()
            self._commit(conn, keys, trust, writer)

    def _commit(
        self, conn: PooledConnection, keys: StoreKeys, trust: TrustedState, writer: LogWriter
    ) -> None:
        """Sign, commit, and then anchor. A crash in between leaves a log ahead of its anchor, which is no fault."""
        healthy_version = conn.forget_health()
        grown = writer.seal()
        to_anchor = [log for log in grown if _may_anchor(keys, writer, log)]
        conn.db.execute("COMMIT")
        anchors = dict(trust.anchors)
        for log in to_anchor:
            keys.anchor(log.head)
            anchors[log.origin] = log.head.note
        self._latest_memory = writer.latest_memory
        if self.is_copy and grown:
            self._rebind(keys)
        if healthy_version is not None and not writer.problems:
            trust = TrustedState(trust.state, anchors, trust.erased)
            conn.keep_health(healthy_version, trust, Health(writer.held, ()))
        self._trim_wal(conn.db)

    def _trim_wal(self, db: apsw.Connection) -> None:
        """Truncate a large WAL now and then, since overlapping readers keep SQLite from restarting it."""
        if time.monotonic() > self._next_wal_trim:
            with suppress(OSError, apsw.Error):  # the commit has already succeeded
                if os.path.getsize(f"{self.path}-wal") > WAL_LIMIT:
                    truncate_wal(db, 200)
            self._next_wal_trim = time.monotonic() + 0.5

    def publish(self, snapshot: LogSnapshot) -> None:
        """Durably anchor the snapshot's checkpoints. Call it before any of them leaves the store."""
        # Nothing can be signed under a read-only key directory, so its anchors cannot lag.
        if not snapshot.held or not os.access(self.keys.folder, os.W_OK):
            return
        keys, with_problems = self.keys, {problem.log for problem in snapshot.problems}
        with self.translate_errors():
            for log in snapshot.held.values():
                if log.origin not in with_problems and _anchor_lags(keys, log):
                    with keys.lock.if_free(1) as free:  # else its holder is about to write the anchor
                        if free and _anchor_lags(keys, log):
                            keys.anchor(log.head)
                with suppress(FileNotFoundError):
                    keys.flush_anchor(log.origin)


def _may_anchor(keys: StoreKeys, writer: LogWriter, log: Log) -> bool:
    """Return whether the log extends its anchor. To anchor any other would forget a rollback or a fork.

    So an anchor moves back only if it is discarded first, as the caller of `LogWriter.cut` does.
    """
    if log.origin == writer.state.current and not writer.problems:
        return True  # `assess_health` has compared the two
    anchor = verify_checkpoint(keys.read_anchor(log.origin) or "", log.signer.key)
    return anchor is None or (anchor.size <= log.head.size and extends(writer.db, log.no, log.head, anchor))


def _anchor_lags(keys: StoreKeys, log: Log) -> bool:
    anchor = verify_checkpoint(keys.read_anchor(log.origin) or "", log.signer.key)
    return anchor is None or anchor.size < log.head.size
