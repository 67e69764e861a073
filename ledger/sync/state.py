"""What earlier rounds learnt of the files in the shared place, so that none is fetched twice.

The notes are in the key directory, since they say which files were verified. Losing them costs only time.
"""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from ledger.sync.remotes.names import RemoteFile
from ledger.system.files import write_atomically

FORK = "fork"


@dataclass(frozen=True)
class FileInfo:
    """Holds for as long as the file keeps its stamp."""

    stamp: str
    key: str = ""
    """Set if this is all that was looked at: the key of a log that is not trusted."""
    exporter: str = ""
    lacks: list[int] | None = None
    """The indexes of which it has only the leaf hash. None unless the whole file was verified."""
    fault: str = ""
    """Why it is of no use: `FORK`, or a sentence."""


@dataclass
class SyncCache:
    location: str
    seen: dict[str, FileInfo] = field(default_factory=dict)
    written: dict[str, str] = field(default_factory=dict)
    """The checkpoint of each file that this store wrote, by path."""
    logs: list[str] = field(default_factory=list)
    """The logs that this store has written. After a cloning, the key directory no longer says."""
    erased: int = 0
    """How many leaves were erased when the last round ended."""

    def of(self, file: RemoteFile) -> FileInfo | None:
        seen = self.seen.get(file.path)
        return seen if seen and seen.stamp == file.stamp else None

    def keep_only(self, paths: set[str]) -> None:
        self.seen = {path: seen for path, seen in self.seen.items() if path in paths}
        self.written = {path: note for path, note in self.written.items() if path in paths}

    def save(self, path: Path) -> None:
        content = json.dumps(asdict(self)).encode()
        if not path.exists() or path.read_bytes() != content:
            write_atomically(path, content)


def load_cache(path: Path, location: str) -> SyncCache:
    try:
        members = json.loads(path.read_bytes())
        seen = {name: FileInfo(**each) for name, each in members.pop("seen").items()}
        cache = SyncCache(**members, seen=seen)
    except (FileNotFoundError, ValueError, TypeError, KeyError, AttributeError):
        return SyncCache(location)
    return cache if cache.location == location else SyncCache(location, logs=cache.logs)
