"""One open store, with its access counter, SQL workspace, embedder and background jobs.

Rarely needed modules are imported where they are used, so that the command line starts quickly.
"""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from functools import cached_property, partial
from itertools import count
from typing import TYPE_CHECKING, Any

from ledger.errors import MemsealError
from ledger.format.events import Ref
from ledger.index.retry import repeatable, retry
from ledger.index.spaces import View, read_spaces
from ledger.index.store import Store
from ledger.keydir.directory import StoreKeys
from ledger.keydir.state import CUTTING, ENCRYPT
from ledger.keydir.teams import TEAMS, Team, team_paths
from ledger.memory import decay
from ledger.memory.accesses import AccessCounter
from ledger.memory.forget import apply_forgets
from ledger.memory.gate import PERSON, Reader, guard_changes, restrict
from ledger.memory.receipts import ReceiptDraft, Use
from ledger.recovery.migrations import migrate
from ledger.recovery.staging import finish_import, has_unfinished_import
from ledger.store.snapshot import Snapshot
from ledger.store.writer import Writer
from ledger.system.hints import for_terminal
from ledger.system.locks import waiting_at_most
from ledger.system.paths import StorePaths
from ledger.system.progress import Progress, no_progress

if TYPE_CHECKING:
    from ledger.search.semantic import Embedder
    from ledger.sql.workspace import Workspace

QUICK_RECORDS = 20_000
"""How many records a hook has time to index, as it must when the index is damaged."""


class Space:
    """Safe to share between threads, and between the `Ledger`s of several callers."""

    def __init__(
        self,
        paths: StorePaths,
        *,
        read_only: bool = False,
        agent: bool = False,
        progress: Progress = no_progress,
    ) -> None:
        self.paths = paths
        self.read_only = read_only
        self._agent = agent and not read_only
        self._store = Store(paths, read_only=read_only)
        self._store.progress = progress
        self._store.on_first_run = self._import_legacy_store
        self.accesses = AccessCounter(self._store)
        self.jobs: list[threading.Thread] = []
        self._stopped = threading.Event()
        self._teams: dict[str, Space] = {}
        self._is_open = False
        self._opening = threading.RLock()

    def close(self) -> None:
        """Stop the jobs and close the files. A job that outlasts the wait is as safe at exit as any crash."""
        self._stopped.set()
        if self.jobs:
            while self.jobs:
                self.jobs.pop().join(1)
            self._store.index_if_idle()
        self.accesses.flush(5 if self.accesses.has_pending() else 0)
        while self._teams:
            self._teams.popitem()[1].close()
        if "workspace" in vars(self):
            vars(self).pop("workspace").close()
        self._store.close()

    def exists(self) -> bool:
        return self._store.exists()

    @property
    def store(self) -> Store:
        """The store, once its pending tasks are finished."""
        if not self._is_open:
            with self._opening:
                if not self._is_open:
                    self.finish_pending_tasks(with_imports=not self._agent)
                    if self._agent and self.paths.user == self.paths.configured_user and not self.exists():
                        with suppress(
                            MemsealError
                        ):  # reads work without a store, and a write reports the cause
                            self._store.create()
                    self._is_open = True
        return self._store

    @property
    def team(self) -> str | None:
        return self._store.team

    @property
    def keys(self) -> StoreKeys:
        """The store's folder in the key directory. Unlike `store`, this starts no upgrade."""
        return self._store.keys

    def setting(self, name: str) -> Any:
        """Return a setting, or None. This starts no upgrade."""
        return self._store.setting(name)

    def is_quick_to_open(self) -> bool:
        """Return whether a read needs no long upgrade or rebuild first, which a hook has no time for."""
        teams = (Store(team_paths(self.paths, each["id"])) for each in self._store.setting(TEAMS) or ())
        return (
            all(_count_unindexed(store) <= QUICK_RECORDS for store in teams)
            and self._store.count_unindexed() <= QUICK_RECORDS
        )

    @property
    def existing(self) -> Store:
        if not self.exists():
            raise self.store.absent()
        return self.store

    def teams(self) -> list[tuple[Team, Space]]:
        """Return the attached teams, each with its open space, including those whose join is waiting."""
        teams = [Team(**each) for each in self.store.setting(TEAMS) or ()]
        if not teams and not self._teams:
            return []
        with self._opening:
            for id in self._teams.keys() - {team.id for team in teams}:
                self._teams.pop(id).close()
            for team in teams:
                if team.id not in self._teams:
                    paths = team_paths(self.paths, team.id)
                    self._teams[team.id] = Space(paths, read_only=self.read_only, agent=self._agent)
                self._teams[team.id]._store.team = team.name
                if self.jobs:
                    self._teams[team.id].start_background(auto_decay=False)
            return [(team, self._teams[team.id]) for team in teams]

    def stores(self) -> list[Store]:
        """Return this store, and then those of the teams that it has joined."""
        return [self.store, *(space.store for _, space in self.joined())]

    @cached_property
    def workspace(self) -> Workspace:
        from ledger.sql.workspace import Workspace

        return Workspace(self.store)

    @cached_property
    def embedder(self) -> Embedder:
        from ledger.search.semantic import Embedder

        return Embedder(self._store)

    def read(self, *, with_accesses: bool = False) -> AbstractContextManager[Snapshot]:
        if with_accesses:
            self.flush_accesses()
        return self.store.read()

    def joined(self) -> list[tuple[Team, Space]]:
        return [(team, space) for team, space in self.teams() if team.joined and space.exists()]

    @contextmanager
    def read_all(self, *, by: Reader = PERSON, with_accesses: bool = False) -> Iterator[View]:
        """Yield a view of this space and its teams', as this reader may see them."""
        teams = self.joined()
        if with_accesses:
            for space in (self, *(space for _, space in teams)):
                space.flush_accesses()
        with read_spaces(self.store, [(team.name, space.store) for team, space in teams]) as view:
            yield restrict(view, by)

    def count_uses(self, uses: Iterable[Use], receipt: ReceiptDraft | None) -> None:
        """Count these memories as accessed, each in its own space. With a receipt, that waits until it is issued."""
        if not self._agent:
            return
        by_team: defaultdict[str | None, list[Ref]] = defaultdict(list)
        for team, ref in uses:
            by_team[team].append(ref)
        personal = by_team.pop(None, [])
        if receipt:
            receipt.used += personal
        else:
            self.accesses.count(personal)
        for attached, space in self.joined() if by_team else ():
            save = partial(space.accesses.count, by_team[attached.name])
            if receipt:
                receipt.when_sent.append(save)
            else:
                save()

    def issue(self, receipt: ReceiptDraft, text: str, *, strict: bool = False) -> bool:
        """Queue the receipt of a reply with exactly this text, or if `strict`, append it to the log.

        Return False if the disk refuses it. The caller then adds `UNSAVED` to the reply, and calls `issue_later`.
        """
        if self.read_only or not receipt.shown:
            return True
        events = receipt.to_events(text)

        def append() -> None:
            with self.store.write() as writer:
                writer.append_all(events)

        if strict:
            retry(append)
        elif not self.accesses.queue(events):
            return False
        for save in receipt.when_sent:
            save()
        return True

    def issue_later(self, receipt: ReceiptDraft, text: str) -> None:
        """Keep a receipt in this process until the disk takes it."""
        self.accesses.hold(receipt.to_events(text))
        for save in receipt.when_sent:
            save()

    def flush_team_accesses(self) -> None:
        """Save the teams' use counts, where their locks are free."""
        for space in self._teams.values():
            space.accesses.flush(0)

    @contextmanager
    def write(self, *, by: Reader = PERSON, existing: bool = False) -> Iterator[Writer]:
        store = self.existing if existing else self.store
        self.accesses.flush(1)  # so that the history has them before this write
        with store.write() as writer, guard_changes(writer, by):
            yield writer

    def append(self) -> AbstractContextManager[Writer]:
        """Open a write of memories alone. With background jobs, the reply does not wait for the index."""
        return self.store.append() if self.jobs else self._append_and_index()

    @contextmanager
    def _append_and_index(self) -> Iterator[Writer]:
        with self.store.append() as writer:
            yield writer
        self._store.index_if_idle()

    def flush_accesses(self) -> None:
        """Save the access counts for a read that shows them, unless that means waiting for a writer."""
        self.accesses.flush(0.1)

    def find_embedder(self) -> Embedder | None:
        """Return the embedder if semantic search is on. Without background jobs, embed one batch first."""
        if not self.store.setting("semantic"):
            return None
        for space in self._follow_semantic() if not self.jobs and not self.read_only else ():
            with suppress(MemsealError):
                space.embedder.catch_up(stop=lambda: True)
        return self.embedder

    def embed_new(self, progress: Progress) -> None:
        for space in self._follow_semantic():
            with suppress(MemsealError):  # the records are stored, and recall reports a broken model
                if space.store.setting("semantic"):
                    space.embedder.embed_all(progress)

    def _follow_semantic(self) -> list[Space]:
        """Return this space and its teams', once each searches by the same model."""
        teams = [space for _, space in self.joined()]
        for space in teams:
            if space.store.setting("semantic") != self.store.setting("semantic") and not self.read_only:
                from ledger.search.semantic import follow_setting

                with suppress(MemsealError):
                    follow_setting(space.store, self.store)
        return [self, *teams]

    def sync_status(self) -> dict[str, Any] | None:
        if not self.store.setting("sync"):
            return None
        from ledger.sync.run import sync_status

        return dict(sync_status(self.store))

    def is_encrypted(self) -> bool:
        return bool(self.store.setting(ENCRYPT))

    def is_new_remote(self, location: str) -> bool:
        from ledger.sync.remotes.base import normalize_location

        return bool(normalize_location(location, self.paths) != self.store.setting("sync"))

    def finish_pending_tasks(self, *, with_imports: bool = True) -> None:
        """Migrate, and finish interrupted work. On failure it stays pending, and an erased memory stays hidden."""
        store = self._store
        with suppress(MemsealError, OSError), waiting_at_most(2), repeatable():
            if self.read_only or not store.exists():
                return
            migrate(store)
            keys = store.keys
            if keys.pending_task("welcome"):
                with store.locked():
                    store.first_run(keys)
            if store.setting(CUTTING) and not store.is_copy:
                from ledger.membership.signers import finish_cuts

                finish_cuts(store)
            if keys.pending_task("scrub") and not store.is_copy:
                with store.write(repairing=True, patience=1) as writer:
                    apply_forgets(writer)
                store.scrub(patience=1)
            if with_imports and not store.is_copy and has_unfinished_import(store):
                with keys.import_lock.if_free() as free:
                    if free:
                        finish_import(store, store.progress)

    def _import_legacy_store(self) -> None:
        if self.paths.user == self.paths.configured_user:
            from ledger.importers.run import adopt_old_store

            adopt_old_store(self._store, use_home=self.paths.is_default)

    def start_background(self, *, auto_decay: bool) -> None:
        """Run each job on a thread of its own, so that no call waits for it. A job that is not set up has none."""
        if self.read_only or self.jobs:
            return
        self._stopped = stopped = threading.Event()
        by_setting: dict[str, tuple[Callable[[], object], float]] = {
            "sync": (self._sync, 30),
            "stamps": (self._stamp, 30),
            "semantic": (lambda: self.embedder.catch_up(stop=stopped.is_set), 2),
        }
        rounds = count()

        def start(job: Callable[[], object], interval: float, delay: float = 1) -> None:
            thread = threading.Thread(
                target=self._run_periodically, args=(stopped, job, interval, delay), daemon=True
            )
            thread.start()
            self.jobs.append(thread)

        def tend() -> None:
            if next(rounds) % 10 == 0:
                self.finish_pending_tasks()
                self._store.index_if_idle(may_rebuild=True)  # a hook has no time to rebuild a large one
                self._follow_semantic()  # which also starts the jobs of any new team
            self.accesses.flush()  # for the receipts that hooks have queued

        def keep_up() -> None:
            for name in list(filter(self._store.setting, by_setting)):
                start(*by_setting.pop(name), 0)
            self._store.index_if_idle()

        start(keep_up, 1)
        start(tend, 3)
        if auto_decay:
            start(self.decay_if_due, 3600)

    def _run_periodically(
        self, stopped: threading.Event, job: Callable[[], object], interval: float, delay: float
    ) -> None:
        from ledger.system.logs import log

        last = ""
        while not stopped.wait(delay):
            delay, failure = interval, ""
            try:
                job()
            except Exception as error:  # the next round may succeed
                log.debug("A background job failed", exc_info=True)
                failure = f"A background job failed ({type(error).__name__}). It will be retried."
                if isinstance(error, MemsealError):
                    failure = for_terminal(error.message, self.paths)
            if failure and failure != last:
                log.warning("%s", failure)
            last = failure

    def _sync(self) -> None:
        self.finish_pending_tasks()
        if self._store.setting("sync"):
            from ledger.sync.run import sync_in_background

            sync_in_background(self._store)

    def _stamp(self) -> None:
        if self._store.setting("stamps"):
            from ledger.stamps.run import stamp_in_background

            stamp_in_background(self.stores())

    def decay_if_due(self) -> None:
        self.accesses.flush()
        decay.decay_unattended(self.store)


def _count_unindexed(store: Store) -> int:
    with suppress(MemsealError), closing(store):
        return store.count_unindexed()
    return 0
