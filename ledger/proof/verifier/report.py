"""The verifier's report, and the items that it passes to a caller's hooks."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, NamedTuple

from ledger.proof.bundle import Inactive
from ledger.proof.checkpoint import Checkpoint
from ledger.proof.events import Ref
from ledger.proof.note import VerifierKey
from ledger.proof.receipts import Receipt
from ledger.proof.record import Json
from ledger.proof.stamps import Dates, WindowMembers

if TYPE_CHECKING:
    from ledger.proof.verifier.leaves import Leaves

MAX_FAILURES = 100
UNSHOWN = "it is not shown to extend"
TEAM_KEY = "If it is a team's, that has another key: ask the sender for `memseal key --space TEAM`"

Code = Literal[
    "shape",
    "signer",
    "log",
    "record",
    "order",
    "proof",
    "range",
    "root",
    "missing",
    "manifest",
    "fork",
    "extends",
    "link",
    "date",
    "unstamped",
    "reply",
    "incomplete",
]


@dataclass(slots=True)
class Item:
    """An item that passed its own checks. It is untrusted until the whole report is `sound`."""

    kind: str
    """The array that it is in: `entries`, `events` or `erased`."""
    log: str
    position: int
    raw: bytes | None
    """The record's canonical bytes. An erased leaf has neither these nor a record."""
    record: Json | None
    leaf: bytes


@dataclass(frozen=True)
class Failure:
    code: Code
    where: str
    """A location in the file, such as `entries[3]`, `logs[0]` or `manifest`."""
    message: str
    log: str | None = None
    index: int | None = None
    id: str | None = None

    @property
    def is_unshown(self) -> bool:
        """Whether it only lacks the proof from an earlier checkpoint, as an honest selection can."""
        return self.code == "extends" and self.message.startswith(UNSHOWN)

    def __str__(self) -> str:
        position = None if self.index is None else f"index {self.index}"
        about = ", ".join(filter(None, (self.id, self.log, position)))
        return f"{self.where} ({about}): {self.message}" if about else f"{self.where}: {self.message}"


class Absent(NamedTuple):
    """A leaf whose record the bundle lacks."""

    log: str
    position: int
    leaf: bytes
    by: str | None = None
    """The log whose `forget` erased it. None for a missing record."""
    id: str | None = None
    at: str | None = None


@dataclass(slots=True)
class Listed:
    """What a timeline keeps of a record."""

    ref: Ref
    created_at: str
    dates: Dates
    receipt: Receipt | None = None
    id: str | None = None
    """A memory's own, or the one that a `forget` claims for its target."""
    preview: str | None = None
    """The start of a memory's text. None for an event."""
    window: WindowMembers | None = None


Shown = Literal["present", "erased", "omitted", "elsewhere", "contradicted"]


@dataclass
class ServiceReport:
    kind: str
    good_stamps: int = 0


@dataclass
class LogReport:
    key: VerifierKey
    checkpoint: Checkpoint
    start: int | None
    """The bundle's `from`: it has every leaf from here to the checkpoint's size. None for a selection."""
    compact: bool
    consistency: tuple[Checkpoint, ...]
    frontier: tuple[bytes, ...] | None = None
    """The frontier at `start`, as given or as the first leaf's proof shows it."""
    entries: int = 0
    events: int = 0
    erased: int = 0
    salvaged: int = 0
    receipts: int = 0
    stamps: int = 0
    good_stamps: int = 0
    inactive: Inactive | None = None

    @property
    def scope(self) -> str:
        if self.start is None:
            return "selection"
        return "incremental" if self.start else "complete"


class TooManyFailures(Exception):
    """Stops the checks, so that a long file of invalid items is not read to its end."""


@dataclass
class Report:
    kind: Literal["bundle", "bundle-0.1", "proof"] = "bundle"
    exporter: VerifierKey | None = None
    """The key that the file names. It did sign the file only if nothing failed."""
    key_given: bool = False
    services: dict[str, ServiceReport] = field(default_factory=dict)
    """Those that were given, by id."""
    no_lower_bound: int = 0
    """How many records no stamp of theirs precedes."""
    exported_at: str | None = None
    machine: str = ""
    """The name that the exporter gives its machine."""
    digest: str | None = None
    logs: dict[str, LogReport] = field(default_factory=dict)
    leaves: dict[str, "Leaves"] = field(default_factory=dict)
    unrelated: list[str] = field(default_factory=list)
    """The files, verified with this one, that have one of its logs but are not shown to share its history."""
    memories: int = 0
    erased: list[Absent] = field(default_factory=list)
    missing: list[Absent] = field(default_factory=list)
    extended: list[Checkpoint] = field(default_factory=list)
    record: Json | None = None
    """The record that a single proof proves."""
    listed_memories: dict[Ref, Listed] = field(default_factory=dict)
    forgets: dict[Ref, Listed] = field(default_factory=dict)
    """By their target."""
    receipts: list[Listed] = field(default_factory=list)
    """These and `listed_memories` are of the selections, or of every log if a stamp or a reply is being checked."""
    matched: list[Listed] = field(default_factory=list)
    """The receipts for the reply that was given."""
    shown: dict[Ref, Shown] = field(default_factory=dict)
    """What the file has of each memory that `list_receipts` names."""
    failures: list[Failure] = field(default_factory=list)
    stopped_early: bool = False

    @property
    def intact(self) -> bool:
        return not self.failures

    @property
    def sound(self) -> bool:
        """Whether everything present verified: the only failures, if any, are missing records."""
        return all(failure.code == "missing" for failure in self.failures)

    @property
    def authentic(self) -> bool:
        """Whether the file is what its exporter signed, though it may not show all that was asked of it."""
        shortfalls = ("missing", "date", "unstamped", "reply", "incomplete")
        return all(failure.code in shortfalls or failure.is_unshown for failure in self.failures)

    @property
    def complete(self) -> bool:
        return self.authentic and not self.missing and not self.list_omissions()

    def list_omissions(self) -> list[Failure]:
        """Return the failures of `--complete`: each way in which the file may leave records out."""
        if self.kind == "proof":
            return [Failure("incomplete", "proof", "it proves one record, and nothing about the rest")]
        if self.kind == "bundle-0.1":
            return [Failure("incomplete", "bundle", "nothing in a version 0.1 bundle shows that it is whole")]
        found = []
        if self.exporter and self.exporter.name not in self.logs:
            found.append(
                Failure("incomplete", "logs", "the exporter's own log is left out", self.exporter.name)
            )
        for number, (name, log) in enumerate(self.logs.items()):
            if log.start != 0:
                why = "it is only a selection" if log.start is None else f"it starts at index {log.start}"
                found.append(Failure("incomplete", f"logs[{number}]", why, name))
        return found

    @property
    def exit_code(self) -> int:
        if self.failures:
            return 1
        return 0 if self.key_given else 3

    def list_receipts(self) -> list[Listed]:
        """Return the receipts for the reply, if one matched, or else those of the selections, oldest first."""
        found = self.matched or [each for each in self.receipts if self.logs[each.ref.log].start is None]
        ordered = sorted(found, key=lambda each: (each.receipt and each.receipt.shown_at, each.ref))
        return ordered if self.authentic else []

    def fail(self, failure: Failure) -> None:
        self.failures.append(failure)
        if len(self.failures) >= MAX_FAILURES:
            self.stopped_early = True
            raise TooManyFailures
