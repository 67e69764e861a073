"""Ask git which commit removed a path, and what files it has. Nothing else starts git, and this never waits long.

A path that is missing from the disk proves nothing: the checkout may be sparse, behind, or on another branch. It counts
as removed if HEAD lacks it, and the last commit on HEAD's own line that touched it is one that the citing checkout did
not have. Where this clone does not know that checkout's commit, as after a squash, dates decide.
"""

import os
import subprocess
import sys
import threading
import time
from functools import partial

from ledger.system.git import read_commit

_REST_SECONDS = 60
"""For how long git is left alone in a checkout where one command took all its time."""
_MAX_KNOWN = 10_000
_ENVIRONMENT = {
    "GIT_LITERAL_PATHSPECS": "1",
    "GIT_NO_LAZY_FETCH": "1",  # a partial clone would download what it lacks
    "GIT_ALLOW_PROTOCOL": "",  # likewise, for a git before 2.45
    "GIT_OPTIONAL_LOCKS": "0",
}
if sys.platform == "win32":
    _PROGRAM, _FLAGS = "git.exe", subprocess.CREATE_NO_WINDOW
else:
    _PROGRAM, _FLAGS = "git", 0

_known: dict[tuple[str, ...], str | None] = {}
"""Git's answers by checkout and command. A command names commits by their hashes, so its answer stays true."""
_resting_until: dict[str, float] = {}


class UnknownError(Exception):
    """Git is missing, or did not answer in time."""


class Patience:
    """The time for one read's commands, in whichever checkouts. Each gets `seconds`, and all together twice that."""

    def __init__(self, seconds: float) -> None:
        self.seconds, self.left = seconds, 2 * seconds


class History:
    """One read's questions about one checkout."""

    def __init__(self, root: str, patience: Patience) -> None:
        self._root, self._patience = root, patience
        self._head = read_commit(root)

    def find_removal(self, path: str, cited_in: str | None, cited_at: int) -> str | None:
        """Return the commit that removed a path since it was cited, in this commit and at these seconds."""
        self._head = head = self._head or self._run("rev-parse", "--verify", "HEAD")
        if not head or head == cited_in:
            return None
        find_last = partial(self._ask, "rev-list", "-1", "--first-parent", head)
        commit = find_last(f"^{cited_in}", "--", path) if cited_in else None
        if commit is None:
            commit = find_last(f"--max-age={max(cited_at, 0)}", "--", path)
        return commit if commit and self._ask("ls-tree", head, "--", path) == "" else None

    def list_ignored(self, folder: str) -> list[str]:
        """Return what git ignores in a folder, from the root. An ignored folder stands for all that it has."""
        return self._list_files(folder, "--others", "--ignored", "--directory")

    def list_unignored(self, folder: str) -> list[str]:
        """Return the files in a folder that git tracks, or would. They are named from the root."""
        return self._list_files(folder, "--cached", "--others")

    def has_only_leftovers(self, folder: str, removal: str) -> bool:
        """Return whether git ignores all that is in a folder, and none of it is what this commit removed."""
        removed = self._ask("ls-tree", "-rz", "--name-only", f"{removal}^", "--", folder)
        is_kept = any(os.path.lexists(f"{self._root}/{path}") for path in _split(removed))
        return bool(removed) and not is_kept and not self.list_unignored(folder)

    def _list_files(self, folder: str, *options: str) -> list[str]:
        return _split(self._run("ls-files", "-z", "--exclude-standard", *options, "--", folder or "."))

    def _ask(self, *arguments: str) -> str | None:
        key = (self._root, *arguments)
        try:
            return _known[key]
        except KeyError:
            if len(_known) >= _MAX_KNOWN:
                _known.clear()
            return _known.setdefault(key, self._run(*arguments))

    def _run(self, *arguments: str) -> str | None:
        """Return a command's output, or None if it fails."""
        started, left = time.monotonic(), min(self._patience.left, self._patience.seconds)
        if left <= 0 or started < _resting_until.get(self._root, 0):
            raise UnknownError
        try:
            return _run_git(self._root, arguments, left)
        except subprocess.TimeoutExpired:
            if left == self._patience.seconds:
                _resting_until[self._root] = time.monotonic() + _REST_SECONDS
            raise UnknownError from None
        except (OSError, ValueError):
            raise UnknownError from None
        finally:
            self._patience.left -= time.monotonic() - started


def _split(names: str | None) -> list[str]:
    return list(filter(None, (names or "").split("\0")))


def _run_git(root: str, arguments: tuple[str, ...], seconds: float) -> str | None:
    # Inside a git hook, variables such as GIT_DIR name another repository.
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("GIT_") or name.startswith("GIT_CONFIG")
    }
    # A repository's settings could name any program as its monitor.
    process = subprocess.Popen(
        [_find_git(), "-C", root, "-c", "core.fsmonitor=false", *arguments],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=inherited | _ENVIRONMENT | {"GIT_CEILING_DIRECTORIES": os.path.dirname(root)},
        creationflags=_FLAGS,
    )
    try:
        output, _ = process.communicate(timeout=seconds)
    except subprocess.TimeoutExpired:
        # `subprocess.run` would wait for the pipe on Windows, where git.exe only starts the real one.
        process.kill()
        threading.Thread(target=process.communicate, daemon=True).start()
        raise
    return None if process.returncode else output.decode(errors="replace").removesuffix("\n")


def _find_git() -> str:
    """Windows, or a `.` in PATH, would first try the working folder, where a repository may have its own `git`."""
    for folder in filter(os.path.isabs, os.get_exec_path()):
        if os.path.isfile(program := os.path.join(folder, _PROGRAM)) and os.access(program, os.X_OK):
            return program
    raise UnknownError
