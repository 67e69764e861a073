"""Commands for SQL, search by meaning, the viewer, tokens and the standalone verifiers."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ledger.cli.output import count, label, say, table, tell, when
from ledger.cli.session import FILE, Commands, Reply, Session
from ledger.errors import InputError

if TYPE_CHECKING:
    from ledger.keydir.tokens import Token


commands = Commands()


@commands.add(
    "sql",
    'memseal sql "SELECT type, count(*) AS n FROM memories GROUP BY type"',
    'memseal sql --write "CREATE TABLE reviews (memory_id TEXT, verdict TEXT)"',
)
@click.argument("query")
@click.option("--write", is_flag=True, help="Change your own tables, as the execute tool does.")
def sql(session: Session, query: str, write: bool) -> None:
    """Query the memories and your own tables.

    The dialect is SQLite's. The views are memories, relations, corrections and events.
    """
    if write:
        session.show(session.ledger.execute(query), lambda reply: say(reply["message"]))
    else:
        session.show(session.existing.query(query), _rows)


def _rows(reply: Reply) -> None:
    if rows := reply["rows"]:
        table([list(rows[0]), *([_cell(value) for value in row.values()] for row in rows)])
    tell(f"({count(len(rows), 'row')})")


def _cell(value: Any) -> str:
    """Text is in quotes unless it is one word, so that it cannot pass for two cells, or for NULL."""
    if isinstance(value, str) and value != "NULL":
        return label(value)
    return "NULL" if value is None else json.dumps(value)


@commands.add("semantic enable", "memseal semantic enable", "memseal semantic enable --model ~/models/minilm")
@click.option("--model", metavar="NAME|DIR", help="Another model, or a folder that holds one.")
def semantic_enable(session: Session, model: str | None) -> None:
    """Download a small model, and search by meaning as well as words.

    It needs the extra `semantic`. After the download, all of it runs on this machine.
    """
    with session.progress() as progress:
        reply = session.ledger.enable_semantic(model, progress=progress)
    session.show(reply, _semantic)


@commands.add("semantic disable", "memseal semantic disable")
def semantic_disable(session: Session) -> None:
    """Search by words alone, and drop the vectors."""
    session.show(session.existing.disable_semantic(), _semantic)


def _semantic(reply: Reply) -> None:
    if reply["enabled"]:
        say(
            f"Search by meaning is on ({reply['model']}): {count(reply['embedded'], 'memory', 'memories')} embedded."
        )
    else:
        say("Search by meaning is off.")


@commands.add("ui", "memseal ui", "memseal ui --port 4100 --user team")
@click.option("--port", type=click.IntRange(0, 65535), metavar="P", default=4000, help="A port on loopback.")
def ui(session: Session, port: int) -> None:
    """Open the viewer in a browser."""
    from ledger.web.server import run_viewer

    def announce(link: str) -> None:
        session.show({"url": link}, lambda _: say(link))
        sys.stdout.flush()

    run_viewer(session.ledger, port, announce)


@commands.add("token add", "memseal token add", "memseal token add --user ana --name laptop")
@click.option("--name", metavar="N", default="", help="A name to know it by.")
def token_add(session: Session, name: str) -> None:
    """Make a token that is good for one user, and print it once."""
    from ledger.keydir import tokens

    token, secret = tokens.add(session.ledger.key_dir, session.ledger.user, name)
    session.show({**_token(token), "token": secret}, lambda reply: say(reply["token"]))
    if not session.as_json:
        tell(f"Token {token.id}, for the user {label(token.user)}. Only its hash is kept, so copy it now.")


@commands.add("token list", "memseal token list")
def token_list(session: Session) -> None:
    """List every user's tokens, or those of --user."""
    from ledger.keydir import tokens

    found = [
        token for token in tokens.list_tokens(session.ledger.key_dir) if session.user in (None, token.user)
    ]
    session.show({"tokens": list(map(_token, found))}, _tokens)


def _tokens(reply: Reply) -> None:
    rows = [
        [each["id"], label(each["user"]), when(each["createdAt"]), each["name"]] for each in reply["tokens"]
    ]
    table(
        [["id", "user", "made", "name"], *rows]
        if rows
        else [["There are no tokens. `memseal token add` makes one."]]
    )


@commands.add("token remove", "memseal token remove laptop")
@click.argument("which", metavar="ID|NAME")
def token_remove(session: Session, which: str) -> None:
    """Revoke a token, from the next request on."""
    from ledger.keydir import tokens

    token = tokens.remove(session.ledger.key_dir, which)
    session.show({"status": "removed", **_token(token)}, lambda _: say(f"Revoked {token.id}."))


def _token(token: "Token") -> dict[str, str]:
    return {"id": token.id, "user": token.user, "name": token.name, "createdAt": token.created_at}


@commands.add("verifier", "memseal verifier -o verify.pyz", "memseal verifier -o verify.html")
@click.option(
    "--output",
    "-o",
    type=FILE,
    metavar="FILE",
    required=True,
    help="FILE.pyz for Python, or FILE.html for a browser.",
)
def verifier(session: Session, output: Path) -> None:
    """Write the verifier as one file, for someone without memseal."""
    from ledger.system.outfile import whole_file
    from ledger.verifier.browser import write_page
    from ledger.verifier.zipapp import write_pyz

    match output.suffix.lower():
        case ".pyz":
            write, use = write_pyz, f"With `cryptography` installed: python {output} BUNDLE --key KEY"
        case ".html" | ".htm":
            write, use = write_page, "Open it in a browser, and drop a bundle on it. It works offline."
        case _:
            raise InputError("The file's ending says which verifier to write. End it in .pyz or .html.")
    with whole_file(output, 0o666) as scratch:
        write(scratch)
    session.show({"status": "written", "path": str(output)}, lambda _: say(f"Wrote {output}\n{use}"))
