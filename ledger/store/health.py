"""Check the file's checkpoints against the trusted keys and anchors. A rollback or a swapped store is caught here."""

from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

import apsw

from ledger.errors import REPAIR, MemsealError, Message, run
from ledger.proof.checkpoint import Checkpoint, ClaimedCheckpoint, log_key, open_checkpoint, parse_key
from ledger.proof.note import MAX_SIGNATURES, VerifierKey
from ledger.proof.tree import Frontier, frontier_nodes
from ledger.store.database import schema_changes
from ledger.store.problems import (
    FOREIGN,
    LOST,
    SET_ASIDE,
    UNSIGNED_ROWS,
    Problem,
    advise_to_trust,
    behind_problem,
    fork_problem,
    tree_problem,
    unsigned_problem,
    untrusted_problem,
)
from ledger.store.state import Signer, State, TrustedState
from ledger.store.tree import (
    LOG_SPAN,
    MAX_LOGS,
    DamagedTreeError,
    node_reader,
    position,
    read_frontier,
    read_nodes,
    verify_leaves,
)


class Log(NamedTuple):
    """A log whose checkpoint is signed by a trusted key."""

    no: int
    """Its number in this file, which is the top bits of its records' positions."""
    key: VerifierKey
    signer: Signer
    head: Checkpoint
    frontier: Frontier | None
    """None if the stored frontier does not match the checkpoint's root. Copy it before appending."""

    @property
    def origin(self) -> str:
        return self.key.name

    @property
    def start(self) -> int:
        return position(self.no, 0)

    @property
    def end(self) -> int:
        return position(self.no, self.head.size)

    @property
    def span(self) -> range:
        return range(self.start, self.end)

    def with_all_positions(self) -> "Log":
        """Return a stand-in for `unsigned_ranges`, which makes it pass over every row under this log's number."""
        return self._replace(head=self.head._replace(size=LOG_SPAN - 1))


class Health(NamedTuple):
    held: Mapping[int, Log]
    problems: tuple[Problem, ...]


class Advisor:
    """What a higher layer knows about a store. It can add warnings and word advice, but take no problem away."""

    def find_warnings(self, state: State, held: Mapping[int, Log]) -> list[Problem]:
        return []

    def syncs(self, state: State) -> bool:
        """Return whether a sync could bring back records that the store has lost."""
        return False

    def advise_on_untrusted(self, state: State, log: Log, wrote_store: bool) -> Message:
        return advise_to_trust(log.signer.key, run("trust", "add", log.signer.key, "--own"))


_LOWEST_ROWID, _HIGHEST_ROWID = -(1 << 63), (1 << 63) - 1
_parse_key = lru_cache(maxsize=256)(parse_key)


@lru_cache(maxsize=256)
def verify_checkpoint(note: str, key: str) -> Checkpoint | None:
    """Return the checkpoint if this key signed it. Other signatures are dropped, so that it fits an anchor's slot."""
    text, _, signatures = note.partition("\n\n")
    for line in signatures.split("\n")[:MAX_SIGNATURES]:
        with suppress(MemsealError):
            head = open_checkpoint(f"{text}\n\n{line}\n", _parse_key(key))
            return head if head.size < LOG_SPAN else None
    return None


class LogRow(NamedTuple):
    """What the file claims about a log. Nothing in it is verified."""

    no: int
    note: str
    own: bool
    """The log is the one that was last written in this file."""
    wrote: bool
    """It is that log, or one that was written in this file earlier."""


def read_log_rows(db: apsw.Connection) -> dict[str, LogRow]:
    """Return the unverified rows of `logs`, by verifier key."""
    rows = db.execute(
        "SELECT no, ifnull(CAST(key AS BLOB), x''), ifnull(CAST(checkpoint AS BLOB), x''), own FROM logs"
        f" WHERE no BETWEEN 0 AND {MAX_LOGS - 1} ORDER BY no DESC"
    )
    return {
        key.decode(errors="replace"): LogRow(no, note.decode(errors="replace"), own == 1, own in (1, 2))
        for no, key, note, own in rows
    }


def check_schema(db: apsw.Connection) -> tuple[Problem, ...]:
    added, ours_changed = schema_changes(db)
    if ours_changed:
        message = "A table or index of the store was removed or redefined. " + REPAIR
        return (Problem("schema", message, "reads"),)
    if added:
        # Triggers and views are switched off, but SQLite would still update an index.
        message = f"Someone added to the store's schema ({', '.join(added)}). It is never run. " + REPAIR
        return (Problem("schema", message, "writes" if "index" in added else "nothing"),)
    return ()


def assess_health(db: apsw.Connection, trust: TrustedState, advisor: Advisor) -> Health:
    """Return the logs that may be read, and what is wrong. No record is read: see `snapshot.py` for those."""
    state, rows = trust.state, read_log_rows(db)
    # 1. The file is this store's, and not another one that was put in its place.
    if not _is_our_file(rows, state):
        return Health({}, (FOREIGN if rows else unsigned_problem(state.current or "", own=True),))

    # 2. Each trusted signer's log has a signed checkpoint, which extends its anchor.
    held: dict[int, Log] = {}
    problems = [LOST] if state.lost else []
    for origin, signer in state.signers.items():
        anchor = verify_checkpoint(trust.anchors[origin], signer.key) if origin in trust.anchors else None
        own, syncs = origin == state.current, advisor.syncs(state)
        log, found = _assess_log(db, rows.get(signer.key), signer, anchor, own=own, syncs=syncs)
        if log:
            held[log.no] = log
        if not signer.dropped:
            problems += found
    held = dict(sorted(held.items()))
    troubled = {problem.log for problem in problems}
    problems += [warning for warning in advisor.find_warnings(state, held) if _is_news(warning, troubled)]

    # 3. The file has no other rows. They would never be shown, but the user should know of them.
    if _has_rows(db, unsigned_ranges(held, state)):
        untrusted = find_untrusted(db, state)
        for log in untrusted.values():
            advice = advisor.advise_on_untrusted(state, log, rows[log.signer.key].wrote)
            problems.append(untrusted_problem(log.signer.key, advice))
        if _has_rows(db, unsigned_ranges(held | untrusted, state)):
            return Health(held, (*problems, UNSIGNED_ROWS))
    if db.execute("SELECT 1 FROM set_aside LIMIT 1").get:
        problems.append(SET_ASIDE)
    return Health(held, tuple(problems))


def _is_news(warning: Problem, troubled: Collection[str | None]) -> bool:
    return warning.log is None or warning.log not in troubled


def _is_our_file(rows: Mapping[str, LogRow], state: State) -> bool:
    """Return whether the file has the current log, or is an older copy that was written under an earlier key."""
    abandoned = state.settings.get("abandonedLogs", ())
    for origin, signer in state.signers.items():
        if row := rows.get(signer.key):
            is_earlier = signer.own and (signer.limit or signer.dropped or origin in abandoned)
            if origin == state.current or (row.own and is_earlier):
                return True
    return False


def _has_rows(db: apsw.Connection, ranges: Iterable[tuple[int, int]]) -> bool:
    return any(
        db.execute("SELECT 1 FROM entries WHERE pos BETWEEN ? AND ? LIMIT 1", span).get for span in ranges
    )


def find_untrusted(db: apsw.Connection, state: State) -> dict[int, Log]:
    """Return the logs that are properly signed, but by an unknown key or past a retired key's limit, by number.

    Another key directory has written them, such as a container's. They are never shown, and never discarded.
    """
    found = {}
    for text, row in read_log_rows(db).items():
        try:
            key = log_key(text)
        except MemsealError:
            continue
        signer, trusted = state.signers.get(key.name), 0
        if signer:
            if not (limit := verify_checkpoint(signer.limit or "", text)):
                continue
            trusted = limit.size
        head = verify_checkpoint(row.note, text)
        if head and head.size > trusted and (frontier := read_frontier(db, row.no, head)):
            found[row.no] = Log(row.no, key, signer or Signer(text, ""), head, frontier)
    return found


def _assess_log(
    db: apsw.Connection,
    row: LogRow | None,
    signer: Signer,
    anchor: Checkpoint | None,
    *,
    own: bool,
    syncs: bool,
) -> tuple[Log | None, list[Problem]]:
    key = _parse_key(signer.key)
    problems = [fork_problem(key.name, signer, own)] if signer.forked and not signer.limit else []
    # 1. The log is there, if this machine has ever seen it.
    if row is None:
        if anchor and (own or anchor.size):
            problems.append(behind_problem(key.name, 0, anchor.size, own, syncs))
        return None, problems

    # 2. Its checkpoint is signed by its key. A retired key counts only up to its limit.
    head = verify_checkpoint(row.note, signer.key)
    limit = verify_checkpoint(signer.limit, signer.key) if signer.limit else None
    if head and limit and head.size >= limit.size:
        head = limit
    if anchor and (head is None or head.size < anchor.size) and read_frontier(db, row.no, anchor):
        # The anchor is a checkpoint too, and the tree still matches it.
        head = anchor
        message = f"The checkpoint of {key.name} in the store was changed. " + REPAIR
        problems.append(Problem("head", message, log=key.name))
    if head is None:
        return None, [*problems, unsigned_problem(key.name, own)]

    # 3. The checkpoint extends the anchor. A shorter one is a rollback, and another history is a fork.
    frontier = read_frontier(db, row.no, head)
    if anchor and head.size < anchor.size:
        problems.append(behind_problem(key.name, head.size, anchor.size, own, syncs))
    elif anchor and frontier and not extends(db, row.no, head, anchor) and not signer.forked:
        intact = head.size == anchor.size or _prefix_is_intact(db, row.no, head, anchor.size)
        problems.append(fork_problem(key.name, signer, own) if intact else tree_problem(key.name, own))
    # 4. The tree's right edge gives the signed root, so that an append cannot sign anything else.
    if frontier is None:
        problems.append(tree_problem(key.name, own))
    return Log(row.no, key, signer, head, frontier), problems


def extends(db: apsw.Connection, no: int, head: Checkpoint, anchor: ClaimedCheckpoint) -> bool:
    """Return whether the stored tree proves that `anchor`, which is no larger, is a prefix of `head`."""
    if head.size == anchor.size:
        return head.root == anchor.root
    return read_frontier(db, no, anchor) is not None and _prefix_is_intact(db, no, head, anchor.size)


def cut_log(db: apsw.Connection, log: Log, size: int) -> Log:
    """Return the log as it was at a size. The root is not signed, but it is proven to be a prefix of one that is."""
    if size >= log.head.size:
        return log
    frontier = Frontier(size, node_reader(db, log.no)(frontier_nodes(size)))
    if size and not _prefix_is_intact(db, log.no, log.head, size):
        raise DamagedTreeError
    return log._replace(head=Checkpoint(log.origin, size, frontier.root(), ""), frontier=frontier)


def _prefix_is_intact(db: apsw.Connection, no: int, head: Checkpoint, size: int) -> bool:
    """Return whether the stored frontier at an earlier size belongs to the checkpoint's tree."""
    # The path of leaf `size` passes every full subtree to its left, and those form that frontier.
    leaf = read_nodes(db, no, [(0, size)]).get((0, size))
    return leaf is not None and bool(verify_leaves(db, no, head, {size: leaf}))


def unsigned_ranges(held: Mapping[int, Log], state: State | None = None) -> list[tuple[int, int]]:
    """Return the inclusive ranges of positions that no checkpoint covers, except where an import is staging rows."""
    logs = sorted(held.values(), key=lambda log: log.no)
    if state and "logs" in state.settings.get("importing", ()):
        return [(log.end, log.start + LOG_SPAN - 1) for log in logs if log.origin == state.current]
    firsts = [_LOWEST_ROWID, *(log.end for log in logs)]
    lasts = [*(log.start - 1 for log in logs), _HIGHEST_ROWID]
    return list(zip(firsts, lasts, strict=True))
