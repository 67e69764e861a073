"""What a reader yields: memories and links that are not yet records, and warnings about the file."""

from dataclasses import dataclass
from typing import Any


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
    project: str | None = None
    client: str | None = None
    details: dict[str, Any] | None = None
    source: dict[str, Any] | None = None  # the record's `source`, without `at`
    archived: bool = False
    key: str | None = None  # what links call it; set it only where a link may follow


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


@dataclass(frozen=True, slots=True)
class FileWarning:
    """Something that the person should know about the file as a whole."""

    text: str


Item = Draft | Link | LeftOut | FileWarning
