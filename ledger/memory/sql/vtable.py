"""The views as SQLite virtual tables, so that no copy of a memory is ever written.

SQLite builds no index on a virtual table, and runs the inner one of a join once for each outer row. So a
table that is scanned repeatedly caches its rows for the rest of the statement, and indexes them itself.
SQLite tests each row that it is given, so a look-up only has to include every match.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import apsw

from ledger.memory.render import CORRECTION_PARTS
from ledger.memory.sql.limits import Limits, out_of_memory
from ledger.memory.sql.replies import MEMBERS, VIEWS, list_columns
from ledger.memory.sql.views import IN_TIME_ORDER, INDEXED, LOOKUPS, Row, Views

_NUMBERS = {
    "fitness": "REAL",
    **{column: "INTEGER" for column, member in MEMBERS.items() if member.kind == "flag"},
    **dict.fromkeys(
        (
            "access_count",
            "reinforcement_count",
            "archived",
            "pinned",
            "disputed",
            "log_index",
            "rank",
            "count",
        ),
        "INTEGER",
    ),
}
_ROW_BYTES = 800
# A plan's flags. Above them is a bit for each column that is used.
_NEWEST_FIRST, _JOINED, _INDEXED, _FLAG_BITS = 1, 2, 4, 3


def add_views(db: apsw.Connection, views: Views, limits: Limits) -> None:
    budget = _MemoryBudget(limits)
    for name in VIEWS:
        table: Any = _Table(name, views, budget)
        db.create_module(name, table, use_bestindex_object=True, eponymous_only=True, read_only=True)


class _MemoryBudget:
    """Cached rows count towards the statement's memory, with what SQLite holds."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._bytes = 0

    def charge(self, row: Row) -> Row:
        self._bytes += _ROW_BYTES + sum(len(value) for value in row if isinstance(value, str))
        if self._bytes + apsw.memory_used() > self._limits.memory:
            raise out_of_memory(self._limits)
        return row


class _Table:
    """Both the module and its only table. The capitalised methods are apsw's protocol."""

    def __init__(self, name: str, views: Views, budget: _MemoryBudget) -> None:
        self._name, self._columns = name, list_columns(name)
        self._views, self._budget = views, budget
        self._rows_read = 0
        self._cache: list[Row] | None = None
        self._indexes: dict[str, dict[Any, list[Row]]] = {}

    def Connect(self, db: apsw.Connection, *_: str) -> tuple[str, "_Table"]:
        db.vtab_config(apsw.SQLITE_VTAB_INNOCUOUS)  # so that the user's own views may use it
        columns = []
        for name in self._columns:
            column = f"[{name}] {_NUMBERS.get(name, 'TEXT')}"
            columns.append(column if name in VIEWS[self._name] else f"{column} HIDDEN")
        return f"CREATE TABLE x({', '.join(columns)})", self

    def Disconnect(self) -> None:
        self._cache, self._indexes = None, {}

    def BestIndexObject(self, plan: apsw.IndexInfo) -> bool:
        equalities = {
            self._columns[plan.get_aConstraint_iColumn(which)]: which
            for which in range(plan.nConstraint)
            if plan.get_aConstraint_usable(which)
            and plan.get_aConstraint_iColumn(which) >= 0
            and plan.get_aConstraint_op(which) == apsw.SQLITE_INDEX_CONSTRAINT_EQ
            and plan.get_aConstraint_collation(which).upper() == "BINARY"
        }
        joined = {column for column, which in equalities.items() if plan.get_aConstraint_rhs(which) is None}
        plan.estimatedCost, plan.estimatedRows = 1e7, 100_000
        if equalities:
            column = max(equalities, key=lambda c: (c == "id", c in joined, c in LOOKUPS[self._name]))
            plan.set_aConstraintUsage_argvIndex(equalities[column], 1)
            plan.idxStr, plan.idxNum, plan.estimatedRows = column, 0, 50_000
            if column in joined:
                plan.idxNum, plan.estimatedRows = _JOINED, 100
            if column == "id":
                plan.estimatedRows = 1
            plan.estimatedCost = plan.estimatedRows * 100.0
        order = self._columns[plan.get_aOrderBy_iColumn(0)] if plan.nOrderBy == 1 else None
        # The values of an IN list count as joined, and come one after another, not in time order.
        if self._name == "changes" and order == "at" and not joined:
            plan.orderByConsumed = plan.get_aOrderBy_desc(0)  # they come newest first
        elif self._name in IN_TIME_ORDER and order == "created_at" and not joined:
            plan.orderByConsumed = True
            if plan.get_aOrderBy_desc(0):
                plan.idxNum |= _NEWEST_FIRST
        used = {self._columns[number] for number in plan.colUsed}
        if self._name == "memories" and not joined and used <= INDEXED.keys():
            plan.idxNum |= _INDEXED | sum(1 << number for number in plan.colUsed) << _FLAG_BITS
        return True

    def Open(self) -> "_Cursor":
        # A change may have two memories, so that view notes by itself which texts are read.
        names = () if self._name == "changes" else ("content", *CORRECTION_PARTS)
        texts = {at for at, name in enumerate(self._columns) if name in names}
        return _Cursor(self, texts, self._views.texts_read)

    def find(self, flags: int, column: str, value: Any) -> Iterable[Row]:
        if column and value is None:
            return ()
        # SQLite converts between text and numbers before it compares, so such a look-up gets every row.
        if column and not isinstance(value, int | float if column in _NUMBERS else str):
            column = ""
        direct = column if column in LOOKUPS[self._name] else ""
        cache_now = flags & _JOINED and not direct
        newest_first = bool(flags & _NEWEST_FIRST)
        if flags & _INDEXED:
            used = [name for number, name in enumerate(self._columns, _FLAG_BITS) if flags >> number & 1]
            return self._views.indexed_rows(used, direct, value, newest_first)
        if self._cache is None:
            if not cache_now and self._rows_read <= self._views.size() // 4:
                found = self._views.rows(self._name, direct, value, newest_first=newest_first)
                return self._count_rows(found)
            self._cache = list(map(self._budget.charge, self._views.rows(self._name)))
        rows = self._index(column, self._cache).get(value, []) if column else self._cache
        return reversed(rows) if newest_first else rows

    def _count_rows(self, rows: Iterator[Row]) -> Iterator[Row]:
        self._rows_read += 1
        for row in rows:
            self._rows_read += 1
            yield row

    def _index(self, column: str, rows: list[Row]) -> dict[Any, list[Row]]:
        if column not in self._indexes:
            index, number = defaultdict(list), self._columns.index(column)
            for row in rows:
                index[_value(row[number])].append(row)
            self._indexes[column] = index
        return self._indexes[column]


class _Cursor:
    def __init__(self, table: _Table, texts: set[int], texts_read: set[int]) -> None:
        self._table, self._texts, self._texts_read = table, texts, texts_read
        self._rows: Iterator[Row] = iter(())
        self._row: Row = ()

    def Filter(self, flags: int, column: str | None, values: tuple[Any, ...] | None) -> None:
        self._rows = iter(self._table.find(flags, column or "", values[0] if values else None))
        self.Next()

    def Next(self) -> None:
        self._row = next(self._rows, ())

    def Eof(self) -> bool:
        return not self._row

    def Column(self, number: int) -> Any:
        if number in self._texts:
            self._texts_read.add(self._row[-1])
        value = self._row[number]  # SQLite's number for the rowid is -1
        return value() if callable(value) else value

    def Rowid(self) -> Any:
        return self._row[-1]

    def Close(self) -> None:
        self._rows = iter(())


def _value(value: Any) -> Any:
    return value() if callable(value) else value
