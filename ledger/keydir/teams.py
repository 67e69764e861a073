"""The team spaces that are attached to a personal one. Each is a store of its own, under the personal one's folder."""

from typing import NamedTuple

from ledger.keydir.state import State
from ledger.system.paths import StorePaths

TEAMS = "teams"
"""The personal store's setting that lists them, as `Team._asdict()`."""


class Team(NamedTuple):
    id: str
    """32 hex digits, the same for every member."""
    name: str
    projects: list[str]
    """Those that this member has accepted."""
    joined: bool = True
    """False while a join waits for the admin. Until then nothing is read from the space, or written to it."""


def list_teams(state: State) -> list[Team]:
    return [Team(**each) for each in state.settings.get(TEAMS, ())]


def team_paths(personal: StorePaths, id: str) -> StorePaths:
    return StorePaths(personal.folder / "teams", personal.key_dir, id, "", False)
