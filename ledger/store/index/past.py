"""A store as it stood at a cut, which is a size for each of its logs.

The index of a cut is made by `Index.replay`, as the live one is, and is then kept beside it. Like the live one it
is checked against the key directory on every read, so today's erasures and dropped signers apply.
"""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from itertools import takewhile
from typing import NamedTuple

import apsw

from ledger.store.health import Log
from ledger.store.index.cursor import Cursor, LogCursor
from ledger.store.index.file import IndexFile
from ledger.store.index.index import Index
from ledger.store.index.projection import Indexer, Projection
from ledger.store.index.snapshot import Snapshot
from ledger.store.problems import gap_problem
from ledger.store.snapshot import LogSnapshot
from ledger.store.tree import IN_LIST, in_list, index_of
from ledger.system.progress import Progress

Sizes = Mapping[str, int]
"""How many of each log's records are in a cut, by origin."""

_DATED = (
    "SELECT pos, pos AS place, decay_start AS at FROM all_memories WHERE pos >= :first AND pos < :end",
    "SELECT pos, pos AS place, at FROM all_events WHERE pos >= :first AND pos < :end",
    "SELECT :start + position AS pos, position AS place, written AS at FROM forgets WHERE origin = :origin"
    " AND position >= :first - :start AND position < :end - :start AND written NOT NULL"
    " AND NOT EXISTS (SELECT 1 FROM all_memories m WHERE m.pos = :start + position)"
    " AND NOT EXISTS (SELECT 1 FROM all_events e WHERE e.pos = :start + position)",
)
"""When a log's memories, events and erased memories were appended, by its writer's clock. `place` orders each quickly.

For an imported memory, that is the time of the import.
"""
_LAST = "WHERE +at <= :at ORDER BY place DESC LIMIT 1"
_ANY_TIME = 1 << 62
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
    """How many of its last records were erased and left no date, so that they may have come after the time."""
    is_disputed: bool = False
    """The records' dates contradict their order here."""


class _Found(NamedTuple):
    question: object
    read_up_to: int
    edge: Edge


class Past:
    """One store's cuts. Safe to share between threads."""

    def __init__(self, index: Index, indexer: Indexer) -> None:
        self._index, self._indexer, self._builder = index, indexer, Index(index.log, indexer)
        self._found: dict[str, _Found] = {}
        """The latest edge in each log, since finding one reads the dates of all its records."""
        self._forgotten: tuple[object, int] = None, 0

    def find_edge(self, present: Snapshot, log: Log, at: int) -> Edge:
        """Return where the log stood at a time."""
        question, found = (at, log.no, present.erased.digest, present.state), self._found.get(log.origin)
        # Records that came since, such as the last reply's receipt, move the edge only if they are dated before it.
        if found and found.question == question and found.read_up_to <= log.end:
            since = range(found.read_up_to, log.end)
            if not since or not list(_select(present, log, since, _LAST, at)):
                return found.edge
        end, is_disputed = _split(present, log, at)
        undated = _count_undated(present, log, end)
        edge = Edge(index_of(end) + undated, undated, is_disputed)
        self._found[log.origin] = _Found(question, _find_end(present, log, log.span), edge)
        return edge

    def count_forgotten(self, past: Snapshot) -> int:
        """Return how many of a cut's memories have been erased since. Those that were erased by then do not count."""
        sizes = {log.origin: log.head.size for log in past.logs.values()}
        question, (asked, count) = (past.erased.digest, sizes), self._forgotten
        if asked != question:
            within = {leaf for leaf, each in past.erased.items() if each.position < sizes.get(each.log, 0)}
            count = len(within - {leaf for (leaf,) in past.index.execute("SELECT leaf FROM forgets")})
            self._forgotten = question, count
        return count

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

    def build(self, sizes: Sizes, progress: Progress | None = None) -> None:
        """Index a cut, in place of the one that was used longest ago. Call it with no snapshot open."""
        index = self._index
        with index.log.translate_errors():
            index.file.create_folder()
            with index.file.past_lock:
                with index.read() as present, self.open(present, sizes, 0) as found:
                    if found:  # another process has built it meanwhile
                        return
                    cleared = _list_cleared(present.index, present)
                    unfinished = _list_unfinished(present, sizes)
                self._fill(index.file.list_past()[-1], sizes, cleared, unfinished, progress or index.progress)

    def _fill(
        self, file: IndexFile, sizes: Sizes, cleared: set[int], unfinished: list[int], progress: Progress
    ) -> None:
        file.create_folder()
        with self._builder.replay(file, progress, sizes) as built:
            if built:
                with built:
                    projection = Projection(built, self._indexer)
                    projection.remove(unfinished)
                    projection.update_states()
                sql = f"UPDATE all_memories SET cleared = pos {IN_LIST} WHERE marks & 1"
                built.execute(sql, in_list(cleared))
                file.install(built)
                file.mark_used()


def _list_unfinished(present: Snapshot, sizes: Sizes) -> list[int]:
    """Return the cut's records of each import that it splits. No reply showed them then: see `staging.py`."""
    sql = """
        SELECT c.pos FROM imports i CROSS JOIN changes c ON c.act = i.act AND c.pos >= :start AND c.pos < :edge
        WHERE (SELECT max(pos) FROM changes WHERE act = i.act) >= :edge
    """
    found: list[int] = []
    for log in present.logs.values():
        bounds = {"start": log.start, "edge": log.start + sizes.get(log.origin, 0)}
        found += [pos for (pos,) in present.index.execute(sql, bounds)]
    return found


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
    end = _find_end(present, log, log.span, at)
    later = list(_select(present, log, range(log.start, end), "WHERE +at > :at ORDER BY place LIMIT 1", at))
    if not later:
        return end, False
    first_later = later[0][0]
    best, best_gain, gain = _find_end(present, log, range(log.start, first_later)), 0, 0
    for pos, dated in _select(present, log, range(first_later, end), ""):
        if dated <= at:
            gain += 1
        elif dated <= present.now:  # a date that is still to come is surely wrong, and has no say
            gain -= 1
        if gain > best_gain:
            best, best_gain = pos + 1, gain
    return best, True


def _select(
    present: Snapshot, log: Log, span: range, clause: str, at: int = _ANY_TIME
) -> Iterator[tuple[int, int]]:
    """Yield the positions and times, in order, that a clause picks among each kind of dated record in a span."""
    values = {"origin": log.origin, "start": log.start, "first": span.start, "end": span.stop, "at": at}
    sql = " UNION ".join(f"SELECT * FROM (SELECT pos, at FROM ({dated}) {clause})" for dated in _DATED)
    return present.index.execute(f"{sql} ORDER BY 1, 2", values)


def _find_end(present: Snapshot, log: Log, span: range, at: int = _ANY_TIME) -> int:
    """Return the position after the span's last record that is dated no later than `at`, or else the span's start."""
    found = list(_select(present, log, span, _LAST, at))
    return found[-1][0] + 1 if found else span.start


def _count_undated(present: Snapshot, log: Log, first: int) -> int:
    """Return how many records from this position on were erased by a `forget` that gives no date."""
    following = list(_select(present, log, range(first, log.end), "ORDER BY place LIMIT 1"))
    between = range(first, following[0][0] if following else log.end)
    return sum(1 for _ in takewhile(present.is_erased, between))


def find_time(present: Snapshot, log: Log, size: int) -> int | None:
    """Return when a log reached a size: the time of its last record by then that has one."""
    found = list(_select(present, log, range(log.start, log.start + size), _LAST))
    return found[-1][1] if found else None
