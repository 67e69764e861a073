"""Count accesses in the process and append them later as one event, so that a recall never waits for the disk."""

import threading
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

from ledger.errors import MemsealError
from ledger.format.events import MAX_COUNT, Ref
from ledger.memory.ids import ref_to
from ledger.store.snapshot import VerifiedRecord
from ledger.store.store import Store
from ledger.store.writer import Writer

_DELAY = 3.0
_PER_EVENT = 10_000


class AccessCounter:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._pending: Counter[Ref] = Counter()
        self._counted = False
        self._timer: threading.Timer | None = None
        self._lock = threading.Lock()

    def count(self, memories: Iterable[VerifiedRecord]) -> None:
        with self._lock:
            self._pending.update(map(ref_to, memories))
            self._counted |= bool(self._pending)
            if self._pending and not self._timer:
                self._timer = threading.Timer(_DELAY, self.flush)
                self._timer.daemon = True
                self._timer.start()

    def flush(self, wait: bool = True) -> None:
        """Append the pending counts. A failure leaves them for later, since an unwritable store must still answer."""
        with suppress(MemsealError, OSError):
            # Counts that another thread has taken are durable only once it releases the lock.
            if self._counted and (wait or self._pending) and self._store.keys.lock.acquire(wait):
                try:
                    if self._pending:
                        with self.write():
                            pass
                    with self._lock:
                        self._counted = bool(self._pending)
                finally:
                    self._store.keys.lock.release()
        with self._lock:
            if self._timer and (wait or not self._pending):
                self._timer.cancel()
                self._timer = None

    def write(self) -> AbstractContextManager[Writer]:
        """Open a write that also appends the pending counts."""
        return self._write_with_counts() if self._pending else self._store.write()

    @contextmanager
    def _write_with_counts(self) -> Iterator[Writer]:
        taken: Counter[Ref] = Counter()
        try:
            with self._store.write() as writer:
                if self._pending:
                    with self._lock:
                        taken, self._pending = self._pending, Counter()
                    targets = [ref.members() | {"count": min(n, MAX_COUNT)} for ref, n in taken.items()]
                    for first in range(0, len(targets), _PER_EVENT):
                        writer.append({"op": "access", "targets": targets[first : first + _PER_EVENT]})
                yield writer
                taken = Counter()  # from here on the commit may have happened, and counting twice is worse
        finally:
            if taken:
                with self._lock:
                    self._pending += taken
