"""Text as it comes from files and from people, and as it goes to a terminal."""

import codecs
import gzip
import io
import re
import zlib
from typing import IO, TYPE_CHECKING, NoReturn, TextIO

from ledger.format.errors import FormatError, LimitError

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

# Past its first 32 MiB, a gzip file may unpack to at most 100 times its size. Real ones stay under 20.
GZIP_FREE_BYTES = 32 << 20
MAX_GZIP_RATIO = 100

# Control characters other than tab and newline, line separators, direction overrides, and lone surrogates.
_UNSAFE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_AROUND = " \t\r\n\u00a0\ufeff\"'`‘’“”"


def printable(text: str) -> str:
    """Spells out each character that a terminal would obey. Tabs and line breaks stay."""
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def quoted(value: str, limit: int = 60) -> str:
    """Someone else's text as part of a message: in quotes, short, and on one line."""
    return repr(value if len(value) <= limit else value[:limit] + "…")


def unquote(pasted: str) -> str:
    """Drops the spaces, quotes and line ends that come along when text is pasted."""
    return pasted.strip(_AROUND)


def open_text(stream: IO[bytes]) -> TextIO:
    """Decodes UTF-8 or UTF-16, with or without a byte-order mark, gzipped or not. Line ends are kept.

    Reading raises FormatError where the bytes are damaged. The caller still owns `stream`, which need
    not be seekable.
    """
    source = _Peeked(stream)
    if source.head.startswith(b"\x1f\x8b"):
        source = _Peeked(_Gunzipped(source))
    return io.TextIOWrapper(io.BufferedReader(source), _encoding(source.head), "memseal.refuse", newline="")


def _encoding(head: bytes) -> str:
    if head in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
        return "utf-16"
    if head[:1] == b"\0":
        return "utf-16-be"
    return "utf-16-le" if head[1:] == b"\0" else "utf-8-sig"


def _refuse(error: UnicodeError) -> NoReturn:
    raise FormatError("The file is not valid UTF-8 or UTF-16 text. Check that it is the right file.")


codecs.register_error("memseal.refuse", _refuse)


class _Peeked(io.RawIOBase):
    """A stream whose first two bytes can be looked at before it is read."""

    def __init__(self, stream: "IO[bytes] | _Gunzipped") -> None:
        self._stream = stream
        self.head = self._unread = stream.read(1) + stream.read(1)
        self.given = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: "WriteableBuffer") -> int:
        snapshot = memoryview(buffer)
        data = self._unread or self._stream.read(len(snapshot))
        data, self._unread = data[: len(snapshot)], data[len(snapshot) :]
        snapshot[: len(data)] = data
        self.given += len(data)
        return len(data)


class _Gunzipped:
    def __init__(self, packed: _Peeked) -> None:
        self._packed = packed
        self._file = gzip.GzipFile(fileobj=io.BufferedReader(packed))
        self._given = 0

    def read(self, count: int) -> bytes:
        try:
            data = self._file.read(count)
        except (gzip.BadGzipFile, EOFError, zlib.error):
            raise FormatError("The gzip file is damaged or cut short. Get a fresh copy.") from None
        self._given += len(data)
        if self._given > max(GZIP_FREE_BYTES, MAX_GZIP_RATIO * self._packed.given):
            raise LimitError(
                f"The gzip file unpacks to more than the limit of {MAX_GZIP_RATIO} times its size. "
                "If you trust it, unpack it first."
            )
        return data
