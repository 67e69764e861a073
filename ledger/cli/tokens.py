"""Commands for the HTTP server's bearer tokens."""

import click

from ledger.cli.output import label, say, table, tell, when
from ledger.cli.session import Commands, Reply, Session
from ledger.keydir import tokens

commands = Commands()


@commands.add("token add", "memseal token add", "memseal token add --user ana --name laptop")
@click.option("--name", metavar="N", default="", help="A name to know it by.")
def token_add(session: Session, name: str) -> None:
    """Make a token that is good for one user, and print it once."""
    token, secret = tokens.add(session.ledger.key_dir, session.ledger.user, name)
    session.show({**_token(token), "token": secret}, lambda reply: say(reply["token"]))
    if not session.as_json:
        tell(f"Token {token.id}, for the user {label(token.user)}. Only its hash is kept, so copy it now.")


@commands.add("token list", "memseal token list")
def token_list(session: Session) -> None:
    """List every user's tokens, or those of --user."""
    found = [
        token for token in tokens.list_tokens(session.ledger.key_dir) if session.user in (None, token.user)
    ]
    session.show({"tokens": list(map(_token, found))}, _tokens)


def _tokens(reply: Reply) -> None:
    rows = [
        [each["id"], label(each["user"]), when(each["createdAt"]), each["name"]] for each in reply["tokens"]
    ]
    table([["id", "user", "made", "name"], *rows] if rows else [["There are no tokens."]])


@commands.add("token remove", "memseal token remove laptop")
@click.argument("which", metavar="ID|NAME")
def token_remove(session: Session, which: str) -> None:
    """Revoke a token, from the next request on."""
    token = tokens.remove(session.ledger.key_dir, which)
    session.show({"status": "removed", **_token(token)}, lambda _: say(f"Revoked {token.id}."))


def _token(token: tokens.Token) -> dict[str, str]:
    return {"id": token.id, "user": token.user, "name": token.name, "createdAt": token.created_at}
