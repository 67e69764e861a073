"""Read and verify a whole log, in snapshots short enough to delay neither erasure nor WAL truncation."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import apsw

from ledger.proof.tree import leaf_hash
from ledger.store.health import Log
from ledger.store.log import LogStore
from ledger.store.snapshot import LogSnapshot
from ledger.store.tree import verify_leaves

_BATCH = 2048
_BATCH_BYTES = 8 << 20


class Slot(NamedTuple):
    """What the store holds at one position that a checkpoint covers."""

    pos: int
    status: Literal["intact", "erased", "altered", "missing", "unproven"]
    """`unproven`: the tree is too damaged here to say what was signed."""
    leaf: bytes | None
    """The signed leaf hash. None when unproven."""
    raw: bytes | None
    """The record. None unless intact."""


def scan(store: LogStore, log: Log, start: int = 0, stop: int | None = None) -> Iterator[list[Slot]]:
    """Yield the slots from `start` to `stop` in batches, as of `log.head`. No snapshot is open between batches."""
    first, end = log.start + start, log.end if stop is None else min(log.end, log.start + stop)
    while first < end:
        with store.read() as snapshot:
            slots = read_slots(snapshot, log, first, end)
        first += len(slots)
        yield slots


def read_slots(snapshot: LogSnapshot, log: Log, first: int, end: int) -> list[Slot]:
    """Return the next batch from position `first`: at least one slot, and few enough to hold in memory."""
    records, end = read_records(snapshot.unverified.db, first, min(end, first - first % _BATCH + _BATCH))
    computed = {pos: leaf_hash(raw) for pos, raw in records.items()}
    signed = _find_signed_leaves(snapshot.unverified.db, log, first, end, computed)

    slots = []
    for pos in range(first, end):
        leaf = signed.get(pos)
        if leaf is None:
            slots.append(Slot(pos, "unproven", None, None))
        elif leaf in snapshot.erased:
            slots.append(Slot(pos, "erased", leaf, None))
        elif computed.get(pos) == leaf:
            slots.append(Slot(pos, "intact", leaf, records[pos]))
        else:
            slots.append(Slot(pos, "altered" if pos in records else "missing", leaf, None))
    return slots


def _find_signed_leaves(
    db: apsw.Connection, log: Log, first: int, end: int, computed: dict[int, bytes]
) -> dict[int, bytes]:
    """Return the leaf hashes that verify: the stored ones or, where those fail, the ones computed from records."""
    signed: dict[int, bytes] = {}
    stored = read_leaves(db, first, end)
    for candidates in ({**computed, **stored}, {**stored, **computed}):
        if len(signed) < end - first:
            leaves = {pos - log.start: leaf for pos, leaf in {**candidates, **signed}.items()}
            verified = verify_leaves(db, log.no, log.head, leaves)
            signed |= {log.start + index: leaves[index] for index in verified}
    return signed


def read_leaves(db: apsw.Connection, first: int, end: int) -> dict[int, bytes]:
    """Return the stored leaf hashes, unverified."""
    sql = "SELECT pos, CAST(hash AS BLOB) FROM leaves WHERE pos BETWEEN ? AND ?"
    return {pos: leaf for pos, leaf in read_surviving_rows(db, sql, first, end) if len(leaf) == 32}


def read_records(db: apsw.Connection, first: int, end: int) -> tuple[dict[int, bytes], int]:
    """Return the stored records, unverified, and the position where reading stopped: early, after 8 MiB."""
    records, size = {}, 0
    sql = "SELECT pos, CAST(record AS BLOB) FROM entries WHERE pos BETWEEN ? AND ?"
    for pos, raw in read_surviving_rows(db, sql, first, end):
        records[pos] = raw
        size += len(raw)
        if size > _BATCH_BYTES:
            return records, pos + 1
    return records, end


def read_surviving_rows(db: apsw.Connection, sql: str, first: int, end: int) -> Iterator[tuple[int, bytes]]:
    """Yield the rows in a range, skipping only those on corrupt pages."""
    while first < end:
        try:
            for pos, value in db.execute(sql, (first, end - 1)):
                if first <= pos < end and value is not None:
                    first = pos + 1
                    yield pos, value
            return
        except (apsw.CorruptError, apsw.TooBigError):
            # SQLite reads one row ahead, so the row at `first` may itself be readable.
            if end - first > 1:
                yield from read_surviving_rows(db, sql, first, first + 1)
            first += 1
