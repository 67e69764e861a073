"""One read over a personal space and its teams'. Across spaces, a position has its space's number in its top bits."""

import heapq
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from ledger.errors import MemsealError
from ledger.search import queries
from ledger.search.filters import Filters
from ledger.store.index.index import Index
from ledger.store.index.snapshot import Snapshot
from ledger.store.problems import Problem
from ledger.store.snapshot import VerifiedRecord
from ledger.system.git import Workplace
from ledger.system.hints import name_space

PERSONAL = "personal"
_SHIFT = 56
_IN_SPACE = (1 << _SHIFT) - 1


class View:
    """A snapshot of each space. Without `names` there is only one, and replies do not name it."""

    def __init__(
        self, personal: Snapshot, names: Mapping[Snapshot, str] = {}, problems: Sequence[Problem] = ()
    ) -> None:
        self.personal = personal
        self.teams = [space for space in names if space is not personal]
        self.spaces = [personal, *self.teams]
        self.names = names
        self.here = Workplace()
        """Where its reader works."""
        self.find_root: Callable[[int | None], str | None] = lambda _: None
        """Gives the folder in which this machine last saw the project with a key."""
        self.checkouts: object = None
        """Kept here by `memory.checkouts`, for the length of the read."""
        self.team_problems = tuple(problems)
        self.as_of: Any = None
        """If it is of the past: the `AsOf` that each of its replies carries."""

    @property
    def problems(self) -> tuple[Problem, ...]:
        return self.personal.problems + self.team_problems

    @property
    def failed(self) -> set[int]:
        """The indexed records that were found altered or missing."""
        return {self.across(space, pos) for space in self.spaces for pos in space.failed}

    def across(self, space: Snapshot, pos: int) -> int:
        return self.spaces.index(space) << _SHIFT | pos

    def resolve(self, across: int) -> tuple[Snapshot, int]:
        """Return the space, and the position in it."""
        return self.spaces[across >> _SHIFT], across & _IN_SPACE

    def has_space_for(self, across: int) -> bool:
        return 0 <= across >> _SHIFT < len(self.spaces)

    def holder(self, origin: str) -> Snapshot:
        """Return the space that holds a log."""
        return next((team for team in self.teams if team.log_named(origin)), self.personal)

    def home(self, record: VerifiedRecord) -> Snapshot:
        return self.holder(record.data["log"])

    def locate(self, record: VerifiedRecord) -> int:
        return self.across(self.home(record), record.pos)

    def verify(self, positions: Iterable[int]) -> dict[int, VerifiedRecord]:
        """Like `Snapshot.verify`, for positions in any of the spaces."""
        if not self.teams:
            return self.personal.verify(positions)
        wanted = [self.resolve(across) for across in positions]
        found: dict[int, VerifiedRecord] = {}
        for space in self.spaces:
            if here := [pos for home, pos in wanted if home is space]:
                found |= {self.across(space, pos): record for pos, record in space.verify(here).items()}
        return found

    def count(self, filters: Filters) -> int:
        return sum(queries.count(space, filters) for space in self.spaces)

    def in_order(
        self,
        filters: Filters,
        order: str = "recent",
        cursor: str | None = None,
        among: Callable[[Snapshot], Iterable[int] | None] = lambda space: None,
    ) -> Iterator[queries.Candidate]:
        """Yield the matching memories of all spaces. `among` may return the only positions to consider in each."""

        def read(number: int, space: Snapshot) -> Iterator[queries.Candidate]:
            found = queries.in_order(space, filters, order, cursor, among(space), number)
            return ((number << _SHIFT | pos, key) for pos, key in found)

        found = [read(number, space) for number, space in enumerate(self.spaces)]
        return heapq.merge(*found, key=lambda candidate: candidate[1], reverse=True)


@contextmanager
def read_spaces(personal: Index, teams: Sequence[tuple[str, Index]]) -> Iterator[View]:
    """Yield a view of the personal store and these teams'. A team that cannot be read is a warning."""
    with personal.read() as snapshot, ExitStack() as opened:
        names = {snapshot: PERSONAL} if teams else {}
        problems = []
        for name, index in teams:
            try:
                team = opened.enter_context(index.read())
            except MemsealError as error:
                messages: list[str] = [error.message]
            else:
                names[team] = name
                messages = [problem.message for problem in team.problems]
            problems += [Problem("index", name_space(name, message)) for message in messages]
        yield View(snapshot, names, problems)
