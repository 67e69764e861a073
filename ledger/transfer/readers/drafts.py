"""What a reader yields: memories and links that are not yet records, and warnings about the file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from ledger.memory.validation import parse_duration


@dataclass(slots=True)  # one is made for every row, and a frozen one takes five times as long
class Draft:
    """A memory to copy. Without an `id` or a `created_at`, it gets them when it is written."""

    where: str  # its location in the file, for messages: "line 7"
    content: str
    tags: tuple[str, ...] = ()
    id: str | None = None
    created_at: str | None = None
    type: str | None = None
    category: str | None = None
    project: str | None = None  # "" is everywhere; None is too, but then any project's copy is a duplicate
    client: str | None = None
    details: dict[str, Any] | None = None
    source: dict[str, Any] | None = None  # the record's `source`, without `at`
    archived: bool = False
    key: str | None = None  # what links call it; set it only where a link may follow
    when: tuple[str, ...] = ()
    private: bool = False
    bare: str | None = None  # the content without the headings that were put before it
    folder: str | None = None  # the folder that it belongs to, from the root if it has a project
    others: dict[str, Any] | None = None  # its other optional members, by name
    keyed: dict[str, Any] | None = None  # if it is a version of a keyed value, its members
    keeps_hash: bool = False  # it is from a chain or a bundle, whose hash of the text should still hold
    place: tuple[str, ...] = ()  # a note's subfolders and name, with which its headings start
    whole_place: tuple[str, ...] = ()  # the same, from the root of the file system
    titles: tuple[str, ...] = ()  # the rest of its headings

    @property
    def file(self) -> str | None:
        """The `path_key` of the file that it is from."""
        return self.source.get("file") if self.source else None

    @property
    def has_span(self) -> bool:
        """Whether its expiry counts from the import, so that each import would give it another."""
        return parse_duration((self.others or {}).get("expires") or "") is not None

    @property
    def is_placed(self) -> bool:
        """Whether nobody named its project, which is therefore that of its note's place."""
        return self.source is not None and self.source.get("scope") == "found"


@dataclass(frozen=True, slots=True)
class Link:
    """A relation between two drafts that came before it, named by their keys."""

    where: str
    from_key: str
    to_key: str
    relation: str


@dataclass(frozen=True, slots=True)
class LeftOut:
    """An entry that cannot be imported, though the rest of the file can."""

    where: str
    reason: str
    file: str = ""  # in a folder, the `path_key` of the note


@dataclass(frozen=True, slots=True)
class Skipped:
    """A part of the file that is no memory. These are counted by `what`, a plural noun."""

    what: str
    where: str


@dataclass(frozen=True, slots=True)
class NoteFile:
    """The start of a note. The drafts that follow are from it."""

    path: Path
    included_by: Path | None = None
    """The note whose includes led to it."""


@dataclass(frozen=True, slots=True)
class Include:
    """A note's `@name` of another file."""

    where: str
    name: str
    path: Path


@dataclass(frozen=True, slots=True)
class FileWarning:
    """Something that the person should know about the file as a whole."""

    text: str


Item = Draft | Link | LeftOut | Skipped | NoteFile | Include | FileWarning


class Labels(NamedTuple):
    """`tags` are added to each memory's own. `type` and `project` replace the file's."""

    tags: tuple[str, ...] = ()
    type: str | None = None
    project: str | None = None
    in_own_folder: bool = False
