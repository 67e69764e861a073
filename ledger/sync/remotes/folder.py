"""A folder as a remote: a network share, a git checkout, or a folder that Syncthing or Dropbox copies.

Such a tool may bring files late, in part or in any order, and may add conflict copies. memseal never runs git.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from ledger.errors import StorageError, run
from ledger.sync.remotes.names import LOG_FOLDER, MEMBERSHIP_FOLDERS, ROSTERS
from ledger.system.files import replacing, sync_folder


class FolderRemote:
    def __init__(self, root: Path, owner: str, *, create: bool) -> None:
        self._root = root
        self._temp_suffix = f".{owner}.tmp"
        if create and not root.is_dir():
            with self._translate_errors():
                root.mkdir(parents=True, exist_ok=True)

    def listing(self) -> dict[str, str]:
        """List the logs' folders and their copies, without following links. Remove a killed sync's temporary files."""
        found: dict[str, str] = {}
        with self._translate_errors():
            try:
                tops = _scan(self._root)
            except FileNotFoundError:  # like an empty mount point, it holds nothing
                return {}
            for top in tops:
                is_ours = LOG_FOLDER.fullmatch(top.name) or top.name in MEMBERSHIP_FOLDERS
                if not (is_ours and top.is_dir(follow_symlinks=False)):
                    found |= _describe("", top) | _list_copies("", top)
                    continue
                try:
                    entries = _scan(top.path)
                except OSError:  # one log's folder must not stop the others
                    if top.name == ROSTERS:  # but this one may hold a removal
                        raise
                    entries, found[f"{top.name}/"] = [], ""
                for entry in entries:
                    if entry.name.endswith(self._temp_suffix):
                        self.remove(f"{top.name}/{entry.name}")
                    else:
                        found |= _describe(f"{top.name}/", entry) | _list_copies(f"{top.name}/", entry)
        return found

    def peek(self, path: str, size: int) -> bytes:
        with self.read(path) as file:
            return file.read(size)

    def read(self, path: str) -> IO[bytes]:
        return open(self._root / path, "rb")

    def write(self, path: str, content: IO[bytes]) -> str:
        target = self._root / path
        with self._translate_errors():
            if target.parent.is_symlink():
                raise StorageError(f"{target.parent} is a link, which sync does not follow. Remove it.")
            if not target.parent.is_dir():
                target.parent.mkdir(exist_ok=True)
                sync_folder(self._root)
            with replacing(target, 0o666, self._temp_suffix) as file:
                shutil.copyfileobj(content, file)
            return _stamp(target.stat())

    def remove(self, path: str) -> None:
        with self._translate_errors():
            (self._root / path).unlink(missing_ok=True)

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StorageError(
                f"Cannot sync with the folder {self._root}: {error.strerror or error}. Check that it is mounted, "
                "is a folder, is writable and has free space, then " + run("sync") + ".",
                code="remote_failed",
            ) from error


def _scan(folder: str | Path) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        return list(entries)


def _list_copies(prefix: str, folder: os.DirEntry[str]) -> dict[str, str]:
    """List the files that may be copies of a log's. It looks two folders deep, since the root may be a large tree."""
    path, found = f"{prefix}{folder.name}/", dict[str, str]()
    is_of_log = LOG_FOLDER.search(path)
    with suppress(OSError):
        if not folder.is_dir(follow_symlinks=False) or (prefix and not is_of_log):
            return {}
        for entry in _scan(folder.path):
            if is_of_log and entry.is_file(follow_symlinks=False):
                found |= _describe(path, entry)
            elif not prefix:
                found |= _list_copies(path, entry)
    return found


def _describe(prefix: str, entry: os.DirEntry[str]) -> dict[str, str]:
    if not entry.is_file(follow_symlinks=False):
        return {f"{prefix}{entry.name}/": ""}
    try:
        return {prefix + entry.name: _stamp(entry.stat())}
    except FileNotFoundError:
        return {}


def _stamp(status: os.stat_result) -> str:
    return f"{status.st_size} {status.st_mtime_ns}"
