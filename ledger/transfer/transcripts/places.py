"""Find the project in which a past turn took place. Its folder may be gone, or on another machine."""

import os
import re
from pathlib import Path

from ledger.system.git import (
    MAX_NAME_CHARS,
    Project,
    Workplace,
    detect_project,
    list_named,
    name_folder,
    parse_remote,
)
from ledger.system.places import list_places
from ledger.transfer.transcripts.turns import Place, Turn


def locate(place: Place) -> Workplace:
    """Return the folder's repository, or else the folder. Only a chat has neither, and is for everywhere.

    A folder that is gone is named by its remote, or else by its own name, which joins the one project that ends so.
    """
    if not place.folder:
        return Workplace()
    path, remote = Path(place.folder), parse_remote(place.remote)
    is_here = _is_here(place.folder)
    project = detect_project(path) if path.is_absolute() else None
    if project and (is_here or not remote):
        return Workplace(project)
    if is_here:
        return Workplace(None, name_folder(path.resolve()))
    root = place.start if place.start and relate(place.folder, place.start) != place.folder else place.folder
    last = re.split(r"[/\\]", re.sub(r"[/\\]\.claude[/\\]worktrees.*|[/\\.]+$", "", root))[-1]
    name = (remote or last.strip() or "unknown").encode(errors="replace").decode()
    return Workplace(name[:MAX_NAME_CHARS], name_folder(path) if path.is_absolute() else None)


def list_visited(turn: Turn, below: list[Project]) -> set[str]:
    """Return the folders here that a turn named or worked in. `below` are the repositories in its session's folder."""
    folder = turn.place.folder
    if not _is_here(folder):
        return set()
    texts = [turn.asked, *turn.answers, *(call.command for call in turn.calls)]
    named = {place for text in texts for place in list_named(text, folder, below)}
    return _to_folders(named) | list_worked_in(turn)


def list_worked_in(turn: Turn) -> set[str]:
    """Return the folders here in which a turn's tools ran a command, or read or changed a file."""
    folder, found = turn.place.folder, set[str]()
    if _is_here(folder):
        for call in turn.calls:
            paths = [path for path in (*call.paths, call.looks_at) if path]
            found.update(list_places(call.command, paths, folder))
    return _to_folders(found)


def _is_here(folder: str) -> bool:
    return Path(folder).is_absolute() and os.path.isdir(folder)


def _to_folders(paths: set[str]) -> set[str]:
    folders = {path if os.path.isdir(path) else os.path.dirname(path) for path in paths}
    return set(filter(os.path.isdir, folders))


def find_root(place: Place, here: Workplace) -> str:
    """Return the folder from which a turn's files are named."""
    return here.project.root if isinstance(here.project, Project) and here.project.root else place.start


def relate(path: str, root: str) -> str:
    """Return a path from the root, if it lies there. Both may be in another system's form."""
    own, top = path.replace("\\", "/"), root.replace("\\", "/").rstrip("/") + "/"
    return own.removeprefix(top) if len(top) > 1 and own.startswith(top) else path
