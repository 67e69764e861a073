"""What a context has been shown: an empty file for each memory, which any number of hooks can claim at once."""

import os
import time
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import BinaryIO

from ledger.system.files import BINARY

_LIFETIME = 7 * 24 * 3600
"""Seconds for which an idle context's state is kept."""
_PROMPT = "prompt"
OFF = "off"
"""The name that is claimed while a session is about a project that is off, so that no follow-up is captured."""


class ContextState:
    def __init__(self, root: Path, context: str) -> None:
        self._root, self._folder = root, root / sha256(context.encode(errors="replace")).hexdigest()[:24]

    def has(self, name: str) -> bool:
        return (self._folder / name).exists()

    def claim(self, name: str) -> bool | None:
        """Return whether this is the first claim of the name, or None if the state cannot be written."""
        try:
            self._create(name, os.O_EXCL).close()
        except FileExistsError:
            return False
        except OSError:
            return None
        return True

    def release(self, name: str) -> None:
        """Take back a claim for something that was not shown after all."""
        with suppress(OSError):
            (self._folder / name).unlink()

    def save_prompt(self, text: str) -> None:
        """Keep a prompt, already redacted, until its turn ends and is captured. Any `forget` deletes it."""
        with suppress(OSError), self._create(_PROMPT, os.O_TRUNC) as file:
            file.write(text.encode())

    def take_prompt(self) -> str:
        with suppress(OSError):
            text = (self._folder / _PROMPT).read_bytes().decode(errors="replace")
            (self._folder / _PROMPT).unlink()
            return text
        return ""

    def reset(self) -> None:
        """Forget what was shown, since the context no longer has it."""
        _empty(self._folder, keep=(_PROMPT, OFF))

    def expire_others(self) -> None:
        for folder in self._root.glob("*"):
            with suppress(OSError):
                if folder.stat().st_mtime < time.time() - _LIFETIME:
                    _empty(folder)
                    folder.rmdir()

    def _create(self, name: str, flags: int) -> BinaryIO:
        self._root.mkdir(0o700, exist_ok=True)
        self._folder.mkdir(0o700, exist_ok=True)
        return open(os.open(self._folder / name, os.O_WRONLY | os.O_CREAT | BINARY | flags, 0o600), "wb")


def _empty(folder: Path, keep: tuple[str, ...] = ()) -> None:
    for file in folder.glob("*"):
        with suppress(OSError):
            if file.name not in keep:
                file.unlink()
