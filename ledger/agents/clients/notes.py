"""Finds the instruction files of agent clients and the notes that Claude Code keeps, for setup to offer."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ledger.agents.clients import files, jsonc
from ledger.agents.clients.catalog import find_client
from ledger.errors import MemsealError
from ledger.system.git import Workplace, detect_project, name_folder
from ledger.system.note_files import INSTRUCTIONS, NOT_NOTES, find_instructions
from ledger.system.removals import History, Patience, UnknownError

_USER_FILES = {"codex": "AGENTS.md", "gemini": "GEMINI.md", "opencode": "AGENTS.md"}
_GIT_SECONDS = 10


class Notes(NamedTuple):
    path: Path
    in_own_folder: bool
    """It is for the folder that it was found in, even outside git."""


def find_notes(is_off: Callable[[Workplace], bool]) -> list[Notes]:
    """Return the user's own instructions, and those of the current folder and of each that Claude Code worked in.

    In a repository, that is all of its folders'. A place where memory is off has none.
    """
    claude, known = find_client("claude-code"), None
    assert claude.trace
    with suppress(MemsealError):  # setup reports a file that it cannot read
        known = files.read(claude.file, lambda text: jsonc.get(text, ("projects",)))
    own = [claude.trace / "CLAUDE.md", claude.trace / "rules"]
    own += [find_client(client).file.with_name(name) for client, name in _USER_FILES.items()]
    found = [Notes(path, in_own_folder=False) for path in own]
    starts = [Path.cwd(), *map(Path, known if isinstance(known, dict) else ())]
    for folder in _list_folders(starts, is_off):
        memory = claude.trace / "projects" / re.sub(r"[^A-Za-z0-9]", "-", str(folder)) / "memory"
        found += [Notes(folder / name, in_own_folder=True) for name in INSTRUCTIONS]
        found.append(Notes(memory, in_own_folder=False))
    by_target: dict[str, Notes] = {}
    for notes in found:
        if _has_text(notes.path):
            by_target.setdefault(os.path.realpath(notes.path), notes)
    return list(by_target.values())


def _list_folders(starts: list[Path], is_off: Callable[[Workplace], bool]) -> list[Path]:
    """Return the folders whose instructions a client may read in sessions there, each repository's root first."""
    folders, roots = list[Path](), dict[str, None]()
    for start in starts:
        project = detect_project(start)
        if is_off(
            Workplace(project) if project else Workplace(None, name_folder(Path(os.path.realpath(start))))
        ):
            continue
        depth = len(Path(project.subfolder).parts) if project else 0
        folders += [*reversed(start.parents[:depth]), start]
        if project and name_folder(Path(project.root)):  # a home that is in git is no project to search
            roots[project.root] = None
    folders += [folder for root in roots for folder in _list_instructed(root)]
    return list(dict.fromkeys(folders))


def _list_instructed(root: str) -> list[Path]:
    """Return a repository's folders that have instructions. An ignored file counts, and an ignored folder does not."""
    history, folders = History(root, Patience(_GIT_SECONDS)), set[Path]()
    with suppress(UnknownError):
        for name in (*history.list_unignored(""), *history.list_ignored("")):
            parts = name.split("/")
            if (found := find_instructions(parts)) and set(NOT_NOTES).isdisjoint(parts):
                folders.add(Path(root, *parts[: found.start]))
    return sorted(folders)


def _has_text(path: Path) -> bool:
    """A link in a cloned repository could otherwise bring in any private file."""
    with suppress(OSError, ValueError):
        if path.is_dir():
            return any(file.stat().st_size for file in path.rglob("*.md*"))
        target = path.resolve()
        return bool(target.stat().st_size) and (target.suffix == ".md" or target.name == path.name)
    return False
