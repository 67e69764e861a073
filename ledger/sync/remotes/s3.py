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
from ledger.proof.text import printable
from ledger.sync.remotes.credentials import client_settings

_PAGE = 1000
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
        bucket, _, prefix = location.removeprefix("s3://").partition("/")
        with self._translate_errors():
            self._store = S3Store(
                bucket,
                prefix=prefix or None,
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
        from obstore.exceptions import InvalidPathError

        with self._translate_errors():
            try:
                items = [item for page in self._store.list(chunk_size=_PAGE) for item in page]
            except InvalidPathError as error:
                raise StorageError(
                    f"Cannot sync with {self._location}, since an object there has a key with `//`, `..` or a control "
                    f"character: {_describe(error)}. Remove that object, then " + run("sync") + ".",
                    code="remote_failed",
                ) from error
        self._empty = {item["path"] for item in items if not item["size"]}
        # Consoles make an empty object for each folder.
        files = (item for item in items if item["size"] or item["path"].endswith((".json", ".age")))
        return {file["path"]: _stamp(file["size"], file["e_tag"]) for file in files}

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
