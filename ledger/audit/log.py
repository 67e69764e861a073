"""Verify every record and every tree node against the checkpoints."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from ledger.errors import REPAIR, IntegrityError, MemsealError, Message, sentences
from ledger.memory.store import Store
from ledger.proof.checkpoint import ClaimedCheckpoint
from ledger.proof.text import quoted
from ledger.proof.tree import Frontier
from ledger.store.database import REPAIR_OR_SALVAGE
from ledger.store.health import Log, extends, verify_checkpoint
from ledger.store.index.index import READ_PATIENCE
from ledger.store.problems import Problem
from ledger.store.scan import Slot, read_leaves, read_slots
from ledger.store.snapshot import LogSnapshot
from ledger.store.synced import advise_to_restore
from ledger.store.tree import node_key
from ledger.system.progress import Progress

_MAX_FINDINGS = 50

_FAILURES = {
    "altered": "is not what was signed.",
    "missing": "is gone, and nobody erased it.",
    "unproven": "does not match the signed root.",
}


class Finding(NamedTuple):
    kind: str
    message: str
    pos: int | None = None


@dataclass
class Audit:
    logs: list[Log] = field(default_factory=list)
    """As they were when the audit began."""
    scanned: int = 0
    erased: int = 0
    findings: list[Finding] = field(default_factory=list)
    """The first few."""
    count: int = 0
    warnings: list[str] = field(default_factory=list)

    def report(self, kind: str, message: str, pos: int | None = None) -> None:
        self.count += 1
        if len(self.findings) < _MAX_FINDINGS:
            self.findings.append(Finding(kind, message, pos))


def is_failure(problem: Problem) -> bool:
    """Return whether a problem fails an audit. A lost store, or a log or index that lags, only warns."""
    return problem.kind not in ("lost", "behind", "index") or problem.stops != "nothing"


def audit_store(store: Store, progress: Progress) -> Audit:
    """Verify every record and tree node. The index is trusted, so it is only checked for damage, and rebuilt."""
    audit = audit_records(store, progress, with_tree=True)
    if not audit.logs or any(finding.kind == "damaged" for finding in audit.findings):
        return audit
    progress("Checking the index", 0, 0)
    was_intact = store.index.check(thorough=True)
    with suppress(MemsealError):  # the records' verdict stands without an index
        store.index.catch_up(progress, patience=READ_PATIENCE, thorough=True)
        with store.index.read() as snapshot, store.log.read() as plain:
            for problem in set(snapshot.problems) - set(plain.problems):
                if problem.kind in ("behind", "forked") and is_failure(problem):
                    audit.report(problem.kind, problem.message)
    if not was_intact and store.index.file.is_built():
        audit.warnings.append(
            f"The index {store.index.file.path} was damaged, and is rebuilt. No memory was lost."
        )
    elif not was_intact:
        audit.report("projection", f"The index {store.index.file.path} is damaged. " + REPAIR)
    return audit


def audit_records(store: Store, progress: Progress, *, with_tree: bool = False) -> Audit:
    """Verify every record. `with_tree` verifies the stored tree nodes too."""
    audit = Audit()
    try:
        with store.log.read(despite_problems=True, fresh=True) as snapshot:
            audit.logs = list(snapshot.logs.values())
            for problem in snapshot.problems:
                if is_failure(problem) or not snapshot.held:  # with no log left, nothing is intact
                    audit.report(problem.kind, problem.message)
                else:
                    audit.warnings.append(problem.message)
            if any(problem.stops == "reads" for problem in snapshot.problems):
                return audit
            _report_revived(store, snapshot, audit)
        total = sum(log.head.size for log in audit.logs)
        for log in audit.logs:
            _audit_log(store, log, audit, with_tree, lambda: progress("Checking", audit.scanned, total))
    except IntegrityError as error:
        audit.report("damaged", error.message)
    return audit


def _audit_log(store: Store, log: Log, audit: Audit, with_tree: bool, tick: Callable[[], None]) -> None:
    frontier = Frontier() if with_tree else None
    first = log.start
    while first < log.end:
        with store.log.read() as snapshot:
            slots = read_slots(snapshot, log, first, log.end)
            for slot in slots:
                if slot.status == "erased":
                    audit.erased += 1
                elif slot.status != "intact":
                    audit.report(slot.status, _describe_failure(snapshot, log, slot), slot.pos)
            if frontier and not _tree_matches(snapshot, frontier, slots):
                audit.report("tree", f"Stored tree nodes of {log.origin} are damaged. " + REPAIR)
                frontier = None
        first += len(slots)
        audit.scanned += len(slots)
        tick()


def _describe_failure(snapshot: LogSnapshot, log: Log, slot: Slot) -> Message:
    cause = f"Record {slot.pos - log.start} of {log.origin} {_FAILURES[slot.status]}"
    last_resort = REPAIR_OR_SALVAGE if slot.status == "unproven" else None
    return sentences(cause, advise_to_restore(snapshot.state), last_resort)


def _tree_matches(snapshot: LogSnapshot, frontier: Frontier, slots: Sequence[Slot]) -> bool:
    first, end = slots[0].pos, slots[-1].pos + 1
    leaves = {slot.pos: slot.leaf for slot in slots if slot.leaf}
    all_proven = len(leaves) == len(slots)
    nodes = {
        node_key(pos, level): node
        for pos, leaf in leaves.items()
        for level, node in enumerate(frontier.append(leaf), 1)
    }
    stored = snapshot.unverified.db.execute(
        "SELECT place, CAST(hash AS BLOB) FROM nodes WHERE place >= ? AND place < ?",
        (node_key(first, 0), node_key(end, 0)),
    )
    return dict(stored) == nodes and read_leaves(snapshot.unverified.db, first, end) == leaves and all_proven


def _report_revived(store: Store, snapshot: LogSnapshot, audit: Audit) -> None:
    """Report erased records that are in the file again."""
    # A forget that is in progress cannot finish during this snapshot.
    if not snapshot.erased or store.log.keys.pending_task("scrub"):
        return
    for leaf, erasure in snapshot.erased.items():
        log = snapshot.log_named(erasure.log)
        pos = log.start + erasure.position if log else -1
        present = snapshot.unverified.db.execute("SELECT 1 FROM entries WHERE pos = ?", (pos,)).get
        if present and snapshot.leaf(pos) == leaf:
            message = f"Record {erasure.position} of {erasure.log} was erased, but is in the file again."
            audit.report("revived", f"{message} It is never shown. To remove it, " + REPAIR, pos)


def audit_extends(store: Store, audit: Audit, earlier: Iterable[ClaimedCheckpoint]) -> None:
    """Report each earlier checkpoint that is not a prefix of the same log here."""
    with suppress(IntegrityError), store.log.read() as snapshot:  # an unreadable store is already reported
        for claimed in earlier:
            log = snapshot.log_named(claimed.origin)
            known = log and verify_checkpoint(claimed.note, log.signer.key)
            if not log or not known:
                fault = "is not signed by the key of any log that this store holds"
            elif known.size > log.head.size:
                fault = f"has {known.size} records, and this store only {log.head.size}: it was rolled back"
            elif not extends(snapshot.unverified.db, log.no, log.head, known):
                fault = "is not a prefix of the log here: its history was rewritten, or its tree is damaged"
            else:
                continue
            message = f"The earlier checkpoint of {quoted(claimed.origin)} {fault}. Keep both as evidence."
            audit.report("extends", message)
