"""What earlier rounds learnt of the files in the shared place, so that none is fetched twice.

The notes are in the key directory, since they say which files were verified. Losing them costs only time.
"""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from ledger.replication.forks import find_conflict
from ledger.store.health import verify_checkpoint
from ledger.store.snapshot import Snapshot
from ledger.store.store import Store
from ledger.sync.remotes.base import Remote
from ledger.sync.remotes.names import Listing, RemoteFile
from ledger.system.files import write_atomically
from ledger.system.progress import Progress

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


@dataclass
class Round:
    store: Store
    remote: Remote
    contents: Listing
    cache: SyncCache
    progress: Progress
    received: int = 0
    sent: int = 0
    files_read: int = 0
    files_written: int = 0
    files_removed: int = 0
    waiting: set[str] = field(default_factory=set)
    problems: list[str] = field(default_factory=list)
    """These make the round a failure. A warning does not."""
    warnings: list[str] = field(default_factory=list)

    def publishes(self, origin: str) -> bool:
        """Whether this store keeps the log's folder whole: its own log, or one that it has recovered from."""
        return origin in self.cache.logs or self.store.keys.can_sign(origin)

    def abandoned(self, snapshot: Snapshot, origin: str) -> list[RemoteFile]:
        """A cloned machine's files of the branch that it gave up in `recover`."""
        log = snapshot.log_named(origin)
        if log is None or origin not in self.cache.logs or self.store.keys.can_sign(origin):
            return []
        return [
            file
            for file in self.contents.files[origin]
            if (head := verify_checkpoint(self.cache.written.get(file.path, ""), log.signer.key))
            and (head.size > log.head.size or find_conflict(snapshot, head))
        ]


def erased_indexes(snapshot: Snapshot, origin: str) -> set[int]:
    return {erasure.position for erasure in snapshot.erased.values() if erasure.log == origin}
