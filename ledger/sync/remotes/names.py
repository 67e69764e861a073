"""File names on a remote: `<log's 32 hex>/<from>-<size>-<first 16 hex of the manifest digest>.json`."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

LOG_FOLDER = re.compile(r"[0-9a-f]{32}")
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


@dataclass
class Listing:
    files: defaultdict[str, list[RemoteFile]] = field(default_factory=lambda: defaultdict(list))
    """By origin, in order of `start`."""
    copies: defaultdict[str, list[RemoteFile]] = field(default_factory=lambda: defaultdict(list))
    """Conflict copies and unfinished transfers, named after a file. They are never read, but hold its text."""
    strays: list[str] = field(default_factory=list)
    """Every other file, including the copies. Hidden names, such as `.git`, belong to other tools."""


def path_of(origin: str, start: int, size: int, digest: str) -> str:
    return f"{origin.partition('/')[2]}/{start}-{size}-{digest[:16]}.json"


def parse_listing(listing: Mapping[str, str]) -> Listing:
    parsed, strays = Listing(), set()
    for path, stamp in listing.items():
        folder, slash, name = path.partition("/")
        in_log = LOG_FOLDER.fullmatch(folder)
        found = _RANGE.search(name) if in_log and "/" not in name else None
        if found and int(found[1]) <= int(found[2]):
            file = RemoteFile(path, stamp, f"memseal/{folder}", int(found[1]), int(found[2]))
            if name == f"{found[0]}.json":
                parsed.files[file.origin].append(file)
                continue
            parsed.copies[file.origin].append(file)
        if not (name if in_log else folder).startswith("."):
            strays.add(path if in_log else folder + slash)
    for files in parsed.files.values():
        files.sort(key=lambda file: (file.start, file.size, file.path))
    parsed.strays = sorted(strays)
    return parsed
