"""An S3-compatible bucket, through obstore. It needs the rights to list, get, put and delete under the prefix."""

import configparser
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
from ledger.system.paths import read_variable

_PAGE = 1000
_CAUSE = re.compile(r"<Code>(\w+)</Code>")
# Each group, when it is set, names a source that the client reads or queries by itself.
_SOURCES = (
    ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"),
    ("AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_ROLE_ARN"),
    ("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",),
    ("AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"),
)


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


def client_settings() -> dict[str, str]:
    """Return the settings that the client does not read from `AWS_*` variables itself, such as a profile's.

    Without credentials a client would query the metadata service unasked, so that is an error here. A profile that
    uses single sign-on or assumes a role is not followed.
    """
    name = read_variable("AWS_PROFILE") or "default"
    profile = _read_section("AWS_CONFIG_FILE", "config", name if name == "default" else f"profile {name}")
    profile |= _read_section("AWS_SHARED_CREDENTIALS_FILE", "credentials", name)
    settings = {
        "endpoint": read_variable("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT")
        or profile.get("endpoint_url"),
        "region": read_variable("AWS_REGION", "AWS_DEFAULT_REGION") or profile.get("region"),
    }
    unsigned = (read_variable("AWS_SKIP_SIGNATURE") or "").lower() in ("true", "1")
    if not unsigned and not any(all(map(read_variable, source)) for source in _SOURCES):
        if profile.get("aws_access_key_id") and profile.get("aws_secret_access_key"):
            for setting in ("access_key_id", "secret_access_key", "session_token"):
                settings[setting] = profile.get(f"aws_{setting}")
        elif metadata := read_variable("AWS_METADATA_ENDPOINT", "AWS_EC2_METADATA_SERVICE_ENDPOINT"):
            settings["metadata_endpoint"] = metadata.rstrip("/")
        else:
            raise InputError(
                f"There are no AWS credentials in the environment, and no keys in the profile {name!r}. Set "
                "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY; `aws configure export-credentials --format env` "
                "prints them for a login. To use an EC2 instance's role, set AWS_METADATA_ENDPOINT."
            )
    return {setting: value for setting, value in settings.items() if value}


def _read_section(path_variable: str, default: str, section: str) -> dict[str, str]:
    path = Path(os.path.expanduser(read_variable(path_variable) or f"~/.aws/{default}"))
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        parser.read(path, encoding="utf-8-sig")
    except (configparser.Error, UnicodeError):
        # The parser's own message would quote the line, which may hold a secret.
        raise InputError(f"{path} is not a valid AWS settings file. Fix it, or move it aside.") from None
    return dict(parser[section]) if parser.has_section(section) else {}
