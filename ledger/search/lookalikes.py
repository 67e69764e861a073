"""Find the memories of one project that seem to be about the same thing as a given one.

No score can tell an update from a sibling, such as the staging port and the production port. So look-alikes are
only shown together, and the writer or a person decides.
"""

import math
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

from pyroaring import BitMap64

from ledger.proof.members import read_cues, read_subfolder
from ledger.search import bitslices, fulltext, models
from ledger.search.corpus import Corpus
from ledger.search.everyday import is_everyday
from ledger.search.features import FeatureReader, Features
from ledger.search.filters import Filters
from ledger.search.models import Signals
from ledger.search.packages import read_package
from ledger.search.style import ANNOUNCES_CHANGE, PAST_TURN
from ledger.search.term_weights import Rarity, match, read_postings, weigh_form
from ledger.search.tokenizer import parse_query
from ledger.search.view import View
from ledger.store.index.projects import project_of
from ledger.store.index.snapshot import Snapshot
from ledger.store.snapshot import VerifiedRecord

if TYPE_CHECKING:
    from ledger.search.semantic import Embedder

_MAX_TEXT, _MAX_TERMS, _MAX_TAGS, _MAX_POOL, _MAX_READ = 1000, 32, 8, 2000, 300
_CANDIDATES, _RIVALS, _NAMED = 8, 5, 3
_UNRELATED = {"overlap": 0.1, "cosine": 0.2}
"""Stand-ins for the rivals that a small store lacks."""


class Lookalike(NamedTuple):
    row: Features
    """With its position in the view."""
    signals: Signals

    @property
    def chance(self) -> float:
        return models.chance("alike", self.signals)


class _Terms(NamedTuple):
    """The postings of a memory's terms that others have too."""

    weighted: list[tuple[float, BitMap64]]
    """The rarest, with their weights."""
    topics: list[BitMap64]
    """All but the everyday words, which alone make no two memories alike."""
    tags: list[BitMap64]


def find_lookalikes(
    view: View, memory: VerifiedRecord, embedder: "Embedder | None", filters: Filters
) -> list[Lookalike]:
    """Return the active memories that are alike enough to be named beside this one, the likest first."""
    found = compare(view, memory, embedder, filters)
    alike = [each for each in found if models.passes("alike", each.signals)]
    return sorted(alike, key=lambda each: (each.chance, each.row.at), reverse=True)


def find_updates(
    view: View, memory: VerifiedRecord, embedder: "Embedder | None", filters: Filters
) -> list[Lookalike]:
    """Return the few later memories that are likeliest to update this one, however unlikely that is."""
    found = compare(view, memory, embedder, filters, later=True)
    found.sort(key=lambda each: (models.log_odds("updates", each.signals), each.row.at), reverse=True)
    return found[:_NAMED]


def compare(
    view: View, memory: VerifiedRecord, embedder: "Embedder | None", filters: Filters, *, later: bool = False
) -> list[Lookalike]:
    """Return the nearest active memories with their signals. `later` leaves out older ones and equal texts.

    A team's memory is updated in that team's space, so a later look-alike is sought only there. Teams are for
    projects, so a memory for everywhere has its look-alikes in its own space.
    """
    home = view.home(memory)
    own = next(FeatureReader(home, Filters()).select([memory.pos], 1), None)
    if own is None:
        return []
    project = project_of(memory.data)
    filters = filters._replace(
        active_only=True,
        project=project,
        scope=None if project else "",
        unflagged=filters.unflagged | PAST_TURN,
        not_before=own.at if later else filters.not_before,
    )
    found = []
    for space in view.spaces:
        if space is not home and (not project or (later and home is not view.personal)):
            continue
        for row, signals in _compare_in(space, memory, own, embedder, filters, is_home=space is home):
            is_later = (row.at, row.pos) > (own.at, own.pos) and row.text != own.text
            if is_later or not later:
                found.append(Lookalike(row._replace(pos=view.across(space, row.pos)), signals))
    _add_standing(found)
    return found


def _compare_in(
    space: Snapshot,
    memory: VerifiedRecord,
    own: Features,
    embedder: "Embedder | None",
    filters: Filters,
    *,
    is_home: bool,
) -> list[Lookalike]:
    rows = FeatureReader(space, filters.resolve(space))
    folder = read_subfolder(memory.data)
    apart = read_package(space, folder).others if folder else BitMap64()  # each has its own test command
    if is_home:
        apart.add(memory.pos)

    def take(positions: Iterable[int]) -> list[Features]:
        others = (pos for pos in islice(positions, _MAX_READ) if pos not in apart)
        return list(islice(rows.select(others, 2 * _CANDIDATES), _CANDIDATES))

    weighted, topics, tagged = _weigh_own_terms(rows.corpus, memory, is_home=is_home)
    pool = BitMap64()
    for _, postings in weighted:  # common words only add to the memories that rarer ones find
        if pool and len(pool) + len(postings) > _MAX_POOL:
            break
        pool |= postings
    nearest = take(bitslices.rank_by_sum([(weight, pool & each) for weight, each in weighted], pool, {}))
    cosines: dict[int, float] = {}
    if similarity := embedder and embedder.likeness(space, memory, is_home=is_home):
        nearest += take(similarity.nearest(rows.corpus))
        cosines = similarity.score([row.pos for row in nearest])

    found = []
    for row in dict.fromkeys(nearest):
        shared = sum(weight for weight, postings in weighted if row.pos in postings)
        if not any(row.pos in postings for postings in topics):
            shared = 0
        lengths = (min(own.length, _MAX_TEXT // 6) + 4) * (row.length + 4)
        signals = {
            "overlap": math.sqrt(shared / math.sqrt(lengths)),
            "shared tags": sum(row.pos in postings for postings in tagged) / max(len(tagged), 1),
            "announces a change": float(bool(row.style & ANNOUNCES_CHANGE)),
        }
        if row.pos in cosines:
            signals["cosine"] = cosines[row.pos]
        found.append(Lookalike(row, signals))
    return found


def _weigh_own_terms(corpus: Corpus, memory: VerifiedRecord, *, is_home: bool) -> _Terms:
    data = memory.data
    tags = data["tags"][:_MAX_TAGS]
    terms = parse_query(" ".join([*read_cues(data), *tags, data["content"][:_MAX_TEXT]])).terms[
        : 4 * _MAX_TERMS
    ]
    tag_terms = [fulltext.TAG + term.spellings[0] for tag in tags for term in parse_query(tag).terms[:1]]
    found, rarity = read_postings(corpus, terms, tag_terms), Rarity(corpus)
    weighted, topics = [], []
    for term in terms:
        postings = match(found, term)
        others = len(postings) - 1 if is_home else len(postings)
        if others > 0:
            weighted.append((weigh_form(term) * rarity.weigh(term.spellings[0], others), postings))
            if not is_everyday(term.spellings[0]):
                topics.append(postings)
    weighted.sort(key=lambda each: len(each[1]))
    return _Terms(weighted[:_MAX_TERMS], topics, [found[term] for term in tag_terms])


def _add_standing(found: Sequence[Lookalike]) -> None:
    """Say how far each stands above the runners-up. In a series, such as one note for each host, none does."""
    for name, unrelated in _UNRELATED.items():
        having = [each.signals for each in found if name in each.signals]
        rivals = sorted((signals[name] for signals in having), reverse=True)[_NAMED:] + [unrelated] * _RIVALS
        usual = sum(rivals[:_RIVALS]) / _RIVALS
        for signals in having:
            signals[f"{name}, above rivals"] = signals[name] - usual
