"""Tell whether git tracks anything in a folder, without starting git.

A folder that a commit removed often stays on the disk, for the sake of a `__pycache__` or a `node_modules`.
"""

import re
from functools import lru_cache

from ledger.system.files import Stamp, file_stamp
from ledger.system.git import find_own_folder


class Tracked:
    """A worktree's index, as it is now. In a compressed or a split one, few folders are found, or none."""

    def __init__(self, root: str) -> None:
        self._file = f"{find_own_folder(root)}/index"
        try:
            self._stamp = file_stamp(self._file)
        except (OSError, ValueError):
            self._stamp = None

    def has_folder(self, path: str) -> bool:
        return self._stamp is not None and _search(self._file, self._stamp, path)


@lru_cache(maxsize=4096)
def _search(file: str, stamp: Stamp, folder: str) -> bool:
    """An entry's path follows two bytes of flags and length, of which one is zero: see gitformat-index(5)."""
    index, start = _read(file, stamp), re.escape(f"{folder}/".encode(errors="replace"))
    return any(0 in index[found.start() - 2 : found.start()] for found in re.finditer(start, index))


@lru_cache(maxsize=1)
def _read(file: str, stamp: Stamp) -> bytes:
    try:
        with open(file, "rb") as opened:
            return opened.read()
    except OSError:
        return b""
