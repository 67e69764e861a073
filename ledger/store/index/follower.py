"""Advance the index along the log. Only records that verify under a trusted checkpoint get in."""

import json
import re
from collections.abc import Sequence
from itertools import groupby

import apsw

from ledger.proof.checkpoint import Checkpoint
from ledger.proof.record import Json
from ledger.store.health import Log, extends
from ledger.store.index.cursor import Cursor, LogCursor, digest_import, digest_trust, read_cursor
from ledger.store.index.projection import Indexer, Projection
from ledger.store.scan import Slot, read_slots
from ledger.store.snapshot import LogSnapshot, VerifiedRecord
from ledger.store.tree import IN_LIST, LOG_SPAN, in_list, index_of, position
from ledger.system.progress import batched

SLICE = 8192
"""About how many records one transaction indexes. Others wait for at most one slice.

Each rewrites most pages of the postings and of the indexes on hashes, so a small one makes an import slow.
"""

_HELD_BYTES = 8 << 20
_CLAIMED_ID = re.compile(rb'"id":"(mem_[0-9a-f]{8,16})"')


class Follower:
    """Works on one index, inside the caller's transactions."""

    def __init__(self, db: apsw.Connection, indexer: Indexer, *, replay_all: bool = False) -> None:
        self._db = db
        self.projection = Projection(db, indexer, replay_all=replay_all)

    def follow_keys(self, snapshot: LogSnapshot, cursor: Cursor) -> None:
        """Apply what changed in the key directory: erasures, and the start or end of a large import."""
        db, importing = self._db, digest_import(snapshot.state)
        if cursor.erased != snapshot.erased.digest:
            erased = {
                position(known.no, each.position): leaf
                for leaf, each in snapshot.erased.items()
                if (known := cursor.logs.get(each.log)) and each.position < LOG_SPAN
            }
            found = []
            for table in ("all_memories", "all_events"):
                rows = db.execute(f"SELECT pos, leaf FROM {table} WHERE pos {IN_LIST}", in_list(erased))
                found += [pos for pos, leaf in rows if erased[pos] == leaf]
            gaps = db.execute(f"SELECT pos FROM gaps WHERE pos {IN_LIST}", in_list(erased))
            self.projection.remove(found + [pos for (pos,) in gaps if snapshot.leaf(pos) == erased[pos]])
        if cursor.importing not in ("null", importing):
            self.projection.reveal()
        digests = digest_trust(snapshot.state), snapshot.erased.digest, importing
        db.execute("UPDATE meta SET trust = ?, erased = ?, importing = ?", digests)

    def follow_logs(self, snapshot: LogSnapshot, *, with_imports: bool = False) -> int:
        """Index up to about a slice of records, and return how many."""
        cursor, count = read_cursor(self._db), 0
        for log in cursor.due(snapshot, with_imports=with_imports):
            known = cursor.logs.get(log.origin)
            if known is None:
                self.projection.add_log(log.no, log.origin)
            elif log.head.size < known.size or not extends(
                snapshot.unverified.db, log.no, log.head, Checkpoint(log.origin, known.size, known.root, "")
            ):
                continue  # the snapshot is forked or damaged, so replies warn that the index is behind
            first = log.start + (known.done if known else 0)
            slots: list[Slot] = []
            while first < log.end and count < SLICE:
                more = read_slots(snapshot, log, first, log.end)
                slots += more
                first, count = first + len(more), count + len(more)
                # Each `_add` rewrites the postings of its terms, so it takes as much as fits in memory.
                if first == log.end or count >= SLICE or sum(len(s.raw or b"") for s in slots) > _HELD_BYTES:
                    self._add(snapshot, cursor, log, slots)
                    slots = []
            reached = LogCursor(log.no, log.head.size, log.head.root, first - log.start)
            sql = "UPDATE origins SET size = ?2, root = ?3, done = ?4, checksum = ?5 WHERE no = ?1"
            self._db.execute(sql, (*reached, reached.checksum(log.origin)))
        return count

    def _add(self, snapshot: LogSnapshot, cursor: Cursor, log: Log, slots: Sequence[Slot]) -> None:
        importing = json.loads(cursor.importing) or {}
        hidden = self._db.execute("SELECT hidden FROM meta").get if importing else 0
        hidden_from = importing.get("logs", {}).get(log.origin, LOG_SPAN)
        hidden_at = importing.get("at") if log.origin == snapshot.state.current else None

        def batch_of(pos: int, data: Json) -> int:
            """Return the hidden batch for a record of an unfinished import, and else 0, which is visible."""
            is_copied_in = index_of(pos) >= hidden_from
            is_own_import = hidden_at and data.get("source", {}).get("at") == hidden_at
            return hidden if is_copied_in or is_own_import else 0

        records: list[VerifiedRecord] = []
        for slot in slots:
            if slot.leaf and slot.raw:  # a signed record that breaks the format has no effect, and is no gap
                if record := snapshot.parse(log, slot.pos, slot.leaf, slot.raw):
                    records.append(record)
            elif slot.status == "erased":
                self.projection.skip_erased(slot.pos)
            else:
                claimed = None
                if slot.status == "altered":
                    claimed = _CLAIMED_ID.search(snapshot.unverified.record(slot.pos) or b"")
                gap = slot.pos, claimed and claimed[1].decode(), batch_of(slot.pos, {})
                self._db.execute("INSERT INTO gaps VALUES (?, ?, ?)", gap)
        for batch, run in groupby(records, lambda r: batch_of(r.pos, r.data)):
            self.projection.add(list(run), batch)

    def fill_gaps(self, snapshot: LogSnapshot) -> None:
        """Index the records that were restored since their turn."""
        hidden = self._db.execute("SELECT hidden FROM meta").get
        for gaps in batched(list(self._db.execute("SELECT pos, batch FROM gaps"))):
            found = snapshot.prove(pos for pos, _ in gaps)
            self._db.execute(f"DELETE FROM gaps WHERE pos {IN_LIST}", in_list(found))
            restored = ((found[pos], batch if batch == hidden else 0) for pos, batch in gaps if pos in found)
            for (_, batch), run in groupby(restored, lambda each: (each[0].data["log"], each[1])):
                self.projection.add([record for record, _ in run], batch)
