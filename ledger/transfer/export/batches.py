"""Read an export's records a few megabytes at a time, and count those that fail verification."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from ledger.memory.ids import unverified_id
from ledger.memory.store import Store
from ledger.store.index.snapshot import Snapshot
from ledger.store.snapshot import VerifiedRecord
from ledger.store.synced import advise_to_restore

_MAX_LISTED = 100
_BATCH = 2048
_BATCH_BYTES = 8 << 20

T = TypeVar("T")


@dataclass
class ExportCounts:
    digest: str = ""
    """The manifest's digest, in hex."""
    memories: int = 0
    events: int = 0
    erased: int = 0
    missing: int = 0
    """Records that should be there, but are altered or gone."""
    unproven: int = 0
    """Missing records whose leaf hash is lost too, so that a bundle cannot prove the rest complete."""
    names: list[str] = field(default_factory=list)
    """The ids of the first few missing records."""
    advice: str = ""
    """How to get a missing record back."""
    _counted: set[int] = field(default_factory=set)

    def add_missing(self, snapshot: Snapshot, pos: int) -> None:
        if pos in self._counted:
            return
        self._counted.add(pos)
        self.missing += 1
        self.advice = advise_to_restore(snapshot.state)
        if len(self.names) < _MAX_LISTED:
            self.names.append(unverified_id(snapshot, pos))


def verified_batches(
    store: Store,
    positions: Sequence[int],
    matches: Callable[[VerifiedRecord], bool],
    written: ExportCounts,
    convert: Callable[[Snapshot, list[VerifiedRecord]], T],
) -> Iterator[T]:
    """Yield `convert`'s result for each batch of matching records. No snapshot stays open between batches."""
    done = 0
    while done < len(positions):
        with store.index.read() as snapshot:
            batch = _limit_bytes(snapshot, positions[done : done + _BATCH])
            found = snapshot.verify(batch)
            for pos in batch:
                if pos not in found and not snapshot.is_erased(pos):
                    written.add_missing(snapshot, pos)
            result = convert(snapshot, [found[pos] for pos in batch if pos in found and matches(found[pos])])
            for pos in sorted(snapshot.failed):  # such as the event that names a memory's replacement
                written.add_missing(snapshot, pos)
        done += len(batch)
        yield result


def _limit_bytes(snapshot: Snapshot, positions: Sequence[int]) -> Sequence[int]:
    sizes, total = snapshot.unverified.sizes(positions), 0
    for count, pos in enumerate(positions, 1):
        if (total := total + sizes.get(pos, 0)) > _BATCH_BYTES:
            return positions[:count]
    return positions
