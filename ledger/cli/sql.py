"""The `sql` command."""

import json
import sys
from typing import Any

import click

from ledger.cli.output import count, echo, echo_err, echo_raw, echo_table, quote
from ledger.cli.session import Commands, Reply, Session
from ledger.errors import InputError

commands = Commands()


@commands.add(
    "sql",
    'memseal sql "SELECT type, count(*) AS n FROM memories GROUP BY type"',
    'memseal sql "SELECT id, content FROM memories" --csv > memories.csv',
    'memseal sql --write "CREATE TABLE reviews (memory_id TEXT, verdict TEXT)"',
)
@click.argument("query")
@click.option("--write", is_flag=True, help="Change your own tables, as the execute tool does.")
@click.option("--csv", is_flag=True, help="Print CSV, in which text stays text in a spreadsheet.")
def sql(session: Session, query: str, write: bool, csv: bool) -> None:
    """Query the memories and your own tables.

    The dialect is SQLite's. The views are memories, relations, corrections, events, receipts and changes.
    """
    if csv and (write or session.as_json):
        raise InputError(f"--csv does not go with {'--write' if write else '--json'}. Leave one of them out.")
    if write:
        session.show(session.ledger.execute(query), lambda reply: echo(reply["message"]))
    else:
        session.show(session.existing.query(query), _print_csv if csv else _print_rows)


def _print_csv(reply: Reply) -> None:
    from ledger.proof.spreadsheet import format_csv

    text = format_csv(reply["rows"], reply.get("columns", ()))
    if sys.stdout.isatty():
        echo(text.replace("\r\n", "\n").rstrip("\n"))
    else:
        echo_raw(text)


def _print_rows(reply: Reply) -> None:
    if rows := reply["rows"]:
        echo_table([list(rows[0]), *([_format_cell(value) for value in row.values()] for row in rows)])
    echo_err(f"({count(len(rows), 'row')})")


def _format_cell(value: Any) -> str:
    """Quote text unless it is one word, so that it cannot pass for two cells, or for NULL."""
    if isinstance(value, str) and value != "NULL":
        return quote(value)
    return "NULL" if value is None else json.dumps(value)
