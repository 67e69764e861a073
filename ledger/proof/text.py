"""Decodes text from files and from pasting, and escapes it for a terminal."""

import codecs
import io
import re
import zlib
from typing import IO, TYPE_CHECKING

from ledger.proof.errors import FormatError, LimitError

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

# Past its first 32 MiB, a gzip file may unpack to at most 100 times its size. Real ones stay under 20.
GZIP_FREE_BYTES = 32 << 20
MAX_GZIP_RATIO = 100

# Control characters other than tab and newline, line separators, direction overrides, and lone surrogates.
_UNSAFE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_AROUND = " \t\r\n\u00a0\ufeff\"'`‘’“”"


def printable(text: str) -> str:
    """Escape each character that a terminal would interpret, except tabs and line breaks."""
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def quoted(value: str, limit: int = 60) -> str:
    """Format untrusted text for a message: in quotes, short, and on one line."""
    return repr(value if len(value) <= limit else value[:limit] + "…")


def unquote(pasted: str) -> str:
    """Strip the spaces, quotes and line ends that come along when text is pasted."""
    return pasted.strip(_AROUND)


def open_text(stream: IO[bytes]) -> io.TextIOWrapper:
    """Decode UTF-8, or UTF-16 after its byte-order mark, gzipped or not. Line ends are kept.

    `read` raises FormatError where the bytes are damaged. The caller still owns `stream`, which need
    not be seekable.
    """
    source = _Peeked(stream)
    if source.head == b"\x1f\x8b":
        source = _Peeked(_Gunzipped(source))
    is_utf16 = source.head in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    return _Decoded(io.BufferedReader(source), "utf-16" if is_utf16 else "utf-8-sig", newline="")


class _Decoded(io.TextIOWrapper):
    def read(self, size: int | None = -1, /) -> str:
        try:
            return super().read(size)
        except UnicodeDecodeError:
            raise FormatError(
                "The file is not valid UTF-8 or UTF-16 text. Check that it is the right file, and save it as UTF-8."
            ) from None


class _Peeked(io.RawIOBase):
    """A stream whose first two bytes can be inspected before it is read."""

    def __init__(self, stream: "IO[bytes] | _Gunzipped") -> None:
        self._stream = stream
        self.head = self._unread = stream.read(1) + stream.read(1)
        self.bytes_read = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: "WriteableBuffer") -> int:
        view = memoryview(buffer)
        data = self._unread or self._stream.read(len(view))
        data, self._unread = data[: len(view)], data[len(view) :]
        view[: len(data)] = data
        self.bytes_read += len(data)
        return len(data)


class _Gunzipped:
    def __init__(self, packed: _Peeked) -> None:
        import gzip

        self._packed = packed
        self._file = gzip.GzipFile(fileobj=io.BufferedReader(packed))
        self._bytes_read = 0

    def read(self, count: int) -> bytes:
        from gzip import BadGzipFile

        try:
            data = self._file.read(count)
        except (BadGzipFile, EOFError, zlib.error):
            raise FormatError("The gzip file is damaged or truncated. Get a fresh copy.") from None
        self._bytes_read += len(data)
        if self._bytes_read > max(GZIP_FREE_BYTES, MAX_GZIP_RATIO * self._packed.bytes_read):
            raise LimitError(
                f"The gzip file unpacks to more than the limit of {MAX_GZIP_RATIO} times its size. "
                "If you trust it, unpack it first."
            )
        return data
