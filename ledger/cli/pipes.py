"""Makes a closed pipe on standard output raise `BrokenPipeError` on Windows too, which reports it as EINVAL."""

import errno
import io
import os
import sys
from typing import Any


class _Pipe(io.FileIO):
    def write(self, data: Any, /) -> int:
        try:
            return super().write(data)
        except OSError as error:
            if error.errno == errno.EINVAL:
                raise BrokenPipeError(errno.EPIPE, os.strerror(errno.EPIPE)) from None
            raise


def wrap_stdout() -> None:
    out = sys.stdout
    if sys.platform == "win32" and out and out is sys.__stdout__ and not out.isatty():
        sys.stdout = io.TextIOWrapper(
            io.BufferedWriter(_Pipe(out.fileno(), "w", closefd=False)), out.encoding
        )
