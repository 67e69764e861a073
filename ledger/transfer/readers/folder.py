"""Several notes at once: those in a folder, such as `.cursor/rules` or a vault, and those that a note includes."""

import os
from collections.abc import Collection, Generator, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from ledger.errors import InputError, StorageError
from ledger.proof.errors import FormatError
from ledger.proof.text import printable, quoted
from ledger.system.git import detect_project
from ledger.system.note_files import path_key
from ledger.system.progress import Progress
from ledger.transfer.readers.detect import open_file, read_start, refuse_key
from ledger.transfer.readers.drafts import Draft, FileWarning, Include, Item, LeftOut, NoteFile, Skipped
from ledger.transfer.readers.listing import is_note, list_notes
from ledger.transfer.readers.markdown import add_tags
from ledger.transfer.readers.notes import read_note
from ledger.transfer.readers.text import Text

_MAX_NAMED = 10


def read_folder(folder: Path, progress: Progress) -> Generator[Item, None, None]:
    """Yield the items of each note. One that cannot be read is left out, and named."""
    notes, skipped = list_notes(folder)
    stems = {path.stem.casefold() for path in notes}
    for number, path in enumerate(notes):
        progress("Importing", number, len(notes))
        name = _name(path, folder)
        try:
            items = _read(path, name, stems, folder)
        except (InputError, FormatError, StorageError) as error:
            items = [LeftOut(name, str(error), path_key(path))]
        for item in items:
            if isinstance(item, Draft) and item.id is None:
                item.tags = add_tags(item.tags, [printable(path.stem)])
            yield item
    yield from (Skipped(kind, _name(path, folder)) for kind, path in skipped)


def follow_includes(items: Iterable[Item]) -> Iterator[Item]:
    """Yield the items, and then those of each note that they include, once. Name the includes that are not followed.

    A cloned repository must not bring in a private file, so an include stays within its repository.
    """
    waiting: list[tuple[NoteFile, Include]] = []
    seen: set[str] = set()
    unread = []

    def take_includes(items: Iterable[Item]) -> Iterator[Item]:
        note = NoteFile(Path())
        for item in items:
            if isinstance(item, NoteFile):
                note = item
                seen.add(path_key(note.path))
            if isinstance(item, Include):
                waiting.append((note, item))
            else:
                yield item

    yield from take_includes(items)
    for note, include in waiting:  # which grows meanwhile
        if path_key(include.path) in seen:
            continue
        seen.add(path_key(include.path))
        try:
            included = _read_included(note, include)
        except (InputError, FormatError, StorageError) as error:
            unread.append(f"{quoted('@' + include.name, 200)} ({include.where}) was not followed. {error}")
        else:
            yield from take_includes(included)
    yield from map(FileWarning, unread[:_MAX_NAMED])
    if len(unread) > _MAX_NAMED:
        yield FileWarning(f"Other includes that were not followed: {len(unread) - _MAX_NAMED:,}.")


def _read_included(note: NoteFile, include: Include) -> list[Item]:
    project, path = detect_project(note.path.parent), Path(os.path.realpath(include.path))
    if not os.path.isfile(path):
        raise InputError("There is no such file.")
    if not (project and path.is_relative_to(project.root)):
        raise InputError("It is not in the same repository. To have it too, import it.")
    if not is_note(path) or ".git" in path.relative_to(project.root).parts:
        raise InputError("It is not a Markdown or text file.")
    items = _read(path, _name(path, Path(project.root)), (), None, is_included=True)
    first = note.included_by or note.path
    return [NoteFile(path, first) if isinstance(item, NoteFile) else item for item in items]


def _read(
    path: Path, name: str, stems: Collection[str], folder: Path | None, *, is_included: bool = False
) -> list[Item]:
    """Return a note's items, each of which says that it is from the note with this name."""
    source = {"kind": "markdown", "file": path_key(path)}
    if folder:
        source["folder"] = path_key(folder)
    items: list[Item] = []
    with open_file(path) as file:
        refuse_key(read_start(file))
        for item in read_note(Text(file), path, source, stems, folder, is_included=is_included):
            if isinstance(item, Draft | Skipped | Include):
                item = replace(item, where=f"{name}, {item.where}")
            items.append(FileWarning(f"{name}: {item.text}") if isinstance(item, FileWarning) else item)
    return items


def _name(path: Path, folder: Path) -> str:
    return printable(path.relative_to(folder).as_posix()).replace("\n", " ")
