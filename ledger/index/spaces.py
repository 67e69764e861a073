"""One read over a personal store and its teams' stores."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from ledger.errors import MemsealError, Message
from ledger.format.text import quoted
from ledger.index.store import Store
from ledger.store.health import Problem
from ledger.store.snapshot import Snapshot

PERSONAL = "personal"


@contextmanager
def read_spaces(personal: Store, teams: Sequence[tuple[str, Store]]) -> Iterator[Snapshot]:
    """Yield the personal snapshot, with the teams' as its `others`. A team that cannot be read is a warning."""
    with personal.read() as snapshot, ExitStack() as opened:
        for name, store in teams:
            snapshot.space = PERSONAL
            try:
                other = opened.enter_context(store.read())
            except MemsealError as error:
                problems = [Problem("index", error.message)]
            else:
                other.space, problems = name, list(other.problems)
                snapshot.others.append(other)
            snapshot.problems += tuple(Problem("index", name_space(name, p.message)) for p in problems)
        yield snapshot


def name_space(name: str, message: str) -> Message:
    """Return a message about a team's store, with its commands aimed at that store."""
    parts = (part if isinstance(part, str) else (*part, "--space", name) for part in Message(message).parts)
    return Message(f"In the space {quoted(name)}: ", *parts)
