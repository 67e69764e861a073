"""Remember, rate, pin and forget. Each acts on verified records, and appends to the log."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from ledger.errors import REPAIR, InputError, IntegrityError, run, sentences
from ledger.memory import ids, validation
from ledger.memory.author import Author
from ledger.memory.erasure import apply_forgets, erase, erase_original
from ledger.memory.relations import MAX_LISTED, add_conflicts, find_derivations, iter_successors, supersede
from ledger.memory.render import resolve_end
from ledger.memory.replies import ForgetReply, PinReply, RatingReply, RememberReply, with_warnings
from ledger.memory.screening import find_secrets, join_texts
from ledger.proof.events import INTENTS, Carried
from ledger.proof.members import OPTIONAL, read_first_leaf, read_optional
from ledger.proof.record import Json
from ledger.proof.text import quoted
from ledger.proof.times import format_time, now_ms
from ledger.search.queries import duplicates, read_recency, read_states, read_visible_flags
from ledger.search.style import CAPTURED, SECRET
from ledger.search.view import View
from ledger.store.index.fitness import FULL
from ledger.store.index.snapshot import Snapshot, Writer
from ledger.store.snapshot import VerifiedRecord

_NOT_REACHED = [
    "exports and proofs that were already written",
    "your own tables in the SQL workspace",
    "files that it was imported from",
    "backups, including those of the key directory, whose index has the memories' words",
    "other machines and the sync location until this store syncs with them, and that location's own history",
]


def inherit_labels(draft: Json, older: VerifiedRecord, omitted: Iterable[str]) -> Json:
    """Copy the omitted labels from the older version, or replacing a preference would confine it to one project."""
    draft, names = draft.copy(), set(omitted)
    if "project" in names:
        names |= {"checkout", *(member.name for member in OPTIONAL if member.follows_project)}
    elif draft.get("project") == older.data.get("project") and "checkout" not in draft:
        names.add("checkout")
    optional = {member.name for member in OPTIONAL}
    held = {name: value for name, value in older.data.items() if name not in optional} | read_optional(
        older.data
    )
    if held["type"] not in validation.TYPES:
        names.discard("type")
    for name in names:
        if name in held:
            draft[name] = held[name]
        else:
            draft.pop(name, None)
    return draft


def remember(
    writer: Writer, author: Author, draft: Json, older: VerifiedRecord | None, *, keep_pin: bool = False
) -> tuple[RememberReply, VerifiedRecord]:
    if older and draft["content"] == older.data["content"]:
        draft = _keep_origin(writer, older) | draft
    draft, secrets = author.complete(draft, older and older.data)
    memory = writer.append(draft)
    data = memory.data
    reply: RememberReply = {
        "status": "remembered",
        "id": data["id"],
        "contentHash": data["contentHash"],
        "prevHash": data["prevHash"],
        "entryHash": data["entryHash"],
        "length": len(data["content"].encode("utf-16-le")) // 2,  # UTF-16 units, as in verifiable-memory-mcp
        "index": data["index"],
    }
    if "project" in data:
        reply["project"] = data["project"]
    if others := duplicates(writer, memory, 4):
        reply["duplicateOf"] = ids.short_id(writer, others[0])
    if older:
        if _stays_cleared(writer, memory, older):
            writer.append(mark_event("clear", memory))
            secrets = []
        _replace(writer, memory, older, reply, keep_pin)
        reply["supersedes"] = ids.short_id(writer, older)
    if secrets:
        reply["secrets"] = secrets
        reply["note"] = sentences(author.explain(secrets, data), reply.get("note"))
    return with_warnings(writer, reply), memory


def _keep_origin(writer: Writer, older: VerifiedRecord) -> Json:
    """Return what a memory keeps when only its labels change: its date, its identity and a correction's parts."""
    first = read_first_leaf(older.data) or older.leaf
    source = {"kind": "relabel", "at": format_time(now_ms()), "first": first.hex()}
    # With these, `import --update` still knows the note.
    source |= {
        name: value for name, value in older.data.get("source", {}).items() if name in ("file", "folder")
    }
    kept: Json = {"createdAt": format_time(read_recency(writer, older.pos)), "source": source}
    if "details" in older.data:
        kept["details"] = older.data["details"]
    return kept


def _stays_cleared(writer: Writer, memory: VerifiedRecord, older: VerifiedRecord) -> bool:
    """Return whether a new version's suspected secrets are all among those that a person cleared in the older."""
    if not read_states(writer, [older.pos])[older.pos].cleared:
        return False
    values = list_values(memory.data)
    return bool(values) and values <= list_values(older.data)


def list_values(memory: Json) -> set[str]:
    """Return the values of a memory's suspected secrets."""
    text = join_texts(memory)
    return {text[secret.start : secret.end] for secret in find_secrets(text)}


def mark_event(op: str, memory: VerifiedRecord) -> Json:
    return {"op": op, "target": ids.ref_to(memory).members()}


def _replace(
    writer: Writer, memory: VerifiedRecord, older: VerifiedRecord, reply: RememberReply, keep_pin: bool
) -> None:
    """Supersede a memory. If only its labels change, its fitness, counts and status carry over."""
    state, name = read_states(writer, [older.pos])[older.pos], memory.data["id"]
    is_relabelled = memory.data["contentHash"] == older.data["contentHash"]
    carried = Carried(state.fitness, state.accesses, state.reinforcements)
    supersede(writer, memory, older, reply, carried if is_relabelled else None)
    if is_relabelled and state.archived:
        writer.append(status_event("archive", memory))
        note = "It is archived, like the memory that it replaces. To bring it back, " + run("restore", name)
        reply["note"] = sentences(reply.get("note"), note + ".")
    elif state.pinned and keep_pin:
        writer.append(mark_event("pin", memory))
    elif state.pinned:
        note = "The older memory was pinned, and this one is not. To pin it, " + run("pin", name)
        reply["note"] = sentences(reply.get("note"), note + ".")


def rate(writer: Writer, op: str, memory: VerifiedRecord) -> RatingReply:
    """Append a `reinforce` or `deprecate` event."""
    writer.append(mark_event(op, memory))
    state = read_states(writer, [memory.pos])[memory.pos]
    reply: RatingReply = {
        "status": f"{op.removesuffix('e')}ed",
        "id": memory.data["id"],
        "fitness": state.fitness / FULL,
        "archived": bool(state.archived),
        "reinforcementCount": state.reinforcements,
    }
    add_conflicts(View(writer), [memory], reply, unwanted=op == "deprecate")
    return with_warnings(writer, reply)


def status_event(intent: str, memory: VerifiedRecord) -> Json:
    """Return the event that archives or restores a memory."""
    return mark_event(INTENTS[intent], memory) | {"intent": intent}


def clear(writer: Writer, handles: Sequence[str]) -> PinReply:
    """Record that what looks like a secret in these memories is none."""
    if not handles:
        raise InputError("No memory was chosen. Pass at least one id.")
    memories = {memory.pos: memory for memory in (ids.require(writer, handle) for handle in handles)}
    flags = read_visible_flags(writer, memories)
    events = [mark_event("clear", memory) for pos, memory in memories.items() if flags[pos] & SECRET]
    if events:
        writer.append_all(events)
    names = [ids.short_id(writer, memory) for memory in memories.values()]
    return with_warnings(writer, PinReply(status="cleared", ids=names, changed=len(events)))


def set_pinned(writer: Writer, handles: Sequence[str], pinned: bool) -> PinReply:
    """Append a `pin` or `unpin` event for each memory that it would change."""
    if not handles:
        raise InputError("No memory was chosen. Pass at least one id.")
    memories = {memory.pos: memory for memory in (ids.require(writer, handle) for handle in handles)}
    op, states, events = "pin" if pinned else "unpin", read_states(writer, memories), []
    for pos, memory in memories.items():
        if pinned and states[pos].superseded_by is not None:
            name, later = ids.short_id(writer, memory), list(iter_successors(writer, memory))
            step = run("pin", ids.short_id(writer, later[-1])) if later else run("restore", name)
            raise InputError(
                f"{quoted(name)} was replaced, so a pin would not show it. Instead, " + step + "."
            )
        if states[pos].pinned != pinned or (pinned and states[pos].archived):
            events.append(mark_event(op, memory))
    names = [ids.short_id(writer, memory) for memory in memories.values()]
    if events:
        writer.append_all(events)
    reply = with_warnings(writer, PinReply(status=f"{op}ned", ids=names, changed=len(events)))
    if pinned and any(flags & (SECRET | CAPTURED) for flags in read_visible_flags(writer, memories).values()):
        note = "A briefing never pins a captured turn, or a memory with a suspected secret. To find those, "
        reply["warning"] = sentences(reply.get("warning"), note + run("scan") + ".")
    return reply


def forget(writer: Writer, handle: str, folder: Path) -> ForgetReply:
    """Erase a memory, and report where its text may remain. `folder` is the store's."""
    reply: ForgetReply = {
        "status": "forgotten",
        "id": handle,
        "sameText": [],
        "derived": [],
        "related": [],
        "notReached": list_not_reached(folder),
    }
    if (pos := find_erasable(writer, handle)) is None:
        return with_warnings(writer, reply)
    records, same = writer.verify([pos]), []
    if record := records.get(pos):
        reply["id"], reply["derived"] = record.data["id"], [name for name, _ in list_derived(writer, record)]
        same = duplicates(writer, record, MAX_LISTED)
    erase_all(writer, [pos], records)
    reply["sameText"] = [ids.short_id(writer, other) for other in same if other.leaf not in writer.erased]
    return with_warnings(writer, reply)


def list_not_reached(folder: Path) -> list[str]:
    folders = [str(folder / name) for name in ("exports", "evidence") if any((folder / name).glob("*"))]
    return [*_NOT_REACHED, *(f"the files in {path}" for path in folders)]


def find_erasable(snapshot: Snapshot, handle: str) -> int | None:
    """Return the position of a memory, even an altered one, or None if it is forgotten already."""
    pos = ids.find(snapshot, handle)
    if pos is None and ids.find_forget(snapshot, handle):
        return None
    return ids.require(snapshot, handle).pos if pos is None or snapshot.verify_one(pos) else pos


def list_derived(snapshot: Snapshot, memory: VerifiedRecord) -> list[tuple[str, VerifiedRecord]]:
    derived = (resolve_end(snapshot, event, 0) for event in find_derivations(snapshot, memory))
    return [(name, other) for name, other in derived if other]


def erase_all(writer: Writer, positions: Iterable[int], records: Mapping[int, VerifiedRecord]) -> None:
    """Erase these positions, and their copies and originals. `records` has those that verify."""
    before, leaves = set(writer.erased), {}
    for pos in positions:
        record = records.get(pos)
        leaf = record.leaf if record else writer.leaf(pos)
        if leaf is None:
            name = quoted(ids.unverified_id(writer, pos))
            message = f"The signed hash of {name} is damaged too, so it cannot be erased yet. " + REPAIR
            raise IntegrityError(message, code="store_damaged")
        leaves[pos] = leaf
        writer.vacuum |= record is None and leaf not in before
    erase(writer, {pos: leaf for pos, leaf in leaves.items() if leaf not in before})
    for record in records.values():
        erase_original(writer, record)
    apply_forgets(writer, {*leaves.values()} | (writer.erased.keys() - before))
