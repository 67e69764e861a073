"""Decide which space a new memory goes to, and find the one in which to act on a stored memory."""

import unicodedata
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ledger.errors import InputError, NotFoundError, run, sentences
from ledger.memory import ids, relations
from ledger.memory.gate import PERSON, Reader, why_personal
from ledger.memory.paging import find_shared_copies
from ledger.memory.rating import status_event
from ledger.memory.replies import PinReply, RelateReply, RememberReply, combine
from ledger.memory.spaces import Spaces, require_existing, write_as
from ledger.memory.store import Store
from ledger.memory.write import inherit_labels
from ledger.proof.record import Json
from ledger.proof.text import quoted
from ledger.search.view import PERSONAL
from ledger.store.index.projects import is_accepted, project_of
from ledger.store.index.snapshot import Writer
from ledger.store.teams import Team


class Route(NamedTuple):
    store: Store
    older: str | None = None
    """The memory to replace, if it lies in that store."""
    note: str | None = None
    draft: Json | None = None
    """The draft with the labels that it inherits, if the older memory lies in another store."""

    def describe(self, reply: RememberReply) -> RememberReply:
        """Say in the reply where the memory went."""
        reply["space"] = self.store.team or PERSONAL
        if self.note:
            reply["note"] = sentences(reply.get("note"), self.note)
        return reply


def find_home(spaces: Spaces, handle: str) -> Store:
    """Return the store in which to act on a memory."""
    if teams := spaces.joined():
        with spaces.read() as view:
            home = ids.find_home(view, handle)
        if home is not view.personal:
            return next(store for team, store in teams if team.name == view.names[home])
    return spaces.personal


def group_by_home(spaces: Spaces, handles: Sequence[str]) -> dict[Store, list[str]]:
    """Return the handles by the store that holds each. Without a store, that is an error."""
    groups: dict[Store, list[str]] = {}
    for handle in handles:
        groups.setdefault(require_existing(find_home(spaces, handle)), []).append(handle)
    return groups or {spaces.existing: []}


def mark_in_homes(
    spaces: Spaces, handles: Sequence[str], mark: Callable[[Writer, list[str]], PinReply]
) -> PinReply:
    """Pin, unpin or clear memories, each in its own store. No tool does this, so it is always a person's act."""
    parts = []
    for store, named in group_by_home(spaces, handles).items():
        with write_as(PERSON, store) as writer:
            parts.append(mark(writer, named))
    return combine(parts)


def relate(spaces: Spaces, reader: Reader, from_id: str, to_id: str, relation: str) -> RelateReply:
    store = find_home(spaces, from_id)
    if store is not find_home(spaces, to_id):
        return _relate_across(spaces, reader, from_id, to_id, relation)
    with write_as(reader, require_existing(store)) as writer:
        return relations.relate(writer, from_id, to_id, relation)


def _relate_across(spaces: Spaces, reader: Reader, from_id: str, to_id: str, relation: str) -> RelateReply:
    """No event links two spaces. So a personal memory that a team's replaces is archived, and the rest is refused."""
    with spaces.read() as view:
        newer, older = ids.require_across(view, from_id), ids.require_across(view, to_id)
    if relation.strip().lower() != "supersedes" or find_home(spaces, to_id) is not spaces.personal:
        raise InputError(
            "These memories lie in different spaces, so they cannot be linked. To replace a team's memory, "
            "remember the new text with `supersedes`."
        )
    with write_as(reader, spaces.personal) as writer:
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


def find_team(spaces: Spaces, name: str) -> tuple[Team, Store]:
    teams = spaces.teams()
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


def find_joined_team(spaces: Spaces, name: str) -> tuple[Team, Store]:
    team, space = find_team(spaces, name)
    if not team.joined:
        raise InputError(f"The join of {quoted(team.name)} is still waiting. " + run("status") + ".")
    return team, space


def choose_space(spaces: Spaces, draft: Json, older: str | None = None, omitted: Sequence[str] = ()) -> Route:
    """Return where a new memory goes: beside the one that it replaces, else to the team that has its project.

    `omitted` names the labels that it takes from the older memory.
    """
    personal = spaces.personal
    if personal.team and (reason := why_personal(draft)):
        raise InputError(
            f"This is {reason}, so it cannot go to a team. Store it in your own space.", code="not_allowed"
        )
    teams = spaces.joined()
    if not teams:
        return Route(personal, older)
    if older:
        return _choose_for_replacement(spaces, draft, older, omitted)
    accepting = [
        (team, store) for team, store in teams if _has_project(spaces, team, store, project_of(draft))
    ]
    owners = [store for team, store in accepting if not team.removed]
    if not accepting:
        return Route(personal)
    if not owners:
        cause = f"This machine was removed from {quoted(accepting[0][0].name)}, so teammates do not get this"
        return Route(personal, note=f"{cause}: it stays personal.")
    reason = why_personal(draft) or ("in a project of several teams" if len(owners) > 1 else None)
    return Route(personal, note=f"It is {reason}, so it stays personal.") if reason else Route(owners[0])


def choose_space_for_update(spaces: Spaces, draft: Json, older: str | None, omitted: Sequence[str]) -> Route:
    """Like `choose_space`, but a team's copy stands for a personal memory that was shared.

    The update replaces that copy only if it would have gone to the team as a new memory.
    """
    route = choose_space(spaces, draft, older, omitted)
    if not route.older or route.store is not spaces.personal or not spaces.joined():
        return route
    with spaces.read() as view:
        original = relations.find_latest(view.personal, ids.require(view.personal, route.older))
        copies = find_shared_copies(view, original)
        if not copies:
            return route
        copy = ids.qualified_id(view.home(copies[0]), copies[0].pos, copies[0])
    if choose_space(spaces, inherit_labels(draft, original, omitted)).store is find_home(spaces, copy):
        return choose_space(spaces, draft, copy, omitted)
    note = f"It stays personal, so the copy that you shared, {quoted(copy)}, is not replaced."
    return route._replace(note=note)


def _choose_for_replacement(spaces: Spaces, draft: Json, older: str, omitted: Sequence[str]) -> Route:
    home = find_home(spaces, older)
    if home is spaces.personal:
        return Route(home, older)
    with home.index.read() as snapshot:
        latest = relations.find_latest(snapshot, ids.require(snapshot, older))
        inherited, name = inherit_labels(draft, latest, omitted), ids.short_id(snapshot, latest)
    team = next(team for team, store in spaces.teams() if store is home)
    reason = "for a team that has removed this machine" if team.removed else why_personal(inherited)
    if not (reason or "project" in omitted or _has_project(spaces, team, home, project_of(draft))):
        reason = "not in one of that team's projects"
    if not reason:
        return Route(home, older)
    note = f"It is {reason}, so it stays personal, and the team's memory {quoted(name)} is not replaced."
    return Route(spaces.personal, note=note, draft=inherited)


def _has_project(spaces: Spaces, team: Team, shared: Store, project: str | None) -> bool:
    """Return whether this member has accepted the project for the team."""
    if not project or not team.projects:
        return False
    with spaces.personal.index.read() as mine, shared.naming_space(), shared.index.read() as theirs:
        return is_accepted(mine, theirs, team.projects, project)
