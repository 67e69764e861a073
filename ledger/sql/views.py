"""The rows of the views. The index says where to look; every text comes from a verified record."""

import json
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack
from functools import cached_property
from itertools import islice
from typing import Any

from ledger.errors import MemsealError, sentences
from ledger.format.events import Event, read_event
from ledger.format.record import is_salvaged
from ledger.index import queries
from ledger.index.fitness import FULL, MemoryState
from ledger.index.store import Store
from ledger.memory import ids
from ledger.memory.render import UNVERIFIED, render_entry, resolve_end
from ledger.memory.replies import Reply, with_warnings
from ledger.sql.columns import VIEWS
from ledger.store.snapshot import Snapshot, VerifiedRecord
from ledger.store.tree import LOG_SPAN, log_of

Row = tuple[Any, ...]
"""The columns, then the record's position as rowid. An expensive value is a function that returns it."""

LOOKUPS = {
    "memories": ("id", "project", "category", "type"),
    "corrections": ("id", "project", "category"),
    "events": ("op",),
    "relations": (),
}
"""The columns by which the index can narrow a view."""
IN_TIME_ORDER = ("memories", "corrections")
INDEXED = {
    "id": "m.id",
    "created_at": "strftime('%Y-%m-%dT%H:%M:%fZ', m.at / 1000.0, 'unixepoch')",
    "type": "m.type",
    "fitness": f"m.fitness / {FULL}.0",
    "access_count": "m.accesses",
    "reinforcement_count": "m.reinforcements",
    "archived": "m.archived",
    "log_index": f"m.pos % {LOG_SPAN}",
}
"""The columns of `memories` that the index holds."""
_MAX_WITHHELD = 10


class Views:
    """One statement's access to the ledger. The snapshot opens when a view is first used."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._exits = ExitStack()
        self._withheld: dict[int, None] = {}
        self._salvaged = False

    def close(self) -> None:
        self._exits.close()

    @cached_property
    def _snapshot(self) -> Snapshot:
        snapshot = self._exits.enter_context(self._store.read())
        for db in (snapshot.db, snapshot.index):
            db.pragma("cache_size", -2000)  # the usual cache would use up a small limit on memory
        return snapshot

    def size(self) -> int:
        return sum(log.head.size for log in self._snapshot.logs.values())

    def rows(
        self, name: str, column: str = "", value: Any = None, *, newest_first: bool = False
    ) -> Iterator[Row]:
        """Yield a view's rows. Given a column of LOOKUPS, yield at least those that have this value in it."""
        equal = {column: value.casefold() if column == "category" else value} if column else {}
        with self._store.translate_errors():
            candidates: Iterator[tuple[int, Any]]
            if name in IN_TIME_ORDER:
                equal |= {"type": "correction"} if name == "corrections" else {}
                found = queries.by_time(self._snapshot, equal, newest_first)
                candidates = ((pos, MemoryState(*state)) for pos, *state in found)
            else:
                ops = ["relate"] if name == "relations" else {value, ""} if column else [None]
                candidates = ((pos, None) for op in ops for pos in queries.events_by_op(self._snapshot, op))
            make: Callable[[VerifiedRecord, Any], Row | None] = getattr(self, f"_{name}")
            for record, state in self._verify(candidates):
                if row := make(record, state):
                    yield *row, record.pos

    def indexed_rows(
        self, used: Collection[str], column: str, value: Any, newest_first: bool
    ) -> Iterator[Row]:
        """Like `rows` of `memories`, for a statement that uses only INDEXED columns. It reads no record."""
        columns = ", ".join(INDEXED[name] if name in used else "NULL" for name in VIEWS["memories"])
        with self._store.translate_errors():
            return queries.by_time(
                self._snapshot, {column: value} if column else {}, newest_first, f"{columns}, m.pos"
            )

    def warnings(self) -> dict[str, Any]:
        """Return the reply members that warn about the records that were read."""
        try:
            reply: dict[str, Any] = {**with_warnings(self._snapshot, Reply())}
            self._withheld |= dict.fromkeys(queries.list_gaps(self._snapshot))
        except MemsealError as error:  # the statement used only the workspace, which needs no ledger
            return {"warning": error.message}
        if self._salvaged:
            warning = f"The rows read include some whose source is 'salvage'. {UNVERIFIED}"
            reply["warning"] = sentences(reply.get("warning"), warning)
        if self._withheld:
            with self._store.translate_errors():
                listed = islice(self._withheld, _MAX_WITHHELD)
                reply["withheld"] = [ids.describe_withheld(self._snapshot, pos) for pos in listed]
            reply["withheldCount"] = len(self._withheld)
        return reply

    def _verify(self, candidates: Iterator[Any]) -> Iterator[tuple[VerifiedRecord, Any]]:
        snapshot, count = self._snapshot, 16
        while batch := list(islice(candidates, count)):
            verified = snapshot.verify(row[0] for row in batch)
            for pos, state in batch:
                if pos in verified:
                    yield verified[pos], state
                elif pos in snapshot.failed:
                    self._withheld[pos] = None
            count = min(count * 2, 512)

    def _memories(self, record: VerifiedRecord, state: MemoryState) -> Row | None:
        if not record.is_memory:
            return None
        data = record.data
        self._salvaged |= is_salvaged(data)
        newer = None
        if state.superseded_by is not None:
            newer = self._lazy(lambda: render_entry(self._snapshot, record, state)["supersededBy"])
        return (
            data["id"],
            data["createdAt"],
            data["content"],
            json.dumps(data["tags"], ensure_ascii=False) if data["tags"] else "[]",
            data["type"],
            data.get("category"),
            data.get("project") or None,
            state.fitness / FULL,
            state.accesses,
            state.reinforcements,
            int(state.archived),
            newer,
            data["source"]["kind"] if "source" in data else None,
            self._signer(record),
            data["log"],
            data["index"],
        )

    def _corrections(self, record: VerifiedRecord, _: Any) -> Row | None:
        data = record.data
        if not record.is_memory or data["type"] != "correction":
            return None
        self._salvaged |= is_salvaged(data)
        # One that was stored as plain text has no parts.
        details = data.get("details") or {"correction": data["content"]}
        parts = (details.get(name) for name in ("mistake", "correction", "lesson"))
        texts = (part if isinstance(part, str) else None for part in parts)
        labels = data.get("category"), data.get("project") or None
        return data["id"], data["createdAt"], *texts, *labels, self._signer(record)

    def _relations(self, record: VerifiedRecord, _: Any) -> Row | None:
        event = read_event(record.data)
        if not event or event.op != "relate":
            return None
        ends = self._end(event, 0), self._end(event, 1)
        return *ends, event.relation, record.data["createdAt"], self._signer(record)

    def _events(self, record: VerifiedRecord, _: Any) -> Row | None:
        if record.is_memory:
            return None
        data, event = record.data, read_event(record.data)
        target = None
        if event and event.op == "forget" and isinstance(data["target"].get("id"), str):
            target = data["target"]["id"]
        elif event and event.targets and event.op != "access":
            target = self._end(event, len(event.targets) - 1)
        signer = self._signer(record)
        return data["op"], data["createdAt"], target, record.raw.decode(), signer, data["log"], data["index"]

    def _signer(self, record: VerifiedRecord) -> str:
        return self._snapshot.held[log_of(record.pos)].signer.name

    def _end(self, event: Event, end: int) -> Callable[[], str]:
        return self._lazy(lambda: resolve_end(self._snapshot, event, end)[0])

    def _lazy(self, find: Callable[[], str]) -> Callable[[], str]:
        found: list[str] = []

        def value() -> str:
            if not found:
                with self._store.translate_errors():
                    found.append(find())
            return found[0]

        return value
