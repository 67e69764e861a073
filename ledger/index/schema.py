"""The derived tables, and the rows that each record yields. They are untrusted, and never shown as text."""

from collections.abc import Iterable, Iterator
from hashlib import sha256
from typing import Any

from ledger.format.events import Event, Ref, read_event
from ledger.format.record import HEX_HASH, ORIGIN, is_count, matches
from ledger.format.times import time_ms
from ledger.index.fitness import FULL, Effect
from ledger.store.snapshot import Snapshot, VerifiedRecord
from ledger.store.tree import LOG_SPAN

SCHEMA = (
    "CREATE TABLE memories (pos INTEGER PRIMARY KEY, id TEXT NOT NULL, at INTEGER NOT NULL, text INTEGER NOT NULL,"
    " type TEXT NOT NULL, category TEXT, project TEXT, mark INTEGER NOT NULL, born INTEGER NOT NULL,"
    f" fitness INTEGER NOT NULL DEFAULT {FULL}, accesses INTEGER NOT NULL DEFAULT 0,"
    " reinforcements INTEGER NOT NULL DEFAULT 0, idle_since INTEGER NOT NULL,"
    " archived INTEGER NOT NULL DEFAULT 0, superseded_by INTEGER)",
    "CREATE INDEX memories_by_id ON memories (id)",
    "CREATE INDEX memories_by_time ON memories (at)",
    "CREATE INDEX memories_by_text ON memories (text)",
    "CREATE INDEX memories_by_type ON memories (type, at) WHERE type <> 'fact'",
    "CREATE INDEX memories_by_category ON memories (category, at) WHERE category NOT NULL",
    "CREATE INDEX memories_put_away ON memories (at) WHERE archived OR superseded_by NOT NULL",
    "CREATE TABLE tags (tag TEXT NOT NULL, pos INTEGER NOT NULL, PRIMARY KEY (tag, pos)) WITHOUT ROWID",
    # Memories that were copied from another log, by the `position_key` of the original.
    "CREATE TABLE copies (pos INTEGER PRIMARY KEY, original INTEGER NOT NULL)",
    "CREATE TABLE events (pos INTEGER PRIMARY KEY, clock INTEGER NOT NULL, op TEXT NOT NULL, at INTEGER NOT NULL)",
    "CREATE INDEX events_by_clock ON events (clock)",
    "CREATE INDEX events_by_op ON events (op) WHERE op <> 'access'",
    # What an event does to the memory at `target`, provided that its leaf's hash prefix is `mark`.
    "CREATE TABLE touches (target INTEGER NOT NULL, effect INTEGER NOT NULL, pos INTEGER NOT NULL,"
    " mark INTEGER NOT NULL, value INTEGER NOT NULL, PRIMARY KEY (target, effect, pos, mark)) WITHOUT ROWID",
    # An event that affects every memory of one log at a position below `bound`.
    "CREATE TABLE sweeps (bound INTEGER NOT NULL, pos INTEGER NOT NULL, effect INTEGER NOT NULL,"
    " value INTEGER NOT NULL, PRIMARY KEY (bound, pos)) WITHOUT ROWID",
)

COLUMNS = {
    "memories": "pos, id, at, text, type, category, project, mark, born",
    "tags": "pos, tag",
    "copies": "pos, original",
    "events": "pos, clock, op, at",
    "touches": "pos, target, effect, mark, value",
    "sweeps": "pos, bound, effect, value",
}
"""The columns that are derived from a single record, which is at `pos`."""

STATE_COLUMNS = (
    "CAST(ifnull(m.fitness, 0) AS INTEGER), CAST(ifnull(m.accesses, 0) AS INTEGER),"
    " CAST(ifnull(m.reinforcements, 0) AS INTEGER), CAST(ifnull(m.idle_since, 0) AS INTEGER),"
    " m.archived IS TRUE, CAST(m.superseded_by AS INTEGER)"
)
"""A `MemoryState` from `memories m`, as numbers whatever the file holds."""

BATCH = 2000
Row = tuple[Any, ...]


def hash_prefix(digest: bytes) -> int:
    """Truncate a hash to a small integer. It only finds candidates; the verified record decides."""
    return int.from_bytes(digest[:6])


def text_key(content_hash: str) -> int:
    return int(content_hash[:12], 16)


def position_key(ref: Ref) -> int:
    return hash_prefix(sha256(f"{ref.log} {ref.position}".encode()).digest())


def original_of(memory: VerifiedRecord) -> Ref | None:
    """Return the record that a copy was made from. A salvaged copy has the hash of what was found, even if altered."""
    source = memory.data.get("source")
    if not source or not matches(HEX_HASH, source.get("leafHash")):
        return None
    named = matches(ORIGIN, source.get("log")) and is_count(source.get("index"))
    return Ref(source["log"], source["index"], bytes.fromhex(source["leafHash"])) if named else None


def decay_start(memory: VerifiedRecord) -> int:
    """Return when a memory's idle time starts. A copy does not decay for the time before its import."""
    return time_ms(memory.data["source"]["at"] if "source" in memory.data else memory.data["createdAt"])


def locate(snapshot: Snapshot, ref: Ref) -> int | None:
    """Return a reference's position, if its log is in the snapshot. The log may not be that long yet."""
    log = snapshot.log_named(ref.log)
    return log.start + ref.position if log and ref.position < LOG_SPAN else None


def counts_differ(snapshot: Snapshot) -> bool:
    """Return whether any log's count of memories differs from its number of rows."""
    counts, sql = snapshot.memory_counts(), "SELECT count(*) FROM memories WHERE pos >= ? AND pos < ?"
    return any(
        counts[no] != snapshot.db.execute(sql, (log.start, log.end)).get for no, log in snapshot.logs.items()
    )


def position_batches(snapshot: Snapshot, table: str) -> Iterator[list[int]]:
    """Yield a table's positions in batches. No statement is open in between, so the caller may write."""
    last, sql = -1, f"SELECT pos FROM {table} WHERE pos > ? ORDER BY pos LIMIT {BATCH}"
    while (positions := [pos for (pos,) in snapshot.db.execute(sql, (last,))]) and max(positions) > last:
        yield positions
        last = max(positions)


def derive_rows(snapshot: Snapshot, records: Iterable[VerifiedRecord]) -> dict[str, list[Row]]:
    rows: dict[str, list[Row]] = {table: [] for table in COLUMNS}
    for record in records:
        if record.is_memory:
            _add_memory(rows, record)
        elif event := read_event(record.data):
            _add_event(rows, snapshot, record.pos, event)
        elif type(clock := record.data.get("clock")) is int:
            rows["events"].append((record.pos, clock, "", time_ms(record.data["createdAt"])))
    return rows


def _add_memory(rows: dict[str, list[Row]], memory: VerifiedRecord) -> None:
    pos, data = memory.pos, memory.data
    at, text = time_ms(data["createdAt"]), text_key(data["contentHash"])
    category = data["category"].casefold() if "category" in data else None
    labels = data["type"], category, data.get("project") or None
    start = decay_start(memory) if data.get("source") else at
    rows["memories"].append((pos, data["id"], at, text, *labels, hash_prefix(memory.leaf), start))
    if data["tags"]:
        rows["tags"] += [(pos, tag) for tag in {tag.casefold() for tag in data["tags"]}]
    if original := original_of(memory):
        rows["copies"].append((pos, position_key(original)))


def _add_event(rows: dict[str, list[Row]], snapshot: Snapshot, pos: int, event: Event) -> None:
    rows["events"].append((pos, event.clock, event.op, event.at))
    touches = {}
    for ref, effect, value in _list_effects(event):
        if (target := locate(snapshot, ref)) is not None:
            touches[target, int(effect), hash_prefix(ref.leaf)] = value
    rows["touches"] += [(pos, *touch, value) for touch, value in touches.items()]
    for origin, size in event.sizes:
        if size and (log := snapshot.log_named(origin)):
            effect = Effect.DECAY if event.op == "decay" else Effect.ARCHIVE
            rows["sweeps"].append((pos, log.start + min(size, LOG_SPAN - 1), int(effect), event.value))


def _list_effects(event: Event) -> list[tuple[Ref, Effect, int]]:
    match event.op:
        case "access":
            return [(ref, Effect.ACCESS, n) for ref, n in zip(event.targets, event.counts, strict=True)]
        case "reinforce" | "deprecate":
            return [(event.targets[0], Effect[event.op.upper()], 0)]
        case "relate":
            newer, older = event.targets
            if event.relation == "supersedes":
                return [
                    (newer, Effect.SUPERSEDES, hash_prefix(older.leaf)),
                    (older, Effect.SUPERSEDED, hash_prefix(newer.leaf)),
                ]
            return [(newer, Effect.RELATED_TO, 0), (older, Effect.RELATED_FROM, 0)]
    return []
