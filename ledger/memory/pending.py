"""Finishes what an earlier process had begun when it died."""

from contextlib import suppress

from ledger.errors import MemsealError
from ledger.memory.forget import apply_forgets
from ledger.store.rebuild import repair
from ledger.store.store import Store


def finish_pending_tasks(store: Store) -> None:
    """A failure leaves the chore for the next open: an erased memory is out of view either way."""
    with suppress(MemsealError, OSError):
        if store.read_only or not store.exists():
            return
        keys = store.keys
        if keys.pending_task("welcome") or keys.pending_task("rebuild"):
            with store.locked():
                store.first_run(keys)
                if keys.pending_task("rebuild"):
                    repair(store)
        if keys.pending_task("scrub"):
            with store.write(repairing=True, patience=1) as writer:
                apply_forgets(writer)
            store.scrub(patience=1)
