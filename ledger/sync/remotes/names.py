"""File names on a remote: `<log's 32 hex>/<from>-<size>-<first 16 hex of the manifest digest>.json`."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

LOG_FOLDER = re.compile(r"(?<![0-9a-f])[0-9a-f]{32}(?![0-9a-f])")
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
    def original(self) -> str:
        """The path of the file that this one is, or is named after."""
        found = _RANGE.search(self.path.rpartition("/")[2])
        assert found
        return f"{self.origin.partition('/')[2]}/{found[0]}.json"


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


def path_of(origin: str, start: int, size: int, digest: str) -> str:
    return f"{origin.partition('/')[2]}/{start}-{size}-{digest[:16]}.json"


def parse_listing(listing: Mapping[str, str]) -> Listing:
    parsed, strays = Listing(), set()
    for path, stamp in listing.items():
        folder, slash, name = path.partition("/")
        in_log = LOG_FOLDER.fullmatch(folder)
        if stamp and (file := _parse_path(path, stamp)):
            if path == file.original:
                parsed.files[file.origin].append(file)
                continue
            is_conflict_copy = "/" not in name and not folder.startswith(".")
            (parsed.copies if is_conflict_copy else parsed.backups)[file.origin].append(file)
        if not (name if in_log else folder).startswith("."):
            strays.add(path if in_log or not stamp else folder + slash)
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
