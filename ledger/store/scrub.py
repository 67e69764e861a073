"""Remove the last traces of erased records from the file and its WAL.

`secure_delete` has zeroed the record's space, but the WAL and the index still have its text. A record that another
program altered may also lie in free space, so the file is then vacuumed.
"""

import time
from collections.abc import Callable

import apsw

from ledger.errors import StorageError
from ledger.store.database import V1_TABLES, truncate_wal
from ledger.store.keydir import StoreKeys
from ledger.store.pool import Pool


def scrub(keys: StoreKeys, pool: Pool, scrub_index: Callable[[], bool], patience: float) -> None:
    """Finish a pending scrub. Wait up to `patience` seconds for readers, and let writers in meanwhile."""
    deadline = time.monotonic() + patience
    while keys.pending_task("scrub"):
        erased, index_is_clean = keys.erased(), scrub_index()
        with keys.lock, pool.borrow(pool.inode() or 0) as conn:
            if keys.erased() != erased:
                continue
            # Until its migration is done, the file has the words there too.
            drop_derived_tables(keys, conn.db)
            if keys.pending_task("vacuum"):
                conn.db.execute("VACUUM")
                keys.clear_pending("vacuum")
            if truncate_wal(conn.db, 100) and index_is_clean:
                keys.clear_pending("scrub")
                return
        if time.monotonic() > deadline:
            raise StorageError(
                "The memory is erased and will not be shown again, but another program is still reading the "
                "store, so its text is still in the files. Close that program; the next start removes the text.",
                code="locked",
            )
        time.sleep(0.2)


def drop_derived_tables(keys: StoreKeys, db: apsw.Connection) -> None:
    """Turn a version 1 file into version 2, and leave a scrub pending for the space that this frees."""
    if db.pragma("user_version") == 1:
        keys.set_pending("scrub")
        keys.set_pending("vacuum")
        drops = "".join(f"DROP TABLE IF EXISTS {table};" for table in V1_TABLES)
        db.execute(f"BEGIN IMMEDIATE; {drops} PRAGMA user_version=2; COMMIT")
