"""Tell the memories that say one thing again from those that update it, so that it comes unasked only once."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from ledger.search.everyday import is_everyday
from ledger.search.filters import Filters
from ledger.search.lookalikes import Lookalike, find_lookalikes
from ledger.search.ranking import Hit, Search
from ledger.search.signals import list_matched, list_words
from ledger.search.style import ANNOUNCES_CHANGE
from ledger.search.tokenizer import index_terms, stem
from ledger.search.view import View
from ledger.store.snapshot import VerifiedRecord
from ledger.system.progress import batched

_WELL_ALIKE, _SHARE_OF_BEST = 0.15, 0.05
_BATCH = 10


class _Said(NamedTuple):
    at: str
    pos: int
    topics: set[str]


def find_repeats(view: View, best: Hit, hits: Iterable[Hit], query: str) -> set[int]:
    """Return the hits that are like the best one, and have no topic that the later of those lack.

    So each of a series, such as one note for each service, stays.
    """
    said: set[str] = set()
    repeats: set[int] = set()
    for _, pos, topics in sorted(_find_like_best(view, best, hits, query), reverse=True):
        if topics <= said and pos != best.pos:
            repeats.add(pos)
        said |= topics
    return repeats


def _find_like_best(view: View, best: Hit, hits: Iterable[Hit], query: str) -> Iterator[_Said]:
    """Yield the hits that have most of the best one's topics, and no word of the query that it lacks.

    They rank close together, so the search ends at a batch that has none. A number counts only if the query has it.
    """
    asked = _list_asked(query)

    def read(some: Sequence[Hit]) -> Iterator[_Said]:
        for pos, memory in view.verify(hit.pos for hit in some).items():
            topics = {word for word in _list_topics(memory) if word in asked or not word.isdecimal()}
            yield _Said(memory.data["createdAt"], pos, topics)

    own = {word for each in read([best]) for word in each.topics}
    for batch in batched(hits, limit=_BATCH):
        alike = [each for each in read(batch) if _has_most(each.topics, own) and own >= each.topics & asked]
        if not alike:
            return
        yield from alike


def _list_topics(memory: VerifiedRecord) -> set[str]:
    return {stem(word) for word in list_words(memory) if not is_everyday(word)}


def _has_most(topics: set[str], wanted: set[str]) -> bool:
    return 2 * len(topics & wanted) > len(wanted)


def _list_asked(query: str) -> set[str]:
    return {stem(word) for word in index_terms(query)[1]}


def drop_rewordings(
    view: View, search: Search, hits: Sequence[Hit], memories: Mapping[int, VerifiedRecord]
) -> Iterator[Hit]:
    """Yield the hits, but for the weak and those that look like a better one.

    A single later look-alike stays, as it may be an update. One that shows a change stays even if it is weak.
    """

    @cache
    def find_alike(pos: int) -> list[Lookalike]:
        return find_lookalikes(view, memories[pos], search.embedder, Filters())

    dropped: set[int] = set()
    spared: set[int] = set()
    updates: set[int] = set()
    texts: set[str] = set()
    for hit in hits:
        text = memories[hit.pos].data["contentHash"]
        is_needless = hit.pos in dropped - spared or hit.score < _SHARE_OF_BEST * hits[0].score
        if text in texts or (is_needless and hit.pos not in updates):
            continue
        texts.add(text)
        yield hit
        if hit.candidate is None or hit is hits[-1]:
            continue
        alike = find_alike(hit.pos)
        # A later one that announces a change, or changes a number, is no rewording, however often the old was said.
        renumbered = _find_renumbered(hit, alike, memories)
        updates.update(
            row.pos
            for row in (each.row for each in alike)
            if row.at > hit.candidate.row.at and (row.style & ANNOUNCES_CHANGE or row.pos in renumbered)
        )
        near = {hit.pos, *(each.row.pos for each in alike)}
        if hit.pos in (singled_out := _find_singled_out([each for each in hits if each.pos in near])):
            spared |= singled_out
        if sum(each.chance >= _WELL_ALIKE for each in alike) > 1:
            # One thing was said again and again, and not every two wordings are alike.
            for pos in [each.row.pos for each in alike if each.row.pos in memories]:
                near.update(each.row.pos for each in find_alike(pos) if each.chance >= _WELL_ALIKE)
            dropped |= near
            group = [each for each in hits if each.pos in near]
            updates |= _find_reworded_update(hit, group, memories, search.query)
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


def _find_reworded_update(
    hit: Hit, group: Sequence[Hit], memories: Mapping[int, VerifiedRecord], query: str
) -> set[int]:
    """Return a group's latest, if the wordings part at some time after the hit, as when one name replaces another.

    Then several earlier ones all have a topic that no later one has, or several later ones one that no earlier has.
    The query's own words are not its answer, so they do not count.
    """
    dates = {each.pos: each.candidate.row.at for each in group if each.candidate}
    in_order = sorted(dates, key=lambda pos: (dates[pos], pos))
    asked, own = _list_asked(query), _list_topics(memories[hit.pos])
    topics = [_list_topics(memories[pos]) for pos in in_order]
    for split in range(in_order.index(hit.pos) + 1, len(in_order)):
        earlier = [each - asked for each in topics[:split] if _has_most(each, own)]
        later = [each - asked for each in topics[split:]]
        says_more = bool(later[-1].difference(*earlier))
        if says_more and (_agree_apart(earlier, later) or _agree_apart(later, earlier)):
            return {in_order[-1]}
    return set()


def _agree_apart(some: Sequence[set[str]], others: Sequence[set[str]]) -> bool:
    return len(some) > 1 and bool(set.intersection(*some).difference(*others))


def _find_singled_out(hits: Sequence[Hit]) -> set[int]:
    """Return the hits that alone have a topic of the query, as when it names two hosts that have a note each."""
    having: defaultdict[str, list[int]] = defaultdict(list)
    for hit in hits:
        if hit.candidate:
            for word in list_matched(hit.candidate):
                having[word].append(hit.pos)
    return {found[0] for word, found in having.items() if len(found) == 1 and not is_everyday(word)}
