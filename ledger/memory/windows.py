"""Read a store's stamps, and find the window that those of its own services prove for a record."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import islice

from ledger.memory.stampers import list_services, to_trusted
from ledger.proof.stamps import ProvenTime, Stamp, Window, WindowMembers, Windows, read_dates, read_stamp
from ledger.proof.verifier.services import check_stamp
from ledger.store.health import Log, extends
from ledger.store.index.snapshot import Snapshot
from ledger.store.snapshot import VerifiedRecord
from ledger.store.tree import index_of, log_of
from ledger.system.progress import batched

_NEAREST = 16
"""How many stamps a read tries on each side of a record. An audit verifies them all."""
_check_stamp = lru_cache(maxsize=64)(check_stamp)
"""Each look back to one moment checks the same few."""


def read_stamps(snapshot: Snapshot, positions: Iterable[int]) -> Iterator[Stamp]:
    """Yield the well-formed stamps at these positions, in the order given. Their signatures are not verified."""
    for batch in batched(positions, limit=_NEAREST):
        records = snapshot.verify(batch)
        yield from filter(None, (read_stamp(records[pos].data) for pos in batch if pos in records))


def read_foreign_stamps(snapshot: Snapshot, limit: int = -1) -> dict[str, dict[str, list[Stamp]]]:
    """Return the stamps that the user's logs hold of other logs, by the log covered and then by the holder.

    A `limit` reads only that many stamps from each end of a log: `recover` leads to the first, `export` to the last.
    """
    found: dict[str, dict[str, list[Stamp]]] = {}
    for log in snapshot.logs.values():
        if log.signer.own and len(snapshot.logs) > 1:
            ends = (list_stamps(snapshot, log.span, limit, newest_first=last) for last in (False, True))
            for stamp in read_stamps(snapshot, sorted({pos for end in ends for pos in end})):
                if stamp.is_foreign:
                    found.setdefault(stamp.checkpoint.origin, defaultdict(list))[log.origin].append(stamp)
    return found


def verify_stamps(snapshot: Snapshot, log: Log, positions: Iterable[int]) -> Iterator[ProvenTime]:
    """Yield what each of the log's stamps at these positions shows of it, if one of the store's services signed it."""
    services = to_trusted(list_services(snapshot.state))
    if not services:
        return
    for stamp in read_stamps(snapshot, positions):
        if proven := _check_stamp(stamp, services):
            yield proven if _covers(snapshot, log, stamp) else proven.as_lower_bound()


def verify_cover(snapshot: Snapshot, log: Log, stamps: Iterable[Stamp]) -> Iterator[ProvenTime]:
    """Yield the upper bound from each stamp that one of the store's services signed over a prefix of the log."""
    services = to_trusted(list_services(snapshot.state))
    for stamp in stamps:
        if (proven := _check_stamp(stamp, services)) and _covers(snapshot, log, stamp):
            yield proven.as_upper_bound()


def _covers(snapshot: Snapshot, log: Log, stamp: Stamp) -> bool:
    earlier = stamp.checkpoint
    fits = earlier.origin == log.origin and earlier.size <= log.head.size
    return fits and extends(snapshot.unverified.db, log.no, log.head, earlier)


def find_window(snapshot: Snapshot, record: VerifiedRecord) -> WindowMembers | None:
    """Return the record's proven window, or None if no stamp bounds it on either side."""
    window = find_bounds(snapshot, record.pos)
    return None if window == Window(None, None) else window.members(read_dates(record.data))


def find_bounds(snapshot: Snapshot, pos: int) -> Window:
    """Return when stamps show that the record at a position was appended. It may have been erased since."""
    log, index = snapshot.held[log_of(pos)], index_of(pos)
    earlier, later = range(log.start, pos), range(pos, log.end)
    before = verify_stamps(snapshot, log, list_stamps(snapshot, earlier, _NEAREST, newest_first=True))
    # If the nearest are all another service's, the log's last ones may still be of ours.
    last = list_stamps(snapshot, later, _NEAREST, newest_first=True)
    after = verify_stamps(snapshot, log, sorted({*list_stamps(snapshot, later, _NEAREST), *last}))
    covering = (time for time in after if time.size > index)
    times = list(filter(None, (next(before, None), next(covering, None))))
    if snapshot.state.settings.get("stamps") and not any(time.size > index for time in times):
        for stamps in read_foreign_stamps(snapshot, _NEAREST).get(log.origin, {}).values():
            times += islice(verify_cover(snapshot, log, (s for s in stamps if s.checkpoint.size > index)), 1)
    return Windows(times).find(index)


def list_stamps(snapshot: Snapshot, span: range, limit: int = -1, *, newest_first: bool = False) -> list[int]:
    sql = "SELECT pos FROM events WHERE op = 'stamp' AND op <> 'access' AND pos >= ? AND pos < ? ORDER BY pos"
    direction = "DESC" if newest_first else "ASC"
    rows = snapshot.index.execute(f"{sql} {direction} LIMIT {limit:d}", (span.start, span.stop))
    return [pos for (pos,) in rows]


def list_times(snapshot: Snapshot, span: range) -> Iterator[tuple[int, int, int, bool]]:
    """Yield each record but the stamps, in order: position, `Dates`, and whether it is a copy or precedes some."""
    return snapshot.rows(
        "SELECT pos, decay_start, max(at, decay_start), decay_start <> at FROM memories WHERE pos >= ?1 AND pos < ?2"
        " UNION ALL SELECT pos, e.at, max(e.at, ifnull(r.at, e.at)), op = 'recover'"
        " FROM events e LEFT JOIN receipts r USING (pos) WHERE pos >= ?1 AND pos < ?2 AND op <> 'stamp' ORDER BY 1",
        (span.start, span.stop),
    )


def list_memories_and_receipts(snapshot: Snapshot, span: range) -> Iterator[int]:
    """Yield the positions of the records that a verifier requires a stamp for."""
    sql = " UNION ALL ".join(
        f"SELECT pos FROM {table} WHERE pos >= ?1 AND pos < ?2" for table in ("memories", "receipts")
    )
    return (pos for (pos,) in snapshot.rows(sql, (span.start, span.stop)))
