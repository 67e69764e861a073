"""Decide what `recover` will do: which keys it accepts, which logs it keeps, and what is lost. Nothing is written."""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from typing import TypedDict

import apsw

from ledger.errors import IntegrityError, MemsealError, run
from ledger.memory.store import Store
from ledger.proof.checkpoint import Checkpoint, log_key
from ledger.store.database import RESTORE_OR_SALVAGE, connect
from ledger.store.health import assess_health, find_untrusted, read_log_rows, verify_checkpoint
from ledger.store.index.cursor import Cursor
from ledger.store.index.file import NO_INDEX
from ledger.store.problems import FOREIGN
from ledger.store.rebuild import IntactLog, find_intact_logs, find_irreplaceable
from ledger.store.salvage import salvage_rows
from ledger.store.snapshot import LogSnapshot
from ledger.store.state import NOTHING_TRUSTED, Signer, State, TrustedState
from ledger.store.synced import SyncAdvisor


class FoundKey(TypedDict):
    key: str
    records: int
    own: bool
    """The key that wrote this store, as opposed to one whose log it imported."""


@dataclass
class Plan:
    live: LogSnapshot
    state: State
    old: str | None
    """The origin of the log that the store wrote until now."""
    reason: str
    keys: list[FoundKey]
    kept: list[IntactLog]
    lost: list[tuple[Checkpoint, int]] = field(default_factory=list)
    """Each with the number of its records that are still stored."""
    unanchored: dict[str, int] = field(default_factory=dict)
    """How many records of each other log are lost, by origin, where only the index shows that."""


@contextmanager
def open_plan(store: Store, accepted: set[str] | None, salvage: bool) -> Iterator[Plan]:
    """Yield the recovery plan. `accepted=None` plans as if every key were accepted."""
    trust, indexed = NOTHING_TRUSTED, NO_INDEX
    with suppress(IntegrityError):  # a store from elsewhere has no keys here yet
        trust = store.log.keys.read()
        with store.index.file.begin() as (_, cursor):
            indexed = cursor
    store.log.pool.close()
    gone = not store.log.pool.inode()
    with salvage_rows(store.log, trust) if salvage or gone else closing(connect(store.log.path)) as db:
        plan = _make_plan(db, trust, accepted, salvage, gone)
        plan.unanchored = _count_unanchored(plan, indexed)
        yield plan


def _make_plan(
    db: apsw.Connection, trust: TrustedState, accepted: set[str] | None, salvage: bool, gone: bool
) -> Plan:
    before = trust.state.current
    adopt = _adopt if FOREIGN in assess_health(db, trust, SyncAdvisor()).problems else _adopt_writers
    state, keys = adopt(db, trust.state, accepted)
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
    plan = Plan(live, settled, state.current, reason, keys, kept)
    _retire_keys(plan, trust, heads, before)
    return plan


def _retire_keys(
    plan: Plan, trust: TrustedState, heads: Mapping[str, Checkpoint], before: str | None
) -> None:
    """Note what each log lacks of its anchor, and limit the old keys to the most that they are known to have signed."""
    state = trust.state
    anchors = {
        origin: verify_checkpoint(note, state.signers[origin].key) for origin, note in trust.anchors.items()
    }
    replaced = plan.old if plan.reason == "cloned" and "shared" not in state.settings else None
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


def _count_unanchored(plan: Plan, indexed: Cursor) -> dict[str, int]:
    """Return how many indexed records each log lacks, if its anchor does not show the loss.

    Backups skip the index, so it outlives a restore of both directories.
    """
    if indexed.needs_rebuild(plan.live):
        return {}
    anchored, counts = {anchor.origin for anchor, _ in plan.lost}, {}
    for log, *_ in plan.kept:
        known = indexed.logs.get(log.origin)
        if known and known.size > log.head.size and log.origin not in anchored:
            counts[log.origin] = known.size - log.head.size
    return counts


def _adopt(db: apsw.Connection, state: State, accepted: set[str] | None) -> tuple[State, list[FoundKey]]:
    """Return the state in which a foreign store is this one, and the keys that the user must accept."""
    state, keys = state._replace(current=None), []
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
