"""One memory whole, with its relations and the signed events that led to its standing."""

from typing import cast

from ledger.errors import InputError
from ledger.index.fitness import FULL, Effect, Standing, Step, apply, fresh
from ledger.index.replay import Replay
from ledger.index.schema import born
from ledger.memory import ids as handles
from ledger.memory.paging import fitting, size
from ledger.memory.render import entry, links, other_end, signer_of
from ledger.memory.replies import HistoryItem, MemoryReply, Relation, warned
from ledger.store.snapshot import Checked, View

_OPS: dict[int, str] = {
    Effect.ACCESS: "access",
    Effect.REINFORCE: "reinforce",
    Effect.DEPRECATE: "deprecate",
    Effect.SUPERSEDED: "superseded",
    Effect.SUPERSEDES: "supersedes",
    Effect.DECAY: "decay",
    Effect.ARCHIVE: "archive",
}
_ENVELOPE = 2500


def get_memory(view: View, handle: str, offset: int, chars: int | None) -> MemoryReply:
    memory = handles.require(view, handle)
    text = memory.data["content"]
    if not 0 <= offset <= len(text):
        raise InputError(
            f"`offset` must lie between 0 and {len(text)}, the length of this memory in characters."
        )
    standing, history, failed = _history(view, memory)
    reply = cast(MemoryReply, {"status": "ok", **entry(view, memory, standing)})
    reply["content"], reply["length"] = "", len(text)
    reply["accessCount"], reply["reinforcementCount"] = standing.accesses, standing.reinforcements
    reply["archived"] = bool(standing.archived)
    reply["log"], reply["index"], reply["leafHash"] = (
        memory.data["log"],
        memory.data["index"],
        memory.leaf.hex(),
    )
    reply["relations"], reply["history"] = _relations(view, memory), history
    if failed:
        reply["withheld"] = [handles.withheld(view, pos) for pos in failed[:10]]
    if "details" in memory.data:
        reply["details"] = memory.data["details"]
    warned(view, reply)
    if chars:
        _make_room(reply, chars // 5)
    reply["content"] = (
        fitting(text[offset:], max(chars - size(reply) - _ENVELOPE, 1000)) if chars else text[offset:]
    )
    if offset + len(reply["content"]) < len(text):
        reply["truncated"], reply["nextOffset"] = True, offset + len(reply["content"])
    return reply


def _make_room(reply: MemoryReply, room: int) -> None:
    """The text comes first. A correction's parts are in it too."""
    omitted = {}
    if size(reply.get("details")) > room:
        omitted["details"] = len(reply.pop("details"))
    for name, items in (
        ("tags", reply["tags"]),
        ("history", reply["history"]),
        ("relations", reply["relations"]),
    ):
        costs = [size(item) + 2 for item in items]
        excess, count = sum(costs) - room, 0
        while excess > 0:
            excess, count = excess - costs[count], count + 1
        if count:
            del items[:count]
            omitted[name] = count
    if omitted:
        reply["omitted"], reply["truncated"] = omitted, True


def _history(view: View, memory: Checked) -> tuple[Standing, list[HistoryItem], list[int]]:
    """Folds the events afresh. A run of accesses is one item, and a sweep that changed nothing is none."""
    standing = fresh(born(memory))
    changes: list[tuple[Step, Standing, int]] = []
    for step in Replay(view).steps(memory.pos):
        before, standing = standing, apply(standing, step)
        if step.effect == Effect.ACCESS and changes and changes[-1][0].effect == Effect.ACCESS:
            changes[-1] = step, standing, changes[-1][2] + step.value
        elif standing._replace(idle_since=0) != before._replace(idle_since=0):
            changes.append((step, standing, step.value))

    effects = {step.event: _OPS.get(step.effect, "") for step, _, _ in changes}
    records = {
        pos: record
        for pos, record in view.check(effects).items()
        if record.data["op"] == ("relate" if effects[pos].startswith("supersede") else effects[pos])
    }
    items = [_item(view, memory, "remember", fresh(0))]
    for step, after, count in changes:
        if step.event in records:
            items.append(_item(view, records[step.event], effects[step.event], after))
            if step.effect == Effect.ACCESS:
                items[-1]["count"] = count
    return standing, items, [step.event for step, _, _ in changes if step.event not in records]


def _item(view: View, record: Checked, op: str, standing: Standing) -> HistoryItem:
    item: HistoryItem = {
        "op": op,
        "createdAt": record.data["createdAt"],
        "fitness": standing.fitness / FULL,
        "archived": bool(standing.archived),
        "log": record.data["log"],
        "index": record.data["index"],
    }
    if signer := signer_of(view, record.pos):
        item["signer"] = signer
    return item


def _relations(view: View, memory: Checked) -> list[Relation]:
    relations: dict[tuple[str, str, str], Relation] = {}
    for effect in (Effect.SUPERSEDES, Effect.RELATED_TO, Effect.SUPERSEDED, Effect.RELATED_FROM):
        end, direction = (1, "out") if effect in (Effect.SUPERSEDES, Effect.RELATED_TO) else (0, "in")
        for record, event in links(view, memory, effect):
            name, other = other_end(view, event, end)
            relation: Relation = {
                "relation": event.relation,
                "direction": direction,
                "id": name,
                "status": "ok"
                if other
                else "forgotten"
                if event.targets[end].leaf in view.erased
                else "unavailable",
                "createdAt": record.data["createdAt"],
            }
            if signer := signer_of(view, record.pos):
                relation["signer"] = signer
            relations.setdefault((event.relation, direction, name), relation)
    return sorted(relations.values(), key=lambda relation: relation["createdAt"])
