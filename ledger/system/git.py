"""Which project a folder belongs to. It reads git's files itself: starting git would cost more than a recall."""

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
    """The remote's `host/owner/name`, else the main worktree's folder name. None outside a repository."""
    with suppress(OSError, ValueError):
        start = Path(folder).resolve()
        for place in (start, *start.parents):
            if (place / ".git").exists():
                git = _common_folder(place / ".git")
                name = _remote(git) or (
                    git.parent.name if git.name.startswith(".") else git.name.removesuffix(".git")
                )
                return name.encode(errors="replace").decode()[:MAX_LABEL_CHARS] or None
    return None


def _common_folder(git: Path) -> Path:
    """A linked worktree's `.git` is a file that leads, in two steps, to the main one's."""
    if git.is_file():
        git = git.parent / _read(git).removeprefix("gitdir:").strip()
    if (git / "commondir").is_file():
        git = git / _read(git / "commondir").strip()
    return git.resolve()


def _remote(git: Path) -> str | None:
    remotes = dict(_REMOTE.findall(_read(git / "config"))) if (git / "config").is_file() else {}
    url = (remotes.get("origin") or next(iter(remotes.values()), "")).strip()
    found = _URL.match(url) or _SCP.match(url)
    return f"{found['host'].lower()}/{found['path'].strip('/').removesuffix('.git')}" if found else None


def _read(path: Path) -> str:
    return path.read_text(encoding="utf-8", errors="replace")
