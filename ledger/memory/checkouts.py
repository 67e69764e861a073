"""What has changed around a memory, as seen from the reader's checkout. These are facts, and no verdicts.

A memory is compared only with a checkout of its own project. With none on this machine, nothing is said to be gone.
"""

import os
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from ledger.memory.replies import Gone
from ledger.proof.members import BRANCH, CITED_FOLDERS, list_cited, read_cited_commit
from ledger.proof.record import Json
from ledger.proof.times import time_ms
from ledger.search.view import View
from ledger.store.index.projects import project_key, project_keys, to_place
from ledger.system.git import (
    USUAL_DEFAULT_BRANCHES,
    Project,
    detect_project,
    is_default_branch,
    list_enclosing,
    list_projects_below,
    read_branch,
)
from ledger.system.places import find_root
from ledger.system.tracked import Tracked

if TYPE_CHECKING:
    from ledger.system.removals import History, Patience

PATIENCE = 0.5
"""Seconds after which a command of git is ended, and no other is started."""


class Checkout:
    """One worktree, during one read."""

    def __init__(self, root: str, is_at_hand: bool, open_history: Callable[[str], "History"]) -> None:
        self.root, self._is_at_hand, self._open_history = root, is_at_hand, open_history
        self._missing: dict[str, bool] = {}
        self._is_other: dict[str, bool] = {}
        self._links: dict[str, bool] = {"": False}

    def _is_missing(self, path: str) -> bool:
        """Return whether a path is missing from the disk. One behind a link is not looked for."""
        if path not in self._missing:
            folder = path.rpartition("/")[0]
            self._missing[path] = not (self.has_link(folder) or os.path.lexists(f"{self.root}/{path}"))
        return self._missing[path]

    def may_lack(self, path: str, *, was_tracked_folder: bool) -> bool:
        """Return whether git must be asked. A folder can outlast its removal, for what git ignores in it."""
        if was_tracked_folder and (is_tracked := self._tracked.has_folder(path)) is not None:
            return not (is_tracked or self.has_link(path))
        return not self._tracked.has_file(path) and self._is_missing(path)

    def has_link(self, path: str) -> bool:
        """Return whether a path or a folder above it is a link. Anybody's record may name one that leads anywhere."""
        if path not in self._links:
            folder = path.rpartition("/")[0]
            self._links[path] = self.has_link(folder) or os.path.islink(f"{self.root}/{path}")
        return self._links[path]

    def find_removal(self, path: str, memory: Json) -> str | None:
        """Return the commit that removed a path which a memory cites. It may be a submodule's."""
        cited_at, file = time_ms(memory["createdAt"]) // 1000, Path(self.root, path)
        if not self._is_missing(path):
            removal = self.history.find_removal(path, read_cited_commit(memory), cited_at)
            return removal if removal and self.history.has_only_leftovers(path, removal) else None
        if (inner := find_root(file.parent)) and inner != Path(self.root):
            return self._open_history(str(inner)).find_removal(
                file.relative_to(inner).as_posix(), None, cited_at
            )
        return self.history.find_removal(path, read_cited_commit(memory), cited_at)

    def is_other(self, branch: str) -> bool:
        """Return whether a branch is neither the reader's nor the default one."""
        if branch not in self._is_other:
            is_current = self._is_at_hand and branch == self._branch
            self._is_other[branch] = not (is_current or is_default_branch(self.root, branch))
        return self._is_other[branch]

    @cached_property
    def _branch(self) -> str | None:
        return read_branch(self.root)

    @cached_property
    def _tracked(self) -> Tracked:
        return Tracked(self.root)

    @cached_property
    def history(self) -> "History":
        return self._open_history(self.root)


class Checkouts:
    """The checkouts of one read: the reader's own, those just below its folder, and then those seen earlier."""

    def __init__(self, view: View, seconds: float | None = None) -> None:
        self._spaces, self._here, self._find_known = view.spaces, view.here, view.find_root
        self._seconds = seconds or PATIENCE
        self._by_root: dict[str, Checkout] = {}
        self._by_label: dict[tuple[str, str], Checkout | None] = {}
        self.is_complete = True
        """Git answered every question so far."""

    def find(self, memory: Json) -> Checkout | None:
        """Return the checkout of a memory's project."""
        if "project" not in memory:
            return None
        label = memory["project"], str(memory.get("checkout"))
        if label not in self._by_label:
            root = next(self._iter_roots(project_key(memory)), None)
            if root and root not in self._by_root:
                is_at_hand = root in [each.root for each in self._at_hand]
                self._by_root[root] = Checkout(root, is_at_hand, self._open_history)
            self._by_label[label] = self._by_root[root] if root else None
        return self._by_label[label]

    def _iter_roots(self, key: int | None) -> Iterator[str]:
        """Yield the roots of the projects with this name, and then of those that had it or are merged with it."""
        yield from (each.root for each in self._at_hand if to_place(each).key == key)
        # The outer first, since a submodule's keys include its parent's.
        yield from (each.root for each in reversed(self._at_hand) if key in project_keys(self._spaces, each))
        root = self._find_known(key)
        known = detect_project(root) if root else None
        if known and known.root == root and key in project_keys(self._spaces, known):
            yield known.root

    def _open_history(self, root: str) -> "History":
        from ledger.system.removals import History

        return History(root, self._patience)

    @cached_property
    def _patience(self) -> "Patience":
        from ledger.system.removals import Patience

        return Patience(self._seconds)

    @cached_property
    def _at_hand(self) -> list[Project]:
        project, folder = self._here
        return list_projects_below(folder) if folder and not project else list_enclosing(project)

    def name_other_branch(self, memory: Json) -> str | None:
        """Return a memory's branch, unless that is the current or the default one."""
        branch: str | None = BRANCH.read(memory)
        checkout = self.find(memory) if branch else None
        if branch is None or checkout is None:
            return None if branch in USUAL_DEFAULT_BRANCHES else branch
        return branch if checkout.is_other(branch) else None

    def list_gone(self, memory: Json) -> list[Gone]:
        """Return the cited paths that a later commit removed or moved. If none is missing, git is not asked."""
        cited = list_cited(memory)
        checkout = self.find(memory) if cited else None
        if checkout is None:
            return []
        folders = CITED_FOLDERS.read(memory) or ()
        missing = [path for path in cited if checkout.may_lack(path, was_tracked_folder=path in folders)]
        return self._ask_git(checkout, memory, missing) if missing else []

    def _ask_git(self, checkout: Checkout, memory: Json, missing: list[str]) -> list[Gone]:
        from ledger.system.removals import UnknownError

        gone = []
        for path in missing:
            try:
                if commit := checkout.find_removal(path, memory):
                    gone.append(Gone(path=path, commit=commit))
            except UnknownError:
                self.is_complete = False
        return gone


def get_checkouts(view: View) -> Checkouts:
    """Return the view's checkouts, so that all its memories share what is read of them, and git's time."""
    if not isinstance(view.checkouts, Checkouts):
        view.checkouts = Checkouts(view)
    return view.checkouts
