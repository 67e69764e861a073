"""`recover`: resolve any problem that stops writes, or rotate the key.

It keeps each log that still matches a signed root, retires the old key, and starts a new log whose first
record says what was lost.
"""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from typing import NotRequired, TypedDict

import apsw

from ledger.audit.copy_records import RecordCopier
from ledger.audit.repair import settle
from ledger.errors import IntegrityError, MemsealError, NotFoundError, run
from ledger.memory.store import Store
from ledger.proof.checkpoint import Checkpoint, log_key, parse_key, sign_checkpoint
from ledger.proof.events import recover_event
from ledger.proof.tree import Frontier
from ledger.store import create
from ledger.store.database import RESTORE_OR_SALVAGE, connect
from ledger.store.health import (
    Log,
    assess_health,
    find_untrusted,
    read_log_rows,
    unsigned_ranges,
    verify_checkpoint,
)
from ledger.store.problems import FOREIGN
from ledger.store.rebuild import (
    IntactLog,
    find_intact_logs,
    find_irreplaceable,
    install,
    iter_leaves,
    rebuild_in_scratch,
)
from ledger.store.salvage import replace_file, salvage_rows, save_as_evidence
from ledger.store.snapshot import LogSnapshot
from ledger.store.state import NOTHING_TRUSTED, Signer, State, TrustedState
from ledger.store.synced import SyncAdvisor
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


class FoundKey(TypedDict):
    key: str
    records: int
    own: bool
    """The key that wrote this store, as opposed to one whose log it imported."""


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


@dataclass
class _Plan:
    live: LogSnapshot
    state: State
    old: str | None
    """The origin of the log that the store wrote until now."""
    reason: str
    keys: list[FoundKey]
    kept: list[IntactLog]
    lost: list[tuple[Checkpoint, int]] = field(default_factory=list)
    """Each with the number of its records that are still stored."""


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
            with _open_plan(store, None, salvage) as plan:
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
                with _open_plan(store, accepted, salvage) as plan:
                    reply = _execute(store, plan, salvage, published, progress)
            finally:
                create.resolve_pending_key(keys, store.log.pool)
            _add_commands(plan, reply)
    settle(store, progress)
    reply["evidence"] += map(str, evidence)
    return reply


def _add_commands(plan: _Plan, reply: RecoverReply) -> None:
    """Add the commands for other machines, which know only the first old key. Later ones date from a lost store."""
    origins = [*plan.live.state.settings.get("lostLogs", []), plan.old]
    old = [plan.state.signers[origin] for origin in origins if origin and origin in plan.state.signers]
    new = [*(signer.key for signer in old[1:]), reply["key"]]
    reply["trustCommand"] = "\n".join(f"memseal trust add {key} --own" for key in new)
    if retired := [signer.key for signer in old if signer.limit]:
        reply["retireCommand"] = "\n".join(f"memseal trust remove {key}" for key in retired)


@contextmanager
def _open_plan(store: Store, accepted: set[str] | None, salvage: bool) -> Iterator[_Plan]:
    """Yield the recovery plan. `accepted=None` plans as if every key were accepted."""
    trust = NOTHING_TRUSTED
    with suppress(IntegrityError):  # a store from elsewhere has no keys here yet
        trust = store.log.keys.read()
    store.log.pool.close()
    gone = not store.log.pool.inode()
    with salvage_rows(store.log, trust) if salvage or gone else closing(connect(store.log.path)) as db:
        yield _make_plan(db, trust, accepted, salvage, gone)


def _make_plan(
    db: apsw.Connection, trust: TrustedState, accepted: set[str] | None, salvage: bool, gone: bool
) -> _Plan:
    state, before = trust.state, trust.state.current
    keys: list[FoundKey] = []
    if FOREIGN in assess_health(db, trust, SyncAdvisor()).problems:
        state, keys = _adopt(db, trust, accepted)
    else:
        state, keys = _adopt_writers(db, state, accepted)
    trust = trust._replace(state=state)
    live = LogSnapshot(db, trust, assess_health(db, trust, SyncAdvisor()))
    kinds = {problem.kind for problem in live.problems if problem.log in (None, state.current)}
    kept = find_intact_logs(live)
    kinds |= {"forked" for found in kept if found.forked and found.log == live.own}
    heads = {log.origin: log.head for log, *_ in kept}
    broken = not gone and (
        find_irreplaceable(live, kept) or (state.current not in heads and "behind" not in kinds)
    )
    if broken and not salvage:
        message = "Some of this store's records match no valid checkpoint, so nothing was changed. "
        raise IntegrityError(message + RESTORE_OR_SALVAGE, code="store_damaged")
    reasons = {
        "salvaged": broken or (salvage and not keys),
        "moved": any(accepted is None or found["key"] in accepted for found in keys),
        "cloned": "forked" in kinds,
        "gone": gone or state.lost,
        "behind": "behind" in kinds,
    }
    reason = next((name for name, applies in reasons.items() if applies), "rotated")
    settled = state._replace(lost=False).without("shared", "lostLogs")
    if reason in ("cloned", "gone", "behind"):
        abandoned = {*state.settings.get("abandonedLogs", ()), *state.settings.get("lostLogs", ()), before}
        settled = settled.with_settings(abandonedLogs=sorted(filter(None, abandoned)))
    plan = _Plan(live, settled, state.current, reason, keys, kept)

    anchors = {
        origin: verify_checkpoint(note, state.signers[origin].key) for origin, note in trust.anchors.items()
    }
    replaced = plan.old if reason == "cloned" and "shared" not in state.settings else None
    for origin, anchor in anchors.items():
        held = heads[origin].size if origin in heads and origin != replaced else 0
        if anchor and held < anchor.size:
            plan.lost.append((anchor, held))
    for origin in filter(None, {plan.old, before}):
        head, anchor = heads.get(origin), anchors.get(origin)
        is_behind = not head or (anchor and head.size < anchor.size and origin != replaced)
        last = anchor if is_behind else head
        limit = last.note if last else None
        retired = state.signers[origin]._replace(limit=limit, forked=False, dropped=last is None)
        plan.state = plan.state.with_signer(origin, retired)
    return plan


def _adopt(
    db: apsw.Connection, trust: TrustedState, accepted: set[str] | None
) -> tuple[State, list[FoundKey]]:
    """Return the state in which a foreign store is this one, and the keys that the user must accept."""
    state, keys = trust.state._replace(current=None), []
    for text, row in read_log_rows(db).items():
        try:
            origin = log_key(text).name
        except MemsealError:
            continue
        head, known = verify_checkpoint(row.note, text), state.signers.get(origin)
        own = row.own and not state.current
        if known and not own:
            continue
        keys.append(FoundKey(key=text, records=head.size if head else 0, own=own))
        if accepted is None or text in accepted:
            signer = known or Signer(text, "me" if own else f"signer-{origin[-32:-24]}")
            state = state.with_signer(origin, signer._replace(own=own))
            if own:
                adopted = [*state.settings.get("adoptedLogs", ()), origin]
                state = state._replace(current=origin).with_settings(adoptedLogs=adopted)
        elif own:
            raise IntegrityError(
                f"This store was written under the key {text}, which is unknown here, so nothing was changed. "
                "If the store is yours, " + run("recover") + " and accept the key.",
                code="foreign_store",
            )
    return state, keys


def _adopt_writers(
    db: apsw.Connection, state: State, accepted: set[str] | None
) -> tuple[State, list[FoundKey]]:
    """Offer the unknown keys that went on writing this store, as a container's do. An accepted one is retired."""
    rows, keys = read_log_rows(db), []
    for log in find_untrusted(db, state).values():
        key = log.signer.key
        if rows[key].wrote and log.origin not in state.signers:
            keys.append(FoundKey(key=key, records=log.head.size, own=True))
            if accepted is None or key in accepted:
                state = state.with_signer(log.origin, Signer(key, "me", own=True, limit=log.head.note))
    return state, keys


def _execute(store: Store, plan: _Plan, salvage: bool, published: int, progress: Progress) -> RecoverReply:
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


def _truncate_to_shared(store: Store, plan: _Plan, published: int) -> tuple[int, int] | None:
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


def _find_salvage_ranges(plan: _Plan) -> list[tuple[int, int]]:
    """Return the positions of the logs that are not kept, except those that other machines can send again."""
    kept = {log.no for log, *_ in plan.kept}
    irreplaceable = find_irreplaceable(plan.live, plan.kept)
    skipped: dict[int, Log] = {}
    for no, log in plan.live.held.items():
        if no in kept or log.origin not in irreplaceable:
            skipped[no] = log.with_all_positions()
    return unsigned_ranges(skipped)


def _build_reply(plan: _Plan, status: str) -> RecoverReply:
    return {
        "status": status,
        "reason": plan.reason,
        "summary": _SUMMARIES[plan.reason],
        "keys": plan.keys,
        "lost": [{"log": anchor.origin, "records": anchor.size - held} for anchor, held in plan.lost],
        "copied": 0,
        "salvaged": 0,
        "evidence": [],
    }
