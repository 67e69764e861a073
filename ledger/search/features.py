"""The ranking features of a memory, other than its terms."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain, islice
from typing import NamedTuple

from pyroaring import BitMap64

from ledger.search.corpus import Corpus
from ledger.search.filters import Filters
from ledger.search.style import PAST_TURN, SPEAKER_SHIFT
from ledger.store.index.snapshot import Snapshot
from ledger.store.tree import IN_LIST, in_list

# Factors on a memory's `prior`. They are choices, and not fitted.
OTHER_PROJECT, NO_PROJECT = 0.35, 0.97
APART = 0.45
"""Another project's memories lie below this, and no other does."""

_K1, _B = 1.2, 0.5  # of BM25
_SAMPLED, _USUAL_LENGTH = 50, 20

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
    prior: float  # for project and fitness, at most 1
    length_norm: float  # BM25's factor for a word that occurs once

    @property
    def speaker(self) -> int:
        return self.style >> SPEAKER_SHIFT


class FeatureReader:
    """Read and cache the features of the memories that pass the filters."""

    def __init__(
        self,
        snapshot: Snapshot,
        filters: Filters,
        projects: frozenset[int] = frozenset(),
        *,
        of_turns: bool = False,
    ) -> None:
        self.db = snapshot.index
        self.projects = projects
        self.filters = filters
        # The corpus stands in for a prefix, which each statement would look up again.
        self.where, self.params = (filters._replace(prefix="") if filters.prefix else filters).sql(snapshot)
        self._of_turns = of_turns
        self.where += f" AND m.flags & {PAST_TURN} = {PAST_TURN if of_turns else 0}"
        self.cache: dict[int, Features] = {}

    @cached_property
    def corpus(self) -> Corpus:
        return Corpus(self.db, self.filters.prefix, of_turns=self._of_turns)

    @cached_property
    def mean_length(self) -> float:
        """The mean number of words in the latest memories, and in a few usual ones for a small store's sake."""
        facts = f"memories WHERE key IS NULL AND NOT flags & {PAST_TURN}"
        latest = f"SELECT length FROM {facts} ORDER BY pos DESC LIMIT {_SAMPLED}"
        params: tuple[str, ...] = ()
        if (self._of_turns or self.filters.prefix is not None) and (only := self.corpus.only):
            latest, params = f"SELECT length FROM memories WHERE pos {IN_LIST}", in_list(only[-_SAMPLED:])
        words, count = self.db.execute(f"SELECT total(length), count(*) FROM ({latest})", params).get
        return float(words + 5 * _USUAL_LENGTH) / int(count + 5)

    def load(self, positions: Iterable[int]) -> None:
        if not (missing := set(positions).difference(self.cache)):
            return
        wanted = in_list(self.corpus.keep(BitMap64(missing)) if self.filters.prefix else sorted(missing))
        for pos, at, text, project, fitness, length, style in self.db.execute(
            "SELECT m.pos, m.recency, m.text, m.project, m.fitness, m.length, m.style"
            f" FROM json_each(?) j CROSS JOIN memories m ON m.pos = j.value WHERE {self.where}",
            (*wanted, *self.params),
        ):
            prior = 0.5 + fitness / 2_000_000
            if self.projects and project not in self.projects:
                prior *= OTHER_PROJECT if project else NO_PROJECT
            length_norm = (_K1 + 1) / (1 + _K1 * (1 - _B + _B * length / self.mean_length))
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
