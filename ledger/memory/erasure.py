"""Erasure: who may erase what, and applying every `forget` in a snapshot.

A machine signs again each `forget` that it applies, and says in `relays` whose it was. That keeps a stolen key's
erasures from reaching, through a third machine, the one on which the key was dropped: an erasure is final, so the
dropping machine follows it too, but first writes the memory anew.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

from ledger.memory.change_index import describe_erased
from ledger.memory.copies import copy_memories
from ledger.proof.events import Ref
from ledger.proof.keyed import read_key
from ledger.proof.record import Json, content_hash, is_salvaged
from ledger.proof.tree import leaf_hash
from ledger.search import queries
from ledger.store.index.schema import locate, original_of, position_key
from ledger.store.index.snapshot import Snapshot, Writer
from ledger.store.snapshot import LogSnapshot, VerifiedRecord, parse_verified
from ledger.store.state import Erasure, Signer, fingerprint
from ledger.store.tree import LOG_SPAN, index_of, log_of


class Forget(NamedTuple):
    pos: int
    origin: str
    author: Signer
    target: Ref
    id: str | None
    """The target's."""


def list_forgets(snapshot: Snapshot, leaves: Iterable[bytes] | None = None) -> list[Forget]:
    """Return each `forget` of these leaves, or of any, whether or not its author was authorized."""
    found = queries.list_forgets(snapshot, leaves)
    logs = snapshot.logs
    return [
        Forget(pos, log.origin, log.signer, target, id)
        for pos, target, id in found
        if (log := logs.get(log_of(pos)))
    ]


def may_erase(snapshot: Snapshot, author: Signer, origin: str) -> bool:
    """Return whether the author may erase from a log.

    Anyone may in their own logs. Beyond those, a team's admin may in a removed log, and outside a team, an own
    key may anywhere.
    """
    writer = snapshot.state.signers.get(origin)
    if writer and author.is_same_person(writer):
        return True
    if "attachedTo" in snapshot.state.settings:
        return author.admin and bool(writer and writer.limit)
    return author.own


def _has_effect(snapshot: Snapshot, forget: Forget) -> bool:
    """Return whether a `forget` is applied. Any member may pass one on, so none depends on who is admin now."""
    return may_erase(snapshot, forget.author._replace(admin=True), forget.target.log)


def refused_forgets(snapshot: Snapshot) -> list[Forget]:
    """Return the forgets that target a log in this store, but whose author may not erase from it."""
    due = (f for f in list_forgets(snapshot) if f.target.leaf not in snapshot.erased)
    held = (f for f in due if snapshot.log_named(f.target.log))
    return [f for f in held if not _has_effect(snapshot, f)]


def forgotten_texts(snapshot: LogSnapshot) -> frozenset[str]:
    """Return the `fingerprint` of each erased memory's `contentHash`, so that imports can skip those texts.

    These are not synced, so a machine that never held a memory would import its text. `remember` always can.
    """
    return frozenset(erasure.fingerprint for erasure in snapshot.erased.values())


def fingerprint_memory(memory: Json) -> str:
    """A keyed value is known by its id, since another key may have the same text."""
    return fingerprint(f"keyed {memory.get('id')}" if read_key(memory) else content_hash(memory["content"]))


def erase(writer: Writer, leaves: Mapping[int, bytes], relays: Mapping[int, Json] = {}) -> None:
    """Erase records whose leaves are proven, by position, and sign a `forget` for each unless writes are stopped."""
    events = []
    for pos, leaf in leaves.items():
        record, log = _drop(writer, pos, leaf), writer.held[log_of(pos)]
        known = {"id": record.data["id"]} if record and record.is_memory else {}
        event: Json = {"op": "forget", "target": Ref(log.origin, pos - log.start, leaf).members() | known}
        if record and record.is_memory:
            event |= describe_erased(record.data)
        if pos in relays:
            event["relays"] = relays[pos]
        events.append(event)
    if events and not any(problem.stops != "nothing" for problem in writer.problems):
        writer.append_all(events)  # together, since an append after an erasure searches the log


def _drop(writer: Writer, pos: int, leaf: bytes) -> VerifiedRecord | None:
    # Not `verify_one`, which skips a leaf that an interrupted forget has listed already.
    raw = writer.unverified.record(pos)
    record = parse_verified(pos, leaf, raw) if raw and leaf_hash(raw) == leaf else None
    if raw is not None and leaf_hash(raw) != leaf:
        writer.undo_swap(leaf, raw)
    if leaf not in writer.erased or raw is not None:
        if record is None and (raw is not None or queries.id_at(writer, pos)):
            writer.vacuum = (
                True  # another program changed or deleted it, and may have left its text in free pages
            )
        text = fingerprint_memory(record.data) if record and record.is_memory else "-"
        writer.erase(pos, leaf, text)
    return record


def erase_original(writer: Writer, copy: VerifiedRecord) -> None:
    """Erase the original of a copy made here, so that importing the original's log cannot bring the text back."""
    ref = original_of(copy)
    if ref is None or not writer.held[log_of(copy.pos)].signer.own:
        return
    if ref.leaf not in writer.erased and ref.position < LOG_SPAN:
        writer.mark_erased(ref.leaf, Erasure(ref.log, ref.position, fingerprint_memory(copy.data)))
        writer.append({"op": "forget", "target": ref.members()})


def apply_forgets(writer: Writer, only: Collection[bytes] | None = None) -> None:
    """Apply each authorized `forget`, and ensure that every erased leaf has one that an export can show.

    A bundle counts a leaf as erased by a `forget` from its own log or the exporter's. So a `forget` from
    any other log is signed again in the own log, which also makes this machine's peers follow. So is one
    under a retired own key, which a peer may have retired before it got that far.

    `only` limits this to some leaves and their copies, so that a `forget` does not recheck all earlier ones.
    """
    while True:
        before = set(writer.erased)
        _apply_forgets(writer, only)
        if not (only := writer.erased.keys() - before):  # a copy may have copies of its own
            return


def _apply_forgets(writer: Writer, only: Collection[bytes] | None) -> None:
    forgets = list_forgets(writer, only)
    erased = writer.erased if only is None else {leaf: writer.erased[leaf] for leaf in only}
    exportable = {
        target
        for _, origin, author, target, _ in forgets
        if origin == writer.state.current or (origin == target.log and not (author.own and author.limit))
    }
    causes: defaultdict[Ref, list[int]] = defaultdict(list)
    for forget in forgets:
        if _has_effect(writer, forget):
            causes[forget.target].append(forget.pos)
    _rewrite_disowned(writer, causes)
    authorized = set(causes)
    due = authorized | {Ref(each.log, each.position, leaf) for leaf, each in erased.items()}
    due.update(_find_twins(writer, [forget for forget in forgets if forget.target in authorized]))
    unsigned, relays = {}, {}
    for ref in sorted({*due, *_find_copies(writer, authorized), *_find_originals(writer, erased)}):
        pos = locate(writer, ref)
        if pos is None:
            continue
        gone = ref.leaf in writer.erased and writer.unverified.record(pos) is None
        if (gone and ref in exportable) or writer.leaf(pos) != ref.leaf:
            continue
        if ref.leaf not in writer.erased and queries.is_event(writer, pos):
            continue  # events hold no text, and erasing one would rewrite history
        if ref in exportable:
            _drop(writer, pos, ref.leaf)
        else:
            unsigned[pos] = ref.leaf
            is_new = ref.leaf not in writer.erased and "attachedTo" not in writer.state.settings
            if is_new and (relay := _describe_relay(writer, causes.get(ref, ()))):
                relays[pos] = relay
    erase(writer, unsigned, relays)


def _rewrite_disowned(writer: Writer, causes: dict[Ref, list[int]]) -> None:
    """Write anew the memories that only a dropped key wanted erased. While writes are stopped, spare them."""
    memories = {}
    for ref, forgets in causes.items():
        if ref.leaf not in writer.erased and _is_disowned(writer, forgets):
            pos = locate(writer, ref)
            record = None if pos is None else writer.verify_one(pos)
            if record and record.is_memory and record.leaf == ref.leaf:
                memories[ref] = record
    if any(problem.stops != "nothing" for problem in writer.problems):
        for ref in memories:
            del causes[ref]
    elif memories:
        copy_memories(writer, list(memories.values()), writer, keep_ids=False)


def _find_originals(snapshot: Snapshot, erased: Mapping[bytes, Erasure]) -> Iterator[Ref]:
    """Yield the originals of erased salvaged copies by text, since such a copy has the position but not the leaf."""
    positions = {
        pos: erasure
        for leaf, erasure in erased.items()
        if (pos := locate(snapshot, Ref(erasure.log, erasure.position, leaf))) is not None
    }
    for pos, record in snapshot.prove(positions).items():
        if record.is_memory and fingerprint_memory(record.data) == positions[pos].fingerprint:
            yield Ref(record.data["log"], record.data["index"], record.leaf)


def _find_copies(snapshot: Snapshot, originals: set[Ref]) -> Iterator[Ref]:
    """Yield the copies of these memories. Whoever may erase a memory may erase its copies."""
    positions = {(ref.log, ref.position) for ref in originals}
    copies = queries.copies_of(snapshot, map(position_key, originals))
    verified = snapshot.verify(copies)
    # An edit must not save a copy from its original's `forget`.
    for pos in snapshot.failed.intersection(copies):
        yield Ref(snapshot.held[log_of(pos)].origin, index_of(pos), snapshot.find_leaves([pos])[pos])
    for copy in verified.values():
        ref = original_of(copy) if copy.is_memory else None
        if ref and (ref in originals or ((ref.log, ref.position) in positions and is_salvaged(copy.data))):
            yield Ref(copy.data["log"], copy.data["index"], copy.leaf)


def _find_twins(snapshot: Snapshot, forgets: Iterable[Forget]) -> Iterator[Ref]:
    """Yield the past turns with a forgotten id, which another of the person's machines imported by itself."""
    ids = [forget.id for forget in forgets if forget.id and forget.author.own]
    for pos, leaf in queries.find_turns(snapshot, ids):
        if (log := snapshot.held[log_of(pos)]).signer.own:
            yield Ref(log.origin, index_of(pos), leaf)


def _describe_relay(snapshot: Snapshot, forgets: Iterable[int]) -> Json | None:
    """Return the `relays` member for an erasure that follows the events at these positions."""
    dropped = sorted(origin for origin, signer in snapshot.state.signers.items() if signer.dropped)
    event = next(iter(snapshot.verify(forgets).values()), None)
    if event is None:
        return None
    return _read_relay(event.data) or {"log": event.data["log"], "dropped": dropped}


def _is_disowned(snapshot: Snapshot, forgets: Iterable[int]) -> bool:
    """Return whether each of these events only passes on the erasure of a key that was dropped here."""
    disowned, signers = snapshot.state.settings.get("disowned", ()), snapshot.state.signers
    stolen = {origin for origin in disowned if signers[origin].dropped}
    relays = [_read_relay(event.data) for event in snapshot.verify(forgets).values()] if disowned else []
    for relay in relays:
        if relay is None:
            return False
        # An unknown key is one that the thief admitted, unless the relaying machine had already seen the drop.
        is_thiefs = relay["log"] not in signers and not stolen.issubset(relay["dropped"])
        if not (relay["log"] in disowned or is_thiefs):
            return False
    return bool(relays)


def _read_relay(event: Json) -> Json | None:
    match event.get("relays"):
        case {"log": str(log), "dropped": list(dropped)} if all(type(each) is str for each in dropped):
            return {"log": log, "dropped": dropped}
    return None
