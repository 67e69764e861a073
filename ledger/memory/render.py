"""Render a verified memory and its state as a list entry."""

from contextlib import suppress
from typing import NamedTuple

from ledger.memory import ids
from ledger.memory.checkouts import get_checkouts
from ledger.memory.replies import Entry
from ledger.proof.errors import FormatError
from ledger.proof.events import Event, Ref, read_event
from ledger.proof.keyed import is_deletion, read_key, read_value
from ledger.proof.members import BRANCH, OPTIONAL, Member, is_expired, is_past_turn, read_session, read_via
from ledger.proof.record import Json, is_salvaged
from ledger.search import queries
from ledger.search.view import View
from ledger.store.index import versions
from ledger.store.index.fitness import FULL, Effect, MemoryState, initial_state
from ledger.store.index.schema import hash_prefix, locate
from ledger.store.index.snapshot import Snapshot
from ledger.store.snapshot import VerifiedRecord
from ledger.store.tree import log_of

UNVERIFIED = "Salvaged from a damaged store: nothing shows that this is the text that was first written."
CORRECTION_PARTS = ("mistake", "correction", "lesson")
_SOURCE = ("kind", "at", "signer", "log", "index", "leafHash")
_MAX_SUPERSEDED = 10
_LISTED = [member for member in OPTIONAL if member.is_shown and member.is_listed]
UNLISTED = [member for member in OPTIONAL if member.is_shown and not member.is_listed]


class End(NamedTuple):
    """The memory at one end of a relation. It may have been forgotten."""

    pos: int
    leaf: bytes


def signer_of(snapshot: Snapshot, pos: int) -> str | None:
    """Return the signer's name, or None for the log that this store writes."""
    log = snapshot.held[log_of(pos)]
    return None if log.origin == snapshot.state.current else log.signer.name


def machine_of(snapshot: Snapshot, pos: int) -> str | None:
    """Return the name of the machine that wrote a record, if it is known and is not this one."""
    log = snapshot.held[log_of(pos)]
    return None if log.origin == snapshot.state.current else log.signer.machine or None


def is_mine(view: View, memory: VerifiedRecord) -> bool:
    return view.home(memory).held[log_of(memory.pos)].signer.own


def render_entry(view: View, memory: VerifiedRecord, state: MemoryState | None) -> Entry:
    snapshot, data, state = view.home(memory), memory.data, state or initial_state(0)
    entry: Entry = {
        "id": data["id"],
        "createdAt": data["createdAt"],
        "content": data["content"],
        "tags": data["tags"],
        "type": data["type"],
        "fitness": state.fitness / FULL,
    }
    if memory.is_masked:
        entry["masked"], entry["secrets"] = True, data["secrets"]
    else:
        entry["entryHash"] = data["entryHash"]
    for label in ("category", "project", "client"):
        if label in data:
            entry[label] = data[label]
    if via := read_via(data):
        entry["via"] = via
    if session := read_session(data):
        entry["session"] = session
    add_members(entry, data, _LISTED)
    checkouts = get_checkouts(view)
    if branch := BRANCH.read(data) if is_past_turn(data) else checkouts.name_other_branch(data):
        entry["branch"] = branch
    if gone := checkouts.list_gone(data):
        entry["gone"] = gone
    if key := read_key(data):
        entry["key"] = key
        if is_deletion(data):
            entry["deleted"] = True
        else:
            with suppress(FormatError):
                entry["value"] = read_value(data)
    if view.names:
        entry["space"], entry["author"] = view.names[snapshot], snapshot.held[log_of(memory.pos)].signer.name
    if machine := machine_of(snapshot, memory.pos):
        entry["machine"] = machine
    if signer := signer_of(snapshot, memory.pos):
        entry["signer"], entry["log"] = signer, data["log"]
    if source := data.get("source"):
        entry["source"] = {k: source[k] for k in _SOURCE if k in source and len(str(source[k])) <= 256}
        if is_salvaged(memory.data):
            entry["unverified"] = UNVERIFIED
    if state.pinned:
        entry["pinned"] = True
    if state.disputed:
        entry["disputed"] = True
    if is_expired(data, snapshot.now):
        entry["expired"] = True
    if state.archived and not key:
        entry["archived"] = True
    if state.superseded_by is not None:
        entry["supersededBy"] = find_replacement(snapshot, memory, state)[0]
    if state.supersedes and (older := find_relations(snapshot, memory, Effect.SUPERSEDES)):
        handles = dict.fromkeys(resolve_end(snapshot, event, 1)[0] for _, event in older)
        entry["supersedes"] = list(handles)[-_MAX_SUPERSEDED:]
    return entry


def add_members(entry: Entry, memory: Json, members: list[Member]) -> None:
    for member in members:
        if member.name in memory and (value := member.read(memory)) is not None:
            entry[member.name] = value  # type: ignore[literal-required]


def find_replacement(
    snapshot: Snapshot, memory: VerifiedRecord, state: MemoryState
) -> tuple[str, VerifiedRecord | None]:
    """Return a handle for the memory that superseded this one, and that memory if it is available."""
    if read_key(memory.data):
        later = versions.find_next(snapshot.index, memory.pos)
        record = None if later is None else snapshot.verify_one(later)
        return ids.short_id(snapshot, record) if record else "unknown", record
    events = (event for _, event in find_relations(snapshot, memory, Effect.SUPERSEDED))
    newer = [event for event in events if hash_prefix(event.targets[0].leaf) == state.superseded_by]
    return resolve_end(snapshot, newer[-1], 0) if newer else ("unknown", None)


def find_relations(
    snapshot: Snapshot, memory: VerifiedRecord | End, effect: Effect
) -> list[tuple[VerifiedRecord, Event]]:
    """Return the verified `relate` events that have this effect on the memory, oldest first."""
    positions = queries.events_affecting(snapshot, memory.pos, effect)
    if not positions:
        return []
    end = 0 if effect in (Effect.SUPERSEDES, Effect.RELATED_TO) else 1
    replaces = effect in (Effect.SUPERSEDES, Effect.SUPERSEDED)
    found = [
        (record, event)
        for record in snapshot.verify(positions).values()
        if (event := read_event(record.data))
        and event.op == "relate"
        and event.targets[end].leaf == memory.leaf
        and (event.relation == "supersedes") == replaces
    ]
    return sorted(found, key=lambda link: (link[1].clock, link[0].data["log"], link[0].pos))


def resolve_end(snapshot: Snapshot, event: Event, end: int) -> tuple[str, VerifiedRecord | None]:
    return resolve_ref(snapshot, event.targets[end])


def resolve_ref(snapshot: Snapshot, ref: Ref) -> tuple[str, VerifiedRecord | None]:
    """Return a handle for a reference, and its memory if that is available."""
    pos = locate(snapshot, ref)
    record = snapshot.verify_one(pos) if pos is not None else None
    if record and record.is_memory and record.leaf == ref.leaf:
        return ids.short_id(snapshot, record), record
    return f"#{ref.position}@{ref.log.partition('/')[2][:12]}", None
