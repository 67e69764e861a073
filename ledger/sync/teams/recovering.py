"""`recover` for a space: find a team's store even without a key directory, and say how to get back in."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, closing, nullcontext, suppress
from functools import partial

from ledger.audit.recover import RecoverReply, recover
from ledger.errors import MemsealError, NotFoundError, run
from ledger.memory.routing import find_team, fold
from ledger.memory.spaces import Spaces
from ledger.memory.store import Store
from ledger.proof.text import quoted
from ledger.store.teams import team_paths
from ledger.sync.attachment import render_commands, team_flag
from ledger.sync.changes import how_to_rejoin
from ledger.sync.membership.history import list_logged_rosters
from ledger.sync.membership.messages import is_id
from ledger.sync.membership.signers import load_membership
from ledger.sync.own_keys import CAUGHT_UP
from ledger.sync.round import open_round, take_late_records
from ledger.sync.run import sync_locked
from ledger.sync.state import CACHE, load_cache
from ledger.system.locks import FileLock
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
    with nullcontext(spaces.personal) if team is None else _open_team(spaces, team) as store:
        go_on = partial(recover, store, accept_keys=accept_keys, salvage=salvage, progress=progress)
        if dry_run:
            reply = go_on(dry_run=True)
            if store.log.settings.get("sync"):
                reply["summary"] = _SYNCS_FIRST + reply["summary"]
            return reply
        is_member = bool(store.log.settings.get("encrypt"))
        reply = _sync_and_recover(store, go_on, progress) if is_member else go_on()
        rosters = list_logged_rosters(store) if reply["keys"] and not is_member else []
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
    for id in [] if team else _list_unknown(spaces):
        steps.append("A team's store here has lost its keys too. " + run("recover", "--team", id) + ".")
    if steps:
        reply["next"] = steps
    return reply


def _sync_and_recover(store: Store, go_on: Callable[..., RecoverReply], progress: Progress) -> RecoverReply:
    """Take in what the location has, and take a new key unless that was all that a restored store needed."""
    store.log.require_writable()
    with store.log.translate_errors(), FileLock(store.log.keys.folder / "sync.lock"):
        changes, is_restored, before = list[str](), False, store.log.keys.state().current
        # Whatever stops a sync, the next one takes in the old key's records before any roster retires it.
        with suppress(MemsealError):
            if (location := store.log.settings.get("sync")) and store.log.path.exists():
                synced = sync_locked(store, location, progress, until="pull")
                changes = synced["changes"]
                is_restored = CAUGHT_UP in changes or store.log.keys.state().current != before
                is_restored |= _take_late(store, location, progress, changes)
        state = store.log.keys.state()
        if is_restored and (plan := go_on(dry_run=True))["reason"] == "rotated":
            key = state.signers[state.current or ""].key
            return plan | {
                "status": "recovered",
                "reason": "synced",
                "summary": " ".join(changes),
                "key": key,
            }
        published = load_cache(store.log.keys.folder / CACHE, None).published
        return go_on(published=published.get(state.current or "", 0))


def _take_late(store: Store, location: str, progress: Progress, changes: list[str]) -> bool:
    if not load_membership(store).branch:
        return False
    with open_round(store, location, progress, create=False) as round:
        count = take_late_records(round)
    if count:
        changes.append(f"Memories and erasures of an earlier key that were taken in: {count:,}.")
        sync_locked(store, location, progress)  # or another of the user's machines would copy them too
    return bool(count)


def _list_unknown(spaces: Spaces) -> list[str]:
    """Return the ids of the teams' stores that the key directory does not know."""
    ids = (path.name for path in team_paths(spaces.paths, "").data_dir.glob("*") if is_id(path.name))
    unknown = []
    for id in sorted(ids):
        with closing(Store(team_paths(spaces.paths, id))) as store, store.log.translate_errors():
            if store.log.exists() and not store.log.find_keys():
                unknown.append(id)
    return unknown


def _open_team(spaces: Spaces, name: str) -> AbstractContextManager[Store]:
    """Return the team's store. Its name is lost with the key directory, and then any fits the only unknown one."""
    try:
        return nullcontext(find_team(spaces, name)[1])
    except NotFoundError:
        if not (ids := _list_unknown(spaces)):
            raise
    ids = [id for id in ids if id == fold(name)] or ids
    if len(ids) > 1:
        raise NotFoundError(
            f"The teams' names were lost with the key directory, so {quoted(name)} may be any of: "
            f"{', '.join(ids)}. For each, " + run("recover", "--team", "ID") + "."
        )
    return closing(Store(team_paths(spaces.paths, ids[0]), read_only=spaces.read_only))
