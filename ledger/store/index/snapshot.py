"""A snapshot of the log together with its index, which says where to look and which leaf hashes it has proven."""

from collections.abc import Collection, Iterable, Mapping, Sequence

import apsw

from ledger.proof.record import Json
from ledger.proof.times import now_ms
from ledger.proof.tree import leaf_hash
from ledger.store.health import Health
from ledger.store.index.cursor import Cursor
from ledger.store.index.follower import SLICE, Follower
from ledger.store.index.projection import read_clock
from ledger.store.index.versions import Version
from ledger.store.keydir import StoreKeys
from ledger.store.snapshot import LogSnapshot, VerifiedRecord, decode_known
from ledger.store.state import TrustedState
from ledger.store.tree import in_list, log_of
from ledger.store.writer import LogWriter


class Gate:
    """What the reader of a snapshot may see, of the records that verify. This one lets everything through."""

    condition = "1"
    """SQL on the index's `memories m`, which every lookup adds to its own."""
    names_keyed = True
    """Whether the reader may learn the ids of keyed values, and so read them."""
    hidden: Collection[int] = ()
    """The memories that `admit` has left out so far."""

    def admit(self, records: dict[int, VerifiedRecord]) -> dict[int, VerifiedRecord]:
        return records


class Snapshot(LogSnapshot):
    team: str | None = None
    """The team's name, if it is of a team's store."""

    def __init__(self, log: LogSnapshot, index: apsw.Connection) -> None:
        trust = TrustedState(log.state, log.anchors, log.erased)
        LogSnapshot.__init__(self, log.unverified.db, trust, Health(log.held, log.problems))
        self._attach(index)

    def _attach(self, index: apsw.Connection) -> None:
        self._index = index
        self._cursors: list[apsw.Cursor] = []
        self.gate = Gate()
        self.now = now_ms()
        """The moment that it shows, which decides what has expired, and when "yesterday" was."""
        self.failed: set[int] = set()
        """The indexed records that `verify` found altered or missing. A reply must not pass over them in silence."""

    @property
    def index(self) -> apsw.Connection:
        return self._index

    @property
    def present(self) -> "Snapshot":
        """Itself, unless it is of the past. It gives vectors and projects' names, but no text: it has no gate."""
        return self

    def rows(self, sql: str, params: Sequence[str | int | bytes] = ()) -> apsw.Cursor:
        """Run a query on the index that may not be read to its end. Left open, it would keep the snapshot alive."""
        self._cursors.append(self.index.execute(sql, params))
        return self._cursors[-1]

    def close(self) -> None:
        while self._cursors:
            self._cursors.pop().close(True)

    def verify(self, positions: Iterable[int]) -> dict[int, VerifiedRecord]:
        """Return the records at these positions that are signed and not erased, as the reader may see them."""
        return self.gate.admit(self.verify_ungated(positions))

    def verify_ungated(self, positions: Iterable[int]) -> dict[int, VerifiedRecord]:
        """Like `verify`, whoever the reader is. No text of these may reach a reply.

        The index holds the leaf hashes that it has proven, so a record normally costs one hash.
        """
        wanted = [pos for pos in positions if self.log_at(pos)]
        known, verified = self.find_leaves(wanted), {}
        for pos, raw in self.unverified.records_at(known):
            leaf = leaf_hash(raw)
            if leaf == known.get(pos) and leaf not in self.erased:
                verified[pos] = decode_known(pos, leaf, raw)
        if rest := [pos for pos in wanted if pos not in verified]:
            verified |= self.prove(rest)
        for pos in rest:
            if pos in known and pos not in verified and known[pos] not in self.erased:
                self.failed.add(pos)
        return verified

    def find_leaves(self, positions: Iterable[int]) -> dict[int, bytes]:
        """Return the leaf hashes that the index holds."""
        sql = (
            "SELECT j.value, ifnull(m.leaf, (SELECT leaf FROM all_events WHERE pos = j.value))"
            " FROM json_each(?) j LEFT JOIN all_memories m ON m.pos = j.value"
        )
        return {pos: leaf for pos, leaf in self._index.execute(sql, in_list(positions)) if leaf}

    def leaf(self, pos: int) -> bytes | None:
        """Return the signed leaf hash, if the index or the tree has it. It outlives an erased or altered record."""
        log = self.held.get(log_of(pos))
        indexed = self.find_leaves([pos]) if log and pos < log.end else {}
        return indexed.get(pos) or super().leaf(pos)


class Writer(Snapshot, LogWriter):
    """A transaction on the log. With a `follower`, its index shows the transaction's own records too."""

    def __init__(
        self,
        index: apsw.Connection,
        cursor: Cursor,
        follower: Follower | None,
        db: apsw.Connection,
        keys: StoreKeys,
        trust: TrustedState,
        health: Health,
    ) -> None:
        LogWriter.__init__(self, db, keys, trust, health)
        self._attach(index)
        self.cursor, self._follower, self._followed = cursor, follower, 0
        self.unindexed: Mapping[str, list[int]] = {}
        """The memories that the index may lack, by `contentHash`. There are none, except in `Index.append`."""
        self.unindexed_keys: Mapping[str, Version] | None = {}
        """Likewise, the last version of each key, or None if those are not known."""
        self.appended: list[VerifiedRecord] = []
        """In `Index.append`, the transaction's own records."""

    def append_all(self, drafts: Sequence[Json]) -> list[VerifiedRecord]:
        records = super().append_all(drafts)
        if self._follower is None:
            self.appended += records
        return records

    @property
    def index(self) -> apsw.Connection:
        self.follow()
        return self._index

    def follow(self) -> None:
        """Index what this transaction has added since the last call."""
        if self._follower is None or self._followed == self.changes:
            return
        self._followed = self.changes
        while self._follower.follow_logs(self) >= SLICE:
            pass
        if self.restored:
            self._follower.fill_gaps(self)
        self._follower.projection.update_states()

    def read_clock(self) -> int:
        return read_clock(self.index)

    def list_known_numbers(self) -> Mapping[str, int]:
        return {origin: known.no for origin, known in self.cursor.logs.items()}

    def list_known_memories(self, span: range) -> list[int]:
        sql = "SELECT pos FROM all_memories WHERE pos >= ? AND pos < ?"
        return [pos for (pos,) in self._index.execute(sql, (span.start, span.stop))]

    def erase(self, pos: int, leaf: bytes, fingerprint: str) -> None:
        super().erase(pos, leaf, fingerprint)
        self.failed.discard(pos)
