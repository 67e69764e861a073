"""What an export warns of: what it discloses, what its format loses, and what its receipts lack."""

from collections import Counter
from collections.abc import Iterator, Sequence

from ledger.errors import run
from ledger.memory import ids
from ledger.proof.keyed import read_key
from ledger.proof.members import list_own_members
from ledger.search import overview, queries
from ledger.search.style import PRIVATE, SECRET
from ledger.store.index.fitness import Effect
from ledger.store.index.snapshot import Snapshot
from ledger.system.progress import batched
from ledger.transfer.export.bundle import Part

_NAMED = 3
_UNCOUNTED = ("id", "createdAt", "content", "tags", "via", "session", "client", "source")
"""The members that the format 0.1 keeps, and those that only say where a memory came from."""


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
    kinds: dict[overview.Having, str] = {"pinned": "pins", "related": "relations", "disputed": "disputes"}
    counts, kept = {what: len(find(kind)) for kind, what in kinds.items()}, ""
    if format == "0.1":
        counts |= {"fitness": len(find("rated")), **_count_members(snapshot, parts)}
        kept = " It keeps only a memory's id, date, text and tags, and not who wrote it."
    if lost := [f"{what} ({count:,})" for what, count in counts.items() if count]:
        yield f"The format {format} leaves out some memories' {'; '.join(lost)}.{kept} {whole}"


def _count_members(snapshot: Snapshot, parts: Sequence[Part]) -> dict[str, int]:
    """Count the memories that have each member which the format 0.1 lacks."""
    names, counts = [name for name in list_own_members() if name not in _UNCOUNTED], Counter[str]()
    for part in parts:
        for batch in batched(find_in(snapshot, part, "any")):
            for memory in snapshot.verify(batch).values():
                data = memory.data
                if not read_key(data):  # a keyed value keeps its members
                    counts.update(name for name in data if name != "type" or data["type"] != "fact")
    return {f"`{name}`": counts[name] for name in names}


def warn_of_receipts(receipts: int, absent: int) -> Iterator[str]:
    if absent:
        yield (
            f"Memories that the receipts name, but that no store here can supply: {absent:,}. "
            "The file has only their hashes. Sync, or ask their writer for an export."
        )
    if not receipts:
        yield "No receipt matches. To list the sessions, " + run("receipts") + "."


def _name(snapshot: Snapshot, positions: Sequence[int]) -> str:
    names = ", ".join(ids.unverified_id(snapshot, pos) for pos in positions[:_NAMED])
    return f"{names} and {len(positions) - _NAMED:,} more" if len(positions) > _NAMED else names
