"""Detect a folder's project and branch. This reads git's files, since starting git would cost more than a recall."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from hashlib import sha256
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from ledger.system.files import BINARY
from ledger.system.places import MAX_PLACES, find_root, list_places

MAX_NAME_CHARS = 256
"""A label's limit. Importing that from `proof.record` would slow every hook."""
USUAL_DEFAULT_BRANCHES = ("main", "master", "trunk")
_MAX_LISTED = 1000
_READ_AT_ONCE = os.O_RDONLY | BINARY | getattr(os, "O_NONBLOCK", 0)  # a pipe would wait for its writer

_REMOTE = re.compile(
    r'^\s*\[remote\s+"([^"]*)"\][^\[]*?^\s*url\s*=\s*"?([^"\r\n]+)', re.MULTILINE | re.IGNORECASE
)
_URL = re.compile(r"[a-z][\w+.-]*://(?:[^/]*@)?(?P<host>[^/:@]+)(?::\d*)?/(?P<path>[^?#]+)", re.IGNORECASE)
_SCP = re.compile(r"(?:[^/]*@)?(?P<host>[^/\\:@]{2,}):(?!//)(?P<path>[^?#]+)")
_CLONED = re.compile(r"\tclone: from (.+)")
_REFTABLE_HEAD = rb"(?s)\x00(?:\x21HEAD|\x23HEAD[\x80-\xff]*.([\x01-\x7f])(.*))"
"""HEAD's record, which is among a table's first: a commit, or a length and a name. See git's reftable.txt."""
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
    root: str = ""
    """The full path of the worktree, if one is at hand."""
    subfolder: str = ""
    """The folder for which it was detected, from the root and with `/`."""


class Workplace(NamedTuple):
    """Where a caller works: in a project, or else in a folder. With neither, what it saves is for everywhere."""

    project: str | None = None
    folder: str | None = None


def find_workplace(folder: str | os.PathLike[str] | None = None) -> Workplace:
    """Return `MEMSEAL_PROJECT`, else the folder's repository, else the folder. By default it is the current one."""
    name = os.environ.get("MEMSEAL_PROJECT", "").strip()
    with suppress(OSError, ValueError, RuntimeError):  # the current folder may have been removed
        path = Path(folder or os.environ.get("CLAUDE_PROJECT_DIR") or Path.cwd()).resolve()
        project = detect_project(path)
        if name:
            return Workplace(_rename(project, name) if project else name)
        return Workplace(project) if project else Workplace(None, name_folder(path))
    return Workplace(name or None)


def _rename(project: Project, name: str) -> Project:
    """Return a project that has only this name, and the same worktree."""
    named = Project(name)
    named.root, named.subfolder = project.root, project.subfolder
    return named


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
        start = Path(folder).resolve()
        if root := find_root(start):
            git = Path(_find_common_folder(str(root))).resolve()
            local = git.parent.name if git.name.startswith(".") else git.name.removesuffix(".git")
            project = Project(_to_label(_read_remote(git) or local))
            project.folder, project.root = _to_label(local), str(root)
            project.subfolder = _to_label("/".join(start.relative_to(root).parts))
            with suppress(OSError):  # the name alone is still of use
                project.checkout = _identify(git)
                project.aliases = _read_former_names(git, project)
                project.parent = _find_superproject(root)
            return project or None
    return None


def list_enclosing(project: str | None) -> list[Project]:
    """Return the project and those that it lies in, as far as their worktrees are at hand."""
    if not isinstance(project, Project):
        return []
    outer = list_enclosing(project.parent)
    return [project, *outer] if project.root else outer


def list_projects_below(folder: str) -> list[Project]:
    """Return the repositories directly in a folder, which may be named from the home."""
    with suppress(OSError, ValueError), os.scandir(os.path.expanduser(folder)) as entries:
        paths = sorted(entry.path for entry in islice(entries, _MAX_LISTED))
        found = (detect_project(path) for path in paths if os.path.exists(f"{path}/.git"))
        return [project for project in found if project]
    return []


def list_named(text: str, folder: str, projects: list[Project]) -> list[str]:
    """Return the paths that a text names, the roots of those of these projects that it names, and then the folder."""
    words = dict.fromkeys(word.rstrip(".") for word in re.findall(r"[\w./\\-]+", text))
    paths = [word for word in words if re.search(r"[/\\]", word) and word.strip("./\\")][: MAX_PLACES // 2]
    names = {name.casefold() for word in words for name in re.split(r"[/\\]", word)}
    named = [
        project.root
        for project in projects
        if names & {os.path.basename(project.root).casefold(), project.rpartition("/")[2].casefold()}
    ]
    return [place for place in list_places("", [*paths, *named, folder], folder) if os.path.exists(place)]


def read_branch(root: str) -> str | None:
    """Return the branch that is checked out, or that is being rebased."""
    for name in ("HEAD", "rebase-merge/head-name", "rebase-apply/head-name"):
        ref = _read_own(root, name)
        if ref == "ref: refs/heads/.invalid":
            ref = _read_reftable_head(Path(find_own_folder(root), "reftable"))
        _, is_branch, branch = ref.partition("refs/heads/")
        if is_branch:
            return _to_label(branch)
    return None


def _read_reftable_head(folder: Path) -> str:
    with suppress(OSError, ValueError):
        for table in reversed(_read(folder / "tables.list").split()):
            if found := re.search(_REFTABLE_HEAD, _read_start(folder / table)):
                return found[2][: ord(found[1])].decode(errors="replace") if found[1] else ""
    return ""


def is_default_branch(root: str, branch: str) -> bool:
    """Only a clone records its remote's default. Elsewhere it has a usual name, or the repository began on it."""
    git = _find_common_folder(root)
    for remote in _iter_remotes(git):
        if default := read_line(f"{git}/refs/remotes/{remote}/HEAD").partition(f"refs/remotes/{remote}/")[2]:
            return branch == default
    if branch in USUAL_DEFAULT_BRANCHES:
        return True
    is_a_name = not re.search(r"\.\.|[\\:]", branch)  # it may come from anybody's record
    return is_a_name and "\tcommit (initial)" in read_line(f"{git}/logs/refs/heads/{branch}")


def _iter_remotes(git: str) -> Iterator[str]:
    yield "origin"
    with suppress(OSError, ValueError):
        yield from sorted(os.listdir(f"{git}/refs/remotes"))


def find_main_worktree(root: str) -> str:
    """Return the root of a linked worktree's main one. A bare repository has none, so there it is its own."""
    main, name = os.path.split(os.path.normpath(_find_common_folder(root)))
    return main if name == ".git" else root


def read_commit(root: str) -> str | None:
    """Return the commit that is checked out. There is none in a new repository, and a reftable's is not read."""
    head = _read_own(root, "HEAD")
    if head.startswith("ref: refs/"):
        git, ref = _find_common_folder(root), head.removeprefix("ref: ")
        head = read_line(f"{git}/{ref}") or _read_packed(Path(git, "packed-refs"), ref)
    return head if re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", head) else None


def _read_packed(file: Path, ref: str) -> str:
    with suppress(OSError):
        before, is_listed, _ = _read(file).partition(f" {ref}\n")
        return before.rpartition("\n")[2] if is_listed else ""
    return ""


def _to_label(name: str) -> str:
    return name.encode(errors="replace").decode()[:MAX_NAME_CHARS]


def _identify(git: Path) -> str:
    """Hash the git folder's inode and, since inodes are reused, the time of a file that git writes only once."""
    stamp = git / "description"
    made = stamp.stat().st_mtime_ns if stamp.exists() else git
    return sha256(os.fsencode(f"{git.stat().st_ino} {made}")).hexdigest()[:12]


def _read_former_names(git: Path, name: str) -> tuple[str, ...]:
    """Return where it was cloned from, unless that has another last part, as a template would."""
    found = _CLONED.search(_read(git / "logs" / "HEAD", 4096))
    former = _to_label((found and parse_remote(found[1])) or "")
    return (former,) if former.casefold().endswith("/" + name.rpartition("/")[2].casefold()) else ()


def _find_superproject(root: Path) -> Project | None:
    outer = find_root(root.parent)
    paths = _SUBMODULE.findall(_read(outer / ".gitmodules")) if outer and outer != root else []
    return detect_project(outer) if outer and root.relative_to(outer).as_posix() in paths else None


def _read_own(root: str, name: str) -> str:
    return read_line(f"{root}/.git/{name}") or read_line(f"{find_own_folder(root)}/{name}")


def find_own_folder(root: str) -> str:
    """Return a worktree's git folder. A linked worktree's or a submodule's `.git` is a file that names it."""
    return os.path.join(root, read_line(f"{root}/.git").removeprefix("gitdir:").strip() or ".git")


def _find_common_folder(root: str) -> str:
    """Return the main worktree's git folder."""
    git = find_own_folder(root)
    return os.path.join(git, read_line(f"{git}/commondir"))


def _read_remote(git: Path) -> str | None:
    remotes = dict(_REMOTE.findall(_read(git / "config")))
    return parse_remote(remotes.get("origin") or next(iter(remotes.values()), ""))


def parse_remote(url: str) -> str | None:
    found = _URL.match(url.strip()) or _SCP.match(url.strip())
    return f"{found['host'].lower()}/{found['path'].strip('/').removesuffix('.git')}" if found else None


def read_line(path: str | Path) -> str:
    """Return the text of a file of one line, or nothing."""
    return _read_start(path).decode(errors="replace").strip()


def _read_start(path: str | Path) -> bytes:
    """Every recall reads a file, so this makes few system calls."""
    try:
        file = os.open(path, _READ_AT_ONCE)
        try:
            return os.read(file, 4096)
        finally:
            os.close(file)
    except (OSError, ValueError):
        return b""


def _read(path: Path, limit: int = -1) -> str:
    if not path.is_file():
        return ""
    with path.open(encoding="utf-8", errors="replace") as file:
        return file.read(limit)
