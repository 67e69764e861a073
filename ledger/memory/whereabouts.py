"""Where each project's checkout is on this machine, so that a reader elsewhere is told what is gone there.

No record says that, since records travel. A store has one small file in the key directory for each project whose
memories cite paths. It goes when the project's last memory is erased. To lose one costs only those marks.
"""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import apsw

from ledger.errors import MemsealError
from ledger.memory.origin import find_checkout
from ledger.proof.members import list_cited
from ledger.proof.record import Json
from ledger.store.index.projects import list_used_keys, project_key, project_keys, read_places
from ledger.store.index.snapshot import Snapshot
from ledger.system.files import remove, write_atomically
from ledger.system.git import Project, find_main_worktree, list_enclosing, read_line

if TYPE_CHECKING:
    from ledger.memory.store import Store

_FOLDER = "checkouts"


def note_origin(store: "Store", memory: Json, here: str | None) -> None:
    """Note the checkout in which a new memory has found the paths that it cites."""
    if list_cited(memory) and (checkout := find_checkout(memory, here)):
        _note(store, project_key(memory), checkout)


def note_project(store: "Store", snapshot: Snapshot, here: str | None) -> None:
    """Note a checkout under each name that the store's memories have for it, whoever saved them."""
    stored = {place.key for place in read_places(snapshot)}
    for checkout in reversed(list_enclosing(here)):  # a submodule's keys include its parent's
        keys = stored & project_keys([snapshot], checkout)
        for key in keys:
            _note(store, key, checkout)
        stored -= keys


def _note(store: "Store", key: int | None, checkout: Project) -> None:
    """A linked worktree is soon removed, so the main one stands for it."""
    with suppress(OSError, MemsealError):
        file, root = store.log.keys.folder / _FOLDER / str(key), find_main_worktree(checkout.root)
        if not store.log.read_only and read_line(file) != root:
            write_atomically(file, os.fsencode(root))


def find_root(stores: Iterable["Store"], key: int | None) -> str | None:
    """Return where a project was last seen. The folder may be gone, or hold another by now."""
    folders = (keys.folder / _FOLDER for store in stores if (keys := store.log.find_keys()))
    return next(filter(None, (read_line(folder / str(key)) for folder in folders)), None)


def drop_unused(keys_folder: Path, index: apsw.Connection) -> None:
    """Delete the files of the projects that have no memory left."""
    used = set(map(str, list_used_keys(index)))
    for file in (keys_folder / _FOLDER).glob("*"):
        if file.name not in used:
            remove(file)
