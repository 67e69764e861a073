"""What reading and writing share within one round."""

from dataclasses import dataclass, field

from ledger.replication.forks import find_conflict
from ledger.store.health import verify_checkpoint
from ledger.store.snapshot import Snapshot
from ledger.store.store import Store
from ledger.sync.remotes.base import Remote
from ledger.sync.remotes.names import Listing, RemoteFile
from ledger.sync.state import SyncCache
from ledger.system.progress import Progress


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
