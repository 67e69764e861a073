"""Plan the import of one log from a verified bundle in a snapshot, and apply such plans."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from ledger.audit.copy_records import replace_salvaged
from ledger.memory.store import Store
from ledger.proof.checkpoint import Checkpoint
from ledger.proof.tree import Frontier
from ledger.proof.verifier.report import LogReport
from ledger.store.health import Log, verify_checkpoint
from ledger.store.index.snapshot import Snapshot, Writer
from ledger.store.index.staging import SLICE, Journal
from ledger.store.state import Signer
from ledger.store.tree import MAX_LOGS
from ledger.store.writer import Incoming
from ledger.sync.replication import forks
from ledger.sync.replication.spool import Spool
from ledger.sync.replication.trust import trust_locally
from ledger.system.progress import Progress, batched

_BATCH = 1000


@dataclass
class Plan:
    offer: LogReport
    signer: Signer
    local: Checkpoint | None
    head: Checkpoint | None = None
    """The checkpoint that the log grows to."""
    to_restore: list[int] = field(default_factory=list)
    """Indexes in the local log where the record or leaf hash differs from the bundle's."""
    obstacle: Literal["fork", "gap", "short"] | None = None
    """`short`: a retired key's records stop before the checkpoint that would authenticate them."""
    conflict: Checkpoint | None = None
    """The trusted checkpoint that the offer is inconsistent with."""
    shared: int = 0

    @property
    def origin(self) -> str:
        return self.offer.key.name

    @property
    def size(self) -> int:
        return self.local.size if self.local else 0

    @property
    def new_size(self) -> int:
        return self.head.size if self.head else self.size

    @property
    def changes(self) -> bool:
        return bool(self.head or self.to_restore)

    def is_current(self, snapshot: Snapshot) -> bool:
        """Return whether the log and its signer's trust are unchanged since the plan was made."""
        log = snapshot.log_named(self.origin)
        signer = snapshot.state.signers.get(self.origin, self.signer)
        if (signer.limit, signer.dropped) != (self.signer.limit, self.signer.dropped):
            return False
        return not self.head or (log.head if log else None) == self.local


def plan_import(
    store: Store, spool: Spool, offer: LogReport, signer: Signer, *, catch_up: bool = False
) -> Plan:
    """Decide what to import, without locking or writing anything.

    With `catch_up`, an earlier fork is no obstacle, and the own log may grow past what this machine has signed.
    """
    with store.index.read() as snapshot:
        log = snapshot.log_named(offer.key.name)
        plan = Plan(offer, signer, log.head if log else None)
        plan.conflict = forks.find_conflict_in_bundle(snapshot, spool, offer)
        is_current = plan.origin == snapshot.state.current
        if plan.conflict or (signer.forked and not (signer.limit or is_current or catch_up)):
            plan.obstacle = "fork"
        else:
            _plan_growth(store, snapshot, plan, catch_up)
        if plan.conflict and is_current:
            shared = forks.count_shared_leaves(snapshot, spool, offer)
            plan.shared = max(shared, plan.head.size if plan.head else 0)
    if log and not plan.conflict:
        plan.to_restore = list(_find_differences(store, spool, log))
    return plan


def _plan_growth(store: Store, snapshot: Snapshot, plan: Plan, catch_up: bool) -> None:
    head, start = plan.offer.checkpoint, plan.offer.start
    limit = verify_checkpoint(plan.signer.limit or "", plan.signer.key)
    is_current = plan.origin == snapshot.state.current
    if is_current and not catch_up and (trusted := forks.trusted_checkpoints(snapshot, plan.origin)):
        limit = trusted[-1]
        if head.size > limit.size:  # this machine never signed it, so another copy of the key did
            plan.conflict, plan.obstacle = limit, "fork"
    if limit and head.size > limit.size:
        head = limit
    if start is None or head.size <= plan.size:
        return
    if start > plan.size:
        plan.obstacle = plan.obstacle or "gap"
    elif limit and head.size < limit.size and not store.log.keys.can_sign(plan.origin):
        plan.obstacle = "short"  # whoever has the key now could have signed another history
    else:
        plan.head = head


def _find_differences(store: Store, spool: Spool, log: Log) -> Iterator[int]:
    """Yield the indexes where the store's record or leaf hash is not the bundle's."""
    for batch in batched(spool.items(log.origin, 0, log.head.size), lambda item: len(item.raw or b"")):
        with store.index.read() as snapshot:
            for index, leaf, raw in batch:
                if not snapshot.unverified.holds(
                    log.start + index, leaf, None if leaf in snapshot.erased else raw
                ):
                    yield index


def record_fork(store: Store, plan: Plan) -> None:
    """Save the evidence of a conflict, except for a retired key, whose later signatures change nothing."""
    if plan.conflict and not plan.signer.limit:
        forks.save_fork_evidence(store, plan.conflict, plan.offer.checkpoint, plan.shared)


def apply_plans(
    store: Store,
    journal: Journal,
    spool: Spool,
    plans: Sequence[Plan],
    progress: Progress,
    trust: Mapping[str, Signer] = {},
) -> int | None:
    """Apply the plans and the journal, and trust these signers. Return how many records were restored.

    Return None, with nothing applied, if the store has changed since the plans were made.
    """
    # Nothing else can write while the store's own log is behind, so that one needs no staging.
    growing = [plan for plan in plans if plan.head and plan.origin != store.log.keys.state().current]
    staged: dict[str, tuple[int, Frontier]] = {}
    if growing and (journal.is_large or sum(plan.new_size - plan.size for plan in growing) > SLICE):
        journal.hide_logs({plan.origin: plan.size for plan in growing})
        for plan in growing:
            staged |= _stage(store, spool, plan, [no for no, _ in staged.values()], progress)
    with store.index.write(repairing=True) as writer:
        if not all(plan.is_current(writer) for plan in plans):
            return None
        if new := {origin: signer for origin, signer in trust.items() if origin not in writer.state.signers}:
            writer.change_state(trust_locally(writer.state, new))
        restored = sum(_restore(writer, spool, plan) for plan in plans)
        for plan in sorted(plans, key=lambda plan: plan.origin not in staged):
            if plan.head:
                no, frontier = staged.get(plan.origin, (None, None))
                writer.open_log(plan.offer.key, no)
                items = () if frontier else _read_new_records(spool, plan, progress)
                log = writer.extend(plan.offer.key, plan.head, items, frontier)
                if log.signer.limit:
                    replace_salvaged(writer, range(log.start + plan.size, log.end))
        journal.commit(writer)
    return restored


def _stage(
    store: Store, spool: Spool, plan: Plan, taken: Sequence[int], progress: Progress
) -> dict[str, tuple[int, Frontier]]:
    """Store a log's new records in slices, and return its number and the frontier after them."""
    with store.index.write(repairing=True) as writer:
        log, no = writer.log_named(plan.origin), writer.choose_number(plan.origin, taken)
        if not plan.is_current(writer) or no >= MAX_LOGS or (log and not log.frontier):
            return {}  # the last transaction says why
    frontier = log.frontier.copy() if log and log.frontier else Frontier()
    for batch in batched(_read_new_records(spool, plan, progress), lambda item: len(item.raw or b""), SLICE):
        with store.log.write(repairing=True) as writer:
            writer.stage(no, frontier, batch)
    return {plan.origin: (no, frontier)}


def _restore(writer: Writer, spool: Spool, plan: Plan) -> int:
    if not (log := writer.log_named(plan.origin)):
        return 0
    items = (item for index in plan.to_restore for item in spool.items(plan.origin, index, index + 1))
    batches = batched(items, lambda item: len(item.raw or b""))
    return sum(writer.restore(log, {item.position: item.incoming() for item in batch}) for batch in batches)


def _read_new_records(spool: Spool, plan: Plan, progress: Progress) -> Iterator[Incoming]:
    for done, item in enumerate(spool.items(plan.origin, plan.size, plan.new_size)):
        if done % _BATCH == 0:
            progress("Importing", done, plan.new_size - plan.size)
        yield item.incoming()
