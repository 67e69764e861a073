"""Follow imported notes: a line that has left its file in the reader's checkout no longer comes unasked.

Nothing is written, so the line still comes on a branch or in a worktree that has it. A file that cannot be read says
nothing, and neither does a missing one, unless it is an instruction file that was deleted in this checkout.
"""

import os
import posixpath
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from ledger.memory.checkouts import Checkout, get_checkouts
from ledger.proof.errors import FormatError
from ledger.proof.members import is_inner_path, read_note_place
from ledger.proof.record import MAX_CONTENT_BYTES, Json
from ledger.proof.text import open_text
from ledger.proof.times import time_ms
from ledger.search.filters import Filters
from ledger.search.queries import in_order, list_followed
from ledger.search.view import View
from ledger.store.snapshot import VerifiedRecord
from ledger.system.note_files import MARKDOWN, is_instruction_file, path_key
from ledger.system.places import is_local
from ledger.system.progress import batched

if TYPE_CHECKING:
    from ledger.memory.note_text import NoteText


def read_text(path: Path) -> "NoteText | None":
    """Return a note as it is now, or None if it is missing, unreadable or larger than a memory may be."""
    from ledger.memory.note_text import NoteText

    with suppress(OSError, ValueError, FormatError):
        if path.is_file():
            with path.open("rb") as file:
                text = open_text(file).read(MAX_CONTENT_BYTES + 1)
            return NoteText(text) if len(text) <= MAX_CONTENT_BYTES else None
    return None


class NoteFiles:
    """The files of the memories in one read. Each is read once."""

    def __init__(self, view: View) -> None:
        self._view = view
        self._texts: dict[Path, NoteText | None] = {}

    def follow(self, memory: VerifiedRecord) -> VerifiedRecord | None:
        """Return the memory without the lines that have left its file, or None if nothing of it is left."""
        place, content = read_note_place(memory.data), memory.data["content"]
        file = self.locate(memory.data) if place else None
        if not place or not file:
            return memory
        if file not in self._texts:
            self._texts[file] = read_text(file)
        if (text := self._texts[file]) is None:
            checkout = get_checkouts(self._view).find(memory.data)
            return None if checkout and _is_deleted(checkout, place.path, memory.data) else memory
        kept = text.keep_present(content[place.start :])
        if kept == content[place.start :]:
            return memory
        return (
            memory._replace(data=memory.data | {"content": content[: place.start] + kept}) if kept else None
        )

    def locate(self, memory: Json) -> Path | None:
        """Return a memory's file in its checkout. One outside git is known only where it was imported.

        Whether a line comes shows in its counts, which a team sees. So another's record gets only a note of the
        checkout's own, and no link out of it, or it could test guesses at any file.
        """
        place = read_note_place(memory)
        if place is None:
            return None
        is_from_here = memory["log"] == self._view.personal.state.current
        if not is_inner_path(place.path):
            path = os.path.expanduser(place.path)
            is_followed = is_from_here and is_instruction_file(path) and is_local(path, str(Path.home()))
            return Path(path) if is_followed else None
        checkout = get_checkouts(self._view).find(memory)
        is_imported_here = is_from_here and memory["source"]["kind"] != "relabel"
        if checkout and (is_imported_here or _is_shared_note(checkout, place.path)):
            return Path(checkout.root, place.path)
        return None


def _is_shared_note(checkout: Checkout, path: str) -> bool:
    """Return whether a path is a note's, and if it is a link, whether that names a note of the checkout."""
    if not _is_note(path) or checkout.has_link(posixpath.dirname(path)):
        return False
    if not checkout.has_link(path):
        return True
    with suppress(OSError):
        target = posixpath.normpath(
            posixpath.join(posixpath.dirname(path), os.readlink(f"{checkout.root}/{path}"))
        )
        return is_inner_path(target) and _is_note(target) and not checkout.has_link(target)
    return False


def _is_note(path: str) -> bool:
    return path.lower().endswith(MARKDOWN) or is_instruction_file(path)


def _is_deleted(checkout: Checkout, path: str, memory: Json) -> bool:
    """Another worktree may lack a file that git ignores, or may be sparse, so there a commit must have removed it."""
    from ledger.system.removals import UnknownError

    file = Path(checkout.root, path)
    if not (is_inner_path(path) and is_instruction_file(path)) or os.path.lexists(file):
        return False
    if path_key(file) == memory["source"].get("file"):
        return True
    try:
        return bool(checkout.history.find_removal(path, None, time_ms(memory["createdAt"]) // 1000))
    except UnknownError:
        return False


def count_outdated(view: View) -> dict[str, int]:
    """Return each file at hand that has lost lines since its import, with the number of memories that have them."""
    files, space, counts = NoteFiles(view), view.personal, Counter[str]()
    active = in_order(space, Filters(active_only=True), among=list_followed(space))
    for positions in batched(pos for pos, _ in active):
        for memory in space.verify(positions).values():
            if files.follow(memory) is not memory:
                counts[str(files.locate(memory.data))] += 1
    return dict(sorted(counts.items()))
