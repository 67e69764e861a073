"""Makes a closed pipe on standard output raise `BrokenPipeError` on Windows too, which reports it as EINVAL."""

import errno
import io
import os
import stat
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
    if sys.platform == "win32" and sys.stdout is sys.__stdout__ and (out := sys.__stdout__):
        is_pipe = stat.S_ISFIFO(os.fstat(out.fileno()).st_mode)  # For a file, EINVAL is a real failure.
        if is_pipe:
            sys.stdout = io.TextIOWrapper(
                io.BufferedWriter(_Pipe(out.fileno(), "w", closefd=False)), out.encoding
            )
