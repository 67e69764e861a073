"""Commands that turn search by meaning on and off, and manage the HTTP server's bearer tokens."""

from typing import TYPE_CHECKING

import click

from ledger.cli.output import count, echo, echo_err, echo_table, format_date, quote
from ledger.cli.session import Commands, Reply, Session

if TYPE_CHECKING:
    from ledger.store.tokens import Token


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


@commands.add("token add", "memseal token add", "memseal token add --user ana --name laptop")
@click.option("--name", metavar="N", default="", help="A name to know it by.")
def token_add(session: Session, name: str) -> None:
    """Create a token that is valid for one user, and print it once."""
    from ledger.store import tokens

    token, secret = tokens.add(session.ledger.key_dir, session.ledger.user, name)
    session.show({**_describe(token), "token": secret}, lambda reply: echo(reply["token"]))
    if not session.as_json:
        echo_err(f"Token {token.id}, for user {quote(token.user)}. Only its hash is kept, so copy it now.")


@commands.add("token list", "memseal token list")
def token_list(session: Session) -> None:
    """List every user's tokens, or those of --user."""
    from ledger.store import tokens

    found = [each for each in tokens.list_tokens(session.ledger.key_dir) if session.user in (None, each.user)]
    session.show({"tokens": list(map(_describe, found))}, _print_tokens)


def _print_tokens(reply: Reply) -> None:
    rows = [[t["id"], quote(t["user"]), format_date(t["createdAt"]), t["name"]] for t in reply["tokens"]]
    if rows:
        echo_table([["id", "user", "created", "name"], *rows])
    else:
        echo("There are no tokens.")


@commands.add("token remove", "memseal token remove laptop")
@click.argument("which", metavar="ID|NAME")
def token_remove(session: Session, which: str) -> None:
    """Revoke a token, from the next request on."""
    from ledger.store import tokens

    token = tokens.remove(session.ledger.key_dir, which)
    session.show({"status": "removed", **_describe(token)}, lambda _: echo(f"Revoked {token.id}."))


def _describe(token: "Token") -> dict[str, str]:
    return {"id": token.id, "user": token.user, "name": token.name, "createdAt": token.created_at}
