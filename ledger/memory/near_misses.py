"""Name the tags and projects that come closest to a filter which matches nothing."""

from collections.abc import Iterable, Iterator
from difflib import get_close_matches

from ledger.errors import argument, run
from ledger.memory.projects import list_projects
from ledger.proof.text import quoted
from ledger.search import overview, queries
from ledger.search.filters import Filters
from ledger.store.index.snapshot import Snapshot

_NAMED = 3


def find_near_misses(snapshot: Snapshot, filters: Filters) -> dict[str, list[str]]:
    """Return the closest names to a tag or a project that no memory has."""
    misses = {}
    if filters.tag and not queries.count(snapshot, Filters(tag=filters.tag)):
        memories = snapshot.verify(overview.list_tag_examples(snapshot)).values()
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
        yield "No memory matches the filters. Widen them, or add " + argument("everyone") + "."


def _find_closest(wanted: str, names: Iterable[str]) -> list[str]:
    by_ending: dict[str, dict[str, None]] = {}
    for name in names:
        for form in (name, name.rpartition("/")[2]):
            by_ending.setdefault(form.casefold(), {})[name] = None
    close = get_close_matches(wanted.casefold().strip(" #"), by_ending, _NAMED)
    return list(dict.fromkeys(name for form in close for name in by_ending[form]))[:_NAMED]
