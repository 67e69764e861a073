"""The briefing, for a person and as a client's start-up hook."""

import sys

import click

from ledger.cli.output import complain, say, say_json, tell
from ledger.cli.session import Commands, Reply, Session
from ledger.errors import MemsealError

commands = Commands()


@commands.add(
    "briefing", "memseal briefing", "memseal briefing --project github.com/acme/shop --max-chars 2000"
)
@click.option("--project", metavar="P", help="By default the current git repository.")
@click.option("--max-chars", metavar="N", default=4000, help="Its greatest length.")
@click.option("--hook", metavar="CLIENT", help="Answer as that client's start-up hook.")
def briefing(session: Session, project: str | None, max_chars: int, hook: str | None) -> None:
    """Print what an agent should know before it starts.

    With no store it prints nothing and succeeds, so it is safe in a start-up hook.
    """
    if hook:
        _answer_hook(session, hook, project, max_chars)
    else:
        session.show(session.ledger.briefing(project=project, max_chars=max_chars), _briefed)


def _briefed(reply: Reply) -> None:
    if reply["briefing"]:
        say(reply["briefing"])
    elif sys.stdout.isatty():
        tell("There is nothing to brief on yet.")


def _answer_hook(session: Session, hook: str, project: str | None, max_chars: int) -> None:
    """A failing hook can block the client, so trouble is told to the model instead."""
    from ledger.clients.catalog import find_client, hook_output

    client = find_client(hook)
    session.agent = True  # the reader is a model, so what it is shown counts as accessed
    try:
        if not session.ledger.exists():
            return
        reply = session.ledger.briefing(project=project, max_chars=max_chars)
        notes = [reply.get("warning", "")]
        if "withheld" in reply:
            notes.append("Some memories failed their check and were withheld. Run `memseal audit`.")
        notes = session.aimed(notes)
        if reply["briefing"]:
            notes.append(f"Stored memories:\n{reply['briefing']}")
    except MemsealError as error:
        notes = [session.aimed(str(error))]
        complain("error", notes[0])
    if any(notes):
        say_json(hook_output(client.name, "memseal: " + "\n".join(filter(None, notes))))
