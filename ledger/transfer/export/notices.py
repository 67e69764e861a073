"""What an export warns of: what it discloses, what its format loses, and filters that match nothing."""

from collections.abc import Iterator, Sequence

from ledger.memory import ids
from ledger.search import overview, queries
from ledger.search.style import PRIVATE, SECRET
from ledger.store.index.fitness import Effect
from ledger.store.index.snapshot import Snapshot
from ledger.transfer.export.bundle import Part

_NAMED = 3


def find_in(snapshot: Snapshot, part: Part, having: overview.Having) -> list[int]:
    """Return the part's memories that have this property."""
    return overview.list_memories(snapshot, part.span or part.memories, having)


def warn_of_disclosure(snapshot: Snapshot, parts: Sequence[Part]) -> Iterator[str]:
    for flag, what in ((PRIVATE, "Private memories"), (SECRET, "Memories with a suspected secret")):
        if found := [pos for part in parts for pos in find_in(snapshot, part, flag)]:
            yield f"{what} in this export: {_name(snapshot, found)}. Check them before you hand it to anyone."


def warn_of_losses(snapshot: Snapshot, parts: Sequence[Part], format: str) -> Iterator[str]:
    """Say what would be different after an import of the file, if anything."""

    def find(*kinds: overview.Having) -> list[int]:
        return sorted({pos for part in parts for kind in kinds for pos in find_in(snapshot, part, kind)})

    whole = "A bundle of the whole store keeps everything."
    if format == "bundle":
        if all(part.start is not None or not part.memories for part in parts):
            return
        linked = {pos for part in parts for pos in part.events}
        replacing = {
            pos: queries.events_affecting(snapshot, pos, Effect.SUPERSEDED) for pos in find("superseded")
        }
        if revived := sorted(
            {*find("archived"), *(p for p, by in replacing.items() if linked.isdisjoint(by))}
        ):
            yield (
                f"Archived, or replaced by a memory outside this selection: {_name(snapshot, revived)}. "
                f"The verifiers say so, but an import brings them back as current. {whole}"
            )
        return
    if format == "0.1" and (revived := find("archived", "superseded")):
        yield (
            f"The format 0.1 cannot mark a memory as replaced or archived, so these will look current: "
            f"{_name(snapshot, revived)}. {whole}"
        )
    kinds: dict[overview.Having, str] = {"pinned": "pins", "related": "relations"}
    kinds |= {"labelled": "types, categories and projects", "expiring": "expiry"} if format == "0.1" else {}
    if lost := [f"{what} ({len(found):,})" for kind, what in kinds.items() if (found := find(kind))]:
        yield f"The format {format} leaves out some memories' {'; '.join(lost)}. {whole}"


def _name(snapshot: Snapshot, positions: Sequence[int]) -> str:
    names = ", ".join(ids.unverified_id(snapshot, pos) for pos in positions[:_NAMED])
    return f"{names} and {len(positions) - _NAMED:,} more" if len(positions) > _NAMED else names
