"""What an agent or a person can do to memories. Each acts on checked records, and appends."""

from collections.abc import Iterable
from pathlib import Path

from ledger.errors import IntegrityError
from ledger.format.record import Json
from ledger.format.text import quoted
from ledger.index.fitness import FULL, Effect, fold
from ledger.index.queries import repeats, same_text
from ledger.index.replay import Replay
from ledger.index.schema import born
from ledger.memory import ids as handles
from ledger.memory import validation as inputs
from ledger.memory.forget import erase, erase_original, settle_forgets
from ledger.memory.relations import DERIVED_FROM, supersede
from ledger.memory.render import links, other_end
from ledger.memory.replies import ForgetReply, RememberReply, StandingReply, warned
from ledger.store.snapshot import Checked
from ledger.store.writer import Writer

NOT_REACHED = [
    "exports and proofs that were already written",
    "your own tables in the SQL workspace",
    "files that it was imported from",
    "backups",
    "other machines and a shared place until this store syncs with them, and that place's own history",
]


def replacing(draft: Json, older: Checked, unsaid: Iterable[str]) -> Json:
    """A new version keeps the older one's labels, or replacing a preference would confine it to one project."""
    draft = draft.copy()
    for name in unsaid:
        if name not in older.data:
            draft.pop(name, None)
        elif name != "type" or older.data[name] in inputs.TYPES:
            draft[name] = older.data[name]
    return draft


def stored(writer: Writer, draft: Json, older: Checked | None) -> tuple[RememberReply, Checked]:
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
    if twins := same_text(writer, memory, 4):
        reply["duplicateOf"] = handles.name(writer, twins[0])
    if older:
        supersede(writer, memory, older, reply)
        reply["supersedes"] = handles.name(writer, older)
    return warned(writer, reply), memory


def utf16_length(text: str) -> int:
    """As JavaScript counts, since verifiable-memory-mcp's clients do."""
    return len(text.encode("utf-16-le")) // 2


def judge(writer: Writer, op: str, memory: Checked) -> StandingReply:
    """`op` is `reinforce` or `deprecate`."""
    writer.append({"op": op, "target": handles.ref_to(memory).members()})
    standing = fold(born(memory), Replay(writer).steps(memory.pos))
    reply: StandingReply = {
        "status": f"{op.removesuffix('e')}ed",
        "id": memory.data["id"],
        "fitness": standing.fitness / FULL,
        "archived": standing.archived,
        "reinforcementCount": standing.reinforcements,
    }
    if op == "deprecate" and (twins := repeats(writer, memory)):
        reply["sameText"] = [handles.name(writer, twin) for twin in twins]
        reply["note"] = "Recall can still show this text, from the memories in sameText. Deprecate those too."
    return warned(writer, reply)


def forget(writer: Writer, handle: str, folder: Path) -> ForgetReply:
    """`folder` is the store's."""
    kept = [str(folder / name) for name in ("exports", "evidence") if any((folder / name).glob("*"))]
    reply: ForgetReply = {
        "status": "forgotten",
        "id": handle,
        "sameText": [],
        "derived": [],
        "notReached": [*NOT_REACHED, *(f"the files in {path}" for path in kept)],
    }
    pos = handles.find(writer, handle)
    if pos is None and handles.forgotten(writer, handle):
        return warned(writer, reply)
    record = handles.require(writer, handle) if pos is None or writer.check_one(pos) else None
    assert pos is not None
    leaf = record.leaf if record else writer.leaf(pos)
    if leaf is None:
        raise IntegrityError(
            f"The signed hash of {quoted(handle)} is damaged too, so no erasure can name it. "
            "Run `memseal repair` first."
        )
    if not record and "#" not in handle and _is_held_elsewhere(writer, handles.unchecked_name(writer, pos)):
        raise IntegrityError(
            f"The store's index leads from {quoted(handle)} to another record. Run `memseal repair`."
        )
    if record:
        reply["id"] = record.data["id"]
        reply["sameText"] = [handles.name(writer, twin) for twin in same_text(writer, record)]
        made = (e for _, e in links(writer, record, Effect.RELATED_FROM) if e.relation == DERIVED_FROM)
        reply["derived"] = [name for name, held in (other_end(writer, event, 0) for event in made) if held]
    if leaf not in writer.erased:
        writer.vacuum = record is None
        erase(writer, pos, leaf)
    if record:
        erase_original(writer, record)
    settle_forgets(writer)
    reply["sameText"] = [twin for twin in reply["sameText"] if handles.find(writer, twin) is not None]
    return warned(writer, reply)


def _is_held_elsewhere(writer: Writer, id: str) -> bool:
    """Only the index ties an id to a record that fails, so see that no sound record has it."""
    found = (record for log in writer.logs.values() for record in writer.latest(log, f'"id":"{id}"'))
    return any(record.is_memory and record.data["id"] == id for record in found)
