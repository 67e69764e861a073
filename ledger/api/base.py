"""What every part of `Ledger` shares: the open space, the author and the current project."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import AbstractContextManager
from datetime import date
from pathlib import Path
from typing import Any, Self

from ledger import routing
from ledger.memory import projects
from ledger.memory.author import Author, check_policy, to_session
from ledger.memory.paging import Window
from ledger.memory.receipts import ReceiptDraft
from ledger.space import Space
from ledger.store.snapshot import Snapshot
from ledger.system.git import default_project
from ledger.system.paths import PathLike, find_paths

When = str | date | None
Params = Sequence[Any] | dict[str, Any] | None


class Base:
    def __init__(
        self,
        data_dir: PathLike | None = None,
        key_dir: PathLike | None = None,
        user: str | None = None,
        *,
        project: str | None = None,
        client: str | None = None,
        read_only: bool = False,
        agent: bool = False,
        reply_chars: int | None = None,
        session: str | None = None,
        secrets: str | None = None,
    ) -> None:
        author = Author("agent" if agent else "person", to_session(session), client, check_policy(secrets))
        space = Space(find_paths(data_dir, key_dir, user), read_only=read_only, agent=agent)
        self._attach(space, project, author, reply_chars)

    def _attach(self, space: Space, project: str | None, author: Author, reply_chars: int | None) -> None:
        self.data_dir: Path = space.paths.data_dir
        self.key_dir: Path = space.paths.key_dir
        self.user: str = space.paths.user
        self.read_only = space.read_only
        self.client, self._given_author = author.client, author
        self._space, self._project, self._chars = space, project, reply_chars
        self._receipt: ReceiptDraft | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *raised: object) -> None:
        self.close()

    def close(self) -> None:
        """Stop background work, save the access counts, and close the files."""
        self._space.close()

    def flush(self) -> None:
        """Save the access counts now. Otherwise that happens within a few seconds."""
        self._space.accesses.flush()

    def exists(self) -> bool:
        """Return whether there is a store here, or was one that is now lost."""
        return self._space.exists()

    @property
    def project(self) -> str | None:
        """The current project: as given, else `MEMSEAL_PROJECT`, else the current folder's git repository."""
        if self._project is None:
            self._project = os.environ.get("MEMSEAL_PROJECT", "").strip() or default_project() or ""
        return self._project or None

    @project.setter
    def project(self, project: str | None) -> None:
        self._project = project

    def _read(self, *, with_accesses: bool = False) -> AbstractContextManager[Snapshot]:
        return self._space.read_all(self._receipt, with_accesses=with_accesses)

    def _home(self, id: str) -> Space:
        return routing.find_home(self._space, id).space

    @property
    def _author(self) -> Author:
        return self._given_author._replace(client=self.client)

    def _interpret(self, project: str | None) -> str | None:
        """Return the project that a caller means: `shop` inside acme/shop is that repository."""
        return projects.interpret(project, self.project) if project else project

    def _window(self, limit: int, cursor: str | None) -> Window:
        return Window(limit, cursor, self._chars)


def to_list(ids: Sequence[str]) -> list[str]:
    return [ids] if isinstance(ids, str) else list(ids)
