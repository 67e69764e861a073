"""One user's spaces: the personal store, and a store for each team that is attached to it."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from functools import cached_property, partial
from typing import TYPE_CHECKING, Protocol

from ledger.errors import MemsealError
from ledger.memory import whereabouts
from ledger.memory.gate import PERSON, Reader, guard_changes, restrict
from ledger.memory.receipts import ReceiptDraft, Use
from ledger.memory.store import Store
from ledger.proof.events import BRIEFINGS, Ref
from ledger.search.view import View, read_spaces
from ledger.store.index.retry import retry
from ledger.store.index.snapshot import Writer
from ledger.store.teams import Team, team_paths
from ledger.system.git import list_enclosing
from ledger.system.progress import Progress

if TYPE_CHECKING:
    from datetime import date
    from os import PathLike

    from ledger.memory.sql.workspace import Workspace
    from ledger.search.semantic import Embedder

QUICK_RECORDS = 20_000
"""How many records a hook has time to index, as it must when the index is damaged."""

RunBuild = Callable[[Mapping[str, int], Callable[[Progress | None], None]], None]
"""Takes a cut that has no index yet, and the function that builds one."""


class Finish(Protocol):
    def __call__(self, store: Store, *, with_imports: bool = True) -> None:
        """Upgrade a store, and finish what was interrupted."""


class Spaces:
    """Safe to share between threads, and between the `Ledger`s of several callers.

    :param agent: What is shown counts as accessed, and the configured user's store is created on first use.
    """

    def __init__(self, store: Store, finish: Finish, *, agent: bool = False) -> None:
        self.log = store.log
        """The personal log. Unlike `personal`, using it starts no upgrade."""
        self.paths, self.read_only = store.log.paths, store.log.read_only
        self.finish = finish
        self.stop_jobs: Callable[[], None] | None = None
        """Set while background jobs keep the indexes and the vectors up to date."""
        self.run_build: RunBuild = lambda sizes, build: build(None)
        """The viewer replaces it, so that no page waits for the index of a past moment."""
        self._personal = store
        self._agent = agent and not self.read_only
        self._teams: dict[str, Store] = {}
        self._is_open = False
        self._opening = threading.RLock()

    def close(self) -> None:
        """Stop the jobs, save the access counts, and close the files."""
        stop_jobs, self.stop_jobs = self.stop_jobs, None
        if stop_jobs:
            stop_jobs()
        teams, self._teams = self._teams, {}
        for store in (self._personal, *teams.values()):
            if stop_jobs:
                store.index.catch_up_if_idle()
            _flush_and_close(store)
        if "workspace" in vars(self):
            vars(self).pop("workspace").close()

    def exists(self) -> bool:
        return self.log.exists()

    @property
    def personal(self) -> Store:
        """The personal store, once its pending tasks are finished."""
        if not self._is_open:
            with self._opening:
                if not self._is_open:
                    self._open()
        return self._personal

    def _open(self) -> None:
        # An agent's first call must not wait for an interrupted import.
        self.finish(self._personal, with_imports=not self._agent)
        if self._agent and self.paths.user == self.paths.configured_user and not self.exists():
            with suppress(MemsealError):  # reads work without a store, and a write reports the cause
                self.log.create()
        self._is_open = True

    @property
    def existing(self) -> Store:
        return require_existing(self.personal)

    def teams(self) -> list[tuple[Team, Store]]:
        """Return the attached teams, each with its store, including those whose join is waiting."""
        teams = [Team(**each) for each in self.personal.log.settings.get("teams", ())]
        if not teams and not self._teams:
            return []
        with self._opening:
            for id in self._teams.keys() - {team.id for team in teams}:
                _flush_and_close(self._teams.pop(id))
            for team in teams:
                if team.id not in self._teams:
                    self._teams[team.id] = Store(team_paths(self.paths, team.id), read_only=self.read_only)
                    self.finish(self._teams[team.id], with_imports=not self._agent)
                self._teams[team.id].index.team = team.name
            return [(team, self._teams[team.id]) for team in teams]

    def joined(self) -> list[tuple[Team, Store]]:
        return [(team, store) for team, store in self.teams() if team.joined and store.log.exists()]

    def list_lost_teams(self) -> list[str]:
        """Return the ids of the teams' stores that the key directory does not know. Their names were lost with it."""
        lost = []
        for folder in sorted(team_paths(self.paths, "").data_dir.glob("[0-9a-f]" * 32)):
            with closing(Store(team_paths(self.paths, folder.name))) as store, store.log.translate_errors():
                if store.log.exists() and not store.log.find_keys():
                    lost.append(folder.name)
        return lost

    def stores(self) -> list[Store]:
        """Return the personal store, and then those of the teams that it has joined."""
        return [self.personal, *(store for _, store in self.joined())]

    def alone(self, store: Store) -> "Spaces":
        """Return the set that has only one team's store. Closing this set closes that store."""
        spaces = Spaces(store, self.finish, agent=self._agent)
        spaces._is_open = True
        return spaces

    def is_quick_to_open(self) -> bool:
        """Return whether a read needs no long upgrade or rebuild first, which a hook has no time for."""
        for team in self.log.settings.get("teams", ()):
            with suppress(MemsealError), closing(Store(team_paths(self.paths, team["id"]))) as store:
                if store.index.count_unindexed() > QUICK_RECORDS:
                    return False
        return self._personal.index.count_unindexed() <= QUICK_RECORDS

    @cached_property
    def workspace(self) -> "Workspace":
        from ledger.memory.sql.workspace import Workspace

        return Workspace(self.personal)

    @contextmanager
    def read(
        self,
        *,
        by: Reader = PERSON,
        with_accesses: bool = False,
        as_of: "str | date | PathLike[str] | None" = None,
    ) -> Iterator[View]:
        """Yield a view of every space, as this reader may see it, now or as of a time or a checkpoint."""
        if with_accesses and not as_of:
            self.flush_accesses()
        teams = {team.name: store for team, store in self.joined()}
        if as_of:
            from ledger.memory.past import read_moment, read_past

            reading = read_past(self.personal, teams, read_moment(as_of), self.run_build)
        else:
            reading = read_spaces(self.personal.index, [(name, store.index) for name, store in teams.items()])
        with reading as view:
            view.find_root = partial(whereabouts.find_root, [self.personal, *teams.values()])
            yield restrict(view, by)

    @contextmanager
    def append(self, store: Store) -> Iterator[Writer]:
        """Open a write of memories alone. With background jobs, the reply does not wait for the index."""
        with store.naming_space(), store.index.append() as writer:
            yield writer
        if not self.stop_jobs:
            store.index.catch_up_after_write()

    def note_checkout(self, project: str | None) -> None:
        """Note where a project is on this machine, in each store that has memories of it."""
        if not list_enclosing(project):
            return
        for store in self.stores():
            with suppress(MemsealError), store.index.read() as snapshot:
                whereabouts.note_project(store, snapshot, project)

    def flush_accesses(self) -> None:
        """Save the access counts for a read that shows them, unless that means waiting for a writer."""
        for store in self.stores():
            store.accesses.flush(0.1)

    def count_uses(self, uses: Iterable[Use], receipt: ReceiptDraft | None, *, briefed: bool = False) -> None:
        """Count these memories as accessed, each in its own space. With a receipt, that waits until it is issued."""
        if not self._agent:
            return
        by_team: defaultdict[str | None, list[Ref]] = defaultdict(list)
        for team, ref in uses:
            by_team[team].append(ref)
        if receipt:
            receipt.used += by_team.pop(None, [])
            briefed = receipt.tool in BRIEFINGS
        if not by_team:
            return
        for store in self.stores():
            refs = by_team[None if store is self._personal else store.team]
            if receipt:
                receipt.when_sent.append(partial(store.accesses.count, refs, briefed=briefed))
            else:
                store.accesses.count(refs, briefed=briefed)

    def issue(self, receipt: ReceiptDraft, text: str, *, strict: bool = False) -> bool:
        """Queue the receipt of a reply with exactly this text, or if `strict`, append it to the log.

        Return False if the disk refuses it. The caller then adds `UNSAVED` to the reply, and calls `issue_later`.
        """
        if self.read_only or not receipt.shown:
            return True
        events = receipt.to_events(text)

        def append() -> None:
            with self.personal.index.write() as writer:
                writer.append_all(events)

        if strict:
            retry(append)
        elif not self._personal.accesses.queue(events):
            return False
        for save in receipt.when_sent:
            save()
        return True

    def issue_later(self, receipt: ReceiptDraft, text: str) -> None:
        """Keep a receipt in this process until the disk takes it."""
        self._personal.accesses.hold(receipt.to_events(text))
        for save in receipt.when_sent:
            save()

    def flush(self) -> None:
        """Save the personal store's access counts and receipts now. This starts no upgrade."""
        self._personal.accesses.flush()

    def flush_teams(self) -> None:
        """Save the teams' access counts, where their locks are free."""
        for store in self._teams.values():
            store.accesses.flush(0)

    def find_embedder(self) -> "Embedder | None":
        """Return the embedder if semantic search is on. Without background jobs, embed one batch first."""
        if "semantic" not in self.personal.log.settings:
            return None
        if not self.stop_jobs and not self.read_only:
            for store in self.follow_model():
                with suppress(MemsealError):
                    store.embedder.catch_up(stop=lambda: True)
        return self.personal.embedder

    def embed_new(self, progress: Progress) -> None:
        for store in self.follow_model():
            with suppress(MemsealError):  # the records are stored, and recall reports a broken model
                if "semantic" in store.log.settings:
                    store.embedder.embed_all(progress)

    def follow_model(self) -> list[Store]:
        """Return the stores, once each searches by the personal one's model."""
        personal, *teams = self.stores()
        for store in teams:
            if (
                store.log.settings.get("semantic") != personal.log.settings.get("semantic")
                and not self.read_only
            ):
                from ledger.search.semantic import follow_setting

                with suppress(MemsealError):
                    follow_setting(store.index, personal.index)
        return [personal, *teams]


def require_existing(store: Store) -> Store:
    if not store.log.exists():
        raise store.log.absent()
    return store


@contextmanager
def write_as(reader: Reader, store: Store) -> Iterator[Writer]:
    """Open a write that may change memories, and check it against what this caller may change."""
    store.accesses.flush(1)  # so that the history has them before this write
    with store.naming_space(), store.index.write() as writer, guard_changes(writer, reader):
        yield writer


def _flush_and_close(store: Store) -> None:
    store.accesses.flush(5 if store.accesses.has_pending() else 0)
    store.close()
