"""The index of changes: what each record did to which memory, and which records are one act."""

import json
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

import apsw

from ledger.proof.events import Event, read_event
from ledger.proof.keyed import is_deletion, read_key
from ledger.proof.members import read_session, read_via
from ledger.proof.record import Json, is_count
from ledger.proof.times import is_time, time_ms
from ledger.store.index.fitness import Effect
from ledger.store.index.schema import label_key
from ledger.store.index.snapshot import Snapshot
from ledger.store.snapshot import VerifiedRecord
from ledger.store.tree import IN_LIST, INDEX_BITS, LOG_SPAN, in_list

_HOUR_MS = 3_600_000
_COPIES = {"relabel": "relabel", "share": "share", "recover": "recover", "salvage": "recover"}
"""The action for each `source.kind` that is no import."""
_SWEEPS = {"archive": "sweep"}
_MEMBERSHIP = ("roster", "leave")


class Part(NamedTuple):
    """One record of an act."""

    pos: int
    action: str
    session: int | None
    subject: int | None
    """The position of the memory that it is about, if the store holds that log."""


class Place(NamedTuple):
    """An act's place in the list of changes: the time and position of its last record."""

    at: int
    pos: int
    act: int


class Sample(NamedTuple):
    """An import's first memories, its last, and its events, which follow those."""

    positions: list[int]
    unread: int
    """How many memories lie between."""


def add(db: apsw.Connection, records: Sequence[VerifiedRecord]) -> None:
    rows = [row for record in records if (row := _describe(record))]
    if rows:
        acts = {row[1] for row in rows}
        _mark_last(db, acts, False)
        db.executemany("INSERT INTO changes VALUES (?, ?, ?, ?, ?, ?, ?, 0)", rows)
        _mark_last(db, acts, True)
        _count_imported(db, Counter(act for _, act, _, action, *_ in rows if action == "import"))


def remove(db: apsw.Connection, positions: Collection[int]) -> None:
    sql = f"DELETE FROM changes WHERE pos {IN_LIST} RETURNING act, action"
    removed = list(db.execute(sql, in_list(positions)))
    _mark_last(db, {act for act, _ in removed}, True)
    gone = Counter(act for act, action in removed if action == "import")
    _count_imported(db, {act: -count for act, count in gone.items()})


def _count_imported(db: apsw.Connection, added: Mapping[int, int]) -> None:
    for act, count in added.items():
        db.execute(
            "INSERT INTO imports VALUES (?1, ?2) ON CONFLICT DO UPDATE SET memories = memories + ?2",
            (act, count),
        )
        db.execute("DELETE FROM imports WHERE act = ? AND memories = 0", (act,))


def _mark_last(db: apsw.Connection, acts: Collection[int], is_last: bool) -> None:
    last = "SELECT (SELECT max(pos) FROM changes WHERE act = value) FROM json_each(?)"
    db.execute(f"UPDATE changes SET is_last = ? WHERE pos IN ({last})", (is_last, *in_list(acts)))


def _describe(record: VerifiedRecord) -> tuple[int, int, int, str, int | None, str | None, int | None] | None:
    """Return a record's row, or None if it changes nothing."""
    data = record.data
    if data["op"] in ("access", "stamp"):
        return None
    event = None if record.is_memory else read_event(data)
    if record.is_memory:
        action = _name_new_memory(data)
    elif event:
        action = _name_event(event)
    elif data["op"] in _MEMBERSHIP:
        action = data["op"]
    else:
        return None
    at, session = time_ms(read_time(data)), read_author(data)[1]
    log, index = event.targets[0][:2] if event and event.targets else (None, None)
    return record.pos, _find_act(record, event, action, at), at, action, label_key(session), log, index


def _name_new_memory(memory: Json) -> str:
    kind, via = memory.get("source", {}).get("kind"), read_via(memory)
    if kind in _COPIES:
        return _COPIES[kind]
    if via == "capture":
        return "capture"
    if kind is not None or via == "import":
        return "import"
    if read_key(memory):
        return "delete" if is_deletion(memory) else "put"
    return "remember"


def _name_event(event: Event) -> str:
    if event.relation == "supersedes":
        return "replace"
    return event.intent or _SWEEPS.get(event.op, event.op)


def _read_source(record: Json) -> Json:
    """An event is valid whatever its `source` holds."""
    source = record.get("source")
    return source if type(source) is dict and is_time(source.get("at")) else {}


def read_time(record: Json) -> str:
    """Return when a record was written. A copy's `createdAt` is its original's."""
    return str(_read_source(record).get("at", record["createdAt"]))


def read_author(record: Json) -> tuple[str | None, str | None]:
    """Return the `via` and the session of whoever wrote a record. A copy's own may be its original's."""
    source = _read_source(record)
    is_imported = _name_new_memory(record) == "import" if record["op"] == "remember" else bool(source)
    via = "import" if is_imported else read_via(source) or read_via(record)
    return via, read_session(source) or read_session(record)


def _find_act(record: VerifiedRecord, event: Event | None, action: str, at: int) -> int:
    """Return what the records of one act share: the position of the first, or else a negative hash."""
    data = record.data
    log, start = data["log"], record.pos - data["index"]
    if _read_source(data) and read_author(data)[0] == "import":
        return _hash_act(log, "import", at)
    if action == "capture":
        return _hash_act(log, read_session(data), at // _HOUR_MS)
    if is_count(data.get("partOf")) and data["partOf"] < data["index"]:
        return int(start + data["partOf"])
    if record.is_memory or read_session(data):
        return record.pos
    # An event that names no session is judged by where and when it was written.
    if event and event.relation == "supersedes" and event.targets[0][:2] == (log, data["index"] - 1):
        return record.pos - 1
    return _hash_act(log, data["op"], at)


def _hash_act(*shared: object) -> int:
    return -1 - abs(label_key(repr(shared)) or 0) // 2


def list_acts(
    snapshot: Snapshot,
    since: int | None,
    until: int | None,
    session: str | None,
    among: Collection[int] | None,
) -> Iterator[Place]:
    """Yield the acts, latest first. With `among`, yield only those that have a record at one of these positions."""
    tests: dict[str, str | int | None] = {
        "at >= ?": since,
        "at <= ?": until,
        "act IN (SELECT act FROM changes WHERE session = ?)": label_key(session),
        f"act IN (SELECT act FROM changes WHERE pos {IN_LIST})": None if among is None else in_list(among)[0],
    }
    used = {test: value for test, value in tests.items() if value is not None}
    index = "changes_by_time" if session is None and among is None else "changes_by_act"
    where = " AND ".join(["is_last", *used])
    sql = f"SELECT at, pos, act FROM changes INDEXED BY {index} WHERE {where} ORDER BY at DESC, pos DESC"
    return (Place(*row) for row in snapshot.rows(sql, list(used.values())))


def list_records(snapshot: Snapshot, acts: Collection[int]) -> list[int]:
    return [
        pos
        for (pos,) in snapshot.index.execute(f"SELECT pos FROM changes WHERE act {IN_LIST}", in_list(acts))
    ]


def sample_imports(snapshot: Snapshot, acts: Collection[int], first: int) -> dict[int, Sample]:
    """Return a sample of each import among these acts that has more than `first` memories and one."""
    db, samples = snapshot.index, {}
    imported = "SELECT pos FROM changes WHERE act = ?1 AND action = 'import' ORDER BY pos"
    sql = (
        f"SELECT pos FROM ({imported} LIMIT {first:d}) UNION ALL"
        f" SELECT pos FROM changes WHERE act = ?1 AND pos >= ({imported} DESC LIMIT 1)"
    )
    large = f"SELECT act, memories - {first + 1:d} AS unread FROM imports WHERE act {IN_LIST} AND unread > 0"
    for act, unread in list(db.execute(large, in_list(acts))):
        samples[act] = Sample([pos for (pos,) in db.execute(sql, (act,))], unread)
    return samples


# An erasure that other machines sign again was done once. One that was refused was not done.
_IS_FIRST_ERASURE = """
    m.pos IS NULL AND o.no >= 0 AND c.pos = (
        SELECT other.pos FROM forgets f CROSS JOIN forgets other USING (leaf) CROSS JOIN events e ON e.pos = other.pos
        WHERE f.pos = c.pos ORDER BY e.clock, e.at LIMIT 1)
"""


def read_parts(snapshot: Snapshot, positions: Collection[int], with_keyed: bool) -> dict[int, list[Part]]:
    """Return these records in order, by act, without those about memories that the reader may not see."""
    target = f"iif(o.no >= 0 AND c.target_index < {LOG_SPAN}, o.no << {INDEX_BITS} | c.target_index, NULL)"
    sql = f"""
        SELECT c.act, c.pos, c.action, c.session, iif(c.target_index IS NULL, m.pos, {target}) FROM changes c
        LEFT JOIN origins o ON o.origin = c.target_log
        LEFT JOIN all_memories m ON m.pos = iif(c.target_index IS NULL, c.pos, {target})
        WHERE c.pos {IN_LIST}
            AND ifnull((SELECT batch FROM all_events WHERE pos = c.pos), m.batch) <> (SELECT hidden FROM meta)
            AND (m.pos IS NULL OR ({snapshot.gate.condition})) AND (m.key IS NULL OR {with_keyed:d})
            AND (c.action <> 'forget' OR ({_IS_FIRST_ERASURE}))
        ORDER BY c.pos
    """
    parts: dict[int, list[Part]] = {}
    for act, *part in snapshot.index.execute(sql, in_list(positions)):
        parts.setdefault(act, []).append(Part(*part))
    return parts


def list_naming(snapshot: Snapshot, pos: int, leaf: bytes) -> set[int]:
    """Return the positions of a memory and of the events that name it, other than accesses."""
    uses = json.dumps([int(Effect.ACCESS), int(Effect.BRIEFED)])
    sql = (
        f"SELECT pos FROM touches WHERE target = ? AND effect NOT {IN_LIST}"
        " UNION SELECT pos FROM forgets WHERE leaf = ?"
    )
    return {pos, *(event for (event,) in snapshot.index.execute(sql, (pos, uses, leaf)))}
