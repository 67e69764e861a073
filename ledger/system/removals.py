"""Ask git which commit removed a path, and what it ignores. Nothing else starts git, and this never waits long.

A path that is missing from the disk proves nothing: the checkout may be sparse, behind, or on another branch. It counts
as removed if HEAD lacks it, and the last commit on HEAD's own line that touched it is one that the citing checkout did
not have. Where this clone does not know that checkout's commit, as after a squash, dates decide.
"""

import os
import subprocess
import sys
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
    _FLAGS = subprocess.CREATE_NO_WINDOW
else:
    _FLAGS = 0

_known: dict[tuple[str, ...], str | None] = {}
"""Git's answers by checkout and command. A command names commits by their hashes, so its answer stays true."""
_resting_until: dict[str, float] = {}


class UnknownError(Exception):
    """Git is missing, or did not answer in time."""


class History:
    """One read's questions about one checkout. Each gets `seconds`, and all together twice that."""

    def __init__(self, root: str, seconds: float) -> None:
        self._root, self._seconds, self._spent = root, seconds, 0.0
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
        options = ("-z", "--others", "--ignored", "--exclude-standard", "--directory")
        # A repository's settings could name any program as its monitor.
        names = self._run("-c", "core.fsmonitor=false", "ls-files", *options, "--", folder or ".")
        return list(filter(None, (names or "").split("\0")))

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
        started, left = time.monotonic(), min(2 * self._seconds - self._spent, self._seconds)
        if left <= 0 or started < _resting_until.get(self._root, 0):
            raise UnknownError
        # Inside a git hook, variables such as GIT_DIR name another repository.
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("GIT_") or name.startswith("GIT_CONFIG")
        }
        try:
            done = subprocess.run(
                ["git", "-C", self._root, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env=inherited | _ENVIRONMENT | {"GIT_CEILING_DIRECTORIES": os.path.dirname(self._root)},
                timeout=left,
                creationflags=_FLAGS,
                check=False,
            )
        except subprocess.TimeoutExpired:
            if left == self._seconds:
                _resting_until[self._root] = time.monotonic() + _REST_SECONDS
            raise UnknownError from None
        except (OSError, ValueError):
            raise UnknownError from None
        finally:
            self._spent += time.monotonic() - started
        return None if done.returncode else done.stdout.decode(errors="replace").strip()
