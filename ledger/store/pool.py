"""A pool of connections to one database file. Each is used by one thread at a time."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import apsw

from ledger.store.database import CORRUPTION_ERRORS, connect, is_blank
from ledger.store.health import Health, Problem, assess_health, check_schema
from ledger.store.state import TrustedState

_MAX_IDLE = 4


class PooledConnection:
    """A connection and its cached health, which is valid until the file or the key directory changes."""

    def __init__(self, db: apsw.Connection, inode: int) -> None:
        self.db, self.inode = db, inode
        self.schema: tuple[int, tuple[Problem, ...]] | None = None
        self.cached: tuple[int, TrustedState, Health] | None = None

    def health(self, trust: TrustedState) -> Health:
        """Return the store's health. Call it inside a transaction."""
        version = self.db.execute("PRAGMA data_version").get
        if self.cached:
            at_version, trusted, health = self.cached
            if at_version == version and trusted.state is trust.state and trusted.anchors == trust.anchors:
                return health
        cookie = self.db.execute("PRAGMA schema_version").get
        if not self.schema or self.schema[0] != cookie:
            self.schema = cookie, check_schema(self.db)
        problems = self.schema[1]
        unreadable = any(problem.stops == "reads" for problem in problems)
        health = Health({}, ()) if unreadable else assess_health(self.db, trust)
        self.cached = version, trust, Health(health.held, health.problems + problems)
        return self.cached[2]


def _close(db: apsw.Connection) -> None:
    db.close(force=True)


class Pool:
    def __init__(
        self,
        path: Path,
        connect: Callable[[Path], apsw.Connection] = connect,
        close: Callable[[apsw.Connection], None] = _close,
    ) -> None:
        self._connect, self._close = connect, close
        self._path = path
        self._name = str(path)
        self._idle: list[PooledConnection] = []
        self._lock = threading.Lock()

    def inode(self) -> int | None:
        """Return the file's inode, or None if the file is missing or empty."""
        try:
            status = os.stat(self._name)
        except (FileNotFoundError, NotADirectoryError):
            return None
        return status.st_ino if status.st_size else None

    @contextmanager
    def borrow(self, inode: int) -> Iterator[PooledConnection]:
        """Yield a connection to the file that is at the path now. One that raised an SQLite error is not reused."""
        with self._lock:
            conn = self._idle.pop() if self._idle else None
        if conn and conn.inode != inode:
            self._close(conn.db)
            self.close()
            conn = None
        conn = conn or PooledConnection(self._connect(self._path), inode)
        reusable = True
        try:
            yield conn
        except apsw.Error:
            reusable = False
            raise
        finally:
            if reusable and conn.db.in_transaction:
                with suppress(apsw.Error):
                    conn.db.execute("ROLLBACK")
            with self._lock:
                keep = reusable and not conn.db.in_transaction and len(self._idle) < _MAX_IDLE
                if keep:
                    self._idle.append(conn)
            if not keep:
                self._close(conn.db)

    def remove_if_blank(self) -> None:
        if inode := self.inode():
            with suppress(*CORRUPTION_ERRORS):
                with self.borrow(inode) as conn:
                    blank = is_blank(conn.db)
                self.close()
                if blank:
                    for suffix in ("-wal", "-shm", ""):
                        Path(f"{self._path}{suffix}").unlink(missing_ok=True)

    def close(self) -> None:
        with self._lock:
            idle, self._idle = self._idle, []
        for conn in idle:
            self._close(conn.db)
