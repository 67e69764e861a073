"""`recover`: resolve any problem that stops writes, or rotate the key.

It keeps each log that still matches a signed root, retires the old key, and starts a new log whose first
record says what was lost.
"""

from collections.abc import Sequence
from typing import NotRequired, TypedDict

from ledger.audit.copy_records import RecordCopier
from ledger.audit.recovery_plan import FoundKey, Plan, open_plan
from ledger.audit.repair import settle
from ledger.errors import NotFoundError
from ledger.memory.store import Store
from ledger.proof.checkpoint import parse_key, sign_checkpoint
from ledger.proof.events import recover_event
from ledger.proof.tree import Frontier
from ledger.store import create
from ledger.store.health import Log, read_log_rows, unsigned_ranges
from ledger.store.rebuild import IntactLog, find_irreplaceable, install, iter_leaves, rebuild_in_scratch
from ledger.store.salvage import replace_file, save_as_evidence
from ledger.system.progress import Progress, no_progress

_SUMMARIES = {
    "rotated": "The key is retired, and a new one takes over.",
    "moved": "This store was written under keys that this key directory does not know. Accept them only if the "
    "store is yours: `memseal key` on the machine that it came from prints its key. If its key directory is only "
    "not mounted, as in a container, stop and mount it instead.",
    "behind": "The store lacks its latest records. It continues without them; a later bundle can restore them.",
    "cloned": "Another copy of this key has written. The shared history is kept, and this machine's later "
    "memories are copied into the new log.",
    "gone": "The store that was here is gone. The loss is recorded, and the warning ends.",
    "salvaged": "What still verifies is kept; other readable memories are copied into the new "
    "log, marked as unverified. The old file goes to the evidence folder.",
}


class LostRecords(TypedDict):
    log: str
    records: int


class RecoverReply(TypedDict):
    status: str
    """`planned` for a dry run, else `recovered`."""
    reason: str
    """`synced` if the sync location had all that was needed. Otherwise, why there is a new key."""
    summary: str
    keys: list[FoundKey]
    """Keys in the store that are unknown here. Only the logs of accepted ones are shown."""
    lost: list[LostRecords]
    copied: int
    salvaged: int
    evidence: list[str]
    key: NotRequired[str]
    trustCommand: NotRequired[str]
    """For the other machines. One line per key, since a lost store has had other keys in between."""
    retireCommand: NotRequired[str]
    """Also for the other machines, which trust the old key until they run it."""
    next: NotRequired[list[str]]
    """How to get back into encrypted spaces, as sentences."""


def recover(
    store: Store,
    *,
    accept_keys: Sequence[str] = (),
    salvage: bool = False,
    dry_run: bool = False,
    progress: Progress = no_progress,
    published: int = 0,
) -> RecoverReply:
    """Continue under a new key. `published` is how many records of the current log other machines may hold."""
    if not store.log.exists():
        raise NotFoundError(
            f"There is no store at {store.log.folder}. Check --data-dir and --user.", code="no_store"
        )
    accepted = {str(parse_key(key)) for key in accept_keys}
    with store.log.translate_errors():
        if dry_run:
            with open_plan(store, None, salvage) as plan:
                return _build_reply(plan, "planned")
        store.log.require_writable()
        keys = store.log.claim()
        with keys.import_lock, keys.lock:
            if keys.erased():  # after a crash, the next open signs the forgets again under the new key
                keys.set_pending("scrub")
            create.resolve_pending_key(keys, store.log.pool)
            if not store.log.pool.inode():
                store.log.create()  # the store is gone, so create an empty one
            evidence = [save_as_evidence(store.log)] if salvage else []
            try:
                with open_plan(store, accepted, salvage) as plan:
                    reply = _execute(store, plan, salvage, published, progress)
            finally:
                create.resolve_pending_key(keys, store.log.pool)
            _add_commands(plan, reply)
    settle(store, progress)
    reply["evidence"] += map(str, evidence)
    return reply


def _add_commands(plan: Plan, reply: RecoverReply) -> None:
    """Add the commands for other machines, which know only the first old key. Later ones date from a lost store."""
    origins = [*plan.live.state.settings.get("lostLogs", []), plan.old]
    old = [plan.state.signers[origin] for origin in origins if origin and origin in plan.state.signers]
    new = [*(signer.key for signer in old[1:]), reply["key"]]
    reply["trustCommand"] = "\n".join(f"memseal trust add {key} --own" for key in new)
    if retired := [signer.key for signer in old if signer.limit]:
        reply["retireCommand"] = "\n".join(f"memseal trust remove {key}" for key in retired)


def _execute(store: Store, plan: Plan, salvage: bool, published: int, progress: Progress) -> RecoverReply:
    live = plan.live
    forked_range = _truncate_to_shared(store, plan, published)
    state = create.propose_key(store.log.keys, plan.state)
    key = state.signers[state.current or ""].key
    with rebuild_in_scratch(store.log, live, state, plan.kept, progress) as writer:
        used = [*live.held, *(row.no for row in read_log_rows(live.unverified.db).values())]
        writer.open_log(parse_key(key), max(used, default=-1) + 1)
        writer.append(recover_event(plan.reason, [anchor for anchor, _ in plan.lost]))
        copier = RecordCopier(live, writer)
        if forked_range:
            copier.skip_copied(plan.old or "")
            copier.copy(*forked_range, include_unverified=False)
        if salvage:
            for first, last in _find_salvage_ranges(plan):
                copier.copy(first, last, include_unverified=True)
            writer.seal()
            writer.unverified.db.execute("COMMIT")
            replace_file(store.log, writer.unverified.db)
        evidence = [] if salvage else install(store.log, live, writer, live.unverified.db)
    return {
        **_build_reply(plan, "recovered"),
        "copied": copier.copied,
        "salvaged": copier.salvaged,
        "evidence": [str(path) for path in evidence],
        "key": key,
    }


def _truncate_to_shared(store: Store, plan: Plan, published: int) -> tuple[int, int] | None:
    """Truncate a cloned log to the prefix that both copies share, and return the positions of the rest.

    Its key is not retired: the other copy continues to write under it, and those are the user's memories too.
    If others may hold this branch, it stays whole and the key is retired, since only a limit makes them agree.
    """
    shared = plan.live.state.settings.get("shared")
    at = next((at for at, (log, *_) in enumerate(plan.kept) if log.origin == plan.old), None)
    if plan.reason != "cloned" or shared is None or shared < published or at is None:
        return None
    log, choose, _ = plan.kept[at]
    if not store.log.keys.can_sign(log.origin):
        return None
    prefix, frontier = log._replace(head=log.head._replace(size=min(shared, log.head.size))), Frontier()
    for leaf in iter_leaves(plan.live.unverified.db, prefix, choose):
        frontier.append(leaf)
    head = sign_checkpoint(store.log.keys.signing_key(log.origin), frontier.size, frontier.root())
    plan.kept[at] = IntactLog(log._replace(head=head, frontier=frontier), choose)
    plan.state = plan.state.with_signer(log.origin, plan.state.signers[log.origin]._replace(limit=None))
    return log.start + frontier.size, log.end - 1


def _find_salvage_ranges(plan: Plan) -> list[tuple[int, int]]:
    """Return the positions of the logs that are not kept, except those that other machines can send again."""
    kept = {log.no for log, *_ in plan.kept}
    irreplaceable = find_irreplaceable(plan.live, plan.kept)
    skipped: dict[int, Log] = {}
    for no, log in plan.live.held.items():
        if no in kept or log.origin not in irreplaceable:
            skipped[no] = log.with_all_positions()
    return unsigned_ranges(skipped)


def _build_reply(plan: Plan, status: str) -> RecoverReply:
    lost = {anchor.origin: anchor.size - held for anchor, held in plan.lost} | plan.unanchored
    is_behind = plan.reason == "rotated" and plan.old in lost
    return {
        "status": status,
        "reason": plan.reason,
        "summary": _SUMMARIES["behind" if is_behind else plan.reason],
        "keys": plan.keys,
        "lost": [{"log": origin, "records": count} for origin, count in lost.items()],
        "copied": 0,
        "salvaged": 0,
        "evidence": [],
    }
