"""Create a team, choose its projects, remove people, pass on the admin's role, and leave."""

import getpass
from collections.abc import Sequence
from contextlib import suppress
from typing import Literal, TypedDict

from ledger.errors import InputError, NotFoundError, StorageError, run
from ledger.memory.routing import find_team, fold
from ledger.memory.spaces import Spaces
from ledger.memory.store import Store
from ledger.proof.text import quoted, unquote
from ledger.search.view import PERSONAL
from ledger.sync import unsent
from ledger.sync.attachment import change_teams, update_attachment
from ledger.sync.changes import take_changes
from ledger.sync.joins import withdraw_files
from ledger.sync.membership import age
from ledger.sync.membership.messages import fingerprint_of, origin_of
from ledger.sync.membership.roster import list_people
from ledger.sync.membership.signers import has_membership, load_membership, save_membership, sign_amendment
from ledger.sync.membership.state import Amendment, Membership, found, new_id
from ledger.sync.remotes.base import normalize_location, open_remote
from ledger.sync.remotes.names import parse_listing
from ledger.sync.replication.trust import check_name, machine_name
from ledger.sync.round import open_round
from ledger.sync.run import sync_locked, syncing
from ledger.sync.start import settings_for
from ledger.sync.teams.describe import SpaceEntry, describe_space
from ledger.sync.teams.inviting import check_person, close_codes
from ledger.sync.teams.removing import remove_members
from ledger.sync.teams.spaces import (
    attach,
    blaming_team,
    changing,
    choose_store,
    find_owner,
    require_admin,
)
from ledger.system.progress import no_progress

_Status = Literal["created", "changed", "unchanged", "removed", "left", "leaving"]


class TeamReply(TypedDict):
    status: _Status
    """`leaving`: the team has not been told yet."""
    team: SpaceEntry
    warnings: list[str]


def _build_reply(spaces: Spaces, name: str, status: _Status, warnings: list[str]) -> TeamReply:
    team, space = find_team(spaces, name)
    return {"status": status, "team": describe_space(space, team), "warnings": warnings}


def create(
    spaces: Spaces, name: str, location: str, projects: Sequence[str], person: str | None
) -> TeamReply:
    name, location = check_name("team", name), normalize_location(location, spaces.paths)
    person = check_person(_find_login() if person is None else person)
    projects = list({fold(each): check_name("project", each) for each in projects}.values())
    age.require_available()
    spaces.personal.log.require_writable()
    id = new_id()
    for team, space in spaces.teams():
        if fold(team.name) == fold(name):
            id = team.id  # an earlier attempt may have been interrupted
            if has_membership(space) and (team.joined or space.log.settings.get("sync") != location):
                raise InputError(
                    f"There is a team called {quoted(team.name)} here already. Choose another name."
                )
            if has_membership(space):
                warnings: list[str] = []
                with changing(space, warnings):
                    pass  # only its first round is left to do
                return _build_reply(spaces, id, "created", warnings)
    if fold(name) == PERSONAL:
        raise InputError(f"{quoted(name)} is the name of your own space. Choose another.")
    for project in projects:
        _require_free(spaces, project, id)
    listing = parse_listing(open_remote(location, spaces.paths, id, create=True).listing())
    is_personal = location == spaces.personal.log.settings.get("sync")
    if listing.holds_space or listing.plain or is_personal:
        raise InputError(
            f"Another space syncs through {location}. Give the team a folder or prefix of its own."
        )

    store = attach(spaces, id, name)[1]
    with blaming_team(store), syncing(store):
        key = store.log.keys.signing_key(store.log.keys.state().current or "")
        machine = machine_name(spaces.personal.log.keys.state())
        save_membership(store, found(key, id, name, person, machine, projects), **settings_for(location))
        synced = sync_locked(store, location)
    return _build_reply(spaces, id, "created", synced["problems"] + synced["warnings"])


def _find_login() -> str:
    try:
        return getpass.getuser()
    except (OSError, KeyError, ImportError):
        raise InputError("This account has no name to show to the team. Pass yours with --name.") from None


def _require_free(spaces: Spaces, project: str, id: str) -> None:
    if other := find_owner(spaces, project, id):
        step = run("team", "project", other.name, project, "--remove")
        raise InputError(
            f"The project {quoted(project)} goes to the team {quoted(other.name)}. First " + step + "."
        )


def set_project(spaces: Spaces, name: str, project: str, *, remove: bool) -> TeamReply:
    """Accept a project on this machine, or stop. As the admin, also offer it to the team, or withdraw it."""
    project, id, warnings = check_name("project", project), find_team(spaces, name)[0].id, list[str]()
    if not remove:
        _require_free(spaces, project, id)
    with (
        choose_store(spaces, id) as store,
        changing(store, warnings, "pull" if remove else "end") as membership,
    ):
        offered = membership.names["projects"]
        project = next((each for each in offered if fold(each) == fold(project)), project)
        is_admin = membership.is_admin(store.log.keys.state())
        if project not in offered and (remove or not is_admin):
            known = f"It has: {', '.join(map(quoted, offered))}." if offered else "It has none."
            raise NotFoundError(
                f"The team has no project {quoted(project)}. {known} Only its admin adds one."
            )
        added = [] if remove else [project]
        if is_admin and (remove or project not in offered):
            amendment = Amendment(membership)
            amendment.projects = [each for each in offered if each != project] + added
            membership = sign_amendment(store, amendment, membership)
        accepted = [each for each in membership.accepted if each != project] + added
        save_membership(store, membership._replace(accepted=accepted))
    return _build_reply(spaces, id, "changed", warnings)


def _find_keys(membership: Membership, who: str) -> list[str]:
    """Return the keys, member or removed, that a key, a fingerprint, a person's name or a machine's name stands for."""
    tip, names, given = membership.tip, membership.names, {fold(who), fold(unquote(who))}
    people = list_people(tip)
    by_key = [key for key in people if given & {fold(key), origin_of(key), fingerprint_of(key)}]
    by_person = [key for key, id in people.items() if fold(names["people"][id]) in given]
    by_machine = [key for key in tip["members"] if fold(names["machines"].get(key, "")) in given - {""}]
    if not (by_key or by_person) and len(by_machine) > 1:
        raise InputError(
            f"Several machines are called {quoted(who)}. " + _list_choices(membership, by_machine)
        )
    if not (keys := by_key or by_person or by_machine):
        raise NotFoundError(
            f"Nobody in the team is called {quoted(who)}. To see who is, " + run("team", "list") + "."
        )
    return keys


def _list_choices(membership: Membership, keys: list[str]) -> str:
    choices = (f"{fingerprint_of(key)} for {quoted(membership.name_of(key), 200)}" for key in keys)
    return f"Pass a fingerprint: {', '.join(choices)}."


def remove_member(spaces: Spaces, name: str, who: str) -> TeamReply:
    warnings, keys = list[str](), list[str]()
    with choose_store(spaces, name) as store, changing(store, warnings, "pull") as membership:
        require_admin(store, membership)
        is_invited = close_codes(store, who)
        try:
            keys = _find_keys(membership, who)
        except NotFoundError:
            if not is_invited:
                raise
        if membership.key in keys:
            raise InputError(
                f"{quoted(who)} includes this machine, the admin. To remove another of yours, pass its name. "
                "To go, first " + run("team", "admin", name, "PERSON") + "."
            )
        is_changed = remove_members(store, keys, warnings)
    return _build_reply(spaces, name, "removed" if is_changed or is_invited else "unchanged", warnings)


def set_admin(spaces: Spaces, name: str, who: str, *, successor: bool) -> TeamReply:
    """Hand over, or name a successor. The successor takes over by naming itself, which removes the admin."""
    warnings: list[str] = []
    with choose_store(spaces, name) as store, changing(store, warnings, "pull") as membership:
        tip = membership.tip
        keys = [key for key in _find_keys(membership, who) if key in tip["members"]]
        if not successor and tip["successor"] == membership.key and membership.key in keys:
            warnings += [f"{quoted(membership.name_of(tip['admin']), 200)} is removed."]
            remove_members(store, [tip["admin"]], warnings)
        else:
            require_admin(store, membership)
            others = [key for key in keys if key != membership.key]
            if not others:
                raise InputError(f"{quoted(who)} is this machine, or was removed. Choose another member.")
            if len(others) > 1:
                raise InputError(f"{quoted(who)} has several machines. " + _list_choices(membership, others))
            amendment = Amendment(membership)
            if successor:
                amendment.successor = others[0]
            else:
                amendment.admin = others[0]
            save_membership(store, sign_amendment(store, amendment, membership))
    return _build_reply(spaces, name, "changed", warnings)


def leave(spaces: Spaces, name: str, *, force: bool) -> TeamReply:
    """Stop using a team at once, tell it, and then detach it. With `force`, detach it even if it cannot be told."""
    team, store = find_team(spaces, name)
    spaces.personal.log.require_writable()
    entry = describe_space(store, team)
    warnings: list[str] = []
    if has_membership(store):
        with blaming_team(store), syncing(store):
            warnings = _leave(store, team.name, force) + take_changes(store)
            update_attachment(store)
    else:
        change_teams(spaces.personal.log.keys, lambda teams: [each for each in teams if each.id != team.id])
    if any(each.id == team.id for each, _ in spaces.teams()):
        return _build_reply(spaces, team.id, "leaving", warnings)
    kept = f"This machine's copy of the team's memories stays in {store.log.folder}, and is no longer read."
    return {"status": "left", "team": entry, "warnings": [*warnings, kept]}


def _leave(store: Store, name: str, force: bool) -> list[str]:
    if location := store.log.settings.get("sync"):
        with suppress(StorageError):
            sync_locked(store, location)
    state, membership = store.log.keys.state(), load_membership(store)
    has_others = (
        membership.is_member(state) and len(membership.tip["members"]) > 1 and not membership.removed_at
    )
    if has_others and membership.is_admin(state) and not force:
        step = run("team", "admin", name, "PERSON")
        raise InputError("This machine is the team's admin. First " + step + ".", code="not_allowed")
    save_membership(store, membership._replace(leaving=True))
    if has_others and location:
        with suppress(StorageError):
            sync_locked(store, location)  # turns sync off once the `leave` is sent
    membership = load_membership(store)
    if membership.left:
        return []
    if membership.joining and location:
        with suppress(StorageError), open_round(store, location, no_progress, create=False) as round:
            withdraw_files(round, membership, membership)
    must_wait = has_others and not force
    warnings = unsent.keep_on_leaving(store, membership, is_final=not must_wait)
    if must_wait:
        retry = (
            "The next sync tries again"
            if location
            else "Its sync is off, so " + run("sync", "LOCATION", "--team", name)
        )
        step = run("team", "leave", name, "--force")
        return ["The team has not been told yet. " + retry + ". To go without that, " + step + ".", *warnings]
    save_membership(store, membership._replace(left=True), sync="")
    if membership.branch and len(membership.tip["members"]) > 1 and not membership.removed_at:
        return ["The team was not told. Ask its admin to remove this machine.", *warnings]
    return warnings
