"""Choose the few memories that are worth showing to an agent that did not ask."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

from ledger.errors import AUDIT
from ledger.memory.briefing import build_briefing
from ledger.memory.cited import iter_citing
from ledger.memory.ids import unverified_id
from ledger.memory.lines import attribute, quote
from ledger.memory.paging import is_listed, verify_candidates
from ledger.memory.receipts import Use
from ledger.memory.render import is_mine
from ledger.memory.stopped import abridge_turn
from ledger.proof.members import read_folder
from ledger.proof.record import Json
from ledger.search import fulltext
from ledger.search.filters import Filters
from ledger.search.packages import read_working_package
from ledger.search.past_turns import find_clear_turn
from ledger.search.ranking import Search
from ledger.search.retrieve import retrieve_unasked
from ledger.search.rewordings import drop_rewordings
from ledger.search.style import PAST_TURN, SECRET
from ledger.search.triggers import Action
from ledger.search.view import View
from ledger.store.snapshot import VerifiedRecord
from ledger.system.git import Workplace, list_enclosing

if TYPE_CHECKING:
    from ledger.search.semantic import Embedder

MAX_SHOWN = 3
_TURN_CHARS = 700


class Note(NamedTuple):
    """A memory that a hook may show. It is for the hook to say which it did."""

    use: Use
    text: str
    about: str
    stops: bool = False


class Unasked(NamedTuple):
    notes: list[Note]
    problems: list[str]
    briefing: str = ""

    def shows_whole(self, note: Note) -> bool:
        return quote(note.text) in self.briefing


def find_briefing(view: View, project: str | None, max_chars: int, session: str) -> Unasked:
    reply, shown, _ = build_briefing(view, project, max_chars, None, session)
    found = _gather(view, [_to_note(view, memory) for memory in shown])
    if "note" in reply:
        found.problems.append(reply["note"])
    return found._replace(briefing=reply["briefing"])


def find_relevant(
    view: View, text: str, project: str | None, embedder: "Embedder | None", session: str
) -> Unasked:
    """Return the memories that clearly bear on a prompt or an error, and then at most one past turn."""
    filters = _scope(view, project, SECRET | PAST_TURN)
    search = Search(text, filters, project, embedder)
    hits = retrieve_unasked(view, search)
    memories = view.verify(hit.pos for hit in hits)
    allowed = {pos: memory for pos, memory in memories.items() if _may_show(view, filters, memory)}
    chosen = drop_rewordings(view, search, [hit for hit in hits if hit.pos in allowed], allowed)
    notes = [_to_note(view, allowed[hit.pos]) for hit in islice(chosen, MAX_SHOWN)]
    if found := find_clear_turn(
        view, Search(text, _scope(view, project, SECRET), project, embedder), session
    ):
        turn, part = found
        notes.append(_to_note(view, turn)._replace(text=abridge_turn(part, _TURN_CHARS)))
    return _gather(view, notes)


def find_triggered(view: View, action: Action, here: Workplace) -> Unasked:
    """Return each text whose `when` matches: the pinned first, then the most proven. A few that cite its files follow.

    A rule holds even if it seems to have a secret, which the view masks.
    """
    filters = _scope(view, here.project, PAST_TURN)
    candidates = view.in_order(
        filters, "proven", among=lambda space: fulltext.find_triggered(space.index, action)
    )
    found, packages = [], {space: read_working_package(view, space) for space in view.spaces}
    for memory, state, _ in verify_candidates(view, candidates, []):
        is_pinned, is_rule = bool(state and state.pinned), memory.data["type"] == "antipattern"
        if _may_show(view, filters, memory) and (is_rule or not memory.is_masked):
            stops = is_rule and (is_pinned or _may_stop(memory.data, here))
            package = packages[view.home(memory)]
            rank = is_pinned, stops, memory.pos in package.own, memory.pos not in package.others
            found.append((rank, _to_note(view, memory)._replace(stops=stops)))
    found.sort(key=lambda pair: pair[0], reverse=True)
    return _gather(view, _drop_repeats([*(note for _, note in found), *_iter_cited(view, action, here)]))


def _iter_cited(view: View, action: Action, here: Workplace) -> Iterator[Note]:
    """Yield the same few for each file every time, so that reading it again brings no more."""
    filters = _scope(view, here.project, SECRET | PAST_TURN)
    for root, path in action.files:
        allowed = (each for each in iter_citing(view, filters, root, path) if _may_show(view, filters, each))
        yield from (_to_note(view, memory) for memory in islice(allowed, MAX_SHOWN))


def _scope(view: View, project: str | None, unflagged: int) -> Filters:
    return Filters(active_only=True, scope=project or "", unflagged=unflagged).resolve(*view.spaces)


def _may_show(view: View, filters: Filters, memory: VerifiedRecord) -> bool:
    is_theirs = memory.data["type"] == "preference" and not is_mine(view, memory)
    return not is_theirs and is_listed(view, filters, memory)


def _may_stop(rule: Json, here: Workplace) -> bool:
    """An agent's rule stops calls only where it was saved. Elsewhere it is a note."""
    is_for_everywhere = not (rule.get("project") or read_folder(rule))
    if "savedIn" not in rule and not (is_for_everywhere and rule.get("via") == "agent"):
        return True
    places = [place for place in (here.project, *list_enclosing(here.project), here.folder) if place] or [""]
    return str(rule.get("savedIn", "")).casefold() in map(str.casefold, places)


def _to_note(view: View, memory: VerifiedRecord) -> Note:
    return Note(Use.of(view, memory), memory.data["content"], attribute(view, memory))


def _drop_repeats(notes: Iterable[Note]) -> list[Note]:
    by_text: dict[str, Note] = {}
    for note in notes:
        by_text.setdefault(note.text, note)
    return list(by_text.values())


def _gather(view: View, notes: list[Note]) -> Unasked:
    problems = [problem.message for problem in view.problems[:8]]
    if failed := [unverified_id(*view.resolve(pos)) for pos in sorted(view.failed)[:3]]:
        problems.append(f"Memories failed verification and were withheld: {', '.join(failed)}. " + AUDIT)
    return Unasked(notes, problems)
