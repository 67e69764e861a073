"""Find the positions of a selection's memories, and of the events that go with them."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence

from ledger.memory import ids
from ledger.proof.events import read_event
from ledger.search import queries
from ledger.store.index.schema import locate
from ledger.store.index.snapshot import Snapshot
from ledger.store.snapshot import VerifiedRecord
from ledger.system.progress import batched


def find_named(snapshot: Snapshot, handles: Iterable[str]) -> tuple[list[int], list[str]]:
    """Return the positions of these memories, and the ids that match none."""
    found = {handle: ids.find(snapshot, handle) if handle.strip() else None for handle in handles}
    unknown = [handle for handle, pos in found.items() if pos is None]
    return sorted({pos for pos in found.values() if pos is not None}), unknown


def within(positions: Sequence[int], span: range) -> Sequence[int]:
    """Return the part of a sorted sequence that lies in the range."""
    return positions[bisect_left(positions, span.start) : bisect_left(positions, span.stop)]


def find_events(snapshot: Snapshot, chosen: Sequence[int]) -> Sequence[int]:
    """Return the events, except accesses, that concern only the memories in the sorted `chosen`."""
    inside: set[int] = set()
    outside: set[int] = set()
    for pos, target in queries.event_targets(snapshot):
        if within(chosen, range(target, target + 1)):
            inside.add(pos)
        else:
            outside.add(pos)
    inside -= outside
    batches = batched(sorted(inside), limit=2048)
    records = (record for batch in batches for record in snapshot.verify(batch).values())
    found = [record.pos for record in records if _concerns_only(snapshot, record, chosen)]
    return sorted({*found, *(snapshot.failed & inside)})  # the export reports those as missing


def _concerns_only(snapshot: Snapshot, record: VerifiedRecord, chosen: Sequence[int]) -> bool:
    event = read_event(record.data)
    if event is None or event.op not in ("reinforce", "deprecate", "relate", "pin", "unpin", "clear"):
        return False
    targets = (locate(snapshot, ref) for ref in event.targets)
    return all(pos is not None and within(chosen, range(pos, pos + 1)) for pos in targets)
