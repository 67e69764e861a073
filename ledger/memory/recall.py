"""Answers a query: by its words, else by a substring, and with each text once."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING

from ledger.errors import InputError
from ledger.format.text import quoted
from ledger.index import queries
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
        raise InputError(
            f"`query` is past the limit of {MAX_QUERY:,} characters. Ask with its key words.",
            code="limit_exceeded",
        )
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
    if not page.entries and filters.project and (note := _unknown_project(snapshot, filters.project)):
        reply["note"] = note
    return add_paging(snapshot, page, reply), page.memories


def _unknown_project(snapshot: Snapshot, project: str) -> str | None:
    """Or a misspelt project would look like an empty memory."""
    found = snapshot.verify(queries.latest_by_project(snapshot, project, _PROJECTS))
    names = {name for memory in found.values() if memory.is_memory and (name := memory.data.get("project"))}
    if project in names:
        return None
    others = (
        f"Use one of {', '.join(quoted(name, 200) for name in sorted(names))}, or leave" if names else "Leave"
    )
    return f"No memory has the project {quoted(project)}. {others} it out."


def _search(
    snapshot: Snapshot,
    query: str,
    filters: Filters,
    window: Window,
    project: str | None,
    embedder: "Embedder | None",
) -> Page[Entry]:
    way, done = queries.parse_cursor(window.cursor, 2) or (_BY_WORDS, 0)
    done, needle = max(done, 0), query.strip()
    if needle and way == _BY_WORDS:
        count = done + (window.limit if 0 <= window.limit < 1000 else 1000) + 5
        ranked = _ranked(
            lambda n: rank(snapshot, query, filters, project=project, count=n, embedder=embedder), count
        )
        page = _once_each(
            snapshot, ranked, (_BY_WORDS, done), window, lambda memory: filters.matches(memory.data)
        )
        if page.entries or done:
            return page
    else:
        page = Page()

    def matches(memory: VerifiedRecord) -> bool:
        texts = (memory.data["content"], *memory.data["tags"])
        return filters.matches(memory.data) and any(needle.lower() in text.lower() for text in texts)

    among = snapshot.find_substring(needle) if needle else None
    newest = (pos for pos, _ in queries.in_order(snapshot, filters, among=among))
    fallback = _once_each(snapshot, newest, (_BY_SUBSTRING, done), window, matches)
    fallback.withheld = list(dict.fromkeys(page.withheld + fallback.withheld))
    return fallback


def _ranked(best: Callable[[int], list[int]], count: int) -> Iterator[int]:
    """Asks for more only if repeats, or records that fail, have used up the first few."""
    given: set[int] = set()
    while True:
        positions = best(count)
        yield from (pos for pos in positions if pos not in given)
        if len(positions) < count:
            return
        given.update(positions)
        count *= 8


def _once_each(
    snapshot: Snapshot,
    positions: Iterator[int],
    cursor: tuple[int, int],
    window: Window,
    matches: Callable[[VerifiedRecord], bool],
) -> Page[Entry]:
    """Skips what earlier pages had. A cursor is the way of searching and the number of candidates used up."""
    way, done = cursor
    seen = queries.text_keys(snapshot, islice(positions, done)) if done else set()

    def is_new(memory: VerifiedRecord) -> bool:
        text = text_key(memory.data["contentHash"])
        if text in seen or not matches(memory):
            return False
        seen.add(text)
        return True

    candidates: Iterator[Candidate] = ((pos, (way, used)) for used, pos in enumerate(positions, done + 1))
    return take_page(snapshot, candidates, window, is_new, render_entry)
