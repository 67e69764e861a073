"""What an agent or a person can do to memories. Each acts on checked records, and appends."""

from collections.abc import Iterable
from pathlib import Path

from ledger.errors import REPAIR, IntegrityError
from ledger.format.record import Json
from ledger.format.text import quoted
from ledger.index.fitness import FULL, Effect, fold
from ledger.index.queries import active_duplicates, duplicates
from ledger.index.replay import Replay
from ledger.index.schema import decay_start
from ledger.memory import ids, validation
from ledger.memory.forget import apply_forgets, erase, erase_original
from ledger.memory.relations import DERIVED_FROM, supersede
from ledger.memory.render import find_relations, resolve_end
from ledger.memory.replies import ForgetReply, RatingReply, RememberReply, with_warnings
from ledger.store.snapshot import VerifiedRecord
from ledger.store.writer import Writer

OUT_OF_REACH = [
    "exports and proofs that were already written",
    "your own tables in the SQL workspace",
    "files that it was imported from",
    "backups",
    "other machines and a shared place until this store syncs with them, and that place's own history",
]


def inherit_labels(draft: Json, older: VerifiedRecord, unsaid: Iterable[str]) -> Json:
    """A new version keeps the older one's labels, or replacing a preference would confine it to one project."""
    draft = draft.copy()
    for name in unsaid:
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
        "length": utf16_length(data["content"]),
        "index": data["index"],
    }
    if "project" in data:
        reply["project"] = data["project"]
    if twins := duplicates(writer, memory, 4):
        reply["duplicateOf"] = ids.short_id(writer, twins[0])
    if older:
        supersede(writer, memory, older, reply)
        reply["supersedes"] = ids.short_id(writer, older)
    return with_warnings(writer, reply), memory


def utf16_length(text: str) -> int:
    """As JavaScript counts, since verifiable-memory-mcp's clients do."""
    return len(text.encode("utf-16-le")) // 2


def rate(writer: Writer, op: str, memory: VerifiedRecord) -> RatingReply:
    """`op` is `reinforce` or `deprecate`."""
    writer.append({"op": op, "target": ids.ref_to(memory).members()})
    state = fold(decay_start(memory), Replay(writer).steps(memory.pos))
    reply: RatingReply = {
        "status": f"{op.removesuffix('e')}ed",
        "id": memory.data["id"],
        "fitness": state.fitness / FULL,
        "archived": state.archived,
        "reinforcementCount": state.reinforcements,
    }
    if op == "deprecate" and (twins := active_duplicates(writer, memory)):
        reply["sameText"] = [ids.short_id(writer, twin) for twin in twins]
        reply["note"] = "Recall can still show this text, from the memories in sameText. Deprecate those too."
    return with_warnings(writer, reply)


def forget(writer: Writer, handle: str, folder: Path) -> ForgetReply:
    """`folder` is the store's."""
    kept = [str(folder / name) for name in ("exports", "evidence") if any((folder / name).glob("*"))]
    reply: ForgetReply = {
        "status": "forgotten",
        "id": handle,
        "sameText": [],
        "derived": [],
        "notReached": [*OUT_OF_REACH, *(f"the files in {path}" for path in kept)],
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
    if not record and "#" not in handle and _is_held_elsewhere(writer, ids.unverified_id(writer, pos)):
        raise IntegrityError(
            f"The index maps {quoted(handle)} to another record. " + REPAIR, code="store_damaged"
        )
    if record:
        reply["id"] = record.data["id"]
        reply["sameText"] = [ids.short_id(writer, twin) for twin in duplicates(writer, record)]
        made = (
            e for _, e in find_relations(writer, record, Effect.RELATED_FROM) if e.relation == DERIVED_FROM
        )
        reply["derived"] = [name for name, held in (resolve_end(writer, event, 0) for event in made) if held]
    if leaf not in writer.erased:
        writer.vacuum = record is None
        erase(writer, pos, leaf)
    if record:
        erase_original(writer, record)
    apply_forgets(writer)
    reply["sameText"] = [twin for twin in reply["sameText"] if ids.find(writer, twin) is not None]
    return with_warnings(writer, reply)


def _is_held_elsewhere(writer: Writer, id: str) -> bool:
    """Only the index ties an id to a record that fails, so see that no sound record has it."""
    found = (record for log in writer.logs.values() for record in writer.latest(log, f'"id":"{id}"'))
    return any(record.is_memory and record.data["id"] == id for record in found)
