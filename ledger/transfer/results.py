"""What an import of notes, rows or past turns has counted, from which its reply is worded."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from ledger.proof.record import Json
from ledger.transfer.readers.drafts import FileWarning, LeftOut, Skipped
from ledger.transfer.update import MAX_LISTED, Changes

MAX_PREVIEWED = 1000


@dataclass
class Findings:
    """The memories that had suspected secrets."""

    count: int = 0
    kinds: set[str] = field(default_factory=set)
    places: list[str] = field(default_factory=list)
    """Where the first `MAX_LISTED` were."""

    def add(self, where: str, kinds: Iterable[str]) -> None:
        self.count += 1
        self.kinds.update(kinds)
        if len(self.places) < MAX_LISTED:
            self.places.append(where)


@dataclass
class IngestResult:
    added: int = 0
    duplicates: int = 0
    forgotten: int = 0
    relations: int = 0
    renamed: int = 0
    """Memories that got a new id, since another memory has theirs or it cannot serve as one."""
    skipped: int = 0
    left_out: list[LeftOut] = field(default_factory=list)
    """The first `MAX_LISTED` of the skipped."""
    warnings: list[str] = field(default_factory=list)
    passed_over: dict[str, tuple[int, str]] = field(default_factory=dict)
    """For each kind of `Skipped`, how many there were, and where the first was."""
    redacted: Findings = field(default_factory=Findings)
    suspected: Findings = field(default_factory=Findings)
    """Those that are stored with the secret."""
    projects: set[str] = field(default_factory=set)
    """The projects and the folders that new notes got from their place."""
    previews: list[Json] = field(default_factory=list)
    """In a dry run, the first `MAX_PREVIEWED` new memories."""
    changes: Changes = field(default_factory=Changes)

    def note(self, item: FileWarning | Skipped | LeftOut) -> None:
        """Count what a reader says beside its memories."""
        match item:
            case FileWarning() if item.text not in self.warnings:
                self.warnings.append(item.text)
            case Skipped():
                count, first = self.passed_over.get(item.what, (0, item.where))
                self.passed_over[item.what] = count + 1, first
            case LeftOut():
                self.skipped += 1
                if len(self.left_out) < MAX_LISTED:
                    self.left_out.append(item)
