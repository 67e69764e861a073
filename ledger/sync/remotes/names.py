"""File names on a remote: `<log's 32 hex>/<from>-<size>-<first 16 hex of the manifest digest>.json.age`.

Beside those lie rosters, requests and notices. The plain files of releases 1 and 2 have no `.age`.
The names show how many logs, records and members there are, and nothing else.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

LOG_FOLDER = re.compile(r"(?<![0-9a-f])[0-9a-f]{32}(?![0-9a-f])")
ROSTERS, REQUESTS, NOTICES = "roster", "join", "removed"
MEMBERSHIP_FOLDERS = (ROSTERS, REQUESTS, NOTICES)
_ROSTER = re.compile(rf"{ROSTERS}/(0|[1-9][0-9]{{0,8}})-[0-9a-f]{{16}}\.age")
_REQUEST = re.compile(rf"{REQUESTS}/[0-9a-f]{{32}}\.age")
_NOTICE = re.compile(rf"{NOTICES}/[0-9a-f]{{32}}\.age")
_RANGE = re.compile(r"(?<![0-9])(0|[1-9][0-9]{0,12})-(0|[1-9][0-9]{0,12})-[0-9a-f]{16}")


class RemoteFile(NamedTuple):
    """A file whose name claims the leaves of a log from `start` up to `size`."""

    path: str
    stamp: str
    origin: str
    start: int
    size: int

    def spans(self, index: int) -> bool:
        return self.start <= index < self.size

    @property
    def length(self) -> int:
        """In bytes."""
        return int(self.stamp.partition(" ")[0])

    @property
    def is_encrypted(self) -> bool:
        return ".age" in self.path.rpartition("/")[2]

    @property
    def original(self) -> str:
        """The path of the file that this one is, or is named after."""
        found = _RANGE.search(self.path.rpartition("/")[2])
        assert found
        suffix = ".json.age" if self.is_encrypted else ".json"
        return f"{self.origin.partition('/')[2]}/{found[0]}{suffix}"


@dataclass
class Listing:
    files: defaultdict[str, list[RemoteFile]] = field(default_factory=lambda: defaultdict(list))
    """By origin, in order of `start`."""
    copies: defaultdict[str, list[RemoteFile]] = field(default_factory=lambda: defaultdict(list))
    """Conflict copies of a file or its folder, and unfinished transfers. They are never read, but hold its text."""
    backups: defaultdict[str, list[RemoteFile]] = field(default_factory=lambda: defaultdict(list))
    """Copies that lie deeper or in a hidden folder. Someone may keep them on purpose, so they are never removed."""
    strays: list[str] = field(default_factory=list)
    """Every other file, including the copies. Hidden names, such as `.git`, belong to other tools."""
    plain: list[RemoteFile] = field(default_factory=list)
    """The plain files, and every copy of one. Sync never reads them."""
    rosters: dict[str, str] = field(default_factory=dict)
    requests: dict[str, str] = field(default_factory=dict)
    notices: dict[str, str] = field(default_factory=dict)
    """These three hold stamps, by path."""

    @property
    def holds_space(self) -> bool:
        return bool(self.rosters) or any(self.files.values()) or any(self.copies.values())


def find_gaps(files: Iterable[RemoteFile], start: int, stop: int) -> list[tuple[int, int]]:
    """Return the parts of a range of indexes that no file covers."""
    gaps = []
    for file in sorted(files, key=lambda file: file.start):
        if file.start >= stop:
            break
        if file.start > start:
            gaps.append((start, file.start))
        start = max(start, file.size)
    if start < stop:
        gaps.append((start, stop))
    return gaps


def path_of(origin: str, start: int, size: int, digest: str) -> str:
    return f"{origin.partition('/')[2]}/{start}-{size}-{digest[:16]}.json.age"


def roster_path(seq: int, digest: str) -> str:
    return f"{ROSTERS}/{seq}-{digest[:16]}.age"


def seq_of(roster_path: str) -> int:
    return int(roster_path.removeprefix(f"{ROSTERS}/").partition("-")[0])


def parse_listing(listing: Mapping[str, str]) -> Listing:
    parsed, strays = Listing(), set()
    for path, stamp in listing.items():
        file = parse_path(path, stamp) if stamp else None
        if stamp and _ROSTER.fullmatch(path):
            parsed.rosters[path] = stamp
        elif stamp and _REQUEST.fullmatch(path):
            parsed.requests[path] = stamp
        elif stamp and _NOTICE.fullmatch(path):
            parsed.notices[path] = stamp
        elif file and not file.is_encrypted:
            parsed.plain.append(file)
        elif file and path == file.original:
            parsed.files[file.origin].append(file)
        else:
            if file:
                is_conflict_copy = path.count("/") == 1 and not path.startswith(".")
                (parsed.copies if is_conflict_copy else parsed.backups)[file.origin].append(file)
            if stray := _name_stray(path, stamp):
                strays.add(stray)
    for files in parsed.files.values():
        files.sort(key=lambda file: (file.start, file.size, file.path))
    parsed.strays = sorted(strays)
    return parsed


def _name_stray(path: str, stamp: str) -> str | None:
    """Return a stray file's name, or that of the foreign folder that it lies in. A hidden one has none."""
    folder, slash, name = path.partition("/")
    if LOG_FOLDER.fullmatch(folder) or (slash and folder in MEMBERSHIP_FOLDERS):
        return None if name.startswith(".") else path
    if folder.startswith("."):
        return None
    return folder + slash if stamp else path


def parse_path(path: str, stamp: str) -> RemoteFile | None:
    """Return the file if its name has a range, and a folder above it is named after a log."""
    folders, _, name = path.rpartition("/")
    logs, found = LOG_FOLDER.findall(folders), _RANGE.search(name)
    if not (logs and found) or int(found[1]) > int(found[2]):
        return None
    return RemoteFile(path, stamp, f"memseal/{logs[-1]}", int(found[1]), int(found[2]))
