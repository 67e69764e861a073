"""Write memories again as new records, with their labels, dates and standing, when the originals cannot stay."""

from collections.abc import Iterator, Mapping, Sequence

from ledger.proof.events import Ref, read_event
from ledger.proof.record import Json
from ledger.search.queries import events_affecting, read_states
from ledger.store.index.fitness import BY_PERSON, Effect
from ledger.store.index.snapshot import Snapshot, Writer
from ledger.store.snapshot import VerifiedRecord

_LINKS = {"log", "index", "nonce", "contentHash", "prevHash", "entryHash", "partOf"}
_RELATIONS = (Effect.SUPERSEDES, Effect.SUPERSEDED, Effect.RELATED_TO, Effect.RELATED_FROM)


def copy_memories(
    source: Snapshot, memories: Sequence[VerifiedRecord], writer: Writer, *, keep_ids: bool
) -> None:
    """Append a copy of each memory. It is pinned, disputed, archived or replaced as before, and relations hold."""
    states = read_states(source, [memory.pos for memory in memories])
    omitted = _LINKS if keep_ids else {*_LINKS, "id"}
    copies = writer.append_all(
        [{k: v for k, v in each.data.items() if k not in omitted} for each in memories]
    )
    refs = {
        memory.leaf: Ref(copy.data["log"], copy.data["index"], copy.leaf)
        for memory, copy in zip(memories, copies, strict=True)
    }
    if relations := list(_copy_relations(source, memories, writer, refs)):
        writer.append_all(relations)

    now, events = read_states(writer, [copy.pos for copy in copies]), list[Json]()
    for memory, copy in zip(memories, copies, strict=True):
        before, target = states[memory.pos], refs[memory.leaf].members()
        was_replaced, is_replaced = before.superseded_by is not None, now[copy.pos].superseded_by is not None
        if before.disputed:
            via = "person" if before.disputed == BY_PERSON else "agent"
            events.append({"op": "deprecate", "via": via, "target": target})
        if before.archived or (was_replaced and not is_replaced):
            events.append({"op": "deprecate", "intent": "archive", "target": target})
        elif is_replaced and not was_replaced:
            events.append({"op": "reinforce", "intent": "restore", "target": target})
        if before.pinned and not (before.archived or was_replaced):
            events.append({"op": "pin", "target": target})
    if events:
        writer.append_all(events)


def _copy_relations(
    source: Snapshot, memories: Sequence[VerifiedRecord], writer: Writer, copies: Mapping[bytes, Ref]
) -> Iterator[Json]:
    """Yield each relation of the memories whose other end is copied too, or is in the writer's store."""
    positions: set[int] = set()
    for memory in memories:
        for effect in _RELATIONS:
            positions.update(events_affecting(source, memory.pos, effect))
    events = filter(None, (read_event(record.data) for record in source.verify(positions).values()))
    for event in sorted(events, key=lambda event: event.clock):
        start, end = (copies.get(ref.leaf, ref) for ref in event.targets)
        if writer.log_named(start.log) and writer.log_named(end.log):
            yield {"op": "relate", "from": start.members(), "to": end.members(), "relation": event.relation}
