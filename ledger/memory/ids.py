"""From what a caller types to a position: an id, a unique prefix of one, `ID@LOG`, or `#INDEX@LOG`."""

import re

from ledger.errors import AUDIT, REPAIR, InputError, IntegrityError, NotFoundError, run, sentences
from ledger.format.events import Ref
from ledger.format.text import quoted
from ledger.index import queries
from ledger.memory.forget import Forget, list_forgets
from ledger.memory.replies import Reply, Withheld, with_warnings
from ledger.memory.validation import check_text
from ledger.store.database import RESTORE_OR_FORGET
from ledger.store.health import Log
from ledger.store.snapshot import Snapshot, VerifiedRecord
from ledger.store.tree import index_of, log_of

_AT_LOG = re.compile(r"(.+)@(?:memseal/)?([0-9a-f]{1,32})", re.DOTALL)
_BY_INDEX = re.compile(r"#([0-9]{1,12})")
_PLAIN_ID = re.compile(rb"mem_[0-9a-f]{8,16}")
_SHOWN = 6
_SEARCH = run("recall", "WORDS") + "."


def ref_to(record: VerifiedRecord) -> Ref:
    return Ref(record.data["log"], record.data["index"], record.leaf)


def find(snapshot: Snapshot, handle: str) -> int | None:
    """The one position that the handle names. Its record may still fail its check."""
    wanted, logs = _split(snapshot, handle)
    if by_index := _BY_INDEX.fullmatch(wanted):
        logs = logs if wanted != handle.strip() or not snapshot.own else [snapshot.own]
        found = [log.start + int(by_index[1]) for log in logs if int(by_index[1]) < log.head.size]
    else:
        found = _with_id(snapshot, wanted, logs)
    if len(found) > 1:
        checked = snapshot.verify(found)
        names = ", ".join(
            quoted(qualified_id(snapshot, pos, checked.get(pos)), 300) for pos in found[:_SHOWN]
        )
        more = ", and more" if len(found) > _SHOWN else ""
        raise InputError(
            f"{quoted(handle)} fits more than one memory: {names}{more}. Pass one of these.",
            code="ambiguous_id",
        )
    if (
        found
        and not by_index
        and (record := snapshot.verify_one(found[0]))
        and not _answers_to(record, wanted)
    ):
        raise IntegrityError(
            f"The index maps {quoted(handle)} to another record. " + REPAIR, code="store_damaged"
        )
    return found[0] if found else None


def _split(snapshot: Snapshot, handle: str) -> tuple[str, list[Log]]:
    wanted = check_text("id", handle).strip()
    if not wanted:
        raise InputError("`id` is empty. Pass a memory's id, as recall and timeline give it.")
    if parts := _AT_LOG.fullmatch(wanted):
        logs = [log for log in snapshot.logs.values() if log.origin.startswith(f"memseal/{parts[2]}")]
        if logs:
            return parts[1], logs
    return wanted, list(snapshot.logs.values())


def _with_id(snapshot: Snapshot, wanted: str, logs: list[Log]) -> list[int]:
    """Return the memories with exactly this id, or else those whose ids start with it."""
    ranges = (wanted, wanted), *((start, f"{start}\U0010ffff") for start in (wanted, f"mem_{wanted}"))
    found = (queries.find_by_id(snapshot, *ends, [log.span for log in logs], _SHOWN + 1) for ends in ranges)
    return next(filter(None, found), [])


def _answers_to(record: VerifiedRecord, wanted: str) -> bool:
    return record.is_memory and str(record.data["id"]).startswith((wanted, f"mem_{wanted}"))


def find_forget(snapshot: Snapshot, handle: str) -> Forget | None:
    """The `forget` that erased the memory with this id, if one did."""
    wanted, logs = _split(snapshot, handle)
    origins = {log.origin for log in logs}
    for forget in list_forgets(snapshot) if snapshot.erased else ():
        names = str(forget.record.data["target"].get("id")), f"#{forget.target.position}"
        fits = wanted in names or (len(wanted) >= 6 and names[0].startswith((wanted, f"mem_{wanted}")))
        if fits and forget.target.log in origins and forget.target.leaf in snapshot.erased:
            return forget
    return None


def require(snapshot: Snapshot, handle: str) -> VerifiedRecord:
    """The checked memory, or an error that says why there is none."""
    pos = find(snapshot, handle)
    if pos is not None and (record := snapshot.verify_one(pos)):
        if record.is_memory:
            return record
        raise InputError(f"{quoted(handle)} is an event, not a memory. Pass a memory's id.")
    if pos is not None and not snapshot.is_erased(pos):
        raise IntegrityError(
            f"The memory {quoted(handle)} is not what was signed, so it is withheld. "
            + sentences(AUDIT, RESTORE_OR_FORGET),
            code="record_altered",
        )
    if pos is not None or find_forget(snapshot, handle):
        raise NotFoundError(
            f"The memory {quoted(handle)} was forgotten. To find what is still held, " + _SEARCH,
            code="forgotten",
        )
    advice = with_warnings(snapshot, Reply()).get("warning", "To find its id, " + _SEARCH)
    raise NotFoundError(f"There is no memory {quoted(handle)}. " + advice)


def short_id(snapshot: Snapshot, memory: VerifiedRecord) -> str:
    """Return the memory's id, qualified by its log if another memory has the same one."""
    id: str = memory.data["id"]
    is_shared = set(queries.find_by_id(snapshot, id, id, None, 2)) - {memory.pos}
    return qualified_id(snapshot, memory.pos, memory) if is_shared else id


def qualified_id(snapshot: Snapshot, pos: int, record: VerifiedRecord | None) -> str:
    """Return `ID@LOG`, or `#INDEX@LOG` if the id is unknown or not unique in that log."""
    log, id = snapshot.held[log_of(pos)], record.data["id"] if record and record.is_memory else None
    if id is None or len(queries.find_by_id(snapshot, id, id, [log.span], 2)) != 1:
        id = f"#{index_of(pos)}"
    return f"{id}@{log.origin.partition('/')[2][:12]}"


def unverified_id(snapshot: Snapshot, pos: int) -> str:
    """For a record that fails. The index's id is not believed, so only one with no room for words is shown."""
    stored = queries.id_at(snapshot, pos)
    return (
        str(stored.decode()) if stored and _PLAIN_ID.fullmatch(stored) else qualified_id(snapshot, pos, None)
    )


def describe_withheld(snapshot: Snapshot, pos: int) -> Withheld:
    reason = "It is not what was signed. " + AUDIT
    return {
        "id": unverified_id(snapshot, pos),
        "log": snapshot.held[log_of(pos)].origin,
        "index": index_of(pos),
        "reason": reason,
    }
