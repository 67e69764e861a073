"""Who is writing. An act is one call by a person or an agent, however many records and commits it takes."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from ledger.proof.record import Json

_BOOKKEEPING = ("access", "stamp")


class Act:
    def __init__(self, via: str, session: str) -> None:
        self._author = {"via": via, "session": session}
        self._first: dict[str, int] = {}
        """The index of its first record in each log."""

    def mark(self, draft: Json, log: str, index: int) -> Json:
        """Return the draft with `partOf`, unless it is the act's first. An event also gets `via` and `session`."""
        if draft["op"] in _BOOKKEEPING:
            return draft
        if draft["op"] != "remember":
            draft = self._author | draft
        first = self._first.setdefault(log, index)
        return draft | {"partOf": first} if first < index else draft


_current: ContextVar[Act | None] = ContextVar("act", default=None)


@contextmanager
def acting(act: Act | None) -> Iterator[None]:
    """Attribute what this thread appends to an act. With None it is nobody's, as when memseal passes on a record."""
    token = _current.set(act)
    try:
        yield
    finally:
        _current.reset(token)


def attribute(draft: Json, log: str, index: int) -> Json:
    """Return the draft as a record of the current act, if there is one."""
    act = _current.get()
    return act.mark(draft, log, index) if act else draft
