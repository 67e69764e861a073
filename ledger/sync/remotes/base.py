"""The interface of a remote, its encrypted form, and the parsing of locations. All from a remote is untrusted."""

import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import IO, Protocol

from ledger.errors import InputError
from ledger.proof.text import quoted
from ledger.sync.membership import age
from ledger.system.paths import StorePaths, expand

_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+)://")
_BUCKET = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{1,254}")


class Remote(Protocol):
    """Paths are relative and use `/`. A failure of the remote as a whole is a StorageError.

    Reading raises FileNotFoundError for a file that went away, and OSError for one that cannot be read.
    """

    def listing(self) -> dict[str, str]:
        """Return each path with a stamp that changes when its file does. It is empty for all but usable files.

        A stamp begins with the file's length and a space.
        """

    def peek(self, path: str, size: int) -> bytes:
        """Return up to this many bytes from the start of a file."""

    def read(self, path: str) -> AbstractContextManager[IO[bytes]]:
        """Open a file as a seekable stream."""

    def write(self, path: str, content: IO[bytes]) -> str:
        """Write a file atomically, and return its stamp."""

    def remove(self, path: str) -> None:
        """Remove a file if it exists."""


def is_bucket(location: str) -> bool:
    return location.lower().startswith("s3://")


def normalize_location(location: str, paths: StorePaths) -> str:
    """Return the location as it is saved: an absolute path, or `s3://bucket/prefix`."""
    location = location.strip()
    if not location or "\0" in location:
        raise InputError("That location is empty or unusable. Pass a folder, or s3://bucket/prefix.")
    if scheme := _SCHEME.match(location):
        bucket, *prefix = location[scheme.end() :].split("/")
        prefix = [part for part in prefix if part]
        usable = all(part.isprintable() and part not in (".", "..") for part in prefix)
        if scheme[1].lower() != "s3" or not _BUCKET.fullmatch(bucket) or not usable:
            raise InputError(
                f"Cannot sync with {quoted(location, 200)}. Pass a folder, or s3://bucket/prefix; "
                "for a server other than Amazon's, also set AWS_ENDPOINT_URL."
            )
        return "/".join([f"s3://{bucket}", *prefix])
    folder = expand(location)
    for kind, private in (("data", paths.data_dir), ("key", paths.key_dir)):
        if folder.is_relative_to(private):
            raise InputError(
                f"{folder} is inside the {kind} directory, which no other machine may share. "
                "Choose a folder outside it."
            )
    return str(folder)


def open_remote(location: str, paths: StorePaths, owner: str, *, create: bool) -> Remote:
    """Open a location. `owner` marks this store's temporary files, and `create` makes a missing folder."""
    if is_bucket(location):
        from ledger.sync.remotes.s3 import S3Remote

        return S3Remote(location, paths.folder)
    from ledger.sync.remotes.folder import FolderRemote

    return FolderRemote(expand(location), owner, create=create)


class EncryptedRemote:
    """A remote whose log files are inside age files."""

    def __init__(self, remote: Remote, secrets: Sequence[str], scratch: Path) -> None:
        """`secrets` are the epochs', oldest first. Files pass through anonymous temporary ones in `scratch`."""
        self._remote, self._scratch = remote, scratch
        self._secrets = secrets[::-1]

    def listing(self) -> dict[str, str]:
        return self._remote.listing()

    def peek(self, path: str, size: int) -> bytes:
        return age.decrypt_prefix(self._remote.peek(path, age.FIRST_CHUNK_BYTES), self._secrets)[:size]

    @contextmanager
    def read(self, path: str) -> Iterator[IO[bytes]]:
        with tempfile.TemporaryFile(dir=self._scratch) as plain:
            with self._remote.read(path) as encrypted:
                age.decrypt_stream(encrypted, plain, self._secrets)
            plain.seek(0)
            yield plain

    def write(self, path: str, content: IO[bytes]) -> str:
        with tempfile.TemporaryFile(dir=self._scratch) as encrypted:
            age.encrypt_stream(content, encrypted, [age.recipient_of(self._secrets[0])])
            encrypted.seek(0)
            return self._remote.write(path, encrypted)

    def remove(self, path: str) -> None:
        self._remote.remove(path)
