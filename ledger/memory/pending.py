"""Finishes what an earlier process had begun when it died."""

from contextlib import suppress

from ledger.errors import MemsealError
from ledger.memory.forget import settle_forgets
from ledger.store.rebuild import repair
from ledger.store.store import Store


def finish_chores(store: Store) -> None:
    """A failure leaves the chore for the next open: an erased memory is out of view either way."""
    with suppress(MemsealError, OSError):
        if store.read_only or not store.exists():
            return
        keys = store.keys
        if keys.chore("welcome") or keys.chore("rebuild"):
            with store.locked():
                store.welcome(keys)
                if keys.chore("rebuild"):
                    repair(store)
        if keys.chore("scrub"):
            with store.write(mending=True, patience=1) as writer:
                settle_forgets(writer)
            store.scrub(patience=1)
