"""Self-correction: mistakes are logged as memories, and the ones worth a rule become antipatterns."""

import re
from collections import Counter, defaultdict
from datetime import date
from functools import partial

from ledger.errors import InputError
from ledger.memory import ids, paging, validation
from ledger.memory.listing import list_page
from ledger.memory.paging import Page, Window
from ledger.memory.recall import read_cursor, take_hits
from ledger.memory.relations import find_derivations
from ledger.memory.render import CORRECTION_PARTS, render_entry
from ledger.memory.replies import (
    Answer,
    CorrectionStatsReply,
    Entry,
    ListReply,
    RepeatedMistake,
)
from ledger.proof.record import Json
from ledger.proof.text import quoted
from ledger.search.antipatterns import rank_antipatterns
from ledger.search.filters import Filters
from ledger.search.ranking import Search
from ledger.search.view import View
from ledger.store.index.fitness import MemoryState
from ledger.store.snapshot import VerifiedRecord

_TOP = 20
_WEEKS = 104


def build_correction(mistake: str, correction: str, lesson: str | None) -> tuple[str, Json]:
    """Return a correction's text, which recall searches, and its parts."""
    details = {
        "mistake": validation.check_content(mistake, "mistake"),
        "correction": validation.check_content(correction, "correction"),
    }
    if lesson and validation.check_text("lesson", lesson).strip():
        details["lesson"] = lesson
    return "\n".join(f"{part.capitalize()}: {text}" for part, text in details.items()), details


def read_parts(memory: VerifiedRecord) -> dict[str, str]:
    details = memory.data.get("details", {})
    return {part: details[part] for part in CORRECTION_PARTS if isinstance(details.get(part), str)}


def word_as_rule(correction: VerifiedRecord) -> str:
    """Return the text of the antipattern that a correction makes."""
    if correction.data["type"] != "correction":
        advice = "Pass an id from get_corrections, or `content`."
        raise InputError(f"{quoted(correction.data['id'])} is not a correction. {advice}")
    labels = {"mistake": "Avoid", "correction": "Instead", "lesson": "Lesson"}
    lines = [f"{labels[part]}: {words}" for part, words in read_parts(correction).items()]
    return "\n".join(lines) or str(correction.data["content"])


def check_antipatterns(view: View, search: Search, window: Window) -> Answer[ListReply]:
    validation.check_text("task", search.query)
    filters = Filters(type="antipattern", active_only=True)
    hits = rank_antipatterns(view, search._replace(filters=filters))
    matches = partial(paging.is_listed, view, filters)
    page = take_hits(view, hits, read_cursor(window.cursor), window, matches, render_entry)
    return paging.list_reply(view, page)._replace(used=page.memories)


def _read_corrections(view: View, failed: list[int]) -> list[VerifiedRecord]:
    found = paging.verify_candidates(view, view.in_order(Filters(type="correction")), failed)
    return [memory for memory, _, _ in found]


def get_corrections(view: View, category: str | None, window: Window) -> Answer[ListReply]:
    def with_parts(view: View, memory: VerifiedRecord, state: MemoryState | None) -> Entry:
        return {**render_entry(view, memory, state), **read_parts(memory)}  # type: ignore[typeddict-item]

    filters = validation.filters(type="correction", category=category)
    return list_page(view, filters, window, "recent", with_parts)


def correction_stats(view: View) -> Answer[CorrectionStatsReply]:
    page: Page[Entry] = Page()
    corrections = _read_corrections(view, page.withheld)
    categories = Counter(memory.data.get("category", "uncategorized") for memory in corrections)
    weeks = Counter(
        "{}-W{:02}".format(*date.fromisoformat(m.data["createdAt"][:10]).isocalendar()) for m in corrections
    )
    converted = sum(bool(find_derivations(view.home(memory), memory)) for memory in corrections)
    repeated = _find_repeated(view, corrections, page.memories)
    reply: CorrectionStatsReply = {
        "status": "ok",
        "total": len(corrections),
        "byCategory": dict(categories.most_common(2 * _TOP)),
        "byWeek": dict(sorted(weeks.items())[-_WEEKS:]),
        "repeated": repeated[:_TOP],
        "antipatterns": converted,
        "antipatternShare": round(converted / len(corrections), 4) if corrections else 0.0,
    }
    page.truncated = len(categories) > 2 * _TOP or len(weeks) > _WEEKS or len(repeated) > _TOP
    return paging.add_paging(view, page, reply)


def _find_repeated(
    view: View, corrections: list[VerifiedRecord], quoted_from: list[VerifiedRecord]
) -> list[RepeatedMistake]:
    """Group the mistakes that have the same words, ignoring case, order and punctuation.

    Add the memories whose text this shows to `quoted_from`.
    """
    groups = defaultdict(list)
    for memory in corrections:
        mistake = read_parts(memory).get("mistake") or str(memory.data["content"])
        groups[frozenset(re.findall(r"\w+", mistake.casefold())) or mistake].append((mistake, memory))
    repeated: list[RepeatedMistake] = []
    for group in sorted((group for group in groups.values() if len(group) > 1), key=len, reverse=True):
        text = group[0][0]
        shown = text if paging.json_size(text) <= 300 else f"{paging.truncate_to_fit(text, 300)}..."
        names = [ids.short_id(view.home(memory), memory) for _, memory in group[:10]]
        if len(repeated) < _TOP:
            quoted_from.append(group[0][1])
        repeated.append({"mistake": shown, "count": len(group), "ids": names})
    return repeated
