"""Answer a query by ranked search, or else by substring, returning each text once."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING

from ledger.errors import InputError
from ledger.format.text import quoted
from ledger.index import fulltext, queries
from ledger.index.filters import Filters
from ledger.index.queries import Candidate
from ledger.index.schema import text_key
from ledger.memory.paging import Page, Window, add_paging, json_size, take_page
from ledger.memory.render import render_entry
from ledger.memory.replies import Entry, RecallReply
from ledger.memory.validation import check_text
from ledger.search.ranking import rank
from ledger.store.snapshot import Snapshot, VerifiedRecord

if TYPE_CHECKING:
    from ledger.search.semantic import Embedder

MAX_QUERY = 10_000
_PROJECTS = 8
_BY_WORDS, _BY_SUBSTRING = 0, 1


def recall(
    snapshot: Snapshot,
    query: str,
    filters: Filters,
    window: Window,
    project: str | None,
    embedder: "Embedder | None",
) -> tuple[RecallReply, list[VerifiedRecord]]:
    if json_size(check_text("query", query)) > MAX_QUERY:
        message = f"`query` is past the limit of {MAX_QUERY:,} characters. Pass only its keywords."
        raise InputError(message, code="limit_exceeded")
    if window.chars:
        window = window._replace(chars=window.chars - json_size(query))
    page = _search(snapshot, query, filters, window, project, embedder)
    reply: RecallReply = {
        "status": "found" if page.entries else "not_found",
        "query": query,
        "count": len(page.entries),
        "totalEntries": queries.total_memories(snapshot),
        "entries": page.entries,
    }
    if not page.entries and filters.active_only and not window.cursor and queries.has_inactive(snapshot):
        everything = replace(filters, active_only=False)
        if hidden := _search(snapshot, query, everything, Window(window.limit), project, embedder).entries:
            reply["archivedMatches"] = len(hidden)
            reply["note"] = "Only archived or superseded memories match. Pass includeArchived to see them."
    if not page.entries and filters.project and (note := _check_project(snapshot, filters.project)):
        reply["note"] = note
    return add_paging(snapshot, page, reply), page.memories


def _check_project(snapshot: Snapshot, project: str) -> str | None:
    """Return a note if no memory has this project, so that a misspelling does not look like an empty store."""
    found = snapshot.verify(queries.latest_by_project(snapshot, project, _PROJECTS))
    names = {name for memory in found.values() if memory.is_memory and (name := memory.data.get("project"))}
    if project in names:
        return None
    known = ", ".join(quoted(name, 200) for name in sorted(names))
    advice = f"Use one of {known}, or leave it out." if names else "Leave it out."
    return f"No memory has the project {quoted(project)}. {advice}"


def _search(
    snapshot: Snapshot,
    query: str,
    filters: Filters,
    window: Window,
    project: str | None,
    embedder: "Embedder | None",
) -> Page[Entry]:
    mode, done = queries.parse_cursor(window.cursor, 2) or (_BY_WORDS, 0)
    done, needle, withheld = max(done, 0), query.strip(), []
    if needle and mode == _BY_WORDS:
        count = done + (window.limit if 0 <= window.limit < 1000 else 1000) + 5
        best = partial(rank, snapshot, query, filters, project=project, embedder=embedder)
        ranked = _iter_ranked(best, count)
        page = _take_distinct(snapshot, ranked, (mode, done), window, lambda m: filters.matches(m.data))
        if page.entries or done:
            return page
        withheld = page.withheld

    def matches(memory: VerifiedRecord) -> bool:
        texts = (memory.data["content"], *memory.data["tags"])
        return filters.matches(memory.data) and any(needle.lower() in text.lower() for text in texts)

    among = fulltext.find_substring(snapshot.index, needle) if needle else None
    newest = (pos for pos, _ in queries.in_order(snapshot, filters, among=among))
    fallback = _take_distinct(snapshot, newest, (_BY_SUBSTRING, done), window, matches)
    fallback.withheld = list(dict.fromkeys(withheld + fallback.withheld))
    return fallback


def _iter_ranked(best: Callable[..., list[int]], count: int) -> Iterator[int]:
    """Yield ranked positions, asking for more only if duplicates or failed records have used up the first."""
    seen: set[int] = set()
    while True:
        positions = best(count=count)
        yield from (pos for pos in positions if pos not in seen)
        if len(positions) < count:
            return
        seen.update(positions)
        count *= 8


def _take_distinct(
    snapshot: Snapshot,
    positions: Iterator[int],
    cursor: tuple[int, int],
    window: Window,
    matches: Callable[[VerifiedRecord], bool],
) -> Page[Entry]:
    """Take a page of texts that earlier pages lacked. A cursor is the search mode and the candidates consumed."""
    mode, done = cursor
    seen = queries.text_keys(snapshot, islice(positions, done)) if done else set()

    def is_new(memory: VerifiedRecord) -> bool:
        text = text_key(memory.data["contentHash"])
        if text in seen or not matches(memory):
            return False
        seen.add(text)
        return True

    candidates: Iterator[Candidate] = ((pos, (mode, used)) for used, pos in enumerate(positions, done + 1))
    return take_page(snapshot, candidates, window, is_new, render_entry)
