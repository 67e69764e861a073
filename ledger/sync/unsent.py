"""Keep what this machine wrote and a space did not get or keep. A team's goes to the personal space."""

from collections.abc import Mapping, Sequence
from contextlib import closing, suppress

from ledger.errors import IntegrityError
from ledger.memory.copies import copy_memories
from ledger.memory.erasure import erase, forgotten_texts, list_forgets
from ledger.memory.store import Store
from ledger.search import queries
from ledger.store.health import verify_checkpoint
from ledger.store.index.snapshot import Snapshot
from ledger.store.snapshot import VerifiedRecord
from ledger.store.state import fingerprint
from ledger.store.teams import personal_paths
from ledger.store.tree import index_of, log_of
from ledger.sync.membership.messages import origin_of
from ledger.sync.membership.roster import Chain, Roster, was_replaced
from ledger.sync.membership.state import Membership
from ledger.sync.state import load_published
from ledger.system.hints import run_elsewhere
from ledger.system.progress import batched

_MAX_NAMED = 100

Sizes = Mapping[str, int]
"""By log, how many of its records the space has."""


def list_written(store: Store) -> list[str]:
    """Return the logs that this machine writes or once wrote."""
    state = store.log.keys.state()
    adopted = state.settings.get("adoptedLogs", ())
    return [origin for origin in state.signers if origin in adopted or store.log.keys.can_sign(origin)]


def find_limits(store: Store, roster: Roster) -> dict[str, int]:
    """Return the size at which the roster ends each removed log of this machine's."""
    written, sizes = list_written(store), {}
    for key, removed in roster["removed"].items():
        if origin_of(key) in written:
            limit = verify_checkpoint(removed["limit"] or "", key)
            sizes[origin_of(key)] = limit.size if limit else 0
    return sizes


def find_removals(store: Store, chain: Chain) -> dict[str, int]:
    """Like `find_limits`, without the keys that a new one replaced. What those lose is copied to that key's log."""
    tip = chain[-1]["roster"]
    replaced = {origin_of(key) for key in tip["removed"] if was_replaced(chain, key)}
    return {origin: size for origin, size in find_limits(store, tip).items() if origin not in replaced}


def keep_on_leaving(store: Store, membership: Membership, *, is_final: bool) -> list[str]:
    """Give the personal space what the team lacks. Until the leaving is final, the team may still get it too."""
    limits = find_limits(store, membership.removed_at) if membership.removed_at else {}
    published, written = load_published(store), list_written(store)
    if not membership.branch or list(membership.tip["members"]) == [membership.key]:
        published = {}  # nobody stays to keep anything
    sizes = {origin: published[origin] for origin in written if origin in published} | limits
    unknown = {origin: 0 for origin in written if origin not in sizes}
    # An erasure would reach the team if this machine came back, so it needs a size that is known.
    count = _move(store, sizes, erasing=is_final) + _move(store, unknown, erasing=False)
    return _describe(count) + (describe_lost_erasures(store, sizes) if is_final else [])


def keep_past_limits(store: Store, limits: Sizes) -> list[str]:
    """Keep the memories that a removal cuts from this machine's logs. Return what to tell the user."""
    if store.log.settings.get("attachedTo"):
        return _describe(_move(store, limits, erasing=True))
    # It has joined its own machines again, so the memories go on under its new key.
    with store.index.write() as writer:
        sizes = {origin: size for origin, size in limits.items() if size}  # a dropped key's may be a thief's
        if memories := _list_new(_list_memories(writer, sizes), writer):
            copy_memories(writer, memories, writer, keep_ids=True)
    return []


def erase_forgotten(store: Store) -> None:
    """Erase the memories whose personal copies were forgotten, so that a leaving machine does not send them."""
    with closing(_open_personal(store)) as personal, personal.index.read() as snapshot:
        forgotten = _list_forgotten_ids(snapshot)
    with store.index.read() as snapshot:
        published = load_published(store)
        unsent = _list_memories(
            snapshot, {origin: published.get(origin, 0) for origin in list_written(store)}
        )
    _erase(store, [memory for memory in unsent if memory.data["id"] in forgotten])


def describe_lost_erasures(store: Store, sizes: Sizes) -> list[str]:
    """Name the memories that the team has, and that this machine forgot too late for it to learn."""

    def has_reached(origin: str, index: int) -> bool:
        return origin not in sizes or index < sizes[origin]

    with store.index.read(despite_problems=True) as snapshot:
        ids = [
            forget.id
            for forget in list_forgets(snapshot)
            if forget.id
            and not has_reached(forget.origin, index_of(forget.pos))
            and has_reached(forget.target.log, forget.target.position)
        ]
    if not ids:
        return []
    return [
        f"Memories that you forgot too late, and that the team may still hold: {len(ids):,}. The admin can "
        f"erase a removed machine's memories, so ask them to {run_elsewhere('forget', *ids[:_MAX_NAMED])}."
    ]


def _describe(count: int) -> list[str]:
    if not count:
        return []
    return [f"Memories that the team did not get are now in your personal space: {count:,}."]


def _open_personal(store: Store) -> Store:
    return Store(personal_paths(store.log.paths, store.log.settings.get("attachedTo")))


def _move(store: Store, sizes: Sizes, *, erasing: bool) -> int:
    """Copy the memories past these sizes to the personal space, and return how many were new there.

    A copy keeps its id, so after a crash this runs again without copying anything twice.
    """
    with store.index.read(despite_problems=True) as snapshot:
        if not (memories := _list_memories(snapshot, sizes)):
            return 0
        with closing(_open_personal(store)) as personal, personal.index.write() as writer:
            if new := _list_new(memories, writer):
                copy_memories(snapshot, new, writer, keep_ids=True)
    if erasing:
        with suppress(IntegrityError):  # a damaged store can still be left
            _erase(store, memories)
    return len(new)


def _list_memories(snapshot: Snapshot, sizes: Sizes) -> list[VerifiedRecord]:
    memories = []
    for log in snapshot.logs.values():
        for batch in batched(range(log.start + sizes.get(log.origin, log.head.size), log.end), limit=1000):
            memories += [record for _, record in sorted(snapshot.verify(batch).items()) if record.is_memory]
    return memories


def _list_new(memories: Sequence[VerifiedRecord], target: Snapshot) -> list[VerifiedRecord]:
    """Leave out the memories that the target has or has forgotten: by id, or for a `share`, by text."""
    ids, texts, new = _list_forgotten_ids(target), forgotten_texts(target), []
    for memory in memories:
        id = memory.data["id"]
        holders = {target.held[log_of(pos)].origin for pos in queries.find_by_id(target, id, id, None, 8)}
        if id in ids or holders - {memory.data["log"]}:
            continue
        if memory.data.get("source", {}).get("kind") == "share":
            is_here = queries.duplicates(target, memory._replace(pos=-1), 1)
            if is_here or fingerprint(memory.data["contentHash"]) in texts:
                continue
        new.append(memory)
    return new


def _list_forgotten_ids(snapshot: Snapshot) -> set[str]:
    return {forget.id for forget in list_forgets(snapshot) if forget.id}


def _erase(store: Store, memories: Sequence[VerifiedRecord]) -> None:
    """Erase memories that have moved. Their texts are not marked as forgotten, so that they can be shared again."""
    if not memories:
        return
    with store.index.write() as writer:
        for memory in memories:
            writer.erase(memory.pos, memory.leaf, "-")
        erase(writer, {memory.pos: memory.leaf for memory in memories})
    store.index.scrub()
