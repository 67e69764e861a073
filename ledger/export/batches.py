"""Reads chosen records for an export a few megabytes at a time, and keeps count of what it cannot read."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from ledger.memory.ids import unverified_id
from ledger.store.snapshot import Snapshot, VerifiedRecord
from ledger.store.store import Store

MAX_NAMED = 100

_BATCH = 2048
_BATCH_BYTES = 8 << 20

T = TypeVar("T")


@dataclass
class ExportCounts:
    digest: str = ""
    """The manifest's, in hex."""
    memories: int = 0
    events: int = 0
    erased: int = 0
    missing: int = 0
    """Records that should be there, but are altered or gone."""
    unproven: int = 0
    """Those of the missing whose leaf hash is lost too. A bundle cannot show that the rest is complete."""
    names: list[str] = field(default_factory=list)
    """The first few of the missing."""

    def lack(self, snapshot: Snapshot, pos: int) -> None:
        self.missing += 1
        if len(self.names) < MAX_NAMED:
            self.names.append(unverified_id(snapshot, pos))


def verified_batches(
    store: Store,
    positions: Sequence[int],
    written: ExportCounts,
    use: Callable[[Snapshot, list[VerifiedRecord]], T],
) -> Iterator[T]:
    """What `use` makes of each batch of records. No snapshot is open while the caller has the result."""
    done = 0
    while done < len(positions):
        with store.read() as snapshot:
            batch = _fitting(snapshot, positions[done : done + _BATCH])
            found = snapshot.verify(batch)
            for pos in batch:
                if pos not in found and not snapshot.is_erased(pos):
                    written.lack(snapshot, pos)
            made = use(snapshot, [found[pos] for pos in batch if pos in found])
        done += len(batch)
        yield made


def _fitting(snapshot: Snapshot, positions: Sequence[int]) -> Sequence[int]:
    sizes, total = snapshot.record_sizes(positions), 0
    for count, pos in enumerate(positions, 1):
        if (total := total + sizes.get(pos, 0)) > _BATCH_BYTES:
            return positions[:count]
    return positions
