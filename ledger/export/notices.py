"""What an export warns of: what it discloses, what its format loses, and filters that match nothing."""

from collections.abc import Iterable, Iterator, Sequence
from difflib import get_close_matches

from ledger.errors import run
from ledger.export.bundle import Part
from ledger.format.text import quoted
from ledger.index import contents, queries
from ledger.index.filters import Filters
from ledger.index.fitness import Effect
from ledger.index.style import PRIVATE, SECRET
from ledger.memory import ids
from ledger.memory.projects import list_projects
from ledger.store.snapshot import Snapshot

_NAMED = 3


def find_in(snapshot: Snapshot, part: Part, having: contents.Having) -> list[int]:
    """Return the part's memories that have this property."""
    return contents.list_memories(snapshot, part.span or part.memories, having)


def warn_of_disclosure(snapshot: Snapshot, parts: Sequence[Part]) -> Iterator[str]:
    for flag, what in ((PRIVATE, "Private memories"), (SECRET, "Memories with a suspected secret")):
        if found := [pos for part in parts for pos in find_in(snapshot, part, flag)]:
            yield f"{what} in this export: {_name(snapshot, found)}. Check them before you hand it to anyone."


def warn_of_losses(snapshot: Snapshot, parts: Sequence[Part], format: str) -> Iterator[str]:
    """Say what would be different after an import of the file, if anything."""

    def find(*kinds: contents.Having) -> list[int]:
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
    kinds: dict[contents.Having, str] = {"pinned": "pins", "related": "relations"}
    kinds |= {"labelled": "types, categories and projects"} if format == "0.1" else {}
    if lost := [f"{what} ({len(found):,})" for kind, what in kinds.items() if (found := find(kind))]:
        yield f"The format {format} leaves out some memories' {'; '.join(lost)}. {whole}"


def find_near_misses(snapshot: Snapshot, filters: Filters) -> dict[str, list[str]]:
    """Return the closest names to a tag or a project that no memory has."""
    misses = {}
    if filters.tag and not queries.count(snapshot, Filters(tag=filters.tag)):
        memories = snapshot.verify(contents.list_tag_examples(snapshot)).values()
        misses["tag"] = _find_closest(filters.tag, (tag for each in memories for tag in each.data["tags"]))
    if filters.project and not queries.count(snapshot, Filters(project=filters.project).resolve(snapshot)):
        names = (project["name"] for project in list_projects(snapshot, None)["projects"])
        misses["project"] = _find_closest(filters.project, names)
    return misses


def warn_of_no_match(filters: Filters, misses: dict[str, list[str]]) -> Iterator[str]:
    for kind, names in misses.items():
        cause = f"No memory has the {kind} {quoted(getattr(filters, kind))}."
        if names:
            yield f"{cause} Did you mean {' or '.join(map(quoted, names))}?"
        else:
            yield cause + (" To see the names, " + run("project", "list") + "." if kind == "project" else "")
    if not misses:
        yield "No memory matches the filters. Widen them, or add --all for other people's logs."


def _find_closest(wanted: str, names: Iterable[str]) -> list[str]:
    by_ending: dict[str, dict[str, None]] = {}
    for name in names:
        for form in (name, name.rpartition("/")[2]):
            by_ending.setdefault(form.casefold(), {})[name] = None
    close = get_close_matches(wanted.casefold().strip(" #"), by_ending, _NAMED)
    return list(dict.fromkeys(name for form in close for name in by_ending[form]))[:_NAMED]


def _name(snapshot: Snapshot, positions: Sequence[int]) -> str:
    names = ", ".join(ids.unverified_id(snapshot, pos) for pos in positions[:_NAMED])
    return f"{names} and {len(positions) - _NAMED:,} more" if len(positions) > _NAMED else names
