"""A memory's optional members. To add one, add a row to `OPTIONAL`: the library, the tools, the command line,
screening, entries, replacements, sharing, export and import all follow that table.

A record is valid whatever these members hold, so a malformed one is ignored on reading.
"""

import math
import re
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from ledger.proof.keyed import KEYED_MEMBERS
from ledger.proof.record import HEX_HASH, MAX_LABEL_CHARS, Json, matches
from ledger.proof.times import is_time, time_ms

VIAS = ("agent", "person", "import", "capture")
SESSION = re.compile(r"[\w.:-]{1,64}", re.ASCII)
MAX_PATTERNS = 32
MAX_CUES = 5
MAX_CITED = 32
_COMMIT = re.compile(r"[0-9a-f]{40}(?:[0-9a-f]{24})?")
_OUTER_PATH = re.compile(r"^(?:[/~]|[A-Za-z]:)|(?:^|/)\.{0,2}(?:/|$)|[\\\x00-\x1f]")


class Member(NamedTuple):
    name: str
    kind: Literal["label", "labels", "path", "flag", "time"]
    """A label is a short text, a path is a text of any length, and a flag is `true` or absent."""
    help: str = ""
    """If a caller may give it, the words that describe it to them."""
    option: str = ""
    """Its option on the command line, if that is not `--` and its name."""
    most: int = 0
    """How many `labels` it may hold."""
    is_screened: bool = False
    """It is free text, in which a secret is refused or masked."""
    is_shown: bool = True
    is_listed: bool = True
    """A list's entries show it too, and not only `get_memory`."""
    is_shared: bool = True
    """A copy that is shared with a team has it too."""
    follows_project: bool = False
    """It qualifies the project, so a replacement inherits it only together with that."""

    def read(self, memory: Json) -> Any:
        """Return the member's value, or None if it is absent, empty or malformed."""
        value = memory.get(self.name)
        if self.kind == "flag":
            return True if value is True else None
        if self.kind == "time":
            return value if is_time(value) else None
        if self.kind == "labels":
            given = value[: self.most] if type(value) is list else []
            return [each for each in given if type(each) is str and 0 < len(each) <= MAX_LABEL_CHARS] or None
        return value if type(value) is str and value else None


WHEN = Member(
    "when",
    "labels",
    'Globs of commands or paths that it applies to, like "git push*"',
    most=MAX_PATTERNS,
    is_screened=True,
)
CUES = Member(
    "cues",
    "labels",
    "Up to five short questions, symptoms or tasks for which it will be needed",
    option="--cue",
    most=MAX_CUES,
    is_screened=True,
    is_listed=False,
)
"""They are searched, and cost a reader no tokens."""
EXPIRES = Member("expires", "time", "When it leaves recall: a date, or a span like 7d")
"""The last moment at which it is in recall."""
FOLDER = Member("folder", "path", follows_project=True)
"""With a project, the folder from its root. With none, the folder in and below which it comes unasked."""
BRANCH = Member("branch", "label", is_screened=True, is_shown=False)
CITES = Member("cites", "labels", most=MAX_CITED, is_screened=True, is_shown=False)
"""The paths in its text that existed when it was saved, from the root."""
WHEN_CITES = CITES._replace(name="whenCites")
"""Likewise, those in its `when` patterns."""
CITED_FOLDERS = CITES._replace(name="citedFolders")
"""Which of both were folders with files that git tracked."""
COMMIT = Member("citedIn", "label", is_shown=False)
"""The commit that was checked out then."""

OPTIONAL = [
    WHEN,
    CUES,
    EXPIRES,
    Member("private", "flag", "Keep it from the team"),
    FOLDER,
    BRANCH,
    CITES,
    WHEN_CITES,
    CITED_FOLDERS,
    COMMIT,
    Member("pastTurn", "flag"),
    # For an agent's rule for everywhere, the place where it stops calls. "*", for none, if it is for another project.
    Member("savedIn", "path", is_shown=False, is_shared=False, follows_project=True),
]

_FIXED = (
    "id", "createdAt", "content", "tags", "type", "category", "project", "client", "details", "source", "via",
    "session", *KEYED_MEMBERS,
)  # fmt: skip


def list_own_members() -> list[str]:
    """Return the names of a memory's own data, as opposed to the members that link it into a log."""
    return [*_FIXED, *(member.name for member in OPTIONAL)]


def list_free_text() -> list[str]:
    """Return the names of the members that are screened, starting with `content` and `tags`."""
    screened = (member.name for member in OPTIONAL if member.is_screened)
    return ["content", "tags", "category", "project", "client", "details", "key", "value", *screened]


def list_given() -> list[Member]:
    """Return the optional members that a caller may give."""
    return [member for member in OPTIONAL if member.help]


def read_optional(memory: Json) -> Json:
    """Return the optional members that the memory has."""
    found = ((member.name, member.read(memory)) for member in OPTIONAL if member.name in memory)
    return {name: value for name, value in found if value is not None}


def read_via(memory: Json) -> str | None:
    return memory["via"] if memory.get("via") in VIAS else None


def read_session(record: Json) -> str | None:
    return record["session"] if matches(SESSION, record.get("session")) else None


def read_when(memory: Json) -> list[str]:
    return WHEN.read(memory) or []


def read_cues(memory: Json) -> list[str]:
    return CUES.read(memory) or []


def read_expiry(memory: Json) -> float:
    """Return the last millisecond at which a memory holds. That is infinity if it does not expire."""
    expires = EXPIRES.read(memory)
    return time_ms(expires) if expires else math.inf


def is_expired(memory: Json, now: int) -> bool:
    return read_expiry(memory) < now


def is_private(memory: Json) -> bool:
    return memory.get("private") is True


def is_past_turn(memory: Json) -> bool:
    """Return whether it tells a turn of a past session, captured or imported, and is no saved fact."""
    return memory.get("pastTurn") is True or memory.get("via") == "capture"


def read_folder(memory: Json) -> str | None:
    return None if memory.get("project") else FOLDER.read(memory)


def read_subfolder(memory: Json) -> str | None:
    folder = FOLDER.read(memory) if "folder" in memory and memory.get("project") else None
    return folder if folder and is_inner_path(folder) else None


def list_cited(memory: Json, members: tuple[Member, ...] = (CITES, WHEN_CITES)) -> list[str]:
    paths: list[str] = []
    for member in members:
        if member.name in memory:
            paths += filter(is_inner_path, member.read(memory) or ())
    return list(dict.fromkeys(paths)) if paths else paths


def read_cited_commit(memory: Json) -> str | None:
    return memory[COMMIT.name] if matches(_COMMIT, memory.get(COMMIT.name)) else None


@lru_cache(maxsize=1024)
def is_inner_path(path: str) -> bool:
    """Return whether a path leads down from a root, in the one form that is recorded: `a/b`."""
    return len(path) <= MAX_LABEL_CHARS and not _OUTER_PATH.search(path)


class NotePlace(NamedTuple):
    path: str
    """From its project's root, or else like a `folder` with no project."""
    start: int
    """How many of the text's characters are headings that were put before it."""


def read_note_place(memory: Json) -> NotePlace | None:
    """Return where an imported text stands, if its file is followed."""
    source = memory.get("source", {})
    path, start = source.get("path"), source.get("start")
    is_valid = type(path) is str and path and type(start) is int and 0 <= start < len(memory["content"])
    return NotePlace(path, start) if is_valid else None


def read_first_leaf(memory: Json) -> bytes | None:
    """Return the leaf hash of the version that first had this text, if only the labels changed since."""
    source = memory.get("source", {})
    is_relabelled = source.get("kind") == "relabel" and matches(HEX_HASH, source.get("first"))
    return bytes.fromhex(source["first"]) if is_relabelled else None
