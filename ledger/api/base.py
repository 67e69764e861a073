"""What every part of `Ledger` shares: the open space, the author and the current project."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager
from datetime import date
from pathlib import Path
from typing import Any, Self

from ledger import routing
from ledger.errors import InputError
from ledger.format.record import Json
from ledger.index.spaces import View
from ledger.memory import projects
from ledger.memory.author import Author, check_policy, to_session
from ledger.memory.gate import ALL_PROJECTS, Reader
from ledger.memory.ids import ref_to
from ledger.memory.paging import Window
from ledger.memory.receipts import ReceiptDraft, Use
from ledger.memory.replies import Answer, R
from ledger.space import Space
from ledger.store.writer import Writer
from ledger.system.git import Workplace, find_workplace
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
        self._space, self._chars = space, reply_chars
        self._given_workplace = None if project is None else Workplace(project or None)
        self._given_reader = Reader("agent" if author.via == "agent" else "person")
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
        return self._workplace.project

    @project.setter
    def project(self, project: str | None) -> None:
        self._given_workplace = None if project is None else Workplace(project or None)

    @property
    def _workplace(self) -> Workplace:
        if self._given_workplace is None:
            self._given_workplace = find_workplace()
        return self._given_workplace

    def _reader(self, asked: str | None = None) -> Reader:
        """Return who is asking, and about which project. To name a memory by its id is to ask about all."""
        if self._given_reader.role == "person":
            return self._given_reader
        return self._given_reader._replace(**self._workplace._asdict(), asked=asked)

    def _read(self, asked: str | None = None, *, with_accesses: bool = False) -> AbstractContextManager[View]:
        return self._space.read_all(by=self._reader(asked), with_accesses=with_accesses)

    def _deliver(self, view: View, answer: Answer[R]) -> R:
        """Note what an answer shows, count what it used, and return its reply."""
        if self._receipt:
            self._receipt.show(map(ref_to, answer.shown))
        self._space.count_uses((Use.of(view, memory) for memory in answer.used), self._receipt)
        return answer.reply

    def _write(self, space: Space, *, existing: bool = False) -> AbstractContextManager[Writer]:
        return space.write(by=self._reader(), existing=existing)

    def _place(self, draft: Json, project: str | None) -> Json:
        """Return a new memory with where it belongs. `project` is the caller's argument, if it gave one."""
        if project == ALL_PROJECTS:
            raise InputError('A memory cannot have the project "*". For everywhere, pass "".')
        draft = draft | {"via": self._author.via}
        here = self._workplace
        if self._author.via == "person" or "project" in draft:
            return draft
        if project is None and here.folder:
            draft["folder"] = here.folder
        elif draft["type"] == "antipattern" and any(here):
            draft["savedIn"] = str(here.project or here.folder)
        return draft

    def _home(self, id: str) -> Space:
        return routing.find_home(self._space, id).space

    @property
    def _author(self) -> Author:
        return self._given_author._replace(client=self.client)

    def _interpret(self, project: str | None) -> str | None:
        """Return the project that a caller means: `shop` inside acme/shop is that repository."""
        return projects.interpret(project, self.project) if project else project

    def _split_project(self, project: str | None) -> tuple[str | None, str | None]:
        """Return the project that a read asks about, and the one to filter by, which "*" leaves open."""
        asked = self._interpret(project) or None
        return asked, None if asked == ALL_PROJECTS else asked

    def _window(self, limit: int, cursor: str | None) -> Window:
        return Window(limit, cursor, self._chars)


def to_list(ids: Sequence[str]) -> list[str]:
    return [ids] if isinstance(ids, str) else list(ids)
