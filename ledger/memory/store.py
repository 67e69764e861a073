"""One space's open files: a log, the index that follows it, and the counts and vectors that wait to be saved."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from ledger.errors import IntegrityError
from ledger.memory.accesses import AccessCounter
from ledger.memory.erasure import apply_forgets
from ledger.memory.indexing import MemoryIndexer
from ledger.store.index import staging
from ledger.store.index.index import Index
from ledger.store.log import LogStore
from ledger.store.synced import SyncAdvisor
from ledger.system.hints import name_space
from ledger.system.paths import StorePaths
from ledger.system.progress import Progress

if TYPE_CHECKING:
    from ledger.search.semantic import Embedder
    from ledger.store.index.past import Past


class Store:
    """Safe to share between threads. Nothing is opened until it is used."""

    def __init__(
        self, paths: StorePaths, *, read_only: bool = False, index_folder: Path | None = None
    ) -> None:
        self.log = LogStore(paths, SyncAdvisor(), read_only=read_only)
        self.index = Index(self.log, MemoryIndexer(), index_folder)
        self.accesses = AccessCounter(self.index)

    @property
    def team(self) -> str | None:
        """The team's name, if this is a team's store."""
        return self.index.team

    def close(self) -> None:
        self.index.close()
        self.log.close()

    @contextmanager
    def naming_space(self) -> Iterator[None]:
        """Have a team's failure name the team, or the command that it suggests would act on the personal store."""
        try:
            yield
        except IntegrityError as error:
            if self.team:
                error.args = (name_space(self.team, error.message),)
            raise

    @cached_property
    def embedder(self) -> "Embedder":
        from ledger.search.semantic import Embedder

        return Embedder(self.index)

    @cached_property
    def past(self) -> "Past":
        from ledger.store.index.past import Past

        return Past(self.index, MemoryIndexer(with_history=False))

    def importing(self, progress: Progress) -> AbstractContextManager[staging.Journal]:
        """Begin an import. A `forget` that comes with it, or came before it, is applied before it is visible."""
        return staging.importing(self.index, apply_forgets, progress)

    def finish_import(self, progress: Progress) -> None:
        staging.finish_import(self.index, apply_forgets, progress)
