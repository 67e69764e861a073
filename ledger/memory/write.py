"""Remember, rate and forget. Each acts on verified records, and appends to the log."""

from collections.abc import Iterable
from pathlib import Path

from ledger.errors import REPAIR, IntegrityError
from ledger.format.record import Json
from ledger.format.text import quoted
from ledger.index.fitness import FULL
from ledger.index.queries import active_duplicates, duplicates, read_states
from ledger.memory import ids, validation
from ledger.memory.forget import apply_forgets, erase, erase_original
from ledger.memory.relations import MAX_LISTED, find_derivations, supersede
from ledger.memory.render import resolve_end
from ledger.memory.replies import ForgetReply, RatingReply, RememberReply, with_warnings
from ledger.store.snapshot import VerifiedRecord
from ledger.store.writer import Writer

_NOT_REACHED = [
    "exports and proofs that were already written",
    "your own tables in the SQL workspace",
    "files that it was imported from",
    "backups, including those of the key directory, whose index has the memories' words",
    "other machines and the sync location until this store syncs with them, and that location's own history",
]


def inherit_labels(draft: Json, older: VerifiedRecord, omitted: Iterable[str]) -> Json:
    """Copy the omitted labels from the older version, or replacing a preference would confine it to one project."""
    draft = draft.copy()
    for name in omitted:
        if name not in older.data:
            draft.pop(name, None)
        elif name != "type" or older.data[name] in validation.TYPES:
            draft[name] = older.data[name]
    return draft


def remember(
    writer: Writer, draft: Json, older: VerifiedRecord | None
) -> tuple[RememberReply, VerifiedRecord]:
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
        supersede(writer, memory, older, reply)
        reply["supersedes"] = ids.short_id(writer, older)
    return with_warnings(writer, reply), memory


def rate(writer: Writer, op: str, memory: VerifiedRecord) -> RatingReply:
    """Append a `reinforce` or `deprecate` event."""
    writer.append({"op": op, "target": ids.ref_to(memory).members()})
    state = read_states(writer, [memory.pos])[memory.pos]
    reply: RatingReply = {
        "status": f"{op.removesuffix('e')}ed",
        "id": memory.data["id"],
        "fitness": state.fitness / FULL,
        "archived": bool(state.archived),
        "reinforcementCount": state.reinforcements,
    }
    if op == "deprecate" and (others := active_duplicates(writer, memory)):
        reply["sameText"] = [ids.short_id(writer, other) for other in others[:MAX_LISTED]]
        reply["note"] = "Recall can still show this text, from the memories in sameText. Deprecate those too."
    return with_warnings(writer, reply)


def forget(writer: Writer, handle: str, folder: Path) -> ForgetReply:
    """Erase a memory, and report where its text may remain. `folder` is the store's."""
    folders = [str(folder / name) for name in ("exports", "evidence") if any((folder / name).glob("*"))]
    reply: ForgetReply = {
        "status": "forgotten",
        "id": handle,
        "sameText": [],
        "derived": [],
        "notReached": [*_NOT_REACHED, *(f"the files in {path}" for path in folders)],
    }
    pos = ids.find(writer, handle)
    if pos is None and ids.find_forget(writer, handle):
        return with_warnings(writer, reply)
    record = ids.require(writer, handle) if pos is None or writer.verify_one(pos) else None
    assert pos is not None
    leaf = record.leaf if record else writer.leaf(pos)
    if leaf is None:
        raise IntegrityError(
            f"The signed hash of {quoted(handle)} is damaged too, so it cannot be erased yet. " + REPAIR,
            code="store_damaged",
        )
    if record:
        reply["id"] = record.data["id"]
        derived = (resolve_end(writer, event, 0) for event in find_derivations(writer, record))
        reply["derived"] = [name for name, memory in derived if memory]
    same = duplicates(writer, record, MAX_LISTED) if record else []
    before = set(writer.erased)
    if leaf not in before:
        writer.vacuum = record is None
        erase(writer, pos, leaf)
    if record:
        erase_original(writer, record)
    apply_forgets(writer, {leaf} | (writer.erased.keys() - before))
    reply["sameText"] = [ids.short_id(writer, other) for other in same if other.leaf not in writer.erased]
    return with_warnings(writer, reply)
