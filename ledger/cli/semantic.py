"""Commands that turn search by meaning on and off."""

import click

from ledger.cli.output import count, echo
from ledger.cli.session import Commands, Reply, Session

commands = Commands()


@commands.add("semantic enable", "memseal semantic enable", "memseal semantic enable --model ~/models/minilm")
@click.option("--model", metavar="NAME|DIR", help="Another model, or a folder that holds one.")
def semantic_enable(session: Session, model: str | None) -> None:
    """Download a small model, and search by meaning as well as words.

    It needs the extra `semantic`. After the download, all of it runs on this machine.
    """
    with session.progress() as progress:
        reply = session.ledger.enable_semantic(model, progress=progress)
    session.show(reply, _print_state)


@commands.add("semantic disable", "memseal semantic disable")
def semantic_disable(session: Session) -> None:
    """Search by words alone, and drop the vectors."""
    session.show(session.existing.disable_semantic(), _print_state)


def _print_state(reply: Reply) -> None:
    if reply["enabled"]:
        echo(f"Search by meaning is on ({reply['model']}): {count(reply['embedded'], 'memory')} embedded.")
    else:
        echo("Search by meaning is off.")
