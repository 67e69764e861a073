"""Lookups in the index. They return positions, whose records the caller reads with `Snapshot.verify`."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, cast

from ledger.errors import InputError, argument, for_program
from ledger.proof.events import Ref
from ledger.proof.keyed import read_key
from ledger.search.corpus import Corpus
from ledger.search.filters import ACTIVE, UNEXPIRED, USES, Filters
from ledger.search.style import PAST_TURN
from ledger.store.index.fitness import ARCHIVED_BELOW, WEEK_MS, Effect, MemoryState
from ledger.store.index.replay import NOT_UNDONE
from ledger.store.index.schema import STATE_COLUMNS, label_key, text_key
from ledger.store.index.snapshot import Snapshot, Writer
from ledger.store.snapshot import VerifiedRecord
from ledger.store.tree import IN_LIST, INDEX_BITS, MAX_LOGS, in_list, index_of, log_of

# The sort keys that come before the memory's time. All orders are descending.
_ORDERS = {
    "recent": (),
    "oldest": (),
    "fitness": ("m.fitness",),
    "weakest": ("-m.fitness",),
    "accesses": ("m.accesses",),
    "used": (USES,),
    "proven": ("m.fitness", USES),
}

Cursor = tuple[int, ...]
Candidate = tuple[int, Cursor]
"""A position, and the cursor that continues after it."""


def refuse_cursor() -> InputError:
    return InputError(
        argument("cursor")
        + " is not from this list. Start from the first page."
        + for_program(" To go on, pass `nextCursor` unchanged.")
    )


def parse_cursor(cursor: str | None, parts: int) -> Cursor | None:
    if cursor and not re.fullmatch(r"\.".join([r"-?[0-9]{1,18}"] * parts), cursor):
        raise refuse_cursor()
    return tuple(map(int, cursor.split("."))) if cursor else None


def in_order(
    snapshot: Snapshot,
    filters: Filters,
    order: str = "recent",
    cursor: str | None = None,
    among: Iterable[int] | None = None,
    number: int = 0,
) -> Iterator[Candidate]:
    """Yield the matching memories. A cursor holds the sort keys, so later writes shift no page.

    `number` sets this store's keys apart from those of others that are listed with it.
    """
    # Ties in time are broken by the log's name, so that the order is the same on every machine.
    by_name, first = sorted(snapshot.logs.values(), key=lambda log: log.origin), number * MAX_LOGS
    ranks = " ".join(f"WHEN {log.no} THEN {rank}" for rank, log in enumerate(by_name, first))
    log_rank = f"CASE m.pos >> {INDEX_BITS} {ranks} ELSE -1 END" if len(by_name) > 1 else f"0 + {first}"
    keys = [
        f"-({key})" if order == "oldest" else key for key in (*_ORDERS[order], "m.recency", log_rank, "m.pos")
    ]
    where, params = filters.sql(snapshot)
    if after := parse_cursor(cursor, len(keys)):
        where += f" AND {keys[0]} <= ? AND ({', '.join(keys)}) < ({', '.join('?' * len(keys))})"
        params += (after[0], *after)
    if among is not None:
        where, params = f"{where} AND m.pos {IN_LIST}", params + in_list(among)
    shown = ", ".join(keys)
    by = ", ".join(f"{key} DESC" for key in keys if "m." in key)
    rows = snapshot.rows(f"SELECT m.pos, {shown} FROM memories m WHERE {where} ORDER BY {by}", params)
    return ((pos, tuple(key)) for pos, *key in rows)


def oldest_first(snapshot: Snapshot, filters: Filters, spans: Sequence[range]) -> Iterator[int]:
    """Yield the matching memories within these ranges of positions."""
    where, params = filters.sql(snapshot)
    sql = f"SELECT m.pos FROM memories m WHERE {within(spans)} AND {where} ORDER BY m.at, m.pos"
    return (pos for (pos,) in snapshot.rows(sql, params))


def count(snapshot: Snapshot, filters: Filters, spans: Sequence[range] | None = None) -> int:
    where, params = filters.sql(snapshot)
    return _column(snapshot, f"SELECT count(*) FROM memories m WHERE {within(spans)} AND {where}", *params)[0]


def within(spans: Sequence[range] | None) -> str:
    """Return the condition that `m.pos` lies in one of the ranges. None allows any."""
    if spans is None:
        return "1"
    # The + keeps SQLite from walking a whole log by position, where another index is narrower.
    tests = (f"+m.pos BETWEEN {span.start} AND {span.stop - 1}" for span in spans)
    return f"({' OR '.join(tests) or '0'})"


def _column(snapshot: Snapshot, sql: str, *params: str | int | bytes) -> list[int]:
    return [value for (value,) in snapshot.index.execute(sql, params)]


def total_memories(snapshot: Snapshot) -> int:
    return int(snapshot.index.execute("SELECT memories FROM meta").get)


def count_keyed(snapshot: Snapshot) -> int:
    """Return how many of `total_memories` are versions of keyed values."""
    return Corpus(snapshot.index, prefix="").size


def list_flagged(snapshot: Snapshot, flags: int, condition: str = "1") -> list[int]:
    return _column(snapshot, f"SELECT pos FROM memories m WHERE flags AND flags & ? AND {condition}", flags)


def list_suspected(snapshot: Snapshot) -> list[int]:
    """Return the memories that look as if they hold a secret, even those that a person has cleared."""
    return _column(snapshot, "SELECT pos FROM memories WHERE marks & 1")


def list_pinned(snapshot: Snapshot) -> list[int]:
    return _column(snapshot, "SELECT pos FROM memories WHERE pinned")


def read_visible_flags(snapshot: Snapshot, positions: Iterable[int]) -> dict[int, int]:
    """Return the flags of those of these memories that the snapshot's reader may see."""
    sql = f"SELECT pos, flags FROM all_memories m WHERE pos {IN_LIST} AND {snapshot.gate.condition}"
    return dict(iter(snapshot.index.execute(sql, in_list(positions))))


def read_recency(snapshot: Snapshot, pos: int) -> int:
    return _column(snapshot, "SELECT recency FROM all_memories WHERE pos = ?", pos)[0]


def has_inactive(snapshot: Snapshot) -> bool:
    sql = (
        "SELECT 1 FROM memories WHERE archived OR superseded_by NOT NULL"
        " UNION ALL SELECT 1 FROM memories WHERE expires < ? LIMIT 1"
    )
    return bool(_column(snapshot, sql, snapshot.now))


def find_by_id(
    snapshot: Snapshot, first: str, last: str, spans: Sequence[range] | None, limit: int
) -> list[int]:
    """Return the memories whose ids lie from `first` to `last`. Only its whole id finds a keyed value."""
    named = "id BETWEEN ?1 AND ?2 AND (m.key IS NULL OR id = ?1)"
    sql = f"SELECT pos FROM memories m WHERE {named} AND {within(spans)} LIMIT {limit:d}"
    return _column(snapshot, sql, first, last)


def find_gaps_by_id(snapshot: Snapshot, start: str, limit: int) -> list[int]:
    """Return the unindexed records whose rows claim an id that starts like this."""
    sql = "SELECT pos FROM gaps WHERE instr(id, ?1) = 1 OR instr(id, 'mem_' || ?1) = 1 LIMIT ?2"
    return _keep_held(snapshot, _column(snapshot, sql, start, limit))


def list_gaps(snapshot: Snapshot, span: range = range(1 << 62)) -> list[int]:
    """Return the records that were neither readable nor erased when the index reached them."""
    sql = "SELECT pos FROM gaps WHERE pos >= ? AND pos < ?"
    return _keep_held(snapshot, _column(snapshot, sql, span.start, span.stop))


def _keep_held(snapshot: Snapshot, positions: list[int]) -> list[int]:
    """After an older store is restored, the index may know a whole log that the store lacks."""
    return [pos for pos in positions if log_of(pos) in snapshot.held]


def id_at(snapshot: Snapshot, pos: int) -> str | None:
    sql = "SELECT id FROM all_memories WHERE pos = ?1 UNION ALL SELECT id FROM gaps WHERE pos = ?1 LIMIT 1"
    return cast("str | None", snapshot.index.execute(sql, (pos,)).get)


def read_states(snapshot: Snapshot, positions: Iterable[int]) -> dict[int, MemoryState]:
    sql = f"SELECT m.pos, {STATE_COLUMNS} FROM memories m WHERE m.pos {IN_LIST}"
    return {pos: MemoryState(*state) for pos, *state in snapshot.index.execute(sql, in_list(positions))}


def preview_decay(snapshot: Snapshot, until: int) -> tuple[int, int, int]:
    """Count the memories that a decay would lower, those that it would archive, and the active ones among those."""
    sql = (
        "SELECT count(*), count(*) FILTER (WHERE lost), count(*) FILTER (WHERE lost AND is_current) FROM"
        " (SELECT superseded_by IS NULL AND ifnull(expires >= ?1, 1) AS is_current,"
        f" NOT archived AND decay_by(fitness, (?1 - idle_since) / {WEEK_MS}) < {ARCHIVED_BELOW}"
        f" AS lost FROM memories WHERE NOT pinned AND key IS NULL AND fitness > 0"
        f" AND idle_since <= ?1 - {WEEK_MS} LIMIT -1)"
    )
    return cast("tuple[int, int, int]", snapshot.index.execute(sql, (until,)).get)


def list_decays(snapshot: Snapshot) -> list[tuple[Ref, int]]:
    """Return each decay that was not undone, with the time that it charged up to. The latest comes first."""
    rows = snapshot.index.execute(
        "SELECT DISTINCT o.origin, e.pos, e.leaf, s.value, e.clock FROM sweeps s CROSS JOIN events e USING (pos)"
        f" JOIN origins o ON o.no = e.pos >> {INDEX_BITS} WHERE e.op = 'decay' AND {NOT_UNDONE}"
        " ORDER BY e.clock DESC, o.origin DESC"
    )
    return [(Ref(origin, index_of(pos), leaf), until) for origin, pos, leaf, until, _ in rows]


def unarchived_below(snapshot: Snapshot, fitness: int) -> list[int]:
    sql = "SELECT pos FROM memories WHERE NOT archived AND NOT pinned AND key IS NULL AND fitness < ?"
    return _column(snapshot, sql, fitness)


def by_time(
    snapshot: Snapshot, equal: dict[str, str], newest_first: bool, columns: str
) -> Iterator[tuple[Any, ...]]:
    """Yield columns of the memories that have these values of `id`, `type`, `category` or `project`."""
    tests = ["m.label = ?" if column == "project" else f"m.{column} = ?" for column in equal]
    tests.append("m.key IS NULL")
    values = [value if column in ("id", "type") else label_key(value) or 0 for column, value in equal.items()]
    if equal.get("type", "fact") != "fact":
        tests.append("m.type <> 'fact'")  # lets SQLite use the partial index
    order = "m.at DESC, m.pos DESC" if newest_first else "m.at, m.pos"
    return snapshot.rows(
        f"SELECT {columns} FROM memories m WHERE {' AND '.join([*tests, snapshot.gate.condition])} ORDER BY {order}",
        values,
    )


def text_key_at(snapshot: Snapshot, pos: int) -> int | None:
    return next(iter(_column(snapshot, "SELECT text FROM memories WHERE pos = ?", pos)), None)


def find_by_text(snapshot: Snapshot, keys: Iterable[int]) -> Iterator[tuple[int, str, int, str, int | None]]:
    """Yield the position, id, text key, `createdAt` and label key of each memory with one of these text keys."""
    return snapshot.rows(
        "SELECT pos, id, text, strftime('%Y-%m-%dT%H:%M:%fZ', at / 1000.0, 'unixepoch'), label FROM memories"
        f" WHERE text {IN_LIST}",
        in_list(keys),
    )


def find_imported(snapshot: Snapshot, names: Iterable[str]) -> Iterator[int]:
    """Yield the memories that were imported from these files or folders, named as in `source`."""
    keys = in_list(label_key(name) or 0 for name in names)
    sql = f"SELECT pos FROM memories WHERE imported {IN_LIST} AND key IS NULL"
    return (pos for (pos,) in snapshot.rows(sql, keys))


def list_followed(snapshot: Snapshot) -> list[int]:
    """Return the memories whose files are followed."""
    return _column(snapshot, "SELECT pos FROM memories WHERE note NOT NULL")


def find_from_note(snapshot: Snapshot, path: str, projects: Iterable[int]) -> list[int]:
    """Return the latest memory that one of these projects has from a followed note, if any."""
    sql = f"SELECT pos FROM memories WHERE note = ? AND project {IN_LIST} ORDER BY pos DESC LIMIT 1"
    return _column(snapshot, sql, label_key(path) or 0, *in_list(projects))


def duplicates(
    snapshot: Snapshot, memory: VerifiedRecord, limit: int = -1, active_only: bool = False
) -> list[VerifiedRecord]:
    """Return the other memories with the same text, oldest first."""
    if read_key(memory.data):
        return []
    digest = memory.data["contentHash"]
    # A bound LIMIT would make SQLite plan the query again on every write.
    sql, params = "SELECT pos FROM memories m WHERE text = ? AND pos <> ?", [text_key(digest), memory.pos]
    if active_only:
        sql, params = f"{sql} AND {ACTIVE} AND {UNEXPIRED}", [*params, snapshot.now]
    positions = _column(snapshot, f"{sql} ORDER BY pos LIMIT {limit:d}", *params)
    if isinstance(snapshot, Writer):
        positions += snapshot.unindexed.get(digest, [])[: max(limit, 0)]
    found = sorted(snapshot.verify(positions).items()) if positions else []
    return [other for _, other in found if other.is_memory and other.data["contentHash"] == digest]


def copies_of(snapshot: Snapshot, keys: Iterable[int]) -> list[int]:
    """Return the memories that were copied from the records with these position keys."""
    return _column(snapshot, f"SELECT pos FROM copies WHERE original {IN_LIST}", *in_list(keys))


def copies_in(snapshot: Snapshot, span: range) -> list[int]:
    return _column(snapshot, "SELECT pos FROM copies WHERE pos >= ? AND pos < ?", span.start, span.stop)


def events_by_op(snapshot: Snapshot, op: str | None = None) -> Iterator[int]:
    """Yield the events with this `op`, or all events. Malformed events are indexed under the empty `op`."""
    if op is None:
        rows = snapshot.rows("SELECT pos FROM events")
    elif op == "access":
        rows = snapshot.rows("SELECT pos FROM events WHERE op = 'access'")
    else:  # SQLite uses a partial index only when the query repeats its condition
        rows = snapshot.rows("SELECT pos FROM events WHERE op = ? AND op <> 'access'", [op])
    return (pos for (pos,) in rows)


def has_decay_near(snapshot: Snapshot, time: int, within: int) -> bool:
    sql = "SELECT 1 FROM events WHERE op = 'decay' AND op <> 'access' AND abs(at - ?) < ? LIMIT 1"
    return bool(_column(snapshot, sql, time, within))


def events_affecting(snapshot: Snapshot, target: int, effect: Effect) -> list[int]:
    sql = "SELECT pos FROM touches CROSS JOIN events USING (pos) WHERE target = ? AND effect = ?"
    return _column(snapshot, sql, target, int(effect))


def event_targets(snapshot: Snapshot) -> Iterator[tuple[int, int]]:
    """Yield each event other than an access, once with each memory that it affects."""
    sql = "SELECT pos, target FROM touches CROSS JOIN events USING (pos) WHERE effect NOT IN (?, ?)"
    return snapshot.rows(sql, (int(Effect.ACCESS), int(Effect.BRIEFED)))


def list_forgets(snapshot: Snapshot, leaves: Iterable[bytes] | None) -> list[tuple[int, Ref, str | None]]:
    """Return the position, target and target's id of each `forget` of these leaves, or of any."""
    sql = "SELECT pos, origin, position, leaf, id FROM forgets"
    if leaves is None:
        rows = snapshot.index.execute(sql)
    else:
        wanted = json.dumps([leaf.hex() for leaf in leaves])
        rows = snapshot.index.execute(
            f"{sql} WHERE leaf IN (SELECT unhex(value) FROM json_each(?))", (wanted,)
        )
    return sorted((pos, Ref(origin, index, leaf), id) for pos, origin, index, leaf, id in rows)


def find_turns(snapshot: Snapshot, ids: Sequence[str]) -> list[tuple[int, bytes]]:
    """Return the position and leaf hash of each past turn with one of these ids, even in an unfinished import."""
    sql = f"SELECT pos, leaf FROM all_memories WHERE id {IN_LIST} AND flags & {PAST_TURN}"
    return list(snapshot.index.execute(sql, (json.dumps(ids),)))


def is_event(snapshot: Snapshot, pos: int) -> bool:
    return bool(_column(snapshot, "SELECT 1 FROM all_events WHERE pos = ?", pos))
