"""Make each call of a `Ledger` method one act of its caller, including the methods that are added later."""

from collections.abc import Callable
from functools import wraps
from inspect import isfunction
from typing import Any, TypeVar

from ledger.store.acts import Act, acting

T = TypeVar("T")

_PASSING_ON = ("import_", "sync", "invite", "join", "team_", "trust_", "recover", "repair")
"""Methods that start like this copy records and repeat erasures, which are not their caller's doing."""
_QUICK_READS = ("get", "get_item")
"""They change nothing, and an act would be a twentieth of their time."""


def attributing(cls: type[T]) -> type[T]:
    for name, method in list(vars(cls).items()):
        if isfunction(method) and not name.startswith(("_", *_PASSING_ON)) and name not in _QUICK_READS:
            setattr(cls, name, _attribute(method))
    return cls


def _attribute(method: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(method)
    def attributed(self: Any, /, *args: Any, **options: Any) -> Any:
        author = self._caller.author
        with acting(Act(author.via, author.session)):
            return method(self, *args, **options)

    return attributed
