"""Finds the project of a note: the repository that it lies in, or that an agent client keeps it for."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ledger.format.record import MAX_LABEL_CHARS
from ledger.system.git import detect_project

# Where agent clients keep the notes that apply everywhere. Many people put these folders in git.
_USER_FOLDERS = (".claude", ".codex", ".copilot", ".cursor", ".gemini", ".config/opencode")
_LONGEST_SLUG = 200
"""Claude Code cuts a longer name here, and adds a hash."""


class Projects:
    """Finds notes' projects during one import. The empty name means everywhere."""

    def __init__(self) -> None:
        self.unknown: list[str] = []
        """The names that stand in for projects whose folder was not found."""
        self._found: dict[tuple[Path, Path], str] = {}
        self._home = Path.home()
        self._claude = Path(os.environ.get("CLAUDE_CONFIG_DIR") or self._home / ".claude")
        self._user_folders = [self._claude, *(self._home / name for name in _USER_FOLDERS)]

    def find(self, note: Path) -> str:
        # The note or its folder may be a link, into a repository or out of one.
        folders = Path(os.path.abspath(note)).parent, Path(os.path.realpath(note)).parent
        if folders not in self._found:
            found = (project for project in map(self._find_for_folder, folders) if project is not None)
            self._found[folders] = next(found, "")
        return self._found[folders]

    def _find_for_folder(self, folder: Path) -> str | None:
        """Return what the nearest folder that says anything says, from this one outwards."""
        for each in (folder, *folder.parents):
            if self._is_kept_by_claude(each):
                return self._find_for_slug(each.name)
        for each in (folder, *folder.parents):
            if any(_is_same(each, other) for other in self._user_folders):
                return ""
            if self._is_everywhere(each):
                break
            if os.path.exists(each / ".git"):
                return detect_project(each) or each.name
        return None

    def _is_everywhere(self, folder: Path) -> bool:
        return folder == folder.parent or _is_same(folder, self._home)

    def _is_kept_by_claude(self, folder: Path) -> bool:
        """Return whether this is `~/.claude/projects/SLUG`, or a copy of it from another machine."""
        projects = folder.parent
        if projects.name != "projects":
            return False
        is_slug = re.fullmatch(r"(?:[A-Za-z]-)?-[A-Za-z0-9-]*", folder.name) is not None
        return is_slug or projects.parent.name == ".claude" or _is_same(projects.parent, self._claude)

    def _find_for_slug(self, slug: str) -> str:
        """Return the project of the folder with this slug. If there is not just one, the slug stands in for it."""
        folders = [each for each in self._list_known() if _has_slug(each, slug)] or _search_disk(slug)
        projects = {self._name_workplace(folder) for folder in folders}
        if len(projects) == 1:
            return projects.pop()
        name = slug.lstrip("-")[:MAX_LABEL_CHARS] or "unknown"
        if name not in self.unknown:
            self.unknown.append(name)
        return name

    def _name_workplace(self, folder: Path) -> str:
        project = self._find_for_folder(folder)
        if project is not None:
            return project
        return "" if self._is_everywhere(folder) else folder.name

    def _list_known(self) -> list[Path]:
        """Return the folders that Claude Code has worked in, and that are still there."""
        settings = Path(os.environ.get("CLAUDE_CONFIG_DIR") or self._home, ".claude.json")
        with suppress(OSError, ValueError, KeyError, TypeError, RecursionError):
            names = json.loads(settings.read_bytes())["projects"]
            return [Path(name) for name in names if os.path.isdir(name)]
        return []


def _to_slug(path: Path) -> str:
    """Return Claude Code's name for a folder. It has one dash for each UTF-16 unit that is no letter or digit."""
    return re.sub(r"[^A-Za-z0-9]", "-", re.sub(r"[\U00010000-\U0010ffff]", "--", str(path)))


def _has_slug(folder: Path, slug: str) -> bool:
    own = _to_slug(folder)
    if len(own) > _LONGEST_SLUG:
        return own[:_LONGEST_SLUG] == slug[:_LONGEST_SLUG]
    return own == slug


def _search_disk(slug: str) -> list[Path]:
    drive = re.match(r"([A-Za-z])--", slug)
    return list(_search_below(Path(f"{drive[1]}:/" if drive else "/"), slug))


def _search_below(folder: Path, slug: str) -> Iterator[Path]:
    """Yield the folders with this slug. A dash may stand for any sign, so each level's names are tried."""
    if _to_slug(folder) == slug:
        yield folder
        return
    with suppress(OSError):
        for child in folder.iterdir():
            if f"{slug}-".startswith(f"{_to_slug(child)}-") and os.path.isdir(child):
                yield from _search_below(child, slug)


def _is_same(folder: Path, other: Path) -> bool:
    with suppress(OSError):
        return folder.samefile(other)
    return False
