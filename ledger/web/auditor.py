"""Audits the store while someone is looking, so that every page can say whether all of it is intact.

A page checks only the records that it shows, and the altered one may be on another page.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from ledger.api import Ledger
from ledger.errors import MemsealError
from ledger.format.times import format_time, now_ms
from ledger.memory.replies import AuditReply
from ledger.system.logs import log

_SMALL_STORE = 500
"""Up to this many records, every page gets an audit of its own."""
_REST = 20
"""A larger store is audited again after this many times the last audit's duration."""
_PATIENCE = 0.4


class _Closed(Exception):
    """Ends an audit early, from its progress callback."""


@dataclass(frozen=True)
class Outcome:
    at: str
    reply: AuditReply | None
    error: str | None = None
    """Why there is no reply."""


class Auditor:
    def __init__(self, ledger: Ledger) -> None:
        self.last: Outcome | None = None
        self.progress: tuple[str, int, int] | None = None
        """None unless an audit is running."""
        self.suspect = False
        """A page met a record that fails, and no audit has run since."""
        self._ledger = ledger
        self._changed = threading.Condition()
        self._due = 0.0
        self._again = False
        self._pages = 0
        self._closed = False

    def refresh(self, records: int) -> None:
        """Starts an audit if one is due. A page waits a moment for that of a small store."""
        small = records <= _SMALL_STORE
        with self._changed:
            if small or (not self.progress and time.monotonic() >= self._due):
                self.start()
            if small:
                self._changed.wait_for(lambda: not self.progress, _PATIENCE)

    def start(self) -> None:
        """An audit that is running may have passed what has just changed, so another follows it."""
        with self._changed:
            self._again = True
            if not self.progress:
                self.progress = ("Checking", 0, 0)
                threading.Thread(target=self._run, name="memseal-audit", daemon=True).start()

    def report_failure(self) -> None:
        with self._changed:
            known = self.last and self.last.reply and not self.last.reply["valid"]
            if not known and not self.suspect:
                self.suspect = True
                self.start()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Pauses the audit while a page is being made, since the two share one interpreter."""
        with self._changed:
            self._pages += 1
        try:
            yield
        finally:
            with self._changed:
                self._pages -= 1
                self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()
            self._changed.wait_for(lambda: not self.progress, 2)

    def _run(self) -> None:
        with self._changed:
            self._again = False
        while True:
            began, outcome = time.monotonic(), None
            with suppress(_Closed):
                outcome = self._audit()
            with self._changed:
                self.last = outcome or self.last
                if self._closed or not self._again:
                    self._due = time.monotonic() + _REST * (time.monotonic() - began)
                    self.progress, self.suspect = None, False
                    self._changed.notify_all()
                    return
                self._again = False

    def _audit(self) -> Outcome:
        try:
            reply = self._ledger.audit(progress=self._advance)
        except _Closed:
            raise
        except Exception as error:  # whatever stopped it, the pages must not go on saying "intact"
            if isinstance(error, MemsealError):
                return Outcome(format_time(now_ms()), None, error.message)
            log.exception("The viewer's audit stopped")
            return Outcome(format_time(now_ms()), None, str(error))
        return Outcome(format_time(now_ms()), reply)

    def _advance(self, what: str, done: int, total: int) -> None:
        with self._changed:
            self.progress = (what, done, total)
            self._changed.wait_for(lambda: self._closed or not self._pages, 1)
            if self._closed:
                raise _Closed
