"""The ranking features of a memory, other than its terms."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

from pyroaring import BitMap64

from ledger.search.filters import Filters
from ledger.search.style import ASKS, CAPTURED, SPEAKER_SHIFT
from ledger.store.index.snapshot import Snapshot
from ledger.store.tree import in_list

OTHER_PROJECT, NO_PROJECT = 0.35, 0.9
UNCHANGED = 0.88  # for a fact that announces no change, since one that does is likelier to be current
CAPTURED_TURN = 0.4
LONG, LONG_TURN = 25, 60  # words

_NEIGHBOURS = """SELECT (SELECT pos FROM memories WHERE pos < j.value ORDER BY pos DESC LIMIT 1, 1),
    (SELECT max(pos) FROM memories WHERE pos < j.value), j.value,
    (SELECT min(pos) FROM memories WHERE pos > j.value),
    (SELECT pos FROM memories WHERE pos > j.value ORDER BY pos LIMIT 1, 1) FROM json_each(?) j"""


class Features(NamedTuple):
    pos: int
    at: int  # its `recency`
    text: int
    project: int | None
    style: int
    length: int
    prior: float  # the score's factor for project and fitness, at most 1
    length_norm: float  # likewise for length


class FeatureReader:
    """Read and cache the features of the memories that pass the filters."""

    def __init__(self, snapshot: Snapshot, filters: Filters, projects: frozenset[int] = frozenset()) -> None:
        self.db = snapshot.index
        self.projects = projects
        self.filters = filters
        self.where, self.params = filters.sql(snapshot)
        self.cache: dict[int, Features] = {}

    def load(self, positions: Iterable[int]) -> None:
        wanted = in_list(sorted(set(positions).difference(self.cache)))
        for pos, at, text, project, fitness, length, style, flags in self.db.execute(
            "SELECT m.pos, m.recency, m.text, m.project, m.fitness, m.length, m.style, m.flags"
            f" FROM json_each(?) j CROSS JOIN memories m ON m.pos = j.value WHERE {self.where}",
            (*wanted, *self.params),
        ):
            prior = 0.5 + fitness / 2_000_000
            if self.projects and project not in self.projects:
                prior *= OTHER_PROJECT if project else NO_PROJECT
            if not style & ~ASKS:  # it neither announces a change nor is a turn of dialogue
                prior *= UNCHANGED
            if flags & CAPTURED:
                prior *= CAPTURED_TURN
            # A long text matches more terms by chance.
            long = LONG_TURN if style >> SPEAKER_SHIFT else LONG
            length_norm = 1.0 if length <= long else (long / length) ** 0.25
            self.cache[pos] = Features._make((pos, at, text, project, style, length, prior, length_norm))

    def narrow(self, candidates: BitMap64) -> BitMap64:
        """Apply the filters at once if an index makes that cheap, which saves reading most candidates' rows."""
        filters = self.filters
        if len(candidates) > 500 and (filters.tag or filters.category or filters.type not in (None, "fact")):
            rows = self.db.execute(f"SELECT pos FROM memories m WHERE {self.where}", self.params)
            return candidates & BitMap64(pos for (pos,) in rows)
        return candidates

    def select(self, positions: Iterable[int], batch: int) -> Iterator[Features]:
        """Yield the memories that pass the filters, in the order given, reading them lazily."""
        remaining = iter(positions)
        while chunk := list(islice(remaining, batch)):
            self.load(chunk)
            yield from (self.cache[pos] for pos in chunk if pos in self.cache)
            batch = min(batch * 5 // 4, 5000)

    def load_neighbours(self, seeds: Sequence[int]) -> list[list[int]]:
        """Return each seed with two memories on either side."""
        runs = {seed: list(range(seed - 2, seed + 3)) for seed in seeds}
        self.load(chain.from_iterable(runs.values()))
        # Usually that was all. Otherwise events lie between the memories, or a filter rejected one.
        if broken := [seed for seed, run in runs.items() if not all(map(self.cache.__contains__, run))]:
            for run in self.db.execute(_NEIGHBOURS, in_list(broken)):
                runs[run[2]] = [pos for pos in run if pos is not None]
            self.load(pos for seed in broken for pos in runs[seed])
        return list(runs.values())
