"""The team spaces that are attached to a personal one. Each is a store of its own, under the personal one's folder."""

from typing import NamedTuple

from ledger.store.state import State
from ledger.system.paths import StorePaths


class Team(NamedTuple):
    id: str
    """32 hex digits, the same for every member."""
    name: str
    projects: list[str]
    """Those that this member has accepted."""
    joined: bool = True
    """False while a join waits, and after `team leave`. Then nothing is read from the space, or written to it."""
    removed: bool = False
    """This machine knows that it was removed. It still reads what it has, and new memories stay personal."""


def list_teams(state: State) -> list[Team]:
    return [Team(**each) for each in state.settings.get("teams", ())]


def team_paths(personal: StorePaths, id: str) -> StorePaths:
    return StorePaths(personal.folder / "teams", personal.key_dir, id, "", False)


def personal_paths(team: StorePaths, user: str | None) -> StorePaths:
    """Return the paths of the store that a team's is attached to, given its setting `attachedTo`, or else its own."""
    return StorePaths(team.data_dir.parent.parent, team.key_dir, user, "", False) if user else team
