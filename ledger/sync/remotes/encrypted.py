"""A remote whose log files are inside age files."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from ledger.sync.membership import age
from ledger.sync.remotes.base import Remote


class EncryptedRemote:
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
