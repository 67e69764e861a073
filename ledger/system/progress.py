"""Long work: split it into batches that fit in memory, and report its progress."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

Progress = Callable[[str, int, int], None]
"""Called with what is being done, how much of it is done, and how much there is (0 when unknown)."""


def no_progress(what: str, done: int, total: int) -> None:
    """Ignore a progress report."""


T = TypeVar("T")


def batched(
    items: Iterable[T], size_of: Callable[[T], int] = lambda _: 0, limit: int = 1000
) -> Iterator[list[T]]:
    """Yield lists of at most `limit` items. A list also ends once its items' sizes pass 8 MiB."""
    batch: list[T] = []
    size = 0
    for item in items:
        batch.append(item)
        size += size_of(item)
        if len(batch) == limit or size > 8 << 20:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
