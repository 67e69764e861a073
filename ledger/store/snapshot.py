"""The verified read. A record leaves the file only as a `VerifiedRecord`, once its leaf hash is known to be signed."""

import json
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import apsw

from ledger.format.record import FormatError, Json, parse_record
from ledger.keydir.state import TrustedState
from ledger.store.health import Health, Log, Problem
from ledger.store.tree import IN_LIST, in_list, index_of, log_of, read_nodes, verify_leaves
from ledger.tlog.tree import leaf_hash

_decode = json.JSONDecoder().raw_decode


class VerifiedRecord(NamedTuple):
    """A record that is covered by a trusted key's checkpoint, or is being committed to one."""

    pos: int
    leaf: bytes
    raw: bytes
    data: Json

    @property
    def is_memory(self) -> bool:
        return bool(self.data["op"] == "remember")

    @property
    def is_masked(self) -> bool:
        """Whether its suspected secrets were taken out for this reader. Then it has no bytes and no chain hashes."""
        return not self.raw


def parse_verified(pos: int, leaf: bytes, raw: bytes) -> VerifiedRecord | None:
    """Parse bytes whose leaf is proven, or return None. Even a trusted signer's record must follow the format."""
    try:
        data = parse_record(raw)
    except FormatError:
        return None
    return VerifiedRecord(pos, leaf, raw, data) if data["index"] == index_of(pos) else None


class Gate:
    """What the reader of a snapshot may see. This one lets everything through; see `ledger.memory.gate`."""

    condition = "1"
    """SQL on the index's `memories m`, which every lookup adds to its own."""
    hidden: Collection[int] = ()
    """The memories that `admit` has left out so far."""

    def admit(self, records: dict[int, VerifiedRecord]) -> dict[int, VerifiedRecord]:
        return records


class Snapshot:
    """One read transaction on the store, and the trusted state that it is verified against."""

    def __init__(self, db: apsw.Connection, trust: TrustedState, health: Health) -> None:
        self.db = db
        self.state = trust.state
        self.anchors = trust.anchors
        self.erased = trust.erased
        self.problems: tuple[Problem, ...] = health.problems
        self.held: dict[int, Log] = dict(health.held)
        """Every log with a valid checkpoint, by number."""
        self.open_index: Callable[[], apsw.Connection]
        self.find_leaves: Callable[[list[int]], dict[int, bytes]] = lambda positions: {}
        """Both are set by `ledger.index.store`. The second returns the leaf hashes that the index holds."""
        self.unindexed: Mapping[str, list[int]] = {}
        """The memories that the index may lack, by `contentHash`. There are none, except in `Store.append`."""
        self.failed: set[int] = set()
        """The indexed records that `verify` found altered or missing. A reply must not pass over them in silence."""
        self.gate = Gate()
        self._cursors: list[apsw.Cursor] = []

    @property
    def index(self) -> apsw.Connection:
        return self.open_index()

    @property
    def erased_digest(self) -> str:
        return self.erased.digest

    def rows(self, sql: str, params: Sequence[str | int] = ()) -> apsw.Cursor:
        """Run a query on the index that may not be read to its end. Left open, it would keep the snapshot alive."""
        self._cursors.append(self.index.execute(sql, params))
        return self._cursors[-1]

    def close(self) -> None:
        while self._cursors:
            self._cursors.pop().close(True)

    @property
    def logs(self) -> Mapping[int, Log]:
        """The visible logs: all except those of dropped signers."""
        return {no: log for no, log in self.held.items() if not log.signer.dropped}

    @property
    def own(self) -> Log | None:
        """The log that this store writes."""
        return self.log_named(self.state.current) if self.state.current else None

    def log_named(self, origin: str) -> Log | None:
        for log in self.held.values():
            if log.key.name == origin:
                return log
        return None

    def log_at(self, pos: int) -> Log | None:
        """Return the visible log whose checkpoint covers the position."""
        log = self.held.get(log_of(pos))
        return log if log and not log.signer.dropped and pos < log.end else None

    def require(self, *stopped: str) -> None:
        """Raise the first problem that stops one of these: "reads", "writes"."""
        for problem in self.problems:
            if problem.stops in stopped:
                raise problem.error()

    def verify(self, positions: Iterable[int]) -> dict[int, VerifiedRecord]:
        """Return the records at these positions that are signed and not erased, as the reader may see them."""
        return self.gate.admit(self.verify_ungated(positions))

    def verify_ungated(self, positions: Iterable[int]) -> dict[int, VerifiedRecord]:
        """Like `verify`, whoever the reader is. No text of these may reach a reply.

        The index holds the leaf hashes that it has proven, so a record normally costs one hash.
        """
        wanted = [pos for pos in positions if self.log_at(pos)]
        known, verified = self.find_leaves(wanted), {}
        for pos, raw in self._read_records(known):
            if (leaf := leaf_hash(raw)) == known.get(pos) and leaf not in self.erased:
                verified[pos] = VerifiedRecord(pos, leaf, raw, _decode(raw.decode())[0])
        if rest := [pos for pos in wanted if pos not in verified]:
            verified |= self.prove(rest)
            self.failed.update(
                p for p in rest if p in known and p not in verified and known[p] not in self.erased
            )
        return verified

    def prove(self, positions: Iterable[int]) -> dict[int, VerifiedRecord]:
        """Like `verify`, but by an inclusion proof for each record, without the index."""
        by_log: defaultdict[int, dict[int, tuple[bytes, bytes]]] = defaultdict(dict)
        for pos, raw in self._read_records(positions):
            if self.log_at(pos):
                by_log[log_of(pos)][index_of(pos)] = leaf_hash(raw), raw
        verified = {}
        for no, found in by_log.items():
            log = self.held[no]
            leaves = {index: leaf for index, (leaf, _) in found.items() if leaf not in self.erased}
            for index in verify_leaves(self.db, no, log.head, leaves):
                if record := self.parse(log, log.start + index, *found[index]):
                    verified[record.pos] = record
        return verified

    def parse(self, log: Log, pos: int, leaf: bytes, raw: bytes) -> VerifiedRecord | None:
        """Parse bytes whose leaf is proven, or return None if they are not a record of that log and position."""
        if log.origin == self.state.current:  # we wrote it, so it is well formed
            return VerifiedRecord(pos, leaf, raw, _decode(raw.decode())[0])
        record = parse_verified(pos, leaf, raw)
        return record if record and record.data["log"] == log.origin else None

    def _read_records(self, positions: Iterable[int]) -> Iterator[tuple[int, bytes]]:
        return self.db.execute(
            f"SELECT pos, ifnull(CAST(record AS BLOB), x'') FROM entries WHERE pos {IN_LIST}",
            in_list(positions),
        )

    def verify_one(self, pos: int) -> VerifiedRecord | None:
        return self.verify([pos]).get(pos)

    def leaf(self, pos: int) -> bytes | None:
        """Return the signed leaf hash, if the index or the tree has it. It outlives an erased or altered record."""
        log, index = self.held.get(log_of(pos)), index_of(pos)
        if log and pos < log.end and (indexed := self.find_leaves([pos])):
            return indexed[pos]
        leaf = log and read_nodes(self.db, log.no, [(0, index)]).get((0, index))
        return leaf if log and leaf and verify_leaves(self.db, log.no, log.head, {index: leaf}) else None

    def is_erased(self, pos: int) -> bool:
        return bool(self.erased) and self.leaf(pos) in self.erased

    # The methods below read the file without verifying anything.

    def raw_record(self, pos: int) -> bytes | None:
        return next((raw for _, raw in self.raw_records(pos, pos, 1)), None)

    def raw_records(self, first: int, last: int, limit: int) -> list[tuple[int, bytes]]:
        sql = "SELECT pos, CAST(record AS BLOB) FROM entries WHERE pos BETWEEN ? AND ? ORDER BY pos"
        return list(self.db.execute(f"{sql} LIMIT {limit:d}", (first, last)))

    def record_sizes(self, positions: Iterable[int]) -> dict[int, int]:
        sql = f"SELECT pos, ifnull(octet_length(record), 0) FROM entries WHERE pos {IN_LIST}"
        return dict(iter(self.db.execute(sql, in_list(positions))))

    def holds(self, pos: int, leaf: bytes, raw: bytes | None) -> bool:
        """Return whether the file has this leaf hash at the position, and this record if one is given."""
        stored = self.db.execute("SELECT hash IS ? FROM leaves WHERE pos = ?", (leaf, pos)).get
        return bool(stored) and (raw is None or self.raw_record(pos) == raw)
