"""What changed, newest first: one line for each thing that someone did, however many records that took.

An act on a few memories gives a line for each of them. An import, or an act on many, is one line with a count.
"""

import heapq
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any, NamedTuple, NotRequired, TypedDict

from ledger.memory import change_index, ids
from ledger.memory.change_index import Part, Place
from ledger.memory.paging import Page, Window, add_paging, json_size, truncate_to_fit
from ledger.memory.receipts import name_shown
from ledger.memory.render import resolve_ref
from ledger.memory.replies import Answer, Entry, Paged
from ledger.proof.events import Ref, read_event
from ledger.proof.keyed import is_deletion, read_key
from ledger.proof.members import OPTIONAL
from ledger.proof.record import MAX_LABEL_CHARS
from ledger.proof.times import format_time
from ledger.search import queries
from ledger.search.filters import Filters
from ledger.search.view import PERSONAL, View
from ledger.store.index import versions
from ledger.store.index.schema import locate
from ledger.store.index.snapshot import Gate, Snapshot
from ledger.store.snapshot import VerifiedRecord
from ledger.store.tree import index_of, log_of

FEW = 10
"""The most memories for which one act gets a line each."""
_ALWAYS_FOLDED = ("import", "capture")
_ON_ALL = ("decay", "sweep")
_ENVELOPE = 4000
_COPIES = (*_ALWAYS_FOLDED, "share", "recover", "relabel")
_NEW_MEMORIES = (*_COPIES, "remember")
_PRECEDENCE = (*_COPIES, "replace", "remember")
"""Of what one act did to one memory, the first of these names the change. The rest came with it, like a pin."""


class Change(TypedDict):
    at: str
    action: str
    id: str | None
    """The memory. It is None for a change to many, or to none in particular."""
    via: str | None
    session: str | None
    signer: str
    """`me`, or the name of a teammate or of a trusted key."""
    machine: str | None
    space: str
    log: str
    index: int
    """With `log`, the record that did it, or the last of them."""
    client: NotRequired[str]
    project: NotRequired[str]
    key: NotRequired[str]
    content: NotRequired[str]
    """The memory's text, or a key's value as JSON."""
    masked: NotRequired[bool]
    erased: NotRequired[bool]
    """The memory is forgotten, so its text is gone."""
    oldId: NotRequired[str]
    """The memory that it replaced."""
    oldContent: NotRequired[str]
    oldErased: NotRequired[bool]
    labels: NotRequired[dict[str, list[Any]]]
    """For `relabel`: each label that differs, with its old and its new value."""
    relation: NotRequired[str]
    toId: NotRequired[str]
    undoes: NotRequired[str]
    source: NotRequired[str]
    """For `import`: the kind of file."""
    count: NotRequired[int]
    """How many memories a change to many had. `ids` has the first few."""
    ids: NotRequired[list[str]]
    also: NotRequired[dict[str, int]]
    """What else the same act did, and to how many."""
    truncated: NotRequired[bool]


class ChangesReply(Paged):
    status: str
    count: int
    changes: list[Change]


class Found(NamedTuple):
    change: Change
    pos: int
    """Of its record, across the spaces."""
    memory: VerifiedRecord | None
    """The one whose text is `content`."""
    older: VerifiedRecord | None
    cursor: queries.Cursor


class _Folded(NamedTuple):
    counts: Mapping[str, int]
    """By action."""
    examples: list[int]
    is_of_one_session: bool
    """An import of transcripts has their sessions."""


class _Line(NamedTuple):
    """A change as the index has it, before any record is read."""

    action: str
    pos: int
    subject: int | None = None
    link: int | None = None
    """The event by which the subject replaced another memory."""
    replaced: int = 0
    """How many it replaced in all, as when the older one had copies."""
    folded: _Folded | None = None


def list_changes(view: View, filters: Filters, handle: str | None, window: Window) -> Answer[ChangesReply]:
    page: Page[Entry] = Page()
    changes: list[Change] = []
    room, last = None if window.chars is None else window.chars - _ENVELOPE, None
    for found in iter_changes(view, filters._replace(with_keyed=True), handle, window.cursor):
        if room is not None and window.chars is not None:
            _shorten(found.change, window.chars // 8)
            room -= json_size(found.change) + 2
        if len(changes) == window.limit or (changes and room is not None and room < 0):
            page.cursor = last
            break
        changes.append(found.change)
        page.memories += [memory for memory in (found.memory, found.older) if memory]
        last = found.cursor
    page.withheld = sorted(view.failed)
    return add_paging(view, page, ChangesReply(status="ok", count=len(changes), changes=changes))


def _shorten(change: Change, room: int) -> None:
    for name in ("content", "oldContent"):
        if name in change and json_size(change[name]) > room:
            change[name], change["truncated"] = truncate_to_fit(change[name], room), True


def iter_changes(
    view: View, filters: Filters, handle: str | None = None, cursor: str | None = None
) -> Iterator[Found]:
    """Yield the changes of all spaces, newest first. One whose record fails verification is in `view.failed`."""
    after = queries.parse_cursor(cursor, 4)
    if after and (filters.until is None or after[0] < filters.until):
        filters = filters._replace(until=after[0])
    if handle is None:
        each = [_iter_space(view, space, filters, None) for space in view.spaces]
    else:
        home = ids.find_home(view, handle)
        each = [_iter_space(view, home, filters, _list_naming(home, handle))]
    merged = heapq.merge(*each, key=lambda found: found.cursor, reverse=True)
    return (found for found in merged if after is None or found.cursor < after)


def _list_naming(space: Snapshot, handle: str) -> set[int]:
    """Return the positions of the records that name a memory, even one that was erased or altered since."""
    pos = ids.find(space, handle)
    if pos is None and (forget := ids.find_forget(space, handle)):
        pos = locate(space, forget.target)
    if pos is None:
        pos = ids.require(space, handle).pos
    if not space.verify_one(pos):
        ids.refuse_hidden(space, pos, handle)
    return change_index.list_naming(space, pos, space.leaf(pos) or b"")


def _iter_space(view: View, space: Snapshot, filters: Filters, among: set[int] | None) -> Iterator[Found]:
    acts = change_index.list_acts(space, filters.since, filters.until, filters.session, among)
    named = None if among is None else _read_named(space, among)
    size = 16
    while batch := list(islice(acts, size)):
        by_act = named if named is not None else _read_acts(space, {place.act for place in batch}, filters)
        lines = [(place, line) for place in batch for line in by_act.get(place.act, ())]
        records = _verify(space, {pos for _, line in lines for pos in _list_needed(line) if pos is not None})
        for place, line in lines:
            if line.pos in records:
                yield _render(view, space, place, line, records)
        size = min(size * 2, 512)


def _verify(space: Snapshot, positions: set[int]) -> dict[int, VerifiedRecord]:
    """Return the records at these positions. For an erased memory, that is the `forget` that speaks for it."""
    erasers = change_index.find_erasers(space, positions)
    records = space.verify({erasers.get(pos, pos) for pos in positions})
    for pos, forget in erasers.items():
        if forget in records and (ref := _find_subject(records[forget])) and ref.leaf in space.erased:
            records[pos] = records[forget]
    return records


def _read_named(space: Snapshot, among: set[int]) -> dict[int, list[_Line]]:
    """Return, by act, the changes that have one of these records. None is folded."""
    direct = change_index.read_parts(space, among, with_keyed=True).values()
    subjects = {part.subject for parts in direct for part in parts if part.subject is not None}
    found = change_index.read_parts(space, among | subjects, with_keyed=True)
    return {act: _list_lines(_group(parts), among) for act, parts in found.items()}


def _read_acts(space: Snapshot, acts: set[int], filters: Filters) -> dict[int, list[_Line]]:
    """Return each act's changes. An import is read whole only if the reader may not see all that it counts."""
    sees_all = space.gate.condition == Gate.condition and filters.with_keyed
    samples = change_index.sample_imports(space, acts, FEW) if sees_all else {}
    positions = change_index.list_records(space, acts - samples.keys())
    positions += [pos for sample in samples.values() for pos in sample.positions]
    lines = {}
    for act, parts in change_index.read_parts(space, positions, filters.with_keyed).items():
        groups = _group(parts)
        most = 1 if any(part.action in _ALWAYS_FOLDED for part in parts) else FEW
        if len(groups) > most:
            lines[act] = [_fold(parts, samples[act].unread if act in samples else 0)]
        else:
            lines[act] = _list_lines(groups, None)
    return lines


def _group(parts: list[Part]) -> list[list[Part]]:
    """Group one act's records by the memory that they changed."""
    if parts[0].action in _ON_ALL:
        parts = [part for part in parts if part.action != "restore"]  # those rules were only spared
    by_subject: dict[int, list[Part]] = {}
    for part in parts:
        by_subject.setdefault(_get_subject(part), []).append(part)
    groups = list(by_subject.values())
    if len(groups) > 1 and [part.action for part in groups[0]] == ["deprecate"] and _replaces(groups[1]):
        groups[:2] = [groups[1] + groups[0]]  # a correction disputes what it replaces
    return groups


def _get_subject(part: Part) -> int:
    """A record about no memory here is its own subject."""
    return part.pos if part.subject is None else part.subject


def _list_lines(groups: list[list[Part]], among: set[int] | None) -> list[_Line]:
    """Return a change for each group, the last first. With `among`, only for those with one of these records."""
    wanted = (group for group in groups if among is None or any(part.pos in among for part in group))
    return sorted((_to_line(group, among) for group in wanted), key=lambda line: line.pos, reverse=True)


def _fold(parts: list[Part], unread: int) -> _Line:
    """Return an act on many memories as one change. `unread` is how many more it imported than `parts` has."""
    # Each link counts. Any other action counts once for a memory.
    done = {(part.action, part.pos if part.action == "replace" else _get_subject(part)) for part in parts}
    counts = Counter(action for action, _ in done)
    action = next((each for each in _NEW_MEMORIES if each in counts), None) or max(
        sorted(counts), key=counts.__getitem__
    )
    counts[action] += unread
    if action == "relabel":
        del counts["replace"]
    own = [part.pos for part in parts if part.action == action]
    sessions = {part.session for part in parts if part.action == action} - {None}
    return _Line(action, own[-1], folded=_Folded(counts, own[:FEW], len(sessions) <= 1))


def _replaces(parts: list[Part]) -> bool:
    return any(part.action == "replace" for part in parts)


def _to_line(parts: list[Part], among: set[int] | None) -> _Line:
    """Return the change that an act's records made to one memory."""
    first = min(parts, key=_rank)
    links = [part.pos for part in parts if part.action == "replace"]
    link = next((pos for pos in links if among and pos in among), links[0] if links else None)
    # The memory, where the act wrote it, says more of its author than the link does.
    pos = first.subject if any(part.pos == first.subject for part in parts) else None
    return _Line(first.action, first.pos if pos is None else pos, first.subject, link, len(links))


def _rank(part: Part) -> int:
    return _PRECEDENCE.index(part.action) if part.action in _PRECEDENCE else len(_PRECEDENCE)


def _list_needed(line: _Line) -> list[int | None]:
    return [line.pos, line.subject, line.link, *(line.folded.examples if line.folded else ())]


def _render(
    view: View, space: Snapshot, place: Place, line: _Line, records: dict[int, VerifiedRecord]
) -> Found:
    record = records[line.pos]
    change = _describe_author(view, space, record, line, format_time(place.at))
    memory = older = None
    if line.folded:
        _add_folded(view, change, line.folded, records)
    elif ref := _find_subject(record):
        memory = _add_subject(view, change, ref, None if line.subject is None else records.get(line.subject))
    if line.link in records and (event := read_event(records[line.link].data)):
        older = _add_older(view, change, event.targets[1], memory)
        if line.replaced > 1:
            change["also"] = {"replace": line.replaced - 1}
    elif memory and line.action in ("put", "delete"):
        previous = versions.find_previous(space.index, memory.pos)
        held = None if previous is None else space.verify_one(previous)
        if held and not is_deletion(held.data):
            older = _add_older(view, change, ids.ref_to(held), memory)
    _add_particulars(view, change, record)
    cursor = place.at, view.spaces.index(space), place.pos, line.pos
    return Found(change, view.across(space, line.pos), memory, older, cursor)


def _describe_author(view: View, space: Snapshot, record: VerifiedRecord, line: _Line, at: str) -> Change:
    # A mask leaves out the part of a copy's `source` that names who made the copy.
    whole = space.verify_ungated([record.pos])[record.pos] if record.is_masked else record
    erased = change_index.read_erased_deed(whole.data) if record.pos != line.pos else None
    deed, log = erased or change_index.read_deed(whole.data), space.held[log_of(line.pos)]
    change: Change = {
        "at": at,
        "action": line.action,
        "id": None,
        "via": deed.via,
        "session": deed.session,
        "signer": log.signer.person,
        "machine": log.signer.machine or None,
        "space": view.names.get(space, PERSONAL),
        "log": log.origin,
        "index": index_of(line.pos),
    }
    if record.is_memory and "source" not in record.data and "client" in record.data:
        change["client"] = record.data["client"]
    return change


def _find_subject(record: VerifiedRecord) -> Ref | None:
    if record.is_memory:
        return ids.ref_to(record)
    event = read_event(record.data)
    return event.targets[0] if event and event.targets and event.op != "undo" else None


def _add_folded(view: View, change: Change, folded: _Folded, records: dict[int, VerifiedRecord]) -> None:
    change["count"] = folded.counts[change["action"]]
    if also := {
        action: count for action, count in sorted(folded.counts.items()) if action != change["action"]
    }:
        change["also"] = also
    if not folded.is_of_one_session:
        change["session"] = None
    refs = (_find_subject(records[pos]) for pos in folded.examples if pos in records)
    change["ids"] = [name_shown(view, ref) for ref in refs if ref]


def _add_subject(
    view: View, change: Change, ref: Ref, memory: VerifiedRecord | None
) -> VerifiedRecord | None:
    """Name the memory that changed, and give its text. Return it, if it is still there."""
    space = view.holder(ref.log)
    if memory is None or not memory.is_memory or memory.leaf != ref.leaf:
        change["id"] = name_shown(view, ref)
        if ref.leaf in space.erased:
            change["erased"] = True
        return None
    change["id"] = ids.short_id(space, memory)
    if key := read_key(memory.data):
        change["key"] = key
    if not (key and is_deletion(memory.data)):
        change["content"] = _read_text(memory)
    if project := memory.data.get("project"):
        change["project"] = project
    if memory.is_masked:
        change["masked"] = True
    return memory


def _add_older(view: View, change: Change, ref: Ref, newer: VerifiedRecord | None) -> VerifiedRecord | None:
    """Name the memory that was replaced, and say how it differed. Return it, if its text is shown."""
    space = view.holder(ref.log)
    name, older = resolve_ref(space, ref)
    change["oldId"] = name if older else name_shown(view, ref)
    if older is None:
        if ref.leaf in space.erased:
            change["oldErased"] = True
        return None
    if change["action"] == "relabel" and newer and newer.data["content"] == older.data["content"]:
        before, after = _read_labels(older), _read_labels(newer)
        change["labels"] = {
            name: [before.get(name), after.get(name)]
            for name in before | after
            if before.get(name) != after.get(name)
        }
        return None
    change["oldContent"] = _read_text(older)
    if older.is_masked:
        change["masked"] = True
    return older


def _read_text(memory: VerifiedRecord) -> str:
    return str(memory.data.get("value", "") if read_key(memory.data) else memory.data["content"])


def _read_labels(memory: VerifiedRecord) -> dict[str, Any]:
    labels = {
        name: memory.data[name] for name in ("type", "project", "category", "tags") if name in memory.data
    }
    return labels | {member.name: member.read(memory.data) for member in OPTIONAL if member.is_shown}


def _add_particulars(view: View, change: Change, record: VerifiedRecord) -> None:
    """Add what only some actions have."""
    if record.is_memory:
        if change["action"] == "import" and "source" in record.data:
            change["source"] = record.data["source"]["kind"][:MAX_LABEL_CHARS]
    elif event := read_event(record.data):
        if change["action"] == "relate":
            change["relation"], change["toId"] = event.relation, name_shown(view, event.targets[1])
        elif event.op == "undo":
            space = view.holder(event.targets[0].log)
            pos = locate(space, event.targets[0])
            if pos is not None and (undone := space.verify_one(pos)):
                change["undoes"] = undone.data["op"]
