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
from ledger.index.schema import text_mark
from ledger.memory.paging import Candidate, Page, Window, in_order, newest_first, paged, size, take_page
from ledger.memory.render import entry
from ledger.memory.replies import Entry, RecallReply
from ledger.memory.validation import unicode_text
from ledger.search.ranking import rank
from ledger.store.snapshot import Checked, View
from ledger.store.tree import IN_LIST, in_list

if TYPE_CHECKING:
    from ledger.search.semantic import Meaning

MAX_QUERY = 10_000
_PROJECTS = 8
_BY_WORDS, _BY_SUBSTRING = 0, 1


def total_memories(view: View) -> int:
    counts = view.db.execute("SELECT no, CAST(ifnull(memories, 0) AS INTEGER) FROM logs")
    return sum(count for no, count in counts if no in view.logs)


def recall(
    view: View, query: str, filters: Filters, window: Window, project: str | None, meaning: "Meaning | None"
) -> tuple[RecallReply, list[Checked]]:
    if size(unicode_text("query", query)) > MAX_QUERY:
        raise InputError(f"`query` is past the limit of {MAX_QUERY:,} characters. Ask with its key words.")
    if window.chars:
        window = window._replace(chars=window.chars - size(query))
    page = _search(view, query, filters, window, project, meaning)
    reply: RecallReply = {
        "status": "found" if page.entries else "not_found",
        "query": query,
        "count": len(page.entries),
        "totalEntries": total_memories(view),
        "entries": page.entries,
    }
    put_away = "SELECT 1 FROM memories WHERE archived OR superseded_by NOT NULL LIMIT 1"
    if not page.entries and filters.active_only and not window.cursor and view.db.execute(put_away).get:
        everything = replace(filters, active_only=False)
        if hidden := _search(view, query, everything, Window(window.limit), project, meaning).entries:
            reply["archivedMatches"] = len(hidden)
            reply["note"] = "Only archived or superseded memories match. Pass includeArchived to see them."
    if not page.entries and filters.project and (note := _unknown_project(view, filters.project)):
        reply["note"] = note
    return paged(view, page, reply), page.memories


def _unknown_project(view: View, project: str) -> str | None:
    """Or a misspelt project would look like an empty memory."""
    latest = view.db.execute(
        "SELECT max(pos), project = ? FROM memories WHERE project NOT NULL GROUP BY project"
        f" ORDER BY 2 DESC, 1 DESC LIMIT {_PROJECTS}",
        (project,),
    )
    found = view.check(pos for pos, _ in latest)
    names = {name for memory in found.values() if memory.is_memory and (name := memory.data.get("project"))}
    if project in names:
        return None
    others = (
        f"Use one of {', '.join(quoted(name, 200) for name in sorted(names))}, or leave" if names else "Leave"
    )
    return f"No memory has the project {quoted(project)}. {others} it out."


def _search(
    view: View, query: str, filters: Filters, window: Window, project: str | None, meaning: "Meaning | None"
) -> Page[Entry]:
    way, done = window.after(2) or (_BY_WORDS, 0)
    done, needle = max(done, 0), query.strip()
    if needle and way == _BY_WORDS:
        count = done + (window.limit if 0 <= window.limit < 1000 else 1000) + 5
        ranked = _ranked(
            lambda n: rank(view, query, filters, project=project, count=n, meaning=meaning), count
        )
        page = _once_each(view, ranked, (_BY_WORDS, done), window, lambda memory: filters.admits(memory.data))
        if page.entries or done:
            return page
    else:
        page = Page()

    def admits(memory: Checked) -> bool:
        texts = (memory.data["content"], *memory.data["tags"])
        return filters.admits(memory.data) and any(needle.lower() in text.lower() for text in texts)

    fallback = _once_each(view, _containing(view, needle, filters), (_BY_SUBSTRING, done), window, admits)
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


def _containing(view: View, needle: str, filters: Filters) -> Iterator[int]:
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
    return (pos for pos, _ in in_order(view, filters, Window(-1), newest_first(view), condition, values))


def _once_each(
    view: View,
    positions: Iterator[int],
    cursor: tuple[int, int],
    window: Window,
    admits: Callable[[Checked], bool],
) -> Page[Entry]:
    """Skips what earlier pages had. A cursor is the way of searching and the number of candidates used up."""
    way, done = cursor
    earlier = in_list(islice(positions, done))
    seen = (
        {text for (text,) in view.db.execute(f"SELECT text FROM memories WHERE pos {IN_LIST}", earlier)}
        if done
        else set()
    )

    def is_new(memory: Checked) -> bool:
        text = text_mark(memory.data["contentHash"])
        if text in seen or not admits(memory):
            return False
        seen.add(text)
        return True

    candidates: Iterator[Candidate] = ((pos, (way, used)) for used, pos in enumerate(positions, done + 1))
    return take_page(view, candidates, window, is_new, entry)
