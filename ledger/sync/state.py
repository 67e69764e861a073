"""The state of a sync round, and the cache of remote files that saves fetching any of them twice.

The cache is in the key directory, since it says which files were verified. Losing it costs only time.
"""

import io
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from ledger.memory.store import Store
from ledger.proof.record import canonical
from ledger.proof.text import quoted
from ledger.store.index.snapshot import Snapshot
from ledger.store.tree import read_nodes
from ledger.sync.membership import age
from ledger.sync.membership.messages import origin_of
from ledger.sync.membership.roster import Roster
from ledger.sync.remotes.base import Remote
from ledger.sync.remotes.names import Listing, RemoteFile
from ledger.system.files import write_atomically
from ledger.system.progress import Progress

CACHE = "sync-notes.json"
FORK = "fork"
UNREADABLE = "It is half copied, or is no bundle."  # saved in the cache and compared, so do not reword it
MAX_LISTED = 10
Stage = Literal["rosters", "pull", "end"]
"""How far a round goes. The one before a removal sends nothing that the removed could still read."""


@dataclass(frozen=True)
class FileInfo:
    """What is known about a remote file. Valid for as long as the file keeps its stamp."""

    stamp: str
    exporter: str = ""
    lacks: list[int] | None = None
    """The indexes for which the file has only the leaf hash. None unless the whole file was verified."""
    fault: str = ""
    """Why the file is unusable: `FORK`, or a sentence."""

    @property
    def is_read(self) -> bool:
        """Whether all of it was downloaded, and not just its header."""
        return bool(self.fault) or self.lacks is not None


@dataclass
class SyncCache:
    location: str
    seen: dict[str, FileInfo] = field(default_factory=dict)
    written: set[str] = field(default_factory=set)
    """The paths of the files that this store wrote, or has verified as its own."""
    logs: list[str] = field(default_factory=list)
    """The logs that this store has written."""
    published: dict[str, int] = field(default_factory=dict)
    """The size at which this store last left each log's folder complete, by origin."""
    erased: int = 0
    """How many leaves were erased when the last round ended."""
    roster: str = ""
    """The name of the tip under which the files were read."""
    check_from: dict[str, int] = field(default_factory=dict)
    """The index from which the next background round checks each log for damage, by origin."""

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
        self.written &= paths

    def save(self, path: Path) -> None:
        seen = {path: vars(info) for path, info in self.seen.items()}
        content = json.dumps(vars(self) | {"seen": seen, "written": sorted(self.written)}).encode()
        if not path.exists() or path.read_bytes() != content:
            write_atomically(path, content)


def load_cache(path: Path, location: str | None) -> SyncCache:
    """Return the cache for this location, or with None, for the last one."""
    try:
        members = json.loads(path.read_bytes())
        seen = {
            name: FileInfo(each["stamp"], each["exporter"], each["lacks"], each["fault"])
            for name, each in members.pop("seen").items()
        }
        written = set(members.pop("written"))
        cache = SyncCache(**members, seen=seen, written=written)
    except (FileNotFoundError, ValueError, TypeError, KeyError, AttributeError):
        return SyncCache(location or "")
    if location is None or cache.location == location:
        return cache
    return SyncCache(location, logs=cache.logs, published=cache.published)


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
    """The tip. None until the round has read the rosters."""
    held: bool = False
    """There may be a later roster, so nothing is sent or imported."""
    until: Stage = "end"
    in_background: bool = False
    has_pulled: bool = False
    checked: set[str] = field(default_factory=set)
    """The logs that were checked for damage."""
    received: int = 0
    restored: int = 0
    """How many of the received records were altered or missing here."""
    sent: int = 0
    files_read: int = 0
    files_written: int = 0
    files_removed: int = 0
    changes: list[str] = field(default_factory=list)
    """What happened to the membership and to pinned memories. They are kept until a person has seen them."""
    problems: list[str] = field(default_factory=list)
    """These make the round a failure. A warning does not."""
    warnings: list[str] = field(default_factory=list)

    def publishes(self, origin: str) -> bool:
        """Return whether this store must keep the log's folder complete.

        It must if it writes the log or once did, even under a key that is lost. A removed log is also the admin's
        task, and that of its person's machines, one of which may alone hold the records up to the limit.
        """
        state = self.store.log.keys.state()
        if self.is_removed(origin) and (self.is_admin or state.signers[origin].own):
            return True
        written = (*self.cache.logs, *state.settings.get("adoptedLogs", ()))
        return origin in written or self.store.log.keys.can_sign(origin)

    @property
    def is_admin(self) -> bool:
        return (
            self.roster is not None and origin_of(self.roster["admin"]) == self.store.log.keys.state().current
        )

    def is_removed(self, origin: str) -> bool:
        return self.roster is not None and origin in map(origin_of, self.roster["removed"])

    def may_export(self, key: str) -> bool:
        """Return whether a key's files of other logs are trusted. A removed one could leave records out."""
        return self.roster is not None and key in self.roster["members"]

    def trusts(self, origin: str, info: FileInfo) -> bool:
        """Return whether a file of this log counts. For a log of this store's, anyone's does if it lacks nothing."""
        if not info.exporter or origin_of(info.exporter) == origin or self.may_export(info.exporter):
            return True
        return info.lacks is not None and not info.lacks and self.store.log.keys.can_sign(origin)

    def is_usable(self, file: RemoteFile) -> bool:
        """Return whether a member's log may grow by this file, for all that is known of it."""
        info = self.cache.get(file)
        return not info or (not info.fault and self.trusts(file.origin, info))

    def is_in_place(self, files: Mapping[str, str], path: str) -> bool:
        """Return whether a roster, request or notice is among these files, as this store last left it."""
        return path in files and self.cache.seen.get(path) == FileInfo(files[path])

    def put(self, files: dict[str, str], path: str, message: object, recipients: Iterable[str]) -> None:
        """Write a roster, request or notice, and add it to these files."""
        content = age.encrypt(canonical(message), recipients)
        files[path] = self.place.write(path, io.BytesIO(content))
        self.cache.seen[path] = FileInfo(files[path])
        self.files_written += 1

    def remove(self, path: str) -> None:
        self.remote.remove(path)
        self.files_removed += 1

    def report_cuts(self, saved: list[Path]) -> None:
        self.warnings += describe_cuts(saved)


def erased_indexes(snapshot: Snapshot, origin: str) -> set[int]:
    """Return where the log has erased leaves. Those of another branch of it do not count."""
    erased = {leaf: each.position for leaf, each in snapshot.erased.items() if each.log == origin}
    if not (log := snapshot.log_named(origin)):
        return set(erased.values())
    stored = read_nodes(snapshot.unverified.db, log.no, [(0, index) for index in erased.values()])
    return {
        index
        for leaf, index in erased.items()
        if stored.get((0, index)) == leaf or snapshot.leaf(log.start + index) in (leaf, None)
    }


def describe_cuts(saved: list[Path]) -> list[str]:
    lead = "Memories of a removed key of yours lie past its limit, and no longer count. They are saved in"
    return [f"{lead} {path}, which `memseal import` reads." for path in saved]


def name_some(paths: list[str]) -> str:
    more = f" and {len(paths) - MAX_LISTED:,} more" if len(paths) > MAX_LISTED else ""
    return ", ".join(quoted(path, 200) for path in paths[:MAX_LISTED]) + more


def load_published(store: Store) -> dict[str, int]:
    """Return how many records of each log the store has sent, to whichever location."""
    return load_cache(store.log.keys.folder / CACHE, None).published


def count_held(store: Store, origin: str) -> int:
    """Return how many records of a log the store has."""
    with store.log.read() as snapshot:
        log = snapshot.log_named(origin)
    return log.head.size if log else 0
