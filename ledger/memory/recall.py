"""Answer a query by ranked search, or else by substring, returning each text once."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import accumulate, chain, islice, pairwise

from ledger.errors import InputError, sentences
from ledger.format.record import MAX_CONTENT_BYTES
from ledger.format.text import quoted
from ledger.index import fulltext, queries
from ledger.index.filters import Filters
from ledger.index.fitness import MemoryState
from ledger.index.projects import read_places
from ledger.index.queries import Candidate
from ledger.index.schema import text_key
from ledger.memory.listing import Render
from ledger.memory.paging import Page, Window, add_paging, is_listed, json_size, take_page, truncate_to_fit
from ledger.memory.projects import check_project, suggest_merge
from ledger.memory.render import render_entry
from ledger.memory.replies import Entry, RecallReply
from ledger.memory.validation import check_text
from ledger.search.passage import find_passage
from ledger.search.ranking import LARGEST_POOL, Hit, Search, rank
from ledger.store.snapshot import SPACE_SHIFT, Snapshot, VerifiedRecord

_MAX_ECHOED = 10_000
_CUT = "The query is long, so only its most telling words were searched."
_PROJECTS = 8
_LITERAL_WORDS, _NOT_LITERAL = 3, 0.9
_BY_WORDS, _BY_SUBSTRING = 0, 1
_NAMED_HITS = 100
"""How many of the latest hits a cursor names. It only counts the earlier ones, so that it stays short."""


def recall(
    snapshot: Snapshot, search: Search, window: Window, min_score: float, passage_chars: int | None
) -> tuple[RecallReply, list[VerifiedRecord]]:
    query, filters = search.query, search.filters.resolve(snapshot)
    search = search._replace(filters=filters)
    if len(check_text("query", query)) > MAX_CONTENT_BYTES:
        raise InputError("`query` is past the limit of 1 MiB. Pass only its keywords.", code="limit_exceeded")
    if not 0 <= min_score <= 1:
        raise InputError(
            "`minScore` must lie between 0 and 1. Leave it out, or try 0.4 to drop weak matches."
        )
    echoed = truncate_to_fit(query, _MAX_ECHOED)
    if window.chars:
        window = window._replace(chars=window.chars - json_size(echoed))
    page, notes = _search(snapshot, search, window, min_score, passage_chars)
    reply: RecallReply = {
        "status": "found" if page.entries else "not_found",
        "query": echoed,
        "count": len(page.entries),
        "totalEntries": sum(map(queries.total_memories, snapshot.spaces)),
        "entries": page.entries,
    }
    if (
        not page.entries
        and filters.active_only
        and not window.cursor
        and any(map(queries.has_inactive, snapshot.spaces))
    ):
        everything = search._replace(filters=filters._replace(active_only=False))
        if hidden := _search(snapshot, everything, Window(window.limit), min_score, None)[0].entries:
            reply["archivedMatches"] = len(hidden)
            notes.append("Only archived or superseded memories match. Pass includeArchived to see them.")
    if not page.entries and filters.project and (note := _check_project(snapshot, filters)):
        notes.append(note)
    elif not page.entries and (hint := suggest_merge(snapshot, search.project)):
        notes.append(hint)
    if notes:
        reply["note"] = sentences(*notes)
    return add_paging(snapshot, page, reply), page.memories


def _check_project(snapshot: Snapshot, filters: Filters) -> str | None:
    """Return a note if no memory has this project, so that a misspelling does not look like an empty store."""
    if any(
        place.key in (filters.in_project or ()) for space in snapshot.spaces for place in read_places(space)
    ):
        return None
    try:
        check_project(snapshot, filters.project)
    except InputError as error:
        return error.message
    places = read_places(snapshot)
    found = snapshot.verify_ungated(sorted(usage.last for usage in places.values())[-_PROJECTS:])
    known = ", ".join(
        quoted(name, 200) for name in sorted({memory.data["project"] for memory in found.values()})
    )
    advice = f"Use one of {known}, or leave it out." if known else "Leave it out."
    return f"No memory has the project {quoted(filters.project or '')}. {advice}"


def _search(
    snapshot: Snapshot, search: Search, window: Window, min_score: float, passage_chars: int | None
) -> tuple[Page[Entry], list[str]]:
    mode, *done = read_cursor(window.cursor)
    needle, filters = search.query.strip(), search.filters
    page: Page[Entry] = Page()
    notes = []

    def render(snapshot: Snapshot, memory: VerifiedRecord, state: MemoryState | None) -> Entry:
        entry = render_entry(snapshot, memory, state)
        if passage_chars is not None and len(entry["content"]) > passage_chars:
            entry["content"], entry["truncated"] = find_passage(entry["content"], needle, passage_chars), True
        return entry

    if needle and mode == _BY_WORDS:
        ranking = rank(snapshot, search, min_score)
        if ranking.cut:
            notes.append(_CUT)
        page = take_hits(
            snapshot,
            put_literal_first(snapshot, needle, ranking.hits),
            (mode, *done),
            window,
            partial(is_listed, snapshot, filters),
            render,
        )
        if page.entries or done != [0]:
            return page, notes

    def matches(memory: VerifiedRecord) -> bool:
        return has_substring(memory, needle) and is_listed(snapshot, filters, memory)

    score = min(len(needle) / 20, 0.5) if needle else 1  # a short string occurs by chance
    if score < min_score:
        return page, notes
    newest = (Hit(pos, score) for pos in find_by_substring(snapshot, filters, needle))
    fallback = take_hits(snapshot, newest, (_BY_SUBSTRING, *done), window, matches, render)
    fallback.withheld = list(dict.fromkeys(page.withheld + fallback.withheld))
    return fallback, notes


def put_literal_first(snapshot: Snapshot, needle: str, hits: Iterator[Hit]) -> Iterator[Hit]:
    """For a short query with symbols, which words ignore, put the memories that have it as typed before the others."""
    if len(needle.split()) > _LITERAL_WORDS or not re.search(r"[^\w\s]", needle.rstrip("?!.")):
        return hits
    head = list(islice(hits, LARGEST_POOL))
    memories = snapshot.verify_across(hit.pos for hit in head)
    literal = {pos for pos, memory in memories.items() if memory.is_memory and has_substring(memory, needle)}
    if not literal:
        return chain(head, hits)
    ceiling = _NOT_LITERAL * min(hit.score for hit in head if hit.pos in literal)
    others = (
        hit._replace(score=min(hit.score, ceiling)) for hit in chain(head, hits) if hit.pos not in literal
    )
    return chain((hit for hit in head if hit.pos in literal), others)


def find_by_substring(snapshot: Snapshot, filters: Filters, needle: str) -> Iterator[int]:
    """Yield at least the memories that contain the needle, newest first."""

    def find_candidates(space: Snapshot) -> Iterable[int] | None:
        found = fulltext.find_substring(space.index, needle) if needle else None
        # The index lacks the words of what looked like a secret.
        return None if found is None else {*found, *queries.list_suspected(space)}

    return (pos for pos, _ in queries.in_order(snapshot, filters, among=find_candidates))


def has_substring(memory: VerifiedRecord, needle: str) -> bool:
    return any(needle.lower() in text.lower() for text in (memory.data["content"], *memory.data["tags"]))


def read_cursor(cursor: str | None) -> tuple[int, ...]:
    """Parse a search's cursor: its mode, a number of hits, and the steps between the positions of the next ones."""
    parts = queries.parse_cursor(cursor, max((cursor or "").count(".") + 1, 2)) or (_BY_WORDS, 0)
    if parts[0] not in (_BY_WORDS, _BY_SUBSTRING) or parts[1] < 0 or len(parts) > 2 + _NAMED_HITS:
        raise queries.refuse_cursor()
    return parts


def _resume(hits: Iterator[Hit], counted: int, named: list[int]) -> tuple[list[int], Iterator[Hit]]:
    """Return the hits of earlier pages, and the rest. A count alone would skip one for each that has gone since."""
    known, head = set(named), list(islice(hits, counted + len(named)))
    places = [n for n, hit in enumerate(head) if hit.pos in known]
    # The counted hits lie before the named ones, of which a few may have moved.
    end = places[len(places) // 2] if places else 0 if named else counted
    earlier = [hit.pos for hit in head[:end] if hit.pos not in known][:counted]
    known.update(earlier)
    return [*earlier, *named], (hit for hit in chain(head, hits) if hit.pos not in known)


def take_hits(
    snapshot: Snapshot,
    hits: Iterator[Hit],
    cursor: tuple[int, ...],
    window: Window,
    matches: Callable[[VerifiedRecord], bool],
    render: Render,
    *,
    once: bool = True,
) -> Page[Entry]:
    """Take a page of the hits that earlier pages lacked. With `once`, each text comes only once."""
    mode, counted, *steps = cursor
    spaces = range(len(snapshot.spaces) << SPACE_SHIFT)
    done, rest = _resume(hits, counted, [pos for pos in accumulate(steps) if pos in spaces])
    seen = queries.text_keys(snapshot, done) if once else set()
    reached: dict[int, Hit] = {}

    def iter_candidates() -> Iterator[Candidate]:
        for used, hit in enumerate(rest, 1):
            reached[hit.pos] = hit
            yield hit.pos, (used,)

    def is_new(memory: VerifiedRecord) -> bool:
        text = text_key(memory.data["contentHash"])
        if (once and text in seen) or not matches(memory):
            return False
        seen.add(text)
        return True

    def locate(memory: VerifiedRecord) -> int:
        return snapshot.spaces.index(snapshot.find_space(memory.data["log"])) << SPACE_SHIFT | memory.pos

    def render_with_score(space: Snapshot, memory: VerifiedRecord, state: MemoryState | None) -> Entry:
        entry = render(space, memory, state)
        entry["score"] = round(reached[locate(memory)].score, 2)
        return entry

    page = take_page(snapshot, iter_candidates(), window, is_new, render_with_score)
    if page.cursor:
        done += islice(reached, page.cursor[0])
        named = done[-_NAMED_HITS:]
        page.cursor = mode, len(done) - len(named), *(b - a for a, b in pairwise([0, *named]))
    shown = {locate(memory): memory for memory in page.memories}
    for pos, entry in zip(shown, page.entries, strict=True):
        if (newer := reached[pos].newer) in shown:
            entry["newer"] = shown[newer].data["id"]
    return page
