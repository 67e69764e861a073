"""The verified read. A record leaves the file only as a `VerifiedRecord`, after its leaf is proven."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import apsw

from ledger.format.fast_parse import read_record
from ledger.format.record import FormatError, Json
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


def parse_verified(pos: int, leaf: bytes, raw: bytes) -> VerifiedRecord | None:
    """Parse bytes whose leaf is proven, or return None. Even a trusted signer's record must follow the format."""
    try:
        data = read_record(raw)
    except FormatError:
        return None
    return VerifiedRecord(pos, leaf, raw, data) if data["index"] == index_of(pos) else None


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
        self._cursors: list[apsw.Cursor] = []

    def rows(self, sql: str, params: Sequence[str | int] = ()) -> apsw.Cursor:
        """Run a query that may not be read to its end. `close` closes it, or it would keep the snapshot alive."""
        self._cursors.append(self.db.execute(sql, params))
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
        return next((log for log in self.held.values() if log.origin == origin), None)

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
        """Return the records at these positions that are signed, visible and not erased."""
        by_log: defaultdict[int, dict[int, tuple[bytes, bytes]]] = defaultdict(dict)
        sql = f"SELECT pos, CAST(record AS BLOB) FROM entries WHERE pos {IN_LIST}"
        for pos, raw in self.db.execute(sql, in_list(positions)):
            if raw is not None and self.log_at(pos):
                by_log[log_of(pos)][index_of(pos)] = leaf_hash(raw), raw

        verified = {}
        for no, found in by_log.items():
            log = self.held[no]
            leaves = {index: leaf for index, (leaf, _) in found.items() if leaf not in self.erased}
            for index in verify_leaves(self.db, no, log.head, leaves):
                pos, (leaf, raw) = log.start + index, found[index]
                if log.origin == self.state.current:  # we wrote it, so it is well formed
                    verified[pos] = VerifiedRecord(pos, leaf, raw, _decode(raw.decode())[0])
                elif (record := parse_verified(pos, leaf, raw)) and record.data["log"] == log.origin:
                    verified[pos] = record
        return verified

    def verify_one(self, pos: int) -> VerifiedRecord | None:
        return self.verify([pos]).get(pos)

    def leaf(self, pos: int) -> bytes | None:
        """Return the stored leaf hash, if it is the signed one. It outlives an erased or altered record."""
        log, index = self.held.get(log_of(pos)), index_of(pos)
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

    def without_records(self, span: range) -> list[int]:
        sql = "SELECT pos FROM leaves WHERE pos >= ? AND pos < ? AND pos NOT IN (SELECT pos FROM entries)"
        return [pos for (pos,) in self.db.execute(sql, (span.start, span.stop))]

    def find_substring(self, needle: str) -> Iterator[int]:
        """Yield the records whose text or tags may contain the needle. The fast first test matches hashes too."""
        escaped = re.sub("[%_!]", r"!\g<0>", json.dumps(needle[:200], ensure_ascii=False)[1:-1])
        sql = (
            "SELECT pos FROM entries WHERE record LIKE ?1 ESCAPE '!' AND"
            " iif(json_valid(record), (record -> 'content') || (record -> 'tags') LIKE ?1 ESCAPE '!', 1)"
        )
        return (pos for (pos,) in self.rows(sql, (f"%{escaped}%",)))

    def memory_counts(self) -> dict[int, int]:
        return dict(iter(self.db.execute("SELECT no, CAST(ifnull(memories, 0) AS INTEGER) FROM logs")))
