"""Forget a memory, and say where its text may remain. `erasure.py` applies the events."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from ledger.errors import REPAIR, InputError, IntegrityError, run, sentences
from ledger.memory import ids
from ledger.memory.erasure import apply_forgets, erase, erase_original, may_erase
from ledger.memory.gate import ALL_PROJECTS, Reader, restrict
from ledger.memory.keyed import delete_before_erasing
from ledger.memory.relations import MAX_LISTED, find_derivations
from ledger.memory.remains import find_remains
from ledger.memory.render import resolve_end
from ledger.memory.replies import ForgetReply, Remaining, with_warnings
from ledger.memory.routing import find_home
from ledger.memory.spaces import Spaces, require_existing, write_as
from ledger.memory.store import Store
from ledger.proof.text import quoted
from ledger.search.queries import duplicates
from ledger.search.view import View
from ledger.store.evidence import erase_prefix, is_record_under
from ledger.store.index.snapshot import Snapshot, Writer
from ledger.store.scan import scan
from ledger.store.snapshot import VerifiedRecord
from ledger.store.tree import log_of
from ledger.system.hints import run_elsewhere

_MAX_TRACED = 1000
_NOT_REACHED = [
    "exports and proofs that were already written",
    "your own tables in the SQL workspace",
    "files that it was imported from",
    "backups, including those of the key directory, whose index has the memories' words",
    "other machines and the sync location until this store syncs with them, and that location's own history",
]


def forget(spaces: Spaces, reader: Reader, handle: str) -> ForgetReply:
    store = require_existing(find_home(spaces, handle))
    spaces.finish(store)  # an interrupted import's journal may hold the text
    with store.index.read() as snapshot:
        restrict(View(snapshot), reader._replace(asked=ALL_PROJECTS))
        pos = find_erasable(snapshot, handle)
        going = [] if pos is None else check_erasable(snapshot, [pos], is_team=bool(store.team), strict=True)
    delete_before_erasing(store, reader, going)
    related = find_related(spaces, {store: going})
    reply: ForgetReply = {
        "status": "forgotten",
        "id": handle,
        "sameText": [],
        "derived": [],
        "related": [],
        "notReached": list_not_reached(store.log.folder),
    }
    with write_as(reader, store) as writer:
        if store.log.keys.pending_task("scrub"):  # this scrub would end an interrupted one's marker
            apply_forgets(writer)
        if (pos := find_erasable(writer, handle)) is not None:
            _erase_one(writer, pos, reply)
        with_warnings(writer, reply)
    store.index.scrub()  # even if already erased: an earlier attempt may have been interrupted
    reply["related"] = list_still_there(spaces, related)
    caveat = _describe_repeat(handle) if pos is None else _describe_removal(spaces, store, reply["id"])
    if caveat:
        reply["warning"] = sentences(reply.get("warning"), caveat)
    return reply


def _describe_repeat(handle: str) -> str:
    return (
        "It was forgotten already, so what else holds its text can no longer be found or erased with it. "
        "Search for its words, and for its other versions, " + run("log", "--id", handle) + "."
    )


def _describe_removal(spaces: Spaces, store: Store, id: str) -> str | None:
    """Return a warning if the store's team has removed this machine, and so will not learn of the erasure."""
    for team, shared in spaces.teams():
        if shared is store and team.removed:
            return (
                f"This machine was removed from {quoted(team.name)}, so the team keeps its copy. "
                f"Ask the admin to {run_elsewhere('forget', id)}."
            )
    return None


def _erase_one(writer: Writer, pos: int, reply: ForgetReply) -> None:
    records, same = writer.verify([pos]), []
    if record := records.get(pos):
        reply["id"] = record.data["id"]
        reply["derived"] = [name for name, _ in list_derived(writer, record)]
        same = duplicates(writer, record, MAX_LISTED)
    erase_all(writer, [pos], records)
    reply["sameText"] = [ids.short_id(writer, other) for other in same if other.leaf not in writer.erased]


def list_not_reached(folder: Path) -> list[str]:
    folders = [str(folder / name) for name in ("exports", "evidence") if any((folder / name).glob("*"))]
    return [*_NOT_REACHED, *(f"the files in {path}" for path in folders)]


def find_erasable(snapshot: Snapshot, handle: str) -> int | None:
    """Return the position of a memory, even an altered one, or None if it is forgotten already."""
    pos = ids.find(snapshot, handle)
    if pos is None and ids.find_forget(snapshot, handle):
        return None
    if pos is not None and (not (record := snapshot.verify_one(pos)) or record.is_memory):
        return pos
    return ids.require(snapshot, handle).pos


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
        if record is None and leaf not in before:  # another program changed it, and may have left copies
            writer.vacuum = True
    erase(writer, {pos: leaf for pos, leaf in leaves.items() if leaf not in before})
    for record in records.values():
        erase_original(writer, record)
    apply_forgets(writer, {*leaves.values()} | (writer.erased.keys() - before))


def erase_unindexed(store: Store, prefix: str) -> None:
    """Erase the versions under a prefix that no index has: those in dropped signers' logs, and in the evidence."""
    with store.log.read() as snapshot:
        dropped = [log for log in snapshot.held.values() if log.signer.dropped]
    slots = (slot for log in dropped for batch in scan(store.log, log) for slot in batch)
    leaves = {pos: leaf for pos, _, leaf, raw in slots if leaf and raw and is_record_under(raw, prefix)}
    if leaves:
        with store.index.write() as writer:
            erase(writer, leaves)
    with store.log.translate_errors():
        erase_prefix(store.log.folder, prefix)


def check_erasable(snapshot: Snapshot, positions: list[int], *, is_team: bool, strict: bool) -> list[int]:
    """Leave out, or refuse, a teammate's memories: erased here alone, they would live on for everyone else."""
    me = snapshot.state.signers.get(snapshot.state.current or "")
    theirs = {
        no for no, log in snapshot.held.items() if is_team and me and not may_erase(snapshot, me, log.origin)
    }
    if strict and (pos := next((pos for pos in positions if log_of(pos) in theirs), None)) is not None:
        name, author = ids.unverified_id(snapshot, pos), snapshot.held[log_of(pos)].signer
        who = f"the admin, or {quoted(author.name)} as a member," if author.limit else quoted(author.name)
        message = f"Only {who} can erase {quoted(name)}. To take it out of the team's recall, "
        raise InputError(message + run("archive", name) + ".", code="not_allowed")
    return [pos for pos in positions if log_of(pos) not in theirs]


def find_related(spaces: Spaces, chosen: dict[Store, list[int]]) -> list[Remaining]:
    going, leaving = list[VerifiedRecord](), set[str]()
    for store, positions in chosen.items():
        with store.index.read() as snapshot:
            going += snapshot.verify(positions[:_MAX_TRACED]).values()
            leaving |= {ids.unverified_id(snapshot, pos) for pos in positions[_MAX_TRACED:]}
    with spaces.read() as view:
        return [each for each in find_remains(view, going) if each["id"] not in leaving]


def list_still_there(spaces: Spaces, related: list[Remaining]) -> list[Remaining]:
    """Copies of a memory are erased with it."""
    with spaces.read() as view:
        return [
            each for each in related if any(ids.find(space, each["id"]) is not None for space in view.spaces)
        ]
