"""`repair`: rebuild whatever is derived from the records, while others go on reading and writing.

It holds the store's lock only to copy a rebuilt file in, unless SQLite cannot read the file or a write other than
an append intervenes. It never rebuilds the index down to a log that was rolled back: only `recover` accepts a loss.
"""

from contextlib import suppress
from pathlib import Path

from ledger.audit.log import audit_records
from ledger.errors import IntegrityError
from ledger.memory.erasure import apply_forgets
from ledger.memory.store import Store
from ledger.store.database import CORRUPTION_ERRORS
from ledger.store.rebuild import rebuild_log
from ledger.system.progress import Progress


def repair(store: Store, progress: Progress) -> tuple[list[Path], list[str]]:
    """Return the evidence files, and the other logs that must be fetched again."""
    store.log.create()
    with store.log.translate_errors(), store.log.keys.import_lock:
        result = ([], []) if _is_intact(store, progress) else rebuild_log(store.log, progress)
        store.index.rebuild(progress)
        settle(store, progress)
    return result


def settle(store: Store, progress: Progress) -> None:
    """Bring the index and the erasures up to date, after the file or the trusted keys have changed."""
    store.index.catch_up(progress, thorough=True)
    with store.index.write(repairing=True) as writer:
        apply_forgets(writer)
    store.index.scrub()
    with (
        store.log.translate_errors(),
        store.log.keys.import_lock,
        suppress(IntegrityError),
    ):  # if writes are still stopped
        store.finish_import(progress)


def _is_intact(store: Store, progress: Progress) -> bool:
    if audit_records(store, progress, with_tree=True).count:
        return False
    with store.log.read() as snapshot, suppress(*CORRUPTION_ERRORS):
        return bool(snapshot.unverified.db.execute("PRAGMA quick_check(1)").get == "ok")
    return False
