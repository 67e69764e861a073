"""Tell what git tracks, from its index and without starting it.

A folder that a commit removed often stays on the disk, for the sake of a `__pycache__` or a `node_modules`. And what is
tracked is not gone, so while the index stays the same, one `stat` of it answers for all the paths of a read.
"""

from contextlib import suppress
from functools import lru_cache

from ledger.system.files import Stamp, file_stamp
from ledger.system.git import find_own_folder

_PLAIN_VERSIONS = (b"DIRC\0\0\0\2", b"DIRC\0\0\0\3")
_SPLIT = b"\0link\0\0"
"""The start of the extension that names the rest of the index."""
_QUICK_BYTES = 1 << 20


class Tracked:
    """A worktree's index, as it is now."""

    def __init__(self, root: str) -> None:
        self._file, self._stamp = f"{root}/.git/index", None
        with suppress(OSError, ValueError):
            if (stamp := file_stamp(self._file)) is None:
                self._file = f"{find_own_folder(root)}/index"
            self._stamp = stamp or file_stamp(self._file)

    def has_folder(self, path: str) -> bool | None:
        """Return None if the index cannot tell, since it is missing, compressed or split."""
        return _search(self._file, self._stamp, f"{path}/") if self._stamp else None

    def has_file(self, path: str) -> bool | None:
        """Like `has_folder`. A large index does not tell either, since the disk is quicker then."""
        is_quick = self._stamp and self._stamp[2] <= _QUICK_BYTES
        return _search(self._file, self._stamp, f"{path}\0") if is_quick else None


@lru_cache(maxsize=4096)
def _search(file: str, stamp: Stamp, start: str) -> bool | None:
    """An entry's path follows two bytes of flags and length, of which one is zero: see gitformat-index(5)."""
    index, wanted, at = _read(file, stamp), start.encode(errors="replace"), 0
    if not index:
        return None
    while (at := index.find(wanted, at + 1)) > 0:
        if 0 in index[at - 2 : at]:
            return True
    return False


@lru_cache(maxsize=1)
def _read(file: str, stamp: Stamp) -> bytes:
    """Return an index that has each path in full, or else nothing."""
    with suppress(OSError), open(file, "rb") as opened:
        index = opened.read()
        return index if index.startswith(_PLAIN_VERSIONS) and _SPLIT not in index else b""
    return b""
