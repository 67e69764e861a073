"""Bring a store and its key directory up to this release's formats, and level with each other, on first open.

Each step tells from the files whether it is due, and can be run again after a crash.
"""

import hmac
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from ledger.format.events import read_event
from ledger.format.record import parse_record
from ledger.index import vectors
from ledger.index.store import Store
from ledger.keydir.state import VERSION
from ledger.memory.forget import apply_forgets
from ledger.store.database import CORRUPTION_ERRORS
from ledger.store.health import verify_checkpoint
from ledger.store.scan import read_slots
from ledger.store.scrub import drop_derived_tables
from ledger.system.batches import batched


class Step(NamedTuple):
    name: str
    is_due: Callable[[Store], bool]
    run: Callable[[Store], None]


def _has_old_tables(store: Store) -> bool:
    if not (inode := store.pool.inode()):
        return False
    with store.pool.borrow(inode) as conn:
        return bool(conn.db.pragma("user_version") == 1)


def _has_old_key_directory(store: Store) -> bool:
    return store.keys.state().version < VERSION


def _raise_key_directory_version(store: Store) -> None:
    """A running older release reads this version before each call and each sync, and stops."""
    store.keys.change(lambda state: state)


def _find_vector_secret(store: Store) -> str:
    return str((store.setting(vectors.SETTING) or {}).get("secret", ""))


def _move_vectors(store: Store) -> None:
    """Move the vectors whose HMAC is right into the index, which saves computing them again."""
    secret, done = _find_vector_secret(store), 0
    sql = "SELECT added, pos, CAST(vector AS BLOB), CAST(seal AS BLOB) FROM vectors ORDER BY added"
    with store.read_log() as snapshot, suppress(*CORRUPTION_ERRORS):
        total = snapshot.db.execute("SELECT count(*) FROM vectors").get
        for rows in batched(snapshot.db.execute(sql), limit=5000):
            genuine = [
                (pos, None, vector)
                for added, pos, vector, mac in rows
                if vector and mac == _compute_mac(secret, added, pos, vector)
            ]
            with store.edit_index() as db:
                if not secret or secret != _find_vector_secret(store):
                    return  # another process has finished this step, or has changed the model
                vectors.save(db, genuine)
            store.progress("Moving vectors", done := done + len(rows), total)
    with store.locked() as keys:
        setting = vectors.Setting.of(keys.state())
        keys.save(keys.state().with_setting(vectors.SETTING, setting and setting._asdict()))


def _compute_mac(secret: str, added: int, pos: int, vector: bytes) -> bytes:
    return hmac.digest(secret.encode(), f"{added} {pos} ".encode() + vector, "sha256")[:16]


def _finish_erasures(store: Store) -> None:
    """An erasure drops the old tables, since they hold its words. So this follows the step that reads them."""
    with store.write(repairing=True, patience=1) as writer:
        apply_forgets(writer)


def _drop_old_tables(store: Store) -> None:
    with store.locked() as keys, store.pool.borrow(store.pool.inode() or 0) as conn:
        keys.clear_pending("rebuild")
        drop_derived_tables(keys, conn.db)
    store.scrub(patience=1)


def _has_missed_erasures(store: Store) -> bool:
    """Return whether a log has a `forget` past its anchor that the key directory does not list, being older."""
    with store.read_log(despite_problems=True) as snapshot:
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
    with store.read_log() as snapshot:
        store.publish(snapshot)  # moves the anchors on


STEPS = (
    Step("stopping older servers", _has_old_key_directory, _raise_key_directory_version),
    Step("building the index", _has_old_tables, Store.catch_up),
    Step("moving the vectors", lambda store: bool(_find_vector_secret(store)), _move_vectors),
    Step("finishing erasures", _has_old_tables, _finish_erasures),
    Step("freeing the old index's space", _has_old_tables, _drop_old_tables),
)


def migrate(store: Store) -> None:
    """Run the steps that are due. A backup is left as it is, and is read through a temporary index."""
    with store.translate_errors():
        for step in STEPS:
            if not store.is_copy and step.is_due(store):
                store.progress(f"Upgrading: {step.name}", 0, 0)
                step.run(store)
        if not store.is_copy and _has_missed_erasures(store):
            _apply_missed_erasures(store)
