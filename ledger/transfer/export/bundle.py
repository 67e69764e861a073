"""Write parts of logs as a bundle. Snapshots are short, and every read is as of the parts' checkpoints."""

from array import array
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import BinaryIO

from ledger.errors import StorageError
from ledger.memory.erasure import list_forgets
from ledger.memory.store import Store
from ledger.proof.bundle import Consistency, Inactive, LogHeader
from ledger.proof.bundle_writer import ErasedLeaf, Proof, Shown, write_bundle
from ledger.proof.checkpoint import Checkpoint, extends
from ledger.proof.keyed import read_key
from ledger.proof.proofs import prove_consistency
from ledger.proof.record import parse_record
from ledger.proof.tree import fold, frontier_nodes
from ledger.search.filters import Filters
from ledger.store.health import Log
from ledger.store.index.snapshot import Snapshot
from ledger.store.proofs import prove_leaves
from ledger.store.scan import Slot, read_slots
from ledger.store.snapshot import VerifiedRecord
from ledger.store.tree import DamagedTreeError, node_reader
from ledger.system.progress import Progress, batched, no_progress
from ledger.transfer.export.batches import ExportCounts, verified_batches

_BATCH = 2048


class ConcurrentForgetError(StorageError):
    def __init__(self) -> None:
        super().__init__("A memory was forgotten while the export was being written. Export again.")


@dataclass(frozen=True)
class Part:
    """One log's share of a bundle: every leaf from `start`, and the records at the listed positions."""

    log: Log
    start: int | None = None
    memories: Sequence[int] = ()
    events: Sequence[int] = ()
    consistency: Sequence[Consistency] = ()
    filters: Filters = field(default_factory=Filters)
    inactive: Inactive | None = None
    store: Store | None = None
    """The store that holds the log, if it is not the exporter's. Such a part is a selection."""
    is_slice: bool = False
    """The log goes on past this checkpoint, and later files hold the rest."""

    def matches(self, record: VerifiedRecord) -> bool:
        """Check the record itself against the filters, since the index has only the labels' hashes."""
        return record.is_memory and (bool(read_key(record.data)) or self.filters.matches(record.data))

    @property
    def span(self) -> range:
        return range(0) if self.start is None else range(self.log.start + self.start, self.log.end)


def write_log(
    store: Store, log: Log, start: int, out: BinaryIO, *, end: Checkpoint | None = None
) -> ExportCounts:
    """Write a compact bundle of one log from index `start` up to its head, or to the earlier checkpoint `end`."""
    part = Part(log._replace(head=end), start, is_slice=True) if end and end != log.head else Part(log, start)
    return write_parts(store, [part], out, compact=True)


def write_parts(
    store: Store,
    parts: Sequence[Part],
    out: BinaryIO,
    *,
    compact: bool,
    progress: Progress = no_progress,
) -> ExportCounts:
    attached = [part for part in parts if part.store]
    with store.index.read() as snapshot:
        parts, accounted = _add_forgets(snapshot, [part for part in parts if not part.store])
        # A leaf is listed before its event commits, so one may yet come.
        if store.log.keys.pending_task("scrub"):
            accounted = {leaf: True for leaf, has_event in accounted.items() if has_event}
        headers = [_build_header(snapshot, part, compact) for part in parts]
        key = store.log.keys.signing_key(snapshot.state.current or "")
    store.log.publish(snapshot)
    headers += [LogHeader(p.log.key, p.log.head, None, None, p.consistency, p.inactive) for p in attached]
    items = _Items(
        store, sorted([*parts, *attached], key=lambda part: part.log.origin), compact, accounted, progress
    )
    items.written.digest = write_bundle(out, key, headers, items.entries(), items.events(), items.erased())
    return items.written


def prove_extension(snapshot: Snapshot, log: Log, earlier: Checkpoint) -> Consistency | None:
    """Return a proof that the log extends an earlier checkpoint, or None if it does not."""
    if earlier.size > log.head.size:
        return None
    proof = prove_consistency(earlier.size, log.head.size, node_reader(snapshot.unverified.db, log.no))
    return Consistency(earlier, proof) if extends(log.head, earlier, proof) else None


def _add_forgets(snapshot: Snapshot, parts: Sequence[Part]) -> tuple[list[Part], dict[bytes, bool]]:
    """Return the parts in order, with the `forget` events that their erased leaves need.

    Also return the erased leaves that are accounted for: True if the bundle has the event, False if the store
    has none to include.
    """
    by_origin = {part.log.origin: part for part in parts}
    accounted = dict.fromkeys(snapshot.erased, False)
    in_later_file: set[bytes] = set()
    # The log's own event comes first: it lies after the leaf, so it is in the bundle anyway.
    for forget in sorted(list_forgets(snapshot), key=lambda f: f.origin != f.target.log):
        target, pos, author = forget.target, forget.pos, forget.origin
        source, log = by_origin.get(target.log), snapshot.log_at(pos)
        if not source or source.log.start + target.position not in source.span or accounted.get(target.leaf):
            continue
        if log and author in (target.log, snapshot.state.current) and not is_forked(snapshot, log):
            part = by_origin.get(author, Part(log))
            if pos >= part.log.end:
                accounted.pop(target.leaf, None)
                if part.is_slice:
                    in_later_file.add(target.leaf)
                continue
            if pos not in part.span and pos not in part.events:
                by_origin[author] = replace(part, events=[*part.events, pos])
            accounted[target.leaf] = True
    accounted |= dict.fromkeys(in_later_file, True)
    return [by_origin[origin] for origin in sorted(by_origin)], accounted


def is_forked(snapshot: Snapshot, log: Log) -> bool:
    """Return whether the log has an unresolved fork. Retiring its key settles which history is trusted."""
    marked = log.signer.forked and not log.signer.limit
    return marked or any((p.kind, p.log) == ("forked", log.origin) for p in snapshot.problems)


def _build_header(snapshot: Snapshot, part: Part, compact: bool) -> LogHeader:
    log, frontier = part.log, None
    if compact and part.start is not None:
        frontier = node_reader(snapshot.unverified.db, log.no)(frontier_nodes(part.start))
        if not prove_extension(snapshot, log, Checkpoint(log.origin, part.start, fold(frontier), "")):
            raise DamagedTreeError
    return LogHeader(log.key, log.head, part.start, frontier, part.consistency, part.inactive)


def _is_memory(raw: bytes) -> bool:
    """Return whether a record is a memory. Parse it only if it has several members called `op`, or none."""
    if raw.count(b'"op":"') == 1:
        return b'"op":"remember"' in raw
    return bool(parse_record(raw)["op"] == "remember")


class _Items:
    """The bundle's three arrays. The scan for the first collects the positions for the other two."""

    def __init__(
        self, store: Store, parts: list[Part], compact: bool, accounted: dict[bytes, bool], progress: Progress
    ) -> None:
        self.written = ExportCounts()
        self._store, self._parts, self._compact = store, parts, compact
        self._accounted, self._progress = accounted, progress
        self._events = {part.log.origin: array("q", part.events) for part in parts}
        self._absent = {part.log.origin: array("q") for part in parts}
        self._done = 0
        self._total = sum(len(part.span) + len(part.memories) + len(part.events) for part in parts)

    def entries(self) -> Iterator[Shown]:
        for part in self._parts:
            for batch in chain(self._read_listed(part, part.memories, part.matches), self._scan(part)):
                self.written.memories += len(batch)
                yield from self._track(batch)

    def events(self) -> Iterator[Shown]:
        for part in self._parts:
            events = array("q", sorted(self._events[part.log.origin]))
            for batch in self._read_listed(part, events, lambda record: not record.is_memory):
                self.written.events += len(batch)
                yield from self._track(batch)

    def erased(self) -> Iterator[ErasedLeaf]:
        for part in self._parts:
            log, absent = part.log, self._absent[part.log.origin]
            for batch in batched(absent, limit=_BATCH):
                with self._store.index.read() as snapshot:
                    leaves = {pos: leaf for pos in batch if (leaf := snapshot.leaf(pos))}
                    if len(leaves) < len(batch):  # the scan proved each, with its neighbours
                        raise DamagedTreeError
                    proofs = self._prove(snapshot, part, leaves)
                for pos, leaf in leaves.items():
                    yield ErasedLeaf(log.origin, pos - log.start, leaf, proofs.get(pos - log.start))
        self._progress("Exporting", self._total, self._total)

    def _scan(self, part: Part) -> Iterator[list[Shown]]:
        log, first = part.log, part.span.start
        while first < part.span.stop:
            with self._store.index.read() as snapshot:
                slots = read_slots(snapshot, log, first, log.end)
                memories, leaves = [], {}
                for slot in slots:
                    if slot.raw is None or slot.leaf is None:
                        self._record_absent(snapshot, log, slot)
                    elif _is_memory(slot.raw):
                        memories.append((slot.pos - log.start, slot.raw))
                        leaves[slot.pos] = slot.leaf
                    else:
                        self._events[log.origin].append(slot.pos)
                proofs = {} if self._compact else self._prove(snapshot, part, leaves)
            first += len(slots)
            yield [(raw, proofs.get(index)) for index, raw in memories]

    def _record_absent(self, snapshot: Snapshot, log: Log, slot: Slot) -> None:
        if slot.leaf is None:
            self.written.unproven += 1
        else:
            self._absent[log.origin].append(slot.pos)
        if slot.status == "erased" and slot.leaf not in self._accounted:
            raise ConcurrentForgetError
        if slot.leaf and self._accounted.get(slot.leaf):
            self.written.erased += 1
        else:
            self.written.add_missing(snapshot, slot.pos)

    def _read_listed(
        self, part: Part, positions: Sequence[int], matches: Callable[[VerifiedRecord], bool]
    ) -> Iterator[list[Shown]]:
        def add_proofs(snapshot: Snapshot, records: list[VerifiedRecord]) -> list[Shown]:
            proofs = self._prove(snapshot, part, {record.pos: record.leaf for record in records})
            return [(record.raw, proofs.get(record.pos - part.log.start)) for record in records]

        return verified_batches(part.store or self._store, positions, matches, self.written, add_proofs)

    def _prove(self, snapshot: Snapshot, part: Part, leaves: Mapping[int, bytes]) -> Mapping[int, Proof]:
        implied = part.span if self._compact else range(0)
        wanted = {pos - part.log.start: leaf for pos, leaf in leaves.items() if pos not in implied}
        return prove_leaves(snapshot.unverified.db, part.log, wanted)

    def _track(self, batch: list[Shown]) -> list[Shown]:
        self._done += len(batch)
        self._progress("Exporting", self._done, self._total)
        return batch
