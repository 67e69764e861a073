"""How `memseal ui` finds a viewer that is already running.

Each viewer leaves its link in the key directory, which only its owner can read, and holds a lock beside it.
The lock dies with the process, so a link is never opened on a port that something else has since taken.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ledger.store.keydir import find_viewers
from ledger.system.files import make_private_folder, write_atomically
from ledger.system.locks import FileLock
from ledger.system.paths import StorePaths


def find_link(paths: StorePaths) -> str | None:
    for file in sorted(find_viewers(paths).glob("*.link")):
        with suppress(OSError):
            with FileLock(file.with_suffix(".lock")).if_free() as ended:
                if not ended:
                    return file.read_text(encoding="ascii", errors="replace")
            _remove(file)
    return None


@contextmanager
def announce(paths: StorePaths, link: str) -> Iterator[None]:
    find_link(paths)  # removes the files of killed viewers
    file = find_viewers(paths) / f"{os.urandom(8).hex()}.link"
    make_private_folder(file.parent)
    try:
        with FileLock(file.with_suffix(".lock")):
            write_atomically(file, link.encode())
            yield
    finally:
        _remove(file)


def _remove(file: Path) -> None:
    for path in (file, file.with_suffix(".lock")):
        with suppress(OSError):
            path.unlink()
