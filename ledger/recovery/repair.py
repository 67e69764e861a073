"""`repair`: rebuild whatever is derived from the records, while others go on reading and writing."""

from contextlib import suppress
from pathlib import Path

from ledger.audit.log import audit_records
from ledger.errors import IntegrityError
from ledger.index.store import Store
from ledger.memory.forget import apply_forgets
from ledger.recovery.staging import finish_import
from ledger.store.database import CORRUPTION_ERRORS
from ledger.store.rebuild import rebuild_log
from ledger.system.progress import Progress


def repair(store: Store, progress: Progress) -> tuple[list[Path], list[str]]:
    """Return the evidence files, and the other logs that must be fetched again."""
    store.create()
    with store.translate_errors(), store.keys.import_lock:
        result = ([], []) if _is_intact(store, progress) else rebuild_log(store, progress)
        store.rebuild_index(progress)
        settle(store, progress)
    return result


def settle(store: Store, progress: Progress) -> None:
    """Bring the index and the erasures up to date, after the file or the trusted keys have changed."""
    store.catch_up(progress, thorough=True)
    with store.write(repairing=True) as writer:
        apply_forgets(writer)
    store.scrub()
    with (
        store.translate_errors(),
        store.keys.import_lock,
        suppress(IntegrityError),
    ):  # if writes are still stopped
        finish_import(store, progress)


def _is_intact(store: Store, progress: Progress) -> bool:
    if audit_records(store, progress, with_tree=True).count:
        return False
    with store.read_log() as snapshot, suppress(*CORRUPTION_ERRORS):
        return bool(snapshot.db.execute("PRAGMA quick_check(1)").get == "ok")
    return False
