"""Connections to one store's file, lent to one thread at a time."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import apsw

from ledger.keydir.state import TrustedState
from ledger.store.database import CORRUPTION_ERRORS, connect, is_blank
from ledger.store.health import Health, Problem, assess, check_schema

_IDLE = 4


@dataclass
class PooledConnection:
    """A connection, with its last assessment, which holds until the file or the key directory changes."""

    db: apsw.Connection
    inode: int
    schema: tuple[int, tuple[Problem, ...]] | None = None
    assessed: tuple[int, TrustedState, Health] | None = None

    def health(self, trust: TrustedState, projections: tuple[str, ...]) -> Health:
        """Call it inside a transaction."""
        version = self.db.execute("PRAGMA data_version").get
        if self.assessed and self.assessed[0] == version and _same(self.assessed[1], trust):
            return self.assessed[2]
        cookie = self.db.execute("PRAGMA schema_version").get
        if not self.schema or self.schema[0] != cookie:
            self.schema = cookie, check_schema(self.db, projections)
        problems = self.schema[1]
        health = Health({}, ()) if any(t.stops == "reads" for t in problems) else assess(self.db, trust)
        self.assessed = version, trust, Health(health.held, health.problems + problems)
        return self.assessed[2]


def _same(one: TrustedState, other: TrustedState) -> bool:
    return one.state is other.state and one.anchors == other.anchors


class Pool:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._name = str(path)
        self._idle: list[PooledConnection] = []
        self._lock = threading.Lock()

    def inode(self) -> int | None:
        """None if there is no file, or an empty one."""
        try:
            status = os.stat(self._name)
        except (FileNotFoundError, NotADirectoryError):
            return None
        return status.st_ino if status.st_size else None

    @contextmanager
    def borrow(self, inode: int) -> Iterator[PooledConnection]:
        """A connection to the file that is at the path now. One that met a disk error is not lent again."""
        with self._lock:
            link = self._idle.pop() if self._idle else None
        if link and link.inode != inode:
            link.db.close(True)
            self.close()
            link = None
        link = link or PooledConnection(connect(self._path), inode)
        sound = True
        try:
            yield link
        except apsw.Error:
            sound = False
            raise
        finally:
            if sound and link.db.in_transaction:
                with suppress(apsw.Error):
                    link.db.execute("ROLLBACK")
            with self._lock:
                keep = sound and not link.db.in_transaction and len(self._idle) < _IDLE
                if keep:
                    self._idle.append(link)
            if not keep:
                link.db.close(True)

    def remove_if_blank(self) -> None:
        if inode := self.inode():
            with suppress(*CORRUPTION_ERRORS):
                with self.borrow(inode) as link:
                    blank = is_blank(link.db)
                self.close()
                for suffix in ("-wal", "-shm", "") if blank else ():
                    Path(f"{self._path}{suffix}").unlink(missing_ok=True)

    def close(self) -> None:
        with self._lock:
            idle, self._idle = self._idle, []
        for link in idle:
            link.db.close(True)
