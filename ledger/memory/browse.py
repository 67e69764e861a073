"""Lists for a person who looks after the memories: counted, with every duplicate, and with forgiving filters."""

from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from functools import partial
from itertools import chain, islice
from typing import NotRequired

from ledger.errors import InputError, sentences
from ledger.memory import ids, paging
from ledger.memory.corrections import read_parts
from ledger.memory.erasure import may_erase
from ledger.memory.keyed_drafts import check_prefix
from ledger.memory.paging import Page, Window
from ledger.memory.recall import find_by_substring, read_cursor, take_hits
from ledger.memory.render import render_entry
from ledger.memory.replies import Answer, Entry, ListReply, Reply, with_warnings
from ledger.memory.validation import check_text
from ledger.proof.text import quoted
from ledger.search import overview
from ledger.search.filters import Filters
from ledger.search.passage import find_passage
from ledger.search.ranking import Hit, Search
from ledger.search.retrieve import has_substring, retrieve
from ledger.search.style import PAST_TURN
from ledger.search.view import PERSONAL, View
from ledger.store.index.fitness import MemoryState
from ledger.store.snapshot import VerifiedRecord

STATES = {
    "all": {},
    "active": {"active_only": True},
    "pinned": {"active_only": True, "pinned": True},
    "disputed": {"active_only": True, "disputed": True},
    "expired": {"expired": True},
    "archived": {"archived": True},
    "replaced": {"superseded": True},
}
_PASSAGE, _MAX_COUNTED = 300, 10_000


class LabelsReply(Reply):
    tags: list[str]
    projects: list[str]
    categories: list[str]


class BrowseReply(ListReply):
    total: int
    """How many match, on all pages."""
    totalIsPartial: NotRequired[bool]
    """A search stops counting at 10,000."""
    labels: NotRequired[dict[str, str]]
    """The `tag`, `project` and `category` that were used."""
    note: NotRequired[str]


def list_labels(view: View) -> LabelsReply:
    found = (space.verify(overview.list_label_examples(space)) for space in view.spaces)
    memories = [memory.data for records in found for memory in records.values()]

    def distinct(labels: Iterator[str]) -> list[str]:
        return [label for _, label in sorted({label.casefold(): label for label in labels}.items()) if label]

    reply = LabelsReply(
        tags=distinct(tag for memory in memories for tag in memory["tags"]),
        projects=distinct(memory.get("project", "") for memory in memories),
        categories=distinct(memory.get("category", "") for memory in memories),
    )
    return with_warnings(view, reply)


def render_row(view: View, memory: VerifiedRecord, state: MemoryState | None, query: str = "") -> Entry:
    """Render an entry with what a list of rows needs: its handle, its parts and its passage."""
    entry: Entry = {**render_entry(view, memory, state), **read_parts(memory)}  # type: ignore[typeddict-item]
    is_plain = entry["id"].isidentifier()  # another log's ids may hold anything
    home = view.home(memory)
    entry["handle"] = ids.qualified_id(home, memory.pos, memory if is_plain else None)
    if entry.get("space", PERSONAL) != PERSONAL:
        me = home.state.signers.get(home.state.current or "")
        entry["erasable"] = not me or may_erase(home, me, memory.data["log"])
    if query and len(text := entry["content"]) > _PASSAGE:
        start = max(text.lower().find(query.lower()) - _PASSAGE // 3, 0)
        entry["passage"] = find_passage(text, query, _PASSAGE)
        if start and query.lower() not in entry["passage"].lower():  # it is part of a word
            entry["passage"] = f"… {text[start : start + _PASSAGE]} …"
    return entry


def narrow_to_kind(filters: Filters, kind: str | None, prefix: str) -> Filters:
    if prefix and kind != "keyed":
        raise InputError("Only keyed values have a prefix. Leave it out, or choose the kind `keyed`.")
    match kind:
        case None:
            return filters
        case "saved":
            return filters._replace(unflagged=PAST_TURN)
        case "turns":
            return filters._replace(flagged=PAST_TURN)
        case "keyed":
            return filters._replace(prefix=check_prefix(prefix))
    raise InputError(f"There is no kind {quoted(kind)}. Use one of: saved, turns, keyed.")


def browse(view: View, search: Search, state: str, window: Window) -> Answer[BrowseReply]:
    if state not in STATES:
        raise InputError(f"There is no state {quoted(state)}. Use one of: {', '.join(STATES)}.")
    filters, notes = _match_labels(view, search.filters)
    filters = filters._replace(**STATES[state]).resolve(*view.spaces)  # type: ignore[arg-type]
    query, is_partial = check_text("query", search.query).strip(), False
    if query:
        mode, *consumed = read_cursor(window.cursor)
        hits = _find_hits(view, search._replace(filters=filters))
        counted = list(islice(hits, _MAX_COUNTED if window.limit >= 0 else None))
        following = list(islice(hits, 1))
        total, is_partial, hits = len(counted), bool(following), chain(counted, following, hits)
        matches, render = partial(_passes, filters), partial(render_row, query=query)
        page = take_hits(view, hits, (mode, *consumed), window, matches, render, once=False)
    else:
        total, found = (
            view.count(filters),
            view.in_order(filters, cursor=window.cursor),
        )
        page = paging.take_page(view, found, window, partial(_passes, filters), render_row)
    labels = {name: label for name in ("tag", "project", "category") if (label := getattr(filters, name))}
    answer = _build_reply(view, page, total)
    reply = answer.reply
    reply["labels"] = labels
    if is_partial:
        reply["totalIsPartial"] = True
    if notes:
        reply["note"] = sentences(*notes)
    return answer


def look_up(view: View, handles: Sequence[str]) -> Answer[BrowseReply]:
    """List these memories in order, each once. Those that are gone are left out."""
    found = dict[int, None]()
    for handle in handles:
        home = ids.find_home(view, handle)
        if (pos := ids.find(home, handle)) is not None:
            found[view.across(home, pos)] = None
    page = paging.take_page(view, ((pos, ()) for pos in found), Window(-1), bool, render_row)
    return _build_reply(view, page, len(page.entries))


def _build_reply(view: View, page: Page[Entry], total: int) -> Answer[BrowseReply]:
    reply = BrowseReply(status="ok", count=len(page.entries), total=total, entries=page.entries)
    return paging.add_paging(view, page, reply)


def _passes(filters: Filters, memory: VerifiedRecord) -> bool:
    return filters.matches(memory.data)


def _find_hits(view: View, search: Search) -> Iterator[Hit]:
    """Yield what `recall` would: the memories that match by words, or else by substring."""
    ranked, needle = retrieve(view, search).hits, search.query.strip()
    if first := next(ranked, None):
        yield from chain([first], ranked)
        return
    candidates = ((pos, (pos,)) for pos in find_by_substring(view, search.filters, needle))
    for memory, _, (pos,) in paging.verify_candidates(view, candidates, []):
        if has_substring(memory, needle):
            yield Hit(pos, 0)


def _match_labels(view: View, filters: Filters) -> tuple[Filters, list[str]]:
    """Replace a label that no memory has by one that differs only in `#`, case and spaces, or else add a note."""
    notes = []
    for name, plural in (("tag", "tags"), ("project", "projects"), ("category", "categories")):
        typed = getattr(filters, name)
        if typed is None or _is_used(view, name, typed):
            continue
        known = {_fold(label): label for label in list_labels(view)[plural]}  # type: ignore[literal-required]
        spellings = (known.get(_fold(typed), ""), typed.strip(), typed.strip().lstrip("#").strip())
        folded = (each if name == "project" else each.casefold() for each in spellings if each)
        if label := next((each for each in folded if _is_used(view, name, each)), None):
            filters = filters._replace(**{name: label})
            continue
        notes.append(f"No memory has the {name} {quoted(typed)}.")
        if close := get_close_matches(_fold(typed), known):
            notes.append(f"Did you mean {' or '.join(quoted(known[each]) for each in close)}?")
    return filters, notes


def _is_used(view: View, name: str, label: str) -> bool:
    return bool(view.count(Filters(**{name: label}).resolve(*view.spaces)))  # type: ignore[arg-type]


def _fold(label: str) -> str:
    return "".join(label.casefold().split()).lstrip("#")
