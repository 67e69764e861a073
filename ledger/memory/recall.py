"""Answers a query: by its words, else by a substring, and with each text once."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING

from ledger.errors import InputError
from ledger.format.text import quoted
from ledger.index.filters import Filters
from ledger.index.schema import text_key
from ledger.memory.paging import (
    Candidate,
    Page,
    Window,
    add_paging,
    in_order,
    json_size,
    newest_first,
    take_page,
)
from ledger.memory.render import render_entry
from ledger.memory.replies import Entry, RecallReply
from ledger.memory.validation import check_text
from ledger.search.ranking import rank
from ledger.store.snapshot import Snapshot, VerifiedRecord
from ledger.store.tree import IN_LIST, in_list

if TYPE_CHECKING:
    pass

MAX_QUERY = 10_000
_PROJECTS = 8
_BY_WORDS, _BY_SUBSTRING = 0, 1


def total_memories(snapshot: Snapshot) -> int:
    counts = snapshot.db.execute("SELECT no, CAST(ifnull(memories, 0) AS INTEGER) FROM logs")
    return sum(count for no, count in counts if no in snapshot.logs)


def recall(
    snapshot: Snapshot,
    query: str,
    filters: Filters,
    window: Window,
    project: str | None,
    embedder: "Embedder | None",
) -> tuple[RecallReply, list[VerifiedRecord]]:
    if json_size(check_text("query", query)) > MAX_QUERY:
        raise InputError(f"`query` is past the limit of {MAX_QUERY:,} characters. Ask with its key words.")
    if window.chars:
        window = window._replace(chars=window.chars - json_size(query))
    page = _search(snapshot, query, filters, window, project, embedder)
    reply: RecallReply = {
        "status": "found" if page.entries else "not_found",
        "query": query,
        "count": len(page.entries),
        "totalEntries": total_memories(snapshot),
        "entries": page.entries,
    }
    put_away = "SELECT 1 FROM memories WHERE archived OR superseded_by NOT NULL LIMIT 1"
    if not page.entries and filters.active_only and not window.cursor and snapshot.db.execute(put_away).get:
        everything = replace(filters, active_only=False)
        if hidden := _search(snapshot, query, everything, Window(window.limit), project, embedder).entries:
            reply["archivedMatches"] = len(hidden)
            reply["note"] = "Only archived or superseded memories match. Pass includeArchived to see them."
    if not page.entries and filters.project and (note := _unknown_project(snapshot, filters.project)):
        reply["note"] = note
    return add_paging(snapshot, page, reply), page.memories


def _unknown_project(snapshot: Snapshot, project: str) -> str | None:
    """Or a misspelt project would look like an empty memory."""
    latest = snapshot.db.execute(
        "SELECT max(pos), project = ? FROM memories WHERE project NOT NULL GROUP BY project"
        f" ORDER BY 2 DESC, 1 DESC LIMIT {_PROJECTS}",
        (project,),
    )
    found = snapshot.verify(pos for pos, _ in latest)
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
    way, done = window.after(2) or (_BY_WORDS, 0)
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

    fallback = _once_each(
        snapshot, _containing(snapshot, needle, filters), (_BY_SUBSTRING, done), window, matches
    )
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


def _containing(snapshot: Snapshot, needle: str, filters: Filters) -> Iterator[int]:
    """Newest first. The quick test on the raw record also matches its hashes, so a second one follows."""
    condition, values = "1", []
    if needle:
        escaped = json.dumps(needle[:200], ensure_ascii=False)[1:-1]
        like = f"LIKE ?{len(filters.sql()[1]) + 1} ESCAPE '!'"
        condition = (
            f"m.pos IN (SELECT pos FROM entries WHERE record {like} AND"
            f" iif(json_valid(record), (record -> 'content') || (record -> 'tags') {like}, 1))"
        )
        values = ["%" + re.sub("[%_!]", r"!\g<0>", escaped) + "%"]
    return (
        pos for pos, _ in in_order(snapshot, filters, Window(-1), newest_first(snapshot), condition, values)
    )


def _once_each(
    snapshot: Snapshot,
    positions: Iterator[int],
    cursor: tuple[int, int],
    window: Window,
    matches: Callable[[VerifiedRecord], bool],
) -> Page[Entry]:
    """Skips what earlier pages had. A cursor is the way of searching and the number of candidates used up."""
    way, done = cursor
    earlier = in_list(islice(positions, done))
    seen = (
        {text for (text,) in snapshot.db.execute(f"SELECT text FROM memories WHERE pos {IN_LIST}", earlier)}
        if done
        else set()
    )

    def is_new(memory: VerifiedRecord) -> bool:
        text = text_key(memory.data["contentHash"])
        if text in seen or not matches(memory):
            return False
        seen.add(text)
        return True

    candidates: Iterator[Candidate] = ((pos, (way, used)) for used, pos in enumerate(positions, done + 1))
    return take_page(snapshot, candidates, window, is_new, render_entry)
