"""The `scan` command."""

import click

from ledger.cli.output import MARGIN, count, echo, format_date, quote
from ledger.cli.session import Commands, Reply, Session
from ledger.errors import InputError, run

commands = Commands()


@commands.add("scan", "memseal scan", "memseal scan --clear mem_3f2a")
@click.argument("ids", nargs=-1, metavar="[ID]...")
@click.option("--clear", is_flag=True, help="These memories hold no secret, so let agents see them whole.")
def scan(session: Session, ids: tuple[str, ...], clear: bool) -> None:
    """List memories that seem to hold a secret.

    It never prints the values. The exit status is 1 if there are any.
    """
    if clear:
        session.show(session.existing.scan_clear(ids), _print_cleared)
    elif ids:
        raise InputError("scan takes ids only with --clear. Add it, or leave them out.")
    else:
        reply = session.existing.scan()
        session.show(reply, lambda found: _print_suspects(session, found), failed=bool(reply["count"]))


def _print_cleared(reply: Reply) -> None:
    echo(f"Cleared {count(reply['changed'], 'memory')}.")
    if unchanged := len(reply["ids"]) - reply["changed"]:
        echo(f"Not suspected, or cleared already: {unchanged:,}.")


def _print_suspects(session: Session, reply: Reply) -> None:
    for entry in reply["entries"]:
        space = f"  space {quote(entry['space'])}" if "space" in entry else ""
        echo(f"{quote(entry['id'])}  {format_date(entry['createdAt'])}  {', '.join(entry['kinds'])}{space}")
        echo(MARGIN + " ".join(entry["content"].split()) + "\n")
    if reply["count"]:
        step = "Revoke each secret that is real. To erase a memory, " + run("forget", "ID") + ". "
        step += "If it holds none, " + run("scan", "--clear", "ID") + "."
        echo(f"{count(reply['count'], 'memory')} with a suspected secret. {session.render(step)}")
    else:
        echo("No memory seems to hold a secret.")
