"""`invite`, `join`, and the approval of an own machine. The rounds that follow on either side do the rest."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Literal, TypedDict

from ledger.audit.recover import recover
from ledger.errors import InputError, NotFoundError, run, sentences
from ledger.memory.routing import fold
from ledger.memory.spaces import Spaces
from ledger.memory.store import Store
from ledger.proof.text import quoted
from ledger.proof.times import format_time, now_ms
from ledger.search.queries import total_memories
from ledger.sync.attachment import render_commands
from ledger.sync.changes import list_earlier_keys
from ledger.sync.joins import (
    CODE_LIFETIME_MS,
    is_open,
    list_waiting,
    read_requests,
    replace_invitation,
    withdraw_files,
)
from ledger.sync.membership import age
from ledger.sync.membership.codes import Code, format_code, make_request, parse_code, parse_fingerprint
from ledger.sync.membership.messages import digest, fingerprint_of
from ledger.sync.membership.signers import load_membership, save_membership
from ledger.sync.membership.state import Invitation, Joining, Membership, new_id, read_membership
from ledger.sync.notices import take_changes
from ledger.sync.remotes.base import normalize_location, open_remote
from ledger.sync.remotes.names import REQUESTS, parse_listing
from ledger.sync.replication.trust import ME, check_name, machine_name, name_machine
from ledger.sync.round import open_round
from ledger.sync.run import require_location, sync_locked, syncing
from ledger.sync.start import describe_unshared, settings_for
from ledger.sync.state import Round
from ledger.sync.teams.spaces import (
    attach,
    blaming_team,
    choose_store,
    find_owner,
    has_membership,
    refresh,
    require_admin,
)
from ledger.system.progress import Progress, no_progress


class InviteReply(TypedDict):
    code: str
    expires: str
    fingerprint: str
    """This machine's. `join` shows it too."""
    warnings: list[str]


class CancelReply(TypedDict):
    status: Literal["cancelled"]
    count: int


class JoinReply(TypedDict):
    status: Literal["planned", "waiting", "joined", "failed"]
    team: str | None
    location: str
    projects: list[str]
    """Their new memories will go to the team."""
    memories: int
    """How many stored memories will be shared. That is none for a team."""
    inviter: str
    inviterFingerprint: str
    fingerprint: str | None
    """This machine's, which the inviter sees too. None in a dry run."""
    admitCommand: str | None
    """What to run on the inviter, while one of your own machines waits for approval."""
    problems: list[str]
    warnings: list[str]


def check_person(name: str) -> str:
    if fold(name := check_name("person", name)) == ME:
        raise InputError(f"A teammate cannot be called {quoted(name)}. Use a name that the others know.")
    return name


def invite(spaces: Spaces, team: str | None, name: str | None) -> InviteReply:
    if (team is None) != (name is None):
        raise InputError(
            "For a teammate, pass both --team and --name. For another of your machines, pass neither."
        )
    person = ME if name is None else check_person(name)
    with choose_store(spaces, team) as store:
        _require_space(store)
        with syncing(store):
            require_admin(store, membership := refresh(store))
            code = _make_code(store, membership)
            text, invitation = (
                format_code(code),
                Invitation(code=code, person=person, closed=False, usedBy=None),
            )
            save_membership(store, membership._replace(invitations=[*membership.invitations, invitation]))
            warnings = take_changes(store)
    if team:
        warnings.append(
            "The code is a password. With access to the sync location, it opens all of the team's memories."
        )
    else:
        warnings += describe_unshared(store)
    if team and fold(person) in map(fold, membership.names["people"].values()):
        warnings.append(
            f"The team knows {quoted(person)} already. The new machine joins as that same person."
        )
    return InviteReply(
        code=text,
        expires=format_time(code["expires"]),
        fingerprint=fingerprint_of(code["key"]),
        warnings=warnings,
    )


def cancel_invitations(spaces: Spaces, team: str | None, name: str | None) -> CancelReply:
    """Close the open codes, or one person's. It does not sync first, since that could admit someone."""
    with choose_store(spaces, team) as store:
        _require_space(store)
        with syncing(store):
            return {"status": "cancelled", "count": close_codes(store, name)}


def close_codes(store: Store, name: str | None) -> int:
    membership = load_membership(store)
    chosen = [
        each
        for each in membership.invitations
        if is_open(each) and (name is None or fold(name) == fold(each["person"]))
    ]
    after: list[Invitation] = [
        {**each, "closed": each["closed"] or each in chosen} for each in membership.invitations
    ]
    save_membership(store, membership._replace(invitations=after))
    return len(chosen)


def decide(
    spaces: Spaces, location: str | None, *, team: str | None, admit: str | None, refuse: str | None
) -> None:
    """Save a person's answers to machines that ask to join their own. The next round carries them out."""
    if team is not None:
        raise InputError("A team's join needs no approval. Leave out --team, or --admit and --refuse.")
    admitted, refused = (None if each is None else parse_fingerprint(each) for each in (admit, refuse))
    if admitted == refused:
        raise InputError("--admit and --refuse name the same machine. Use one of them.")
    store = spaces.existing
    _require_space(store)
    location = require_location(store) if location is None else normalize_location(location, spaces.paths)
    with syncing(store):
        if load_membership(store).is_member(store.log.keys.state()):
            with open_round(store, location, no_progress, create=False) as round:
                read_requests(round)
        membership = load_membership(store)
        if refused:
            membership = _refuse(store, membership, refused)
        if admitted:
            membership = _approve(store, membership, admitted)
        save_membership(store, membership)


def _approve(store: Store, membership: Membership, fingerprint: str) -> Membership:
    if _is_member(membership, fingerprint):
        return membership
    if found := _find_request(membership, fingerprint):
        invitation, key = found
        return replace_invitation(membership, {**invitation, "approved": key})
    if _was_refused(membership, fingerprint):
        step = run("invite")
        raise InputError("That machine was turned down. For a new code, " + step + ".", code="not_allowed")
    raise NotFoundError(_describe_unknown(store, fingerprint))


def _refuse(store: Store, membership: Membership, fingerprint: str) -> Membership:
    if _is_member(membership, fingerprint):
        step = run("trust", "remove", fingerprint)
        raise InputError("That machine was admitted already. To remove it, " + step + ".")
    if found := _find_request(membership, fingerprint):
        invitation, key = found
        asking = {each: name for each, name in invitation["asking"].items() if each != key}
        after: Invitation = {**invitation, "asking": asking, "refused": [*invitation.get("refused", ()), key]}
        if after.get("approved") == key:
            del after["approved"]
        return replace_invitation(membership, after)
    if _was_refused(membership, fingerprint):
        return membership
    raise NotFoundError(_describe_unknown(store, fingerprint))


def _find_request(membership: Membership, fingerprint: str) -> tuple[Invitation, str] | None:
    """Return the open invitation that a waiting machine has answered, and that machine's key."""
    for invitation in filter(is_open, membership.invitations):
        for key in invitation.get("asking", {}):
            if fingerprint_of(key) == fingerprint:
                return invitation, key
    return None


def _is_member(membership: Membership, fingerprint: str) -> bool:
    return bool(membership.branch) and fingerprint in map(fingerprint_of, membership.tip["members"])


def _was_refused(membership: Membership, fingerprint: str) -> bool:
    refused = (key for invitation in membership.invitations for key in invitation.get("refused", ()))
    return fingerprint in map(fingerprint_of, refused)


def _describe_unknown(store: Store, fingerprint: str) -> str:
    others = [f"{quoted(each['machine'])} ({each['fingerprint']})" for each in list_waiting(store)]
    return sentences(
        f"No machine has asked this one to join as {fingerprint}, so nothing was changed. Run this on the machine "
        "that made the code. If the request is still being copied, try again later. If the code has expired or was "
        "used, " + run("invite") + ".",
        f"Waiting now: {', '.join(others)}." if others else None,
    )


def _require_space(store: Store) -> None:
    if not has_membership(store):
        step = run("sync", "LOCATION", "--encrypt")
        raise InputError(
            "To invite another of your machines, first " + step + ". For a teammate, add --team."
        )


def _make_code(store: Store, membership: Membership) -> Code:
    location, home = store.log.settings["sync"], None
    with suppress(ValueError, RuntimeError):
        home = "~/" + Path(location).relative_to(Path.home().resolve()).as_posix()
    return Code(
        location=location,
        home=home,
        space=membership.tip["space"],
        team=membership.names["team"],
        projects=membership.names["projects"],
        inviter=membership.name_of(membership.key)[:256],
        roster=digest(membership.tip),
        key=membership.key,
        recipient=age.recipient_of(membership.identity),
        expires=now_ms() + CODE_LIFETIME_MS,
        secret=os.urandom(32).hex(),
    )


def join(
    spaces: Spaces,
    pasted: str,
    progress: Progress,
    *,
    own: bool,
    location: str | None,
    machine: str | None,
    dry_run: bool,
) -> JoinReply:
    code, machine = parse_code(pasted), machine if machine is None else check_name("machine", machine)
    _check_code(code, own)
    location = _find_location(spaces, code, location)
    reply = JoinReply(
        status="planned",
        team=code["team"],
        location=location,
        projects=[],
        memories=_check_own_store(spaces.personal, code, location) if own and spaces.exists() else 0,
        inviter=code["inviter"],
        inviterFingerprint=fingerprint_of(code["key"]),
        fingerprint=None,
        admitCommand=None,
        problems=[],
        warnings=[],
    )
    for project in code["projects"]:
        if other := find_owner(spaces, project, code["space"]):
            reply["warnings"].append(
                f"The project {quoted(project)} stays with the team {quoted(other.name)}."
            )
        else:
            reply["projects"].append(project)
    if dry_run:
        return reply

    store = spaces.personal
    store.log.create()
    machine = machine or machine_name(store.log.keys.state())
    if own or not has_membership(store):
        name_machine(store, store.log.keys.state().current or "", machine)
    if code["team"]:
        team, space = attach(spaces, code["space"], code["team"])
        reply["team"], store = team.name, space
    with blaming_team(store), syncing(store):
        _join(store, code, machine, reply, progress)
    if own:
        reply["warnings"] += describe_unshared(store)
    return render_commands(store, reply) if code["team"] else reply


def _check_code(code: Code, own: bool) -> None:
    if code["team"] is None and not own:
        raise InputError(
            f"This code is not for a team. It is for another machine of the person who owns {quoted(code['inviter'])}, "
            "and would share all of their memories and all of yours, private ones too. If someone else sent it, do "
            "not use it: ask them for a code from `memseal invite --team`. Only if you made it yourself, pass --own, "
            "and then approve this machine on that one.",
            code="not_allowed",
        )
    if code["team"] is not None and own:
        raise InputError(
            f"This code is for the team {quoted(code['team'])}. Leave out --own.", code="not_allowed"
        )
    if now_ms() > code["expires"]:
        raise InputError(f"This code expired on {format_time(code['expires'])[:10]}. Ask for a new one.")
    age.require_available()


def _find_location(spaces: Spaces, code: Code, given: str | None) -> str:
    """Return where the space is on this machine, once it is seen to be there."""
    named = code["home"] if code["home"] and not os.path.isdir(code["location"]) else code["location"]
    location = normalize_location(named if given is None else given, spaces.paths)
    is_there = location.startswith("s3://") or os.path.isdir(location)
    if not (
        is_there
        and parse_listing(open_remote(location, spaces.paths, "join", create=False).listing()).rosters
    ):
        raise InputError(
            f"There is no encrypted space at {quoted(location, 300)}. If its files are still being copied, try "
            "again later. If it is somewhere else on this machine, add --location."
        )
    return location


def _check_own_store(store: Store, code: Code, location: str) -> int:
    """Refuse a store that would leave its space. Return how many memories it has."""
    with store.index.read() as snapshot:
        state, memories = snapshot.state, total_memories(snapshot) if snapshot.logs else 0
    membership, before = read_membership(state), state.settings.get("sync")
    tip = membership.tip if membership and membership.branch else None
    has_others = tip and tip["space"] != code["space"] and len(tip["members"]) > 1
    if before and tip and (before != location or has_others):
        raise InputError(
            f"This store already syncs with {before}. If that is the code's location, add --location. To leave it, "
            "first " + run("sync", "--off") + ".",
            code="not_allowed",
        )
    return memories


def _join(store: Store, code: Code, machine: str, reply: JoinReply, progress: Progress) -> None:
    location = reply["location"]
    is_held = _sync_under_new_key(store, code, location, progress)
    before = read_membership(store.log.keys.state())
    is_repeated = before and before.joining and before.joining["code"] == code
    if is_repeated or _is_member_already(store, code, location, progress):
        synced = sync_locked(store, location, progress)
    else:
        joining = _prepare_request(store, code, machine, reply, progress, is_held)

        def save(round: Round) -> None:
            if before:
                withdraw_files(round, before, joining)
            save_membership(store, joining, **settings_for(location))

        synced = sync_locked(store, location, progress, save)
    membership = load_membership(store)
    reply["status"] = "failed" if synced["problems"] else "waiting" if membership.joining else "joined"
    reply["fingerprint"], reply["projects"] = fingerprint_of(membership.key), list(membership.accepted)
    reply["problems"] += synced["problems"]
    if not membership.joining:
        reply["warnings"] += synced["warnings"]
    elif code["team"] is None:
        reply["admitCommand"] = f"memseal sync --admit {reply['fingerprint']}"


def _is_held(store: Store, location: str, progress: Progress) -> bool:
    """Sync, and return whether the store cannot read the latest roster. Then it cannot follow a move either."""
    try:
        return sync_locked(store, location, progress)["held"]
    except InputError as error:
        if error.code != "not_allowed":
            raise
        return True


def _sync_under_new_key(store: Store, code: Code, location: str, progress: Progress) -> bool:
    """Take in what the location has of a key that `recover` has replaced. Return whether the round was held."""
    membership = read_membership(state := store.log.keys.state())
    if not (membership and membership.branch) or membership.joining or membership.is_member(state):
        return False
    return membership.tip["space"] == code["space"] and _is_held(store, location, progress)


def _is_member_already(store: Store, code: Code, location: str, progress: Progress) -> bool:
    membership = read_membership(state := store.log.keys.state())
    if not (membership and membership.is_member(state)) or membership.leaving:
        return False
    # A removed machine cannot read the roster that removed it, so its round is held.
    if membership.tip["space"] != code["space"] or _is_held(store, location, progress):
        return False
    if code["roster"] not in (digest(signed["roster"]) for signed in load_membership(store).chain):
        raise InputError("The sync location does not have the code's list of members yet. Try again later.")
    return True


def _prepare_request(
    store: Store, code: Code, machine: str, reply: JoinReply, progress: Progress, is_held: bool
) -> Membership:
    """Return a membership that asks to join. A key that the space may have seen is replaced first."""
    before = read_membership(state := store.log.keys.state())
    if before and (before.joining["code"] if before.joining else before.tip)["space"] != code["space"]:
        before = None
    is_known = before and (is_held or before.renewal or state.signers[state.current or ""].key == before.key)
    if state.lost or is_known:
        recover(store, progress=progress)
        reply["warnings"].append("This store had joined or asked before, so it goes on under a new key.")
    with store.index.read() as snapshot:
        snapshot.require("reads", "writes")
        key, earlier = store.log.keys.signing_key(snapshot.state.current or ""), list_earlier_keys(snapshot)
    identity = age.new_identity()
    request = make_request(code, key, age.recipient_of(identity), machine, earlier)
    joining = Joining(code=code, request=request, path=f"{REQUESTS}/{new_id()}.age")
    return Membership(
        str(key.verifier),
        identity,
        branch=before.branch if before else None,
        joining=joining,
        leaving=bool(before and before.leaving),
        accepted=reply["projects"],
    )
