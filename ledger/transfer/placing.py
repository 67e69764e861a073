"""Say where a note's memories belong: the project, the folder, the paths that they cite, and the file to follow."""

import os
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path

from ledger.errors import run
from ledger.memory.following import read_text
from ledger.memory.note_text import NoteText
from ledger.memory.origin import add_origin
from ledger.memory.projects import interpret
from ledger.memory.screening import find_secrets
from ledger.memory.store import Store
from ledger.proof.members import BRANCH, FOLDER, is_inner_path, read_folder
from ledger.proof.record import Json
from ledger.proof.text import quoted
from ledger.search.queries import find_from_note, find_imported
from ledger.store.index.projects import project_keys
from ledger.system.git import Project, Workplace, detect_project, name_folder
from ledger.system.note_files import find_instructions, is_instruction_file, path_key
from ledger.transfer.projects import Projects
from ledger.transfer.readers.drafts import Draft, FileWarning, Item, NoteFile
from ledger.transfer.update import Update


def recognize_notes(store: Store, items: Iterable[Item], tracker: Update) -> Iterator[Item]:
    """Let a note be the file that it was in another worktree, or before its repository moved, for `tracker`."""
    earlier: Json = {}
    for item in items:
        if isinstance(item, NoteFile):
            earlier = find_earlier_source(store, item.path)
            tracker.add_keys(earlier)
        elif isinstance(item, Draft) and earlier and item.source:
            item.source = item.source | {"file": earlier["file"]}
        yield item


def find_earlier_source(store: Store, note: Path) -> Json:
    """Return the `source` of a memory from this path in this note's repository, or nothing."""
    repository, path = _locate(note)
    if not repository:
        return {}
    with store.index.read() as snapshot:
        keys = project_keys([snapshot], interpret(repository, repository))
        for memory in snapshot.verify(find_from_note(snapshot, path, keys)).values():
            source: Json = memory.data["source"]
            if type(source.get("file")) is str:
                return source
    return {}


def place_notes(items: Iterable[Item], store: Store, *, in_own_folder: bool = False) -> Iterator[Item]:
    """Give each memory its note's project, unless one was named. `source.scope` tells a later update which it was.

    With `in_own_folder`, an instruction file outside git is for its folder, and it stays so in later imports.
    """
    projects = Projects()
    note = None
    for item in items:
        if isinstance(item, NoteFile):
            note = _Note(item, projects, store, in_own_folder)
        elif (
            isinstance(item, Draft) and note and item.id is None
        ):  # one with an id is an export's, and stays so
            note.place(item)
        yield item
    for name in projects.unknown:
        yield FileWarning(
            f"The folder that Claude Code kept these notes for was not found, so their project is {quoted(name, 300)}. "
            "To use them in another, " + run("project", "merge", name, "PROJECT") + "."
        )


class _Note:
    def __init__(self, file: NoteFile, projects: Projects, store: Store, in_own_folder: bool) -> None:
        self._path, self._projects, self._store = Path(os.path.abspath(file.path)), projects, store
        self._in_own_folder = in_own_folder
        self._repository, self._inner_path = _locate(file.path)
        is_own = is_instruction_file(self._inner_path) or not file.included_by
        self._subfolder = _name_subfolder(
            self._inner_path if is_own else _locate(file.included_by or file.path)[1]
        )

    def place(self, draft: Draft) -> None:
        source = {**(draft.source or {}), "scope": "found" if draft.project is None else "given"}
        if draft.project is None:
            draft.project, draft.folder = self._workplace.project or "", self._workplace.folder
        is_in_repository = self._repository and isinstance(
            interpret(str(draft.project), self._repository), Project
        )
        if is_in_repository:
            draft.folder = self._subfolder
        if checkout := self._repository if is_in_repository else draft.project:
            draft.others = (draft.others or {}) | _find_cited(draft, checkout)
        path = self._inner_path if is_in_repository else self._outer_path
        if path and (start := self._find_own_text(draft)) is not None:
            source |= {"path": path, "start": start}
        draft.source = source

    @cached_property
    def _workplace(self) -> Workplace:
        found = self._projects.find(self._path)
        if any(found) or not (self._in_own_folder or self._was_in_own_folder()):
            return found
        return self._projects.find_own_folder(self._path)

    def _was_in_own_folder(self) -> bool:
        if not is_instruction_file(self._path):
            return False
        with self._store.index.read() as snapshot:
            positions = sorted(find_imported(snapshot, map(path_key, (self._path, *self._path.parents))))
            sources = (
                memory.data for memory in snapshot.verify(positions).values() if read_folder(memory.data)
            )
            return any(memory["source"].get("file") == path_key(self._path) for memory in sources)

    @cached_property
    def _outer_path(self) -> str | None:
        """Outside its project's repository, only an instruction file is followed."""
        path = name_folder(self._path.parent.resolve() / self._path.name)
        return path if path and is_instruction_file(path) and not find_secrets(path) else None

    @cached_property
    def _text(self) -> NoteText | None:
        return None if find_secrets(self._inner_path) else read_text(self._path)

    def _find_own_text(self, draft: Draft) -> int | None:
        """Return where the text starts after its headings, provided that the file is seen to have it now."""
        own = draft.bare
        if not (own and draft.content.endswith(own) and self._text and self._text.keep_present(own) == own):
            return None
        headings = draft.content.removesuffix(own)
        return None if find_secrets(headings) else len(headings)  # to redact them would shift the rest


def _locate(note: Path) -> tuple[Project | None, str]:
    """Return the repository that a note lies in, and its path from the root."""
    repository = detect_project(Path(os.path.abspath(note)).parent)
    path = f"{repository.subfolder}/{note.name}".lstrip("/") if repository else ""
    is_plain = is_inner_path(path) and path.isprintable()
    return (repository, path) if is_plain else (None, "")


def _name_subfolder(path: str) -> str | None:
    """Return the folder that an instruction file is for. Any other note is for its whole repository."""
    parts = path.split("/")
    found = find_instructions(parts)
    return "/".join(parts[: found.start]) or None if found else None


def _find_cited(draft: Draft, checkout: str) -> Json:
    given = {"content": draft.content, "when": list(draft.when), "project": str(checkout)}
    origin = add_origin(given, checkout)
    return {name: value for name, value in origin.items() if name not in (*given, BRANCH.name, FOLDER.name)}
