"""The replies of the tools, the commands and `Ledger`'s methods."""

from collections.abc import Mapping, Sequence
from typing import Any, Generic, Literal, NamedTuple, NotRequired, TypedDict, TypeVar, cast

from ledger.errors import AUDIT, sentences
from ledger.proof.stamps import WindowMembers
from ledger.search.view import View
from ledger.store.index.snapshot import Snapshot
from ledger.store.snapshot import VerifiedRecord
from ledger.system.hints import name_space


class AsOf(TypedDict):
    """The past moment that a reply is about."""

    kind: Literal["time", "checkpoint"]
    time: str
    """For a checkpoint, that of its last record."""
    exact: bool
    """No clock decided what is in it."""
    stamped: bool
    notAfter: NotRequired[str]
    """Stamps show that all of it existed by then."""
    notBefore: NotRequired[str]
    """Stamps show that all that it leaves out was written later."""
    falseDate: NotRequired[bool]
    forgotten: int
    """How many of its memories have been erased since."""
    logs: NotRequired[dict[str, int]]
    """How many records of each log it has. An agent is not told."""
    summary: str


class Reply(TypedDict):
    warning: NotRequired[str]


R = TypeVar("R", bound=Reply)


def with_warnings(snapshot: Snapshot | View, reply: R) -> R:
    """Add the problems of the store as a whole to a reply, and say if a record that it needed failed."""
    messages = [problem.message for problem in snapshot.problems[:8]]
    if "withheld" not in reply and snapshot.failed:
        messages.append("A record that this depends on is altered or missing. " + AUDIT)
    if messages:
        warning, team = sentences(*messages), None if isinstance(snapshot, View) else snapshot.team
        reply["warning"] = name_space(team, warning) if team else warning
    return reply


def with_moment(view: View, reply: R, *, for_agent: bool) -> R:
    """Say which past moment a reply is about. The sizes of a large team's logs would not fit in an agent's reply."""
    moment = {name: value for name, value in view.as_of.items() if not (for_agent and name == "logs")}
    return cast(R, {"asOf": moment, **reply})


class Answer(NamedTuple, Generic[R]):
    """A reply, with the memories that it shows, for its receipt, and those of them that count as accessed."""

    reply: R
    shown: Sequence[VerifiedRecord]
    used: Sequence[VerifiedRecord] = ()


def combine(parts: Sequence[R]) -> R:
    """Make one reply of those from several spaces: counts are added, lists joined, and warnings kept."""
    whole: dict[str, Any] = {}
    for name, value in (member for part in parts for member in part.items()):
        if name not in whole:
            whole[name] = value
        elif name == "warning":
            whole[name] = sentences(whole[name], cast(str, value))
        elif type(value) is int:
            whole[name] += value
        elif isinstance(value, list):
            whole[name] += [each for each in value if each not in whole[name]]
    return cast(R, whole)


class Gone(TypedDict):
    path: str
    commit: str


class _Memory(TypedDict):
    id: str
    createdAt: str
    content: str
    tags: list[str]
    entryHash: NotRequired[str]
    masked: NotRequired[bool]
    """Its suspected secrets, whose kinds are in `secrets`, were taken out for this reader. So were its hashes."""
    secrets: NotRequired[list[str]]
    folder: NotRequired[str]
    branch: NotRequired[str]
    """The branch on which it was saved, if that is neither the current nor the default one."""
    gone: NotRequired[list[Gone]]
    """The paths that it cites and that a later commit removed or moved."""
    type: str
    fitness: float
    category: NotRequired[str]
    project: NotRequired[str]
    client: NotRequired[str]
    via: NotRequired[str]
    session: NotRequired[str]
    when: NotRequired[list[str]]
    cues: NotRequired[list[str]]
    """From `get_memory` alone."""
    expires: NotRequired[str]
    expired: NotRequired[bool]
    """Its `expires` has passed, so it is out of recall."""
    key: NotRequired[str]
    """It is a version of a keyed value. It has that `value`, or says that the key was `deleted`."""
    value: NotRequired[Any]
    deleted: NotRequired[bool]
    private: NotRequired[bool]
    pastTurn: NotRequired[bool]
    """It tells what happened in a past session, and is no saved fact."""
    space: NotRequired[str]
    """`personal` or a team's name, if any team is attached."""
    author: NotRequired[str]
    """The person, likewise."""
    machine: NotRequired[str]
    signer: NotRequired[str]
    source: NotRequired[dict[str, Any]]
    unverified: NotRequired[str]
    supersededBy: NotRequired[str]
    supersedes: NotRequired[list[str]]
    pinned: NotRequired[bool]
    disputed: NotRequired[bool]
    """Its latest rating is a `deprecate`."""
    truncated: NotRequired[bool]


class Entry(_Memory):
    score: NotRequired[float]
    log: NotRequired[str]
    archived: NotRequired[bool]
    target: NotRequired[str]
    accessCount: NotRequired[int]
    reinforcementCount: NotRequired[int]
    mistake: NotRequired[str]
    correction: NotRequired[str]
    lesson: NotRequired[str]
    handle: NotRequired[str]
    """From `browse` and `review`, like the rest: an id that names this memory alone."""
    erasable: NotRequired[bool]
    """In a team: whether this person may forget it."""
    passage: NotRequired[str]
    older: NotRequired["Entry"]


class Withheld(TypedDict):
    id: str
    log: str
    index: int
    reason: str


class Paged(Reply):
    withheld: NotRequired[list[Withheld]]
    withheldCount: NotRequired[int]
    truncated: NotRequired[bool]
    nextCursor: NotRequired[str]
    asOf: NotRequired[AsOf]


class ListReply(Paged):
    status: str
    count: int
    entries: list[Entry]


class RecallReply(ListReply):
    query: str
    totalEntries: int
    archivedMatches: NotRequired[int]
    note: NotRequired[str]


class TimelineReply(ListReply):
    tag: str | None
    includeContent: bool


class Superseding(Reply):
    alsoSupersedes: NotRequired[list[str]]
    """Duplicates of the older memory, which were replaced with it."""
    note: NotRequired[str]


class SimilarMemory(TypedDict):
    id: str
    date: str
    content: str
    space: NotRequired[str]
    gone: NotRequired[list[Gone]]


class RememberReply(Superseding):
    similar: NotRequired[list[SimilarMemory]]
    space: NotRequired[str]
    secrets: NotRequired[list[str]]
    """The kinds of suspected secret that were found, never their values."""
    status: str
    id: str
    contentHash: str
    prevHash: str | None
    entryHash: str
    length: int
    index: int
    project: NotRequired[str]
    expires: NotRequired[str]
    duplicateOf: NotRequired[str]
    existing: NotRequired[bool]
    """In the agent profile: the memory was stored already, and `id` is that one's."""
    supersedes: NotRequired[str]


class Relation(TypedDict):
    relation: str
    direction: str
    """`out` if this memory is the `from` end, else `in`."""
    id: str
    """The other end."""
    status: str
    """Of the other end: `ok`, `forgotten`, or `unavailable`."""
    createdAt: str
    signer: NotRequired[str]


class HistoryItem(TypedDict):
    op: str
    createdAt: str
    fitness: float
    archived: bool
    log: str
    index: int
    count: NotRequired[int]
    signer: NotRequired[str]


class Conflicts(Reply):
    sameText: NotRequired[list[str]]
    """Duplicates that are still in recall, or after a `forget`, still stored."""
    conflictsWith: NotRequired[list[str]]
    """Later versions that are in recall beside it."""
    note: NotRequired[str]


class MemoryReply(_Memory, Conflicts):
    status: str
    latest: NotRequired[str]
    """If it was replaced, its latest version that is still stored."""
    accessCount: int
    reinforcementCount: int
    archived: bool
    log: str
    index: int
    leafHash: NotRequired[str]
    length: int
    relations: list[Relation]
    history: list[HistoryItem]
    window: NotRequired[WindowMembers]
    details: NotRequired[dict[str, Any]]
    asOf: NotRequired[AsOf]
    nextOffset: NotRequired[int]
    omitted: NotRequired[dict[str, int]]
    """How many of the first `tags`, `history` items and `relations` did not fit."""
    withheld: NotRequired[list[Withheld]]


class RatingReply(Conflicts):
    status: str
    id: str
    fitness: float
    archived: bool
    reinforcementCount: int
    replaced: NotRequired[list[str]]
    """The memories that a deprecated one had replaced, and that `reinforce` would bring back."""


_Ends = TypedDict("_Ends", {"from": str, "to": str})


class RelateReply(_Ends, Superseding):
    status: str
    relation: str


class DecayReply(Reply):
    status: str
    dryRun: bool
    decayed: int
    archived: int


class UndoDecayReply(Reply):
    status: str
    undone: int
    """How many runs of decay were undone."""
    restored: int
    """How many memories are active again."""


class ArchiveReply(Reply):
    status: str
    dryRun: bool
    threshold: float
    archived: int
    ids: list[str]
    """The first hundred."""


class Remaining(TypedDict):
    id: str
    reason: str
    """`same text`, `same secret`, `quotes it`, `another version`, `made from it` or `altered, so not checked`."""


class ForgetReply(Reply):
    status: str
    id: str
    sameText: list[str]
    derived: list[str]
    """Antipatterns that were made from it, and so may repeat its words."""
    related: list[Remaining]
    """Every memory that may still hold its text or a secret from it."""
    notReached: list[str]


class BulkReply(Conflicts):
    status: str
    dryRun: bool
    count: int
    """How many memories changed, or would."""
    ids: list[str]
    """The first hundred."""
    derived: NotRequired[list[str]]
    """This and the next two are as in `ForgetReply`."""
    related: NotRequired[list[Remaining]]
    notReached: NotRequired[list[str]]


class Suspect(TypedDict):
    id: str
    createdAt: str
    kinds: list[str]
    content: str
    """The passage around the first, with each secret redacted."""
    space: NotRequired[str]


class ScanReply(Paged):
    status: str
    """`found` or `clean`."""
    count: int
    entries: list[Suspect]


class ShareReply(Reply):
    status: str
    dryRun: bool
    team: str
    count: int
    entries: list[Entry]
    """The memories that were copied, or would be."""
    ids: list[str]
    """Their copies."""
    leftOut: list[Remaining]


class ReceiptEntry(TypedDict):
    id: str
    """`#INDEX@LOG`, which `prove` takes."""
    tool: str
    client: NotRequired[str]
    machine: NotRequired[str]
    session: str
    shownAt: str
    createdAt: str
    shown: list[str]
    erased: NotRequired[list[str]]
    """Those of `shown` that were forgotten since."""
    replySha256: str


class ReceiptsReply(Paged):
    status: str
    count: int
    receipts: list[ReceiptEntry]


class PinReply(Reply):
    status: str
    ids: list[str]
    changed: int


class ProjectSummary(TypedDict):
    name: str
    memories: int
    otherNames: list[str]
    current: bool
    off: NotRequired[bool]


class SwitchReply(TypedDict):
    status: str
    """`on` or `off`."""
    project: str
    note: NotRequired[str]


class ProjectListReply(Reply):
    status: str
    projects: list[ProjectSummary]
    note: NotRequired[str]


class MergeReply(Reply):
    status: str
    """`merged`, `unchanged` or `unmerged`."""
    old: str
    new: str
    memories: int
    """How many the old project has."""


class History(TypedDict):
    """A folder or a database in which a client keeps its transcripts."""

    client: str
    path: str
    sessions: int


class BriefingReply(Paged):
    status: str
    project: str | None
    count: int
    briefing: str
    note: NotRequired[str]


class RepeatedMistake(TypedDict):
    mistake: str
    count: int
    ids: list[str]


class CorrectionStatsReply(Paged):
    status: str
    total: int
    byCategory: dict[str, int]
    byWeek: dict[str, int]
    repeated: list[RepeatedMistake]
    antipatterns: int
    antipatternShare: float


class Check(TypedDict):
    passed: bool
    stored: NotRequired[str | None]
    computed: NotRequired[str | None]
    index: NotRequired[int]
    treeSize: NotRequired[int]
    key: NotRequired[str]
    status: NotRequired[str]


class VerifyReply(Reply):
    status: str
    """`ok`, `failed`, `forgotten` or `not_found`."""
    id: str
    valid: NotRequired[bool]
    stateRootVerified: NotRequired[bool]
    window: NotRequired[WindowMembers]
    createdAt: NotRequired[str | None]
    checks: NotRequired[dict[str, Check]]
    summary: NotRequired[str]
    log: NotRequired[str]
    signer: NotRequired[str]
    unverified: NotRequired[str]


class ProblemReport(TypedDict):
    kind: str
    message: str
    id: NotRequired[str]
    log: NotRequired[str]
    index: NotRequired[int]


class ChainLink(TypedDict):
    id: str
    createdAt: str
    contentHash: str | None
    prevHash: str | None
    entryHash: str | None
    """All three are None for a masked memory."""


class AuditReply(Reply):
    status: str
    valid: bool
    totalChecked: int
    erased: int
    problems: list[ProblemReport]
    """The first fifty."""
    problemCount: int


class ChainReply(AuditReply, Paged):
    chainLength: int
    totalEntries: int
    isPartialCheck: bool
    failedAt: str | None
    entries: list[ChainLink]


class RepairReply(Reply):
    status: str
    evidence: list[str]
    leftOut: list[str]
    audit: AuditReply


class LogStatus(TypedDict):
    log: str
    key: str
    signer: str
    machine: str
    own: bool
    retired: bool
    size: int
    checkpoint: str


class StatusReply(Reply):
    status: str
    """`ok`; `warning`; `failed` when a problem is an integrity failure; `none` when there is no store."""
    user: str
    dataDir: str
    keyDir: str
    store: str
    key: str | None
    checkpoint: str | None
    writable: bool
    memories: int
    keyedVersions: NotRequired[int]
    """The versions of keyed values, if there are any. They are not among `memories`."""
    records: int
    erased: int
    logs: list[LogStatus]
    problems: list[ProblemReport]
    sync: NotRequired[dict[str, Any]]
    spaces: NotRequired[list[dict[str, Any]]]
    """If the store syncs or has teams: the personal space, then each team's, as `team_list` describes them."""
    semantic: NotRequired[str]
    projectsOff: NotRequired[list[str]]
    stamps: NotRequired[Sequence[Mapping[str, Any]]]


class HealthReply(Reply):
    status: str
    counts: dict[str, int]
    byType: dict[str, int]
    fitness: dict[str, int]
    averageFitness: float | None
    checkpoint: str | None
    integrity: AuditReply
    next: list[str]
    sync: NotRequired[dict[str, Any]]


class ExportReply(TypedDict):
    status: Literal["exported", "incomplete", "dry-run"]
    """`incomplete`: the rest was written, but a record is missing or a forked log was left out."""
    format: str
    memories: int
    events: int
    erased: int
    missing: list[str]
    """Up to 100 of the records that are altered or gone."""
    unknownIds: list[str]
    truncated: bool
    """Whether `limit` cut the export short."""
    warnings: list[str]
    """A sentence for each of the above, and for each problem with the store."""
    receipts: NotRequired[int]
    leftOut: NotRequired[int]
    """How many memories a selection omits for being private, or suspected of holding a secret."""
    nearMisses: NotRequired[dict[str, list[str]]]
    """For a `tag` or a `project` that no memory has, the closest names."""
