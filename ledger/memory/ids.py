"""Resolve a handle to a position. A handle is an id, a unique prefix of one, `ID@LOG`, or `#INDEX@LOG`.

Two logs may hold one id, as when two machines imported the same file. `LOG` is any prefix of a log's hex digits.
"""

import re

from ledger.errors import (
    AUDIT,
    InputError,
    IntegrityError,
    NotFoundError,
    argument,
    for_program,
    run,
    sentences,
)
from ledger.memory.erasure import Forget, list_forgets
from ledger.memory.replies import Reply, Withheld, with_warnings
from ledger.memory.validation import check_text
from ledger.proof.events import Ref
from ledger.proof.keyed import read_key
from ledger.proof.members import is_past_turn
from ledger.proof.text import quoted
from ledger.search import fulltext, queries
from ledger.search.view import View
from ledger.store.health import Log
from ledger.store.index.schema import hash_prefix
from ledger.store.index.snapshot import Snapshot, Writer
from ledger.store.index.versions import is_version
from ledger.store.snapshot import VerifiedRecord
from ledger.store.synced import advise_to_restore
from ledger.store.tree import index_of, log_of

_AT_LOG = re.compile(r"(.+)@(?:memseal/)?([0-9a-f]{1,32})", re.DOTALL)
_BY_INDEX = re.compile(r"#([0-9]{1,12})")
_PLAIN_ID = re.compile(r"mem_[0-9a-f]{8,16}")
_SHOWN = 6
_SEARCH = run("recall", "WORDS") + "."


def ref_to(record: VerifiedRecord) -> Ref:
    return Ref(record.data["log"], record.data["index"], record.leaf)


def find(snapshot: Snapshot, handle: str) -> int | None:
    """Return the one position that the handle names. Its record may still fail verification."""
    wanted, logs = _split(snapshot, handle)
    if by_index := _BY_INDEX.fullmatch(wanted):
        logs = logs if wanted != handle.strip() or not snapshot.own else [snapshot.own]
        found = [log.start + int(by_index[1]) for log in logs if int(by_index[1]) < log.head.size]
        found = [pos for pos in found if pos not in fulltext.read_hidden(snapshot.index)]
        if not snapshot.gate.names_keyed:
            found = [pos for pos in found if not is_version(snapshot.index, pos)]
    else:
        found = _drop_replaced_twins(snapshot, _find_by_id(snapshot, wanted, logs))
    if len(found) > 1:
        records = snapshot.verify(found)
        names = [quoted(qualified_id(snapshot, pos, records.get(pos)), 300) for pos in found[:_SHOWN]]
        listed = ", ".join(names) + (", and more" if len(found) > _SHOWN else "")
        message = f"{quoted(handle)} matches more than one memory: {listed}. Choose one of these."
        raise InputError(message, code="ambiguous_id")
    return found[0] if found else None


def find_home(view: View, handle: str) -> Snapshot:
    """Return the space that holds the memory or held it, or else the personal one. A whole id beats a prefix."""
    if not view.teams:
        return view.personal
    handle = check_text("id", handle).strip()
    if _BY_INDEX.fullmatch(handle):
        return view.personal
    if parts := _AT_LOG.fullmatch(handle):
        for space in view.spaces:
            if any(origin.startswith(f"memseal/{parts[2]}") for origin in space.state.signers):
                return space
    found = {space: pos for space in view.spaces if (pos := find(space, handle)) is not None}
    exact = {space: pos for space, pos in found.items() if queries.id_at(space, pos) == handle}
    found = exact or found
    if len(found) > 1:
        names = ", ".join(quoted(qualified_id(s, pos, s.verify_one(pos)), 300) for s, pos in found.items())
        message = f"{quoted(handle)} matches memories in more than one space: {names}. Choose one of these."
        raise InputError(message, code="ambiguous_id")
    if found:
        return next(iter(found))
    return next((space for space in view.spaces if find_forget(space, handle)), view.personal)


def require_across(view: View, handle: str) -> VerifiedRecord:
    """Like `require`, in whichever space holds the memory."""
    return require(find_home(view, handle), handle)


def _split(snapshot: Snapshot, handle: str) -> tuple[str, list[Log]]:
    wanted = check_text("id", handle).strip()
    if not wanted:
        raise InputError(
            argument("id")
            + " is empty."
            + for_program(" Pass a memory's id, as recall and timeline return it.")
        )
    if parts := _AT_LOG.fullmatch(wanted):
        logs = [log for log in snapshot.logs.values() if log.origin.startswith(f"memseal/{parts[2]}")]
        if logs:
            return parts[1], logs
    return wanted, list(snapshot.logs.values())


def _find_by_id(snapshot: Snapshot, wanted: str, logs: list[Log]) -> list[int]:
    """Return the memories with exactly this id, or else those whose ids start with it."""
    ranges = (wanted, wanted), *((start, f"{start}\U0010ffff") for start in (wanted, f"mem_{wanted}"))
    found = (queries.find_by_id(snapshot, *ends, [log.span for log in logs], _SHOWN + 1) for ends in ranges)
    return next(filter(None, found), []) or queries.find_gaps_by_id(snapshot, wanted, _SHOWN + 1)


def _drop_replaced_twins(snapshot: Snapshot, found: list[int]) -> list[int]:
    """Leave out each memory that a copy with its id and text has replaced, as when two machines rescued it.

    Of a past turn that two machines imported, leave only the one that is listed.
    """
    if not 1 < len(found) <= _SHOWN:
        return found
    records, states = snapshot.verify(found), queries.read_states(snapshot, found)
    by_leaf = {hash_prefix(record.leaf): record for record in records.values()}

    turns = [record for record in records.values() if is_past_turn(record.data)]

    def is_replaced(pos: int) -> bool:
        own = records.get(pos)
        if (
            own
            and own in turns
            and any(each.data["id"] == own.data["id"] and each.leaf < own.leaf for each in turns)
        ):
            return True
        if pos not in records or (newer := by_leaf.get(states[pos].superseded_by or 0)) is None:
            return False
        return all(newer.data[name] == records[pos].data[name] for name in ("id", "contentHash"))

    return [pos for pos in found if not is_replaced(pos)]


def find_forget(snapshot: Snapshot, handle: str) -> Forget | None:
    """Return the `forget` that erased the memory with this id, if any."""
    wanted, logs = _split(snapshot, handle)
    if not snapshot.erased:
        return None
    origins = {log.origin for log in logs}
    for forget in list_forgets(snapshot):
        names = str(forget.id), f"#{forget.target.position}"
        matches = wanted in names or (len(wanted) >= 6 and names[0].startswith((wanted, f"mem_{wanted}")))
        if matches and forget.target.log in origins and forget.target.leaf in snapshot.erased:
            return forget
    return None


def require(snapshot: Snapshot, handle: str) -> VerifiedRecord:
    """Return the verified memory, or raise an error that says why there is none. A write may name no keyed value."""
    pos = find(snapshot, handle)
    if pos is not None and (record := snapshot.verify_one(pos)):
        if record.is_memory:
            return refuse_keyed(record, handle) if isinstance(snapshot, Writer) else record
        raise InputError(f"{quoted(handle)} is an event, not a memory. Give a memory's id.")
    refuse_hidden(snapshot, pos, handle)
    if pos is not None and not snapshot.is_erased(pos):
        raise IntegrityError(
            f"The memory {quoted(handle)} is not what was signed, so it is withheld. "
            + sentences(AUDIT, advise_to_restore(snapshot.state)),
            code="record_altered",
        )
    if pos is not None or find_forget(snapshot, handle):
        message = f"The memory {quoted(handle)} was forgotten. To search the others, " + _SEARCH
        raise NotFoundError(message, code="forgotten")
    advice = with_warnings(snapshot, Reply()).get("warning", "To find its id, " + _SEARCH)
    raise NotFoundError(f"There is no memory {quoted(handle)}. " + advice)


def refuse_keyed(memory: VerifiedRecord, handle: str) -> VerifiedRecord:
    if read_key(memory.data):
        raise InputError(
            f"{quoted(handle)} is a keyed value, which only its program changes, with `put` or `delete`. "
            "Nothing was changed.",
            code="not_allowed",
        )
    return memory


def refuse_hidden(snapshot: Snapshot, pos: int | None, handle: str) -> None:
    """Raise an error if the snapshot has kept this memory from its reader."""
    if pos is not None and pos in snapshot.gate.hidden:
        raise InputError(
            f"The memory {quoted(handle)} is private to another project, or is a team's for a project that was not "
            "accepted here. To see it, " + run("show", unverified_id(snapshot, pos)) + ".",
            code="not_allowed",
        )


def short_id(snapshot: Snapshot, memory: VerifiedRecord) -> str:
    """Return the memory's id, qualified by its log if another memory has the same one."""
    id: str = memory.data["id"]
    named = _drop_replaced_twins(snapshot, queries.find_by_id(snapshot, id, id, None, _SHOWN + 1))
    is_shared = set(named) - {memory.pos}
    return qualified_id(snapshot, memory.pos, memory) if is_shared else id


def qualified_id(snapshot: Snapshot, pos: int, record: VerifiedRecord | None) -> str:
    """Return `ID@LOG`, or `#INDEX@LOG` if the id is unknown or not unique in that log."""
    log, id = snapshot.held[log_of(pos)], record.data["id"] if record and record.is_memory else None
    if id is None or len(queries.find_by_id(snapshot, id, id, [log.span], 2)) != 1:
        id = f"#{index_of(pos)}"
    return f"{id}@{log.origin.partition('/')[2][:12]}"


def unverified_id(snapshot: Snapshot, pos: int) -> str:
    """Name a record that fails verification: by its id, if that is known and plain."""
    stored = queries.id_at(snapshot, pos)
    return stored if stored and _PLAIN_ID.fullmatch(stored) else qualified_id(snapshot, pos, None)


def describe_withheld(snapshot: Snapshot, pos: int) -> Withheld:
    id, origin = unverified_id(snapshot, pos), snapshot.held[log_of(pos)].origin
    return {"id": id, "log": origin, "index": index_of(pos), "reason": "It is not what was signed. " + AUDIT}
