"""Append access counts and receipts some time after the read, so that a read never waits for the store's lock.

Counts wait in the process, and receipts in the `receipt_queue` on disk.
"""

import threading
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from ledger.errors import MemsealError
from ledger.memory import receipt_queue
from ledger.proof.events import MAX_COUNT, Ref
from ledger.proof.record import Json
from ledger.store.index.index import Index
from ledger.store.index.retry import repeatable, retry
from ledger.system.files import remove
from ledger.system.locks import waiting_at_most
from ledger.system.progress import batched

_DELAY = 3.0
"""Seconds until a flush, unless a write or the end of the process comes first."""
_PER_EVENT = 10_000


class AccessCounter:
    def __init__(self, index: Index) -> None:
        self._index = index
        self._pending: Counter[tuple[Ref, bool]] = Counter()
        """By memory, and by whether a briefing showed it."""
        self._queue = receipt_queue.ReceiptQueue()
        self._has_queued = False
        self._held: list[Json] = []
        self._timer: threading.Timer | None = None
        self._lock = threading.Lock()
        self._flushing = threading.Lock()

    def count(self, refs: Iterable[Ref], *, briefed: bool = False) -> None:
        with self._lock:
            self._pending.update((ref, briefed) for ref in refs)
            self._start_timer()

    def queue(self, receipts: list[Json]) -> bool:
        """Put receipts where they outlive this process. Return False if the disk refuses them."""
        try:
            self._queue.put(self._index.log.keys.folder, receipts)
        except (MemsealError, OSError):
            return False
        with self._lock:
            self._has_queued = True
            self._start_timer()
        return True

    def hold(self, receipts: list[Json]) -> None:
        """Keep receipts that the disk refused, until it takes them or the process ends."""
        with self._lock:
            self._held += receipts
            self._start_timer()

    def has_pending(self) -> bool:
        return bool(self._pending or self._has_queued or self._held)

    def _start_timer(self) -> None:
        if self.has_pending() and not self._timer:
            self._timer = threading.Timer(_DELAY, self.flush)
            self._timer.daemon = True
            self._timer.start()

    def flush(self, patience: float = 5) -> None:
        """Append what is pending or queued. A failure or a long wait leaves it for later, since reads must go on."""
        succeeded = False
        if self._flushing.acquire(timeout=patience):
            try:
                with suppress(MemsealError, OSError), waiting_at_most(patience), repeatable():
                    self._queue_held()
                    self._has_queued = False  # first, since what is queued from here on may be missed
                    if self._pending or self._can_take_queue():
                        retry(self._append)
                    succeeded = True
            finally:
                self._flushing.release()
        with self._lock:
            if self._timer and (not self._pending or self._timer is threading.current_thread()):
                self._timer.cancel()
                self._timer = None
            if succeeded or self._held:
                self._start_timer()  # for what was counted meanwhile

    def _queue_held(self) -> None:
        held = self._held[:]
        if held and self.queue(held):
            with self._lock:
                del self._held[: len(held)]

    def _can_take_queue(self) -> bool:
        """Return whether receipts are queued, unless this is a backup, which must leave them to the store itself."""
        keys = self._index.log.find_keys()
        if not keys or self._index.log.read_only or self._index.log.is_copy:
            return False
        return bool(receipt_queue.list_files(keys.folder))

    def _append(self) -> None:
        with self._index.write() as writer:
            events, files = list[Json](), list[Path]()
            if self._can_take_queue():
                events, files = receipt_queue.take(self._index.log.keys.folder, writer)
            with self._lock:
                counts = self._pending.copy()
            events += _to_events(counts)
            if events:
                writer.append_all(events)
            # From here on the commit may happen, and counting twice is worse than not at all.
            with self._lock:
                self._pending -= counts
        for file in files:
            remove(file)


def _to_events(counts: Counter[tuple[Ref, bool]]) -> Iterator[Json]:
    for briefed, event in ((False, {"op": "access"}), (True, {"op": "access", "tool": "briefing"})):
        targets = (
            ref.members() | {"count": min(count, MAX_COUNT)}
            for (ref, was_briefed), count in counts.items()
            if was_briefed == briefed
        )
        for batch in batched(targets, limit=_PER_EVENT):
            yield event | {"targets": batch}
