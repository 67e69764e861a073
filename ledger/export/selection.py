"""Which memories a selection has, and which events go with them. Only positions are held."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence

from ledger.format.events import read_event
from ledger.index import queries
from ledger.index.schema import locate
from ledger.memory import ids
from ledger.store.snapshot import Snapshot, VerifiedRecord

_BATCH = 2048


def find_named(snapshot: Snapshot, handles: Iterable[str]) -> tuple[list[int], list[str]]:
    """The positions of these memories, and the ids that name none."""
    found = {handle: ids.find(snapshot, handle) if handle.strip() else None for handle in handles}
    return sorted({pos for pos in found.values() if pos is not None}), [
        h for h, pos in found.items() if pos is None
    ]


def within(positions: Sequence[int], span: range) -> Sequence[int]:
    """The part of a sorted sequence that lies in the range."""
    return positions[bisect_left(positions, span.start) : bisect_left(positions, span.stop)]


def find_events(snapshot: Snapshot, chosen: Sequence[int]) -> Sequence[int]:
    """The events, other than accesses, that concern only these memories. `chosen` is sorted."""
    inside: set[int] = set()
    outside: set[int] = set()
    for pos, target in queries.event_targets(snapshot):
        (inside if within(chosen, range(target, target + 1)) else outside).add(pos)
    likely = sorted(inside - outside)
    batches = (snapshot.verify(likely[at : at + _BATCH]).values() for at in range(0, len(likely), _BATCH))
    return sorted(
        record.pos for batch in batches for record in batch if _concerns_only(snapshot, record, chosen)
    )


def _concerns_only(snapshot: Snapshot, record: VerifiedRecord, chosen: Sequence[int]) -> bool:
    event = read_event(record.data)
    if event is None or event.op not in ("reinforce", "deprecate", "relate"):
        return False
    targets = (locate(snapshot, ref) for ref in event.targets)
    return all(pos is not None and within(chosen, range(pos, pos + 1)) for pos in targets)
