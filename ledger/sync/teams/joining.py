"""`join`: check a code, and save the request that answers it. The rounds that follow do the rest (`sync/joins.py`)."""

import os
from typing import Literal, TypedDict

from ledger.audit.recover import recover
from ledger.errors import InputError, run
from ledger.memory.spaces import Spaces
from ledger.memory.store import Store
from ledger.proof.text import quoted
from ledger.proof.times import format_time, now_ms
from ledger.search.queries import total_memories
from ledger.sync.attachment import render_commands
from ledger.sync.joins import (
    withdraw_files,
)
from ledger.sync.membership import age
from ledger.sync.membership.codes import Code, make_request, parse_code
from ledger.sync.membership.messages import digest, fingerprint_of
from ledger.sync.membership.signers import has_membership, list_earlier_keys, load_membership, save_membership
from ledger.sync.membership.state import Joining, Membership, new_id, read_membership
from ledger.sync.remotes.base import is_bucket, normalize_location, open_remote
from ledger.sync.remotes.names import REQUESTS, parse_listing
from ledger.sync.replication.trust import check_name, machine_name, name_machine
from ledger.sync.run import sync_locked, syncing
from ledger.sync.start import describe_unshared, settings_for
from ledger.sync.state import Round
from ledger.sync.teams.spaces import attach, blaming_team, find_owner
from ledger.system.progress import Progress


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
    code = parse_code(pasted)
    if machine is not None:
        machine = check_name("machine", machine)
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
        team, store = attach(spaces, code["space"], code["team"])
        reply["team"] = team.name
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
            "not use it: ask them for a code from `memseal invite --team TEAM --name PERSON`. Only if you made "
            "it yourself, pass --own, and then approve this machine on that one.",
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
    is_there = is_bucket(location) or os.path.isdir(location)
    files = open_remote(location, spaces.paths, "join", create=False).listing() if is_there else {}
    if not parse_listing(files).rosters:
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
    reply["status"] = "waiting" if membership.joining else "joined"
    if synced["problems"]:
        reply["status"] = "failed"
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
    if before:
        space = before.joining["code"]["space"] if before.joining else before.tip["space"]
        if space != code["space"]:
            before = None
    current = state.signers[state.current or ""].key
    is_known = before and (is_held or before.renewal or current == before.key)
    if state.lost or is_known or current == code["key"]:
        recover(store, progress=progress)
        reply["warnings"].append(
            "This store, or a copy of it, has used its key here. It goes on under a new key."
        )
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
