"""Opens the files named on the command line."""

import io
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING

from ledger.errors import InputError
from ledger.proof.jsonstream import JsonStream
from ledger.proof.text import open_text, printable

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer


@contextmanager
def open_file(path: str | Path) -> Iterator[IO[bytes]]:
    """Open a file, or standard input for `-`, as a stream that can go back to what it has read."""
    try:
        with ExitStack() as stack:
            if path == "-" and sys.stdin is None:
                raise InputError("Standard input is closed. Pass a file's path.")
            stream: IO[bytes] = sys.stdin.buffer if path == "-" else stack.enter_context(open(path, "rb"))
            if not stream.seekable():
                import tempfile

                stream = io.BufferedReader(_Rewindable(stream, stack.enter_context(tempfile.TemporaryFile())))
            yield stream
    except OSError as error:
        raise InputError(f"Cannot read {printable(str(path))}: {error.strerror}. Check the path.") from error


class _Rewindable(io.RawIOBase):
    """A pipe with a copy of what was read from it. An endless one meets its reader's limits, and fills no disk."""

    def __init__(self, pipe: IO[bytes], copy: IO[bytes]) -> None:
        self._pipe, self._copy = pipe, copy

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self._copy.seek(offset, whence)

    def readinto(self, buffer: "WriteableBuffer") -> int:
        view = memoryview(buffer)
        data = self._copy.read(len(view))
        if not data:
            data = self._pipe.read(len(view))
            self._copy.write(data)
        view[: len(data)] = data
        return len(data)


def first_character(stream: IO[bytes]) -> str:
    """Return the first character that is not white space, without moving the stream."""
    start = stream.tell()
    character = JsonStream(open_text(stream)).peek()
    stream.seek(start)
    return character
