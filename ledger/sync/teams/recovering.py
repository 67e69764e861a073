"""`recover` for a space: find a team's store even without a key directory, and say how to get back in."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, closing, nullcontext, suppress
from functools import partial

from ledger.audit.recover import RecoverReply, recover
from ledger.errors import MemsealError, NotFoundError, run
from ledger.memory.routing import find_team, fold
from ledger.memory.spaces import Spaces
from ledger.memory.store import Store
from ledger.proof.record import parse_record
from ledger.proof.text import quoted
from ledger.store.scan import scan
from ledger.store.teams import team_paths
from ledger.sync.attachment import how_to_rejoin, render_commands, team_flag
from ledger.sync.changes import keep_changes, take_changes
from ledger.sync.membership.roster import Roster, is_signed_roster, list_people
from ledger.sync.membership.signers import load_membership
from ledger.sync.own_keys import CAUGHT_UP
from ledger.sync.round import open_round, take_late_records
from ledger.sync.run import sync_lock, sync_locked
from ledger.sync.state import load_published
from ledger.system.progress import Progress

_SYNCS_FIRST = (
    "It first takes in all that the sync location has of this machine's keys, past and present. If that is all "
    "that a restored store needs, it stops there. Otherwise: "
)


def recover_space(
    spaces: Spaces,
    team: str | None,
    progress: Progress,
    *,
    accept_keys: Sequence[str],
    salvage: bool,
    dry_run: bool,
) -> RecoverReply:
    with _open_store(spaces, team) as store:
        go_on = partial(recover, store, accept_keys=accept_keys, salvage=salvage, progress=progress)
        if dry_run:
            reply = go_on(dry_run=True)
            if store.log.settings.get("sync"):
                reply["summary"] = _SYNCS_FIRST + reply["summary"]
            return reply
        is_member = "encrypt" in store.log.settings  # not `has_membership`, which needs the keys
        reply = _sync_and_recover(store, go_on, progress) if is_member else go_on()
        rosters = _list_logged_rosters(store) if reply["keys"] and not is_member else []
    steps: list[str] = []
    if reply["reason"] == "synced":
        steps.append("Now " + run("sync") + ".")
        steps.append("If someone else may have this machine's key, " + run("recover") + " again.")
    elif is_member:
        steps.append("Now " + run("sync") + ". It brings in the new key, or says whom to ask for a code.")
    elif rosters or team:
        steps.append(how_to_rejoin(own=not team and rosters[0]["own"]))
    if team_flag(store):
        steps = render_commands(store, steps)
    if steps:  # a roster does their work
        reply.pop("trustCommand", None)
        reply.pop("retireCommand", None)
    if team is None:
        for id in spaces.list_lost_teams():
            steps.append("A team's store here has lost its keys too. " + run("recover", "--team", id) + ".")
    if steps:
        reply["next"] = steps
    return reply


def _sync_and_recover(store: Store, go_on: Callable[..., RecoverReply], progress: Progress) -> RecoverReply:
    """Take in what the location has, and take a new key unless that was all that a restored store needed."""
    store.log.require_writable()
    with store.log.translate_errors(), sync_lock(store):
        is_restored, before = False, store.log.keys.state().current
        # Whatever stops a sync, the next one takes in the old key's records before any roster retires it.
        with suppress(MemsealError):
            if (location := store.log.settings.get("sync")) and store.log.path.exists():
                synced = sync_locked(store, location, progress, until="pull")
                is_restored = CAUGHT_UP in synced["changes"] or store.log.keys.state().current != before
                is_restored |= _take_late(store, location, progress)
        state = store.log.keys.state()
        if is_restored and (plan := go_on(dry_run=True))["reason"] == "rotated":
            key = state.signers[state.current or ""].key
            return plan | {
                "status": "recovered",
                "reason": "synced",
                "summary": " ".join(take_changes(store)),
                "key": key,
            }
        return go_on(published=load_published(store).get(state.current or "", 0))


def _take_late(store: Store, location: str, progress: Progress) -> bool:
    if not load_membership(store).branch:
        return False
    with open_round(store, location, progress, create=False) as round:
        count = take_late_records(round)
    if count:
        keep_changes(store, [f"Memories and erasures of an earlier key that were taken in: {count:,}."])
        sync_locked(store, location, progress)  # or another of the user's machines would copy them too
    return bool(count)


def _open_store(spaces: Spaces, name: str | None) -> AbstractContextManager[Store]:
    """Return the personal store or a team's. Names are lost with the keys, so any fits the only unknown store."""
    if name is None:
        return nullcontext(spaces.personal)
    try:
        return nullcontext(find_team(spaces, name)[1])
    except NotFoundError:
        if not (ids := spaces.list_lost_teams()):
            raise
    ids = [id for id in ids if id == fold(name)] or ids
    if len(ids) > 1:
        raise NotFoundError(
            f"The teams' names were lost with the key directory, so {quoted(name)} may be any of: "
            f"{', '.join(ids)}. For each, " + run("recover", "--team", "ID") + "."
        )
    return closing(Store(team_paths(spaces.paths, ids[0]), read_only=spaces.read_only))


def _list_logged_rosters(store: Store) -> list[Roster]:
    """Return the rosters in the store's logs that list a key of the user's.

    They outlast the key directory, so they show which space the store was in. They grant no trust.
    """
    with store.index.read() as snapshot:
        mine = {signer.key for signer in snapshot.state.signers.values() if signer.own}
        logs = list(snapshot.logs.values())
    rosters: list[Roster] = []
    for slot in (slot for log in logs for batch in scan(store.log, log) for slot in batch):
        if slot.raw and b'"op":"roster"' in slot.raw:
            event = parse_record(slot.raw)
            signed = {name: event.get(name) for name in ("roster", "note")}
            if is_signed_roster(signed) and mine & list_people(event["roster"]).keys():
                rosters.append(event["roster"])
    return rosters
