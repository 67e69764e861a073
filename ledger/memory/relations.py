"""Links between memories, and replacing one memory with another."""

from collections.abc import Iterator

from ledger.errors import InputError
from ledger.format.record import Json
from ledger.format.text import quoted
from ledger.index.queries import active_duplicates, read_states
from ledger.memory import ids, validation
from ledger.memory.render import find_replacement
from ledger.memory.replies import RelateReply, Superseding, with_warnings
from ledger.store.snapshot import Snapshot, VerifiedRecord
from ledger.store.writer import Writer

DERIVED_FROM = "derived_from"


def relation_event(source: VerifiedRecord, target: VerifiedRecord, relation: str) -> Json:
    ends = {"from": ids.ref_to(source).members(), "to": ids.ref_to(target).members()}
    return {"op": "relate", **ends, "relation": relation}


def link(writer: Writer, source: VerifiedRecord, target: VerifiedRecord, relation: str) -> None:
    writer.append(relation_event(source, target, relation))


def relate(writer: Writer, from_id: str, to_id: str, relation: str) -> RelateReply:
    kind = (validation.check_label("relation", relation) or "").strip()
    if not kind:
        raise InputError("`relation` is empty. Name the link, such as supersedes, supports or contradicts.")
    kind = "supersedes" if kind.lower() == "supersedes" else kind
    source, target = ids.require(writer, from_id), ids.require(writer, to_id)
    if source.pos == target.pos:
        raise InputError("A memory cannot be related to itself. Pass two different ids.")
    reply: RelateReply = {
        "status": "related",
        "from": source.data["id"],
        "to": target.data["id"],
        "relation": kind,
    }
    if kind != "supersedes":
        link(writer, source, target, kind)
    elif target.pos in [later.pos for later in iter_successors(writer, source)][1:]:
        raise InputError(
            f"{quoted(to_id)} is a later version of {quoted(from_id)}, so this would hide every version. "
            f"Reinforce {quoted(from_id)} first, to bring it back."
        )
    else:
        supersede(writer, source, target, reply)
    return with_warnings(writer, reply)


def supersede(writer: Writer, newer: VerifiedRecord, older: VerifiedRecord, reply: Superseding) -> None:
    """Repeats of the older text go with it, or the next recall would show one of them in its place."""
    line = list(iter_successors(writer, older))
    link(writer, newer, older, "supersedes")
    if line and newer.pos not in {later.pos for later in line}:
        reply["note"] = (
            f"That memory had already been replaced. Its latest version, {ids.short_id(writer, line[-1])}, "
            "is not affected: supersede it too if it no longer holds."
        )
    if newer.data["contentHash"] != older.data["contentHash"]:
        spared = {later.pos for later in (*line, *iter_successors(writer, newer))}
        for twin in active_duplicates(writer, older):
            if twin.pos not in spared:
                link(writer, newer, twin, "supersedes")
                reply.setdefault("alsoSupersedes", []).append(ids.short_id(writer, twin))


def iter_successors(snapshot: Snapshot, memory: VerifiedRecord) -> Iterator[VerifiedRecord]:
    """The memory that replaced this one, the one that replaced that, and so on."""
    seen: set[int] = set()
    current: VerifiedRecord | None = memory
    while current and current.pos not in seen:
        seen.add(current.pos)
        state = read_states(snapshot, [current.pos]).get(current.pos)
        if current := find_replacement(snapshot, current, state)[1] if state else None:
            yield current
