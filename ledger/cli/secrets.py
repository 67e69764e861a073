"""The `scan` command."""

from ledger.cli.output import MARGIN, count, echo, format_date, quote
from ledger.cli.session import Commands, Reply, Session
from ledger.errors import run

commands = Commands()


@commands.add("scan", "memseal scan")
def scan(session: Session) -> None:
    """List memories that seem to hold a secret.

    It never prints the values. The exit status is 1 if there are any.
    """
    reply = session.existing.scan()
    session.show(reply, lambda found: _print_suspects(session, found), failed=bool(reply["count"]))


def _print_suspects(session: Session, reply: Reply) -> None:
    for entry in reply["entries"]:
        space = f"  space {quote(entry['space'])}" if "space" in entry else ""
        echo(f"{quote(entry['id'])}  {format_date(entry['createdAt'])}  {', '.join(entry['kinds'])}{space}")
        echo(MARGIN + " ".join(entry["content"].split()) + "\n")
    if reply["count"]:
        step = "Revoke each secret that is real. To erase a memory, " + run("forget", "ID") + "."
        echo(f"{count(reply['count'], 'memory')} with a suspected secret. {session.render(step)}")
    else:
        echo("No memory seems to hold a secret.")
