"""Detect a folder's project. This reads git's files directly, since starting git would cost more than a recall."""

import os
import re
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

MAX_NAME_CHARS = 256
"""A label's limit. Importing that from `proof.record` would slow every hook."""

_REMOTE = re.compile(
    r'^\s*\[remote\s+"([^"]*)"\][^\[]*?^\s*url\s*=\s*"?([^"\r\n]+)', re.MULTILINE | re.IGNORECASE
)
_URL = re.compile(r"[a-z][\w+.-]*://(?:[^/]*@)?(?P<host>[^/:@]+)(?::\d*)?/(?P<path>[^?#]+)", re.IGNORECASE)
_SCP = re.compile(r"(?:[^/]*@)?(?P<host>[^/\\:@]{2,}):(?!//)(?P<path>[^?#]+)")
_CLONED = re.compile(r"\tclone: from (.+)")
_SUBMODULE = re.compile(r'^\s*path\s*=\s*"?([^"\r\n]+?)"?\s*$', re.MULTILINE)


class Project(str):
    """A project's name, with what its repository says about it. As text, it is the label of new memories."""

    checkout: str = ""
    """Identifies the clone on this disk, whatever its remote and its folder are called."""
    folder: str = ""
    aliases: tuple[str, ...] = ()
    """Other names that it is known to have had."""
    parent: "Project | None" = None
    """The repository of which it is a submodule."""


class Workplace(NamedTuple):
    """Where a caller works: in a project, or else in a folder. With neither, what it saves is for everywhere."""

    project: str | None = None
    folder: str | None = None


def find_workplace(folder: str | os.PathLike[str] | None = None) -> Workplace:
    """Return `MEMSEAL_PROJECT`, else the folder's repository, else the folder. By default it is the current one."""
    if name := os.environ.get("MEMSEAL_PROJECT", "").strip():
        return Workplace(name)
    with suppress(OSError, ValueError, RuntimeError):  # the current folder may have been removed
        path = Path(folder or os.environ.get("CLAUDE_PROJECT_DIR") or Path.cwd()).resolve()
        project = detect_project(path)
        return Workplace(project) if project else Workplace(None, name_folder(path))
    return Workplace()


def name_folder(path: Path) -> str | None:
    """Name a folder from the home, so that the name holds on another machine. The home and the root have none."""
    home = Path.home().resolve()
    if path in (home, path.parent):
        return None
    name = f"~/{path.relative_to(home).as_posix()}" if path.is_relative_to(home) else path.as_posix()
    return name.encode(errors="replace").decode()


def detect_project(folder: str | os.PathLike[str]) -> Project | None:
    """Return the remote's `host/owner/name`, or else the main worktree's name. Return None outside a repository."""
    with suppress(OSError, ValueError):
        if root := _find_root(Path(folder).resolve()):
            git = _find_common_folder(root / ".git")
            local = git.parent.name if git.name.startswith(".") else git.name.removesuffix(".git")
            project = Project(_to_label(_read_remote(git) or local))
            project.folder = _to_label(local)
            with suppress(OSError):  # the name alone is still of use
                project.checkout = _identify(git)
                project.aliases = _read_former_names(git, project)
                project.parent = _find_superproject(root)
            return project or None
    return None


def _to_label(name: str) -> str:
    return name.encode(errors="replace").decode()[:MAX_NAME_CHARS]


def _find_root(start: Path) -> Path | None:
    return next((folder for folder in (start, *start.parents) if (folder / ".git").exists()), None)


def _identify(git: Path) -> str:
    """Hash the git folder's inode and, since inodes are reused, the time of a file that git writes only once."""
    stamp = git / "description"
    made = stamp.stat().st_mtime_ns if stamp.exists() else git
    return sha256(os.fsencode(f"{git.stat().st_ino} {made}")).hexdigest()[:12]


def _read_former_names(git: Path, name: str) -> tuple[str, ...]:
    """Return where it was cloned from, unless that has another last part, as a template would."""
    found = _CLONED.search(_read(git / "logs" / "HEAD", 4096))
    former = _to_label((found and _parse_url(found[1])) or "")
    return (former,) if former.casefold().endswith("/" + name.rpartition("/")[2].casefold()) else ()


def _find_superproject(root: Path) -> Project | None:
    outer = _find_root(root.parent)
    paths = _SUBMODULE.findall(_read(outer / ".gitmodules")) if outer and outer != root else []
    return detect_project(outer) if outer and root.relative_to(outer).as_posix() in paths else None


def _find_common_folder(git: Path) -> Path:
    """Return the main worktree's git folder. A linked worktree's `.git` is a file that leads there in two steps."""
    if git.is_file():
        git = git.parent / _read(git).removeprefix("gitdir:").strip()
    if (git / "commondir").is_file():
        git = git / _read(git / "commondir").strip()
    return git.resolve()


def _read_remote(git: Path) -> str | None:
    remotes = dict(_REMOTE.findall(_read(git / "config")))
    return _parse_url(remotes.get("origin") or next(iter(remotes.values()), ""))


def _parse_url(url: str) -> str | None:
    found = _URL.match(url.strip()) or _SCP.match(url.strip())
    return f"{found['host'].lower()}/{found['path'].strip('/').removesuffix('.git')}" if found else None


def _read(path: Path, limit: int = -1) -> str:
    if not path.is_file():
        return ""
    with path.open(encoding="utf-8", errors="replace") as file:
        return file.read(limit)
