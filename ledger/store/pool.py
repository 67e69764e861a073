"""A pool of connections to one database file. Each is used by one thread at a time."""

import os
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

import apsw

from ledger.store.database import CORRUPTION_ERRORS, connect, is_blank
from ledger.store.health import Advisor, Health, assess_health, check_schema
from ledger.store.problems import Problem
from ledger.store.state import TrustedState

_MAX_IDLE = 4


class _Assessment(NamedTuple):
    data_version: int
    trust: TrustedState
    health: Health


class PooledConnection:
    """A connection and its last health, which holds until another connection commits, or the file or the keys change.

    An edit that goes round SQLite and shows in neither the file's times nor its size, such as one to the WAL alone,
    leaves that health as it was: the signed checkpoints, which records must match.
    """

    def __init__(self, pool: "Pool", db: apsw.Connection, inode: int) -> None:
        self._pool, self.db, self.inode = pool, db, inode
        self._schema: tuple[int, tuple[Problem, ...]] | None = None
        self._last: _Assessment | None = None
        self._stamp = pool.stamp

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._pool.take_back(self, has_failed=isinstance(error, apsw.Error))

    def begin(self, statement: str) -> None:
        """Begin a transaction, without the cached pages and health if the file has been written to since the last.

        SQLite learns of changes from the WAL's index alone, so it misses a `cp` over the file, and would mix cached
        pages with older ones. Its own writes reach the file only when it checkpoints the WAL, so this is rare.
        """
        if (stamp := self._pool.stamp) != self._stamp:
            self.db.release_memory()
            self._stamp, self._schema, self._last = stamp, None, None
        self.db.execute(statement)

    def health(self, trust: TrustedState, advisor: Advisor) -> Health:
        """Return the store's health. Call it inside a transaction."""
        version, last = self.db.execute("PRAGMA data_version").get, self._last
        if (
            last
            and last.data_version == version
            and last.trust.state is trust.state
            and last.trust.anchors == trust.anchors
        ):
            return last.health
        cookie = self.db.execute("PRAGMA schema_version").get
        if not self._schema or self._schema[0] != cookie:
            self._schema = cookie, check_schema(self.db)
        problems = self._schema[1]
        unreadable = any(problem.stops == "reads" for problem in problems)
        health = Health({}, ()) if unreadable else assess_health(self.db, trust, advisor)
        self._last = _Assessment(version, trust, Health(health.held, health.problems + problems))
        return self._last.health

    def forget_health(self) -> int | None:
        """Call it before a commit, which `data_version` does not count. Return that version if all was well."""
        last, self._last = self._last, None
        return last.data_version if last and not last.health.problems else None

    def keep_health(self, data_version: int, trust: TrustedState, health: Health) -> None:
        """Take the health after this connection's own commit as known."""
        self._last = _Assessment(data_version, trust, health)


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
        self.stamp: tuple[int, ...] = ()
        """The file's times and size, as `inode` last saw them."""

    def inode(self) -> int | None:
        """Return the file's inode, or None if the file is missing or empty."""
        try:
            status = os.stat(self._name)
        except (FileNotFoundError, NotADirectoryError):
            return None
        self.stamp = status.st_mtime_ns, status.st_ctime_ns, status.st_size
        return status.st_ino if status.st_size else None

    def borrow(self, inode: int) -> PooledConnection:
        """Return a connection to the file that is at the path now, for one `with` block."""
        with self._lock:
            conn = self._idle.pop() if self._idle else None
        if conn and conn.inode != inode:
            self._close(conn.db)
            self.close()
            conn = None
        return conn or PooledConnection(self, self._connect(self._path), inode)

    def take_back(self, conn: PooledConnection, *, has_failed: bool) -> None:
        """Roll back whatever is open. A connection that has raised an SQLite error is not used again."""
        if not has_failed and conn.db.in_transaction:
            with suppress(apsw.Error):
                conn.db.execute("ROLLBACK")
        with self._lock:
            if not has_failed and not conn.db.in_transaction and len(self._idle) < _MAX_IDLE:
                self._idle.append(conn)
                return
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
