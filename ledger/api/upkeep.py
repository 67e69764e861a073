"""The work that nobody calls for: upgrades, what a crash left unfinished, and the jobs that run in the background.

Rarely needed modules are imported where they are used, so that the command line starts quickly.
"""

import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from ledger.audit.migrations import migrate
from ledger.errors import MemsealError
from ledger.memory import decay
from ledger.memory.erasure import apply_forgets
from ledger.memory.spaces import Spaces
from ledger.memory.store import Store
from ledger.store.acts import acting
from ledger.store.index.retry import repeatable
from ledger.store.index.staging import has_unfinished_import
from ledger.system.hints import for_terminal
from ledger.system.locks import waiting_at_most
from ledger.system.paths import StorePaths
from ledger.system.progress import Progress, no_progress


def open_spaces(
    paths: StorePaths, *, read_only: bool = False, agent: bool = False, progress: Progress = no_progress
) -> Spaces:
    store = Store(paths, read_only=read_only)
    store.index.progress = progress
    store.log.on_first_run = partial(_import_legacy_store, store)
    return Spaces(store, finish_pending_tasks, agent=agent)


def _import_legacy_store(store: Store) -> None:
    paths = store.log.paths
    if paths.user == paths.configured_user:
        from ledger.transfer.importing import adopt_old_store

        adopt_old_store(store, use_home=paths.is_default)


def finish_pending_tasks(store: Store, *, with_imports: bool = True) -> None:
    """Migrate, and finish interrupted work. On failure it stays pending, and an erased memory stays hidden."""
    log = store.log
    with suppress(MemsealError, OSError), waiting_at_most(2), repeatable(), acting(None):
        if log.read_only or not log.exists():
            return
        migrate(store)
        keys = log.keys
        if keys.pending_task("welcome"):
            with log.locked():
                log.first_run(keys)
        if log.is_copy:
            return
        if "cutting" in log.settings:
            from ledger.sync.membership.signers import finish_cuts

            finish_cuts(store)
        if keys.pending_task("scrub"):
            with store.index.write(repairing=True, patience=1) as writer:
                apply_forgets(writer)
            store.index.scrub(patience=1)
        if with_imports and has_unfinished_import(store.index):
            with keys.import_lock.if_free() as free:
                if free:
                    store.finish_import(store.index.progress)


def start_background(spaces: Spaces, *, auto_decay: bool) -> None:
    """Run the jobs until the spaces are closed."""
    if not spaces.read_only and not spaces.stop_jobs:
        spaces.stop_jobs = _Jobs(spaces, auto_decay).stop


def decay_if_due(store: Store) -> None:
    store.accesses.flush()
    decay.decay_unattended(store)


class _Jobs:
    """Each job has a thread of its own, so that no call waits for it. A job that is not set up has none."""

    def __init__(self, spaces: Spaces, auto_decay: bool) -> None:
        self._spaces = spaces
        self._stopped = threading.Event()
        self._threads: list[threading.Thread] = []
        self._started: set[tuple[Store, str]] = set()
        self._rounds = 0
        self._start(self._keep_up, every=1)
        self._start(self._tend, every=3)
        if auto_decay:
            self._start(lambda: decay_if_due(spaces.personal), every=3600)

    def stop(self) -> None:
        """A job that outlasts the wait is as safe at exit as any crash."""
        self._stopped.set()
        while self._threads:
            self._threads.pop().join(1)

    def _list_stores(self) -> list[Store]:
        return [self._spaces.personal, *(store for _, store in self._spaces.teams())]

    def _keep_up(self) -> None:
        """Index what is new, and start the jobs that were set up since the last time."""
        jobs = {"sync": (self._sync, 30), "stamps": (self._stamp, 30), "semantic": (self._embed, 2)}
        for store in self._list_stores():
            for setting, (job, seconds) in jobs.items():
                if setting in store.log.settings and (store, setting) not in self._started:
                    self._started.add((store, setting))
                    self._start(partial(self._run_if_attached, job, store), every=seconds, delay=0)
            store.index.catch_up_if_idle()

    def _tend(self) -> None:
        is_thorough = self._rounds % 10 == 0
        self._rounds += 1
        for store in self._list_stores():
            if is_thorough:
                finish_pending_tasks(store)
                store.index.catch_up_if_idle(may_rebuild=True)  # a hook has no time to rebuild a large one
            store.accesses.flush()  # for the receipts that hooks have queued
        if is_thorough:
            self._spaces.follow_model()

    def _run_if_attached(self, job: Callable[[Store], None], store: Store) -> None:
        if store in self._list_stores():
            job(store)

    def _sync(self, store: Store) -> None:
        finish_pending_tasks(store)
        if "sync" in store.log.settings:
            from ledger.sync.run import sync_in_background

            sync_in_background(store)

    def _stamp(self, store: Store) -> None:
        if "stamps" in store.log.settings:
            from ledger.audit.stamps.run import stamp_in_background

            stamp_in_background(self._spaces.stores() if store is self._spaces.personal else [store])

    def _embed(self, store: Store) -> None:
        store.embedder.catch_up(stop=self._stopped.is_set)

    def _start(self, job: Callable[[], object], *, every: float, delay: float = 1) -> None:
        thread = threading.Thread(target=self._repeat, args=(job, every, delay), daemon=True)
        thread.start()
        self._threads.append(thread)

    def _repeat(self, job: Callable[[], object], interval: float, delay: float) -> None:
        from ledger.system.logs import log

        last = ""
        while not self._stopped.wait(delay):
            delay, failure = interval, ""
            try:
                job()
            except Exception as error:  # the next round may succeed
                log.debug("A background job failed", exc_info=True)
                failure = f"A background job failed ({type(error).__name__}). It will be retried."
                if isinstance(error, MemsealError):
                    failure = for_terminal(error.message, self._spaces.paths)
            if failure and failure != last:
                log.warning("%s", failure)
            last = failure
