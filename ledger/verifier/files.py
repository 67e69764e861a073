"""Opens the files named on the command line."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

from ledger.errors import InputError
from ledger.format.jsonstream import JsonStream
from ledger.format.text import open_text, printable


@contextmanager
def open_file(path: str | Path) -> Iterator[IO[bytes]]:
    """Open a file, or standard input for `-`, as a seekable stream. A pipe is copied to a temporary file."""
    try:
        with ExitStack() as stack:
            stream: IO[bytes] = sys.stdin.buffer if path == "-" else stack.enter_context(open(path, "rb"))
            if not stream.seekable():
                import shutil
                import tempfile

                pipe, stream = stream, stack.enter_context(tempfile.TemporaryFile())
                shutil.copyfileobj(pipe, stream)
                stream.seek(0)
            yield stream
    except OSError as error:
        raise InputError(f"Cannot read {printable(str(path))}: {error.strerror}. Check the path.") from error


def first_character(stream: IO[bytes]) -> str:
    """Return the first character that is not white space, without moving the stream."""
    start = stream.tell()
    character = JsonStream(open_text(stream)).peek()
    stream.seek(start)
    return character
