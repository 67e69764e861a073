"""An S3-compatible bucket, through obstore."""

import errno
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import IO, Any

from ledger.errors import InputError, StorageError, run
from ledger.format.text import printable
from ledger.sync.remotes.credentials import client_settings

_PAGE = 1000
_REFUSED = re.compile(r"(?:^|/)\.{0,2}/|(?:^|/)\.{1,2}$|[\x00-\x1f\x7f]")
"""Matches the keys that obstore can neither read nor remove."""
_CAUSE = re.compile(r"<Code>(\w+)</Code>")


class S3Remote:
    def __init__(self, location: str, scratch: Path) -> None:
        """Create the client. Downloads go to anonymous temporary files in `scratch`."""
        self._location, self._scratch = location, scratch
        self._empty: set[str] = set()
        settings: Any = client_settings()
        try:
            from obstore.store import S3Store
        except ImportError:
            raise InputError(
                'Syncing with a bucket needs an extra. In a clone of memseal, run: uv tool install ".[s3]"',
                code="missing_extra",
            ) from None
        self._bucket, _, self._prefix = location.removeprefix("s3://").partition("/")
        self._settings = settings
        with self._translate_errors():
            self._store = S3Store(
                self._bucket,
                prefix=self._prefix or None,
                config=settings,
                client_options={
                    "allow_http": settings.get("endpoint", "").lower().startswith("http://"),
                    # The default of 30 seconds is for a whole request, which a large file outlasts.
                    "timeout": timedelta(hours=1),
                    "read_timeout": timedelta(seconds=120),
                },
                # The default is ten tries over three minutes. The next sync is the better retry.
                retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=20)},
            )

    def listing(self) -> dict[str, str]:
        with self._translate_errors():
            items = self._list()
        self._empty = {path for path, size, _ in items if not size}
        return {
            path: "" if _REFUSED.search(path) else _stamp(size, tag)
            for path, size, tag in items
            if size
            or path.endswith(".json")
            or _REFUSED.search(path)  # consoles make an empty object for each folder
        }

    def _list(self) -> list[tuple[str, int, str | None]]:
        from obstore.exceptions import InvalidPathError

        try:
            return [
                (i["path"], i["size"], i["e_tag"])
                for page in self._store.list(chunk_size=_PAGE)
                for i in page
            ]
        except InvalidPathError as error:
            from ledger.sync.remotes.s3_listing import find_access_keys, list_objects

            if keys := find_access_keys(self._settings):
                return list(list_objects(self._bucket, self._prefix, self._settings, keys))
            raise StorageError(
                f"Cannot sync with {self._location}: {_describe(error)}. Remove that object, or set "
                "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, with which sync can pass over it.",
                code="remote_failed",
            ) from error

    def peek(self, path: str, size: int) -> bytes:
        if path in self._empty:  # an empty object has no range to ask for
            return b""
        with self._translate_errors(reading=True):
            return bytes(self._store.get_range(path, start=0, length=size))

    @contextmanager
    def read(self, path: str) -> Iterator[IO[bytes]]:
        with tempfile.TemporaryFile(dir=self._scratch) as file:
            with self._translate_errors(reading=True):
                for chunk in self._store.get(path):
                    file.write(chunk)
            file.seek(0)
            yield file

    def write(self, path: str, content: IO[bytes]) -> str:
        size = content.seek(0, os.SEEK_END)
        content.seek(0)
        with self._translate_errors():
            return _stamp(size, self._store.put(path, content, max_concurrency=4)["e_tag"])

    def remove(self, path: str) -> None:
        with self._translate_errors(), suppress(FileNotFoundError):
            self._store.delete(path)

    @contextmanager
    def _translate_errors(self, *, reading: bool = False) -> Iterator[None]:
        from obstore.exceptions import BaseError, PermissionDeniedError

        try:
            yield
        except (BaseError, OSError, ValueError) as error:
            if reading and isinstance(error, FileNotFoundError):
                raise
            if reading and isinstance(error, PermissionDeniedError):
                raise PermissionError(errno.EACCES, "Access denied") from error
            raise StorageError(
                f"Cannot sync with {self._location}: {_describe(error)}. Check the network, that the bucket exists, "
                "and the AWS_* variables for its endpoint, region and credentials, then " + run("sync") + ".",
                code="remote_failed",
            ) from error


def _describe(error: Exception) -> str:
    """Return the cause alone. The rest of obstore's message is a dump of its own structures."""
    code = _CAUSE.search(str(error))
    return code[1] if code else printable(str(error).partition("\n")[0][:300])


def _stamp(size: int, tag: str | None) -> str:
    return f"{size} " + (tag or "").strip('"')
