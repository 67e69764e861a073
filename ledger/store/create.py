"""Start a log so that a crash never looks like tampering: save the key as pending, commit, anchor, make it current."""

from collections.abc import Mapping
from contextlib import closing, suppress
from pathlib import Path

from ledger.proof.checkpoint import Checkpoint, new_key, parse_key
from ledger.proof.events import recover_event
from ledger.store.database import CORRUPTION_ERRORS, connect, create_tables
from ledger.store.health import Health, read_log_rows, verify_checkpoint
from ledger.store.keydir import StoreKeys
from ledger.store.pool import Pool
from ledger.store.state import Signer, State, TrustedState
from ledger.store.writer import LogWriter


def propose_key(keys: StoreKeys, state: State) -> State:
    """Step 1: save a new key and a pending state in which it is current. Return the pending state.

    The caller holds the lock, commits a log for the key (`LogWriter.open_log`) under the pending state, and
    then calls `resolve_pending_key`, even if the commit failed.
    """
    key = new_key()
    origin = key.verifier.name
    signer = Signer(str(key.verifier), "me", own=True)
    pending = state.with_signer(origin, signer)._replace(current=origin, pending=None)
    keys.save(keys.state()._replace(pending=pending))
    keys.save_key(key)
    return pending


def resolve_pending_key(keys: StoreKeys, pool: Pool) -> None:
    """Run steps 3 and 4 if the pending key's log was committed, or else drop the key. The caller holds the lock."""
    state = keys.state()
    if not state.pending or not state.pending.current:
        return
    heads = _read_checkpoints(pool, state.pending)
    if state.pending.current not in heads:
        if state.current:
            pool.remove_if_blank()  # so that the store still counts as gone, and is created again
        keys.discard(state.pending.current, "key")
        keys.save(state._replace(pending=None))
        return
    for origin in state.pending.signers:
        # A recovery accepts the store as it is. An unacknowledged loss keeps its anchors.
        if origin in heads:
            keys.anchor(heads[origin])
            keys.flush_anchor(origin)
        elif not state.pending.lost:
            keys.discard(origin, "anchor")
    keys.save(state.pending)


def _read_checkpoints(pool: Pool, state: State) -> Mapping[str, Checkpoint]:
    rows = {}
    if inode := pool.inode():
        with suppress(*CORRUPTION_ERRORS), pool.borrow(inode) as conn:
            rows = read_log_rows(conn.db)
    heads = {}
    for origin, signer in state.signers.items():
        if signer.key in rows and (head := verify_checkpoint(rows[signer.key].note, signer.key)):
            limit = verify_checkpoint(signer.limit or "", signer.key)
            heads[origin] = limit if limit and limit.size < head.size else head
    return heads


def create_store(keys: StoreKeys, path: Path) -> None:
    """Run steps 1 and 2 for a path with no store. If it had one before, the first record names what was lost."""
    trust = keys.read()
    state, lost = trust.state, None
    if state.current:
        signer = state.signers[state.current]
        lost = verify_checkpoint(trust.anchors.get(state.current, ""), signer.key)
        state = (
            state.with_signer(state.current, signer._replace(limit=lost.note if lost else None))
            ._replace(lost=True)
            .with_settings(lostLogs=[*state.settings.get("lostLogs", []), state.current])
        )
    state = propose_key(keys, state)
    assert state.current
    with closing(connect(path, create=True)) as db:
        db.pragma("page_size", 8192)  # with the default, half a record's room is lost for every five
        db.pragma("journal_mode", "wal")
        db.execute("BEGIN IMMEDIATE")
        create_tables(db)
        writer = LogWriter(db, keys, TrustedState(state, {}, trust.erased), Health({}, ()))
        writer.open_log(parse_key(state.signers[state.current].key))
        if lost:
            writer.append(recover_event("gone", [lost]))
        writer.seal()
        db.execute("COMMIT")
