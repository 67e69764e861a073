"""The index's file: where it lives, and how it is created, checked, replaced and scrubbed."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import apsw

from ledger.store.database import BUSY_MS, CORRUPTION_ERRORS, WAL_LIMIT, truncate_wal
from ledger.store.index import checksums
from ledger.store.index.checksums import IndexDamagedError
from ledger.store.index.cursor import Cursor, read_cursor
from ledger.store.index.fitness import decay_by
from ledger.store.index.schema import SCHEMA
from ledger.store.keydir import LOCK_SECONDS
from ledger.store.pool import Pool
from ledger.system.files import file_stamp, make_private_folder, remove, write_atomically
from ledger.system.locks import FileLock

# https://bford.info/cachedir/
_CACHEDIR_TAG = b"Signature: 8a477f597d28d172789f06886806bc55\n# memseal rebuilds this index from the log.\n"
NO_INDEX = Cursor("", "", "null", 0, {})
PAST_INDEXES = 3
"""How many indexes of past moments are kept."""
DAMAGE_ERRORS = (IndexDamagedError, *CORRUPTION_ERRORS)


def connect(path: Path | str, vfs: str | None = None) -> apsw.Connection:
    """Open an index without asking for its seal."""
    return _set_up(apsw.Connection(str(path), vfs=vfs))


def _connect_checked(path: Path) -> apsw.Connection:
    return _set_up(checksums.open_checked(path, BUSY_MS))


def _set_up(db: apsw.Connection) -> apsw.Connection:
    """A commit is not synced, since the log can replace what a power cut loses."""
    db.set_busy_timeout(BUSY_MS)
    db.create_scalar_function("decay_by", lru_cache(maxsize=4096)(decay_by), 2, deterministic=True)
    try:
        db.execute(
            "PRAGMA synchronous=NORMAL; PRAGMA fullfsync=ON; PRAGMA secure_delete=ON; PRAGMA cell_size_check=ON;"
            f"PRAGMA cache_size=-32000; PRAGMA journal_size_limit={WAL_LIMIT}"
        ).fetchall()
    except BaseException:
        checksums.close(db)
        raise
    return db


def create_scratch() -> apsw.Connection:
    """Return an empty index that has no file name, so that a crash leaves nothing behind."""
    db = connect("")
    with db:
        db.execute(SCHEMA)
    return db


@contextmanager
def begin_without_index() -> Iterator[tuple[apsw.Connection, Cursor]]:
    with closing(connect(":memory:")) as db:
        yield db, NO_INDEX


class IndexFile:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.path = folder / "index.db"
        self._tag = folder / "CACHEDIR.TAG"
        self.pool = Pool(self.path, _connect_checked, checksums.close)
        self.lock = FileLock(folder / "lock", LOCK_SECONDS)
        """Held for each write. Take it after the store's lock, never before."""
        self.build_lock = FileLock(folder / "build.lock", LOCK_SECONDS, heartbeat=True)
        self.past_lock = FileLock(folder / "past.lock", LOCK_SECONDS, heartbeat=True)
        """Held while an index of the past is built. An erasure does not wait for it."""
        self._last: tuple[object, Cursor] = None, NO_INDEX

    def close(self) -> None:
        for file in (self, *vars(self).get("_past", ())):
            file.pool.close()

    def is_built(self) -> bool:
        """Return False if there is no index, or one that is already known to need a rebuild."""
        return bool(self.pool.inode()) and checksums.is_sealed(self.path)

    @contextmanager
    def begin(self) -> Iterator[tuple[apsw.Connection, Cursor]]:
        """Yield a connection in a transaction, and its cursor, which is `NO_INDEX` if it is missing or damaged."""
        began = False
        if (inode := self.pool.inode()) and checksums.is_sealed(self.path):
            try:
                with self.pool.borrow(inode) as conn:
                    conn.db.execute("BEGIN")
                    cursor, began = self._read_cursor(conn.db), True
                    yield conn.db, cursor
            except DAMAGE_ERRORS:
                if began:
                    raise
        if not began:
            with begin_without_index() as nothing:
                yield nothing

    def query(self, sql: str, params: Sequence[bytes]) -> tuple[list[Any], Cursor]:
        """Return one statement's rows and the cursor after it, as `begin` gives it. This needs no transaction."""
        if (inode := self.pool.inode()) and checksums.is_sealed(self.path):
            with suppress(*DAMAGE_ERRORS), self.pool.borrow(inode) as conn:
                return conn.db.execute(sql, params).fetchall(), self._read_cursor(conn.db)
        return [], NO_INDEX

    def commit(self, db: apsw.Connection) -> None:
        """Commit the transaction that `begin` opened, and seal it. The caller holds the lock."""
        if db.txn_state() != apsw.SQLITE_TXN_WRITE:
            db.execute("COMMIT")
            return
        number = db.pragma("user_version") + 1
        db.execute(f"PRAGMA user_version={number}; COMMIT")
        with suppress(FileNotFoundError):  # a reader has just found damage
            checksums.write_seal(self.path, number)

    def _read_cursor(self, db: apsw.Connection) -> Cursor:
        """Read it again only if this connection or another has written since."""
        stamp, (read_at, cursor) = (db, db.execute("PRAGMA data_version").get, db.total_changes()), self._last
        if stamp != read_at:
            cursor = read_cursor(db)
            self._last = stamp, cursor
        return cursor

    def create_folder(self) -> None:
        if not self._tag.exists():
            make_private_folder(self.folder)
            write_atomically(self._tag, _CACHEDIR_TAG)

    @contextmanager
    def open_remains(self) -> Iterator[apsw.Connection | None]:
        """Yield whatever can still be read of this index, even without a seal, or None."""
        with ExitStack() as opened:
            db = None
            with suppress(*DAMAGE_ERRORS):
                if self.pool.inode():
                    # Release 2 kept no sums. All that can be checked there is the file's structure.
                    has_sums = os.path.exists(f"{self.path}{checksums.SUMS}")
                    found = connect(self.path, checksums.CHECKING.name if has_sums else None)
                    opened.callback(checksums.close, found)
                    found.execute("BEGIN")
                    if has_sums or found.execute("PRAGMA integrity_check(1)").get == "ok":
                        db = found
            yield db

    def install(self, built: apsw.Connection) -> None:
        """Copy an index over this one in one transaction, so that other processes need not reopen it."""
        try:
            self._copy_from(built)
        except (*DAMAGE_ERRORS, apsw.ReadOnlyError):
            self.delete()
            self._copy_from(built)

    def _copy_from(self, built: apsw.Connection) -> None:
        if not self.pool.inode():
            self.delete()  # a WAL that outlived its file would corrupt the new one
            os.close(os.open(self.path, os.O_CREAT | os.O_WRONLY, 0o600))
        number = (checksums.read_seal(self.path) or 0) + 1
        built.pragma("user_version", number)
        db = connect(self.path, checksums.OVERWRITING.name)
        try:
            with db.backup("main", built, "main") as backup:
                backup.step()
            db.pragma("journal_mode", "wal")
            truncate_wal(db, 100)
        finally:
            checksums.close(db)
        checksums.write_seal(self.path, number, create=True)
        if not self.check():  # the old file's header may have spoiled the copy
            raise checksums.damage_error(self.path)

    def delete(self) -> None:
        self.pool.close()
        checksums.report_damage(self.path)
        for suffix in ("-wal", "-shm", "-journal", ""):
            remove(Path(f"{self.path}{suffix}"))
            remove(Path(f"{self.path}{suffix}{checksums.SUMS}"))

    def check(self, *, thorough: bool = False) -> bool:
        """Read every page from the disk, and return whether the index is intact. If not, it is rebuilt when used.

        `thorough` also compares each table with its SQL indexes, which takes several times as long.
        """
        with suppress(*DAMAGE_ERRORS):
            db = _connect_checked(self.path)
            try:
                read_cursor(db)
                check = "integrity_check" if thorough else "quick_check"
                if db.execute(f"PRAGMA {check}(1)").get == "ok":
                    return True
            finally:
                checksums.close(db)
        checksums.report_damage(self.path)
        return False

    def flush(self) -> bool:
        """Sync the file and empty its WAL, which may hold erased words. Return False if a reader is in the way."""
        if not (inode := self.pool.inode()):
            return True
        with self.lock, self.pool.borrow(inode) as conn:
            return truncate_wal(conn.db, 100)

    @cached_property
    def _past(self) -> list["IndexFile"]:
        return [IndexFile(self.folder / "past" / str(number)) for number in range(PAST_INDEXES)]

    def list_past(self) -> list["IndexFile"]:
        """Return the places for indexes of the past, the one that was used last first."""
        return sorted(self._past, key=lambda file: (file_stamp(file._tag) or (0, 0, 0))[1], reverse=True)

    def mark_used(self) -> None:
        with suppress(OSError):
            os.utime(self._tag)

    def clear_past(self) -> bool:
        """Empty the indexes of the past. Return False if a reader is in the way.

        They are overwritten, since a file that another process has open would outlive its deletion.
        """
        is_clean = True
        for file in self._past:
            if file.folder.is_dir():
                with file.lock:
                    with file.begin() as (_, cursor):
                        is_empty = cursor is not NO_INDEX and not cursor.logs
                    if not is_empty:
                        with closing(create_scratch()) as empty:
                            file.install(empty)
                    is_clean = file.flush() and is_clean
        return is_clean
