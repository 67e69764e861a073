"""One transaction under the store's lock: append records, grow the trees, and sign a checkpoint."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import apsw

from ledger.errors import REPAIR, Code, InputError, IntegrityError
from ledger.proof.checkpoint import Checkpoint, sign_checkpoint
from ledger.proof.events import MAX_CLOCK
from ledger.proof.note import VerifierKey
from ledger.proof.record import MAX_RECORD_BYTES, Json, canonical, content_hash, entry_hash
from ledger.proof.times import format_time, now_ms
from ledger.proof.tree import EMPTY_ROOT, Frontier, leaf_hash
from ledger.store.acts import attribute
from ledger.store.health import Health, Log, extends, find_untrusted, unsigned_ranges, verify_checkpoint
from ledger.store.keydir import StoreKeys
from ledger.store.problems import LINK_SKIPS, SET_ASIDE, UNSIGNED_ROWS
from ledger.store.snapshot import LogSnapshot, VerifiedRecord
from ledger.store.state import Erased, Erasure, State, TrustedState
from ledger.store.tree import (
    LOG_SPAN,
    MAX_LOGS,
    index_of,
    log_of,
    node_key,
    position,
    read_frontier,
    verify_leaves,
)
from ledger.system.progress import batched


class ForkError(IntegrityError):
    """Leaves that do not match a signed root, or that contradict one signed earlier."""

    code: Code = "forked"


class Incoming(NamedTuple):
    """A leaf of a log that was written elsewhere. The caller has verified its record, if there is one."""

    leaf: bytes
    raw: bytes | None = None
    data: Json | None = None


class LogWriter(LogSnapshot):
    """A snapshot that can be written to. `verify` sees what the transaction has added so far."""

    def __init__(self, db: apsw.Connection, keys: StoreKeys, trust: TrustedState, health: Health) -> None:
        super().__init__(db, trust, health)
        self.db = db
        self.latest_memory: tuple[bytes, str | None] | None = None
        """A root, and the `entryHash` of the latest memory under it, cached to save a scan."""
        self.changes = 0
        """It rises whenever records are stored."""
        self.erasing = False
        self.restored = False
        self.vacuum = False
        """Another program changed an erased record, and may have left its text in free space without zeroing it."""
        self._keys = keys
        self._saved_state = trust.state
        self._erasures: dict[bytes, Erasure] = {}
        self._changed: set[int] = set()
        self._clock = 0

    def append(self, members: Json) -> VerifiedRecord:
        """Append one record to this store's log. See `append_all`."""
        return self.append_all([members])[0]

    def append_all(self, drafts: Sequence[Json]) -> list[VerifiedRecord]:
        """Complete each draft, which has `op` and that op's members, and append it to this store's log.

        A draft may set `createdAt` and `id`. Its members must be valid, since nothing validates them here.
        """
        self.require("reads", "writes")
        own = self.own
        assert own is not None and own.frontier is not None  # or a problem would have stopped writes
        # Events alone need no link. They leave the search, and any warning from it, to the next memory.
        is_linked = self._is_link_cached(own) or any(draft["op"] == "remember" for draft in drafts)
        now, previous = format_time(now_ms()), self._previous_hash(own) if is_linked else None
        origin, start, records = own.origin, own.start, []
        clock: int | None = None
        for index, draft in enumerate(drafts, own.head.size):
            random = os.urandom(24).hex()
            members = attribute(draft, origin, index)
            data = {"createdAt": now, **members, "log": origin, "index": index, "nonce": random[:32]}
            if data["op"] == "remember":
                data.setdefault("id", f"mem_{random[32:]}")
                data["contentHash"], data["prevHash"] = content_hash(data["content"]), previous
                data["entryHash"] = previous = entry_hash(data["contentHash"], previous, data["createdAt"])
            else:
                if clock is None:
                    clock = max(self.read_clock(), self._clock)
                data["clock"] = clock = min(clock + 1, MAX_CLOCK)
            raw = canonical(data)
            if len(raw) > MAX_RECORD_BYTES:
                raise InputError(
                    "This would make a record of more than 8 MiB. Split it into smaller memories.",
                    code="limit_exceeded",
                )
            records.append(VerifiedRecord(start + index, leaf_hash(raw), raw, data))
        frontier = own.frontier.copy()
        self._store_leaves(own.no, frontier, [record.leaf for record in records])
        head = Checkpoint(origin, frontier.size, frontier.root(), "")
        self.held[own.no] = Log(own.no, own.key, own.signer, head, frontier)
        self._changed.add(own.no)
        self._insert(records)
        self.latest_memory = (head.root, previous) if is_linked else None
        return records

    def read_clock(self) -> int:
        """Return the highest clock of the events that were stored before. Only an index knows it."""
        return 0

    def list_known_numbers(self) -> Mapping[str, int]:
        """Return the numbers that logs had before, including any that the file has lost. Only an index knows them."""
        return {}

    def list_known_memories(self, span: range) -> list[int]:
        """Return the positions in the span that hold memories, whatever the file says. Only an index knows them."""
        return []

    def _is_link_cached(self, own: Log) -> bool:
        return self.latest_memory is not None and self.latest_memory[0] == own.head.root

    def _previous_hash(self, own: Log) -> str | None:
        """Return the `entryHash` of the latest memory that verifies, and warn if a later one is altered or missing.

        To refuse would let one damaged row stop all writes. An erased memory is passed over without a warning.
        """
        if self.latest_memory and self._is_link_cached(own):
            return self.latest_memory[1]
        memory = next((record for record in self.latest(own, '"op":"remember"') if record.is_memory), None)
        passed = range(memory.pos + 1 if memory else own.start, own.end)
        if passed and not all(self.is_erased(pos) for pos in self.list_known_memories(passed)):
            self.problems += (LINK_SKIPS,)
        return str(memory.data["entryHash"]) if memory else None

    def latest(self, log: Log, needle: str) -> Iterator[VerifiedRecord]:
        """Yield the log's verified records whose JSON contains the needle, newest first, without using an index."""
        sql = "SELECT max(pos) FROM entries WHERE pos >= ? AND pos < ? AND instr(record, ?)"
        end = log.end
        while (pos := self.db.execute(sql, (log.start, end, needle)).get) is not None and pos < end:
            if record := self.verify_one(pos):
                yield record
            end = pos

    def choose_number(self, origin: str, taken: Iterable[int] = ()) -> int:
        """Return the number that a log has, or will get."""
        if log := self.log_named(origin):
            return log.no
        used = {no for (no,) in self.db.execute("SELECT no FROM logs WHERE no >= 0")}
        known = self.list_known_numbers()
        if origin in known and known[origin] not in used:
            return known[origin]
        return int(max((*used, *taken, *known.values()), default=-1) + 1)

    def open_log(self, key: VerifierKey, no: int | None = None) -> Log:
        """Return the log of a key that `state` names, creating an empty one if the store has none."""
        if log := self.log_named(key.name):
            return log
        if self.db.execute("SELECT 1 FROM logs WHERE key = ?", (str(key),)).get:
            raise IntegrityError(f"The copy of {key.name} is damaged. " + REPAIR, code="store_damaged")
        no = self.choose_number(key.name) if no is None else no
        if no >= MAX_LOGS:
            raise InputError(
                f"A store holds at most {MAX_LOGS} logs. Use another store, or " + REPAIR,
                code="limit_exceeded",
            )
        own = key.name == self.state.current
        if own:
            self.db.execute("UPDATE logs SET own = 2 WHERE own = 1")
        sql = "INSERT INTO logs(no, key, checkpoint, own) VALUES (?, ?, '', ?)"
        self.db.execute(sql, (no, str(key), own))
        empty = Checkpoint(key.name, 0, EMPTY_ROOT, "")
        self.held[no] = Log(no, key, self.state.signers[key.name], empty, Frontier())
        self._changed.add(no)
        return self.held[no]

    def extend(
        self, key: VerifierKey, head: Checkpoint, items: Iterable[Incoming], staged: Frontier | None = None
    ) -> Log:
        """Append the leaves from the stored size up to `head`, which the caller has verified with `key`.

        Raise ForkError if they do not match that root, or contradict an anchor or limit that they reach. The caller
        must then abandon the transaction and start another without this log. Erased leaves' records are left out.
        An anchor that the stored log had reached is left to `assess_health` to report, and to the commit to keep.
        `staged` is the frontier after the leaves that earlier transactions have stored with `stage`.
        """
        log = self.open_log(key)
        if log.frontier is None:
            raise IntegrityError(f"The stored tree of {key.name} is damaged. " + REPAIR, code="store_damaged")
        anchor = verify_checkpoint(self.anchors.get(key.name, ""), str(key))
        limit = verify_checkpoint(log.signer.limit or "", str(key))
        if limit and head.size > limit.size:
            raise IntegrityError(
                f"The key {key.name} is retired; only its first {limit.size} records are trusted.",
                code="untrusted_signer",
            )
        frontier = (staged or log.frontier).copy()
        for batch in batched(items, lambda item: len(item.raw or b"")):
            self.stage(log.no, frontier, batch)
        earlier = (known for known in (anchor, limit) if known and log.head.size < known.size <= head.size)
        is_whole = (frontier.size, frontier.root()) == (head.size, head.root)
        if not is_whole or not all(extends(self.db, log.no, head, known) for known in earlier):
            raise ForkError(f"The log {key.name} does not match its checkpoints, up to size {head.size}.")
        self.changes += 1
        head = verify_checkpoint(head.note, str(key)) or head  # without any cosignatures
        self.held[log.no] = log = log._replace(head=head, frontier=frontier)
        self._changed.add(log.no)
        if not anchor or head.size >= anchor.size:
            self.problems = tuple(p for p in self.problems if (p.kind, p.log) != ("behind", key.name))
        return log

    def stage(self, no: int, frontier: Frontier, items: Sequence[Incoming]) -> None:
        """Store leaves after the frontier, and advance it. Nothing shows them until a checkpoint covers them."""
        first = position(no, frontier.size)
        self._store_leaves(no, frontier, [item.leaf for item in items])
        self._insert(self._to_records(enumerate(items, first)))

    def discard_staged(self) -> None:
        """Delete the rows of other logs that no checkpoint covers."""
        kept = self._list_signed()
        if own := self.own:  # its unsigned rows are no import's, and are set aside as evidence instead
            kept[own.no] = own.with_all_positions()
        for first, last in unsigned_ranges(kept):
            self._delete_rows(first, last)

    def cut(self, log: Log, head: Checkpoint | None) -> None:
        """Cut another machine's log back to a checkpoint that its tree matches, or with none, delete it."""
        self._delete_rows(log.start + (head.size if head else 0), log.start + LOG_SPAN - 1)
        if head:
            self.held[log.no] = log._replace(head=head, frontier=read_frontier(self.db, log.no, head))
            self._changed.add(log.no)
        else:
            self.db.execute("DELETE FROM logs WHERE no = ?", (log.no,))
            del self.held[log.no]

    def _delete_rows(self, first: int, last: int) -> None:
        for table in ("entries", "leaves"):
            self.db.execute(f"DELETE FROM {table} WHERE pos BETWEEN ? AND ?", (first, last))
        span = node_key(max(first, 0), 0), node_key(min(last + 1, position(MAX_LOGS, 0)), 0)
        self.db.execute("DELETE FROM nodes WHERE place >= ? AND place < ?", span)

    def restore(self, log: Log, items: Mapping[int, Incoming]) -> int:
        """Restore altered or missing records that the log's checkpoint covers, by index. Return how many."""
        leaves = {index: item.leaf for index, item in items.items()}
        verified = sorted(verify_leaves(self.db, log.no, log.head, leaves))
        positioned = [(log.start + index, items[index]) for index in verified]
        rows = [(pos, item.leaf) for pos, item in positioned]
        self.db.executemany("INSERT OR REPLACE INTO leaves VALUES (?, ?)", rows)
        records = [r for r in self._to_records(positioned) if self.unverified.record(r.pos) != r.raw]
        self._insert(records)
        if records:
            self.vacuum = self.restored = True
        return len(records)

    def _to_records(self, positioned: Iterable[tuple[int, Incoming]]) -> list[VerifiedRecord]:
        return [
            VerifiedRecord(pos, leaf, raw, data)
            for pos, (leaf, raw, data) in positioned
            if raw and data and leaf not in self.erased
        ]

    def _store_leaves(self, no: int, frontier: Frontier, leaves: Sequence[bytes]) -> None:
        rows, nodes = list(enumerate(leaves, position(no, frontier.size))), []
        for pos, leaf in rows:
            nodes += [(node_key(pos, level), node) for level, node in enumerate(frontier.append(leaf), 1)]
        self.db.executemany("INSERT OR REPLACE INTO leaves VALUES (?, ?)", rows)
        if nodes:
            self.db.executemany("INSERT OR REPLACE INTO nodes VALUES (?, ?)", nodes)

    def _insert(self, records: Sequence[VerifiedRecord]) -> None:
        self.db.executemany(
            "INSERT OR REPLACE INTO entries VALUES (?, ?)", [(r.pos, r.raw.decode()) for r in records]
        )
        for _, _, _, data in records:
            if data["op"] != "remember" and type(data.get("clock")) is int:
                self._clock = max(self._clock, data["clock"])
        self.changes += 1

    def erase(self, pos: int, leaf: bytes, fingerprint: str) -> None:
        """Delete the record and list its leaf as erased. The caller appends the `forget` event."""
        self.mark_erased(leaf, Erasure(self.held[log_of(pos)].origin, index_of(pos), fingerprint))
        for table in ("entries", "set_aside"):
            self.db.execute(f"DELETE FROM {table} WHERE pos = ?", (pos,))
        self.erasing = True
        self.latest_memory = None

    def undo_swap(self, leaf: bytes, found: bytes) -> None:
        """Delete the record with this leaf hash wherever it was moved to, and put `found` back if it belongs there."""
        rows = self.db.execute("SELECT pos, CAST(record AS BLOB) FROM entries")
        for pos in [pos for pos, raw in rows if raw and leaf_hash(raw) == leaf]:
            self.db.execute("DELETE FROM entries WHERE pos = ?", (pos,))
            if self.leaf(pos) == leaf_hash(found):
                self.db.execute("INSERT INTO entries VALUES (?, CAST(? AS TEXT))", (pos, found))

    def mark_erased(self, leaf: bytes, erasure: Erasure) -> None:
        if leaf not in self.erased:
            self._erasures[leaf] = erasure
            self.erased = Erased({**self.erased, leaf: erasure})

    def change_state(self, state: State) -> None:
        """Change the key directory's state, effective only if the transaction reaches its commit."""
        self.state = state
        self.held = {
            no: log._replace(signer=state.signers.get(log.origin, log.signer))
            for no, log in self.held.items()
        }

    def quarantine_unsigned_rows(self) -> None:
        if UNSIGNED_ROWS in self.problems:
            for first, last in unsigned_ranges(self._list_signed(), self.state):
                self._set_aside(first, last)

    def _list_signed(self) -> dict[int, Log]:
        return self.held | find_untrusted(self.db, self.state)

    def _set_aside(self, first: int, last: int) -> None:
        span = "FROM entries WHERE pos BETWEEN ? AND ?"
        self.db.execute(f"INSERT INTO set_aside SELECT pos, record {span}", (first, last))
        if self.db.changes():
            self.problems = (*(problem for problem in self.problems if problem.kind != "stray"), SET_ASIDE)
        self.db.execute(f"DELETE {span}", (first, last))

    def seal(self) -> list[Log]:
        """Sign this store's checkpoint and save what must be durable before the commit. Return the changed logs."""
        for no in self._changed:
            log = self.held[no]
            if not log.head.note:
                if log.origin != self.state.current:
                    raise ForkError(f"The log {log.origin} was left without a checkpoint.")
                key = self._keys.signing_key(log.origin)
                self.held[no] = log = log._replace(head=sign_checkpoint(key, log.head.size, log.head.root))
            self.db.execute("UPDATE logs SET checkpoint = ? WHERE no = ?", (log.head.note, no))
        # A crash between here and the commit leaves a listed leaf and a pending task, which the next open finishes.
        if self.vacuum:
            self._keys.set_pending("vacuum")
        if self.erasing:
            self._keys.set_pending("scrub")
        if self._erasures:
            self._keys.add_erased(self._erasures)
        if self.state is not self._saved_state:
            self._keys.save(self.state)
        return [self.held[no] for no in self._changed]
