"""Commands that get outsiders' signed times for the log."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ledger.cli.output import count, echo, echo_table, format_date
from ledger.cli.session import FILE, Commands, Reply, Session
from ledger.errors import InputError, run

if TYPE_CHECKING:
    from ledger.proof.stamps import WindowMembers

commands = Commands()


@commands.add(
    "timestamp",
    "memseal timestamp https://freetsa.org/tsr --cert cacert.pem",
    "memseal timestamp",
    "memseal timestamp --off",
)
@click.argument("url", required=False)
@click.option(
    "--cert", type=FILE, metavar="FILE", multiple=True, help="The authority's certificate, or its root."
)
@click.option("--off", is_flag=True, help="Stop asking the authority, and stop counting its stamps.")
def timestamp(session: Session, url: str | None, cert: tuple[Path, ...], off: bool) -> None:
    """Have an RFC 3161 authority, and each witness, sign the time now.

    The authority is remembered, and servers then stamp hourly. It is sent only a hash. FreeTSA works, with
    the root certificate at https://freetsa.org/files/cacert.pem, and so does Sectigo. An authority that signs with
    SHA-1, as Apple's does, is refused.
    """
    reply = (session.ledger if url else session.existing).timestamp(url, cert=cert, off=off)
    session.show(reply, _print_stamps)
    session.status = {"refused": 1, "failed": 2}.get(reply["status"], 0)


def _print_stamps(reply: Reply) -> None:
    if reply["status"] == "off":
        echo(
            "No authority is asked now. Its stamps stay in the log, and count for whoever has its certificate."
        )
    echo_table(format_services(reply["services"]))


def format_services(services: Iterable[Reply]) -> list[list[str]]:
    """Return a table's rows. They name the log only if there are several."""
    listed = list(services)
    has_teams = len({service["log"] for service in listed}) > 1
    if has_teams:
        return [[each["kind"], each["url"], each["log"], _format_outcome(each)] for each in listed]
    return [[each["kind"], each["url"], _format_outcome(each)] for each in listed]


def format_window(window: "WindowMembers") -> str:
    from ledger.proof.stamps import describe_window

    verdict = " The date that it gives is FALSE." if window.get("falseDate") else ""
    return f"Stamps show that it was written {describe_window(window)}.{verdict}"


def _format_outcome(service: Reply) -> str:
    has_failed = service["status"] in ("failed", "refused")
    if service["time"] is None:
        return str(service["status"].upper()) if has_failed else "not asked yet"
    last = f"stamped {count(service['size'], 'record')} at {format_date(service['time'])}"
    return f"{service['status'].upper()}; last {last}" if has_failed else last


@commands.add("witness add", "memseal witness add https://witness.example.org witness.key")
@click.argument("url")
@click.argument("key")
def witness_add(session: Session, url: str, key: str) -> None:
    """Have a C2SP witness cosign the log, and refuse any rewrite of it.

    KEY is the witness's public key, Ed25519 or ML-DSA-44, or a file that has it. The witness is sent checkpoints,
    and no text.
    """
    from ledger.proof.verifier.main import read_witness_keys

    keys = read_witness_keys(key)
    if len(keys) > 1:
        raise InputError("The file has more than one key. Pass this witness's alone.")
    session.show(session.ledger.witness_add(url, str(keys[0])), lambda reply: _print_added(session, reply))


def _print_added(session: Session, reply: Reply) -> None:
    echo("Added. A witness cosigns only the logs that it knows, so give its operator:")
    echo_table(([key] for key in reply["logKeys"]), "  ")
    echo(session.render("Then " + run("timestamp") + "."))


@commands.add("witness list", "memseal witness list")
def witness_list(session: Session) -> None:
    """List the witnesses, and what each last answered."""
    session.show(session.existing.witness_list(), _print_witnesses)


def _print_witnesses(reply: Reply) -> None:
    for witness, row in zip(reply["witnesses"], format_services(reply["witnesses"]), strict=True):
        echo(f"{witness['key']}\n  {'  '.join(row[1:])}")
    if not reply["witnesses"]:
        echo("No witness is set.")


@commands.add("witness remove", "memseal witness remove witness.example.org")
@click.argument("key")
def witness_remove(session: Session, key: str) -> None:
    """Stop asking a witness, named by its key or its name, and stop counting its stamps."""
    session.show(session.existing.witness_remove(key), lambda _: echo("Removed. Its stamps stay in the log."))
