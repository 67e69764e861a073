"""Self-correction: mistakes are logged as memories, and the ones worth a rule become antipatterns."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import date

from ledger.errors import InputError
from ledger.format.record import Json
from ledger.format.text import quoted
from ledger.index.filters import Filters
from ledger.index.fitness import Effect, MemoryState
from ledger.index.queries import in_order, parse_cursor
from ledger.memory import ids, validation, write
from ledger.memory.listing import list_page
from ledger.memory.paging import (
    Page,
    Window,
    add_paging,
    json_size,
    list_reply,
    take_page,
    truncate_to_fit,
    verify_candidates,
)
from ledger.memory.relations import DERIVED_FROM, link
from ledger.memory.render import find_relations, render_entry
from ledger.memory.replies import CorrectionStatsReply, Entry, ListReply, RememberReply, RepeatedMistake
from ledger.search.overlap import rank_by_overlap
from ledger.store.snapshot import Snapshot, VerifiedRecord
from ledger.store.writer import Writer

_TOP = 20
_WEEKS = 104


def build_correction(mistake: str, correction: str, lesson: str | None) -> tuple[str, Json]:
    """A correction's text, which recall searches, and its parts."""
    details = {
        "mistake": validation.check_content(mistake, "mistake"),
        "correction": validation.check_content(correction, "correction"),
    }
    if lesson and validation.check_text("lesson", lesson).strip():
        details["lesson"] = lesson
    return "\n".join(f"{part.capitalize()}: {text}" for part, text in details.items()), details


def read_parts(memory: VerifiedRecord) -> dict[str, str]:
    details = memory.data.get("details", {})
    return {
        part: details[part]
        for part in ("mistake", "correction", "lesson")
        if isinstance(details.get(part), str)
    }


def log_correction(
    writer: Writer, draft: Json, memory_id: str | None, unsaid: Iterable[str]
) -> RememberReply:
    wrong = ids.require(writer, memory_id) if memory_id else None
    if wrong:
        write.rate(writer, "deprecate", wrong)
        draft = write.inherit_labels(draft, wrong, unsaid)
    return write.remember(writer, draft, wrong)[0]


def create_antipattern(
    writer: Writer, correction_id: str, text: str | None, project: str | None, client: str | None
) -> RememberReply:
    correction = ids.require(writer, correction_id)
    data, said = correction.data, read_parts(correction)
    if data["type"] != "correction":
        raise InputError(
            f"{quoted(correction_id)} is not a correction. Pass an id from get_corrections, or `content`."
        )
    labels = {"mistake": "Avoid", "correction": "Instead", "lesson": "Lesson"}
    text = text or "\n".join(f"{labels[part]}: {words}" for part, words in said.items()) or data["content"]
    project = data.get("project") if project is None else project
    draft = validation.build_draft(text, data["tags"], "antipattern", data.get("category"), project, client)
    reply, antipattern = write.remember(writer, draft, None)
    link(writer, antipattern, correction, DERIVED_FROM)
    return reply


def check_antipatterns(
    snapshot: Snapshot, task: str, window: Window
) -> tuple[ListReply, list[VerifiedRecord]]:
    failed: list[int] = []
    known = list(
        {
            memory.data["contentHash"]: memory for memory in _all(snapshot, "antipattern", True, failed)
        }.values()
    )
    # Our own labels are in every antipattern, and say nothing of any task.
    texts = [
        " ".join((re.sub(r"(?m)^(Avoid|Instead|Lesson): ", "", m.data["content"]), *m.data["tags"]))
        for m in known
    ]
    (done,) = parse_cursor(window.cursor, 1) or (0,)
    ranked = enumerate(rank_by_overlap(validation.check_text("task", task), texts), 1)
    page = take_page(
        snapshot,
        ((known[at].pos, (used,)) for used, at in ranked if used > done),
        window,
        lambda _: True,
        render_entry,
    )
    page.withheld += failed
    return list_reply(snapshot, page), page.memories


def _all(snapshot: Snapshot, type: str, active_only: bool, failed: list[int]) -> list[VerifiedRecord]:
    filters = Filters(type=type, active_only=active_only)
    found = verify_candidates(snapshot, in_order(snapshot, filters), failed)
    return [memory for memory, _, _ in found if filters.matches(memory.data)]


def get_corrections(snapshot: Snapshot, category: str | None, window: Window) -> ListReply:
    def with_parts(snapshot: Snapshot, memory: VerifiedRecord, state: MemoryState | None) -> Entry:
        return {**render_entry(snapshot, memory, state), **read_parts(memory)}  # type: ignore[typeddict-item]

    return list_page(
        snapshot,
        validation.filters(type="correction", category=category),
        window,
        "recent",
        with_parts,
    )


def correction_stats(snapshot: Snapshot) -> CorrectionStatsReply:
    page: Page[Entry] = Page()
    corrections = _all(snapshot, "correction", False, page.withheld)
    categories = Counter(memory.data.get("category", "uncategorized") for memory in corrections)
    weeks = Counter(
        "{}-W{:02}".format(*date.fromisoformat(m.data["createdAt"][:10]).isocalendar()) for m in corrections
    )
    became = sum(
        any(
            event.relation == DERIVED_FROM
            for _, event in find_relations(snapshot, memory, Effect.RELATED_FROM)
        )
        for memory in corrections
    )
    repeated = _repeated(snapshot, corrections)
    reply: CorrectionStatsReply = {
        "status": "ok",
        "total": len(corrections),
        "byCategory": dict(categories.most_common(2 * _TOP)),
        "byWeek": dict(sorted(weeks.items())[-_WEEKS:]),
        "repeated": repeated[:_TOP],
        "antipatterns": became,
        "antipatternShare": round(became / len(corrections), 4) if corrections else 0.0,
    }
    page.truncated = len(categories) > 2 * _TOP or len(weeks) > _WEEKS or len(repeated) > _TOP
    return add_paging(snapshot, page, reply)


def _repeated(snapshot: Snapshot, corrections: list[VerifiedRecord]) -> list[RepeatedMistake]:
    """Mistakes in the same words, whatever their case, order and punctuation."""
    groups = defaultdict(list)
    for memory in corrections:
        mistake = read_parts(memory).get("mistake") or str(memory.data["content"])
        groups[frozenset(re.findall(r"\w+", mistake.casefold())) or mistake].append((mistake, memory))
    return [
        {
            "mistake": group[0][0]
            if json_size(group[0][0]) <= 300
            else f"{truncate_to_fit(group[0][0], 300)}...",
            "count": len(group),
            "ids": [ids.short_id(snapshot, memory) for _, memory in group[:10]],
        }
        for group in sorted(groups.values(), key=len, reverse=True)
        if len(group) > 1
    ]
