"""Describe spaces with their people and machines, without contacting a remote."""

from typing import Literal, TypedDict

from ledger.audit.status import count_held
from ledger.errors import MemsealError
from ledger.memory.spaces import Spaces
from ledger.memory.store import Store
from ledger.proof.text import quoted
from ledger.proof.times import format_time
from ledger.search.view import PERSONAL
from ledger.store.state import State
from ledger.store.teams import Team
from ledger.sync.attachment import render_commands
from ledger.sync.joins import describe_wait, is_open
from ledger.sync.membership.messages import digest, fingerprint_of
from ledger.sync.membership.state import Membership, read_membership
from ledger.sync.renewals import WAITING
from ledger.sync.replication.trust import is_listed, list_signers
from ledger.sync.run import SyncStatus, sync_status
from ledger.sync.state import MAX_LISTED
from ledger.sync.teams.spaces import describe_unfinished


class MachineEntry(TypedDict):
    name: str
    key: str
    fingerprint: str
    state: str
    """As in `trust list`, or `local` for a key that is trusted on this machine alone, and is no member."""
    admin: bool
    successor: bool
    records: int
    lastGrew: str | None
    """When its log last grew in this store."""


class PersonEntry(TypedDict):
    name: str
    own: bool
    removed: bool
    machines: list[MachineEntry]


class SpaceEntry(TypedDict):
    name: str
    id: str | None
    """None for the personal space."""
    state: Literal[
        "local", "plain", "joining", "member", "removed", "admin", "uninvited", "halted", "leaving", "failed"
    ]
    """`plain`: it synced in plain text, and has stopped. `uninvited`: this machine's key is new.

    `halted`: the rosters have forked. `failed`: see `next`.
    """
    location: str | None
    encrypted: bool
    roster: str | None
    """The tip's hash. Members who have the same one agree on who belongs."""
    memories: int
    projects: list[str]
    offered: list[str]
    """The team's projects that this machine has not accepted."""
    people: list[PersonEntry]
    waitingFor: list[str]
    """Whom a join waits for: the inviter, or those who were invited."""
    sync: SyncStatus | None
    next: list[str]
    """Failures and waits, as sentences."""


class TeamListReply(TypedDict):
    teams: list[SpaceEntry]


def list_teams(spaces: Spaces) -> TeamListReply:
    return {"teams": [describe_space(space, team) for team, space in spaces.teams()]}


def describe_spaces(spaces: Spaces) -> list[SpaceEntry]:
    """Describe a personal space and then each of its teams, or a team's space alone."""
    store = spaces.personal
    if not store.team:
        return [describe_space(store), *list_teams(spaces)["teams"]]
    membership = read_membership(store.log.keys.state())
    projects = list(membership.accepted) if membership else []
    return [describe_space(store, Team(spaces.paths.user, store.team, projects))]


def describe_space(space: Store, team: Team | None = None) -> SpaceEntry:
    entry = SpaceEntry(
        name=team.name if team else PERSONAL,
        id=team.id if team else None,
        state="local",
        location=None,
        encrypted=bool(team),
        roster=None,
        memories=0,
        projects=team.projects if team else [],
        offered=[],
        people=[],
        waitingFor=[],
        sync=None,
        next=[],
    )
    try:
        if space.log.exists():
            _add_state(space, entry, is_team=bool(team))
    except MemsealError as error:
        entry["state"] = "failed"
        entry["next"].append(error.message)
    if team and entry["state"] in ("local", "plain"):
        entry["state"], entry["next"] = "failed", [describe_unfinished(team)]
    return render_commands(space, entry) if team else entry


def _add_state(store: Store, entry: SpaceEntry, *, is_team: bool) -> None:
    with store.index.read() as snapshot:
        state, entry["memories"] = snapshot.state, sum(count_held(snapshot)) if snapshot.logs else 0
        entry["next"] += [problem.message for problem in snapshot.problems if is_team]
    membership = read_membership(state)
    if "sync" in state.settings:
        entry["location"], entry["state"] = state.settings["sync"], "plain"
        entry["sync"] = status = sync_status(store)
        entry["next"] += status["next"] + status["changes"][-MAX_LISTED:]
    entry["people"] = _list_people(store, state, membership)
    if membership:
        _add_membership(state, membership, entry)


def _add_membership(state: State, membership: Membership, entry: SpaceEntry) -> None:
    entry["encrypted"] = True
    if membership.rival:
        entry["state"] = "halted"
    elif membership.removed_at and not membership.joining:
        entry["state"] = "removed"
    elif membership.joining or membership.renewal:
        entry["state"] = "joining"
    elif membership.leaving:
        entry["state"] = "leaving"
    elif not membership.is_member(state):
        entry["state"] = "uninvited"
    else:
        entry["state"] = "admin" if membership.is_admin(state) else "member"
    if membership.branch:
        entry["roster"] = digest(membership.tip)
        entry["offered"] = [each for each in membership.names["projects"] if each not in membership.accepted]
    if membership.joining:
        entry["waitingFor"].append(membership.joining["code"]["inviter"])
        entry["next"] = list(dict.fromkeys([*entry["next"], describe_wait(membership.joining)]))
    elif membership.renewal and WAITING not in entry["next"]:
        entry["next"].append(WAITING)
    for invitation in filter(is_open, membership.invitations):
        if invitation.get("asking"):  # its machine has answered, and waits for approval
            continue
        name = invitation["person"] if entry["id"] else "your other machine"
        entry["waitingFor"].append(name)
        until = format_time(invitation["code"]["expires"])[:10]
        waiting = f"Waiting for {quoted(name) if entry['id'] else name} to join, until {until}."
        if waiting not in entry["next"]:
            entry["next"].append(waiting)


def _list_people(store: Store, state: State, membership: Membership | None) -> list[PersonEntry]:
    has_roster = membership and membership.branch
    successor = membership.tip["successor"] if membership and has_roster else None
    people: dict[str | None, PersonEntry] = {}
    for signer in list_signers(store)["signers"]:
        person = people.setdefault(
            None if signer["own"] else signer["name"],
            PersonEntry(name=signer["name"], own=signer["own"], removed=True, machines=[]),
        )
        person["removed"] &= signer["state"] in ("retired", "dropped")
        is_local = has_roster and signer["state"] == "trusted" and not is_listed(state, signer["key"])
        grew = store.log.keys.find_anchor_time(signer["log"])
        person["machines"].append(
            MachineEntry(
                name=signer["machine"],
                key=signer["key"],
                fingerprint=fingerprint_of(signer["key"]),
                state="local" if is_local else signer["state"],
                admin=signer["log"] in state.signers and state.signers[signer["log"]].admin,
                successor=signer["key"] == successor,
                records=signer["size"],
                lastGrew=format_time(grew) if grew else None,
            )
        )
    return list(people.values())
