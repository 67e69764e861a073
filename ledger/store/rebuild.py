"""Rebuild `ledger.db` from its records: new trees, and nothing that someone else added.

A scratch database is built, each tree is verified against its signed root, and only then is it copied over
the live one, in one transaction. That also repairs what SQL could not, such as a corrupt page.
"""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import apsw

from ledger.errors import IntegrityError
from ledger.proof.tree import Frontier, leaf_hash, node_hash
from ledger.store.database import CORRUPTION_ERRORS, RESTORE_OR_SALVAGE, connect, create_tables, truncate_wal
from ledger.store.health import (
    Health,
    Log,
    assess_health,
    find_untrusted,
    read_log_rows,
    unsigned_ranges,
    verify_checkpoint,
)
from ledger.store.log import LogStore
from ledger.store.problems import fork_problem
from ledger.store.salvage import salvage_rows
from ledger.store.scan import read_leaves, read_records
from ledger.store.snapshot import LogSnapshot, parse_verified
from ledger.store.state import State, TrustedState
from ledger.store.tree import node_key, read_nodes
from ledger.store.writer import ForkError, Incoming, LogWriter
from ledger.system.files import make_private_folder, write_atomically
from ledger.system.progress import Progress, no_progress

_BATCH = 2048


class Batch(NamedTuple):
    positions: range
    records: dict[int, bytes]
    stored: dict[int, bytes]
    computed: dict[int, bytes]
    """The hashes of the stored records."""


Strategy = Callable[[apsw.Connection, Log, Batch, int], bytes | None]
"""A strategy for choosing the leaf hash at a position, where a record and its stored hash may disagree."""


class IntactLog(NamedTuple):
    """A log whose signed root can still be computed from the file, and the strategy that does it."""

    log: Log
    choose: Strategy
    forked: bool = False
    """It contradicts its anchor, which a damaged tree may have hidden until now."""


def rebuild_log(store: LogStore, progress: Progress) -> tuple[list[Path], list[str]]:
    """Rebuild the file. Return the evidence files, and the other logs that must be fetched again.

    The first try takes the lock only at its end. It fails if writers have done more than append meanwhile.
    """
    with suppress(ForkError, _NeedsLock):
        return _rebuild(store, progress, is_locked=False)
    with store.locked():
        return _rebuild(store, progress, is_locked=True)


class _NeedsLock(Exception):
    pass


def _rebuild(store: LogStore, progress: Progress, *, is_locked: bool) -> tuple[list[Path], list[str]]:
    with store.translate_errors(), ExitStack() as stack:
        store.pool.close()
        keys = store.keys
        trust = keys.read()
        db = file = stack.enter_context(closing(connect(store.path)))
        evidence = []
        try:
            db.execute("BEGIN; SELECT 1 FROM logs, entries, leaves, nodes, set_aside LIMIT 0")
            health = assess_health(db, trust, store.advisor)
        except CORRUPTION_ERRORS:
            if not is_locked:
                raise _NeedsLock from None
            file.close()  # `salvage_rows` opens and closes the file, which would drop our POSIX locks
            db = stack.enter_context(salvage_rows(store, trust))
            file = stack.enter_context(closing(connect(store.path)))
            health, evidence = assess_health(db, trust, store.advisor), [_save_whole_file(store, file)]
        live = LogSnapshot(db, trust, health)
        live.require("reads")
        logs = find_intact_logs(live)
        if find_irreplaceable(live, logs):
            raise IntegrityError(
                "Neither the records nor the stored hashes match the signed root, so nothing was changed. "
                "Import a bundle or a sync file that has the damaged records. " + RESTORE_OR_SALVAGE,
                code="store_damaged",
            )
        blocking = [p for p in live.problems if p.kind in ("behind", "forked") and p.stops == "writes"]
        for log, _, forked in logs:
            if forked and log == live.own:
                blocking.append(fork_problem(log.origin, log.signer, True))
        with rebuild_in_scratch(store, live, trust.state, logs, progress) as writer, store.locked():
            if db.in_transaction:
                db.execute("ROLLBACK")
            if not is_locked:
                now = keys.read()
                live = _copy_appended(
                    LogSnapshot(db, now, assess_health(db, now, store.advisor)), live, writer
                )
            evidence += install(store, live, writer, file)
            if writer.own and not blocking:
                keys.anchor(writer.own.head)
    return evidence, [log.origin for no, log in live.held.items() if no not in writer.held]


def _copy_appended(now: LogSnapshot, before: LogSnapshot, writer: LogWriter) -> LogSnapshot:
    """Bring the scratch database up to `now`, and return that."""
    if (now.state, now.erased, now.held.keys()) != (before.state, before.erased, before.held.keys()):
        raise _NeedsLock
    for no, copy in list(writer.held.items()):
        if (log := now.held[no]).head != copy.head:
            writer.extend(
                log.key,
                log.head,
                _read_incoming(now, writer.db, log, _prefer_stored, no_progress, copy.head.size),
            )
    return now


def find_irreplaceable(live: LogSnapshot, kept: Sequence[IntactLog]) -> set[str]:
    """Return the file's logs that cannot be repaired, and that no other machine is sure to send again."""
    present = {log.origin for log in live.held.values()}
    present |= {problem.log for problem in live.problems if problem.kind == "unsigned" and problem.log}
    damaged = present - {intact.log.origin for intact in kept}
    return {
        origin
        for origin, signer in live.state.signers.items()
        if origin in damaged and (origin == live.state.current or (signer.limit and not signer.dropped))
    }


@contextmanager
def rebuild_in_scratch(
    store: LogStore, live: LogSnapshot, state: State, logs: Sequence[IntactLog], progress: Progress
) -> Iterator[LogWriter]:
    """Yield a writer on a scratch database that holds these logs, up to their checkpoints, under `state`."""
    with closing(connect("", create=True)) as scratch:
        with suppress(*CORRUPTION_ERRORS), closing(connect(store.path)) as file:
            scratch.pragma("page_size", file.pragma("page_size"))  # or it could not be copied in
        scratch.execute("BEGIN")
        create_tables(scratch)
        # No anchors: a log that is behind or forked is copied as it is.
        trust = TrustedState(state, {}, live.erased)
        writer = LogWriter(scratch, store.keys, trust, Health({}, ()))
        for log, *_ in logs:
            writer.open_log(log.key, log.no)
        for log, choose, _ in logs:
            writer.extend(log.key, log.head, _read_incoming(live, scratch, log, choose, progress))
        yield writer


def install(store: LogStore, live: LogSnapshot, writer: LogWriter, file: apsw.Connection) -> list[Path]:
    """Commit the scratch database and copy it over the store's file. Return the evidence files."""
    writer.seal()
    untrusted = find_untrusted(live.unverified.db, writer.state)
    for log in untrusted.values():
        _copy_untrusted(live, writer.db, log)
    writers = [(key,) for key, row in read_log_rows(live.unverified.db).items() if row.wrote]
    writer.db.executemany("UPDATE logs SET own = 2 WHERE key = ? AND NOT own", writers)
    writer.db.execute("COMMIT")
    origins = {log.origin for log in writer.held.values()}
    kept = {no: log for no, log in live.held.items() if log.origin in origins}
    evidence = _save_evidence(store, live, kept | untrusted)
    with file.backup("main", writer.db, "main") as backup:
        backup.step()
    truncate_wal(file, 1000)
    return evidence


def _copy_untrusted(live: LogSnapshot, scratch: apsw.Connection, log: Log) -> None:
    """Copy a log as it is stored, except for what is there already. It is verified once its key is trusted."""
    scratch.execute(
        "INSERT INTO logs(no, key, checkpoint, own) VALUES (?1, ?2, ?3, 0)"
        " ON CONFLICT (no) DO UPDATE SET checkpoint = ?3",
        (log.no, log.signer.key, log.head.note),
    )
    for batch in _read_batches(live.unverified.db, log):
        records = [row for row in batch.records.items() if batch.computed[row[0]] not in live.erased]
        leaves = [row for row in batch.stored.items() if row[0] in batch.positions]
        scratch.executemany("INSERT OR IGNORE INTO entries VALUES (?, CAST(? AS TEXT))", records)
        scratch.executemany("INSERT OR IGNORE INTO leaves VALUES (?, ?)", leaves)
    span = node_key(log.start, 0), node_key(log.end, 0)
    nodes = live.unverified.db.execute("SELECT * FROM nodes WHERE place >= ? AND place < ?", span)
    scratch.executemany("INSERT OR IGNORE INTO nodes VALUES (?, ?)", nodes)


def find_intact_logs(live: LogSnapshot) -> list[IntactLog]:
    return [found for log in live.held.values() if (found := _find_strategy(live, log))]


def _find_strategy(live: LogSnapshot, log: Log) -> IntactLog | None:
    anchor = verify_checkpoint(live.anchors.get(log.origin, ""), log.signer.key)
    for choose in (_prefer_stored, _prefer_record, _choose_by_parent):
        frontier, forked = Frontier(), False
        with suppress(*CORRUPTION_ERRORS):
            for leaf in iter_leaves(live.unverified.db, log, choose):
                frontier.append(leaf)
                if anchor and anchor.size == frontier.size:
                    forked = anchor.root != frontier.root()
        if (frontier.size, frontier.root()) == (log.head.size, log.head.root):
            return IntactLog(log, choose, forked)
    return None


def iter_leaves(db: apsw.Connection, log: Log, choose: Strategy) -> Iterator[bytes]:
    for batch in _read_batches(db, log):
        for pos in batch.positions:
            yield choose(db, log, batch, pos) or b""


def _read_batches(db: apsw.Connection, log: Log, start: int = 0) -> Iterator[Batch]:
    first = log.start + start
    while first < log.end:
        records, end = read_records(db, first, min(first + _BATCH, log.end))
        computed = {pos: leaf_hash(raw) for pos, raw in records.items()}
        yield Batch(range(first, end), records, read_leaves(db, first - 1, end + 1), computed)
        first = end


def _prefer_stored(db: apsw.Connection, log: Log, batch: Batch, pos: int) -> bytes | None:
    return batch.stored.get(pos) or batch.computed.get(pos)


def _prefer_record(db: apsw.Connection, log: Log, batch: Batch, pos: int) -> bytes | None:
    return batch.computed.get(pos) or batch.stored.get(pos)


def _choose_by_parent(db: apsw.Connection, log: Log, batch: Batch, pos: int) -> bytes | None:
    """Let the parent node decide which hash was signed. This handles damage to both records and hashes."""
    stored, computed = batch.stored.get(pos), batch.computed.get(pos)
    if not stored or not computed or stored == computed:
        return stored or computed
    if pos ^ 1 >= log.end:  # the last leaf has no parent yet, but is part of the frontier
        return stored if log.frontier else computed
    node = (1, (pos - log.start) >> 1)
    parent = read_nodes(db, log.no, [node]).get(node)
    siblings = [hashes[pos ^ 1] for hashes in (batch.stored, batch.computed) if pos ^ 1 in hashes]
    pairs = [(sibling, computed) if pos % 2 else (computed, sibling) for sibling in siblings]
    return computed if any(node_hash(*pair) == parent for pair in pairs) else stored


def _read_incoming(
    live: LogSnapshot,
    scratch: apsw.Connection,
    log: Log,
    choose: Strategy,
    progress: Progress,
    start: int = 0,
) -> Iterator[Incoming]:
    for batch in _read_batches(live.unverified.db, log, start):
        progress("Rebuilding", batch.positions.start - log.start, log.head.size)
        for pos in batch.positions:
            leaf, raw = choose(live.unverified.db, log, batch, pos) or b"", batch.records.get(pos)
            record = parse_verified(pos, leaf, raw) if raw and batch.computed[pos] == leaf else None
            if raw and not record and leaf not in live.erased:
                # An altered record stays where it is, as evidence, until it is restored or forgotten.
                scratch.execute("INSERT INTO entries VALUES (?, CAST(? AS TEXT))", (pos, raw))
            yield Incoming(leaf, record.raw, record.data) if record else Incoming(leaf)


def _save_evidence(store: LogStore, live: LogSnapshot, kept: Mapping[int, Log]) -> list[Path]:
    """Save what the new database will lack: the unsigned rows, or the whole file if it is corrupt."""
    try:
        for table in ("entries", "leaves"):
            if live.unverified.db.execute(f"PRAGMA quick_check({table})").get != "ok":
                raise apsw.CorruptError
        columns = "CAST(pos AS INTEGER), CAST(record AS BLOB)"
        rows = live.unverified.db.execute(f"SELECT {columns} FROM set_aside").fetchall()
        for gap in unsigned_ranges(kept):
            rows += live.unverified.db.execute(
                f"SELECT {columns} FROM entries WHERE pos BETWEEN ? AND ?", gap
            )
    except CORRUPTION_ERRORS:
        return [_save_whole_file(store, live.unverified.db)]
    lines = [
        json.dumps({"position": pos, "record": raw.decode(errors="replace")}) + "\n"
        for pos, raw in rows
        if isinstance(raw, bytes) and leaf_hash(raw) not in live.erased
    ]
    if not lines:
        return []
    path = store.evidence("unsigned").with_suffix(".jsonl")
    write_atomically(path, "".join(lines).encode())
    return [path]


def _save_whole_file(store: LogStore, db: apsw.Connection) -> Path:
    path = store.evidence("damaged").with_suffix(".db")
    make_private_folder(path.parent)
    with closing(apsw.Connection(str(path))) as copy, copy.backup("main", db, "main") as backup:
        backup.step()
    return path
