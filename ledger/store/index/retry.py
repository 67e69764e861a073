"""Run a call again when it has met a damaged index. Its next read or write then rebuilds the index first.

A read is a `with` block, which cannot start over from inside, so each front door makes its calls through `retry`.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from ledger.errors import run
from ledger.store.index.checksums import IndexDamagedError

T = TypeVar("T")

_commits: ContextVar[int] = ContextVar("commits", default=0)


def count_commit() -> None:
    """Note that this thread or task is committing to a log, so that `retry` does not repeat the write."""
    _commits.set(_commits.get() + 1)


@contextmanager
def repeatable() -> Iterator[None]:
    """Leave the block's commits uncounted. It is for upkeep that a call does on the side, and never does twice."""
    before = _commits.get()
    try:
        yield
    finally:
        _commits.set(before)


def retry(call: Callable[[], T]) -> T:
    """Return the call's result. Each further attempt needs damage in another index, such as a team's."""
    before, damaged = _commits.get(), set[str]()
    while True:
        try:
            return call()
        except IndexDamagedError as error:
            if _commits.get() != before:
                raise IndexDamagedError(
                    "The index was found damaged after this call had saved changes. Nothing is lost, and the next "
                    "call rebuilds it. To see what was saved before you repeat this one, "
                    + run("timeline")
                    + "."
                ) from error
            if error.message in damaged:  # it names the index
                raise
            damaged.add(error.message)
