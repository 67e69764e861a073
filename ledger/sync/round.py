"""What reading and writing share within one round."""

from dataclasses import dataclass, field

from ledger.replication.forks import contradicted_by
from ledger.store.health import signed_head
from ledger.store.snapshot import View
from ledger.store.store import Store
from ledger.sync.remotes.base import Place
from ledger.sync.remotes.names import Contents, File
from ledger.sync.state import Notes
from ledger.system.progress import Progress


@dataclass
class Round:
    store: Store
    place: Place
    contents: Contents
    notes: Notes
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
        return origin in self.notes.logs or self.store.keys.can_sign(origin)

    def abandoned(self, view: View, origin: str) -> list[File]:
        """A cloned machine's files of the branch that it gave up in `recover`."""
        log = view.log_named(origin)
        if log is None or origin not in self.notes.logs or self.store.keys.can_sign(origin):
            return []
        return [
            file
            for file in self.contents.files[origin]
            if (head := signed_head(self.notes.written.get(file.path, ""), log.signer.key))
            and (head.size > log.head.size or contradicted_by(view, head))
        ]


def erased_indexes(view: View, origin: str) -> set[int]:
    return {erasure.position for erasure in view.erased.values() if erasure.log == origin}
