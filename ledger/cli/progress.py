"""A progress bar on standard error, once work at a terminal has taken long enough to need one."""

import sys
import time
from typing import TYPE_CHECKING

from ledger.proof.text import printable

if TYPE_CHECKING:
    from rich.progress import Progress

QUIET_SECONDS = 0.3


class Bar:
    def __init__(self) -> None:
        self._due = time.monotonic() + QUIET_SECONDS if sys.stderr.isatty() else float("inf")
        self._display: Progress | None = None
        self._what = ""

    def update(self, what: str, done: int, total: int) -> None:
        if time.monotonic() < self._due:
            return
        if self._display is None:
            self._display = _build_display()
            self._display.start()
        if what != self._what or not self._display.task_ids:
            for task in self._display.task_ids:
                self._display.remove_task(task)
            self._display.add_task(printable(what), total=total or None, completed=done)
            self._what = what
        self._display.update(self._display.task_ids[0], completed=done, total=total or None)

    def close(self) -> None:
        if self._display:
            self._display.stop()
            self._display = None


def _build_display() -> "Progress":
    from rich import console, progress

    return progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
        console=console.Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
