"""Lookups in the derived tables. Callers must verify the records at the positions returned."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import cast

from ledger.errors import InputError
from ledger.index.filters import ACTIVE, Filters
from ledger.index.fitness import Effect, MemoryState
from ledger.index.schema import STATE_COLUMNS, text_key
from ledger.store.snapshot import Snapshot, VerifiedRecord
from ledger.store.tree import IN_LIST, INDEX_BITS, in_list

MAX_DUPLICATES = 500

# The sort keys that come before the memory's time. All orders are descending.
_ORDERS = {
    "recent": (),
    "oldest": (),
    "fitness": ("m.fitness",),
    "weakest": ("-m.fitness",),
    "accesses": ("m.accesses",),
    "proven": ("m.fitness", "m.accesses"),
}

Cursor = tuple[int, ...]
Candidate = tuple[int, Cursor]
"""A position, and the cursor that continues after it."""


def parse_cursor(cursor: str | None, parts: int) -> Cursor | None:
    if cursor and not re.fullmatch(r"\.".join([r"-?[0-9]{1,18}"] * parts), cursor):
        raise InputError("`cursor` is not from this list. Pass `nextCursor` unchanged, or leave it out.")
    return tuple(map(int, cursor.split("."))) if cursor else None


def in_order(
    snapshot: Snapshot,
    filters: Filters,
    order: str = "recent",
    cursor: str | None = None,
    among: Iterable[int] | None = None,
) -> Iterator[Candidate]:
    """Yield the matching memories. A cursor holds the sort keys, so later writes do not shift the pages."""
    # Ties in time are broken by the log's name, so that the order is the same on every machine.
    by_name = sorted(snapshot.logs.values(), key=lambda log: log.origin)
    ranks = " ".join(f"WHEN {log.no} THEN {rank}" for rank, log in enumerate(by_name))
    log_rank = f"CASE m.pos >> {INDEX_BITS} {ranks} ELSE -1 END" if len(by_name) > 1 else "0 + 0"
    keys = [f"-({key})" if order == "oldest" else key for key in (*_ORDERS[order], "m.at", log_rank, "m.pos")]
    where, params = filters.sql()
    if after := parse_cursor(cursor, len(keys)):
        where += f" AND {keys[0]} <= ? AND ({', '.join(keys)}) < ({', '.join('?' * len(keys))})"
        params += (after[0], *after)
    if among is not None:
        where, params = f"{where} AND m.pos {IN_LIST}", params + in_list(among)
    shown = ", ".join(f"CAST(ifnull({key}, 0) AS INTEGER)" for key in keys)
    by = ", ".join(f"{key} DESC" for key in keys if "m." in key)
    rows = snapshot.rows(f"SELECT m.pos, {shown} FROM memories m WHERE {where} ORDER BY {by}", params)
    return ((pos, tuple(key)) for pos, *key in rows)


def oldest_first(snapshot: Snapshot, filters: Filters, spans: Sequence[range]) -> Iterator[int]:
    """Yield the matching memories within these ranges of positions."""
    where, params = filters.sql()
    sql = f"SELECT m.pos FROM memories m WHERE {_within(spans)} AND {where} ORDER BY m.at, m.pos"
    return (pos for (pos,) in snapshot.rows(sql, params))


def count(snapshot: Snapshot, filters: Filters, spans: Sequence[range] | None = None) -> int:
    where, params = filters.sql()
    sql = f"SELECT count(*) FROM memories m WHERE {_within(spans)} AND {where}"
    return int(snapshot.db.execute(sql, params).get)


def _within(spans: Sequence[range] | None) -> str:
    tests = (f"+m.pos BETWEEN {span.start} AND {span.stop - 1}" for span in spans or ())
    return "1" if spans is None else f"({' OR '.join(tests) or '0'})"


def _column(snapshot: Snapshot, sql: str, *params: str | int) -> list[int]:
    return [value for (value,) in snapshot.db.execute(sql, params) if isinstance(value, int)]


def total_memories(snapshot: Snapshot) -> int:
    return sum(count for no, count in snapshot.memory_counts().items() if no in snapshot.logs)


def has_inactive(snapshot: Snapshot) -> bool:
    return bool(_column(snapshot, "SELECT 1 FROM memories WHERE archived OR superseded_by NOT NULL LIMIT 1"))


def find_by_id(
    snapshot: Snapshot, first: str, last: str, spans: Sequence[range] | None, limit: int
) -> list[int]:
    """Return the memories whose ids lie from `first` to `last`."""
    sql = f"SELECT pos FROM memories m WHERE id BETWEEN ? AND ? AND {_within(spans)} LIMIT {limit:d}"
    return _column(snapshot, sql, first, last)


def id_at(snapshot: Snapshot, pos: int) -> bytes | None:
    sql = "SELECT CAST(id AS BLOB) FROM memories WHERE pos = ?"
    return cast("bytes | None", snapshot.db.execute(sql, (pos,)).get)


def ids_in_use(snapshot: Snapshot, ids: Iterable[str]) -> set[str]:
    rows = snapshot.db.execute(f"SELECT id FROM memories WHERE id {IN_LIST}", (json.dumps(list(ids)),))
    return {id for (id,) in rows}


def latest_by_project(snapshot: Snapshot, first: str, limit: int) -> list[int]:
    """Return one memory for each recently used project, and for `first` if it exists."""
    sql = "SELECT max(pos) FROM memories WHERE project NOT NULL GROUP BY project ORDER BY project = ? DESC, 1 DESC"
    return _column(snapshot, f"{sql} LIMIT {limit:d}", first)


def read_states(snapshot: Snapshot, positions: Iterable[int]) -> dict[int, MemoryState]:
    sql = f"SELECT m.pos, {STATE_COLUMNS} FROM memories m WHERE m.pos {IN_LIST}"
    return {pos: MemoryState(*state) for pos, *state in snapshot.db.execute(sql, in_list(positions))}


def scan_states(snapshot: Snapshot, where: str, *params: str | int) -> Iterator[tuple[int, MemoryState]]:
    rows = snapshot.rows(f"SELECT m.pos, {STATE_COLUMNS} FROM memories m WHERE {where}", params)
    return ((pos, MemoryState(*state)) for pos, *state in rows)


def idle_since(snapshot: Snapshot, time: int) -> Iterator[tuple[int, MemoryState]]:
    return scan_states(snapshot, "m.fitness > 0 AND m.idle_since <= ?", time)


def unarchived_below(snapshot: Snapshot, fitness: int) -> list[int]:
    return _column(snapshot, "SELECT pos FROM memories WHERE NOT archived AND fitness < ?", fitness)


def by_time(
    snapshot: Snapshot, equal: dict[str, str], newest_first: bool
) -> Iterator[tuple[int, MemoryState]]:
    """Yield the memories that have these values of `id`, `type`, `category` or `project`."""
    tests = [f"m.{column} = ?" for column in equal]
    if equal.get("type", "fact") != "fact":
        tests.append("m.type <> 'fact'")  # lets SQLite use the partial index
    order = "m.at DESC, m.pos DESC" if newest_first else "m.at, m.pos"
    return scan_states(snapshot, f"{' AND '.join(tests) or 1} ORDER BY {order}", *equal.values())


def text_keys(snapshot: Snapshot, positions: Iterable[int]) -> set[int]:
    return set(_column(snapshot, f"SELECT text FROM memories WHERE pos {IN_LIST}", *in_list(positions)))


def find_by_text(
    snapshot: Snapshot, keys: Iterable[int], outside: range
) -> Iterator[tuple[int, str, int, str, str | None]]:
    """Yield the position, id, text key, `createdAt` and project of each memory with one of these text keys."""
    return snapshot.rows(
        "SELECT pos, id, text, strftime('%Y-%m-%dT%H:%M:%fZ', at / 1000.0, 'unixepoch'), project FROM memories"
        f" WHERE text {IN_LIST} AND +pos NOT BETWEEN ? AND ?",
        (*in_list(keys), outside.start, outside.stop - 1),
    )


def duplicates(
    snapshot: Snapshot, memory: VerifiedRecord, limit: int = MAX_DUPLICATES, active_only: bool = False
) -> list[VerifiedRecord]:
    """Return the other memories with the same text, oldest first."""
    digest = memory.data["contentHash"]
    # A bound LIMIT would make SQLite plan the query again on every write.
    sql = f"SELECT pos FROM memories m WHERE text = ? AND pos <> ? AND {ACTIVE if active_only else 1}"
    positions = _column(snapshot, f"{sql} ORDER BY pos LIMIT {limit:d}", text_key(digest), memory.pos)
    found = sorted(snapshot.verify(positions).items()) if positions else []
    return [other for _, other in found if other.is_memory and other.data["contentHash"] == digest]


def active_duplicates(snapshot: Snapshot, memory: VerifiedRecord) -> list[VerifiedRecord]:
    """Return the duplicates that recall would show in the memory's place: those of its project and type."""
    labels = memory.data.get("project"), memory.data["type"]
    found = duplicates(snapshot, memory, active_only=True)
    return [other for other in found if (other.data.get("project"), other.data["type"]) == labels]


def copies_of(snapshot: Snapshot, keys: Iterable[int]) -> list[int]:
    """Return the memories that were copied from the records with these position keys."""
    return _column(snapshot, f"SELECT pos FROM copies WHERE original {IN_LIST}", *in_list(keys))


def copies_in(snapshot: Snapshot, span: range) -> list[int]:
    return _column(snapshot, "SELECT pos FROM copies WHERE pos >= ? AND pos < ?", span.start, span.stop)


def events_by_op(snapshot: Snapshot, op: str | None = None) -> Iterator[int]:
    """Yield the events with this `op`, or all events. Malformed events are indexed under the empty `op`."""
    where = "1" if op is None else "op = ?" if op == "access" else "op = ? AND op <> 'access'"
    rows = snapshot.rows(f"SELECT pos FROM events WHERE {where}", [] if op is None else [op])
    return (pos for (pos,) in rows)


def count_events(snapshot: Snapshot, span: range) -> int:
    sql = "SELECT count(*) FROM events WHERE pos >= ? AND pos < ?"
    return _column(snapshot, sql, span.start, span.stop)[0]


def has_decay_near(snapshot: Snapshot, time: int, within: int) -> bool:
    sql = "SELECT 1 FROM events WHERE op = 'decay' AND op <> 'access' AND abs(at - ?) < ? LIMIT 1"
    return bool(_column(snapshot, sql, time, within))


def events_affecting(snapshot: Snapshot, target: int, effect: Effect) -> list[int]:
    return _column(snapshot, "SELECT pos FROM touches WHERE target = ? AND effect = ?", target, int(effect))


def event_targets(snapshot: Snapshot) -> Iterator[tuple[int, int]]:
    """Yield each event other than an access, once with each memory that it affects."""
    rows = snapshot.rows("SELECT pos, target FROM touches WHERE effect <> ?", (int(Effect.ACCESS),))
    return (row for row in rows if all(isinstance(pos, int) for pos in row))
