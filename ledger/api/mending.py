"""Make every method of `Ledger` answer in spite of a damaged index, including those that are added later."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import wraps
from inspect import isfunction
from typing import Any, TypeVar

from ledger.errors import MemsealError
from ledger.store.index.retry import retry

T = TypeVar("T")

CHECKED_FIRST = {
    "pin", "unpin", "archive", "restore", "forget", "forget_many", "share", "edit", "retag", "project_merge",
    "decay_fitness", "undo_decay", "export", "import_file", "repair", "recover", "timestamp",
    "trust_add", "trust_remove", "sync", "sync_off", "sync_keys", "invite", "invite_cancel", "join",
    "team_create", "team_project", "team_remove", "team_admin", "team_leave",
}  # fmt: skip
"""These read the index after a commit, or act outside the store, so they cannot start over."""
_PREVIEWED = {"archive", "restore", "forget_many", "export"}
"""A dry run of these can, so it need not wait for a check of the whole index."""


def mending_index(cls: type[T]) -> type[T]:
    for name in dir(cls):
        method = getattr(cls, name)
        if isfunction(method) and not name.startswith("_"):
            setattr(cls, name, _check_first(method) if name in CHECKED_FIRST else _retry(method))
    return cls


def _check_first(method: Callable[..., Any]) -> Callable[..., Any]:
    retried = _retry(method)

    @wraps(method)
    def checked(self: Any, /, *args: Any, **options: Any) -> Any:
        if options.get("dry_run") and method.__name__ in _PREVIEWED:
            return retried(self, *args, **options)
        with suppress(MemsealError):  # the method itself reports a store that cannot be opened, or mends it
            for store in self._spaces.stores():
                store.index.check()
        return method(self, *args, **options)

    return checked


def _retry(method: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(method)
    def retried(self: Any, /, *args: Any, **options: Any) -> Any:
        values = [_make_reusable(value) for value in args]
        named = {name: _make_reusable(value) for name, value in options.items()}
        return retry(lambda: method(self, *values, **named))

    return retried


def _make_reusable(value: object) -> object:
    """Tags may come from a generator, which a second attempt would find empty."""
    return list(value) if isinstance(value, Iterator) else value
