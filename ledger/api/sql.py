"""The user's SQL workspace."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING

from ledger.api.base import Base, Params
from ledger.errors import IntegrityError
from ledger.memory.replies import Answer

if TYPE_CHECKING:
    from ledger.sql.replies import ExecuteReply, QueryReply, SchemaReply


class Sql(Base):
    def query(
        self, sql: str, params: Params = None, *, cursor: str | None = None, max_chars: int | None = None
    ) -> QueryReply:
        """Run one read-only statement on the views and your own tables. `max_chars` overrides `reply_chars`."""
        self._space.flush_accesses()
        reply, read = self._space.workspace.query(
            sql, params, self._reader(), cursor=cursor, reply_chars=max_chars or self._chars
        )
        if self._receipt and reply["rows"]:
            from ledger.memory.shown import find_in_rows

            with suppress(IntegrityError), self._read() as view:  # an unreadable store has shown nothing
                self._deliver(view, Answer(reply, find_in_rows(view, reply["rows"], read)))
        return reply

    def list_tables(self) -> SchemaReply:
        """List the SQL views and your own tables, with their columns."""
        return self._space.workspace.schema()

    def execute(self, sql: str, params: Params = None) -> ExecuteReply:
        """Run SQL that changes your own tables, as one transaction. It cannot change memories."""
        reader = self._reader()
        # Every project shares the tables, so an agent cannot copy its project's private memories into them.
        return self._space.workspace.execute(
            sql, params, reader._replace(project=None, folder=None, asked=reader.subject)
        )
