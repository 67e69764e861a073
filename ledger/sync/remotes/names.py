"""File names on a remote: `<log's 32 hex>/<from>-<size>-<first 16 hex of the manifest digest>.json`.

In an encrypted space that name ends in `.json.age`, and there are rosters and requests too.
"""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

LOG_FOLDER = re.compile(r"(?<![0-9a-f])[0-9a-f]{32}(?![0-9a-f])")
ROSTERS, REQUESTS = "roster", "join"
_ROSTER = re.compile(rf"{ROSTERS}/(0|[1-9][0-9]{{0,8}})-[0-9a-f]{{16}}\.age")
_REQUEST = re.compile(rf"{REQUESTS}/[0-9a-f]{{32}}\.age")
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
    def is_encrypted(self) -> bool:
        return ".age" in self.path.rpartition("/")[2]

    @property
    def original(self) -> str:
        """The path of the file that this one is, or is named after."""
        found = _RANGE.search(self.path.rpartition("/")[2])
        assert found
        return f"{self.origin.partition('/')[2]}/{found[0]}.json" + ".age" * self.is_encrypted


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
    """In an encrypted space, the plain files and their conflict copies. They are never read."""
    rosters: dict[str, str] = field(default_factory=dict)
    requests: dict[str, str] = field(default_factory=dict)
    """Both hold stamps, by path."""


def path_of(origin: str, start: int, size: int, digest: str, encrypted: bool = False) -> str:
    return f"{origin.partition('/')[2]}/{start}-{size}-{digest[:16]}.json" + ".age" * encrypted


def roster_path(seq: int, digest: str) -> str:
    return f"{ROSTERS}/{seq}-{digest[:16]}.age"


def seq_of(roster_path: str) -> int:
    return int(roster_path.removeprefix(f"{ROSTERS}/").partition("-")[0])


def parse_listing(listing: Mapping[str, str], encrypted: bool = False) -> Listing:
    parsed, strays = Listing(), set()
    for path, stamp in listing.items():
        folder, slash, name = path.partition("/")
        in_log = LOG_FOLDER.fullmatch(folder)
        if stamp and (_ROSTER.fullmatch(path) or _REQUEST.fullmatch(path)):
            (parsed.rosters if folder == ROSTERS else parsed.requests)[path] = stamp
            continue
        if stamp and (file := _parse_path(path, stamp)):
            if path == file.original and file.is_encrypted == encrypted:
                parsed.files[file.origin].append(file)
                continue
            is_conflict_copy = "/" not in name and not folder.startswith(".")
            if encrypted and is_conflict_copy and not file.is_encrypted:
                parsed.plain.append(file)
                continue
            (parsed.copies if is_conflict_copy else parsed.backups)[file.origin].append(file)
        is_ours = in_log or (encrypted and slash and folder in (ROSTERS, REQUESTS))
        if not (name if is_ours else folder).startswith("."):
            strays.add(path if is_ours or not stamp else folder + slash)
    for files in parsed.files.values():
        files.sort(key=lambda file: (file.start, file.size, file.path))
    parsed.strays = sorted(strays)
    return parsed


def _parse_path(path: str, stamp: str) -> RemoteFile | None:
    """Return the file if its name has a range, and a folder above it is named after a log."""
    folders, _, name = path.rpartition("/")
    logs, found = LOG_FOLDER.findall(folders), _RANGE.search(name)
    if not (logs and found) or int(found[1]) > int(found[2]):
        return None
    return RemoteFile(path, stamp, f"memseal/{logs[-1]}", int(found[1]), int(found[2]))
