"""Reads a file as text in chunks, within the limits. Every kind of line end reads as a newline."""

import os
from collections.abc import Iterator
from typing import BinaryIO

from ledger.proof.errors import FormatError, LimitError
from ledger.proof.text import GZIP_FREE_BYTES, open_text
from ledger.system.progress import Progress, no_progress

CHUNK = 1 << 18
MAX_ITEM_CHARS = 16 << 20


class Text:
    def __init__(self, file: BinaryIO, progress: Progress = no_progress) -> None:
        self._size = file.seek(0, os.SEEK_END)
        file.seek(0)
        self._file = file
        self._progress = progress
        self._stream = open_text(file)
        # Bad bytes come through as surrogates, so that the error can name their line.
        errors = "strict" if self._stream.encoding == "utf-16" else "surrogateescape"
        self._stream.reconfigure(newline=None, errors=errors)
        self._line = 1

    def read(self, count: int = CHUNK) -> str:
        chunk = self._stream.read(count)
        self._check_characters(chunk)
        self._line += chunk.count("\n")
        self._progress("Importing", self._file.tell(), self._size)
        return chunk

    def read_past(self, pending: str) -> str:
        """Read more of an unfinished item. Doubling its length means that a long one is rescanned only a few times."""
        return self.read(max(CHUNK, min(len(pending), MAX_ITEM_CHARS + 1 - len(pending))))

    def lines(self) -> Iterator[tuple[int, str]]:
        """Yield each line with its number, and without its line end."""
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
            line = self._line_of(chunk, chunk.index("\0"))
            raise FormatError(
                f"It is not text: line {line} has a zero byte. Check the path, or save it as UTF-8."
            )
        try:
            chunk.encode()
        except UnicodeEncodeError as error:
            line, byte = self._line_of(chunk, error.start), ord(chunk[error.start]) & 0xFF
            raise FormatError(
                f"Line {line} holds the byte 0x{byte:02X}, which is not UTF-8 there. The file may be in an "
                "older encoding, such as Windows-1252. Save it as UTF-8."
            ) from None

    def _line_of(self, chunk: str, offset: int) -> int:
        return self._line + chunk.count("\n", 0, offset)


def refuse_bomb(file: BinaryIO) -> None:
    """Unpack the start of a gzip file without parsing it, which detects a bomb in a fraction of a second."""
    file.seek(0)
    if file.read(2) == b"\x1f\x8b":
        text = Text(file)
        for _ in range(GZIP_FREE_BYTES // CHUNK + 1):
            text.read()


def too_long(line: int) -> LimitError:
    return LimitError(f"The item that starts on line {line} is past the limit of 16 MiB. Split it up.")
