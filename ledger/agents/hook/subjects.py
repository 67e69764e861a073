"""Decide which repository an event is about, in a session that may lie above several.

A command is about the folders in which it runs and the paths that it names, a read or an edit about its files, and a
prompt about the paths and the repositories that it names. Nothing outside the session's folder or repository counts.
"""

import os
from contextlib import suppress
from itertools import zip_longest
from pathlib import Path

from ledger.agents.hook.dialects import Event
from ledger.system.git import (
    Project,
    Workplace,
    detect_project,
    find_workplace,
    list_enclosing,
    list_named,
    list_projects_below,
)
from ledger.system.places import find_root, list_places

_MAX_PROMPT, _MAX_PROJECTS = 8000, 4


def find_subject(event: Event) -> Workplace:
    """Return the event's workplace. What holds for the session's own folder or project holds there too."""
    here = find_workplace(event.folder)
    if not event.folder or event.moment in ("start", "compact", "stop") or os.environ.get("MEMSEAL_PROJECT"):
        return here
    with suppress(OSError, ValueError, RuntimeError):
        top = _find_top(Path(event.folder).resolve())
        if projects := _list_projects(event, event.folder, top):
            outer = find_workplace(top)
            return Workplace(_chain([*projects, outer.project]), outer.folder)
    return here


def _find_top(folder: Path) -> Path:
    """Return the folder in which the session began. Claude Code's events give the one that its shell is in now."""
    began = Path(os.environ.get("CLAUDE_PROJECT_DIR") or folder).resolve()
    return began if folder.is_relative_to(began) else folder


def _list_projects(event: Event, folder: str, top: Path) -> list[Project | None]:
    if event.moment in ("prompt", "task"):
        places = list_named(event.text[:_MAX_PROMPT], folder, list_projects_below(str(top)))
    else:
        places = list_places(event.command, event.paths, folder)
    own, by_root = find_root(top), dict[Path, Path]()
    for place in map(Path, places):
        root = find_root(place)
        if root and (root == own or root.is_relative_to(top)):
            by_root.setdefault(root, place)
    return [detect_project(place) for place in list(by_root.values())[:_MAX_PROJECTS]]


def _chain(projects: list[str | None]) -> Project | None:
    """Return the first project with each next one as its parent, so that the memories of all are in reach."""
    by_root: dict[str, Project] = {}
    for project in projects:
        for each in list_enclosing(project):
            by_root.setdefault(each.root, each)
    chain = list(by_root.values())
    for each, parent in zip_longest(chain, chain[1:]):
        each.parent = parent
    return next(iter(chain), None)
