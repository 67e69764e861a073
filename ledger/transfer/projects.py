"""Finds the project of a note: the repository that it lies in, or that an agent client keeps it for.

A note outside git, or in one of a client's own folders, applies everywhere. Claude Code's memory folder is named for
a working folder, which is looked up in `.claude.json`, and else on the disk.
"""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from ledger.proof.record import MAX_LABEL_CHARS
from ledger.system.git import Workplace, detect_project, name_folder
from ledger.system.note_files import find_instructions

# Where agent clients keep the notes that apply everywhere. Many people put these folders in git.
_USER_FOLDERS = (".claude", ".codex", ".copilot", ".cursor", ".gemini", ".config/opencode")
_LONGEST_SLUG = 200
"""Claude Code cuts a longer name here, and adds a hash."""
_EVERYWHERE = Workplace()


class Projects:
    """Finds where notes belong, during one import."""

    def __init__(self) -> None:
        self.unknown: list[str] = []
        """The names that stand in for projects whose folder was not found."""
        self._found: dict[tuple[Path, Path], Workplace | None] = {}
        self._home = Path.home()
        self._claude = Path(os.environ.get("CLAUDE_CONFIG_DIR") or self._home / ".claude")
        self._user_folders = [self._claude, *(self._home / name for name in _USER_FOLDERS)]

    def find(self, note: Path) -> Workplace:
        # The note or its folder may be a link, into a repository or out of one.
        given, real = Path(os.path.abspath(note)).parent, Path(os.path.realpath(note)).parent
        if (given, real) not in self._found:
            self._found[given, real] = self._find_for_folder(given) or self._find_for_folder(real)
        if found := self._found[given, real]:
            return found
        # Outside git, a client reads an instruction file only in its own folder.
        return self.find_own_folder(note) if _find_instructed(note) in self._known else _EVERYWHERE

    def find_own_folder(self, note: Path) -> Workplace:
        """Return the place of the folder that an instruction file is for."""
        folder = _find_instructed(note)
        return self._find_workplace(folder) if folder else _EVERYWHERE

    def _find_for_folder(self, folder: Path) -> Workplace | None:
        """Return where a folder's notes belong, or None if it lies in no repository and no client keeps it."""
        for each in (folder, *folder.parents):
            if self._is_kept_by_claude(each):
                return self._find_for_slug(each.name)
        for each in (folder, *folder.parents):
            if any(_is_same(each, other) for other in self._user_folders):
                return _EVERYWHERE
            if each == each.parent or _is_same(each, self._home):
                break
            if os.path.exists(each / ".git"):
                return Workplace(detect_project(each) or each.name)
        return None

    def _is_kept_by_claude(self, folder: Path) -> bool:
        """Return whether this is `~/.claude/projects/SLUG`, or a copy of it from another machine."""
        projects = folder.parent
        if projects.name != "projects":
            return False
        is_slug = re.fullmatch(r"(?:[A-Za-z]-)?-[A-Za-z0-9-]*", folder.name) is not None
        return is_slug or projects.parent.name == ".claude" or _is_same(projects.parent, self._claude)

    def _find_for_slug(self, slug: str) -> Workplace:
        """Return the place of the folder with this slug. If there is not just one, the slug is the project."""
        folders = [each for each in self._known if _has_slug(each, slug)] or _search_disk(slug)
        places = {self._find_workplace(folder) for folder in folders}
        if len(places) == 1:
            return places.pop()
        name = slug.lstrip("-")[:MAX_LABEL_CHARS] or "unknown"
        if name not in self.unknown:
            self.unknown.append(name)
        return Workplace(name)

    def _find_workplace(self, folder: Path) -> Workplace:
        return self._find_for_folder(folder) or Workplace(None, name_folder(folder.resolve()))

    @cached_property
    def _known(self) -> list[Path]:
        """The folders that Claude Code has worked in, and that are still there."""
        settings = Path(os.environ.get("CLAUDE_CONFIG_DIR") or self._home, ".claude.json")
        with suppress(OSError, ValueError, KeyError, TypeError, RecursionError):
            names = json.loads(settings.read_bytes())["projects"]
            return [Path(name) for name in names if os.path.isdir(name)]
        return []


def _find_instructed(note: Path) -> Path | None:
    parts = Path(os.path.abspath(note)).parts
    found = find_instructions(parts)
    return Path(*parts[: found.start]) if found else None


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
