"""Progress reports from long-running work."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]
"""Called with what is being done, how much of it is done, and how much there is (0 when unknown)."""


def no_progress(what: str, done: int, total: int) -> None:
    """Ignore a progress report."""
