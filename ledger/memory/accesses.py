"""Hold access counts and receipts in the process and append them later, so that a read never waits for the disk.

A process that ends at once, such as a hook, leaves its receipts in the key directory for the next one to append.
"""

import json
import os
import threading
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from ledger.errors import MemsealError
from ledger.format.events import MAX_COUNT, Ref
from ledger.format.receipts import read_receipt
from ledger.format.record import Json
from ledger.index.receipts import has_receipt
from ledger.index.store import Store
from ledger.system.batches import batched
from ledger.system.files import remove
from ledger.system.locks import waiting_at_most

_DELAY = 3.0
_PER_EVENT = 10_000
_MAX_QUEUED = 1000


class AccessCounter:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._pending: Counter[Ref] = Counter()
        self._receipts: list[Json] = []
        self._timer: threading.Timer | None = None
        self._lock = threading.Lock()
        self._flushing = threading.Lock()

    def count(self, refs: Iterable[Ref] = (), receipts: Iterable[Json] = ()) -> None:
        with self._lock:
            self._pending.update(refs)
            self._receipts += receipts
            self._start_timer()

    def has_pending(self) -> bool:
        return bool(self._pending or self._receipts)

    def _start_timer(self) -> None:
        if self.has_pending() and not self._timer:
            self._timer = threading.Timer(_DELAY, self.flush)
            self._timer.daemon = True
            self._timer.start()

    def flush(self, patience: float = 5) -> None:
        """Append what is pending. A failure or a long wait leaves it for later, since reads must go on."""
        succeeded = False
        if self._flushing.acquire(timeout=patience):
            try:
                with suppress(MemsealError, OSError), waiting_at_most(patience):
                    if self.has_pending() or self._list_queued():
                        self._append()
                    succeeded = True
            finally:
                self._flushing.release()
        if not succeeded:
            self.queue()
        with self._lock:
            if self._timer and (not self._pending or self._timer is threading.current_thread()):
                self._timer.cancel()
                self._timer = None
            if succeeded or self._receipts:
                self._start_timer()  # for what was counted meanwhile

    def queue(self) -> None:
        """Move the pending receipts to the key directory, where they outlive this process."""
        with suppress(MemsealError, OSError), self._lock:
            if events := self._receipts:
                folder = self._store.keys.folder / "receipts"
                folder.mkdir(0o700, exist_ok=True)
                scratch = folder / f"{os.urandom(8).hex()}.tmp"
                scratch.write_text(json.dumps(events))
                os.replace(scratch, scratch.with_suffix(".json"))
                self._receipts = []

    def _list_queued(self) -> list[Path]:
        keys = None if self._store.read_only or self._store.is_copy else self._store.find_keys()
        with suppress(FileNotFoundError):
            names = os.listdir(f"{keys.folder}/receipts") if keys else []
            return [
                keys.folder / "receipts" / name
                for name in names[:_MAX_QUEUED]
                if keys and name.endswith(".json")
            ]
        return []

    def _append(self) -> None:
        with self._store.write() as writer:
            files, events = self._list_queued(), []
            for file in files:
                with suppress(OSError, ValueError, TypeError, AttributeError):  # removed meanwhile, or torn
                    queued = [(event, read_receipt(event)) for event in json.loads(file.read_bytes())]
                    # A crash may have left the file behind after its commit.
                    events += [
                        event for event, receipt in queued if receipt and not has_receipt(writer, receipt)
                    ]
            with self._lock:
                taken, receipts = self._pending.copy(), self._receipts[:]
            targets = (ref.members() | {"count": min(n, MAX_COUNT)} for ref, n in taken.items())
            events = sorted(events + receipts, key=lambda event: event["shownAt"])
            if events := events + [
                {"op": "access", "targets": batch} for batch in batched(targets, limit=_PER_EVENT)
            ]:
                writer.append_all(events)
            with (
                self._lock
            ):  # from here on the commit may happen, and counting twice is worse than not at all
                self._pending -= taken
        with self._lock:
            appended = set(map(id, receipts))
            self._receipts = [event for event in self._receipts if id(event) not in appended]
        for file in files:
            remove(file)
