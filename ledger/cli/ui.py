"""The `ui` command, which opens the viewer."""

import sys

import click

from ledger.cli.output import echo
from ledger.cli.session import Commands, Session

commands = Commands()


@commands.add("ui", "memseal ui", "memseal ui --port 4100 --user team")
@click.option("--port", type=click.IntRange(0, 65535), metavar="P", default=4000, help="A port on loopback.")
def ui(session: Session, port: int) -> None:
    """Open the viewer in a browser."""
    from ledger.web.server import run_viewer

    def announce(link: str) -> None:
        session.show({"url": link}, lambda _: echo(link))
        sys.stdout.flush()

    run_viewer(session.ledger, port, announce)
