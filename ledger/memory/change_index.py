"""The index of changes: what each record did to which memory, and which records are one act."""

import json
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import lru_cache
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
from ledger.store.tree import IN_LIST, INDEX_BITS, LOG_SPAN, in_list, log_of, position

_HOUR_MS = 3_600_000
_COPIES = {"relabel": "relabel", "share": "share", "recover": "recover", "salvage": "recover"}
"""The action for each `source.kind` that is no import."""
_WRITES = ("remember", "import", "capture", "put", "delete", *_COPIES.values())
_WRITTEN_WITH = ("supersedes", "derived_from")
"""The links that one call writes with their memory."""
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


class Deed(NamedTuple):
    """What a record did, when, and who asked for it."""

    action: str
    at: str
    via: str | None
    session: str | None
    part_of: int | None


class _Row(NamedTuple):
    pos: int
    act: int
    at: int
    action: str
    session: int | None
    target_log: str | None = None
    target_index: int | None = None
    erased_by: int | None = None


def add(db: apsw.Connection, records: Sequence[VerifiedRecord]) -> None:
    _insert(db, [row for record in records if (row := _describe(record))])
    for record in records:
        if record.data["op"] == "forget" and (deed := read_erased_deed(record.data)):
            target = record.data["target"]
            act = _find_act(target["log"], target["index"], deed)
            values = record.pos, act, deed.action, label_key(deed.session)
            db.execute("INSERT INTO erased_deeds VALUES (?, ?, ?, ?)", values)


def add_erased(db: apsw.Connection, positions: Collection[int]) -> None:
    """Give each of these records that is erased the row that its first `forget` describes."""
    sql = f"""
        SELECT j.value, d.act, f.written, d.action, d.session, f.pos FROM json_each(?) j
        CROSS JOIN origins o ON o.no = j.value >> {INDEX_BITS}
        CROSS JOIN forgets f ON f.origin = o.origin AND f.position = j.value % {LOG_SPAN} AND f.position < o.done
        CROSS JOIN erased_deeds d ON d.pos = f.pos CROSS JOIN all_events e ON e.pos = f.pos
        WHERE j.value NOT IN (SELECT pos FROM all_memories) AND j.value NOT IN (SELECT pos FROM all_events)
            AND j.value NOT IN (SELECT pos FROM gaps)
        ORDER BY e.clock, e.at, e.leaf
    """
    rows: dict[int, _Row] = {}
    for pos, act, at, action, session, forget in db.execute(sql, in_list(positions)):
        rows.setdefault(pos, _Row(pos, _place_act(act, pos), at, action, session, erased_by=forget))
    if rows:
        remove(db, rows.keys())
        _insert(db, list(rows.values()))


def _insert(db: apsw.Connection, rows: Sequence[_Row]) -> None:
    last = {act: pos for pos, act, *_ in sorted(rows)}
    for act, pos in last.items():
        stored = db.execute("SELECT max(pos) FROM changes WHERE act = ?", (act,)).get
        if stored is not None and stored > pos:
            last[act] = stored
        elif stored is not None:
            db.execute("UPDATE changes SET is_last = 0 WHERE pos = ?", (stored,))
    sql = "INSERT INTO changes VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)"
    db.executemany(sql, [(*row, row.pos == last[row.act]) for row in rows])
    if imported := [row.act for row in rows if row.action == "import"]:
        _count_imported(db, Counter(imported))


def remove(db: apsw.Connection, positions: Collection[int]) -> None:
    these = in_list(positions)
    removed = list(db.execute(f"DELETE FROM changes WHERE pos {IN_LIST} RETURNING act, action", these))
    if db.execute(f"DELETE FROM erased_deeds WHERE pos {IN_LIST} RETURNING 1", these).get:
        removed += db.execute(f"DELETE FROM changes WHERE erased_by {IN_LIST} RETURNING act, action", these)
    last = "SELECT (SELECT max(pos) FROM changes WHERE act = value) FROM json_each(?)"
    db.execute(f"UPDATE changes SET is_last = 1 WHERE pos IN ({last})", in_list({act for act, _ in removed}))
    gone = Counter(act for act, action in removed if action == "import")
    _count_imported(db, {act: -count for act, count in gone.items()})


def _count_imported(db: apsw.Connection, added: Mapping[int, int]) -> None:
    for act, count in added.items():
        db.execute(
            "INSERT INTO imports VALUES (?1, ?2) ON CONFLICT DO UPDATE SET memories = memories + ?2",
            (act, count),
        )
        db.execute("DELETE FROM imports WHERE act = ? AND memories = 0", (act,))


def _describe(record: VerifiedRecord) -> _Row | None:
    """Return a record's row, or None if it changes nothing."""
    data = record.data
    if data["op"] in ("access", "stamp"):
        return None
    event = None if record.is_memory else read_event(data)
    if not (record.is_memory or event or data["op"] in _MEMBERSHIP):
        return None
    deed, log, index = read_deed(data, event), data["log"], data["index"]
    if record.is_memory or deed.session or deed.via == "import" or deed.part_of is not None:
        act = _find_act(log, index, deed)
    # An event that names no session is judged by where and when it was written.
    elif event and event.relation in _WRITTEN_WITH and event.targets[0][:2] == (log, index - 1):
        act = index - 1
    else:
        act = _hash_act(log, data["op"], deed.at)
    target = event.targets[0][:2] if event and event.targets else (None, None)
    at, session = time_ms(deed.at), label_key(deed.session)
    return _Row(record.pos, _place_act(act, record.pos), at, deed.action, session, *target)


def read_deed(record: Json, event: Event | None = None) -> Deed:
    """A copy's own time and author may be its original's, so those of its `source` come first."""
    source = record.get("source")
    if type(source) is not dict or not is_time(source.get("at")):  # an event is valid whatever it holds
        source = {}
    if record["op"] == "remember":
        action = _name_new_memory(record)
        is_imported = action == "import"
    else:
        action, is_imported = _name_event(event) if event else record["op"], bool(source)
    via = "import" if is_imported else read_via(source) or read_via(record)
    session = read_session(source) or read_session(record)
    at = source["at"] if source else record["createdAt"]
    return Deed(action, at, via, session, _read_part_of(record, record["index"]))


def describe_erased(memory: Json) -> Json:
    """Return the members by which a `forget` keeps its memory's place in time and among the changes. None is text."""
    deed = read_deed(memory)
    author = {"action": deed.action, "via": deed.via, "session": deed.session, "partOf": deed.part_of}
    known = {name: value for name, value in author.items() if value is not None}
    return {"writtenAt": deed.at, "writtenBy": known}


def read_erased_deed(forget: Json) -> Deed | None:
    """Return what a `forget` says that its memory did, if it says when."""
    if not is_time(forget.get("writtenAt")) or not read_event(forget):
        return None
    author = forget["writtenBy"] if type(forget.get("writtenBy")) is dict else {}
    action = author["action"] if author.get("action") in _WRITES else "remember"
    part_of = _read_part_of(author, forget["target"]["index"])
    return Deed(action, forget["writtenAt"], read_via(author), read_session(author), part_of)


def _read_part_of(members: Json, index: int) -> int | None:
    first = members.get("partOf")
    return first if is_count(first) and members["partOf"] < index else None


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


def _find_act(log: str, index: int, deed: Deed) -> int:
    """Return what the records of one act share: the index of the first, or else a negative hash."""
    if deed.via == "import":
        return _hash_act(log, "import", deed.at)
    if deed.action == "capture":
        return _hash_act(log, deed.session, time_ms(deed.at) // _HOUR_MS)
    return index if deed.part_of is None else deed.part_of


@lru_cache(maxsize=16)  # an import's records all have one
def _hash_act(*shared: object) -> int:
    return -1 - abs(label_key(repr(shared)) or 0) // 2


def _place_act(act: int, pos: int) -> int:
    """Turn an index into a position, in the log that has `pos`. A hash stays as it is."""
    return act if act < 0 else position(log_of(pos), act)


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
        SELECT c.act, c.pos, c.action, c.session,
            iif(c.target_index IS NULL, iif(c.erased_by IS NULL, m.pos, c.pos), {target}) FROM changes c
        LEFT JOIN origins o ON o.origin = c.target_log
        LEFT JOIN all_memories m ON m.pos = iif(c.target_index IS NULL, c.pos, {target})
        WHERE c.pos {IN_LIST}
            AND ifnull((SELECT batch FROM all_events WHERE pos = ifnull(c.erased_by, c.pos)), m.batch)
                <> (SELECT hidden FROM meta)
            AND (m.pos IS NULL OR ({snapshot.gate.condition}))
            AND ({with_keyed:d} OR m.key IS NULL AND c.action NOT IN ('put', 'delete'))
            AND (c.action <> 'forget' OR ({_IS_FIRST_ERASURE}))
        ORDER BY c.pos
    """
    parts: dict[int, list[Part]] = {}
    for act, *part in snapshot.index.execute(sql, in_list(positions)):
        parts.setdefault(act, []).append(Part(*part))
    return parts


def find_erasers(snapshot: Snapshot, positions: Collection[int]) -> dict[int, int]:
    """Return the position of the `forget` that speaks for each of these records that is erased."""
    sql = f"SELECT pos, erased_by FROM changes WHERE pos {IN_LIST} AND erased_by NOT NULL"
    return dict(iter(snapshot.index.execute(sql, in_list(positions))))


def list_naming(snapshot: Snapshot, pos: int, leaf: bytes) -> set[int]:
    """Return the positions of a memory and of the events that name it, other than accesses."""
    uses = json.dumps([int(Effect.ACCESS), int(Effect.BRIEFED)])
    sql = (
        f"SELECT pos FROM touches WHERE target = ? AND effect NOT {IN_LIST}"
        " UNION SELECT pos FROM forgets WHERE leaf = ?"
    )
    return {pos, *(event for (event,) in snapshot.index.execute(sql, (pos, uses, leaf)))}
