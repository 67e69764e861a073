"""Posting lists: the positions of the memories that contain a term.

Reading costs about 0.2 µs a position, and the terms that most memories contain are those that most queries
have. So long lists are cached and, since logs only grow, updated by reading the logs' new ends.
"""

import threading
from array import array
from collections.abc import Sequence
from typing import NamedTuple

import apsw

from ledger.index import fulltext
from ledger.store.snapshot import Snapshot

MIN_CACHED_LENGTH = 200
CACHE_CAPACITY = 3_000_000  # positions in the whole process, at 8 bytes each


class _CacheEntry(NamedTuple):
    postings: "array[int]"
    indexed: int
    erased: float
    ends: tuple[int, ...]


_cache: dict[object, _CacheEntry] = {}  # the least recently used first
_lock = threading.Lock()


class Postings:
    """One snapshot's posting lists. A list may include a memory that is being forgotten; ranking drops it."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.db = db = snapshot.db
        self.indexed = fulltext.count_rows(db)
        logs = snapshot.held.values()
        self._ends = tuple(log.end for log in logs)
        # Older SQLite still counts an erased row, so an erasure shows only in this difference.
        self._erased = self.indexed - sum(snapshot.memory_counts().values())
        # `repair` rewrites the file, which changes its schema version.
        self._file = db.filename, db.pragma("schema_version"), *((log.no, log.origin) for log in logs)

    def read(self, match: str) -> Sequence[int]:
        """Return the positions that match an FTS5 expression, in ascending order."""
        key = self._file, match
        with _lock:
            cached = _cache.pop(key, None)
        found = self._update(cached, match) if cached else None
        if found is None:
            found = array("q", positions(self.db, "SELECT rowid FROM words(?)", match))
        if len(found) >= MIN_CACHED_LENGTH:
            is_new = not cached or found is not cached.postings
            _add_to_cache(key, _CacheEntry(found, self.indexed, self._erased, self._ends), is_new)
        return found

    def _update(self, cached: _CacheEntry, match: str) -> "array[int] | None":
        """Extend a cached list. Return None if rows were indexed anywhere but the logs' ends, as in a filled gap."""
        if cached.erased != self._erased:
            return None
        if (cached.indexed, cached.ends) == (self.indexed, self._ends):
            return cached.postings
        grown = [(old, new) for old, new in zip(cached.ends, self._ends, strict=True) if old < new]
        count = "SELECT count(*) FROM words_docsize WHERE id >= ? AND id < ?"
        if cached.indexed + sum(self.db.execute(count, span).get for span in grown) != self.indexed:
            return None
        search = "SELECT rowid FROM words(?) WHERE rowid >= ? AND rowid < ?"
        more = sorted(pos for span in grown for pos in positions(self.db, search, match, *span))
        if not more:
            return cached.postings
        found = cached.postings + array("q", more)
        return found if more[0] > cached.postings[-1] else array("q", sorted(found))


def _add_to_cache(key: object, cached: _CacheEntry, is_new: bool) -> None:
    with _lock:
        _cache[key] = cached
        excess = sum(len(each.postings) for each in _cache.values()) - CACHE_CAPACITY if is_new else 0
        while excess > 0:
            excess -= len(_cache.pop(next(iter(_cache))).postings)


def positions(db: apsw.Connection, sql: str, *params: str | int) -> list[int]:
    # `get` builds the list in C, but returns a single row, or None, unwrapped.
    found = db.execute(sql, params).get
    return found if isinstance(found, list) else [] if found is None else [found]
