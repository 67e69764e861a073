"""Decide whether a person has turned memory off where a caller works. `switching.py` keeps the list.

An entry is a project, which is then off under each of its names, or a folder, which is off with all that is below it.
"""

from collections.abc import Sequence
from pathlib import Path

from ledger.store.index.projects import full_name, group_places, project_keys, read_places, to_place
from ledger.store.index.snapshot import Snapshot
from ledger.store.settings import Settings
from ledger.system.git import Project, Workplace, find_main_worktree, list_enclosing, name_folder


def list_off(settings: Settings) -> list[Project]:
    entries = []
    for saved in settings.get("projectsOff", ()):
        entries.append(Project(saved["name"]))
        entries[-1].checkout = saved["checkout"]
    return entries


def find_off(entries: Sequence[Project], here: Workplace, snapshot: Snapshot | None) -> list[Project]:
    """Return the entries that turn memory off here. With no snapshot, a later merge is not known."""
    project = here.project
    roots = [root for each in list_enclosing(project) for root in (each.root, find_main_worktree(each.root))]
    folders = [name_folder(Path(root)) for root in roots] or [here.folder]
    found = [
        entry
        for entry in entries
        if any(f"{folder}/".startswith(f"{entry}/") for folder in folders if folder)
    ]
    while project:
        found += [entry for entry in entries if is_same_project(entry, project, snapshot)]
        project = project.parent if isinstance(project, Project) else None
    return found


def is_same_project(entry: Project, project: str, snapshot: Snapshot | None) -> bool:
    """A partial name stands for each project that ends so: to be off by mistake does less harm than to be on."""
    if _is_folder(entry) or _is_folder(project):
        return entry == project
    off, here = to_place(entry), to_place(project)
    names = [project, *project.aliases, project.folder] if isinstance(project, Project) else [project]
    if any(to_place(name).tails.startswith(off.tails) for name in names):
        return True
    if off.tails.startswith(here.tails) or (off.checkout and off.checkout == here.checkout):
        return True
    if snapshot is None:
        return False
    places = [*read_places(snapshot), off]
    group = group_places(snapshot, places, project)[here.key]
    return any(place.key in group for place in places if place.tails.startswith(off.tails))


def _is_folder(name: str) -> bool:
    return name.startswith(("~/", "/")) or name[1:3] == ":/"


def list_off_keys(spaces: Sequence[Snapshot]) -> frozenset[int]:
    """Return the values of `memories.project` that are off. The first space is the personal one."""
    entries = [entry for entry in list_off(spaces[0].state.settings) if not _is_folder(entry)]
    return frozenset[int]().union(*(project_keys(spaces, entry) for entry in entries))


def list_off_names(settings: Settings) -> list[str]:
    return [str(full_name(entry)) for entry in list_off(settings)]
