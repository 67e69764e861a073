"""Durable, private and exclusive writes to plain files."""

import errno
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from ledger.errors import StorageError

BINARY: int = getattr(os, "O_BINARY", 0)
_SHARING_VIOLATION = 32

Stamp = tuple[int, int, int]


def file_stamp(path: str | Path) -> Stamp | None:
    """Return a value that changes whenever the file is replaced, or None if there is no file."""
    try:
        status = os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    return status.st_ino, status.st_mtime_ns, status.st_size


def make_private_folder(folder: Path) -> None:
    """Create the folder and any missing parents, accessible only to the owner."""
    if not folder.is_dir():
        if folder.parent != folder:
            make_private_folder(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)
        sync_folder(folder.parent)


@contextmanager
def replacing(path: Path, mode: int = 0o600, suffix: str = "") -> Iterator[BinaryIO]:
    """Yield a file that replaces the path when the block ends. A crash leaves the old content or the new."""
    scratch = path.with_name(f".{path.name[:100]}{suffix or f'.{os.urandom(6).hex()}.tmp'}")
    try:
        with open(os.open(scratch, os.O_WRONLY | os.O_CREAT | os.O_EXCL | BINARY, mode), "wb") as file:
            yield file
            file.flush()
            sync_descriptor(file.fileno())
        if (before := file_stamp(path)) and (now := file_stamp(scratch)):
            with suppress(OSError):  # some network shares allow neither change
                os.chmod(scratch, os.stat(path).st_mode)
                if now[1] <= before[1]:  # inodes are reused and clocks are coarse, but the stamp must change
                    os.utime(scratch, ns=(before[1] + 1000, before[1] + 1000))
        replace(scratch, path)
    finally:
        with suppress(OSError):
            scratch.unlink()
    sync_folder(path.parent)


def write_atomically(path: Path, content: bytes) -> None:
    """Write a file that only its owner can read, creating its folder if needed."""
    make_private_folder(path.parent)
    with replacing(path) as file:
        file.write(content)


@contextmanager
def open_output(path: Path, mode: int = 0o600) -> Iterator[BinaryIO]:
    """Like `replacing`, for a path that a user named: follow a symlink, and write directly to a device or pipe."""
    try:
        is_special = path.exists() and not path.is_file()
        with path.open("wb") if is_special else replacing(Path(os.path.realpath(path)), mode) as file:
            yield file
    except BrokenPipeError:
        raise
    except OSError as error:
        advice = "Check that its folder exists, is writable and has room."
        raise StorageError(f"Cannot write {path}: {error.strerror}. {advice}") from error


def replace(source: Path, target: Path) -> None:
    _outlast_readers(lambda: os.replace(source, target), target)


def remove(path: Path) -> None:
    _outlast_readers(lambda: path.unlink(missing_ok=True), path)


def require_replaceable(path: Path) -> None:
    """Fail now if `replace` would fail later because the file is open."""
    if sys.platform == "win32" and path.exists():
        _outlast_readers(lambda: os.rename(path, path), path)


def _outlast_readers(change: Callable[[], None], path: Path) -> None:
    """Retry for two seconds on Windows, which neither replaces nor deletes an open file. Most reads are brief."""
    if sys.platform == "win32":
        for _ in range(200):
            with suppress(PermissionError):
                return change()
            time.sleep(0.01)
    try:
        return change()
    except PermissionError as error:
        if not _is_open_elsewhere(path):
            raise
        raise StorageError(
            f"Another program has {path} open, so Windows cannot replace it. Close that program, which may be "
            "an MCP client, `memseal-mcp` or `memseal ui`, and try again.",
            code="locked",
        ) from error


def _is_open_elsewhere(path: Path) -> bool:
    """Only a rename of the file itself tells this apart from a lack of permission."""
    try:
        os.rename(path, path)
    except OSError as error:
        return getattr(error, "winerror", None) == _SHARING_VIOLATION
    return False


def sync_descriptor(descriptor: int) -> None:
    """Put a file's writes on the disk. On macOS, `fsync` would leave them in the drive's cache."""
    if sys.platform == "darwin":
        import fcntl

        try:
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
        except OSError as error:
            if error.errno not in (errno.ENOTSUP, errno.ENOTTY, errno.EINVAL):  # as on a network share
                raise
    os.fsync(descriptor)


def _fsync(path: Path, flags: int) -> None:
    descriptor = os.open(path, flags)
    try:
        sync_descriptor(descriptor)
    finally:
        os.close(descriptor)


def sync_file(path: Path) -> None:
    _fsync(path, os.O_RDWR | BINARY)


def sync_folder(folder: Path) -> None:
    with suppress(OSError):  # Windows cannot open a folder, and some other file systems cannot sync one
        _fsync(folder, os.O_RDONLY)


def measure_folder(folder: Path) -> int:
    """Return the bytes of all the files in and below a folder."""
    total = 0
    for path in folder.rglob("*"):
        with suppress(OSError):  # SQLite's side files come and go.
            if path.is_file():
                total += path.stat().st_size
    return total
