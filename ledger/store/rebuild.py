"""Makes the store anew from its records: fresh trees, fresh projections, and nothing that was added to it.

The new database is built aside, each tree is held against its signed root, and only then is it copied over
the live one, in one transaction. That also mends what SQL could not, such as a broken page in an index.
"""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import apsw

from ledger.errors import IntegrityError
from ledger.keydir.state import State, TrustedState
from ledger.store.database import CORRUPTION_ERRORS, RESTORE_OR_SALVAGE, connect, create_tables, truncate_wal
from ledger.store.health import Health, Log, assess, fork_problem, unsigned_ranges, verify_checkpoint
from ledger.store.salvage import salvage_rows
from ledger.store.scan import read_leaves, read_records
from ledger.store.snapshot import Snapshot, parse_verified
from ledger.store.store import Store
from ledger.store.tree import read_nodes
from ledger.store.writer import Incoming, Writer
from ledger.system.files import make_private_folder, write_atomically
from ledger.system.progress import Progress, no_progress
from ledger.tlog.tree import Frontier, leaf_hash, node_hash

_BATCH = 2048


class Batch(NamedTuple):
    positions: range
    records: dict[int, bytes]
    stored: dict[int, bytes]
    computed: dict[int, bytes]
    """The hashes of the stored records."""


Choice = Callable[[apsw.Connection, Log, Batch, int], bytes | None]
"""One way to pick the leaf hash at a position, where a record and its stored hash may disagree."""


class IntactLog(NamedTuple):
    """A log whose signed root the file can still give, and how."""

    log: Log
    choose: Choice
    forked: bool = False
    """It contradicts its anchor, which a damaged tree may have hidden until now."""


def repair(store: Store, progress: Progress = no_progress) -> tuple[list[Path], list[str]]:
    """Gives the files of evidence, and the other logs that were beyond mending and must be fetched again."""
    with store.locked() as keys, ExitStack() as stack:
        store.pool.close()
        trust = keys.read()
        db = file = stack.enter_context(closing(connect(store.path)))
        evidence = []
        try:
            db.execute("SELECT 1 FROM logs, entries, leaves, nodes, set_aside LIMIT 0")
            health = assess(db, trust)
        except CORRUPTION_ERRORS:
            file.close()  # `gathered` opens the file itself, and closing that would drop this one's POSIX locks
            db = stack.enter_context(salvage_rows(store, trust))
            file = stack.enter_context(closing(connect(store.path)))
            health, evidence = assess(db, trust), [_keep_whole(store, file)]
        live = Snapshot(db, trust, health)
        live.require("reads")
        logs = find_intact_logs(live)
        if find_irreplaceable(live, logs):
            raise IntegrityError(
                (
                    "Neither the records nor the stored hashes give the signed root, so nothing was changed. "
                    "Import a bundle or a sync file that has the damaged records. " + RESTORE_OR_SALVAGE
                ),
                code="store_damaged",
            )
        stopped = [t for t in live.problems if t.kind in ("behind", "forked") and t.stops == "writes"]
        stopped += [
            fork_problem(s.log.origin, s.log.signer, True) for s in logs if s.forked and s.log == live.own
        ]
        with rebuild_aside(store, live, trust.state, logs, progress) as writer:
            writer.problems = tuple(stopped)
            evidence += install(store, live, writer, file)
        if writer.own and not stopped:
            keys.anchor(writer.own.head)
        keys.clear_pending("rebuild")
    store.scrub()
    return evidence, [log.origin for no, log in live.held.items() if no not in writer.held]


def find_irreplaceable(live: Snapshot, kept: Sequence[IntactLog]) -> set[str]:
    """Logs that the file has, that are beyond mending, and that no other machine can be counted on to send again."""
    there = {log.origin for log in live.held.values()} | {
        t.log for t in live.problems if t.kind == "unsigned"
    }
    return {
        origin
        for origin, signer in live.state.signers.items()
        if origin in there - {found.log.origin for found in kept}
        and (origin == live.state.current or (signer.limit and not signer.dropped))
    }


@contextmanager
def rebuild_aside(
    store: Store, live: Snapshot, state: State, logs: Sequence[IntactLog], progress: Progress
) -> Iterator[Writer]:
    """An open transaction on a scratch database that has these logs, up to the heads given, under `state`."""
    with closing(connect("", create=True)) as fresh:
        fresh.pragma("page_size", live.db.pragma("page_size"))
        fresh.execute("BEGIN")
        create_tables(fresh, store.projections.schema)
        # No anchors: a log that is behind or forked is copied as it stands.
        writer = Writer(
            fresh, store.keys, TrustedState(state, {}, live.erased), Health({}, ()), store.projections
        )
        for log, *_ in logs:
            writer.open_log(log.key, log.no)
        for log, choose, _ in logs:
            writer.extend(log.key, log.head, _incoming(live, fresh, log, choose, progress))
        yield writer


def install(store: Store, live: Snapshot, writer: Writer, file: apsw.Connection) -> list[Path]:
    """Commits the scratch database and copies it over the store's file. Gives the files of evidence."""
    writer.seal()
    writer.db.execute("COMMIT")
    kept = {log.origin for log in writer.held.values()}
    evidence = _keep_evidence(store, live, {no: log for no, log in live.held.items() if log.origin in kept})
    with file.backup("main", writer.db, "main") as backup:
        backup.step()
    truncate_wal(file, 1000)
    return evidence


def find_intact_logs(live: Snapshot) -> list[IntactLog]:
    return [found for log in live.held.values() if (found := _sound(live, log))]


def _sound(live: Snapshot, log: Log) -> IntactLog | None:
    anchor = verify_checkpoint(live.anchors.get(log.origin, ""), log.signer.key)
    for choose in (_stored_first, _records_first, _by_parent):
        edge, forked = Frontier(), False
        with suppress(*CORRUPTION_ERRORS):
            for leaf in iter_leaves(live.db, log, choose):
                edge.append(leaf)
                forked |= bool(anchor and anchor.size == edge.size and anchor.root != edge.root())
        if (edge.size, edge.root()) == (log.head.size, log.head.root):
            return IntactLog(log, choose, forked)
    return None


def iter_leaves(db: apsw.Connection, log: Log, choose: Choice) -> Iterator[bytes]:
    for batch in _batches(db, log):
        for pos in batch.positions:
            yield choose(db, log, batch, pos) or b""


def _batches(db: apsw.Connection, log: Log) -> Iterator[Batch]:
    first = log.start
    while first < log.end:
        records, end = read_records(db, first, min(first + _BATCH, log.end))
        computed = {pos: leaf_hash(raw) for pos, raw in records.items()}
        yield Batch(range(first, end), records, read_leaves(db, first - 1, end + 1), computed)
        first = end


def _stored_first(db: apsw.Connection, log: Log, batch: Batch, pos: int) -> bytes | None:
    return batch.stored.get(pos) or batch.computed.get(pos)


def _records_first(db: apsw.Connection, log: Log, batch: Batch, pos: int) -> bytes | None:
    return batch.computed.get(pos) or batch.stored.get(pos)


def _by_parent(db: apsw.Connection, log: Log, batch: Batch, pos: int) -> bytes | None:
    """For a file with both kinds of damage: the node above says which of the two was signed."""
    stored, computed = batch.stored.get(pos), batch.computed.get(pos)
    if not stored or not computed or stored == computed:
        return stored or computed
    if pos ^ 1 >= log.end:  # the last leaf has no parent yet, but is part of the right edge
        return stored if log.edge else computed
    node = (1, (pos - log.start) >> 1)
    parent = read_nodes(db, log.no, [node]).get(node)
    siblings = [hashes[pos ^ 1] for hashes in (batch.stored, batch.computed) if pos ^ 1 in hashes]
    pairs = [(sibling, computed) if pos % 2 else (computed, sibling) for sibling in siblings]
    return computed if any(node_hash(*pair) == parent for pair in pairs) else stored


def _incoming(
    live: Snapshot, fresh: apsw.Connection, log: Log, choose: Choice, progress: Progress
) -> Iterator[Incoming]:
    for batch in _batches(live.db, log):
        progress("Rebuilding", batch.positions.start - log.start, log.head.size)
        for pos in batch.positions:
            leaf, raw = choose(live.db, log, batch, pos) or b"", batch.records.get(pos)
            record = parse_verified(pos, leaf, raw) if raw and batch.computed[pos] == leaf else None
            if raw and not record and leaf not in live.erased:
                # An altered record stays where it is, as evidence, until it is restored or forgotten.
                fresh.execute("INSERT INTO entries VALUES (?, CAST(? AS TEXT))", (pos, raw))
            yield Incoming(leaf, record.raw, record.data) if record else Incoming(leaf)


def _keep_evidence(store: Store, live: Snapshot, kept: Mapping[int, Log]) -> list[Path]:
    """Saves what the new database will lack: rows that no head covers, or a broken file whole."""
    try:
        if any(
            live.db.execute(f"PRAGMA quick_check({table})").get != "ok" for table in ("entries", "leaves")
        ):
            raise apsw.CorruptError
        columns = "CAST(pos AS INTEGER), CAST(record AS BLOB)"
        rows = live.db.execute(f"SELECT {columns} FROM set_aside").fetchall()
        for gap in unsigned_ranges(kept):
            rows += live.db.execute(f"SELECT {columns} FROM entries WHERE pos BETWEEN ? AND ?", gap)
    except CORRUPTION_ERRORS:
        return [_keep_whole(store, live.db)]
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


def _keep_whole(store: Store, db: apsw.Connection) -> Path:
    path = store.evidence("damaged").with_suffix(".db")
    make_private_folder(path.parent)
    with closing(apsw.Connection(str(path))) as copy, copy.backup("main", db, "main") as backup:
        backup.step()
    return path
