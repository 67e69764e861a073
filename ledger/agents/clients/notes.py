"""Finds the instruction files of agent clients and the notes that Claude Code keeps, for setup to offer."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ledger.agents.clients import files, jsonc
from ledger.agents.clients.catalog import find_client
from ledger.errors import MemsealError
from ledger.system.git import detect_project
from ledger.system.note_files import INSTRUCTIONS

_USER_FILES = {"codex": "AGENTS.md", "gemini": "GEMINI.md", "opencode": "AGENTS.md"}


class Notes(NamedTuple):
    path: Path
    in_own_folder: bool
    """It is for the folder that it was found in, even outside git."""


def find_notes() -> list[Notes]:
    """Return the user's own instructions, and those of the current folder and of each that Claude Code worked in."""
    claude, known = find_client("claude-code"), None
    assert claude.trace
    with suppress(MemsealError):  # setup reports a file that it cannot read
        known = files.read(claude.file, lambda text: jsonc.get(text, ("projects",)))
    own = [claude.trace / "CLAUDE.md", claude.trace / "rules"]
    own += [find_client(client).file.with_name(name) for client, name in _USER_FILES.items()]
    found = [Notes(path, in_own_folder=False) for path in own]
    for start in (Path.cwd(), *map(Path, known if isinstance(known, dict) else ())):
        for folder in _list_up_to_root(start):
            memory = claude.trace / "projects" / re.sub(r"[^A-Za-z0-9]", "-", str(folder)) / "memory"
            found += [Notes(folder / name, in_own_folder=True) for name in INSTRUCTIONS]
            found.append(Notes(memory, in_own_folder=False))
    by_target: dict[str, Notes] = {}
    for notes in found:
        if _has_text(notes.path):
            by_target.setdefault(os.path.realpath(notes.path), notes)
    return list(by_target.values())


def _list_up_to_root(folder: Path) -> list[Path]:
    """Return the folders whose instructions a client reads there, from the repository's root down."""
    project = detect_project(folder)
    depth = len(Path(project.subfolder).parts) if project else 0
    return [*reversed(folder.parents[:depth]), folder]


def _has_text(path: Path) -> bool:
    """A link in a cloned repository could otherwise bring in any private file."""
    with suppress(OSError, ValueError):
        if path.is_dir():
            return any(file.stat().st_size for file in path.rglob("*.md*"))
        target = path.resolve()
        return bool(target.stat().st_size) and (target.suffix == ".md" or target.name == path.name)
    return False
