"""The views' columns, and the replies of the SQL tools. A tool's description reads this without loading the store."""

import re
from typing import TYPE_CHECKING, Any, NotRequired, TypedDict

from ledger.proof.members import BRANCH, OPTIONAL

if TYPE_CHECKING:
    from ledger.memory.replies import Withheld


class QueryReply(TypedDict):
    rows: list[dict[str, Any]]
    rowCount: int
    executionTime: float
    columns: NotRequired[list[str]]
    """The columns' names, if there is no row to show them."""
    truncated: NotRequired[bool]
    nextCursor: NotRequired[str]
    withheld: NotRequired["list[Withheld]"]
    withheldCount: NotRequired[int]
    warning: NotRequired[str]


class ExecuteReply(TypedDict):
    success: bool
    message: str
    executionTime: float
    withheld: NotRequired["list[Withheld]"]
    withheldCount: NotRequired[int]
    warning: NotRequired[str]


class TableInfo(TypedDict):
    name: str
    kind: str
    """`ledger` for a view of the verified records, else `table` or `view`."""
    columns: list[str]


class SchemaReply(TypedDict):
    tables: list[TableInfo]


VIEWS: dict[str, tuple[str, ...]] = {
    "memories": (
        "id", "created_at", "content", "tags", "type", "category", "project", "fitness", "access_count",
        "reinforcement_count", "archived", "superseded_by", "source", "signer", "log", "log_index",
    ),
    "relations": ("from_id", "to_id", "relation", "created_at", "signer"),
    "corrections": ("id", "created_at", "mistake", "correction", "lesson", "category", "project", "signer"),
    "events": ("op", "created_at", "target_id", "record", "signer", "log", "log_index"),
    "receipts": ("shown_at", "tool", "client", "session", "memory_id", "rank", "reply_sha256", "log", "log_index"),
    "changes": (
        "at", "action", "id", "key", "content", "old_id", "old_content", "count", "via", "session", "signer",
        "machine", "space", "log", "log_index",
    ),
}  # fmt: skip
MEMBERS = {
    re.sub("[A-Z]", r"_\g<0>", member.name).lower(): member
    for member in (*(each for each in OPTIONAL if each.is_shown), BRANCH)
}
"""A memory's optional members, by their columns."""
HIDDEN = {
    "memories": ("space", "via", "session", "pinned", "disputed", "expired", *MEMBERS),
    "corrections": ("space",),
}
"""Columns that `SELECT *` leaves out, so that it gives what it always gave."""


def list_columns(view: str) -> tuple[str, ...]:
    return *VIEWS[view], *HIDDEN.get(view, ())


def describe_views() -> str:
    """Return `memories(id, created_at, ...); relations(...); ...`."""
    return "; ".join(f"{name}({', '.join(list_columns(name))})" for name in VIEWS)
