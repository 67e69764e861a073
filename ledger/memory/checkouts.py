"""What has changed around a memory, as seen from the reader's checkout. These are facts, and no verdicts.

A memory is compared only with a checkout of its own project. With none at hand, nothing is said to be gone.
"""

import os
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

from ledger.memory.replies import Gone
from ledger.proof.members import BRANCH, list_cited, read_cited_commit
from ledger.proof.record import Json
from ledger.proof.times import time_ms
from ledger.search.view import View
from ledger.store.index.projects import project_key, project_keys, to_place
from ledger.system.git import (
    USUAL_DEFAULT_BRANCHES,
    Project,
    list_enclosing,
    list_projects_below,
    read_branch,
    read_default_branches,
)

if TYPE_CHECKING:
    from ledger.system.removals import History

PATIENCE = 0.5
"""Seconds after which a command of git is ended, and no other is started."""


class Checkout:
    """One worktree, during one read."""

    def __init__(self, root: str, patience: float) -> None:
        self.root, self._patience = root, patience
        self._exists: dict[str, bool] = {}

    def lacks(self, path: str) -> bool:
        if path not in self._exists:
            self._exists[path] = os.access(f"{self.root}/{path}", os.F_OK)
        return not self._exists[path]

    @cached_property
    def branch(self) -> str | None:
        return read_branch(self.root)

    @cached_property
    def default_branches(self) -> tuple[str, ...]:
        return read_default_branches(self.root)

    @cached_property
    def history(self) -> "History":
        from ledger.system.removals import History

        return History(self.root, self._patience)


class Checkouts:
    """The checkouts that are at hand in one read: the reader's own, or else those just below its folder."""

    def __init__(self, view: View, patience: float | None = None) -> None:
        self._spaces, self._here = view.spaces, view.here
        self._patience = patience or PATIENCE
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
            checkout = self._by_root.setdefault(root, Checkout(root, self._patience)) if root else None
            self._by_label[label] = checkout
        return self._by_label[label]

    def _iter_roots(self, key: int | None) -> Iterator[str]:
        """Yield the roots of the projects with this name, and then of those that had it or are merged with it."""
        yield from (each.root for each in self.projects if to_place(each).key == key)
        # The outer first, since a submodule's keys include its parent's.
        yield from (each.root for each in reversed(self.projects) if key in project_keys(self._spaces, each))

    @cached_property
    def projects(self) -> list[Project]:
        project, folder = self._here
        return list_projects_below(folder) if folder and not project else list_enclosing(project)

    def name_other_branch(self, memory: Json) -> str | None:
        """Return a memory's branch, unless that is the current or the default one."""
        branch: str | None = BRANCH.read(memory)
        checkout = self.find(memory) if branch else None
        if checkout is None:
            return None if branch in USUAL_DEFAULT_BRANCHES else branch
        return None if branch == checkout.branch or branch in checkout.default_branches else branch

    def list_gone(self, memory: Json) -> list[Gone]:
        """Return the cited paths that a later commit removed or moved. If all are on the disk, git is not asked."""
        cited = list_cited(memory)
        checkout = self.find(memory) if cited else None
        if checkout is None:
            return []
        missing = [path for path in cited if checkout.lacks(path)]
        return self._ask_git(checkout, memory, missing) if missing else []

    def _ask_git(self, checkout: Checkout, memory: Json, missing: list[str]) -> list[Gone]:
        from ledger.system.removals import UnknownError

        gone, cited_at = [], time_ms(memory["createdAt"]) // 1000
        for path in missing:
            try:
                if commit := checkout.history.find_removal(path, read_cited_commit(memory), cited_at):
                    gone.append(Gone(path=path, commit=commit))
            except UnknownError:
                self.is_complete = False
        return gone


def get_checkouts(view: View) -> Checkouts:
    """Return the view's checkouts, so that all its memories share what is read of them, and git's time."""
    if not isinstance(view.checkouts, Checkouts):
        view.checkouts = Checkouts(view)
    return view.checkouts
