"""Save many memories in one commit."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from ledger.errors import InputError, argument
from ledger.memory import saving, validation
from ledger.memory.caller import Caller
from ledger.memory.replies import RememberReply
from ledger.memory.spaces import Spaces, write_as
from ledger.memory.store import Store

Item = str | Mapping[str, Any]
_LABELS = ("tags", "type", "category", "project")


def remember_many(spaces: Spaces, caller: Caller, items: Iterable[Item]) -> list[RememberReply]:
    """Check every item first, and then write each space's in one commit."""
    if isinstance(items, str | Mapping):
        raise InputError(argument("items") + " must be a list. For one memory, call `remember`.")
    by_store: defaultdict[Store, dict[int, saving.Plan]] = defaultdict(dict)
    for number, item in enumerate(items):
        with _naming(number):
            new = _plan(spaces, caller, item)
        by_store[new.route.store][number] = new
    replies = {}
    for store, plans in by_store.items():
        replaces = any(new.route.older for new in plans.values())
        with write_as(caller.reader(), store) if replaces else spaces.append(store) as writer:
            for number, new in plans.items():
                with _naming(number):
                    replies[number] = saving.save(writer, caller, new)[0]
    return [replies[number] for number in sorted(replies)]


def _plan(spaces: Spaces, caller: Caller, item: Item) -> saving.Plan:
    given = {"content": item} if isinstance(item, str) else item
    if not isinstance(given, Mapping) or "content" not in given:
        raise InputError("It must be a text, or a dict of `remember`'s arguments with `content`.")
    members = dict(given)
    content, supersedes = members.pop("content"), members.pop("supersedes", None)
    labels = {name: members.pop(name, None) for name in _LABELS}
    new = saving.plan(spaces, caller, content, labels | validation.check_given(members), supersedes)
    if not new.route.older:
        caller.author.complete(new.draft)  # so that a secret is refused before any space is written
    return new


@contextmanager
def _naming(number: int) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise type(error)(f"items[{number}]: " + error.message, code=error.code) from None
