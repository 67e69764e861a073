"""A checked memory as lists show it, with its standing beside it."""

from collections.abc import Iterable
from typing import Literal

from ledger.format.events import Event, Ref, read_event
from ledger.format.record import is_salvaged
from ledger.index.fitness import FULL, Effect, Standing, fresh
from ledger.index.schema import STANDING, locate, mark
from ledger.memory import ids as handles
from ledger.memory.replies import Entry
from ledger.store.snapshot import Checked, View
from ledger.store.tree import IN_LIST, in_list, log_of

UNVERIFIED = "Salvaged from a damaged store: nothing shows that this is the text that was first written."
_LABELS: tuple[Literal["category", "project", "client"], ...] = ("category", "project", "client")
_SOURCE = ("kind", "at", "signer", "log", "index", "leafHash")
_REPLACED = 10


def standings(view: View, positions: Iterable[int]) -> dict[int, Standing]:
    rows = view.db.execute(
        f"SELECT m.pos, {STANDING} FROM memories m WHERE m.pos {IN_LIST}", in_list(positions)
    )
    return {pos: Standing(*standing) for pos, *standing in rows}


def signer_of(view: View, pos: int) -> str | None:
    """None for the log that this store writes."""
    log = view.held[log_of(pos)]
    return None if log.origin == view.state.current else log.signer.name


def entry(view: View, memory: Checked, standing: Standing | None) -> Entry:
    data, standing = memory.data, standing or fresh(0)
    shown: Entry = {
        "id": data["id"],
        "createdAt": data["createdAt"],
        "content": data["content"],
        "tags": data["tags"],
        "entryHash": data["entryHash"],
        "type": data["type"],
        "fitness": standing.fitness / FULL,
    }
    for label in _LABELS:
        if label in data:
            shown[label] = data[label]
    if signer := signer_of(view, memory.pos):
        shown["signer"], shown["log"] = signer, data["log"]
    if source := data.get("source"):
        shown["source"] = {
            key: source[key] for key in _SOURCE if key in source and len(str(source[key])) <= 256
        }
        if is_salvaged(memory.data):
            shown["unverified"] = UNVERIFIED
    if standing.archived:
        shown["archived"] = True
    if standing.superseded_by is not None:
        shown["supersededBy"] = replacement(view, memory, standing)[0]
    if older := links(view, memory, Effect.SUPERSEDES):
        shown["supersedes"] = list(dict.fromkeys(other_end(view, event, 1)[0] for _, event in older))[
            -_REPLACED:
        ]
    return shown


def replacement(view: View, memory: Checked, standing: Standing) -> tuple[str, Checked | None]:
    """A handle for the memory that superseded this one, and that memory if it can be shown."""
    events = (event for _, event in links(view, memory, Effect.SUPERSEDED))
    newer = [event for event in events if mark(event.targets[0].leaf) == standing.superseded_by]
    return other_end(view, newer[-1], 0) if newer else ("unknown", None)


def links(view: View, memory: Checked, effect: Effect) -> list[tuple[Checked, Event]]:
    """The checked `relate` events that have this effect on the memory, oldest first."""
    rows = view.db.execute(
        "SELECT pos FROM touches WHERE target = ? AND effect = ?", (memory.pos, int(effect))
    ).fetchall()
    if not rows:
        return []
    end = 0 if effect in (Effect.SUPERSEDES, Effect.RELATED_TO) else 1
    replaces = effect in (Effect.SUPERSEDES, Effect.SUPERSEDED)
    found = [
        (record, event)
        for record in view.check(pos for (pos,) in rows if isinstance(pos, int)).values()
        if (event := read_event(record.data))
        and event.op == "relate"
        and event.targets[end].leaf == memory.leaf
        and (event.relation == "supersedes") == replaces
    ]
    return sorted(found, key=lambda link: (link[1].clock, link[0].data["log"], link[0].pos))


def other_end(view: View, event: Event, end: int) -> tuple[str, Checked | None]:
    return referred(view, event.targets[end])


def referred(view: View, ref: Ref) -> tuple[str, Checked | None]:
    """A handle for what an event refers to, and its memory if that can be shown."""
    pos = locate(view, ref)
    record = view.check_one(pos) if pos is not None else None
    if record and record.is_memory and record.leaf == ref.leaf:
        return handles.name(view, record), record
    return f"#{ref.position}@{ref.log.partition('/')[2][:12]}", None
