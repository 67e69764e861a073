"""Forks: two signed checkpoints of one log that cannot both be true. Damage to the local tree is never one."""

from dataclasses import replace

from ledger.replication.spool import Spool
from ledger.store.health import Log, verify_checkpoint
from ledger.store.scan import read_leaves
from ledger.store.snapshot import Snapshot
from ledger.store.store import Store
from ledger.store.tree import DamagedTreeError, node_reader
from ledger.system.files import write_atomically
from ledger.tlog.checkpoint import Checkpoint
from ledger.tlog.proof import check_consistency, prove_consistency
from ledger.tlog.tree import Frontier, frontier_nodes
from ledger.verifier.report import LogReport

_BATCH = 2048


def known_heads(snapshot: Snapshot, origin: str) -> list[Checkpoint]:
    """The heads of a log that this machine stands by: the held one, the anchor and the limit. Largest last."""
    signer, log = snapshot.state.signers.get(origin), snapshot.log_named(origin)
    if signer is None:
        return []
    heads = [
        verify_checkpoint(note or "", signer.key) for note in (snapshot.anchors.get(origin), signer.limit)
    ]
    return sorted(filter(None, [log.head if log else None, *heads]), key=lambda head: head.size)


def find_conflict(snapshot: Snapshot, theirs: Checkpoint) -> Checkpoint | None:
    """A known head that cannot be true if this signed checkpoint is, as far as the store alone can tell."""
    for ours in known_heads(snapshot, theirs.origin):
        if ours.size == theirs.size and ours.root != theirs.root:
            return ours
    log = snapshot.log_named(theirs.origin)
    edge = _signed_edge(snapshot, log, theirs.size) if log else None
    return log.head if log and edge and edge.root() != theirs.root else None


def find_conflict_in_bundle(snapshot: Snapshot, spool: Spool, offer: LogReport) -> Checkpoint | None:
    """The same for a log in a verified bundle, whose leaves also give its earlier roots."""
    for theirs in (offer.checkpoint, *offer.consistency):
        if ours := find_conflict(snapshot, theirs):
            return ours
    if offer.start is None or offer.frontier is None:
        return None
    edge = Frontier(offer.start, offer.frontier)
    for ours in known_heads(snapshot, offer.key.name):
        if offer.start <= ours.size < offer.checkpoint.size:
            for item in spool.items(offer.key.name, edge.size, ours.size):
                edge.append(item.leaf)
            if edge.root() != ours.root:
                return ours
    return None


def count_shared_leaves(snapshot: Snapshot, spool: Spool, offer: LogReport) -> int:
    """How many leading leaves the held log and the offered one can be shown to have in common."""
    log = snapshot.log_named(offer.key.name)
    if log is None:
        return 0
    shown = [0]
    for earlier in offer.consistency:
        if (edge := _signed_edge(snapshot, log, earlier.size)) and edge.root() == earlier.root:
            shown.append(earlier.size)
    if offer.start is None or offer.frontier is None:
        return max(shown)

    size = 0
    for (level, _), theirs in zip(frontier_nodes(offer.start), offer.frontier, strict=True):
        edge = _signed_edge(snapshot, log, size + (1 << level))
        if edge is None or edge.hashes[-1] != theirs:
            return max(*shown, size)
        size = edge.size
    ours: dict[int, bytes] = {}
    for item in spool.items(log.origin, size, log.head.size):
        pos = log.start + item.position
        if pos not in ours:
            ours = read_leaves(snapshot.db, pos, pos + _BATCH)
        if ours.get(pos) != item.leaf:
            break
        size += 1
    return max(*shown, size)


def _signed_edge(snapshot: Snapshot, log: Log, size: int) -> Frontier | None:
    """The log's right edge at an earlier size, if the stored tree proves it against the held head."""
    if not 0 < size <= log.head.size:
        return None
    read = node_reader(snapshot.db, log.no)
    try:
        edge, proof = Frontier(size, read(frontier_nodes(size))), prove_consistency(size, log.head.size, read)
    except DamagedTreeError:
        return None
    return edge if check_consistency(size, log.head.size, proof, edge.root(), log.head.root) else None


def save_fork_evidence(store: Store, ours: Checkpoint, theirs: Checkpoint, shared: int) -> None:
    """Keeps both checkpoints, and marks the signer. `shared` tells `recover` where the own log parted."""
    with store.locked() as keys:
        state = before = keys.state()
        signer = state.signers[ours.origin]
        if not signer.forked:
            folder = store.evidence("fork")
            write_atomically(folder / "held.checkpoint", ours.note.encode())
            write_atomically(folder / "offered.checkpoint", theirs.note.encode())
            state = state.with_signer(ours.origin, replace(signer, forked=True))
        if ours.origin == state.current:
            earlier = state.settings.get("shared", 0) if signer.forked else 0
            state = state.with_setting("shared", max(shared, earlier))
        if state != before:
            keys.save(state)
