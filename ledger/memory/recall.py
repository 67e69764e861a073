"""Answer a query by ranked search, or else by substring, returning each text once."""

from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate, chain, islice, pairwise

from ledger.errors import InputError, argument, sentences
from ledger.memory.listing import Render
from ledger.memory.paging import Page, Window, add_paging, is_listed, json_size, take_page, truncate_to_fit
from ledger.memory.projects import check_project, list_projects, suggest_merge
from ledger.memory.render import render_entry
from ledger.memory.replies import Answer, Entry, RecallReply
from ledger.memory.validation import check_text
from ledger.proof.keyed import read_key
from ledger.proof.record import MAX_CONTENT_BYTES
from ledger.proof.text import quoted
from ledger.search import fulltext, queries
from ledger.search.corpus import Corpus
from ledger.search.filters import Filters
from ledger.search.passage import find_passage
from ledger.search.queries import Candidate
from ledger.search.ranking import Hit, Search, names_id
from ledger.search.retrieve import has_substring, retrieve
from ledger.search.view import View
from ledger.store.index.fitness import MemoryState
from ledger.store.index.projects import read_places
from ledger.store.index.schema import text_key
from ledger.store.index.snapshot import Snapshot
from ledger.store.snapshot import VerifiedRecord

_MAX_ECHOED = 10_000
_CUT = "The query is long, so only its most telling words were searched."
_PROJECTS = 8
_SCANNED = 200
"""So many keyed values are quicker to read than the index's words."""
_COUNTED = 5
"""How many of the first results count as accessed."""
_BY_WORDS, _BY_SUBSTRING = 0, 1
_NAMED_HITS = 100
"""How many of the latest hits a cursor names. It only counts the earlier ones, so that it stays short."""


def recall(
    view: View, search: Search, window: Window, min_score: float, passage_chars: int | None
) -> Answer[RecallReply]:
    query, filters = search.query, search.filters.resolve(*view.spaces)
    search = search._replace(filters=filters)
    if len(check_text("query", query)) > MAX_CONTENT_BYTES:
        raise InputError(
            argument("query") + " is past the limit of 1 MiB. Give only its keywords.", code="limit_exceeded"
        )
    if not 0 <= min_score <= 1:
        raise InputError(
            argument("minScore") + " must lie between 0 and 1. Leave it out, or try 0.1 to drop weak matches."
        )
    echoed = truncate_to_fit(query, _MAX_ECHOED)
    if window.chars:
        window = window._replace(chars=window.chars - json_size(echoed))
    page, notes = _search(view, search, window, min_score, passage_chars)
    reply: RecallReply = {
        "status": "found" if page.entries else "not_found",
        "query": echoed,
        "count": len(page.entries),
        "totalEntries": _count_searched(view, filters.prefix),
        "entries": page.entries,
    }
    if (
        not page.entries
        and filters.active_only
        and filters.prefix is None
        and not window.cursor
        and any(map(queries.has_inactive, view.spaces))
    ):
        everything = search._replace(filters=filters._replace(active_only=False))
        if hidden := _search(view, everything, Window(window.limit), min_score, None)[0].entries:
            reply["archivedMatches"] = len(hidden)
            notes.append(
                "Only archived, superseded or expired memories match. Pass includeArchived to see them."
            )
    if not page.entries and filters.project and (note := _check_project(view, filters)):
        notes.append(note)
    elif (
        not page.entries and filters.prefix is None and (hint := suggest_merge(view.personal, search.project))
    ):
        notes.append(hint)
    if notes:
        reply["note"] = sentences(*notes)
    is_counted = not window.cursor and filters.prefix is None
    return add_paging(view, page, reply)._replace(used=page.memories[:_COUNTED] if is_counted else [])


def _count_searched(view: View, prefix: str | None) -> int:
    if prefix is None:
        return sum(Corpus(space.index).size for space in view.spaces)
    return view.count(Filters(active_only=True, prefix=prefix))


def _check_project(view: View, filters: Filters) -> str | None:
    """Return a note if no memory has this project, so that a misspelling does not look like an empty store."""
    if any(place.key in (filters.in_project or ()) for space in view.spaces for place in read_places(space)):
        return None
    try:
        check_project(view.personal, filters.project)
    except InputError as error:
        return error.message
    largest = list_projects(view.personal, None)["projects"][:_PROJECTS]
    known = ", ".join(quoted(name, 200) for name in sorted(project["name"] for project in largest))
    advice = f"Use one of {known}, or leave it out." if known else "Leave it out."
    return f"No memory has the project {quoted(filters.project or '')}. {advice}"


def _search(
    view: View, search: Search, window: Window, min_score: float, passage_chars: int | None
) -> tuple[Page[Entry], list[str]]:
    mode, *done = read_cursor(window.cursor)
    needle, filters = search.query.strip(), search.filters
    page: Page[Entry] = Page()
    notes = []

    def render(view: View, memory: VerifiedRecord, state: MemoryState | None) -> Entry:
        entry = render_entry(view, memory, state)
        if passage_chars is not None and len(entry["content"]) > passage_chars:
            entry["content"], entry["truncated"] = find_passage(entry["content"], needle, passage_chars), True
        return entry

    def is_wanted(memory: VerifiedRecord) -> bool:
        return is_listed(view, filters, memory, is_named=names_id(needle, memory.data["id"]))

    if needle and mode == _BY_WORDS:
        ranking = retrieve(view, search, min_score)
        if ranking.cut:
            notes.append(_CUT)
        page = take_hits(view, ranking.hits, (mode, *done), window, is_wanted, render)
        if page.entries or done != [0]:
            return page, notes

    def matches(memory: VerifiedRecord) -> bool:
        return has_substring(memory, needle) and is_listed(view, filters, memory)

    score = min(len(needle) / 20, 0.5) if needle else 1  # a short string occurs by chance
    if score < min_score:
        return page, notes
    newest = (Hit(pos, score) for pos in find_by_substring(view, filters, needle))
    fallback = take_hits(view, newest, (_BY_SUBSTRING, *done), window, matches, render)
    fallback.withheld = list(dict.fromkeys(page.withheld + fallback.withheld))
    return fallback, notes


def find_by_substring(view: View, filters: Filters, needle: str) -> Iterator[int]:
    """Yield at least the memories that contain the needle, newest first."""

    def find_candidates(space: Snapshot) -> Iterable[int] | None:
        if not needle or (filters.prefix and queries.count(space, filters) <= _SCANNED):
            return None
        found = fulltext.find_substring(space.index, needle)
        # The index lacks the words of what looked like a secret.
        return None if found is None else {*found, *queries.list_suspected(space)}

    return (pos for pos, _ in view.in_order(filters, among=find_candidates))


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
    if places:
        end = places[len(places) // 2]
    elif named:
        end = 0
    else:
        end = counted
    earlier = [hit.pos for hit in head[:end] if hit.pos not in known][:counted]
    known.update(earlier)
    return [*earlier, *named], (hit for hit in chain(head, hits) if hit.pos not in known)


def take_hits(
    view: View,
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
    done, rest = _resume(hits, counted, [pos for pos in accumulate(steps) if view.has_space_for(pos)])
    seen = {queries.text_key_at(*view.resolve(pos)) for pos in done} if once else set()
    reached: dict[int, Hit] = {}

    def iter_candidates() -> Iterator[Candidate]:
        for used, hit in enumerate(rest, 1):
            reached[hit.pos] = hit
            yield hit.pos, (used,)

    def is_new(memory: VerifiedRecord) -> bool:
        if read_key(memory.data):
            return matches(memory)
        text = text_key(memory.data["contentHash"])
        if (once and text in seen) or not matches(memory):
            return False
        seen.add(text)
        return True

    def render_with_score(view: View, memory: VerifiedRecord, state: MemoryState | None) -> Entry:
        entry = render(view, memory, state)
        entry["score"] = round(reached[view.locate(memory)].score, 2)
        return entry

    page = take_page(view, iter_candidates(), window, is_new, render_with_score)
    if page.cursor:
        done += islice(reached, page.cursor[0])
        named = done[-_NAMED_HITS:]
        page.cursor = mode, len(done) - len(named), *(b - a for a, b in pairwise([0, *named]))
    return page
