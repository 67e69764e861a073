"""A folder of notes: Claude Code's memory folder, `.cursor/rules`, a Cline memory bank, an Obsidian vault."""

import os
from collections.abc import Generator, Iterator
from dataclasses import replace
from pathlib import Path

from ledger.errors import InputError, StorageError
from ledger.proof.errors import FormatError
from ledger.proof.text import printable
from ledger.system.progress import Progress
from ledger.transfer.readers.detect import open_file, read_start, refuse_key
from ledger.transfer.readers.drafts import Draft, FileWarning, Item, LeftOut, Skipped, path_key
from ledger.transfer.readers.markdown import add_tags
from ledger.transfer.readers.notes import NOTES, read_note
from ledger.transfer.readers.text import Text

_NOT_NOTES = ("node_modules", "__pycache__", "__MACOSX")


def list_notes(folder: Path) -> tuple[list[Path], list[Path]]:
    """Return the notes in a folder and below it, and its other files. Hidden ones are in neither."""

    def fail(error: OSError) -> None:
        cause = f"Nothing was imported, since {error.filename} cannot be listed: {error.strerror}."
        raise StorageError(f"{cause} Check its permissions.")

    notes, others = list[Path](), list[Path]()
    for parent, folders, names in os.walk(folder, onerror=fail):
        folders[:] = sorted(name for name in folders if name[0] != "." and name not in _NOT_NOTES)
        for path in (Path(parent, name) for name in sorted(names) if name[0] != "."):
            # A link in a cloned repository could otherwise bring in any private file.
            is_note = all(each.suffix.lower() in NOTES for each in (path, Path(os.path.realpath(path))))
            (notes if is_note and not path.name.endswith(".excalidraw.md") else others).append(path)
    return notes, others


def read_folder(folder: Path, progress: Progress) -> Generator[Item, None, None]:
    """Yield the items of each note. One that cannot be read is left out, and named."""
    notes, others = list_notes(folder)
    stems = {path.stem.casefold() for path in notes}
    for number, path in enumerate(notes):
        progress("Importing", number, len(notes))
        name = _name(path, folder)
        try:
            items = list(_read(path, folder, stems))
        except (InputError, FormatError, StorageError) as error:
            items = [LeftOut(name, str(error), path_key(path))]
        for item in items:
            if isinstance(item, Draft | Skipped):
                item = replace(item, where=f"{name}, {item.where}")
            if isinstance(item, Draft) and item.id is None:
                item.tags = add_tags(item.tags, [printable(path.stem)])
            yield FileWarning(f"{name}: {item.text}") if isinstance(item, FileWarning) else item
    yield from (Skipped("Files other than notes", _name(path, folder)) for path in others)


def _read(path: Path, folder: Path, stems: set[str]) -> Iterator[Item]:
    with open_file(path) as file:
        refuse_key(read_start(file))
        source = {"kind": "markdown", "file": path_key(path), "folder": path_key(folder)}
        yield from read_note(Text(file), path, source, stems, folder)


def _name(path: Path, folder: Path) -> str:
    return printable(path.relative_to(folder).as_posix()).replace("\n", " ")
