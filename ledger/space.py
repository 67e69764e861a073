"""What a server does besides answering, each job on a thread of its own so that no call waits for it."""

import logging
import threading
from collections.abc import Callable

from ledger.errors import MemsealError
from ledger.memory import decay
from ledger.memory.accesses import AccessCounter
from ledger.memory.pending import finish_pending_tasks
from ledger.search.semantic import Embedder
from ledger.store.store import Store

_log = logging.getLogger("memseal")


class Background:
    def __init__(
        self, store: Callable[[], Store], accesses: AccessCounter, embedder: Embedder, auto_decay: bool
    ) -> None:
        """`store` is first called on a thread, since opening may have work of its own to finish."""
        self._stopped = threading.Event()
        jobs: list[tuple[Callable[[], object], float]] = [
            (lambda: _sync(store()), 30),
            (lambda: embedder.catch_up(stop=self._stopped.is_set), 2),
        ]
        if auto_decay:
            jobs.append((lambda: decay_daily(store(), accesses), 3600))
        self._threads = [threading.Thread(target=self._repeat, args=job, daemon=True) for job in jobs]
        for thread in self._threads:
            thread.start()

    def _repeat(self, job: Callable[[], object], every: float) -> None:
        delay, last = 1.0, ""
        while not self._stopped.wait(delay):
            delay, failure = every, ""
            try:
                job()
            except MemsealError as error:
                failure = str(error)
            except Exception as error:  # the next round may fare better, and a traceback helps no user
                failure = f"Background work failed ({type(error).__name__}). It will be tried again."
            if failure and failure != last:
                _log.warning("memseal: %s", failure)
            last = failure

    def stop(self) -> None:
        """A job that is under way gets a moment to end. Cut off at exit, it is as safe as any other crash."""
        self._stopped.set()
        for thread in self._threads:
            thread.join(1)


def _sync(store: Store) -> None:
    finish_pending_tasks(store)
    if store.setting("sync"):
        from ledger.sync.run import sync_in_background

        sync_in_background(store)


def decay_daily(store: Store, accesses: AccessCounter) -> None:
    with store.read() as snapshot:
        due = snapshot.own and decay.decay_is_due(snapshot)
    if due:
        with accesses.write() as writer:
            decay.decay(writer)
