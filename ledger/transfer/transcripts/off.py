"""Tell which turns are about a project that is off. A session above a repository, or beside it, may be about it.

A follow-up need not name the project again, so the session is then off until it works in another repository.
"""

from functools import cache

from ledger.memory.off import find_off, list_off
from ledger.store.index.snapshot import Snapshot
from ledger.system.git import Project, Workplace, list_projects_below
from ledger.transfer.transcripts import places
from ledger.transfer.transcripts.turns import Place, Turn


class OffTurns:
    """What is off in one snapshot."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot, self._entries = snapshot, list_off(snapshot.state.settings)
        self._list_below, self._locate = cache(list_projects_below), cache(places.locate)
        self._is_off_in = cache(lambda folder: self._is_off(self._locate(Place(folder))))

    def covers(self, turn: Turn, *workplaces: Workplace, follows_off: bool) -> bool:
        """`workplaces` are where the turn would be saved. `follows_off` is the result for its session's turn before."""
        if not self._entries:
            return False
        if any(map(self._is_off, workplaces)) or (follows_off and not self._works_in_repository(turn)):
            return True
        below = self._list_below(turn.place.start or turn.place.folder)
        return any(map(self._is_off_in, places.list_visited(turn, below)))

    def _is_off(self, here: Workplace) -> bool:
        return bool(find_off(self._entries, here, self._snapshot))

    def _works_in_repository(self, turn: Turn) -> bool:
        projects = (self._locate(Place(folder)).project for folder in places.list_worked_in(turn))
        return any(isinstance(project, Project) for project in projects)
