"""Keep what one of the user's keys signed outside the history that counts: on another branch, or past a limit.

That happens when a machine is restored or cloned. Such memories and events are copied into the current log, and
their files stay at the location until they have been.
"""

import io
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path

from ledger.audit.copy_records import RecordCopier
from ledger.errors import run
from ledger.memory.erasure import apply_forgets
from ledger.memory.ids import ref_to
from ledger.memory.relations import iter_successors, relation_event
from ledger.memory.store import Store
from ledger.proof.checkpoint import Checkpoint
from ledger.proof.events import Ref
from ledger.proof.record import Json, is_salvaged, parse_record
from ledger.proof.tree import leaf_hash
from ledger.search.queries import read_states
from ledger.store.health import verify_checkpoint
from ledger.store.index.schema import original_of
from ledger.store.index.snapshot import Snapshot
from ledger.store.snapshot import VerifiedRecord, parse_verified
from ledger.store.tree import log_of
from ledger.sync.membership import age
from ledger.sync.membership.messages import origin_of
from ledger.sync.membership.roster import was_replaced
from ledger.sync.membership.signers import list_cut_files, load_membership, save_memories
from ledger.sync.pull import read_file
from ledger.sync.remotes.names import RemoteFile
from ledger.sync.replication.forks import count_shared_leaves, find_conflict_in_bundle
from ledger.sync.replication.spool import Spool
from ledger.sync.state import FORK, UNREADABLE, Round, count_held, name_some
from ledger.system.files import remove


def find_split(round: Round, origin: str) -> tuple[Checkpoint, Checkpoint, int, int] | None:
    """Compare a log with its files. Return None unless one of them is of another branch.

    Otherwise return a checkpoint of each branch, how many records they share, and how many of this branch's
    the location has.
    """
    conflict, shared, published = None, 0, 0
    for file in round.listing.files[origin]:
        with closing(Spool()) as spool:
            if not (offer := read_file(round, file, spool)):
                continue
            with round.store.index.read() as snapshot:
                if ours := find_conflict_in_bundle(snapshot, spool, offer):
                    conflict = ours, offer.checkpoint
                    shared = max(shared, count_shared_leaves(snapshot, spool, offer))
                elif (log := snapshot.log_named(origin)) and file.start < log.head.size:
                    published = max(published, file.size)
    return (*conflict, shared, published) if conflict else None


def copy_files(round: Round, origin: str, files: Iterable[RemoteFile]) -> int:
    """Copy what these files have and the store's copy of their log lacks. Return how many memories that was."""
    return _copy(round.store, origin, _read_outside(round, origin, files))


def take_late(round: Round, origin: str, files: Iterable[RemoteFile]) -> int:
    """Like `copy_files`, but count the erasures too."""
    records = _read_outside(round, origin, files)
    if count := _count_new(round.store, origin, records):
        _copy(round.store, origin, records)
    return count


def _read_outside(round: Round, origin: str, files: Iterable[RemoteFile]) -> list[VerifiedRecord]:
    records = []
    for file in files:
        with closing(Spool()) as spool:
            if read_file(round, file, spool):
                items = spool.items(origin, file.start, file.size)
                found = (parse_verified(index, leaf, raw) for index, leaf, raw in items if raw)
                records += _drop_held(round.store, origin, filter(None, found))
    return records


def _drop_held(store: Store, origin: str, records: Iterable[VerifiedRecord]) -> list[VerifiedRecord]:
    """Return the records that the store's copy of the log lacks. Their `pos` is their index."""
    with store.index.read() as snapshot:
        log = snapshot.log_named(origin)
        return [each for each in records if not log or snapshot.leaf(log.start + each.pos) != each.leaf]


def _copy(store: Store, origin: str, records: list[VerifiedRecord]) -> int:
    if not records:
        return 0
    once_each = {record.leaf: record for record in records}
    with store.index.write() as writer:
        copier = RecordCopier(writer, writer)
        copier.skip_copied(origin)
        copier.copy_verified(sorted(once_each.values()))
        apply_forgets(writer)
    return copier.copied


def _count_new(store: Store, origin: str, records: list[VerifiedRecord]) -> int:
    if not records:
        return 0
    with store.index.write() as writer:
        copier = RecordCopier(writer, writer)
        copier.skip_copied(origin)
        return len({record.leaf for record in records if copier.is_new(record)})


def copy_cut_records(round: Round) -> None:
    """Copy what was cut from a log that this store wrote, once it is known which records the log keeps."""
    store = round.store
    for origin, path in list_cut_files(store):
        with store.index.read() as snapshot:
            if any(problem.log == origin for problem in snapshot.problems):
                continue
        if copied := _copy(store, origin, _drop_held(store, origin, _read_cut_file(path))):
            round.changes.append(f"Memories of an earlier key that were copied to the new one: {copied:,}.")
        remove(path)


def _read_cut_file(path: Path) -> Iterator[VerifiedRecord]:
    with path.open("rb") as file:
        for line in file:
            raw = line.removesuffix(b"\n")
            data = parse_record(raw)
            yield VerifiedRecord(data["index"], leaf_hash(raw), raw, data)


def save_past_limit(round: Round, key: str, files: Sequence[RemoteFile]) -> None:
    """Save the memories that these files have past the limit of a machine that the user removed.

    The removal may have been made while the location was out of reach or behind, and the machine wiped since.
    """
    store, origin = round.store, origin_of(key)
    if not (files and store.log.keys.state().signers[origin].own) or was_replaced(
        load_membership(store).chain, key
    ):
        return
    held, erased = count_held(store, origin), store.log.keys.erased()
    late = _read_outside(round, origin, [file for file in files if file.size > held])
    if records := {each.leaf: each.raw for each in late if each.leaf not in erased}:
        round.report_cuts(save_memories(store, records.values()))


def merge_twins(store: Store) -> None:
    """Leave one current version of each memory that several copies of a machine have rescued.

    One copy supersedes the others, so nothing is erased. Each machine that sees the same copies picks the same one.
    """
    with store.index.read() as snapshot:
        if not any(_iter_merges(snapshot)):
            return
    with store.index.write() as writer:
        if events := list(_iter_merges(writer)):
            writer.append_all(events)


def _iter_merges(snapshot: Snapshot) -> Iterator[Json]:
    for twins in _find_twins(snapshot):
        states = read_states(snapshot, [each.pos for each in twins])
        later = {each.pos: {newer.pos for newer in iter_successors(snapshot, each)} for each in twins}
        unmerged = [each for each in twins if not later[each.pos] & states.keys()]
        # A copy that a person has replaced, archived or pinned comes first, so that this holds for all.
        unmerged.sort(key=lambda each: (states[each.pos].is_active, not states[each.pos].pinned, each.leaf))
        for other in unmerged[1:]:
            if states[other.pos].is_active:
                yield relation_event(unmerged[0], other, "supersedes")


def _find_twins(snapshot: Snapshot) -> list[list[VerifiedRecord]]:
    """Return each group of the user's memories that have one id, and are one record or copies of it."""
    sql = (
        "SELECT pos FROM memories WHERE id IN (SELECT copy.id FROM copies CROSS JOIN memories copy USING (pos)"
        " CROSS JOIN memories other USING (id) WHERE other.pos <> copy.pos)"
    )
    groups: dict[tuple[str, Ref], list[VerifiedRecord]] = {}
    for record in snapshot.verify([pos for (pos,) in snapshot.rows(sql)]).values():
        is_own = snapshot.held[log_of(record.pos)].signer.own
        if is_own and record.is_memory and not is_salvaged(record.data):
            original = original_of(record) or ref_to(record)
            groups.setdefault((record.data["id"], original), []).append(record)
    return [twins for twins in groups.values() if len(twins) > 1]


def list_late_files(round: Round) -> dict[str, list[RemoteFile]]:
    """Return the files of replaced keys that the limit does not cover, by origin.

    The machine that took the new key may not have seen them. Only their person knows who wrote them.
    """
    membership, late = load_membership(round.store), {}
    people = {member["person"] for member in membership.tip["members"].values()}
    for key, removed in membership.tip["removed"].items():
        limit = verify_checkpoint(removed["limit"] or "", key)
        files = [
            file
            for file in round.listing.files.get(origin_of(key), ())
            if limit and (file.size > limit.size or _fault_of(round, file) == FORK)
        ]
        if files and removed["person"] in people and was_replaced(membership.chain, key):
            late[origin_of(key)] = files
    return late


def _fault_of(round: Round, file: RemoteFile) -> str | None:
    """Return why a file is unusable, which is empty if it is fine, or None if it has not been read."""
    info = round.cache.get(file)
    return info.fault if info else None


def find_files_to_spare(round: Round) -> list[RemoteFile]:
    """Return the files that may hold the only copy of a record, and so must not be replaced or deleted."""
    spared = _find_unreadable(round)
    signers = round.store.log.keys.state().signers
    for origin, files in list_late_files(round).items():
        if not signers[origin].own:
            spared += files
        elif count := _count_new(round.store, origin, _read_outside(round, origin, files)):
            spared += files
            round.problems.append(
                f"An earlier key of yours has memories or erasures that came after it was replaced: {count:,}. If "
                "you have restored or cloned a machine, "
                + run("recover")
                + " to take them in. If that key was stolen, delete its files: "
                + f"{name_some([file.path for file in files])}."
            )
    return spared


def is_of_unknown_epoch(round: Round, file: RemoteFile) -> bool:
    """Return whether a file is whole, but is encrypted to an epoch that this store's rosters lack."""
    branch = load_membership(round.store).branch
    if not branch or _fault_of(round, file) != UNREADABLE:
        return False
    try:
        prefix = io.BytesIO(round.place.peek(file.path, age.FIRST_CHUNK_BYTES))
        age.decrypt_stream(prefix, io.BytesIO(), branch["secrets"])
    except (age.DecryptError, OSError) as error:
        return isinstance(error, age.OthersFileError)
    return False


def _is_stale(round: Round, file: RemoteFile) -> bool:
    """Return whether the other side of a fork in the rosters has written again what this store had sent."""
    return file.size <= round.cache.published.get(file.origin, 0) and is_of_unknown_epoch(round, file)


def _find_unreadable(round: Round) -> list[RemoteFile]:
    """Return the unreadable files that reach past the store's copy, or that may be of another copy of its key."""
    store, cache, chain = round.store, round.cache, load_membership(round.store).chain
    with store.log.read() as snapshot:
        logs = list(snapshot.logs.values())
    spared = []
    for log in logs:
        is_removed = round.is_removed(log.origin)
        if is_removed and not was_replaced(chain, log.signer.key):
            continue
        may_have_branches = is_removed or store.log.keys.can_sign(log.origin)
        for file in round.listing.files.get(log.origin, ()):
            fault = _fault_of(round, file)
            if fault == "" and may_have_branches and file.size <= log.head.size:
                cache.written.add(file.path)  # this store can write it again
            is_unknown = fault and fault != FORK and file.path not in cache.written
            if is_unknown and (may_have_branches or file.size > log.head.size) and not _is_stale(round, file):
                spared.append(file)
    if spared:
        round.warnings.append(
            "Files that cannot be read are kept, since they may have records that this machine lacks. If this "
            f"lasts after your other machines have synced, delete them: {name_some([f.path for f in spared])}."
        )
    return spared
