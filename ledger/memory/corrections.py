"""Self-correction: mistakes are logged as memories, and the ones worth a rule become antipatterns."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import date

from ledger.errors import InputError
from ledger.format.record import Json
from ledger.format.text import quoted
from ledger.index.filters import Filters
from ledger.index.fitness import Effect, Standing
from ledger.memory import ids as handles
from ledger.memory import validation as inputs
from ledger.memory import write as changes
from ledger.memory.listing import listed
from ledger.memory.paging import (
    Page,
    Window,
    checked_memories,
    fitting,
    in_order,
    list_reply,
    newest_first,
    paged,
    size,
    take_page,
)
from ledger.memory.relations import DERIVED_FROM, link
from ledger.memory.render import entry, links
from ledger.memory.replies import CorrectionStatsReply, Entry, ListReply, RememberReply, RepeatedMistake
from ledger.search.overlap import bearing_on
from ledger.store.snapshot import Checked, View
from ledger.store.writer import Writer

_TOP = 20
_WEEKS = 104


def correction_draft(mistake: str, correction: str, lesson: str | None) -> tuple[str, Json]:
    """A correction's text, which recall searches, and its parts."""
    details = {
        "mistake": inputs.content(mistake, "mistake"),
        "correction": inputs.content(correction, "correction"),
    }
    if lesson and inputs.unicode_text("lesson", lesson).strip():
        details["lesson"] = lesson
    return "\n".join(f"{part.capitalize()}: {text}" for part, text in details.items()), details


def parts(memory: Checked) -> dict[str, str]:
    details = memory.data.get("details", {})
    return {
        part: details[part]
        for part in ("mistake", "correction", "lesson")
        if isinstance(details.get(part), str)
    }


def log_correction(
    writer: Writer, draft: Json, memory_id: str | None, unsaid: Iterable[str]
) -> RememberReply:
    wrong = handles.require(writer, memory_id) if memory_id else None
    if wrong:
        changes.judge(writer, "deprecate", wrong)
        draft = changes.replacing(draft, wrong, unsaid)
    return changes.stored(writer, draft, wrong)[0]


def create_antipattern(
    writer: Writer, correction_id: str, text: str | None, project: str | None, client: str | None
) -> RememberReply:
    correction = handles.require(writer, correction_id)
    data, said = correction.data, parts(correction)
    if data["type"] != "correction":
        raise InputError(
            f"{quoted(correction_id)} is not a correction. Pass an id from get_corrections, or `content`."
        )
    labels = {"mistake": "Avoid", "correction": "Instead", "lesson": "Lesson"}
    text = text or "\n".join(f"{labels[part]}: {words}" for part, words in said.items()) or data["content"]
    project = data.get("project") if project is None else project
    draft = inputs.memory_draft(text, data["tags"], "antipattern", data.get("category"), project, client)
    reply, antipattern = changes.stored(writer, draft, None)
    link(writer, antipattern, correction, DERIVED_FROM)
    return reply


def check_antipatterns(view: View, task: str, window: Window) -> tuple[ListReply, list[Checked]]:
    failed: list[int] = []
    known = list(
        {memory.data["contentHash"]: memory for memory in _all(view, "antipattern", True, failed)}.values()
    )
    # Our own labels are in every antipattern, and say nothing of any task.
    texts = [
        " ".join((re.sub(r"(?m)^(Avoid|Instead|Lesson): ", "", m.data["content"]), *m.data["tags"]))
        for m in known
    ]
    (done,) = window.after(1) or (0,)
    ranked = enumerate(bearing_on(inputs.unicode_text("task", task), texts), 1)
    page = take_page(
        view, ((known[at].pos, (used,)) for used, at in ranked if used > done), window, lambda _: True, entry
    )
    page.withheld += failed
    return list_reply(view, page), page.memories


def _all(view: View, type: str, active_only: bool, failed: list[int]) -> list[Checked]:
    filters = Filters(type=type, active_only=active_only)
    found = checked_memories(view, in_order(view, filters, Window(-1), newest_first(view)), failed)
    return [memory for memory, _, _ in found if filters.admits(memory.data)]


def get_corrections(view: View, category: str | None, window: Window) -> ListReply:
    def with_parts(view: View, memory: Checked, standing: Standing | None) -> Entry:
        return {**entry(view, memory, standing), **parts(memory)}  # type: ignore[typeddict-item]

    return listed(
        view, Filters.given(type="correction", category=category), window, newest_first(view), show=with_parts
    )


def correction_stats(view: View) -> CorrectionStatsReply:
    page: Page[Entry] = Page()
    corrections = _all(view, "correction", False, page.withheld)
    categories = Counter(memory.data.get("category", "uncategorized") for memory in corrections)
    weeks = Counter(
        "{}-W{:02}".format(*date.fromisoformat(m.data["createdAt"][:10]).isocalendar()) for m in corrections
    )
    became = sum(
        any(event.relation == DERIVED_FROM for _, event in links(view, memory, Effect.RELATED_FROM))
        for memory in corrections
    )
    repeated = _repeated(view, corrections)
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
    return paged(view, page, reply)


def _repeated(view: View, corrections: list[Checked]) -> list[RepeatedMistake]:
    """Mistakes in the same words, whatever their case, order and punctuation."""
    groups = defaultdict(list)
    for memory in corrections:
        mistake = parts(memory).get("mistake") or str(memory.data["content"])
        groups[frozenset(re.findall(r"\w+", mistake.casefold())) or mistake].append((mistake, memory))
    return [
        {
            "mistake": group[0][0] if size(group[0][0]) <= 300 else f"{fitting(group[0][0], 300)}...",
            "count": len(group),
            "ids": [handles.name(view, memory) for _, memory in group[:10]],
        }
        for group in sorted(groups.values(), key=len, reverse=True)
        if len(group) > 1
    ]
