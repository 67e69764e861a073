"""A file as text, a piece at a time, within the limits. Every kind of line end reads as a newline."""

import io
import os
from collections.abc import Iterator
from typing import BinaryIO, cast

from ledger.errors import InputError
from ledger.format.text import GZIP_FREE_BYTES, open_text
from ledger.system.progress import Progress, no_progress

CHUNK = 1 << 18
MAX_ITEM_CHARS = 16 << 20


class Text:
    def __init__(self, file: BinaryIO, progress: Progress = no_progress) -> None:
        self._size = file.seek(0, os.SEEK_END)
        file.seek(0)
        self._file = file
        self._progress = progress
        self._stream = cast(io.TextIOWrapper, open_text(file))
        # Bad bytes come through as surrogates, so that the error can name their line.
        lenient = self._stream.encoding.startswith("utf-8")
        self._stream.reconfigure(newline=None, errors="surrogateescape" if lenient else self._stream.errors)
        self._line = 1

    def read(self, count: int = CHUNK) -> str:
        chunk = self._stream.read(count)
        self._check_characters(chunk)
        self._line += chunk.count("\n")
        self._progress("Importing", self._file.tell(), self._size)
        return chunk

    def read_past(self, pending: str) -> str:
        """More of an unfinished item: as much again, so that a long one is gone over only a few times."""
        return self.read(max(CHUNK, min(len(pending), MAX_ITEM_CHARS + 1 - len(pending))))

    def lines(self) -> Iterator[tuple[int, str]]:
        """Each line with its number, and without its end."""
        number, rest = 1, ""
        while chunk := self.read_past(rest):
            *whole, rest = (rest + chunk).split("\n")
            yield from enumerate(whole, number)
            number += len(whole)
            if len(rest) > MAX_ITEM_CHARS:
                raise too_long(number)
        if rest:
            yield number, rest

    def _check_characters(self, chunk: str) -> None:
        if "\0" in chunk:
            raise InputError(
                f"It is not text: line {self._line_of(chunk, chunk.index(chr(0)))} holds a zero byte. "
                "Import a bundle, a memory.db, JSON or Markdown."
            )
        try:
            chunk.encode()
        except UnicodeEncodeError as error:
            raise InputError(
                f"Line {self._line_of(chunk, error.start)} holds the byte "
                f"0x{ord(chunk[error.start]) & 0xFF:02X}, which is not UTF-8 there. The file may be in an "
                "older encoding, such as Windows-1252. Save it as UTF-8."
            ) from None

    def _line_of(self, chunk: str, offset: int) -> int:
        return self._line + chunk.count("\n", 0, offset)


def refuse_bomb(file: BinaryIO) -> None:
    """Unpacks the start of a gzip file without parsing it, which finds a bomb in a fraction of a second."""
    file.seek(0)
    if file.read(2) == b"\x1f\x8b":
        text = Text(file)
        for _ in range(GZIP_FREE_BYTES // CHUNK + 1):
            text.read()


def too_long(line: int) -> InputError:
    return InputError(
        f"What starts on line {line} is past the limit of 16 MiB for one item. Split it up.",
        code="limit_exceeded",
    )
