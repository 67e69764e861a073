"""Remove the last traces of erased records from the file and its WAL."""

import time
from collections.abc import Callable

import apsw

from ledger.errors import StorageError
from ledger.keydir.directory import StoreKeys
from ledger.store.database import truncate_wal
from ledger.store.pool import Pool


def scrub(keys: StoreKeys, pool: Pool, purge: Callable[[apsw.Connection], None], patience: float) -> None:
    """Finish a pending scrub. Wait up to `patience` seconds for readers, and let writers in meanwhile."""
    deadline = time.monotonic() + patience
    purged = None
    while True:
        with keys.lock, pool.borrow(pool.inode() or 0) as conn:
            token = keys.pending_task("scrub")
            if token is None:
                return
            if token != purged:
                purge(conn.db)
                if keys.pending_task("vacuum"):
                    conn.db.execute("VACUUM")
                    keys.clear_pending("vacuum")
                purged = token
            if truncate_wal(conn.db, 100):
                keys.clear_pending("scrub")
                return
        if time.monotonic() > deadline:
            raise StorageError(
                "The memory is erased and will not be shown again, but another program is still reading the "
                "store, so its text is still in the files. Close that program; the next start removes the text.",
                code="locked",
            )
        time.sleep(0.2)
