"""Find the memories of one project that seem to be about the same thing as a given one.

Ranking cannot tell an update from a sibling, such as the staging port and the production port. So look-alikes
are only shown together, and the reader decides.
"""

import math
from itertools import islice
from typing import TYPE_CHECKING

from pyroaring import BitMap64

from ledger.search import bitslices, fulltext, vectors
from ledger.search.features import FeatureReader, Features
from ledger.search.filters import Filters
from ledger.search.style import ANNOUNCES_CHANGE, CAPTURED
from ledger.search.term_weights import is_general, match, read_postings, weigh_form
from ledger.search.tokenizer import parse_query
from ledger.search.view import View
from ledger.store.index.projects import project_of
from ledger.store.index.snapshot import Snapshot
from ledger.store.snapshot import VerifiedRecord

if TYPE_CHECKING:
    from ledger.search.semantic import Embedder

# The overlap, alone or plus the cosine, at which two memories count as alike.
ALIKE_BY_WORDS, ALIKE_BY_MEANING = 0.255, 0.72
# The factor for a later memory that announces a change, which is often worded unlike what it replaces.
CHANGE_BY_WORDS, CHANGE_BY_MEANING = 1.6, 1.25
SHARED_TAG = 1.0

_MAX_TEXT, _MAX_TERMS, _CANDIDATES, _MAX_POOL, _MAX_READ = 1000, 32, 12, 2000, 300


def find_lookalikes(
    view: View,
    memory: VerifiedRecord,
    embedder: "Embedder | None",
    *,
    later: bool,
    filters: Filters | None = None,
) -> list[tuple[float, Features]]:
    """Return active memories by likeness, which is 1 or more for a look-alike. `later` leaves out older ones.

    A team's memory is updated in that team's space, so a later look-alike is sought only there. Teams are for
    projects, so a memory for everywhere has its look-alikes in its own space.
    """
    home = view.home(memory)
    itself = FeatureReader(home, Filters())
    itself.load([memory.pos])
    if not (own := itself.cache.get(memory.pos)):
        return []
    found: list[tuple[float, Features]] = []
    for space in view.spaces:
        if space is home or ("project" in memory.data and (not later or home is view.personal)):
            here = own if space is home else own._replace(pos=-1)
            alike = _find_in_space(space, memory, here, embedder, later, filters)
            found += [(likeness, row._replace(pos=view.across(space, row.pos))) for likeness, row in alike]
    return sorted(found, reverse=True)


def _find_in_space(
    snapshot: Snapshot,
    memory: VerifiedRecord,
    own: Features,
    embedder: "Embedder | None",
    later: bool,
    filters: Filters | None,
) -> list[tuple[float, Features]]:
    """`own` has the memory's features, with a position of -1 if it lies in another space."""
    is_here = own.pos >= 0
    text, project = memory.data["content"][:_MAX_TEXT], project_of(memory.data)
    filters = filters or Filters()
    filters = filters._replace(
        active_only=True,
        project=project,
        scope=None if project else "",
        unflagged=filters.unflagged | CAPTURED,
    ).resolve(snapshot)
    rows = FeatureReader(snapshot, filters._replace(not_before=own.at) if later else filters)

    terms = parse_query(text).terms
    tags = [
        fulltext.TAG + term.spellings[0]
        for tag in memory.data["tags"][:8]
        for term in parse_query(tag).terms[:1]
    ]
    found = read_postings(snapshot, terms[: 4 * _MAX_TERMS], tags)
    matched = {term: match(found, term) for term in terms[: 4 * _MAX_TERMS]}
    topics, tagged = (
        [each for term, each in matched.items() if not is_general(term)],
        [found[tag] for tag in tags],
    )
    weighted = [(weigh_form(term), each) for term, each in matched.items()] + [
        (SHARED_TAG, each) for each in tagged
    ]
    weighted = sorted((each for each in weighted if len(each[1]) > is_here), key=lambda each: len(each[1]))[
        :_MAX_TERMS
    ]
    pool = BitMap64()
    for _, postings in weighted:  # common words only add to the memories that rarer ones find
        if pool and len(pool) + len(postings) > _MAX_POOL:
            break
        pool |= postings
    ranked = bitslices.rank_by_sum([(weight, pool & postings) for weight, postings in weighted], pool, {})
    candidates = list(islice(rows.select(islice(ranked, _MAX_READ), 2 * _CANDIDATES), _CANDIDATES))

    cosines: dict[int, float] = {}
    meaning = vectors.text_to_embed(memory.data)
    if similarity := embedder and embedder.similarity(snapshot, meaning, memory if is_here else None):
        candidates += islice(
            rows.select(islice(similarity.nearest(), _MAX_READ), 2 * _CANDIDATES), _CANDIDATES
        )
        cosines = similarity.score([row.pos for row in candidates])

    def likeness(row: Features) -> float:
        changes = max(row, own, key=_age).style & ANNOUNCES_CHANGE
        # Everyday words do not make a topic, nor do tags, unless a change is announced.
        on_topic = any(row.pos in postings for postings in (topics + tagged if changes else topics))
        words = sum(weight for weight, postings in weighted if row.pos in postings) if on_topic else 0
        overlap = 2 * words / math.sqrt((min(own.length, _MAX_TEXT // 6) + 4) * (row.length + 4))
        if row.pos in cosines:
            return (overlap + cosines[row.pos]) * (CHANGE_BY_MEANING if changes else 1) / ALIKE_BY_MEANING
        return overlap * (CHANGE_BY_WORDS if changes else 1) / ALIKE_BY_WORDS

    others = {
        row for row in candidates if (_age(row) > _age(own) and row.text != own.text if later else row != own)
    }
    return [(likeness(row), row) for row in others]


def find_newer(
    view: View,
    memory: VerifiedRecord,
    embedder: "Embedder | None",
    filters: Filters | None,
    least: float,
    least_if_change: float,
) -> tuple[float, Features] | None:
    """Return the likeliest update. Among a series, such as one note for each host, it must announce a change."""
    found = find_lookalikes(view, memory, embedder, later=True, filters=filters)
    if (source := memory.data.get("source", {})).get("kind") == "markdown" and "file" in source:
        # The passages of one note share their headings, and hold together.
        others = view.verify(row.pos for _, row in found)
        same = {
            pos for pos, each in others.items() if each.data.get("source", {}).get("file") == source["file"]
        }
        found = [(likeness, row) for likeness, row in found if row.pos not in same]
    is_series = sum(likeness >= least for likeness, _ in found) > 2
    for likeness, row in found:
        if (
            likeness >= least_if_change
            if row.style & ANNOUNCES_CHANGE
            else likeness >= least and not is_series
        ):
            return likeness, row
    return None


def _age(row: Features) -> tuple[int, int]:
    return row.at, row.pos
