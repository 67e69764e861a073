"""Rate, pin and clear memories. Each appends events, from which the index derives a memory's state."""

from collections.abc import Iterable, Sequence

from ledger.errors import InputError, Message, run, sentences
from ledger.memory import ids
from ledger.memory.relations import add_conflicts, iter_successors, list_replaced
from ledger.memory.replies import PinReply, RatingReply, with_warnings
from ledger.proof.events import INTENTS
from ledger.proof.members import is_expired
from ledger.proof.record import Json
from ledger.proof.text import quoted
from ledger.search.queries import read_states, read_visible_flags
from ledger.search.style import PAST_TURN, SECRET
from ledger.search.view import View
from ledger.store.index.fitness import BY_PERSON, FULL
from ledger.store.index.snapshot import Snapshot, Writer
from ledger.store.snapshot import VerifiedRecord

_MAX_REPLACED = 10


def mark_event(op: str, memory: VerifiedRecord) -> Json:
    return {"op": op, "target": ids.ref_to(memory).members()}


def status_event(intent: str, memory: VerifiedRecord) -> Json:
    """Return the event that archives or restores a memory."""
    return mark_event(INTENTS[intent], memory) | {"intent": intent}


def dispute_event(memory: VerifiedRecord, *, by_agent: bool) -> Json:
    """Return the event that says that a memory is wrong. Only a person's silences what a person wrote."""
    return mark_event("deprecate", memory) | {"via": "agent" if by_agent else "person"}


def reinforce(writer: Writer, memory: VerifiedRecord) -> RatingReply:
    writer.append(mark_event("reinforce", memory))
    reply = _describe_rating(writer, "reinforced", memory)
    add_conflicts(View(writer), [memory], reply)
    if note := explain_expired(writer, [memory]):
        reply["note"] = sentences(reply.get("note"), note)
    return with_warnings(writer, reply)


def explain_expired(snapshot: Snapshot, memories: Iterable[VerifiedRecord]) -> Message | None:
    """Say so if one of these has expired, since no rating, pin or restore brings it back."""
    for memory in memories:
        if is_expired(memory.data, snapshot.now):
            name = ids.unverified_id(snapshot, memory.pos)
            step = run("remember", "TEXT", "--supersedes", name, "--expires", "never")
            return f"{name} has expired, and stays out of recall. To renew it, " + step + "."
    return None


def deprecate(writer: Writer, memory: VerifiedRecord, *, by_agent: bool) -> RatingReply:
    """Dispute a memory. What it had replaced stays replaced, since that may be wrong too."""
    writer.append(dispute_event(memory, by_agent=by_agent))
    reply = _describe_rating(writer, "deprecated", memory)
    add_conflicts(View(writer), [memory], reply, unwanted=True)
    if replaced := list_replaced(writer, memory)[:_MAX_REPLACED]:
        reply["replaced"] = [ids.short_id(writer, older) for older in replaced]
        name = ids.unverified_id(writer, replaced[0].pos)
        note = f"It had replaced {name}. If that one is right after all, bring it back: "
        reply["note"] = sentences(reply.get("note"), note + run("reinforce", name) + ".")
    return with_warnings(writer, reply)


def _describe_rating(writer: Writer, status: str, memory: VerifiedRecord) -> RatingReply:
    state = read_states(writer, [memory.pos])[memory.pos]
    return {
        "status": status,
        "id": memory.data["id"],
        "fitness": state.fitness / FULL,
        "archived": bool(state.archived),
        "reinforcementCount": state.reinforcements,
    }


def clear(writer: Writer, handles: Sequence[str]) -> PinReply:
    """Record that what looks like a secret in these memories is none."""
    memories = _require_all(writer, handles)
    flags = read_visible_flags(writer, memories)
    events = [mark_event("clear", memory) for pos, memory in memories.items() if flags[pos] & SECRET]
    if events:
        writer.append_all(events)
    names = [ids.short_id(writer, memory) for memory in memories.values()]
    return with_warnings(writer, PinReply(status="cleared", ids=names, changed=len(events)))


def set_pinned(writer: Writer, handles: Sequence[str], pinned: bool) -> PinReply:
    """Append a `pin` or `unpin` event for each memory that it would change."""
    memories = _require_all(writer, handles)
    op = "pin" if pinned else "unpin"
    states, events = read_states(writer, memories), []
    for pos, memory in memories.items():
        if pinned and states[pos].superseded_by is not None:
            name, later = ids.short_id(writer, memory), list(iter_successors(writer, memory))
            step = run("pin", ids.short_id(writer, later[-1])) if later else run("restore", name)
            raise InputError(
                f"{quoted(name)} was replaced, so a pin would not show it. Instead, " + step + "."
            )
        is_hidden = states[pos].archived or states[pos].disputed == BY_PERSON
        if states[pos].pinned != pinned or (pinned and is_hidden):
            events.append(mark_event(op, memory))
    names = [ids.short_id(writer, memory) for memory in memories.values()]
    if events:
        writer.append_all(events)
    status = "pinned" if pinned else "unpinned"
    reply = with_warnings(writer, PinReply(status=status, ids=names, changed=len(events)))
    if pinned and any(
        flags & (SECRET | PAST_TURN) for flags in read_visible_flags(writer, memories).values()
    ):
        note = "A briefing never pins a past turn, or a memory with a suspected secret. To find those, "
        reply["warning"] = sentences(reply.get("warning"), note + run("scan") + ".")
    if pinned and (expired := explain_expired(writer, memories.values())):
        reply["warning"] = sentences(reply.get("warning"), expired)
    return reply


def _require_all(writer: Writer, handles: Sequence[str]) -> dict[int, VerifiedRecord]:
    if not handles:
        raise InputError("No memory was chosen. Pass at least one id.")
    return {memory.pos: memory for memory in (ids.require(writer, handle) for handle in handles)}
