"""Detect forks: two valid checkpoints of one log that are inconsistent. Local tree damage is never a fork."""

from ledger.memory.store import Store
from ledger.proof.checkpoint import Checkpoint
from ledger.proof.proofs import check_consistency, prove_consistency
from ledger.proof.tree import Frontier, frontier_nodes
from ledger.proof.verifier.report import LogReport
from ledger.store.health import Log, verify_checkpoint
from ledger.store.index.snapshot import Snapshot
from ledger.store.scan import read_leaves
from ledger.store.snapshot import LogSnapshot
from ledger.store.tree import DamagedTreeError, node_reader
from ledger.sync.replication.spool import Spool
from ledger.system.files import write_atomically

_BATCH = 2048


def trusted_checkpoints(snapshot: Snapshot, origin: str) -> list[Checkpoint]:
    """Return the log's trusted checkpoints, smallest first: the stored one, the anchor and the limit."""
    signer, log = snapshot.state.signers.get(origin), snapshot.log_named(origin)
    if signer is None:
        return []
    notes = (snapshot.anchors.get(origin), signer.limit)
    heads = [verify_checkpoint(note or "", signer.key) for note in notes]
    return sorted(filter(None, [log.head if log else None, *heads]), key=lambda head: head.size)


def find_conflict(snapshot: Snapshot, theirs: Checkpoint) -> Checkpoint | None:
    """Return a trusted checkpoint that is inconsistent with this one, using only the local tree."""
    for ours in trusted_checkpoints(snapshot, theirs.origin):
        if ours.size == theirs.size and ours.root != theirs.root:
            return ours
    log = snapshot.log_named(theirs.origin)
    frontier = verify_prefix(snapshot, log, theirs.size) if log else None
    return log.head if log and frontier and frontier.root() != theirs.root else None


def find_conflict_in_bundle(snapshot: Snapshot, spool: Spool, offer: LogReport) -> Checkpoint | None:
    """Return a trusted checkpoint that is inconsistent with a verified bundle's checkpoints or leaves."""
    for theirs in (offer.checkpoint, *offer.consistency):
        if ours := find_conflict(snapshot, theirs):
            return ours
    if offer.start is None or offer.frontier is None:
        return None
    frontier = Frontier(offer.start, offer.frontier)
    for ours in trusted_checkpoints(snapshot, offer.key.name):
        if offer.start <= ours.size < offer.checkpoint.size:
            for item in spool.items(offer.key.name, frontier.size, ours.size):
                frontier.append(item.leaf)
            if frontier.root() != ours.root:
                return ours
    return None


def count_shared_leaves(snapshot: Snapshot, spool: Spool, offer: LogReport) -> int:
    """Return how many leading leaves the local log and the offered one provably have in common."""
    log = snapshot.log_named(offer.key.name)
    if log is None:
        return 0
    proven = 0
    for earlier in offer.consistency:
        if (frontier := verify_prefix(snapshot, log, earlier.size)) and frontier.root() == earlier.root:
            proven = max(proven, earlier.size)
    if offer.start is None or offer.frontier is None:
        return proven

    size = 0
    for (level, _), theirs in zip(frontier_nodes(offer.start), offer.frontier, strict=True):
        frontier = verify_prefix(snapshot, log, size + (1 << level))
        if frontier is None or frontier.hashes[-1] != theirs:
            return max(proven, size)
        size = frontier.size
    ours: dict[int, bytes] = {}
    for item in spool.items(log.origin, size, log.head.size):
        pos = log.start + item.position
        if pos not in ours:
            ours = read_leaves(snapshot.unverified.db, pos, pos + _BATCH)
        if ours.get(pos) != item.leaf:
            break
        size += 1
    return max(proven, size)


def verify_prefix(snapshot: LogSnapshot, log: Log, size: int) -> Frontier | None:
    """Return the log's frontier at an earlier size, if it is provably consistent with the stored checkpoint."""
    if not 0 < size <= log.head.size:
        return None
    read = node_reader(snapshot.unverified.db, log.no)
    try:
        frontier = Frontier(size, read(frontier_nodes(size)))
        proof = prove_consistency(size, log.head.size, read)
    except DamagedTreeError:
        return None
    return frontier if check_consistency(size, log.head.size, proof, frontier.root(), log.head.root) else None


def save_fork_evidence(store: Store, ours: Checkpoint, theirs: Checkpoint, shared: int) -> None:
    """Save both checkpoints and mark the signer as forked. `shared` tells `recover` where the log diverged."""
    with store.log.locked() as keys:
        state = before = keys.state()
        signer = state.signers[ours.origin]
        if not signer.forked:
            folder = store.log.evidence("fork")
            write_atomically(folder / "held.checkpoint", ours.note.encode())
            write_atomically(folder / "offered.checkpoint", theirs.note.encode())
            state = state.with_signer(ours.origin, signer._replace(forked=True))
        if ours.origin == state.current:
            earlier = state.settings.get("shared", 0) if signer.forked else 0
            state = state.with_settings(shared=max(shared, earlier))
        if state != before:
            keys.save(state)
