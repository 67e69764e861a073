"""Commands for the HTTP server's bearer tokens."""

import click

from ledger.cli.output import echo, echo_err, echo_table, format_date, quote
from ledger.cli.session import Commands, Reply, Session
from ledger.store import tokens

commands = Commands()


@commands.add("token add", "memseal token add", "memseal token add --user ana --name laptop")
@click.option("--name", metavar="N", default="", help="A name to know it by.")
def token_add(session: Session, name: str) -> None:
    """Create a token that is valid for one user, and print it once."""
    token, secret = tokens.add(session.ledger.key_dir, session.ledger.user, name)
    session.show({**_describe(token), "token": secret}, lambda reply: echo(reply["token"]))
    if not session.as_json:
        echo_err(f"Token {token.id}, for user {quote(token.user)}. Only its hash is kept, so copy it now.")


@commands.add("token list", "memseal token list")
def token_list(session: Session) -> None:
    """List every user's tokens, or those of --user."""
    found = [each for each in tokens.list_tokens(session.ledger.key_dir) if session.user in (None, each.user)]
    session.show({"tokens": list(map(_describe, found))}, _print_tokens)


def _print_tokens(reply: Reply) -> None:
    rows = [[t["id"], quote(t["user"]), format_date(t["createdAt"]), t["name"]] for t in reply["tokens"]]
    echo_table([["id", "user", "created", "name"], *rows] if rows else [["There are no tokens."]])


@commands.add("token remove", "memseal token remove laptop")
@click.argument("which", metavar="ID|NAME")
def token_remove(session: Session, which: str) -> None:
    """Revoke a token, from the next request on."""
    token = tokens.remove(session.ledger.key_dir, which)
    session.show({"status": "removed", **_describe(token)}, lambda _: echo(f"Revoked {token.id}."))


def _describe(token: tokens.Token) -> dict[str, str]:
    return {"id": token.id, "user": token.user, "name": token.name, "createdAt": token.created_at}
