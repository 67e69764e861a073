"""Bring a store and its key directory up to this release's formats, and level with each other, on first open.

Each step tells from the files whether it is due, and can be run again after a crash.
"""

from collections.abc import Callable
from typing import NamedTuple

from ledger.memory.erasure import apply_forgets
from ledger.memory.store import Store
from ledger.proof.events import read_event
from ledger.proof.record import parse_record
from ledger.store.health import verify_checkpoint
from ledger.store.scan import read_slots
from ledger.store.scrub import drop_derived_tables
from ledger.store.state import VERSION


class Step(NamedTuple):
    name: str
    is_due: Callable[[Store], bool]
    run: Callable[[Store], None]


def _has_old_tables(store: Store) -> bool:
    if not (inode := store.log.pool.inode()):
        return False
    with store.log.pool.borrow(inode) as conn:
        return bool(conn.db.pragma("user_version") == 1)


def _has_old_key_directory(store: Store) -> bool:
    return store.log.keys.state().version < VERSION


def _raise_key_directory_version(store: Store) -> None:
    """A running older release reads this version before each call and each sync, and stops."""
    store.log.keys.change(lambda state: state)


def _finish_erasures(store: Store) -> None:
    """Apply the erasures that release 1 left unfinished."""
    with store.index.write(repairing=True, patience=1) as writer:
        apply_forgets(writer)


def _drop_old_tables(store: Store) -> None:
    with store.log.locked() as keys, store.log.pool.borrow(store.log.pool.inode() or 0) as conn:
        keys.clear_pending("rebuild")
        drop_derived_tables(keys, conn.db)
    store.index.scrub(patience=1)


def _has_missed_erasures(store: Store) -> bool:
    """Return whether a log has a `forget` past its anchor that the key directory does not list, being older."""
    with store.log.read(despite_problems=True) as snapshot:
        for log in snapshot.logs.values():
            anchor = verify_checkpoint(snapshot.anchors.get(log.origin, ""), log.signer.key)
            first = log.start + anchor.size if anchor else log.end
            while first < log.end:
                slots = read_slots(snapshot, log, first, log.end)
                first += len(slots)
                for raw in (slot.raw for slot in slots if slot.raw and b'"op":"forget"' in slot.raw):
                    event = read_event(parse_record(raw))
                    if event and event.op == "forget" and event.targets[0].leaf not in snapshot.erased:
                        return True
    return False


def _apply_missed_erasures(store: Store) -> None:
    _finish_erasures(store)
    with store.log.read() as snapshot:
        store.log.publish(snapshot)  # moves the anchors on


STEPS = (
    Step("stopping older servers", _has_old_key_directory, _raise_key_directory_version),
    Step("building the index", _has_old_tables, lambda store: store.index.catch_up()),
    Step("finishing erasures", _has_old_tables, _finish_erasures),
    Step("freeing the old index's space", _has_old_tables, _drop_old_tables),
)


def migrate(store: Store) -> None:
    """Run the steps that are due. A backup is left as it is, and is read through a temporary index."""
    with store.log.translate_errors():
        for step in STEPS:
            if not store.log.is_copy and step.is_due(store):
                store.index.progress(f"Upgrading: {step.name}", 0, 0)
                step.run(store)
        if not store.log.is_copy and _has_missed_erasures(store):
            _apply_missed_erasures(store)
