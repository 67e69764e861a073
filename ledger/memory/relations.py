"""Links between memories, and replacing one memory with another."""

from collections.abc import Iterator

from ledger.errors import InputError
from ledger.format.record import Json
from ledger.format.text import quoted
from ledger.index.queries import repeats
from ledger.memory import ids as handles
from ledger.memory import validation as inputs
from ledger.memory.render import replacement, standings
from ledger.memory.replies import RelateReply, Superseding, warned
from ledger.store.snapshot import Checked, View
from ledger.store.writer import Writer

DERIVED_FROM = "derived_from"


def relation_event(source: Checked, target: Checked, relation: str) -> Json:
    ends = {"from": handles.ref_to(source).members(), "to": handles.ref_to(target).members()}
    return {"op": "relate", **ends, "relation": relation}


def link(writer: Writer, source: Checked, target: Checked, relation: str) -> None:
    writer.append(relation_event(source, target, relation))


def relate(writer: Writer, from_id: str, to_id: str, relation: str) -> RelateReply:
    kind = (inputs.label("relation", relation) or "").strip()
    if not kind:
        raise InputError("`relation` is empty. Name the link, such as supersedes, supports or contradicts.")
    kind = "supersedes" if kind.lower() == "supersedes" else kind
    source, target = handles.require(writer, from_id), handles.require(writer, to_id)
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
    elif target.pos in [later.pos for later in successors(writer, source)][1:]:
        raise InputError(
            f"{quoted(to_id)} is a later version of {quoted(from_id)}, so this would hide every version. "
            f"Reinforce {quoted(from_id)} first, to bring it back."
        )
    else:
        supersede(writer, source, target, reply)
    return warned(writer, reply)


def supersede(writer: Writer, newer: Checked, older: Checked, reply: Superseding) -> None:
    """Repeats of the older text go with it, or the next recall would show one of them in its place."""
    line = list(successors(writer, older))
    link(writer, newer, older, "supersedes")
    if line and newer.pos not in {later.pos for later in line}:
        reply["note"] = (
            f"That memory had already been replaced. Its latest version, {handles.name(writer, line[-1])}, "
            "is not affected: supersede it too if it no longer holds."
        )
    if newer.data["contentHash"] != older.data["contentHash"]:
        spared = {later.pos for later in (*line, *successors(writer, newer))}
        for twin in repeats(writer, older):
            if twin.pos not in spared:
                link(writer, newer, twin, "supersedes")
                reply.setdefault("alsoSupersedes", []).append(handles.name(writer, twin))


def successors(view: View, memory: Checked) -> Iterator[Checked]:
    """The memory that replaced this one, the one that replaced that, and so on."""
    seen: set[int] = set()
    current: Checked | None = memory
    while current and current.pos not in seen:
        seen.add(current.pos)
        standing = standings(view, [current.pos]).get(current.pos)
        if current := replacement(view, current, standing)[1] if standing else None:
            yield current
