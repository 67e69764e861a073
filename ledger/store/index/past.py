"""A store as it stood at a cut, which is a size for each of its logs.

The index of a cut is made by `Index.replay`, as the live one is, and is then kept beside it. Like the live one it
is checked against the key directory on every read, so today's erasures and dropped signers apply.
"""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from typing import NamedTuple

import apsw

from ledger.store.health import Log
from ledger.store.index.cursor import Cursor, LogCursor
from ledger.store.index.file import IndexFile
from ledger.store.index.index import Index
from ledger.store.index.projection import Indexer
from ledger.store.index.snapshot import Snapshot
from ledger.store.problems import gap_problem
from ledger.store.snapshot import LogSnapshot
from ledger.store.tree import IN_LIST, in_list, index_of

Sizes = Mapping[str, int]
"""How many of each log's records are in a cut, by origin."""

_DATED = (
    "SELECT pos, decay_start AS at FROM all_memories WHERE pos >= ?1 AND pos < ?2"
    " UNION ALL SELECT pos, at FROM all_events WHERE pos >= ?1 AND pos < ?2"
)
"""When each record was appended, by its writer's clock. For an imported memory, that is the time of the import."""
_CLEARED = "SELECT pos FROM all_memories WHERE marks & 1 AND cleared"


class PastSnapshot(Snapshot):
    def __init__(self, present: Snapshot, cut: LogSnapshot, index: apsw.Connection, now: int) -> None:
        super().__init__(cut, index)
        self._present, self.now = present, now

    @property
    def present(self) -> Snapshot:
        return self._present


class Edge(NamedTuple):
    """Where a time falls in one log."""

    size: int
    undated: int = 0
    """How many of its last records are erased, so that nothing says whether they came before the time."""
    is_disputed: bool = False
    """The records' dates contradict their order here."""


class Past:
    """One store's cuts. Safe to share between threads."""

    def __init__(self, index: Index, indexer: Indexer) -> None:
        self._index, self._builder = index, Index(index.log, indexer)
        self._last: dict[str, tuple[object, int, int, bool]] = {}
        """By origin: what `_split` was last asked, the position up to which it read, and its answer."""

    def find_edge(self, present: Snapshot, log: Log, at: int) -> Edge:
        """Return where the log stood at a time."""
        question = at, log.no, present.erased.digest, present.state
        asked, read_up_to, end, is_disputed = self._last.get(log.origin, (None, 0, 0, False))
        # Records that came since, such as the last reply's receipt, move the edge only if they are dated before it.
        if asked != question or read_up_to > log.end or _find_last(present, read_up_to, log.end, at):
            end, is_disputed = _split(present, log, at)
        latest = _find_last(present, log.start, log.end)
        self._last[log.origin] = question, latest[0] + 1 if latest else log.start, end, is_disputed
        undated = 0
        while end + undated < log.end and _is_erased(present, end + undated):
            undated += 1
        return Edge(index_of(end) + undated, undated, is_disputed)

    @contextmanager
    def open(self, present: Snapshot, sizes: Sizes, now: int) -> Iterator[Snapshot | None]:
        """Yield the store as of the cut, or None if `build` must make its index first."""
        cut = present.up_to(sizes)
        with ExitStack() as opened:
            db = present.index if cut.held == present.held else self._find_index(opened, present, cut)
            yield opened.enter_context(closing(PastSnapshot(present, cut, db, now))) if db else None

    def _find_index(self, opened: ExitStack, present: Snapshot, cut: LogSnapshot) -> apsw.Connection | None:
        for file in self._index.file.list_past():
            with ExitStack() as trying:
                db, cursor = trying.enter_context(file.begin())
                if _is_index_of(cut, cursor) and _is_current(db, cut, present):
                    file.mark_used()
                    if cursor.gaps and not any(problem.kind == "gap" for problem in cut.problems):
                        cut.problems += (gap_problem(cursor.gaps),)
                    opened.enter_context(trying.pop_all())
                    return db
        return None

    def build(self, sizes: Sizes) -> None:
        """Index a cut, in place of the one that was used longest ago. Call it with no snapshot open."""
        index = self._index
        with index.log.translate_errors():
            index.file.create_folder()
            with index.file.past_lock:
                with index.read() as present, self.open(present, sizes, 0) as found:
                    if found:  # another process has built it meanwhile
                        return
                    cleared = _list_cleared(present.index, present)
                self._fill(index.file.list_past()[-1], sizes, cleared)

    def _fill(self, file: IndexFile, sizes: Sizes, cleared: set[int]) -> None:
        file.create_folder()
        with self._builder.replay(file, self._index.progress, sizes) as built:
            if built:
                sql = f"UPDATE all_memories SET cleared = pos {IN_LIST} WHERE marks & 1"
                built.execute(sql, in_list(cleared))
                file.install(built)
                file.mark_used()


def _is_index_of(cut: LogSnapshot, cursor: Cursor) -> bool:
    whole = {
        log.origin: LogCursor(log.no, log.head.size, log.head.root, log.head.size)
        for log in cut.logs.values()
        if log.head.size
    }
    return cursor.logs == whole and not cursor.needs_rebuild(cut) and not cursor.is_behind(cut)


def _is_current(db: apsw.Connection, cut: LogSnapshot, present: Snapshot) -> bool:
    """Return whether an index masks what is masked today, and lacks no record that has been restored since."""
    gaps = [pos for (pos,) in db.execute("SELECT pos FROM gaps")]
    return _list_cleared(db, cut) == _list_cleared(present.index, cut) and not (gaps and cut.prove(gaps))


def _list_cleared(db: apsw.Connection, within: LogSnapshot) -> set[int]:
    return {pos for (pos,) in db.execute(_CLEARED) if within.log_at(pos)}


def _split(present: Snapshot, log: Log, at: int) -> tuple[int, bool]:
    """Return the position after the log's last record of that time, and whether dates and order disagree there.

    A cut is a prefix. If a clock was wrong, it is the shortest of those that misplace the fewest records.
    """
    last = _find_last(present, log.start, log.end, at)
    if last is None:
        return log.start, False
    db, end = present.index, last[0] + 1
    first_later = db.execute(f"SELECT min(pos) FROM ({_DATED}) WHERE at > ?3", (log.start, end, at)).get
    if first_later is None:
        return end, False
    before = _find_last(present, log.start, first_later)
    best, best_gain, gain = before[0] + 1 if before else log.start, 0, 0
    for pos, dated in db.execute(f"{_DATED} ORDER BY pos", (first_later, end)):
        gain += 1 if dated <= at else -1
        if gain > best_gain:
            best, best_gain = pos + 1, gain
    return best, True


def _find_last(present: Snapshot, first: int, end: int, at: int = 1 << 62) -> tuple[int, int] | None:
    """Return the position and time of the last record in a range that is dated no later than `at`."""
    lasts = (
        present.index.execute(
            f"SELECT pos, {time} FROM {table} WHERE pos >= ? AND pos < ? AND +{time} <= ? ORDER BY pos DESC LIMIT 1",
            (first, end, at),
        ).get
        for table, time in (("all_memories", "decay_start"), ("all_events", "at"))
    )
    return max(filter(None, lasts), default=None)


def _is_erased(present: Snapshot, pos: int) -> bool:
    return bool(present.erased) and not present.find_leaves([pos]) and present.is_erased(pos)


def find_time(present: Snapshot, log: Log, size: int) -> int | None:
    """Return when a log reached a size: the time of its last record by then that is not erased."""
    last = _find_last(present, log.start, log.start + size)
    return last[1] if last else None


def count_forgotten(past: Snapshot) -> int:
    """Return how many of the cut's memories have been erased since. Those that were erased by then do not count."""
    if not past.erased:
        return 0
    known = {leaf for (leaf,) in past.index.execute("SELECT leaf FROM forgets")}
    sizes = {log.origin: log.head.size for log in past.logs.values()}
    return sum(
        1
        for leaf, each in past.erased.items()
        if each.position < sizes.get(each.log, 0) and leaf not in known
    )
