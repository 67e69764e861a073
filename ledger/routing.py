"""Decide which space a write belongs in."""

import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

from ledger.errors import InputError, NotFoundError, run, sentences
from ledger.format.record import Json
from ledger.format.text import quoted
from ledger.index.projects import is_accepted, project_of
from ledger.index.spaces import PERSONAL
from ledger.keydir.teams import Team
from ledger.memory import ids
from ledger.memory.gate import Reader, why_personal
from ledger.memory.replies import RelateReply, RememberReply
from ledger.memory.write import inherit_labels, status_event
from ledger.space import Space


class Route(NamedTuple):
    space: Space
    name: str
    older: str | None = None
    """The memory to replace, if it lies in that space."""
    note: str | None = None
    draft: Json | None = None
    """The draft with the labels that it inherits, if the older memory lies in another space."""

    def describe(self, reply: RememberReply) -> RememberReply:
        """Say in the reply where the memory went."""
        reply["space"] = self.name
        if self.note:
            reply["note"] = sentences(reply.get("note"), self.note)
        if self.space.team and (status := self.space.sync_status()) and status["status"] == "failed":
            cause = f"The sync of {quoted(self.name)} is failing, so teammates may not get this. "
            reply["warning"] = sentences(reply.get("warning"), cause + run("status") + ".")
        return reply


def find_home(personal: Space, handle: str) -> Route:
    """Return the space in which to act on a memory."""
    if teams := personal.joined():
        with personal.read_all() as view:
            home = ids.find_home(view, handle)
        if home is not view.personal:
            return next(
                Route(space, team.name, handle) for team, space in teams if team.name == view.names[home]
            )
    return Route(personal, PERSONAL, handle)


def group_by_home(personal: Space, handles: Sequence[str]) -> dict[Space, list[str]]:
    groups: dict[Space, list[str]] = {}
    for handle in handles:
        groups.setdefault(find_home(personal, handle).space, []).append(handle)
    return groups or {personal: []}


def relate_across(personal: Space, reader: Reader, from_id: str, to_id: str, relation: str) -> RelateReply:
    """No event links two spaces. So a personal memory that a team's replaces is archived, and the rest is refused."""
    with personal.read_all() as view:
        newer, older = ids.require_across(view, from_id), ids.require_across(view, to_id)
    if relation.strip().lower() != "supersedes" or find_home(personal, to_id).space is not personal:
        raise InputError(
            "These memories lie in different spaces, so they cannot be linked. To replace a team's memory, "
            "remember the new text with `supersedes`."
        )
    with personal.write(by=reader) as writer:
        writer.append(status_event("archive", older))
    note = "The older memory is personal and the newer one is a team's, so the older one was archived."
    return {
        "status": "related",
        "from": newer.data["id"],
        "to": older.data["id"],
        "relation": "supersedes",
        "note": note,
    }


def fold(name: str) -> str:
    return unicodedata.normalize("NFC", name.strip()).casefold()


def find_team(personal: Space, name: str) -> tuple[Team, Space]:
    teams = personal.teams()
    for team, space in teams:
        if fold(name) in (fold(team.name), team.id):
            return team, space
    known = ", ".join(quoted(team.name) for team, _ in teams)
    advice = (
        f"Choose one of: {known}."
        if teams
        else "To start one, " + run("team", "create", "NAME", "LOCATION") + "."
    )
    raise NotFoundError(f"There is no team called {quoted(name)} here. " + advice)


def find_joined_team(personal: Space, name: str) -> tuple[Team, Space]:
    team, space = find_team(personal, name)
    if not team.joined:
        raise InputError(f"The join of {quoted(team.name)} is still waiting. " + run("status") + ".")
    return team, space


def choose_space(
    personal: Space, draft: Json, older: str | None = None, omitted: Sequence[str] = ()
) -> Route:
    """Return where a new memory goes: beside the one that it replaces, else to the team that has its project.

    `omitted` names the labels that it takes from the older memory.
    """
    if personal.team and (reason := why_personal(draft)):
        raise InputError(
            f"This is {reason}, so it cannot go to a team. Store it in your own space.", code="not_allowed"
        )
    teams = personal.joined()
    if not teams:
        return Route(personal, personal.team or PERSONAL, older)
    if older:
        home = find_home(personal, older)
        if home.space is personal:
            return home
        with home.space.read() as snapshot:
            inherited = inherit_labels(draft, ids.require(snapshot, older), omitted)
        team, reason = next(team for team, space in teams if space is home.space), why_personal(inherited)
        if team.removed:
            reason = "for a team that has removed this machine"
        if not (reason or "project" in omitted or has_project(personal, team, home.space, project_of(draft))):
            reason = "not in one of that team's projects"
        note = f"It is {reason}, so it stays personal, and the team's memory {quoted(older)} is not replaced."
        return Route(personal, PERSONAL, note=note, draft=inherited) if reason else home
    reason, project = why_personal(draft), project_of(draft)
    accepting = [(team, space) for team, space in teams if has_project(personal, team, space, project)]
    owners = [Route(space, team.name) for team, space in accepting if not team.removed]
    if accepting and not owners:
        cause = f"This machine was removed from {quoted(accepting[0][0].name)}, so teammates do not get this"
        return Route(personal, PERSONAL, note=f"{cause}: it stays personal.")
    if owners and (reason or len(owners) > 1):
        return Route(
            personal,
            PERSONAL,
            note=f"It is {reason or 'in a project of several teams'}, so it stays personal.",
        )
    return owners[0] if owners else Route(personal, personal.team or PERSONAL)


def has_project(personal: Space, team: Team, shared: Space, project: str | None) -> bool:
    """Return whether this member has accepted the project for the team."""
    if not project or not team.projects:
        return False
    with personal.read() as mine, shared.read() as theirs:
        return is_accepted(mine, theirs, team.projects, project)
