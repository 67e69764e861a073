"""The stores that a server has open, one for each user, and the four tools that manage them."""

import threading
import time
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import apsw

from ledger.agents.hook.answering import HookListener
from ledger.api import Spaces
from ledger.api.upkeep import open_spaces, start_background
from ledger.proof.times import format_time
from ledger.system.files import measure_folder
from ledger.system.logs import log
from ledger.system.paths import StorePaths, find_paths
from mcp_server.options import Options

MAX_OPEN = 10
"""Sync, embedding and decay run only for the stores that are open."""
REPLY_CHARS = 40_000
"""A longer list is paged, and a longer export goes to a file. Some clients cut a reply that is much longer."""


@dataclass
class _Entry:
    spaces: Spaces
    in_use: int = 0
    calls: int = 0
    last_call: float | None = None


class OpenStores:
    """A thread-safe LRU cache. A store that is evicted while a call runs closes when that call ends.

    Closing may wait for the store's lock, so an evicted store closes on a thread of its own.
    """

    def __init__(self, options: Options) -> None:
        self._options = options
        self._lock = threading.Lock()
        self._open: OrderedDict[str, _Entry] = OrderedDict()
        self._closing: dict[threading.Thread, Spaces] = {}
        self._deleted: set[str] = set()
        self._hooks: HookListener | None = None

    def attach(self, user: str) -> Spaces:
        """Open the server's own store ahead of any call, start its background work, and answer its hooks.

        A read-only server answers none, since each answer leaves a receipt.
        """
        with self._hold(user) as spaces:
            if not self._options.read_only:
                self._hooks = HookListener(
                    spaces.paths, partial(self._hold, user), preload=self._options.hooks
                )
            return spaces

    def use(self, user: str) -> AbstractContextManager[Spaces]:
        """Yield the spaces that the user's callers share, for one call."""
        return self._hold(user, is_call=True)

    @contextmanager
    def _hold(self, user: str, *, is_call: bool = False) -> Iterator[Spaces]:
        entry = self._acquire(user)
        if is_call:
            entry.calls += 1
            entry.last_call = time.time()
        try:
            yield entry.spaces
        finally:
            self._release(user, entry)

    def paths(self, user: str) -> StorePaths:
        entry = self._open.get(user)
        return (
            entry.spaces.paths if entry else find_paths(self._options.data_dir, self._options.key_dir, user)
        )

    def prepare_exit(self) -> None:
        """Answer no more hooks, and save the access counts."""
        if self._hooks:
            self._hooks.close()
        with self._lock:
            opened = [entry.spaces for entry in self._open.values()] + list(self._closing.values())
        for spaces in opened:
            spaces.flush()

    def close(self) -> None:
        self.prepare_exit()  # first, while a signal's own call can still find these stores and wait for them
        for user in self._list_open():
            self._detach(user)
        with self._lock:
            closing = list(self._closing)
        for thread in closing:
            thread.join()

    def list_users(self, only: str | None) -> dict[str, Any]:
        users = sorted(user for user in self._list_open() if only in (None, user))
        return {"users": users, "count": len(users), "maxActiveUsers": MAX_OPEN}

    def get_user_stats(self, user: str) -> dict[str, Any]:
        entry = self._open.get(user)
        return {
            "userId": user,
            "attached": entry is not None,
            "lastAccess": format_time(int(entry.last_call * 1000)) if entry and entry.last_call else None,
            # SQLite counts its heap for the whole process, so each open store gets an equal share.
            "memoryUsage": apsw.memory_used() // max(len(self._open), 1) if entry else 0,
            "storageUsage": measure_folder(self.paths(user).folder),
            "queryCount": entry.calls if entry else 0,
        }

    def is_attached(self, user: str) -> dict[str, Any]:
        return {"attached": user in self._open, "userId": user}

    def detach_user(self, user: str) -> dict[str, Any]:
        state = "is closed. Its next use opens it again" if self._detach(user) else "was not open"
        return {"success": True, "message": f"The store of {user} {state}."}

    def _list_open(self) -> list[str]:
        with self._lock:
            return list(self._open)

    def _acquire(self, user: str) -> _Entry:
        if (known := self._open.get(user)) and known.spaces.log.is_deleted():
            self._deleted.add(user)
            self._detach(user)
        with self._lock:
            if user not in self._open:
                self._open[user] = _Entry(self._open_space(user))
            entry = self._open[user]
            self._open.move_to_end(user)
            entry.in_use += 1
            if len(self._open) > MAX_OPEN:
                _, oldest = self._open.popitem(last=False)
                if not oldest.in_use:
                    self._close_aside(oldest.spaces)
        return entry

    def _release(self, user: str, entry: _Entry) -> None:
        with self._lock:
            entry.in_use -= 1
            if not entry.in_use and self._open.get(user) is not entry:
                self._close_aside(entry.spaces)

    def _close_aside(self, spaces: Spaces) -> None:
        """Start to close a store. The caller holds the cache's lock."""

        def close() -> None:
            try:
                spaces.close()
            finally:
                with self._lock:
                    del self._closing[thread]

        thread = threading.Thread(target=close, name="close")
        self._closing[thread] = spaces
        thread.start()

    def _detach(self, user: str) -> bool:
        with self._lock:
            entry = self._open.pop(user, None)
            idle = entry is not None and not entry.in_use
        if entry and idle:
            entry.spaces.close()
        return entry is not None

    def _open_space(self, user: str) -> Spaces:
        def report(what: str, done: int, total: int) -> None:
            if what.startswith("Upgrading"):
                log.warning("%s", what)

        paths = self.paths(user)
        if user in self._deleted:
            # The configured user's store is made on any use, but a read must not revive a deleted one.
            paths = paths._replace(configured_user="")
        spaces = open_spaces(paths, read_only=self._options.read_only, agent=True, progress=report)
        start_background(spaces, auto_decay=self._options.auto_decay)
        return spaces
