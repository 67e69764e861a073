"""Count accesses in the process and append them later as one event, so that a recall never waits for the disk."""

import threading
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress

from ledger.errors import MemsealError
from ledger.format.events import MAX_COUNT, Ref
from ledger.index.store import Store
from ledger.memory.ids import ref_to
from ledger.store.snapshot import VerifiedRecord
from ledger.system.batches import batched
from ledger.system.locks import waiting_at_most

_DELAY = 3.0
_PER_EVENT = 10_000


class AccessCounter:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._pending: Counter[Ref] = Counter()
        self._timer: threading.Timer | None = None
        self._lock = threading.Lock()
        self._flushing = threading.Lock()

    def count(self, memories: Iterable[VerifiedRecord]) -> None:
        with self._lock:
            self._pending.update(map(ref_to, memories))
            self._start_timer()

    def _start_timer(self) -> None:
        if self._pending and not self._timer:
            self._timer = threading.Timer(_DELAY, self.flush)
            self._timer.daemon = True
            self._timer.start()

    def flush(self, patience: float = 5) -> None:
        """Append the pending counts. A failure or a long wait leaves them for later, since reads must go on."""
        succeeded = False
        if self._flushing.acquire(timeout=patience):
            try:
                with suppress(MemsealError, OSError), waiting_at_most(patience):
                    if self._pending:
                        self._append()
                    succeeded = True
            finally:
                self._flushing.release()
        with self._lock:
            if self._timer and (not self._pending or self._timer is threading.current_thread()):
                self._timer.cancel()
                self._timer = None
            if succeeded:
                self._start_timer()  # for what was counted meanwhile

    def _append(self) -> None:
        with self._store.write() as writer:
            with self._lock:
                taken = self._pending.copy()
            targets = (ref.members() | {"count": min(n, MAX_COUNT)} for ref, n in taken.items())
            for batch in batched(targets, limit=_PER_EVENT):
                writer.append({"op": "access", "targets": batch})
            with (
                self._lock
            ):  # from here on the commit may happen, and counting twice is worse than not at all
                self._pending -= taken
