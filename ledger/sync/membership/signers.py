"""Save a membership together with the trust that follows from it, and cut removed logs back to their limits."""

import os
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Unpack

from ledger.memory.erasure import apply_forgets
from ledger.memory.store import Store
from ledger.proof.checkpoint import Checkpoint, parse_key
from ledger.proof.members import list_own_members
from ledger.proof.record import canonical, parse_record
from ledger.store.health import Log, read_log_rows, verify_checkpoint
from ledger.store.index.snapshot import Snapshot
from ledger.store.scan import read_slots
from ledger.store.settings import Settings
from ledger.store.snapshot import LogSnapshot
from ledger.store.state import Signer, State
from ledger.store.tree import read_frontier
from ledger.sync.membership.messages import fingerprint_of, origin_of
from ledger.sync.membership.roster import list_people, was_replaced
from ledger.sync.membership.state import Amendment, Membership, read_membership
from ledger.system.files import make_private_folder, replacing

_CUT_FOLDER = "cut"


def has_membership(store: Store) -> bool:
    """Return whether the store has founded a space, or has asked to join one."""
    return store.log.exists() and read_membership(store.log.keys.state()) is not None


def load_membership(store: Store) -> Membership:
    """Return the membership of a store that is known to have one."""
    membership = read_membership(store.log.keys.state())
    assert membership
    return membership


def save_membership(store: Store, membership: Membership, **settings: Unpack[Settings]) -> list[Path]:
    """Save it, its signers and these settings in one write. Return what `finish_cuts` does.

    The caller holds the sync lock. A log that must be cut is hidden by the same write.
    """
    with store.log.locked() as keys, store.log.read() as snapshot:
        before = state = keys.state()
        old = read_membership(state)
        if membership.branch and not (old and old.branch == membership.branch):
            offered = membership.names["projects"]
            membership = membership._replace(accepted=[p for p in membership.accepted if p in offered])
            signers = dict(_derive_signers(store, state, old, membership))
            state = state._replace(signers={**state.signers, **signers})
            for origin, signer in signers.items():
                if origin in state.settings.get("cutting", ()) or _exceeds_limit(snapshot, origin, signer):
                    state = _hide(state, origin)
        state = state.with_settings(**settings).with_settings(encrypt=membership._asdict())
        if state.signers != before.signers and before.signers.keys() - {before.current}:
            keys.set_pending("scrub")  # whose `forget` counts may have changed
        keys.save(state)
    return finish_cuts(store)


def discard_branch(store: Store, origin: str) -> list[Path]:
    """Discard the copy of a log, once it is known not to be the branch that counts."""
    store.log.keys.change(lambda state: _hide(state, origin))
    return finish_cuts(store)


def cut_restored_logs(store: Store) -> list[Path]:
    """Cut the removed logs again, if an older data directory has brought back more of them than counts."""
    with store.log.read() as snapshot:
        state, rows = snapshot.state, read_log_rows(snapshot.unverified.db)
    membership = read_membership(state)
    removed = membership.tip["removed"] if membership and membership.branch else {}
    for key in removed.keys() & rows.keys():
        head, limit = verify_checkpoint(rows[key].note, key), _limit_of(state.signers[origin_of(key)])
        if head and limit and head.size >= limit.size and head.root != limit.root:
            store.log.keys.change(partial(_hide, origin=origin_of(key)))
    return finish_cuts(store)


def _derive_signers(
    store: Store, state: State, old: Membership | None, new: Membership
) -> Iterator[tuple[str, Signer]]:
    tip, names, people = new.tip, new.names, list_people(new.tip)
    for key, person in people.items():
        origin = origin_of(key)
        known = state.signers.get(origin) or Signer(key, "")
        signer = Signer(
            key,
            names["people"][person],
            own=person == people[new.key],
            forked=known.forked,
            machine=names["machines"].get(key, known.machine),
            admin=key == tip["admin"],
        )
        if removed := tip["removed"].get(key):
            signer = signer._replace(limit=removed["limit"], dropped=not removed["limit"], forked=False)
        elif origin != state.current and store.log.keys.can_sign(origin):  # `recover` has retired it here
            signer = signer._replace(limit=known.limit, dropped=known.dropped)
        yield origin, signer
    # Only among my own machines does a key that no roster lists keep its records, and not one of a lost branch.
    is_same_space = old and old.branch and old.tip["space"] == tip["space"]
    lost = list_people(old.tip) if old and is_same_space else {}
    for origin, signer in state.signers.items():
        is_unlisted = signer.key not in people and not store.log.keys.can_sign(origin)
        is_local = origin in state.settings.get("localLogs", ()) or bool(signer.own and signer.limit)
        if is_unlisted and (signer.key in lost or not (tip["own"] or is_local)):
            yield origin, signer._replace(limit=None, dropped=True, admin=False)


def _limit_of(signer: Signer) -> Checkpoint | None:
    return None if signer.dropped else verify_checkpoint(signer.limit or "", signer.key)


def _exceeds_limit(snapshot: LogSnapshot, origin: str, signer: Signer) -> bool:
    """Return whether the store holds or has anchored records that the signer's new limit does not cover."""
    log, limit = snapshot.log_named(origin), _limit_of(signer)
    heads = filter(None, [log and log.head, verify_checkpoint(snapshot.anchors.get(origin, ""), signer.key)])
    if limit is None:
        return signer.dropped and any(heads)
    return any(head.size >= limit.size and head.root != limit.root for head in heads)


def _hide(state: State, origin: str) -> State:
    """Hide a log until it is cut. Without its limit, the rows past it do not look like tampering meanwhile."""
    signer = state.signers[origin]
    cutting = {**state.settings.get("cutting", {}), origin: signer._asdict()}
    return state.with_signer(origin, signer._replace(limit=None, dropped=True)).with_settings(cutting=cutting)


def finish_cuts(store: Store) -> list[Path]:
    """Cut each hidden log, then show it again. Return the files that hold the user's own cut-off memories."""
    keys, saved = store.log.keys, []
    while "cutting" in keys.state().settings:
        with store.log.locked():
            if not (cutting := dict(keys.state().settings.get("cutting", {}))):
                break
            origin, members = cutting.popitem()
            signer = Signer(**members)
            keys.set_pending("scrub")
            with store.log.write(repairing=True) as writer:
                log, kept = writer.log_named(origin), _limit_of(signer)
                if not (log and kept and _extends(writer, log, kept)):
                    kept = None
                if log and _is_kept_by_copying(store, signer):
                    _save_for_copying(store, writer, log, kept.size if kept else 0)
                elif log and signer.own:
                    saved += save_memories(store, _read_records(writer, log, kept.size if kept else 0))
                keys.discard(origin, "anchor")
                if log:
                    # An older data directory may have no other log of this store's, and would then look foreign.
                    writer.open_log(parse_key(writer.state.signers[writer.state.current or ""].key))
                    writer.cut(log, kept)
        if kept is None:
            store.index.catch_up()  # while the log is hidden, so that the index forgets the other branch
        with store.log.locked():
            cutting = dict(keys.state().settings.get("cutting", {}))
            if cutting.pop(origin, None) == members:
                keys.save(keys.state().with_signer(origin, signer).with_settings(cutting=cutting))
    if keys.pending_task("scrub"):
        with store.index.write(repairing=True) as writer:
            apply_forgets(writer)  # signs again any `forget` that was cut off, so that the others follow
        store.index.scrub(patience=1)
    return saved


def _extends(snapshot: LogSnapshot, log: Log, limit: Checkpoint) -> bool:
    return log.head.size >= limit.size and bool(read_frontier(snapshot.unverified.db, log.no, limit))


def _is_kept_by_copying(store: Store, signer: Signer) -> bool:
    """Return whether this store wrote a log that is being cut, and no person asked for that."""
    membership = load_membership(store)
    if signer.dropped or not store.log.keys.can_sign(origin_of(signer.key)):
        return False
    return signer.key not in membership.tip["removed"] or was_replaced(membership.chain, signer.key)


def _save_for_copying(store: Store, snapshot: LogSnapshot, log: Log, start: int) -> None:
    """Save the log's records from this index on, in the key directory, where they need no proof."""
    path = store.log.keys.folder / _CUT_FOLDER / f"{fingerprint_of(log.origin)}-{os.urandom(4).hex()}.jsonl"
    make_private_folder(path.parent)
    with replacing(path) as file:
        for raw in _read_records(snapshot, log, start):
            file.write(raw + b"\n")


def list_cut_files(store: Store) -> list[tuple[str, Path]]:
    """Return the files that `_save_for_copying` wrote, each with its log."""
    paths = sorted((store.log.keys.folder / _CUT_FOLDER).glob("[0-9a-f]*.jsonl"))
    return [(f"memseal/{path.name.partition('-')[0]}", path) for path in paths]


def _read_records(snapshot: LogSnapshot, log: Log, start: int) -> Iterator[bytes]:
    first = log.start + start
    while first < log.end:
        slots = read_slots(snapshot, log, first, log.end)
        first += len(slots)
        yield from (slot.raw for slot in slots if slot.raw)


def save_memories(store: Store, records: Iterable[bytes]) -> list[Path]:
    """Write the memories among these records to the evidence folder, as JSON Lines that `import` reads."""
    path = store.log.evidence("removed").with_suffix(".jsonl")
    make_private_folder(path.parent)
    with replacing(path) as file:
        for record in map(parse_record, records):
            if record["op"] == "remember":
                file.write(canonical({n: record[n] for n in list_own_members() if n in record}) + b"\n")
    if path.stat().st_size:
        return [path]
    path.unlink()
    return []


def sign_amendment(store: Store, amendment: Amendment, membership: Membership) -> Membership:
    """Return the membership with the amendment as its tip. Nothing is saved."""
    return amendment.sign(store.log.keys.signing_key(origin_of(membership.key)))


def find_limit(snapshot: Snapshot, key: str) -> str | None:
    """Return the last checkpoint of a key whose records this store holds, or None."""
    for problem in snapshot.problems:  # a limit that is too low would cut the log on every machine
        if problem.log == origin_of(key) and problem.kind in ("unsigned", "tree"):
            raise problem.error()
    log = snapshot.log_named(origin_of(key))
    return log.head.note if log else None


def list_earlier_keys(snapshot: Snapshot) -> dict[str, str | None]:
    """Return the user's retired keys, each with its limit. One that `trust remove --drop` hid stays hidden."""
    signers = snapshot.state.signers.values()
    return {s.key: find_limit(snapshot, s.key) for s in signers if s.own and s.limit and not s.dropped}
