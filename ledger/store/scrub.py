"""Takes an erased record's last traces out of the file and its WAL."""

import time
from collections.abc import Callable

import apsw

from ledger.errors import StorageError
from ledger.keydir.directory import StoreKeys
from ledger.store.database import truncate_wal
from ledger.store.pool import Pool


def scrub(keys: StoreKeys, pool: Pool, purge: Callable[[apsw.Connection], None], patience: float) -> None:
    """Waits up to `patience` seconds for readers, and lets writers in while it does."""
    deadline = time.monotonic() + patience
    rewritten = None
    while True:
        with keys.lock, pool.borrow(pool.inode() or 0) as link:
            pending_task = keys.pending_task("scrub")
            if pending_task is None:
                return
            if pending_task != rewritten:
                purge(link.db)
                if keys.pending_task("vacuum"):
                    link.db.execute("VACUUM")
                    keys.clear_pending("vacuum")
                rewritten = pending_task
            if truncate_wal(link.db, 100):
                keys.clear_pending("scrub")
                return
        if time.monotonic() > deadline:
            raise StorageError(
                "The memory is erased and will not be shown again, but another program is still reading the "
                "store, so its text is not yet out of the files. Close that program; the next start finishes the job."
            )
        time.sleep(0.2)
