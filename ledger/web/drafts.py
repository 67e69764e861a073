"""Keeps what was typed in the editor until it is saved or discarded, so that the browser need store none of it.

The running viewer holds each draft as typed. A copy in the key directory outlasts a restart. That copy lacks any
suspected secret, and every `forget` deletes it, since it may quote the memory.
"""

import hashlib
import json
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from ledger.memory.screening import redact
from ledger.system.files import remove, write_atomically


class Drafts:
    """Each draft is a form's fields, under the form's name."""

    def __init__(self, folder: Path, is_deleted: Callable[[], bool]) -> None:
        """Once the store `is_deleted`, a page that is still open must write none of its user's words."""
        self._folder, self._is_deleted = folder, is_deleted
        self._typed: dict[str, dict[str, str]] = {}
        self._lock = threading.Lock()

    def read(self, form: str) -> dict[str, str]:
        if typed := self._typed.get(form):
            return typed
        with suppress(OSError, ValueError):
            return dict(json.loads(self._find_file(form).read_bytes()))
        return {}

    def keep(self, form: str, fields: Mapping[str, str]) -> None:
        """Update a draft. Other fields stay, since the editor's two tabs share one."""
        with self._lock:
            typed = self._typed[form] = self.read(form) | dict(fields)
            if self._is_deleted():
                return
            screened = redact(typed, set())
            with suppress(OSError):  # it is still kept for as long as the viewer runs
                write_atomically(self._find_file(form), json.dumps(screened).encode())

    def discard(self, form: str) -> None:
        with self._lock, suppress(OSError):
            self._typed.pop(form, None)
            remove(self._find_file(form))

    def _find_file(self, form: str) -> Path:
        return self._folder / f"{hashlib.sha256(form.encode()).hexdigest()[:16]}.draft"
