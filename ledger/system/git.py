"""Detect a folder's project. This reads git's files directly, since starting git would cost more than a recall."""

import os
import re
from contextlib import suppress
from pathlib import Path

from ledger.format.record import MAX_LABEL_CHARS

_REMOTE = re.compile(
    r'^\s*\[remote\s+"([^"]*)"\][^\[]*?^\s*url\s*=\s*"?([^"\r\n]+)', re.MULTILINE | re.IGNORECASE
)
_URL = re.compile(r"[a-z][\w+.-]*://(?:[^/]*@)?(?P<host>[^/:@]+)(?::\d*)?/(?P<path>[^?#]+)", re.IGNORECASE)
_SCP = re.compile(r"(?:[^/]*@)?(?P<host>[^/\\:@]{2,}):(?!//)(?P<path>[^?#]+)")


def default_project() -> str | None:
    with suppress(OSError):  # the current folder may have been removed
        return detect_project(os.environ.get("CLAUDE_PROJECT_DIR") or Path.cwd())
    return None


def detect_project(folder: str | os.PathLike[str]) -> str | None:
    """Return the remote's `host/owner/name`, or else the main worktree's name. Return None outside a repository."""
    with suppress(OSError, ValueError):
        start = Path(folder).resolve()
        for candidate in (start, *start.parents):
            if (candidate / ".git").exists():
                git = _find_common_folder(candidate / ".git")
                local = git.parent.name if git.name.startswith(".") else git.name.removesuffix(".git")
                name = _read_remote(git) or local
                return name.encode(errors="replace").decode()[:MAX_LABEL_CHARS] or None
    return None


def _find_common_folder(git: Path) -> Path:
    """Return the main worktree's git folder. A linked worktree's `.git` is a file that leads there in two steps."""
    if git.is_file():
        git = git.parent / _read(git).removeprefix("gitdir:").strip()
    if (git / "commondir").is_file():
        git = git / _read(git / "commondir").strip()
    return git.resolve()


def _read_remote(git: Path) -> str | None:
    remotes = dict(_REMOTE.findall(_read(git / "config"))) if (git / "config").is_file() else {}
    url = (remotes.get("origin") or next(iter(remotes.values()), "")).strip()
    found = _URL.match(url) or _SCP.match(url)
    return f"{found['host'].lower()}/{found['path'].strip('/').removesuffix('.git')}" if found else None


def _read(path: Path) -> str:
    return path.read_text(encoding="utf-8", errors="replace")
