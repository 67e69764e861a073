"""Commands that list and delete users, and manage the HTTP server's bearer tokens."""

import click

from ledger.cli.output import count, echo, echo_err, echo_table, format_date, quote
from ledger.cli.session import YES, Commands, Reply, Session

commands = Commands()


@commands.add("user list", "memseal user list")
def user_list(session: Session) -> None:
    """List the users that have a store or a token."""
    session.show(session.ledger.user_list(), _print_users)


def _print_users(reply: Reply) -> None:
    rows = [[quote(u["user"]), f"{u['bytes']:,}", str(u["tokens"]), u["folder"]] for u in reply["users"]]
    if rows:
        echo_table([["user", "bytes", "tokens", "folder"], *rows])
    else:
        echo("There are no users.")


@commands.add("user delete", "memseal user delete ana@example.com --yes")
@click.argument("name")
@YES
def user_delete(session: Session, name: str, yes: bool) -> None:
    """Delete a user's memories, keys and tokens for good.

    Their log goes too, so export first whatever you must still prove.
    """
    if not yes:
        plan = session.ledger.user_delete(name, dry_run=True)
        echo_err(f"This deletes {plan['folder']}, with its keys and {count(plan['tokens'], 'token')}.")
        for line in _list_remains(plan):
            echo_err(line)
        session.confirm(f"Delete the user {quote(name)} for good?")
    session.show(session.ledger.user_delete(name), _print_deleted)


def _print_deleted(reply: Reply) -> None:
    echo(f"Deleted the user {quote(reply['user'])}, with {count(reply['tokens'], 'token')}.")
    for line in _list_remains(reply):
        echo(line)


def _list_remains(reply: Reply) -> list[str]:
    return ["Out of reach:", *(f"  {place}" for place in reply["notReached"])]


@commands.add("token add", "memseal token add", "memseal token add --user ana --name laptop")
@click.option("--name", metavar="N", default="", help="A name to know it by.")
def token_add(session: Session, name: str) -> None:
    """Create a token that is valid for one user, and print it once."""
    token = session.ledger.token_add(name)
    session.show(token, lambda reply: echo(reply["token"]))
    if not session.as_json:
        echo_err(
            f"Token {token['id']}, for user {quote(token['user'])}. Only its hash is kept, so copy it now."
        )


@commands.add("token list", "memseal token list")
def token_list(session: Session) -> None:
    """List every user's tokens, or those of --user."""
    session.show(session.ledger.token_list(user=session.user), _print_tokens)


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
    session.show(session.ledger.token_remove(which), lambda reply: echo(f"Revoked {reply['id']}."))
