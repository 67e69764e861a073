"""`recover` for a space: find a team's store even without a key directory, and say how to get back in."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, closing, nullcontext

from ledger.errors import NotFoundError, run
from ledger.format.text import quoted
from ledger.index.store import Store
from ledger.keydir.state import ENCRYPT
from ledger.keydir.teams import team_paths
from ledger.membership.history import list_logged_rosters
from ledger.membership.messages import is_id
from ledger.recovery.recover import RecoverReply, recover
from ledger.routing import find_team, fold
from ledger.space import Space
from ledger.sync.changes import how_to_rejoin
from ledger.system.progress import Progress


def recover_space(
    personal: Space,
    team: str | None,
    progress: Progress,
    *,
    accept_keys: Sequence[str],
    salvage: bool,
    dry_run: bool,
) -> RecoverReply:
    with nullcontext(personal.store) if team is None else _open_team(personal, team) as store:
        reply = recover(store, accept_keys=accept_keys, salvage=salvage, dry_run=dry_run, progress=progress)
        if dry_run:
            return reply
        is_encrypted = bool(store.setting(ENCRYPT))
        rosters = list_logged_rosters(store) if reply["keys"] and not is_encrypted else []
    steps: list[str] = []
    if is_encrypted:
        steps.append("Now " + run("sync") + ". It brings in the new key, or says whom to ask for a code.")
    elif rosters or team:
        steps.append(how_to_rejoin(own=not team and rosters[0]["own"]))
    if steps:  # a roster does their work
        reply.pop("trustCommand", None)
        reply.pop("retireCommand", None)
    for id in [] if team else _list_unknown(personal):
        steps.append("A team's store here has lost its keys too. " + run("recover", "--team", id) + ".")
    if steps:
        reply["next"] = steps
    return reply


def _list_unknown(personal: Space) -> list[str]:
    """Return the ids of the teams' stores that the key directory does not know."""
    ids = (path.name for path in team_paths(personal.paths, "").data_dir.glob("*") if is_id(path.name))
    unknown = []
    for id in sorted(ids):
        with closing(Store(team_paths(personal.paths, id))) as store, store.translate_errors():
            unknown += [id] * (store.exists() and not store.find_keys())
    return unknown


def _open_team(personal: Space, name: str) -> AbstractContextManager[Store]:
    """Return the team's store. Its name is lost with the key directory, and then any fits the only unknown one."""
    try:
        return nullcontext(find_team(personal, name)[1].store)
    except NotFoundError:
        if not (ids := _list_unknown(personal)):
            raise
    ids = [id for id in ids if id == fold(name)] or ids
    if len(ids) > 1:
        raise NotFoundError(
            f"The teams' names were lost with the key directory, so {quoted(name)} may be any of: "
            f"{', '.join(ids)}. For each, " + run("recover", "--team", "ID") + "."
        )
    return closing(Store(team_paths(personal.paths, ids[0]), read_only=personal.read_only))
