"""The verified read. A record leaves the file only as a `VerifiedRecord`, once its leaf hash is known to be signed."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import apsw

from ledger.proof.record import FormatError, Json, parse_record
from ledger.proof.tree import leaf_hash
from ledger.store.health import Health, Log, cut_log
from ledger.store.problems import Problem
from ledger.store.state import TrustedState
from ledger.store.tree import IN_LIST, in_list, index_of, log_of, read_nodes, verify_leaves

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


def decode_known(pos: int, leaf: bytes, raw: bytes) -> VerifiedRecord:
    """Decode bytes whose leaf is proven, and which are known to follow the format."""
    return VerifiedRecord(pos, leaf, raw, _decode(raw.decode())[0])


def parse_verified(pos: int, leaf: bytes, raw: bytes) -> VerifiedRecord | None:
    """Parse bytes whose leaf is proven, or return None. Even a trusted signer's record must follow the format."""
    try:
        data = parse_record(raw)
    except FormatError:
        return None
    return VerifiedRecord(pos, leaf, raw, data) if data["index"] == index_of(pos) else None


class Unverified:
    """The file as it is, which anyone may have edited. It serves proofs, repair and audit, never a reply."""

    def __init__(self, db: apsw.Connection) -> None:
        self.db = db

    def record(self, pos: int) -> bytes | None:
        raw: bytes | None = self.db.execute(
            "SELECT CAST(record AS BLOB) FROM entries WHERE pos = ?", (pos,)
        ).get
        return raw

    def records(self, first: int, last: int, limit: int) -> list[tuple[int, bytes]]:
        sql = "SELECT pos, CAST(record AS BLOB) FROM entries WHERE pos BETWEEN ? AND ? ORDER BY pos"
        return list(self.db.execute(f"{sql} LIMIT {limit:d}", (first, last)))

    def records_at(self, positions: Iterable[int]) -> Iterator[tuple[int, bytes]]:
        sql = f"SELECT pos, ifnull(CAST(record AS BLOB), x'') FROM entries WHERE pos {IN_LIST}"
        return self.db.execute(sql, in_list(positions))

    def sizes(self, positions: Iterable[int]) -> dict[int, int]:
        sql = f"SELECT pos, ifnull(octet_length(record), 0) FROM entries WHERE pos {IN_LIST}"
        return dict(iter(self.db.execute(sql, in_list(positions))))

    def holds(self, pos: int, leaf: bytes, raw: bytes | None) -> bool:
        """Return whether the file has this leaf hash at the position, and this record if one is given."""
        stored = self.db.execute("SELECT hash IS ? FROM leaves WHERE pos = ?", (leaf, pos)).get
        return bool(stored) and (raw is None or self.record(pos) == raw)


class LogSnapshot:
    """One read transaction on the log, and the trusted state that it is verified against."""

    def __init__(self, db: apsw.Connection, trust: TrustedState, health: Health) -> None:
        self.unverified = Unverified(db)
        self.state = trust.state
        self.anchors = trust.anchors
        self.erased = trust.erased
        self.problems: tuple[Problem, ...] = health.problems
        self.held: dict[int, Log] = dict(health.held)
        """Every log with a valid checkpoint, by number."""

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

    def up_to(self, sizes: Mapping[str, int]) -> "LogSnapshot":
        """Return the snapshot with only so many records of each visible log, and none of a log that is not named."""
        db, trust = self.unverified.db, TrustedState(self.state, self.anchors, self.erased)
        logs = {no: cut_log(db, log, sizes.get(log.origin, 0)) for no, log in self.logs.items()}
        return LogSnapshot(db, trust, Health(self.held | logs, self.problems))

    def require(self, *stopped: str) -> None:
        """Raise the first problem that stops one of these: "reads", "writes"."""
        for problem in self.problems:
            if problem.stops in stopped:
                raise problem.error()

    def verify(self, positions: Iterable[int]) -> dict[int, VerifiedRecord]:
        """Return the records at these positions that are signed, visible and not erased."""
        return self.prove(positions)

    def prove(self, positions: Iterable[int]) -> dict[int, VerifiedRecord]:
        """Verify records by an inclusion proof for each, against their log's checkpoint."""
        by_log: defaultdict[int, dict[int, tuple[bytes, bytes]]] = defaultdict(dict)
        for pos, raw in self.unverified.records_at(positions):
            if self.log_at(pos):
                by_log[log_of(pos)][index_of(pos)] = leaf_hash(raw), raw
        verified = {}
        for no, found in by_log.items():
            log = self.held[no]
            leaves = {index: leaf for index, (leaf, _) in found.items() if leaf not in self.erased}
            for index in verify_leaves(self.unverified.db, no, log.head, leaves):
                if record := self.parse(log, log.start + index, *found[index]):
                    verified[record.pos] = record
        return verified

    def parse(self, log: Log, pos: int, leaf: bytes, raw: bytes) -> VerifiedRecord | None:
        """Parse bytes whose leaf is proven, or return None if they are not a record of that log and position."""
        if log.origin == self.state.current:  # we wrote it, so it is well formed
            return decode_known(pos, leaf, raw)
        record = parse_verified(pos, leaf, raw)
        return record if record and record.data["log"] == log.origin else None

    def verify_one(self, pos: int) -> VerifiedRecord | None:
        return self.verify([pos]).get(pos)

    def leaf(self, pos: int) -> bytes | None:
        """Return the signed leaf hash, if the tree has it. It outlives an erased or altered record."""
        log, index, db = self.held.get(log_of(pos)), index_of(pos), self.unverified.db
        if log is None:
            return None
        leaf = read_nodes(db, log.no, [(0, index)]).get((0, index))
        return leaf if leaf and verify_leaves(db, log.no, log.head, {index: leaf}) else None

    def is_erased(self, pos: int) -> bool:
        return bool(self.erased) and self.leaf(pos) in self.erased
