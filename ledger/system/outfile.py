"""Files that a command or a tool writes appear whole or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ledger.errors import InputError, StorageError
from ledger.system.files import replace, sync_file, sync_folder

_ADVICE = "Name a file in a folder that exists, is writable and has room."


@contextmanager
def whole_file(path: Path, mode: int = 0o600, advice: str = _ADVICE) -> Iterator[Path]:
    """A path to write to, which takes the file's place when the block ends. A link and a mode are kept."""
    try:
        if path.exists() and not path.is_file():  # a device or a pipe, which must not be replaced
            yield path
            return
        target = Path(os.path.realpath(path))
        scratch = target.with_name(f".memseal-{os.urandom(6).hex()}.tmp")
        scratch.touch(mode, exist_ok=False)
        try:
            yield scratch
            sync_file(scratch)
            with suppress(OSError):
                shutil.copymode(target, scratch)
            replace(scratch, target)
        finally:
            scratch.unlink(missing_ok=True)
        sync_folder(target.parent)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise StorageError(f"Cannot write {path}: {error.strerror}. {advice}") from error


def refuse_store_file(path: Path, key_dir: Path) -> None:
    target = Path(os.path.realpath(path))
    if target.is_relative_to(key_dir) or (
        target.name.startswith(("ledger.db", "workspace.db")) and target.exists()
    ):
        raise InputError(f"{path} belongs to a store or its keys, and was left alone. Name another file.")
