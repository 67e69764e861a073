"""Turn candidate positions into one page of verified entries, within its limit and the reply's budget."""

import json
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any, Generic, NamedTuple, TypeVar

from ledger.memory import ids
from ledger.memory.render import CORRECTION_PARTS, is_mine
from ledger.memory.replies import Answer, ChainLink, Entry, ListReply, Paged, with_warnings
from ledger.proof.members import is_expired
from ledger.search.filters import Filters
from ledger.search.queries import Candidate, Cursor, find_by_text, list_gaps, read_states
from ledger.search.view import View
from ledger.store.index.fitness import MemoryState
from ledger.store.index.schema import text_key
from ledger.store.snapshot import VerifiedRecord

_ENVELOPE = 4000
"""Room in the budget for everything except entries: a warning, withheld records, a cursor."""
_MAX_WITHHELD = 10
_BATCH = 256
_encode = json.JSONEncoder(ensure_ascii=False, check_circular=False).encode

P = TypeVar("P", bound=Paged)
E = TypeVar("E", Entry, ChainLink)


class Window(NamedTuple):
    limit: int
    """Negative for no limit."""
    cursor: str | None = None
    chars: int | None = None


class Page(Generic[E]):
    def __init__(self) -> None:
        self.memories: list[VerifiedRecord] = []
        self.entries: list[E] = []
        self.withheld: list[int] = []
        self.truncated = False
        self.cursor: Cursor | None = None


def json_size(value: Any) -> int:
    """Return a value's size as JSON in bytes, which follow tokens more closely than characters do."""
    text = _encode(value)
    return len(text) if text.isascii() else len(text.encode())


def truncate_to_fit(text: str, room: int) -> str:
    """Return roughly the longest prefix of the text that takes at most `room` in a reply."""
    text = text[: max(room, 0)]
    while text and (excess := json_size(text) - room) > 0:
        text = text[: max(0, len(text) - max(1, excess // 6))]
    return text


def verify_candidates(
    view: View, candidates: Iterable[Candidate], withheld: list[int], first_batch: int = _BATCH
) -> Iterator[tuple[VerifiedRecord, MemoryState | None, Cursor]]:
    """Yield the candidates that pass verification. Append those that fail to `withheld` as they are reached."""
    remaining, count = iter(candidates), min(first_batch, _BATCH)
    while batch := list(islice(remaining, count)):
        records = view.verify(pos for pos, _ in batch)
        found = [view.resolve(pos) for pos, _ in batch]
        states = {
            space: read_states(space, (pos for home, pos in found if home is space))
            for space in {space for space, _ in found}
        }
        for (across, key), (space, pos) in zip(batch, found, strict=True):
            if across in records and records[across].is_memory:
                yield records[across], states[space].get(pos), key
            elif pos in space.failed:
                withheld.append(across)
        count = min(count * 2, _BATCH)


def take_page(
    view: View,
    candidates: Iterable[Candidate],
    window: Window,
    matches: Callable[[VerifiedRecord], bool],
    render: Callable[[View, VerifiedRecord, MemoryState | None], E],
) -> Page[E]:
    page: Page[E] = Page()
    if window.limit == 0:
        return page
    last = None
    budget = room = None if window.chars is None else window.chars - _ENVELOPE
    first_batch = window.limit + 1 if window.limit >= 0 else _BATCH
    for memory, state, key in verify_candidates(view, candidates, page.withheld, first_batch):
        if not matches(memory):
            continue
        if len(page.entries) == window.limit:
            page.cursor = last
            break
        entry = render(view, memory, state)
        if room is not None and budget is not None:
            cost = json_size(entry) + 2
            if cost > budget:
                page.truncated = True
                cost = json_size(_truncate_entry(entry, budget // 4)) + 2
            if cost > room and page.entries:
                page.truncated, page.cursor = True, last
                break
            room -= cost
        page.memories.append(memory)
        page.entries.append(entry)
        last = key
    return page


def is_listed(view: View, filters: Filters, memory: VerifiedRecord, *, is_named: bool = False) -> bool:
    """Test the filters. Once a memory is shared, the team's copy stands for it, so that their updates count.

    One that `is_named` by its id is listed for as long as that copy holds.
    """
    if not filters.matches(memory.data):
        return False
    if not (view.teams and filters.active_only) or view.home(memory) is not view.personal:
        return True
    copies = find_shared_copies(view, memory)
    if filters.pinned or not copies:
        return True
    states = (read_states(view.home(copy), [copy.pos])[copy.pos] for copy in copies)
    if any(state.is_active and not state.disputed for state in states):
        return is_named
    # Nobody else can take away what I pinned.
    return read_states(view.personal, [memory.pos])[memory.pos].pinned


def find_shared_copies(view: View, memory: VerifiedRecord) -> list[VerifiedRecord]:
    """Return the copies that I shared. One that this reader may not see stands for the memory too."""
    digest, copies = memory.data["contentHash"], list[VerifiedRecord]()
    for team in view.teams:
        found = team.verify_ungated([row[0] for row in find_by_text(team, [text_key(digest)])])
        copies += [
            copy
            for copy in found.values()
            if copy.data["contentHash"] == digest
            and copy.data.get("source", {}).get("kind") == "share"
            and is_mine(view, copy)
            and not is_expired(copy.data, team.now)
        ]
    return copies


def _truncate_entry(entry: Any, room: int) -> Any:
    """Truncate an entry that is too long for any reply. `get_memory` returns the rest."""
    entry["truncated"] = True
    entry["content"] = truncate_to_fit(entry["content"], room)
    for part in (*CORRECTION_PARTS, "value"):
        entry.pop(part, None)
    while json_size(entry["tags"]) > room:
        entry["tags"] = entry["tags"][:-1]
    return entry


def add_paging(view: View, page: Page[Any], reply: P) -> Answer[P]:
    # A record that was never indexed could have been any reply's result.
    gaps = list_gaps(view.personal) if any(problem.kind == "gap" for problem in view.problems) else []
    if withheld := page.withheld + gaps:
        reply["withheld"] = [ids.describe_withheld(*view.resolve(pos)) for pos in withheld[:_MAX_WITHHELD]]
        reply["withheldCount"] = len(withheld)
    if page.truncated:
        reply["truncated"] = True
    if page.cursor is not None:
        reply["nextCursor"] = ".".join(map(str, page.cursor))
    return Answer(with_warnings(view, reply), page.memories)


def list_reply(view: View, page: Page[Entry]) -> Answer[ListReply]:
    reply: ListReply = {"status": "ok", "count": len(page.entries), "entries": page.entries}
    return add_paging(view, page, reply)
