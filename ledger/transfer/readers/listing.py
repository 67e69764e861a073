"""Which of a folder's files are notes to import."""

import json
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ledger.errors import StorageError
from ledger.system.git import detect_project
from ledger.system.note_files import INSTRUCTIONS, NOT_NOTES, NOTES, is_instruction_file
from ledger.system.removals import History, Patience, UnknownError

IGNORED, TEMPLATES, OTHERS = "Ignored files and folders", "Templates", "Files other than notes"

_NOT_NOTES_WITH = ("pyvenv.cfg", "CACHEDIR.TAG")
_CLIENT_FOLDERS = {name.partition("/")[0] for name in INSTRUCTIONS}
_TEMPLATE_SETTINGS = {
    "templates.json": "folder",
    "daily-notes.json": "template",
    "plugins/templater-obsidian/data.json": "templates_folder",
}
_TEMPLATE_FOLDER = re.compile(r"(?i)[\W\d_]*+templates?")
_GIT_SECONDS = 20


class Listing(NamedTuple):
    notes: list[Path]
    skipped: list[tuple[str, Path]]
    """The other files and folders, each with its kind. Hidden ones are not counted."""


def list_notes(folder: Path) -> Listing:
    """Return the notes in a folder and below it. An instruction file is one even if it is hidden or ignored."""

    def fail(error: OSError) -> None:
        cause = f"Nothing was imported, since {error.filename} cannot be listed: {error.strerror}."
        raise StorageError(f"{cause} Check its permissions.")

    found, ignored, templates = Listing([], []), set[Path](), _list_templates(folder)
    for name, folders, files in os.walk(folder, onerror=fail):
        parent, entered = Path(name), []
        if parent == folder or ".git" in (*folders, *files):
            ignored |= _list_ignored(parent)
        for path in (parent / each for each in sorted([*files, *folders])):
            inner, is_folder = path.relative_to(folder), path.name in folders
            is_for_agents = is_instruction_file(inner) or (is_folder and path.name in _CLIENT_FOLDERS)
            is_hidden = any(part[0] == "." for part in inner.parts)
            if is_hidden and not is_for_agents:
                continue
            if (path in ignored and not is_for_agents) or (is_folder and _holds_no_notes(path)):
                found.skipped.append((IGNORED, path))
            elif is_folder:
                entered.append(path.name)
            elif not is_note(path):
                found.skipped.append((OTHERS, path))
            elif _is_template(path, inner, templates):
                found.skipped.append((TEMPLATES, path))
            else:
                found.notes.append(path)
        folders[:] = entered
    return found


def is_note(path: Path) -> bool:
    """A link in a cloned repository could otherwise bring in any private file."""
    ends = (path, Path(os.path.realpath(path)))
    is_text = all(each.suffix.lower() in NOTES or each.name in INSTRUCTIONS for each in ends)
    return is_text and not path.name.endswith(".excalidraw.md")


def _holds_no_notes(folder: Path) -> bool:
    return folder.name in NOT_NOTES or any(os.path.exists(folder / name) for name in _NOT_NOTES_WITH)


def _list_ignored(folder: Path) -> set[Path]:
    """Return what git ignores in a folder. Whoever names an ignored folder wants its notes, so that has none."""
    project = detect_project(folder)
    with suppress(UnknownError):
        if project and (
            names := History(project.root, Patience(_GIT_SECONDS)).list_ignored(project.subfolder)
        ):
            inside = Path(project.subfolder)
            if not any(inside.is_relative_to(name) for name in names):
                return {
                    folder / Path(name).relative_to(inside)
                    for name in names
                    if Path(name).is_relative_to(inside)
                }
    return set()


def find_vault(path: Path) -> Path | None:
    """Return the Obsidian vault that a full path is or lies in."""
    return next((each for each in (path, *path.parents) if os.path.isdir(each / ".obsidian")), None)


def _list_templates(folder: Path) -> list[Path] | None:
    """Return the templates and their folders that a vault's settings name, from `folder`. Outside a vault, None."""
    start = Path(os.path.abspath(folder))
    if not (vault := find_vault(start)):
        return None
    found = []
    for file, setting in _TEMPLATE_SETTINGS.items():
        with suppress(OSError, ValueError, KeyError, TypeError, AttributeError, RecursionError):
            name = json.loads((vault / ".obsidian" / file).read_bytes())[setting].strip("/")
            found.append((vault / name).relative_to(start))
    return [path for path in found if path.parts]


def _is_template(path: Path, inner: Path, named: list[Path] | None) -> bool:
    """Outside a vault, `templates/` may hold notes about templates, so there a placeholder must show that it is one."""
    if any(inner.with_suffix("") == each or inner.is_relative_to(each) for each in named or ()):
        return True
    if not any(map(_TEMPLATE_FOLDER.fullmatch, inner.parts[:-1])):
        return False
    with suppress(OSError):
        if named is None and path.is_file():
            with path.open("rb") as file:
                return bool(re.search(rb"\{\{|<%", file.read(1 << 16)))
    return named is not None
