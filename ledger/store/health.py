"""Check the database's checkpoints against the trusted keys and anchors."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Literal, NamedTuple

import apsw

from ledger.errors import REPAIR, Code, IntegrityError, MemsealError, run
from ledger.proof.checkpoint import Checkpoint, log_key, open_checkpoint, parse_key
from ledger.proof.note import VerifierKey
from ledger.proof.tree import Frontier
from ledger.store.database import REPAIR_OR_SALVAGE, RESTORE_OR_SALVAGE, schema_changes
from ledger.store.state import Signer, State, TrustedState
from ledger.store.tree import LOG_SPAN, MAX_LOGS, position, read_frontier, read_nodes, verify_leaves


class Log(NamedTuple):
    """A log whose checkpoint is signed by a trusted key."""

    no: int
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


class Problem(NamedTuple):
    kind: Literal[
        "foreign",
        "unsigned",
        "behind",
        "forked",
        "tree",
        "head",
        "stray",
        "untrusted",
        "schema",
        "lost",
        "index",
        "gap",
        "roster",
    ]
    message: str
    stops: Literal["nothing", "writes", "reads"] = "nothing"
    log: str | None = None

    def error(self) -> IntegrityError:
        return IntegrityError(self.message, code=_CODES.get(self.kind, "store_damaged"))


_CODES: dict[str, Code] = {
    "foreign": "foreign_store",
    "behind": "rolled_back",
    "forked": "forked",
    "lost": "store_lost",
}


class Health(NamedTuple):
    held: Mapping[int, Log]
    problems: tuple[Problem, ...]


FOREIGN = Problem(
    "foreign",
    "This store is signed by a key that this key directory does not know for it. In a container, mount the "
    "store's key directory too, and name it with --key-dir or MEMSEAL_KEY_DIR. If that directory is lost, or "
    "you moved the store here from another machine, " + run("recover") + " to see and accept its keys. "
    "To share memory, give each machine its own data directory and use `memseal sync`. "
    "A file-sync tool must not copy the data directory.",
    "reads",
)
LOST = Problem(
    "lost",
    "The store that was at this path is gone. If you can, import a bundle or sync to bring its memories back. "
    "Then " + run("recover") + " to acknowledge the loss.",
)
UNSIGNED_ROWS = Problem(
    "stray", "The store holds unsigned rows, which are never shown. " + run("audit") + ", then " + REPAIR
)
SET_ASIDE = Problem(
    "stray", "Rows that failed verification were set aside. To move them to the evidence folder, " + REPAIR
)
ROSTER_FORK = Problem(
    "roster",
    "The members of this encrypted space disagree on who belongs to it, so sync has stopped. To see both "
    "sides, " + run("sync") + ".",
)

_CATCH_UP = run("sync") + " or " + run("import", "BUNDLE") + " to get them back, or "
_CATCH_UP += run("recover") + " to continue without them."
_MAX_SIGNATURES = 100
_parse_key = lru_cache(maxsize=256)(parse_key)


@lru_cache(maxsize=256)
def verify_checkpoint(note: str, key: str) -> Checkpoint | None:
    """Return the checkpoint if this key signed it. Other signatures are dropped, so that it fits an anchor's slot."""
    text, _, signatures = note.partition("\n\n")
    for line in signatures.split("\n")[:_MAX_SIGNATURES]:
        with suppress(MemsealError):
            head = open_checkpoint(f"{text}\n\n{line}\n", _parse_key(key))
            return head if head.size < LOG_SPAN else None
    return None


class LogRow(NamedTuple):
    no: int
    note: str
    own: bool
    wrote: bool
    """The log is the one that was last written in this file, or an earlier one."""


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


def assess_health(db: apsw.Connection, trust: TrustedState) -> Health:
    state, rows = trust.state, read_log_rows(db)
    earlier_keys = {
        signer.key
        for origin, signer in state.signers.items()
        if signer.own
        and (signer.limit or signer.dropped or origin in state.settings.get("abandonedLogs", ()))
    }
    current = state.signers[state.current].key if state.current else None
    if not any(key == current or (row.own and key in earlier_keys) for key, row in rows.items()):
        return Health({}, (FOREIGN if rows else _unsigned_problem(state.current or "", own=True),))

    held: dict[int, Log] = {}
    problems = [LOST] if state.lost else []
    for origin, signer in state.signers.items():
        anchor = verify_checkpoint(trust.anchors[origin], signer.key) if origin in trust.anchors else None
        log, found = _assess_log(db, rows.get(signer.key), signer, anchor, own=origin == state.current)
        if log:
            held[log.no] = log
        if not found and signer.key in _list_removed(state):
            found = _check_limit_is_reached(origin, log, signer)
        if not signer.dropped:
            problems += found
    if state.settings.get("encrypt", {}).get("rival"):
        problems.append(ROSTER_FORK)
    sql = "SELECT 1 FROM entries WHERE pos BETWEEN ? AND ? LIMIT 1"
    has_unsigned_rows = any(db.execute(sql, gap).get for gap in unsigned_ranges(held, state))
    if has_unsigned_rows and (untrusted := find_untrusted(db, state)):
        problems += [_untrusted_problem(state, log, rows[log.signer.key].wrote) for log in untrusted.values()]
        gaps = unsigned_ranges(held | untrusted, state)
        has_unsigned_rows = any(db.execute(sql, gap).get for gap in gaps)
    if has_unsigned_rows:
        problems.append(UNSIGNED_ROWS)
    elif db.execute("SELECT 1 FROM set_aside LIMIT 1").get:
        problems.append(SET_ASIDE)
    return Health(dict(sorted(held.items())), tuple(problems))


def _list_removed(state: State) -> Collection[str]:
    """Return the keys that a roster has removed."""
    branch = state.settings.get("encrypt", {}).get("branch")
    return list(branch["chain"][-1]["roster"]["removed"]) if branch else []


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


def _untrusted_problem(state: State, log: Log, wrote_store: bool) -> Problem:
    key, is_synced = log.signer.key, "encrypt" in state.settings
    message = (
        f"The store has records that {key} signed and this key directory does not trust. They are kept, but not "
        "shown. A container that lacks the key directory writes them, or the key directory is an older copy. "
    )
    if key in _list_removed(state):
        return Problem("untrusted", message + "That key was removed. " + run("sync") + ".")
    step = run("trust", "add", key, "--own")
    if is_synced and wrote_store and not log.signer.limit:
        step = run("recover")  # a key that is trusted by hand is not synced onward
    if is_synced:
        step = run("sync") + ", and if this lasts, " + step
    hide = run("trust", "remove", key, "--drop")
    return Problem("untrusted", message + "If they are yours, " + step + ". If not, " + hide + ".")


def _check_limit_is_reached(origin: str, log: Log | None, signer: Signer) -> list[Problem]:
    """Warn while a removed member's log is short of its limit, since until then it may be another branch."""
    limit = signer.limit and verify_checkpoint(signer.limit, signer.key)
    if not (limit and log and log.head.size < limit.size):
        return []
    message = (
        f"The log {origin} was removed at {limit.size} records, of which this store has {log.head.size}. "
    )
    return [Problem("behind", message + "For the rest, " + run("sync") + ".", log=origin)]


def _assess_log(
    db: apsw.Connection, row: LogRow | None, signer: Signer, anchor: Checkpoint | None, *, own: bool
) -> tuple[Log | None, list[Problem]]:
    key = _parse_key(signer.key)
    problems = [fork_problem(key.name, signer, own)] if signer.forked and not signer.limit else []
    if row is None:
        if anchor and (own or anchor.size):
            problems.append(behind_problem(key.name, 0, anchor.size, own))
        return None, problems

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
        return None, [*problems, _unsigned_problem(key.name, own)]

    frontier = read_frontier(db, row.no, head)
    if anchor and head.size < anchor.size:
        problems.append(behind_problem(key.name, head.size, anchor.size, own))
    elif anchor and frontier and not extends(db, row.no, head, anchor) and not signer.forked:
        intact = head.size == anchor.size or _prefix_is_intact(db, row.no, head, anchor.size)
        problems.append(fork_problem(key.name, signer, own) if intact else _tree_problem(key.name, own))
    if frontier is None:
        problems.append(_tree_problem(key.name, own))
    return Log(row.no, key, signer, head, frontier), problems


def extends(db: apsw.Connection, no: int, head: Checkpoint, anchor: Checkpoint) -> bool:
    """Return whether the stored tree proves that `anchor`, which is no larger, is a prefix of `head`."""
    if head.size == anchor.size:
        return head.root == anchor.root
    return read_frontier(db, no, anchor) is not None and _prefix_is_intact(db, no, head, anchor.size)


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
    starts = [-(1 << 63), *(log.end for log in logs)]
    return list(zip(starts, [*(log.start - 1 for log in logs), (1 << 63) - 1], strict=True))


def behind_problem(origin: str, size: int, anchored: int, own: bool) -> Problem:
    name = "This store's log" if own else f"The log {origin}"
    message = (
        f"{name} has {size} of the {anchored} records that this machine has seen: it was cut short, or an older "
        "copy was restored. " + _CATCH_UP
    )
    return Problem("behind", message, "writes" if own else "nothing", origin)


def fork_problem(origin: str, signer: Signer, own: bool) -> Problem:
    return Problem("forked", fork_message(origin, signer, own), "writes" if own else "nothing", origin)


def fork_message(origin: str, signer: Signer, own: bool) -> str:
    if own:
        return (
            "Another copy of this store's key has written to its log, so this machine or its directories were "
            "cloned or restored. To keep every memory and get a new key, " + run("recover") + "."
        )
    if signer.limit:
        return (
            f"The retired key of {signer.name} ({origin}) has signed another history than the trusted one, "
            "and it was not imported. Someone still has that key."
        )
    return (
        f"The log of {signer.name} ({origin}) has forked: its key signed two histories, so nothing more is imported "
        "from it. The machine that has the key must take a new one, which its next sync does. If you trusted the "
        "key by hand, wait until one copy of it has imported its export into the other, and that has recovered. Then "
        + run("trust", "remove", signer.key)
        + " to retire it here."
    )


def _tree_problem(origin: str, own: bool) -> Problem:
    message = f"The stored tree of {'this store' if own else origin} does not match its signed root. "
    return Problem("tree", message + REPAIR_OR_SALVAGE, "writes" if own else "nothing", origin)


def _unsigned_problem(origin: str, own: bool) -> Problem:
    if own:
        message = "No valid checkpoint matches this store's records, so none can be shown. "
        return Problem("unsigned", message + RESTORE_OR_SALVAGE, "reads", origin)
    advice = run("repair") + ", then sync or import it again."
    return Problem("unsigned", f"No valid checkpoint matches the copy of {origin}. " + advice, log=origin)
