"""The one way from a query to ranked memories."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import chain, islice
from typing import TYPE_CHECKING

from ledger.search import models
from ledger.search.candidates import LARGEST_POOL
from ledger.search.everyday import is_everyday
from ledger.search.filters import Filters
from ledger.search.lookalikes import Lookalike, find_lookalikes
from ledger.search.past_turns import has_turns, merge_with_facts
from ledger.search.ranking import Hit, Ranking, Search, rank
from ledger.search.signals import list_matched, read_bearing
from ledger.search.style import ANNOUNCES_CHANGE, CAPTURED
from ledger.search.view import View
from ledger.store.snapshot import VerifiedRecord

if TYPE_CHECKING:
    from ledger.search.semantic import Embedder

_LITERAL_WORDS, _NOT_LITERAL = 3, 0.9
_WELL_ALIKE = 0.15
_UNASKED, _SHARE_OF_BEST = 10, 0.05


def retrieve(view: View, search: Search, least: float = 0) -> Ranking:
    """Return the hits that score at least this."""

    def rank_kind(kind: Search) -> Ranking:
        ranking = rank(view, kind, least)
        return ranking._replace(hits=_put_literal_first(view, search.query.strip(), ranking.hits))

    facts, filters = rank_kind(search), search.filters
    if filters.prefix is None and not filters.unflagged & CAPTURED and has_turns(view):
        turns = rank_kind(search._replace(of_turns=True))
        return Ranking(merge_with_facts(search.query, facts.hits, turns.hits), facts.cut or turns.cut)
    return facts


def retrieve_unasked(view: View, search: Search) -> list[Hit]:
    """Return the hits for a text that may need none, such as a prompt."""
    hits = list(islice(retrieve(view, search).hits, _UNASKED))
    if not hits or not _bears(view, hits, search):
        return []
    return [hit for hit in hits if hit.score >= _SHARE_OF_BEST * hits[0].score]


def _bears(view: View, hits: Sequence[Hit], search: Search) -> bool:
    best = hits[0]
    if best.candidate is None:
        return best.score == 1  # an id names a memory, but "not today" asks for none of today's
    if models.passes("bearing", read_bearing(best.candidate)):
        return True
    others = {hit.pos: hit.candidate for hit in hits[1:] if hit.candidate}
    if not models.passes("bearing", read_bearing(best.candidate, list(others.values()))):
        return False
    # It would pass with no rivals, so see whether they only say the same.
    memory = view.verify([best.pos]).get(best.pos)
    alike = find_lookalikes(view, memory, search.embedder, Filters()) if memory else []
    same = [others[each.row.pos] for each in alike if each.row.pos in others]
    return len(same) > 1 and models.passes("bearing", read_bearing(best.candidate, same))


def drop_rewordings(
    view: View, hits: Sequence[Hit], memories: Mapping[int, VerifiedRecord], embedder: "Embedder | None"
) -> Iterator[Hit]:
    """Yield the hits, but for those that look like a better one. A single later one stays, as it may be an update."""

    @cache
    def find_alike(pos: int) -> list[Lookalike]:
        return find_lookalikes(view, memories[pos], embedder, Filters())

    dropped: set[int] = set()
    spared: set[int] = set()
    texts: set[str] = set()
    for hit in hits:
        text = memories[hit.pos].data["contentHash"]
        if text in texts or hit.pos in dropped - spared:
            continue
        texts.add(text)
        yield hit
        if hit.candidate is None or hit is hits[-1]:
            continue
        alike = find_alike(hit.pos)
        # A later one that announces a change, or changes a number, is no rewording, however often the old was said.
        renumbered = _find_renumbered(hit, alike, memories)
        spared.update(
            row.pos
            for row in (each.row for each in alike)
            if row.at > hit.candidate.row.at and (row.style & ANNOUNCES_CHANGE or row.pos in renumbered)
        )
        near = {hit.pos, *(each.row.pos for each in alike)}
        if hit.pos in (singled_out := _find_singled_out([each for each in hits if each.pos in near])):
            spared |= singled_out
        if sum(each.chance >= _WELL_ALIKE for each in alike) > 1:
            # One thing was said again and again, and not every two wordings are alike.
            group = [each.row.pos for each in alike if each.row.pos in memories]
            dropped.update(group)
            for pos in group:
                dropped.update(each.row.pos for each in find_alike(pos) if each.chance >= _WELL_ALIKE)
        else:
            dropped.update(each.row.pos for each in alike if each.row.at < hit.candidate.row.at)


def _find_renumbered(
    hit: Hit, alike: Sequence[Lookalike], memories: Mapping[int, VerifiedRecord]
) -> set[int]:
    """Return the look-alikes with other numbers than a hit's, if one repeats those. Else they are a list's items."""

    def read_numbers(pos: int) -> set[str]:
        return set(re.findall(r"\d+", memories[pos].data["content"]))

    own = read_numbers(hit.pos)
    theirs = {each.row.pos: read_numbers(each.row.pos) for each in alike if each.row.pos in memories}
    if not own or own not in theirs.values():
        return set()
    return {pos for pos, numbers in theirs.items() if numbers - own}


def _find_singled_out(hits: Sequence[Hit]) -> set[int]:
    """Return the hits that alone have a topic of the query, as when it names two hosts that have a note each."""
    having: defaultdict[str, list[int]] = defaultdict(list)
    for hit in hits:
        if hit.candidate:
            for word in list_matched(hit.candidate):
                having[word].append(hit.pos)
    return {found[0] for word, found in having.items() if len(found) == 1 and not is_everyday(word)}


def has_substring(memory: VerifiedRecord, needle: str) -> bool:
    return any(needle.lower() in text.lower() for text in (memory.data["content"], *memory.data["tags"]))


def _put_literal_first(view: View, needle: str, hits: Iterator[Hit]) -> Iterator[Hit]:
    """For a short query with symbols, which words ignore, put the memories that have it as typed before the others."""
    if len(needle.split()) > _LITERAL_WORDS or not re.search(r"[^\w\s]", needle.rstrip("?!.")):
        return hits
    head = list(islice(hits, LARGEST_POOL))
    memories = view.verify(hit.pos for hit in head)
    literal = {pos for pos, memory in memories.items() if memory.is_memory and has_substring(memory, needle)}
    if not literal:
        return chain(head, hits)
    ceiling = _NOT_LITERAL * min(hit.score for hit in head if hit.pos in literal)
    others = (
        hit._replace(score=min(hit.score, ceiling)) for hit in chain(head, hits) if hit.pos not in literal
    )
    return chain((hit for hit in head if hit.pos in literal), others)
