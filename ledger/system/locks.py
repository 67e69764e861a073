"""Locks between threads and processes, which name their holder and can be waited for with a time limit.

Waiters queue in the kernel. With SQLite's busy timeout, which polls, some would starve.
"""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from ledger.errors import StorageError
from ledger.system.files import BINARY, file_stamp

on_wait: ContextVar[Callable[[float], None]] = ContextVar("on_wait", default=lambda waited: None)
"""Called with the seconds waited while `with lock` waits, and once more at the end. It raises to give up."""
wait_limit: ContextVar[float] = ContextVar("wait_limit", default=float("inf"))
"""The seconds of the enclosing `waiting_at_most`, for callers of `if_free`."""

_POLL_SECONDS = 0.05
_REPORT_SECONDS = 2

if sys.platform == "win32":
    import msvcrt

    def _lock(descriptor: int, wait: bool) -> bool:
        while True:
            with suppress(PermissionError):
                msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
                return True
            if not wait:
                return False
            time.sleep(0.002)

    def _unlock(descriptor: int) -> None:
        os.lseek(descriptor, 0, os.SEEK_SET)
        msvcrt.locking(descriptor, msvcrt.LK_UNLCK, 1)

else:
    import fcntl

    def _lock(descriptor: int, wait: bool) -> bool:
        with suppress(BlockingIOError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            return True
        return False

    def _unlock(descriptor: int) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_UN)


@contextmanager
def waiting_at_most(seconds: float) -> Iterator[None]:
    """Make each `with lock` in the block give up sooner. It is for optional work that a read does on the side."""

    def give_up(waited: float) -> None:
        if waited >= seconds:
            raise StorageError("Another process is writing. Try again.", code="locked")

    token, limit_token = on_wait.set(give_up), wait_limit.set(seconds)
    try:
        yield
    finally:
        wait_limit.reset(limit_token)
        on_wait.reset(token)


class _Waiter(threading.Thread):
    """Sleeps in the kernel for a lock, which has no time limit of its own."""

    def __init__(self, descriptor: int) -> None:
        super().__init__(daemon=True)
        self.descriptor = descriptor
        self.granted = threading.Event()
        self._wanted = True
        self._guard = threading.Lock()
        self.start()

    def run(self) -> None:
        _lock(self.descriptor, True)
        with self._guard:
            self.granted.set()
            if not self._wanted:
                _close(self.descriptor)

    def resume(self) -> bool:
        """Want the lock again. Return False if it has come and gone meanwhile."""
        with self._guard:
            self._wanted = not self.granted.is_set()
            return self._wanted

    def abandon(self) -> None:
        with self._guard:
            self._wanted = False
            if self.granted.is_set():
                _close(self.descriptor)


def _close(descriptor: int) -> None:
    try:
        _unlock(descriptor)
    finally:
        os.close(descriptor)


class FileLock:
    """A reentrant lock that is released when its holder dies.

    `with lock` gives up once a holder has kept it for `timeout` seconds. With `heartbeat`, for work of any
    length, that counts from the holder's last sign of life, so only a suspended process is given up on.
    """

    def __init__(self, path: Path, timeout: float = float("inf"), *, heartbeat: bool = False) -> None:
        self._heartbeat = heartbeat
        self._released = threading.Event()
        self._path = str(path)
        self._timeout = timeout
        self._threads = threading.RLock()
        self._descriptor = -1
        self._depth = 0
        self._waiter: _Waiter | None = None

    def acquire(self, timeout: float, check: Callable[[], None] = lambda: None) -> bool:
        """Return whether the lock was taken in time. `check` is called while waiting, and may raise."""
        deadline = time.monotonic() + timeout

        def wait_for(ready: Callable[[float], bool]) -> bool:
            while (left := deadline - time.monotonic()) > 0:
                check()
                if ready(min(left, _POLL_SECONDS)):
                    return True
            return False

        if not (self._threads.acquire(False) or wait_for(lambda left: self._threads.acquire(timeout=left))):
            return False
        taken = False
        try:
            taken = self._depth > 0 or self._lock_file(wait_for if timeout > 0 else None)
        finally:
            if taken:
                self._depth += 1
            else:
                self._threads.release()
        return taken

    def _lock_file(self, wait_for: Callable[[Callable[[float], bool]], bool] | None) -> bool:
        descriptor = os.open(self._path, os.O_RDWR | os.O_CREAT | BINARY, 0o600)
        if not _lock(descriptor, False):
            if wait_for is None:
                os.close(descriptor)
                return False
            if (waiter := self._waiter) and waiter.resume():
                os.close(descriptor)
            else:
                waiter = _Waiter(descriptor)
            granted = False
            try:
                granted = wait_for(waiter.granted.wait)
            finally:
                self._waiter = None if granted else waiter
                if not granted:
                    waiter.abandon()
            if not granted:
                return False
            descriptor = waiter.descriptor
        self._descriptor = descriptor
        if self._heartbeat:
            self._released = threading.Event()
            threading.Thread(target=self._beat, args=(self._released,), daemon=True).start()
        with suppress(OSError):  # a full disk must not stop the write that frees some of it
            os.write(descriptor, b" %-10d" % os.getpid())
        return True

    def _beat(self, released: threading.Event) -> None:
        while not released.wait(self._timeout / 4):
            with suppress(OSError):
                os.utime(self._path)

    def release(self) -> None:
        self._depth -= 1
        try:
            if self._depth == 0:
                if self._heartbeat:
                    self._released.set()
                _close(self._descriptor)
        finally:
            self._threads.release()

    def holder(self) -> str:
        """Describe whoever took the lock last."""
        with suppress(OSError, ValueError), open(self._path, "rb", buffering=0) as file:
            file.seek(1)  # Windows lets nobody else read the locked byte
            if (pid := int(file.read(10))) != os.getpid():
                return f"process {pid}"
        return "another memseal process or thread"

    def __enter__(self) -> None:
        if self.acquire(0):
            return
        started, hook = time.monotonic(), on_wait.get()

        def check() -> None:
            hook(time.monotonic() - started)

        if not self.acquire(min(self._timeout, _REPORT_SECONDS), check):
            from ledger.system.logs import log

            log.warning("Waiting for %s, which holds %s.", self.holder(), self._path)
            stamp = file_stamp(self._path)
            while not self.acquire(self._timeout - _REPORT_SECONDS, check):
                earlier, stamp = stamp, file_stamp(self._path)
                if stamp != earlier and self._timeout > _REPORT_SECONDS:  # another holder, or a heartbeat
                    continue
                raise StorageError(
                    f"Gave up after waiting {self._timeout:g} seconds for {self.holder()}, which holds the lock "
                    f"{self._path}. This call changed nothing. Let that process finish, or resume or end it.",
                    code="locked",
                )
        try:
            hook(0)
        except BaseException:
            self.release()
            raise

    def __exit__(self, *raised: object) -> None:
        self.release()

    @contextmanager
    def if_free(self, within: float = 0) -> Iterator[bool]:
        """Hold the lock if it is free now or within this many seconds, and yield whether it is held."""
        taken = self.acquire(within)
        try:
            yield taken
        finally:
            if taken:
                self.release()
