"""Stream a file of JSON lines that a client may be writing, may have torn, or may have compressed."""

import io
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

from ledger.proof.errors import FormatError, LimitError
from ledger.proof.record import Json
from ledger.proof.text import open_text
from ledger.transfer.readers.drafts import Skipped
from ledger.transfer.readers.json_files import read_values

MAX_LINE = 16 << 20
TORN, HUGE, SUBAGENTS = "Torn lines", "Lines past the limit of 16 MiB", "Subagents' transcripts"

_ZSTD = b"\x28\xb5\x2f\xfd"
_CHUNK, _LONGEST_SKIPPED = 1 << 18, 1 << 30

Line = tuple[int, Json] | Skipped
"""A record with its line's number, or why there is none."""


@contextmanager
def decode(file: IO[bytes]) -> Iterator[io.TextIOWrapper]:
    """Yield a file's text from where it stands. A byte that is torn from its character is replaced."""
    is_zstd = file.read(len(_ZSTD)) == _ZSTD
    file.seek(-min(len(_ZSTD), file.tell()), io.SEEK_CUR)
    if not is_zstd:
        yield _open_leniently(file)
        return
    import zstandard

    try:
        yield _open_leniently(
            zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True, closefd=False)
        )
    except zstandard.ZstdError:
        raise FormatError("The zstd file is damaged. Get a fresh copy.") from None


def _open_leniently(file: IO[bytes]) -> io.TextIOWrapper:
    text = open_text(file)
    text.reconfigure(newline=None, errors="replace")
    return text


def read_lines(text: io.TextIOWrapper) -> Iterator[Line]:
    for number, line in enumerate(_split_lines(text), 1):
        if line is None:
            yield Skipped(HUGE, f"line {number}")
        elif line and not line.isspace():
            record = load_object(line)
            yield Skipped(TORN, f"line {number}") if record is None else (number, record)


def read_array(text: io.TextIOWrapper) -> Iterator[Line]:
    """Yield the records of lines that were joined into an array."""
    for number, (where, record) in enumerate(read_values(text), 1):
        yield (number, record) if type(record) is dict else Skipped(TORN, where)


def _split_lines(text: io.TextIOWrapper) -> Iterator[str | None]:
    """Yield each line, or None for one that is too long. `readline` would take as long as parsing does."""
    pieces, length = list[str](), 0
    while chunk := text.read(_CHUNK):
        first, *lines = chunk.split("\n")
        length += len(first)
        if length > _LONGEST_SKIPPED:
            raise LimitError("A line is past the limit of 1 GiB. Check that it is the right file.")
        if length <= MAX_LINE:
            pieces.append(first)
        if lines:
            yield "".join(pieces) if length <= MAX_LINE else None
            yield from lines[:-1]
            pieces, length = [lines[-1]], len(lines[-1])
    yield "".join(pieces) if length <= MAX_LINE else None


def load_object(text: Any) -> Json | None:
    if type(text) is not str:
        return None
    try:
        value = json.loads(text.lstrip("\ufeff\0"))
    except (ValueError, RecursionError):
        return None
    return value if type(value) is dict else None


def skip_unknown(title: str, version: str, number: int) -> Skipped:
    name = re.sub(r"[^\w.+-]", "", version[:40]) or "of an unknown version"
    return Skipped(f"Records of an unknown form (from {title} {name})", f"line {number}")
