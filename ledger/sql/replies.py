"""The replies of the SQL tools."""

from typing import Any, NotRequired, TypedDict

from ledger.memory.replies import Withheld


class QueryReply(TypedDict):
    rows: list[dict[str, Any]]
    rowCount: int
    executionTime: float
    columns: NotRequired[list[str]]
    """The columns' names, if there is no row to show them."""
    truncated: NotRequired[bool]
    nextCursor: NotRequired[str]
    withheld: NotRequired[list[Withheld]]
    withheldCount: NotRequired[int]
    warning: NotRequired[str]


class ExecuteReply(TypedDict):
    success: bool
    message: str
    executionTime: float
    withheld: NotRequired[list[Withheld]]
    withheldCount: NotRequired[int]
    warning: NotRequired[str]


class TableInfo(TypedDict):
    name: str
    kind: str
    """`ledger` for a view of the verified records, else `table` or `view`."""
    columns: list[str]


class SchemaReply(TypedDict):
    tables: list[TableInfo]
