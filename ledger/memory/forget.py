"""Erasure: who may erase what, and carrying out every `forget` in view."""

from collections.abc import Iterator
from typing import NamedTuple

from ledger.format.events import Ref, read_event
from ledger.format.record import is_salvaged
from ledger.index import queries
from ledger.index.schema import locate, original_of, position_key
from ledger.keydir.state import Erasure, Signer, fingerprint
from ledger.store.snapshot import Snapshot, VerifiedRecord, parse_verified
from ledger.store.tree import LOG_SPAN, log_of
from ledger.store.writer import Writer
from ledger.tlog.tree import leaf_hash


class Forget(NamedTuple):
    record: VerifiedRecord
    author: Signer
    target: Ref


def list_forgets(snapshot: Snapshot) -> list[Forget]:
    """Every checked `forget` in view, whether or not its author had the right."""
    positions = queries.events_by_op(snapshot, "forget")
    return [
        Forget(record, snapshot.held[log_of(pos)].signer, event.targets[0])
        for pos, record in sorted(snapshot.verify(positions).items())
        if (event := read_event(record.data)) and event.op == "forget"
    ]


def may_erase(snapshot: Snapshot, author: Signer, origin: str) -> bool:
    """I may erase anything in my store. Others may erase only what that same person wrote."""
    writer = snapshot.state.signers.get(origin)
    return author.own or bool(writer and author.is_same_person(writer))


def refused_forgets(snapshot: Snapshot) -> list[Forget]:
    """Those that name a memory which this store holds, and which their author may not erase."""
    return [
        forget
        for forget in list_forgets(snapshot)
        if forget.target.leaf not in snapshot.erased
        and snapshot.log_named(forget.target.log)
        and not may_erase(snapshot, forget.author, forget.target.log)
    ]


def forgotten_texts(snapshot: Snapshot) -> frozenset[str]:
    """The `fingerprint` of each erased memory's `contentHash`. A file with such a text is not copied in again."""
    return frozenset(erasure.fingerprint for erasure in snapshot.erased.values())


def erase(writer: Writer, pos: int, leaf: bytes) -> None:
    """Drops a record whose leaf is proven, and signs a `forget` for it unless writes are stopped."""
    record = _drop(writer, pos, leaf)
    if not any(problem.stops != "nothing" for problem in writer.problems):
        log = writer.held[log_of(pos)]
        known = {"id": record.data["id"]} if record and record.is_memory else {}
        writer.append({"op": "forget", "target": Ref(log.origin, pos - log.start, leaf).members() | known})


def _drop(writer: Writer, pos: int, leaf: bytes) -> VerifiedRecord | None:
    # Not `check_one`, which passes over a leaf that an interrupted forget has listed already.
    raw = writer.raw_record(pos)
    record = parse_verified(pos, leaf, raw) if raw and leaf_hash(raw) == leaf else None
    if raw is not None and leaf_hash(raw) != leaf:
        writer.undo_swap(leaf, raw)
    if leaf not in writer.erased or raw is not None:
        indexed = queries.id_at(writer, pos)
        writer.vacuum |= record is None and bool(raw is not None or indexed)
        writer.erase(
            pos, leaf, fingerprint(record.data["contentHash"]) if record and record.is_memory else "-"
        )
    return record


def erase_original(writer: Writer, copy: VerifiedRecord) -> None:
    """What this store once copied in must not come back with the log that it was copied from."""
    ref = original_of(copy)
    if ref is None or not writer.held[log_of(copy.pos)].signer.own:
        return
    if ref.leaf not in writer.erased and ref.position < LOG_SPAN:
        writer.mark_erased(ref.leaf, Erasure(ref.log, ref.position, fingerprint(copy.data["contentHash"])))
        writer.append({"op": "forget", "target": ref.members()})


def apply_forgets(writer: Writer) -> None:
    """Honours each rightful `forget`, and sees that every erased leaf has one that a bundle from here can show.

    A bundle counts a leaf as erased by a `forget` from its own log or the exporter's. So a `forget` from
    any other log is repeated in the own log, which is also what makes this machine's peers follow. So is one
    under a retired key of mine, which a peer may have retired before it got that far.
    """
    every = list_forgets(writer)
    shown = {
        forget.target
        for forget in every
        if forget.record.data["log"] == writer.state.current
        or (
            forget.record.data["log"] == forget.target.log and not (forget.author.own and forget.author.limit)
        )
    }
    rightful = {forget.target for forget in every if may_erase(writer, forget.author, forget.target.log)}
    due = rightful | {Ref(erasure.log, erasure.position, leaf) for leaf, erasure in writer.erased.items()}
    for ref in sorted({*due, *_copies(writer, rightful), *_true_originals(writer)}):
        pos = locate(writer, ref)
        if pos is None:
            continue
        gone = ref.leaf in writer.erased and writer.raw_record(pos) is None
        if (gone and ref in shown) or writer.leaf(pos) != ref.leaf:
            continue
        if (record := writer.verify_one(pos)) and not record.is_memory:
            continue  # events hold no text, and erasing one would rewrite history
        if ref in shown:
            _drop(writer, pos, ref.leaf)
        else:
            erase(writer, pos, ref.leaf)


def _true_originals(snapshot: Snapshot) -> Iterator[Ref]:
    """A salvaged copy of an altered record names its place, but not its leaf. There the text must decide."""
    places = {
        pos: erasure
        for leaf, erasure in snapshot.erased.items()
        if (pos := locate(snapshot, Ref(erasure.log, erasure.position, leaf))) is not None
    }
    for pos, record in snapshot.verify(places).items():
        if record.is_memory and fingerprint(record.data["contentHash"]) == places[pos].fingerprint:
            yield Ref(record.data["log"], record.data["index"], record.leaf)


def _copies(snapshot: Snapshot, originals: set[Ref]) -> Iterator[Ref]:
    """Whoever may erase a memory may erase the copies that were made of it."""
    places = {(ref.log, ref.position) for ref in originals}
    for copy in snapshot.verify(queries.copies_of(snapshot, map(position_key, originals))).values():
        ref = original_of(copy) if copy.is_memory else None
        if ref and (ref in originals or ((ref.log, ref.position) in places and is_salvaged(copy.data))):
            yield Ref(copy.data["log"], copy.data["index"], copy.leaf)
