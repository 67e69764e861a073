"""The `sql` command."""

import json
from typing import Any

import click

from ledger.cli.output import count, label, say, table, tell
from ledger.cli.session import Commands, Reply, Session

commands = Commands()


@commands.add(
    "sql",
    'memseal sql "SELECT type, count(*) AS n FROM memories GROUP BY type"',
    'memseal sql --write "CREATE TABLE reviews (memory_id TEXT, verdict TEXT)"',
)
@click.argument("query")
@click.option("--write", is_flag=True, help="Change your own tables, as the execute tool does.")
def sql(session: Session, query: str, write: bool) -> None:
    """Query the memories and your own tables.

    The dialect is SQLite's. The views are memories, relations, corrections and events.
    """
    if write:
        session.show(session.ledger.execute(query), lambda reply: say(reply["message"]))
    else:
        session.show(session.existing.query(query), _rows)


def _rows(reply: Reply) -> None:
    if rows := reply["rows"]:
        table([list(rows[0]), *([_cell(value) for value in row.values()] for row in rows)])
    tell(f"({count(len(rows), 'row')})")


def _cell(value: Any) -> str:
    """Text is in quotes unless it is one word, so that it cannot pass for two cells, or for NULL."""
    if isinstance(value, str) and value != "NULL":
        return label(value)
    return "NULL" if value is None else json.dumps(value)
