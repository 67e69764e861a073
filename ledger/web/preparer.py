"""Builds the index of a past moment in the background, since that takes longer than a page may.

One build runs at a time, and none is queued: a page that waits reloads itself, and so asks again.
"""

import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from ledger.system.locks import on_wait
from ledger.system.progress import Progress

_FEW_RECORDS, _WAIT_SECONDS = 2000, 0.25
"""A page waits briefly for a build of few records, so that a small store shows the past at once."""


class _Closed(Exception):
    """Ends a build early, from one of its callbacks."""


@dataclass
class Job:
    sizes: Mapping[str, int]
    """How many of each log's records the moment has."""
    done: int = 0
    error: Exception | None = None

    @property
    def total(self) -> int:
        return sum(self.sizes.values())


class NotReady(Exception):
    """The moment's index is being built by this job, or if there is none, must wait for another moment's."""

    def __init__(self, job: Job | None) -> None:
        self.job = job


class Preparer:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._running: Job | None = None
        self._failed: list[Job] = []
        self._closed = False

    def run(self, sizes: Mapping[str, int], build: Callable[[Progress], None]) -> None:
        """Return once the index is built, or raise `NotReady`. A build's error is raised once, so a reload retries."""
        with self._changed:
            self._raise_failure(sizes)
            if self._running:
                raise NotReady(self._running if self._running.sizes == sizes else None)
            job = self._running = Job(sizes)
            threading.Thread(target=self._build, args=(job, build), name="memseal-past", daemon=True).start()
            patience = _WAIT_SECONDS if job.total <= _FEW_RECORDS else 0
            if not self._changed.wait_for(lambda: self._running is not job, patience):
                raise NotReady(job)
            self._raise_failure(sizes)

    def close(self) -> None:
        """End the build. One that outlasts the wait is as safe at exit as any crash."""
        with self._changed:
            self._closed = True
            self._changed.wait_for(lambda: not self._running, 3)

    def _raise_failure(self, sizes: Mapping[str, int]) -> None:
        for job in self._failed:
            if job.error and job.sizes == sizes:
                self._failed.remove(job)
                raise job.error

    def _build(self, job: Job, build: Callable[[Progress], None]) -> None:
        def advance(what: str, done: int, total: int) -> None:
            job.done = done
            self._stop_if_closed()

        on_wait.set(lambda waited: self._stop_if_closed())  # another process may be building too
        try:
            build(advance)
        except Exception as error:  # whatever stopped it, the page must not wait for ever
            job.error = error
        with self._changed:
            if job.error:
                self._failed.append(job)
            self._running = None
            self._changed.notify_all()

    def _stop_if_closed(self) -> None:
        if self._closed:
            raise _Closed
