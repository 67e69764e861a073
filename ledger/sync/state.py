"""The state of a sync round, and the cache of remote files that saves fetching any of them twice.

The cache is in the key directory, since it says which files were verified. Losing it costs only time.
"""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal

from ledger.format.text import quoted
from ledger.index.store import Store
from ledger.membership.messages import origin_of
from ledger.membership.roster import Roster
from ledger.recovery.recover import ADOPTED
from ledger.replication.forks import find_conflict
from ledger.store.health import verify_checkpoint
from ledger.store.snapshot import Snapshot
from ledger.sync.remotes.base import Remote
from ledger.sync.remotes.names import Listing, RemoteFile
from ledger.system.files import write_atomically
from ledger.system.progress import Progress

CACHE = "sync-notes.json"
FORK = "fork"
MAX_LISTED = 10
Stage = Literal["rosters", "pull", "end"]
"""How far an encrypted round goes. The one before a removal sends nothing that the removed could still read."""


@dataclass(frozen=True)
class FileInfo:
    """What is known about a remote file. Valid for as long as the file keeps its stamp."""

    stamp: str
    key: str = ""
    """The key of an untrusted log. If set, only the file's header was read."""
    exporter: str = ""
    lacks: list[int] | None = None
    """The indexes for which the file has only the leaf hash. None unless the whole file was verified."""
    fault: str = ""
    """Why the file is unusable: `FORK`, or a sentence."""


@dataclass
class SyncCache:
    location: str
    seen: dict[str, FileInfo] = field(default_factory=dict)
    written: dict[str, str] = field(default_factory=dict)
    """The checkpoint of each file that this store wrote, by path."""
    logs: list[str] = field(default_factory=list)
    """The logs that this store has written. The key directory forgets them when a clone recovers."""
    published: dict[str, int] = field(default_factory=dict)
    """The size at which this store last left each log's folder complete, by origin."""
    erased: int = 0
    """How many leaves were erased when the last round ended."""
    roster: str = ""
    """The name of the tip under which the files were read."""

    def get(self, file: RemoteFile) -> FileInfo | None:
        info = self.seen.get(file.path)
        return info if info and info.stamp == file.stamp else None

    def lacks(self, file: RemoteFile) -> set[int]:
        return set(info.lacks or ()) if (info := self.get(file)) else set()

    def follow(self, chain: list[str]) -> None:
        """Forget each fault once there is a new tip, whose secret may open the file, and all after a fork."""
        if self.roster != chain[-1]:
            is_extended = self.roster in chain
            self.seen = {
                path: info
                for path, info in self.seen.items()
                if path in chain or (is_extended and not info.fault)
            }
            self.roster = chain[-1]

    def keep_only(self, paths: set[str]) -> None:
        self.seen = {path: info for path, info in self.seen.items() if path in paths}
        self.written = {path: note for path, note in self.written.items() if path in paths}

    def save(self, path: Path) -> None:
        content = json.dumps(asdict(self)).encode()
        if not path.exists() or path.read_bytes() != content:
            write_atomically(path, content)


def load_cache(path: Path, location: str | None) -> SyncCache:
    """Return the cache for this location, or with None, for the last one."""
    try:
        members = json.loads(path.read_bytes())
        seen = {name: FileInfo(**each) for name, each in members.pop("seen").items()}
        cache = SyncCache(**members, seen=seen)
    except (FileNotFoundError, ValueError, TypeError, KeyError, AttributeError):
        return SyncCache(location or "")
    return (
        cache
        if location is None or cache.location == location
        else SyncCache(location, logs=cache.logs, published=cache.published)
    )


@dataclass
class Round:
    store: Store
    place: Remote
    """The location's files as they are."""
    remote: Remote
    """The logs' files as bundles."""
    listing: Listing
    cache: SyncCache
    progress: Progress
    roster: Roster | None = None
    """The tip, in an encrypted space."""
    held: bool = False
    """There may be a later roster, so nothing is sent or imported."""
    until: Stage = "end"
    has_pulled: bool = False
    received: int = 0
    sent: int = 0
    files_read: int = 0
    files_written: int = 0
    files_removed: int = 0
    waiting: set[str] = field(default_factory=set)
    changes: list[str] = field(default_factory=list)
    """What happened to the membership."""
    problems: list[str] = field(default_factory=list)
    """These make the round a failure. A warning does not."""
    warnings: list[str] = field(default_factory=list)

    def publishes(self, origin: str) -> bool:
        """Return whether this store must keep the log's folder complete.

        It must if it writes the log or once did, even under a key that is lost. A removed log is also the admin's
        task, and that of its person's machines, one of which may alone hold the records up to the limit.
        """
        state = self.store.keys.state()
        if self.is_removed(origin) and (self.is_admin or state.signers[origin].own):
            return True
        return origin in (*self.cache.logs, *state.settings.get(ADOPTED, ())) or self.store.keys.can_sign(
            origin
        )

    @property
    def is_admin(self) -> bool:
        return self.roster is not None and origin_of(self.roster["admin"]) == self.store.keys.state().current

    def is_removed(self, origin: str) -> bool:
        return self.roster is not None and origin in map(origin_of, self.roster["removed"])

    def may_export(self, key: str) -> bool:
        """Return whether a key's files of other logs are trusted. A removed one could leave records out."""
        if self.roster:
            return key in self.roster["members"]
        signer = self.store.keys.state().signers.get(origin_of(key))
        return bool(signer and not signer.dropped)

    def remove(self, path: str) -> None:
        self.remote.remove(path)
        self.files_removed += 1

    def report_cuts(self, saved: list[Path]) -> None:
        self.warnings += describe_cuts(saved)

    def abandoned(self, snapshot: Snapshot, origin: str) -> list[RemoteFile]:
        """Return the files of the branch that this machine, as a clone, gave up in `recover`."""
        log = snapshot.log_named(origin)
        if log is None or origin not in self.cache.logs or self.store.keys.can_sign(origin):
            return []
        return [
            file
            for file in self.listing.files[origin]
            if (head := verify_checkpoint(self.cache.written.get(file.path, ""), log.signer.key))
            and (head.size > log.head.size or find_conflict(snapshot, head))
        ]


def erased_indexes(snapshot: Snapshot, origin: str) -> set[int]:
    erased = {leaf: each.position for leaf, each in snapshot.erased.items() if each.log == origin}
    if (log := snapshot.log_named(origin)) and log.signer.limit:  # some may be of a branch that was discarded
        return {index for leaf, index in erased.items() if snapshot.leaf(log.start + index) in (leaf, None)}
    return set(erased.values())


def describe_cuts(saved: list[Path]) -> list[str]:
    lead = "Memories of a removed key of yours lie past its limit, and no longer count. They are saved in"
    return [f"{lead} {path}, which `memseal import` reads." for path in saved]


def name_some(paths: list[str]) -> str:
    more = f" and {len(paths) - MAX_LISTED:,} more" if len(paths) > MAX_LISTED else ""
    return ", ".join(quoted(path, 200) for path in paths[:MAX_LISTED]) + more
