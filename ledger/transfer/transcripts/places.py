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
    is_here = path.is_absolute() and os.path.isdir(path)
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
    if not (os.path.isabs(folder) and os.path.isdir(folder)):
        return set()
    found = [place for text in (turn.asked, *turn.answers) for place in list_named(text, folder, below)]
    for call in turn.calls:
        found += list_places(call.command, [*call.paths, call.looks_at], folder)
        found += list_named(call.command, folder, below)
    folders = {place if os.path.isdir(place) else os.path.dirname(place) for place in set(found)}
    return set(filter(os.path.isdir, folders))


def find_root(place: Place, here: Workplace) -> str:
    """Return the folder from which a turn's files are named."""
    return here.project.root if isinstance(here.project, Project) and here.project.root else place.start


def relate(path: str, root: str) -> str:
    """Return a path from the root, if it lies there. Both may be in another system's form."""
    own, top = path.replace("\\", "/"), root.replace("\\", "/").rstrip("/") + "/"
    return own.removeprefix(top) if len(top) > 1 and own.startswith(top) else path
