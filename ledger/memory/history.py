"""One memory in full, with its relations and the signed events that led to its state."""

from typing import cast

from ledger.errors import InputError
from ledger.memory import ids
from ledger.memory.paging import json_size, truncate_to_fit
from ledger.memory.relations import add_conflicts, iter_successors
from ledger.memory.render import UNLISTED, add_members, find_relations, render_entry, resolve_end, signer_of
from ledger.memory.replies import Answer, HistoryItem, MemoryReply, Relation, with_warnings
from ledger.memory.windows import find_window
from ledger.proof.keyed import read_key
from ledger.search.queries import read_states
from ledger.search.view import View
from ledger.store.index.fitness import FULL, Effect, FitnessEvent, MemoryState, apply, initial_state
from ledger.store.index.replay import Replay
from ledger.store.index.schema import decay_start
from ledger.store.index.snapshot import Snapshot
from ledger.store.snapshot import VerifiedRecord

_OPS: dict[int, str] = {
    Effect.ACCESS: "access",
    Effect.REINFORCE: "reinforce",
    Effect.DEPRECATE: "deprecate",
    Effect.SUPERSEDED: "superseded",
    Effect.SUPERSEDES: "supersedes",
    Effect.DECAY: "decay",
    Effect.ARCHIVE: "archive",
    Effect.ARCHIVE_ONE: "archive",
    Effect.RESTORE: "restore",
    Effect.PIN: "pin",
    Effect.UNPIN: "unpin",
    Effect.CLEAR: "clear",
    Effect.CARRY_DISPUTE: "relabel",
    Effect.CARRY_BRIEFED: "relabel",
    Effect.CARRY_FITNESS: "relabel",
    Effect.CARRY_ACCESSES: "relabel",
    Effect.CARRY_REINFORCEMENTS: "relabel",
}
_ENVELOPE = 2500
"""Room in a reply for what the server adds, and for a warning's commands."""


def get_memory(view: View, handle: str, offset: int, chars: int | None) -> Answer[MemoryReply]:
    memory = ids.require_across(view, handle)
    home = view.home(memory)
    text = memory.data["content"]
    if not 0 <= offset <= len(text):
        raise InputError(f"`offset` must lie between 0 and {len(text)}, this memory's length in characters.")
    state = read_states(home, [memory.pos]).get(memory.pos) or initial_state(0)
    history, failed = _replay(home, memory)
    entry = render_entry(view, memory, state)
    add_members(entry, memory.data, UNLISTED)
    reply = cast(MemoryReply, {"status": "ok", **entry})
    reply["content"], reply["length"] = "", len(text)
    reply["accessCount"], reply["reinforcementCount"] = state.accesses, state.reinforcements
    reply["archived"] = bool(state.archived)
    reply["log"], reply["index"] = memory.data["log"], memory.data["index"]
    if not memory.is_masked:
        reply["leafHash"] = memory.leaf.hex()
    reply["relations"], reply["history"] = _list_relations(home, memory), history
    if window := find_window(home, memory):
        reply["window"] = window
    if failed:
        reply["withheld"] = [ids.describe_withheld(home, pos) for pos in failed[:10]]
    if "details" in memory.data:
        reply["details"] = memory.data["details"]
    if later := list(iter_successors(home, memory)):
        reply["latest"] = ids.short_id(home, later[-1])
    add_conflicts(view, [memory], reply)
    with_warnings(view, reply)
    rest = text[offset:]
    if chars:
        _make_room(reply, chars // 5)
        rest = truncate_to_fit(rest, max(chars - json_size(reply) - _ENVELOPE, 1000))
    reply["content"] = rest
    if offset + len(rest) < len(text):
        reply["truncated"], reply["nextOffset"] = True, offset + len(rest)
    return Answer(reply, [memory])


def _make_room(reply: MemoryReply, room: int) -> None:
    """Trim the other members to leave room for the text, which also contains a correction's parts."""
    omitted = {}
    if json_size(reply.get("details")) > room:
        omitted["details"] = len(reply.pop("details"))
    if json_size(reply.get("value")) > room:
        del reply["value"]
        omitted["value"] = 1
    for name in ("tags", "history", "relations"):
        items = reply[name]
        costs = [json_size(item) + 2 for item in items]
        excess, count = sum(costs) - room, 0
        while excess > 0:
            excess, count = excess - costs[count], count + 1
        if count:
            del items[:count]
            omitted[name] = count
    if omitted:
        reply["omitted"], reply["truncated"] = omitted, True


def _replay(snapshot: Snapshot, memory: VerifiedRecord) -> tuple[list[HistoryItem], list[int]]:
    """Replay a memory's events. A run of accesses is one item, and an event that changed nothing is skipped."""
    state = initial_state(decay_start(memory))
    changes: list[tuple[FitnessEvent, MemoryState, int]] = []
    steps = [] if read_key(memory.data) else Replay(snapshot.index).list_events(memory.pos)
    for step in steps:
        if step.effect == Effect.BRIEFED:
            step = step._replace(effect=Effect.ACCESS)
        before, state = state, apply(state, step)
        if step.effect == Effect.ACCESS and changes and changes[-1][0].effect == Effect.ACCESS:
            changes[-1] = step, state, changes[-1][2] + step.value
        elif changes and changes[-1][0].event == step.event:
            changes[-1] = step, state, step.value
        elif state._replace(idle_since=before.idle_since, supersedes=before.supersedes) != before:
            changes.append((step, state, step.value))

    effects = {step.event: _OPS.get(step.effect, "") for step, _, _ in changes}
    records = snapshot.verify(effects)
    items = [_render_item(snapshot, memory, "remember", initial_state(0))]
    for step, after, count in changes:
        if step.event in records:
            items.append(_render_item(snapshot, records[step.event], effects[step.event], after))
            if step.effect == Effect.ACCESS:
                items[-1]["count"] = count
    return items, [step.event for step, _, _ in changes if step.event not in records]


def _render_item(snapshot: Snapshot, record: VerifiedRecord, op: str, state: MemoryState) -> HistoryItem:
    item: HistoryItem = {
        "op": op,
        "createdAt": record.data["createdAt"],
        "fitness": state.fitness / FULL,
        "archived": bool(state.archived),
        "log": record.data["log"],
        "index": record.data["index"],
    }
    if signer := signer_of(snapshot, record.pos):
        item["signer"] = signer
    return item


def _list_relations(snapshot: Snapshot, memory: VerifiedRecord) -> list[Relation]:
    relations: dict[tuple[str, str, str], Relation] = {}
    for effect in (Effect.SUPERSEDES, Effect.RELATED_TO, Effect.SUPERSEDED, Effect.RELATED_FROM):
        end, direction = (1, "out") if effect in (Effect.SUPERSEDES, Effect.RELATED_TO) else (0, "in")
        for record, event in find_relations(snapshot, memory, effect):
            name, other = resolve_end(snapshot, event, end)
            absent = "forgotten" if event.targets[end].leaf in snapshot.erased else "unavailable"
            relation: Relation = {
                "relation": event.relation,
                "direction": direction,
                "id": name,
                "status": "ok" if other else absent,
                "createdAt": record.data["createdAt"],
            }
            if signer := signer_of(snapshot, record.pos):
                relation["signer"] = signer
            relations.setdefault((event.relation, direction, name), relation)
    return sorted(relations.values(), key=lambda relation: relation["createdAt"])
