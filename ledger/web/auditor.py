"""Audits the store while the viewer is in use, so that every page can say whether all of it is intact.

A page verifies only the records that it shows, and the altered one may be on another page.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from ledger.api import Ledger
from ledger.errors import MemsealError, Message
from ledger.memory.replies import AuditReply
from ledger.proof.times import format_time, now_ms
from ledger.system.logs import log

_SMALL_STORE = 500
"""Up to this many records, every page gets an audit of its own."""
_INTERVAL_FACTOR = 20
"""A larger store is audited again after this many times the last audit's duration."""
_WAIT_SECONDS = 0.4


class _Closed(Exception):
    """Ends an audit early, from its progress callback."""


@dataclass(frozen=True)
class Outcome:
    at: str
    reply: AuditReply | None
    error: Message | None
    """Why there is no reply."""


class Auditor:
    def __init__(self, ledger: Ledger) -> None:
        self.last: Outcome | None = None
        self.progress: tuple[str, int, int] | None = None
        """None unless an audit is running."""
        self.suspect = False
        """A page found a record that fails verification, and no audit has run since."""
        self._ledger = ledger
        self._changed = threading.Condition()
        self._due = 0.0
        self._again = False
        self._pages = 0
        self._closed = False

    def refresh(self, records: int) -> None:
        """Start an audit if one is due. If the store is small, wait briefly for it."""
        small = records <= _SMALL_STORE
        with self._changed:
            if small or (not self.progress and time.monotonic() >= self._due):
                self.start()
            if small:
                self._changed.wait_for(lambda: not self.progress, _WAIT_SECONDS)

    def start(self) -> None:
        """Start an audit, or queue one: a running audit may be past what has just changed."""
        with self._changed:
            self._again = True
            if not self.progress:
                self.progress = ("Auditing", 0, 0)
                threading.Thread(target=self._run, name="memseal-audit", daemon=True).start()

    def report_failure(self) -> None:
        with self._changed:
            known = self.last and self.last.reply and not self.last.reply["valid"]
            if not known and not self.suspect:
                self.suspect = True
                self.start()

    def recheck(self) -> None:
        """Audit again after a change, if the last audit failed: a sync or an import may have restored the record."""
        if self.last and self.last.reply and not self.last.reply["valid"]:
            self.start()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Pause the audit while a page is rendered, since the two share one interpreter."""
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
                    self._due = time.monotonic() + _INTERVAL_FACTOR * (time.monotonic() - began)
                    self.progress, self.suspect = None, False
                    self._changed.notify_all()
                    return
                self._again = False

    def _audit(self) -> Outcome:
        try:
            reply, cause = self._ledger.audit(progress=self._advance), None
        except _Closed:
            raise
        except MemsealError as error:
            reply, cause = None, error.message
        except Exception as error:  # whatever stopped it, the pages must not keep saying "intact"
            log.exception("The viewer's audit stopped")
            reply, cause = None, Message(str(error))
        return Outcome(format_time(now_ms()), reply, cause)

    def _advance(self, what: str, done: int, total: int) -> None:
        with self._changed:
            self.progress = (what, done, total)
            self._changed.wait_for(lambda: self._closed or not self._pages, 1)
            if self._closed:
                raise _Closed
