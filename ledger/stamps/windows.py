"""Read a store's stamps, and find the window that those of its own services prove for a record."""

from collections.abc import Iterable, Iterator

from ledger.format.stamps import ProvenTime, Stamp, WindowMembers, Windows, claimed_time, read_stamp
from ledger.index.stamps import list_stamps
from ledger.stamps.settings import list_services, to_trusted
from ledger.store.health import Log, extends
from ledger.store.snapshot import Snapshot, VerifiedRecord
from ledger.store.tree import index_of, log_of
from ledger.system.batches import batched
from ledger.verifier.services import check_stamp

_NEAREST = 16
"""How many stamps a read tries on each side of a record. An audit verifies them all."""


def read_stamps(snapshot: Snapshot, positions: Iterable[int]) -> Iterator[Stamp]:
    """Yield the well-formed stamps at these positions, in the order given. Their signatures are not verified."""
    for batch in batched(positions, limit=_NEAREST):
        records = snapshot.verify(batch)
        yield from filter(None, (read_stamp(records[pos].data) for pos in batch if pos in records))


def verify_stamps(snapshot: Snapshot, log: Log, positions: Iterable[int]) -> Iterator[ProvenTime]:
    """Yield the time of each stamp that one of the store's services signed, over a prefix of the log."""
    services = to_trusted(list_services(snapshot.state))
    for stamp in read_stamps(snapshot, positions if services else ()):
        if (proven := check_stamp(stamp, services)) and extends(
            snapshot.db, log.no, log.head, stamp.checkpoint
        ):
            yield proven


def find_window(snapshot: Snapshot, record: VerifiedRecord) -> WindowMembers | None:
    """Return the record's proven window, or None if no stamp bounds it on either side."""
    log, index = snapshot.held[log_of(record.pos)], index_of(record.pos)
    earlier, later = range(log.start, record.pos), range(record.pos, log.end)
    before = verify_stamps(snapshot, log, list_stamps(snapshot, earlier, _NEAREST, newest_first=True))
    # If the nearest are all another service's, the log's last ones may still be of ours.
    last = list_stamps(snapshot, later, _NEAREST, newest_first=True)
    after = verify_stamps(snapshot, log, sorted({*list_stamps(snapshot, later, _NEAREST), *last}))
    covering = (time for time in after if time.size > index)
    times = list(filter(None, (next(before, None), next(covering, None))))
    return Windows(times).find(index).members(claimed_time(record.data)) if times else None
