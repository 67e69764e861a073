"""The `receipts` command."""

from typing import Any

import click

from ledger.cli.output import echo, echo_err, quote
from ledger.cli.session import SESSION, SINCE, UNTIL, Commands, Reply, Session, refuse_blank

commands = Commands()


@commands.add("receipts", "memseal receipts --session 3f2a91c07d55", "memseal receipts --id mem_3f2a")
@SESSION
@click.option("--id", metavar="ID", help="Only replies that showed this memory.")
@SINCE
@UNTIL
@click.option("--limit", "-n", metavar="N", default=-1, help="At most this many; -1 for all.")
def receipts(session: Session, /, **options: Any) -> None:
    """List what agents were shown, newest first.

    A receipt is a signed record of one reply: its tool, client, session and memories.
    """
    for name, value in options.items():
        refuse_blank(f"--{name}", value)
    session.show(session.existing.receipts(**options), _print_receipts)


def _print_receipts(reply: Reply) -> None:
    for receipt in reply["receipts"]:
        who = "  ".join(
            f"{name} {quote(receipt[name])}" for name in ("client", "machine", "session") if name in receipt
        )
        echo(
            f"{receipt['shownAt'][:19].replace('T', ' ')}Z  {quote(receipt['tool'])}  {who}  {receipt['id']}"
        )
        echo(
            "  "
            + " ".join(quote(id) + " (erased)" * (id in receipt.get("erased", ())) for id in receipt["shown"])
        )
    if not reply["receipts"]:
        echo("No receipt matches.")
    if "nextCursor" in reply:
        echo_err("There are more: raise --limit to see them.")
