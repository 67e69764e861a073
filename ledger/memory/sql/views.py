"""The rows of the views. The index says where to look; every text comes from a verified record."""

import heapq
import json
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack
from functools import cached_property, partial
from itertools import islice
from typing import Any

from ledger.errors import MemsealError, sentences
from ledger.memory import ids
from ledger.memory.changes import iter_changes
from ledger.memory.gate import Reader, restrict
from ledger.memory.receipt_index import list_receipts
from ledger.memory.receipts import name_shown
from ledger.memory.render import UNVERIFIED, find_replacement, resolve_end
from ledger.memory.replies import Reply, with_warnings
from ledger.memory.sql.replies import MEMBERS, VIEWS
from ledger.memory.store import Store
from ledger.proof.events import Event, Ref, read_event
from ledger.proof.members import Member, is_expired, read_session, read_via
from ledger.proof.receipts import read_receipt
from ledger.proof.record import Json, is_salvaged
from ledger.search import queries
from ledger.search.filters import Filters
from ledger.search.view import PERSONAL, View, read_spaces
from ledger.store.index.fitness import FULL, MemoryState
from ledger.store.index.schema import STATE_COLUMNS, locate
from ledger.store.index.versions import is_version
from ledger.store.snapshot import VerifiedRecord
from ledger.store.teams import Team, team_paths
from ledger.store.tree import LOG_SPAN, log_of

Row = tuple[Any, ...]
"""The columns, then the record's position as rowid. An expensive value is a function that returns it."""

LOOKUPS = {
    "memories": ("id", "project", "category", "type"),
    "corrections": ("id", "project", "category"),
    "events": ("op",),
    "relations": (),
    "receipts": ("session",),
    "changes": ("session",),
}
"""The columns by which the index can narrow a view. A test on any other verifies the whole view."""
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
_PART_SHIFT = 40  # the rows of one receipt need rowids of their own


class Views:
    """One statement's access to the ledger. The snapshot opens when a view is first used."""

    def __init__(self, store: Store, reader: Reader) -> None:
        self._store, self._reader = store, reader
        self._exits = ExitStack()
        self._withheld: dict[int, None] = {}
        self._salvaged = False
        self.texts_read: set[int] = set()
        """The positions of the memories whose text the statement has read."""

    def close(self) -> None:
        self._exits.close()

    @cached_property
    def _view(self) -> View:
        stores = [
            (team.name, Store(team_paths(self._store.log.paths, team.id), read_only=True))
            for team in (Team(**each) for each in self._store.log.settings.get("teams", ()))
            if team.joined
        ]
        for _, store in stores:
            self._exits.callback(store.close)
        view = self._exits.enter_context(
            read_spaces(self._store.index, [(name, store.index) for name, store in stores])
        )
        for db in (db for space in view.spaces for db in (space.unverified.db, space.index)):
            db.pragma("cache_size", -2000)  # the usual cache would use up a small limit on memory
        return restrict(view, self._reader)

    def size(self) -> int:
        return sum(log.head.size for space in self._view.spaces for log in space.logs.values())

    def rows(
        self, name: str, column: str = "", value: Any = None, *, newest_first: bool = False
    ) -> Iterator[Row]:
        """Yield a view's rows. Given a column of LOOKUPS, yield at least those that have this value in it."""
        equal = {column: value.casefold() if column == "category" else value} if column else {}
        with self._store.log.translate_errors():
            if name == "changes":
                yield from self._changes(equal.get("session"))
                return
            candidates: Iterator[tuple[int, Any]]
            if name in IN_TIME_ORDER:
                if name == "corrections":
                    equal["type"] = "correction"
                found = self._by_time(equal, newest_first, STATE_COLUMNS)
                candidates = ((row[-1], MemoryState(*row[:-1])) for row in found)
            elif name == "receipts":
                candidates = list_receipts(self._view.personal, session=equal.get("session"))
            else:
                ops: Collection[str | None] = [None]
                if name == "relations":
                    ops = ["relate"]
                elif column:
                    ops = {value, ""}  # a malformed event is indexed under the empty `op`
                candidates = (
                    (self._view.across(space, pos), None)
                    for space in self._view.spaces
                    for op in ops
                    for pos in queries.events_by_op(space, op)
                )
            make: Callable[[VerifiedRecord, Any], Iterable[Row]] = getattr(self, f"_{name}")
            for pos, record, state in self._verify(candidates):
                for part, row in enumerate(make(record, state)):
                    yield *row, pos ^ part << _PART_SHIFT

    def indexed_rows(
        self, used: Collection[str], column: str, value: Any, newest_first: bool
    ) -> Iterator[Row]:
        """Like `rows` of `memories`, for a statement that uses only INDEXED columns. It reads no record."""
        columns = ", ".join(INDEXED[name] if name in used else "NULL" for name in VIEWS["memories"])
        with self._store.log.translate_errors():
            return self._by_time({column: value} if column else {}, newest_first, columns)

    def _by_time(self, equal: dict[str, str], newest_first: bool, columns: str) -> Iterator[Row]:
        """Yield these columns and the position, from all spaces."""
        if not self._view.teams:
            return queries.by_time(self._view.personal, equal, newest_first, f"{columns}, m.pos")
        found = (
            queries.by_time(
                space, equal, newest_first, f"m.at, {columns}, {self._view.across(space, 0)} | m.pos"
            )
            for space in self._view.spaces
        )
        return (row[1:] for row in heapq.merge(*found, key=lambda row: row[0], reverse=newest_first))

    def warnings(self) -> dict[str, Any]:
        """Return the reply members that warn about the records that were read."""
        try:
            reply: dict[str, Any] = {**with_warnings(self._view, Reply())}
            self._withheld |= dict.fromkeys(queries.list_gaps(self._view.personal))
        except MemsealError as error:  # the statement used only the workspace, which needs no ledger
            return {"warning": error.message}
        if self._salvaged:
            warning = f"The rows read include some whose source is 'salvage'. {UNVERIFIED}"
            reply["warning"] = sentences(reply.get("warning"), warning)
        if self._withheld:
            with self._store.log.translate_errors():
                listed = islice(self._withheld, _MAX_WITHHELD)
                reply["withheld"] = [ids.describe_withheld(*self._view.resolve(pos)) for pos in listed]
            reply["withheldCount"] = len(self._withheld)
        return reply

    def _verify(self, candidates: Iterator[Any]) -> Iterator[tuple[int, VerifiedRecord, Any]]:
        view, count = self._view, 16
        while batch := list(islice(candidates, count)):
            verified = view.verify(row[0] for row in batch)
            for pos, state in batch:
                if pos in verified:
                    yield pos, verified[pos], state
                elif pos in view.failed:
                    self._withheld[pos] = None
            count = min(count * 2, 512)

    def _memories(self, record: VerifiedRecord, state: MemoryState) -> Iterator[Row]:
        if not record.is_memory:
            return
        data = record.data
        self._salvaged = self._salvaged or is_salvaged(data)
        newer = None
        if state.superseded_by is not None:
            newer = self._lazy(lambda: find_replacement(self._view.home(record), record, state)[0])
        yield (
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
            self._name_space(record),
            read_via(data),
            read_session(data),
            int(state.pinned),
            int(state.disputed > 0),
            int(is_expired(data, self._view.personal.now)),
            *[_read_member(member, data) for member in MEMBERS.values()],
        )

    def _corrections(self, record: VerifiedRecord, _: Any) -> Iterator[Row]:
        data = record.data
        if not record.is_memory or data["type"] != "correction":
            return
        self._salvaged = self._salvaged or is_salvaged(data)
        # One that was stored as plain text has no parts.
        details = data.get("details") or {"correction": data["content"]}
        parts = (details.get(name) for name in ("mistake", "correction", "lesson"))
        texts = (part if isinstance(part, str) else None for part in parts)
        labels = data.get("category"), data.get("project") or None
        yield (
            data["id"],
            data["createdAt"],
            *texts,
            *labels,
            self._signer(record),
            self._name_space(record),
        )

    def _relations(self, record: VerifiedRecord, _: Any) -> Iterator[Row]:
        event = read_event(record.data)
        if not event or event.op != "relate":
            return
        ends = self._end(record, event, 0), self._end(record, event, 1)
        yield *ends, event.relation, record.data["createdAt"], self._signer(record)

    def _events(self, record: VerifiedRecord, _: Any) -> Iterator[Row]:
        if record.is_memory:
            return
        data, event = record.data, read_event(record.data)
        target = None
        if event and event.op == "forget" and isinstance(data["target"].get("id"), str):
            target = data["target"]["id"]
        elif event and event.targets and event.op != "access":
            target = self._end(record, event, len(event.targets) - 1)
        signer = self._signer(record)
        yield data["op"], data["createdAt"], target, record.raw.decode(), signer, data["log"], data["index"]

    def _receipts(self, record: VerifiedRecord, _: Any) -> Iterator[Row]:
        """Yield a row for each memory that was shown."""
        if not (receipt := read_receipt(record.data)):
            return
        place = record.data["log"], record.data["index"]
        for rank, ref in enumerate(receipt.shown, 1):
            if self._is_unnamed(ref):
                continue
            id = self._lazy(partial(name_shown, self._view, ref))
            yield (
                receipt.shown_at,
                receipt.tool,
                receipt.client,
                receipt.session,
                id,
                rank,
                receipt.reply_sha256,
                *place,
            )

    def _is_unnamed(self, ref: Ref) -> bool:
        """Return whether this is a keyed value whose id the reader may not learn."""
        personal = self._view.personal
        pos = None if personal.gate.names_keyed else locate(personal, ref)
        return pos is not None and is_version(personal.index, pos)

    def _changes(self, session: str | None) -> Iterator[Row]:
        filters = Filters(session=session, with_keyed=self._view.personal.gate.names_keyed)
        for change, pos, memory, older, _ in iter_changes(self._view, filters):
            yield (
                change["at"],
                change["action"],
                change["id"],
                change.get("key"),
                memory and partial(self._read_text, memory, change.get("content")),
                change.get("oldId"),
                older and partial(self._read_text, older, change.get("oldContent")),
                change.get("count", 1 if change["id"] else None),
                change["via"],
                change["session"],
                change["signer"],
                change["machine"],
                change["space"],
                change["log"],
                change["index"],
                pos,
            )
        self._withheld |= dict.fromkeys(self._view.failed)

    def _read_text(self, memory: VerifiedRecord, text: str | None) -> str | None:
        self.texts_read.add(self._view.locate(memory))
        return text

    def _name_space(self, record: VerifiedRecord) -> str:
        return self._view.names.get(self._view.home(record), PERSONAL)

    def _signer(self, record: VerifiedRecord) -> str:
        return self._view.home(record).held[log_of(record.pos)].signer.person

    def _end(self, record: VerifiedRecord, event: Event, end: int) -> Callable[[], str]:
        return self._lazy(lambda: resolve_end(self._view.home(record), event, end)[0])

    def _lazy(self, find: Callable[[], str]) -> Callable[[], str]:
        found: list[str] = []

        def value() -> str:
            if not found:
                with self._store.log.translate_errors():
                    found.append(find())
            return found[0]

        return value


def _read_member(member: Member, memory: Json) -> str | int | None:
    """Return a member as SQL holds it: a flag as 0 or 1, and a list as a JSON array."""
    value = member.read(memory) if member.name in memory else None
    if member.kind == "flag":
        return 1 if value else 0
    return json.dumps(value, ensure_ascii=False) if isinstance(value, list) else value
