"""The index's file: where it lives, and how it is created, replaced and scrubbed."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import lru_cache
from pathlib import Path

import apsw

from ledger.index.cursor import Cursor, read_cursor
from ledger.index.fitness import decay_by
from ledger.index.schema import SCHEMA
from ledger.keydir.directory import LOCK_SECONDS
from ledger.store.database import BUSY_MS, CORRUPTION_ERRORS, WAL_LIMIT, truncate_wal
from ledger.store.pool import Pool
from ledger.system.files import make_private_folder, remove, write_atomically
from ledger.system.locks import FileLock

# https://bford.info/cachedir/
_CACHEDIR_TAG = b"Signature: 8a477f597d28d172789f06886806bc55\n# memseal rebuilds this index from the log.\n"
_NO_INDEX = Cursor("", "", "null", 0, {})


def connect(path: Path | str) -> apsw.Connection:
    """Open an index. A commit is not synced, since the log can replace what a power cut loses."""
    db = apsw.Connection(str(path))
    db.set_busy_timeout(BUSY_MS)
    db.create_scalar_function("decay_by", lru_cache(maxsize=4096)(decay_by), 2, deterministic=True)
    db.execute(
        "PRAGMA synchronous=NORMAL; PRAGMA fullfsync=ON; PRAGMA secure_delete=ON; PRAGMA cell_size_check=ON;"
        f"PRAGMA cache_size=-32000; PRAGMA journal_size_limit={WAL_LIMIT}"
    ).fetchall()
    return db


def create_scratch() -> apsw.Connection:
    """Return an empty index that has no file name, so that a crash leaves nothing behind."""
    db = connect("")
    with db:
        db.execute(SCHEMA)
    return db


class IndexFile:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.path = folder / "index.db"
        self.pool = Pool(self.path, connect)
        self.lock = FileLock(folder / "lock", LOCK_SECONDS)
        """Held for each write. Take it after the store's lock, never before."""
        self.build_lock = FileLock(folder / "build.lock", LOCK_SECONDS, heartbeat=True)
        self._last: tuple[object, Cursor] = None, _NO_INDEX

    @contextmanager
    def begin(self) -> Iterator[tuple[apsw.Connection, Cursor]]:
        """Yield a connection in a transaction, and its cursor. A missing or unreadable index has an empty cursor."""
        began = False
        if inode := self.pool.inode():
            try:
                with self.pool.borrow(inode) as conn:
                    conn.db.execute("BEGIN")
                    cursor, began = self._read_cursor(conn.db), True
                    yield conn.db, cursor
            except CORRUPTION_ERRORS:
                if began:
                    raise
        if not began:
            with closing(connect(":memory:")) as db:
                yield db, _NO_INDEX

    def _read_cursor(self, db: apsw.Connection) -> Cursor:
        """Read it again only if this connection or another has written since."""
        stamp, (read_at, cursor) = (db, db.execute("PRAGMA data_version").get, db.total_changes()), self._last
        if stamp != read_at:
            cursor = read_cursor(db)
            self._last = stamp, cursor
        return cursor

    def create_folder(self) -> None:
        if not (self.folder / "CACHEDIR.TAG").exists():
            make_private_folder(self.folder)
            write_atomically(self.folder / "CACHEDIR.TAG", _CACHEDIR_TAG)

    def install(self, built: apsw.Connection) -> None:
        """Copy an index over this one in one transaction, so that other processes need not reopen it."""
        with suppress(*CORRUPTION_ERRORS, apsw.ReadOnlyError):
            return self._copy_from(built)
        self.delete()
        return self._copy_from(built)

    def _copy_from(self, built: apsw.Connection) -> None:
        if not self.path.exists():
            self.delete()  # a WAL that outlived its file would corrupt the new one
            os.close(os.open(self.path, os.O_CREAT | os.O_WRONLY, 0o600))
        with closing(connect(self.path)) as db:
            with db.backup("main", built, "main") as backup:
                backup.step()
            db.pragma("journal_mode", "wal")
            truncate_wal(db, 100)

    def delete(self) -> None:
        self.pool.close()
        for suffix in ("-wal", "-shm", "-journal", ""):
            remove(Path(f"{self.path}{suffix}"))

    def is_damaged(self) -> bool:
        self.pool.close()
        with suppress(*CORRUPTION_ERRORS), self.begin() as (db, _):
            return bool(db.execute("PRAGMA integrity_check(1)").get != "ok")
        return True

    def flush(self) -> bool:
        """Sync the file and empty its WAL, which may hold erased words. Return False if a reader is in the way."""
        if not (inode := self.pool.inode()):
            return True
        with self.lock, self.pool.borrow(inode) as conn:
            return truncate_wal(conn.db, 100)
