"""Create a team, choose its projects, remove people and machines, pass on the admin's role, and leave."""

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
from ledger.store.state import Signer, State
from ledger.sync import unsent
from ledger.sync.attachment import change_teams, removal_command, update_attachment
from ledger.sync.changes import how_to_rejoin, remove_keys, sign
from ledger.sync.joins import describe_wait, withdraw_files
from ledger.sync.membership import age
from ledger.sync.membership.codes import parse_fingerprint
from ledger.sync.membership.messages import fingerprint_of, origin_of
from ledger.sync.membership.removals import find_heirs
from ledger.sync.membership.roster import list_people
from ledger.sync.membership.signers import load_membership, save_membership
from ledger.sync.membership.state import Amendment, Membership, found, new_id, read_membership
from ledger.sync.notices import take_changes
from ledger.sync.remotes.base import normalize_location, open_remote
from ledger.sync.remotes.names import parse_listing
from ledger.sync.replication import trust
from ledger.sync.replication.trust import TrustReply, check_name, find_signers, list_signers, machine_name
from ledger.sync.round import open_round
from ledger.sync.run import sync_locked, syncing
from ledger.sync.start import settings_for
from ledger.sync.state import describe_cuts
from ledger.sync.teams.describe import SpaceEntry, describe_space
from ledger.sync.teams.joining import check_person, close_codes
from ledger.sync.teams.spaces import (
    attach,
    blaming_team,
    changing,
    choose_store,
    find_owner,
    has_membership,
    publish,
    require_admin,
)
from ledger.system.progress import no_progress

_Status = Literal["created", "changed", "unchanged", "removed", "left", "leaving"]
_AFTER_REMOVAL = (
    "The removed keep what they have read, and can read what a member writes until that member syncs. "
    "Take away their access to the sync location too."
)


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
                with changing(space, warnings := list[str]()):
                    pass
                return _build_reply(spaces, id, "created", warnings)
    if fold(name) == PERSONAL:
        raise InputError(f"{quoted(name)} is the name of your own space. Choose another.")
    for project in projects:
        _require_free(spaces, project, id)
    listing = parse_listing(open_remote(location, spaces.paths, id, create=True).listing())
    if (
        listing.rosters
        or listing.files
        or listing.plain
        or location == spaces.personal.log.settings.get("sync")
    ):
        raise InputError(
            f"Another space syncs through {location}. Give the team a folder or prefix of its own."
        )

    store = attach(spaces, id, name)[1]
    with blaming_team(store), syncing(store):
        state = store.log.keys.state()
        key, machine = (
            store.log.keys.signing_key(state.current or ""),
            machine_name(spaces.personal.log.keys.state()),
        )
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
            membership = sign(store, amendment, membership)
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
        is_changed = _remove(store, keys, warnings)
    return _build_reply(spaces, name, "removed" if is_changed or is_invited else "unchanged", warnings)


def _remove(store: Store, keys: list[str], warnings: list[str]) -> bool:
    """Remove those of the keys that are not removed yet, and return whether there were any.

    The members that go back to them stay, since an old laptop has often admitted every other machine. But a
    thief may hold one, and only a person can tell. So name those.
    """
    before = load_membership(store)
    if due := [key for key in keys if key not in before.tip["removed"]]:
        warnings += [_AFTER_REMOVAL, *describe_cuts(remove_keys(store, due))]
    else:
        warnings += [f"{before.identify(key)} was removed already." for key in keys]
    after = load_membership(store)
    for heir, source in find_heirs(after.chain, keys, _list_own_keys(store, after)).items():
        step = run(*removal_command(store, fingerprint_of(heir)))
        warnings.append(
            f"{after.identify(heir)} is still a member, and reads and writes. It may have been brought in by "
            f"{after.identify(source)}, or took its place. If it may be in the wrong hands, " + step + "."
        )
    return bool(due)


def _list_own_keys(store: Store, membership: Membership) -> list[str]:
    """Return the keys that this machine has or had."""
    written = unsent.list_written(store)
    return [key for key in list_people(membership.tip) if origin_of(key) in written]


def remove_signer(store: Store, key_or_name: str, *, drop: bool, keep: Sequence[str]) -> TrustReply:
    """`trust remove`. A member or a key of one's own goes by a roster, and any other on this machine alone."""
    if keep and not drop:
        raise InputError("Without --drop, the machines that the key admitted stay anyway. Leave out --keep.")
    if drop and (reply := trust.drop_untrusted(store, key_or_name)):
        return reply
    state, warnings = store.log.keys.state(), list[str]()
    membership = read_membership(state)
    if not (membership and membership.branch):
        return trust.remove(store, key_or_name, drop=drop)
    key_or_name, keep = _tidy_fingerprint(key_or_name), [_tidy_fingerprint(each) for each in keep]
    # The location is read only for a name that is unknown here, and never before a drop.
    signers: list[Signer] = []
    try:
        signers = [state.signers[origin] for origin in find_signers(state, key_or_name)]
    except NotFoundError:
        if drop:
            raise
    if signers and not any(signer.own or trust.is_listed(state, signer.key) for signer in signers):
        return trust.remove(store, key_or_name, drop=drop)
    if drop:
        with syncing(store):
            keys = _drop(store, _find_removable(store, key_or_name), keep, warnings)
            publish(store, warnings)
        return _build_trust_reply(store, keys, "dropped", warnings)
    with changing(store, warnings, "pull") as membership:
        require_admin(store, membership)
        keys = _find_removable(store, key_or_name)
        is_changed = _remove(store, keys, warnings)
    return _build_trust_reply(store, keys, "retired" if is_changed else "unchanged", warnings)


def _tidy_fingerprint(key_or_name: str) -> str:
    try:
        return parse_fingerprint(key_or_name)
    except InputError:
        return key_or_name


def _find_removable(store: Store, key_or_name: str) -> list[str]:
    state = store.log.keys.state()
    signers = [state.signers[origin] for origin in find_signers(state, key_or_name)]
    keys = [signer.key for signer in signers if signer.own or trust.is_listed(state, signer.key)]
    if load_membership(store).key in keys:
        raise InputError("That is this machine's earlier key. To retire it, " + run("sync") + ".")
    return keys


def _build_trust_reply(
    store: Store, keys: list[str], status: Literal["dropped", "retired", "unchanged"], warnings: list[str]
) -> TrustReply:
    entries = {entry["key"]: entry for entry in list_signers(store)["signers"]}
    signers = [entries[key] for key in keys]
    if status == "retired" and all(entry["state"] == "dropped" for entry in signers):
        status = "dropped"  # it had sent nothing
    return {"status": status, "signers": signers, "warnings": warnings}


def _drop(store: Store, keys: list[str], keep: Sequence[str], warnings: list[str]) -> list[str]:
    """Remove stolen keys and the machines that go back to them, by what this machine knows. Return them all.

    Nothing is read first, since whatever the location has that is new may be the thief's.
    """
    membership, state = load_membership(store), store.log.keys.state()
    if membership.joining:
        raise InputError("This machine has not joined yet. " + describe_wait(membership.joining))
    if not store.log.keys.can_sign(origin_of(membership.key)):
        raise InputError(how_to_rejoin(own=membership.tip["own"]), code="not_allowed")
    if not membership.tip["own"]:
        require_admin(store, membership)
    mine = _list_own_keys(store, membership)
    kept = {key for each in keep for key in _find_kept(state, each, mine)}
    if kept.intersection(keys):
        raise InputError("--keep names the key that is to be dropped. Leave it out, or choose another.")
    heirs = find_heirs(membership.chain, keys, mine) if membership.tip["own"] else {}
    going = [heir for heir in heirs if heir not in kept]
    due = [key for key in keys if key not in membership.tip["removed"]]
    retired = [key for key in keys if key not in due and not state.signers[origin_of(key)].dropped]
    if retired:
        cause = "That key is retired already, and its limit is final. "
        message = cause + "To take out what it wrote, " + run("forget", "ID") + "."
        if not (due or going):
            raise InputError(message)
        warnings.append(message)
    if not (due or going):
        warnings += [f"{membership.identify(key)} was removed already." for key in keys]
        return keys
    warnings += [_AFTER_REMOVAL, *describe_cuts(remove_keys(store, [*due, *going], dropped=keys))]
    for heir in going:
        warnings.append(
            f"{membership.identify(heir)} is removed too, since {membership.identify(heirs[heir])} admitted it, or "
            "had its place. What this machine has of it stays. If it is yours, " + run("invite") + "."
        )
    return [*keys, *going]


def _find_kept(state: State, key_or_name: str, mine: list[str]) -> list[str]:
    """Return the keys that `--keep` names. It may name this machine, which stays anyway."""
    current = state.signers[state.current or ""]
    if key_or_name in (current.machine, *map(fingerprint_of, mine)):
        return []
    return [state.signers[origin].key for origin in find_signers(state, key_or_name)]


def set_admin(spaces: Spaces, name: str, who: str, *, successor: bool) -> TeamReply:
    """Hand over, or name a successor. The successor takes over by naming itself, which removes the admin."""
    warnings: list[str] = []
    with choose_store(spaces, name) as store, changing(store, warnings, "pull") as membership:
        tip, keys = (
            membership.tip,
            [key for key in _find_keys(membership, who) if key in membership.tip["members"]],
        )
        if not successor and tip["successor"] == membership.key and membership.key in keys:
            warnings += [f"{quoted(membership.name_of(tip['admin']), 200)} is removed."]
            _remove(store, [tip["admin"]], warnings)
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
            save_membership(store, sign(store, amendment, membership))
    return _build_reply(spaces, name, "changed", warnings)


def leave(spaces: Spaces, name: str, *, force: bool) -> TeamReply:
    """Stop using a team at once, tell it, and then detach it. With `force`, detach it even if it cannot be told."""
    team, space = find_team(spaces, name)
    store, warnings = space, list[str]()
    spaces.personal.log.require_writable()
    entry = describe_space(space, team)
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
    state = store.log.keys.state()
    membership = read_membership(state)
    assert membership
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
