"""The memories that hold a term.

Reading them costs about 0.2 µs each, and the terms that most memories hold are those that most queries
have. So the long lists are kept, and since logs only grow, brought up to date by reading their new ends.
"""

import threading
from array import array
from collections.abc import Sequence
from typing import NamedTuple

import apsw

from ledger.index import fulltext
from ledger.store.snapshot import Snapshot

SHORTEST_KEPT = 200
MOST_KEPT = 3_000_000  # positions in the whole process, at 8 bytes each


class _Kept(NamedTuple):
    holders: "array[int]"
    indexed: int
    gone: float
    ends: tuple[int, ...]


_kept: dict[object, _Kept] = {}  # the least recently used first
_lock = threading.Lock()


class Postings:
    """For one snapshot. A list may still have a memory that is being forgotten; ranking drops it."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.db = db = snapshot.db
        self.indexed = fulltext.count_rows(db)
        logs = snapshot.held.values()
        self._ends = tuple(log.end for log in logs)
        # Older SQLite goes on counting a row that was erased, so an erasure shows only in this difference.
        self._gone = self.indexed - sum(snapshot.memory_counts().values())
        # `repair` writes the file anew, which changes its schema version.
        self._file = db.filename, db.pragma("schema_version"), *((log.no, log.origin) for log in logs)

    def holders(self, match: str) -> Sequence[int]:
        """In rising order."""
        key = self._file, match
        with _lock:
            kept = _kept.pop(key, None)
        found = self._brought_up_to_date(kept, match) if kept else None
        if found is None:
            found = array("q", positions(self.db, "SELECT rowid FROM words(?)", match))
        if len(found) >= SHORTEST_KEPT:
            _keep(
                key,
                _Kept(found, self.indexed, self._gone, self._ends),
                is_new=not kept or found is not kept.holders,
            )
        return found

    def _brought_up_to_date(self, kept: _Kept, match: str) -> "array[int] | None":
        """None unless all that was indexed since lies at the ends of the logs, as a filled gap does not."""
        if kept.gone != self._gone:
            return None
        if (kept.indexed, kept.ends) == (self.indexed, self._ends):
            return kept.holders
        grown = [(old, new) for old, new in zip(kept.ends, self._ends, strict=True) if old < new]
        count = "SELECT count(*) FROM words_docsize WHERE id >= ? AND id < ?"
        if kept.indexed + sum(self.db.execute(count, span).get for span in grown) != self.indexed:
            return None
        search = "SELECT rowid FROM words(?) WHERE rowid >= ? AND rowid < ?"
        more = sorted(pos for span in grown for pos in positions(self.db, search, match, *span))
        if not more:
            return kept.holders
        found = kept.holders + array("q", more)
        return found if more[0] > kept.holders[-1] else array("q", sorted(found))


def _keep(key: object, kept: _Kept, is_new: bool) -> None:
    with _lock:
        _kept[key] = kept
        excess = sum(len(each.holders) for each in _kept.values()) - MOST_KEPT if is_new else 0
        while excess > 0:
            excess -= len(_kept.pop(next(iter(_kept))).holders)


def positions(db: apsw.Connection, sql: str, *params: str | int) -> list[int]:
    # `get` builds the list in C, and gives a lone row, or none, as itself.
    found = db.execute(sql, params).get
    return found if isinstance(found, list) else [] if found is None else [found]
