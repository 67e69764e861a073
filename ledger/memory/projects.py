"""List and merge projects, and say when another one may be this one. `store/index/projects.py` has the rules."""

import os
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from copy import copy

from ledger.errors import InputError, Message, NotFoundError, run
from ledger.memory.gate import ReaderGate
from ledger.memory.off import is_same_project, list_off
from ledger.memory.replies import MergeReply, ProjectListReply, ProjectSummary, with_warnings
from ledger.memory.screening import redact
from ledger.memory.validation import check_text
from ledger.proof.events import merge_event
from ledger.proof.text import quoted
from ledger.store.index.projects import (
    Place,
    Usage,
    full_name,
    group_places,
    list_merges,
    project_keys,
    project_of,
    read_places,
    to_place,
)
from ledger.store.index.snapshot import Snapshot, Writer
from ledger.system.git import Project, list_projects_below

_PLAIN = re.compile(r"\w[\w./#@+~-]*(?: [\w.#-]+){0,2}")
_LIST = "To see the names, " + run("project", "list") + "."


def interpret(name: str | None, current: str | None) -> str | None:
    """Return the current repository or its superproject if the name is its own or an ending of it, else the name.

    Its path means it too, and so does ".". Neither becomes an alias, since those are saved and synced.
    """
    here = current if isinstance(current, Project) else None
    while here and isinstance(name, str) and name:
        if name == "." or (here.root and os.path.normpath(name) == os.path.normpath(here.root)):
            return here
        if f"/{here}".casefold().endswith(f"/{name}".casefold()):
            named = copy(here)
            named.aliases, named.parent = (*here.aliases, name), None
            return named
        here = here.parent
    return name


def interpret_below(name: str | None, folder: str) -> str | None:
    """Return the repository directly in a folder that has this name, if there is just one, else the name."""
    meant = (interpret(name, each) for each in list_projects_below(folder))
    found = {each.checkout: each for each in meant if isinstance(each, Project) and each is not name}
    return next(iter(found.values())) if len(found) == 1 else name


def suggest_merge(snapshot: Snapshot, project: str | None) -> Message | None:
    """Return a hint if another project may be this one under an earlier name.

    A namesake stops being suggested once this project has as many memories. A bare name that nobody claims does not.
    """
    if not project:
        return None
    here, stored, keys = to_place(project), read_places(snapshot), project_keys([snapshot], project)
    folder = project.folder if isinstance(project, Project) else ""
    shorts = {here.short, to_place(folder or project).short}
    alike = [
        place
        for place in stored
        if place.key not in keys
        and (place.short in shorts or (here.checkout and place.checkout == here.checkout))
    ]
    groups = group_places(snapshot, stored, project)
    counts = {key: _count(stored, groups[key]) for key in {place.key for place in alike}}
    own = _count(stored, groups[here.key])
    unclaimed = {p.key for p in alike if p.tails == here.short and len(groups[p.key]) == 1}
    likely = [place for place in alike if place.key in unclaimed or counts[place.key] > own]
    best = max(likely, key=lambda p: (p.key in unclaimed, counts[p.key], p), default=None)
    if not best or not (other := _read_names(snapshot, stored, [best]).get(best.key)):
        return None
    if not (
        _PLAIN.fullmatch(other) and _PLAIN.fullmatch(full_name(project))
    ):  # it could pass for instructions
        step = run("project", "merge", "OLD", "NEW") + ". " + _LIST
        return "Another project with a similar name has memories. If it is this one, " + step
    return (
        f"The project {quoted(other, 300)} has memories ({counts[best.key]:,}) that do not count as this one's. "
        "If it is the same project, " + run("project", "merge", other, full_name(project)) + "."
    )


def list_projects(
    snapshot: Snapshot, current: str | None, teams: Sequence[Snapshot] = ()
) -> ProjectListReply:
    """List the projects that have memories or are off, largest first. Each goes by its current or fullest name."""
    by_space = {space: read_places(space) for space in (*teams, snapshot)}
    stored, names = set[Place](), dict[int, str]()
    for space, places in by_space.items():
        stored.update(places)
        names |= _read_names(space, places, places)
    groups = group_places(snapshot, stored, current)
    here = to_place(current).key if current else None
    merged = {old for _, old, _ in list_merges(snapshot)}
    ranks = {place.key: (place.key in merged, place.local, -len(place.tails)) for place in sorted(stored)}
    projects: list[ProjectSummary] = []
    for group in {groups[key] for key in names}:
        known = [names[key] for key in sorted(group & names.keys(), key=lambda key: (ranks[key], names[key]))]
        name = str(full_name(current)) if current and here in group else known[0]
        others = [other for other in known if other.casefold() != name.casefold()]
        count = sum(_count(places, group) for places in by_space.values())
        projects.append({"name": name, "memories": count, "otherNames": others, "current": here in group})
    _mark_off(snapshot, projects, current)
    projects.sort(key=lambda project: (-project["memories"], project["name"]))
    reply: ProjectListReply = {"status": "ok", "projects": projects}
    if hint := suggest_merge(snapshot, current):
        reply["note"] = hint
    return with_warnings(snapshot, reply)


def _mark_off(snapshot: Snapshot, projects: list[ProjectSummary], current: str | None) -> None:
    """Mark the projects that are off, and add those that have no memory."""
    for entry in list_off(snapshot.state.settings):
        is_current = bool(current and is_same_project(entry, current, snapshot))
        same = [
            each
            for each in projects
            if is_same_project(entry, each["name"], snapshot) or (is_current and each["current"])
        ]
        if not same:
            same = [ProjectSummary(name=str(full_name(entry)), memories=0, otherNames=[], current=is_current)]
            projects += same
        for each in same:
            each["off"] = True


def merge(writer: Writer, old: str, new: str) -> MergeReply:
    """Make two projects one. `new` need not have memories yet."""
    _check_names(old, new)
    stored = read_places(writer)
    old_keys, new_keys = _find_group(writer, stored, old), _find_group(writer, stored, new)
    if not (count := _count(stored, old_keys)):
        raise NotFoundError(f"No memory has the project {quoted(old)}. " + _LIST)
    place = to_place(new)
    is_named = isinstance(new, Project) or any(each.key == place.key for each in stored)
    target = place.key if is_named else min(new_keys & {each.key for each in stored}, default=place.key)
    done = {(key, target) for key in old_keys - {target}} <= {pair[1:] for pair in list_merges(writer)}
    if not done:
        writer.append(merge_event(old_keys - {target}, target))
    status = "unchanged" if done else "merged"
    return with_warnings(writer, MergeReply(status=status, old=old, new=str(full_name(new)), memories=count))


def unmerge(writer: Writer, old: str, new: str) -> MergeReply:
    """Undo the merges that took `old` into the project that `new` is now a name of."""
    _check_names(old, new)
    stored, keys = read_places(writer), project_keys([writer], new)
    named = _find_places(stored, old) or {to_place(old).key}
    events = sorted({ref for ref, key, into in list_merges(writer) if key in named and into in keys})
    if not events:
        raise NotFoundError(f"{quoted(old)} was not merged into {quoted(new)}. " + _LIST)
    writer.append_all([{"op": "undo", "target": ref.members()} for ref in events])
    count = _count(stored, named)
    return with_warnings(
        writer, MergeReply(status="unmerged", old=old, new=str(full_name(new)), memories=count)
    )


def _check_names(old: str, new: str) -> None:
    if not (check_text("old", old).strip() and check_text("new", new).strip()):
        raise InputError("A project's name is empty. Pass the old name and the new one.")


def check_project(snapshot: Snapshot, name: str | None) -> None:
    """Refuse a partial name that could mean several projects."""
    if name and not isinstance(name, Project):
        stored = read_places(snapshot)
        wanted = to_place(name)
        groups = group_places(snapshot, stored, None)
        keys = {place.key for place in stored if place.tails.startswith(wanted.tails)}
        if wanted.key not in keys:
            _refuse_several(snapshot, stored, name, keys, {groups[key] for key in keys})


def _refuse_several(
    snapshot: Snapshot, stored: Mapping[Place, Usage], name: str, keys: set[int], groups: set[frozenset[int]]
) -> None:
    if len(groups) > 1:
        names = _read_names(snapshot, stored, [place for place in stored if place.key in keys])
        listed = ", ".join(quoted(each, 300) for each in sorted(names.values())[:6])
        raise InputError(f"{quoted(name)} matches more than one project: {listed}. Choose one of these.")


def _find_places(stored: Collection[Place], name: str) -> set[int]:
    """Return the key that the name spells, if it has memories, or else those of the names that it is the end of."""
    wanted = to_place(name)
    exact = {place.key for place in stored if place.key == wanted.key}
    longer = [place for place in stored if place.tails.startswith(wanted.tails)]
    return exact or {place.key for place in longer if place.local} or {place.key for place in longer}


def _find_group(snapshot: Snapshot, stored: Mapping[Place, Usage], name: str) -> frozenset[int]:
    """Return the keys of the one project that the name means, if any."""
    groups, keys = group_places(snapshot, stored, None), _find_places(stored, name)
    _refuse_several(snapshot, stored, name, keys, found := {groups[key] for key in keys})
    return next(iter(found), frozenset())


def _count(stored: Mapping[Place, Usage], keys: Collection[int]) -> int:
    return sum(usage.memories for place, usage in stored.items() if place.key in keys)


def _read_names(snapshot: Snapshot, stored: Mapping[Place, Usage], places: Iterable[Place]) -> dict[int, str]:
    """Return each project's name by its key. The memory that gives a name may be hidden, but its project is not."""
    found = sorted(snapshot.verify_ungated(stored[place].last for place in places).items())
    projects = filter(None, (project_of(memory.data) for _, memory in found))
    names = {to_place(project).key: str(full_name(project)) for project in projects}
    if isinstance(snapshot.gate, ReaderGate):  # a remote's URL may hold a token
        return {key: redact(name, set()) for key, name in names.items()}
    return names
