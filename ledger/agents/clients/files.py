"""Reads and writes clients' files. All edits are computed before the first is saved."""

import os
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple, TypeVar

from ledger.errors import InputError, StorageError
from ledger.system.files import open_output

T = TypeVar("T")
Edit = Callable[[str], str]

_BOM = "\ufeff"


class Change(NamedTuple):
    path: Path
    old: str | None
    new: str


def read(path: Path, parse: Callable[[str], T]) -> T:
    """Parse a file's text, which is empty if there is no such file."""
    return _apply(path, parse, _read_text(path) or "")


def plan_changes(edits: Iterable[tuple[Path, Edit]], *, from_nothing: bool = False) -> list[Change]:
    """Apply the edits in order, and return each file that they change."""
    changes: dict[Path, Change] = {}
    for path, edit in edits:
        if path not in changes:
            old = None if from_nothing else _read_text(path)
            changes[path] = Change(path, old, old or "")
        text = changes[path].new
        mark = _BOM if text.startswith(_BOM) else ""
        changes[path] = changes[path]._replace(new=mark + _apply(path, edit, text))
    changed = [change for change in changes.values() if change.new != (change.old or "")]
    for path, old, _ in changed:
        if old is not None and not os.access(path, os.W_OK):
            raise StorageError(f"{path} is read-only. Make it writable, or use --print and edit it by hand.")
    return changed


def save(change: Change) -> dict[str, str]:
    """Write a file, after a backup. A file named after memseal is setup's own: it has none, and goes when empty."""
    path, old, new = change
    saved, is_own = {"path": str(path)}, path.name.startswith("memseal")
    if is_own and not new:
        path.unlink()
        return saved | {"status": "deleted"}
    path.parent.mkdir(parents=True, exist_ok=True)
    if old is not None and not is_own:
        stem = f"{path}.{time.strftime('%Y%m%d-%H%M%S')}"
        while os.path.lexists(f"{stem}.bak"):
            stem += "_"
        saved["backup"] = f"{stem}.bak"
        with open_output(Path(saved["backup"])) as file:
            file.write(old.encode())
    data = new.encode()
    with open_output(path) as file:
        file.write(data)
    return saved


def _read_text(path: Path) -> str | None:
    try:
        return path.read_bytes().decode() if path.exists() else None
    except OSError as error:
        raise StorageError(f"Cannot read {path}: {error.strerror}. Check its permissions.") from error
    except UnicodeDecodeError as error:
        raise _refuse(path, "it is not UTF-8") from error


def _apply(path: Path, parse: Callable[[str], T], text: str) -> T:
    try:
        return parse(text.removeprefix(_BOM))
    except (ValueError, RecursionError) as error:
        raise _refuse(path, error) from error


def _refuse(path: Path, cause: object) -> InputError:
    advice = "Nothing was changed. Fix it, or add what setup --print shows by hand."
    return InputError(f"Cannot edit {path}: {cause}. {advice}", code="invalid_file")
