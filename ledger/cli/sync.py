"""Commands that choose whose memories to import, and sync with them."""

import os
import sys

import click

from ledger.cli.output import count, echo, echo_err, echo_table, quote, report, warn
from ledger.cli.session import YES, Commands, Reply, Session
from ledger.errors import InputError, NotFoundError

_SHARES_EVERYTHING = (
    "Sync shares the whole store, unencrypted: whoever can read the location can read every memory in it. "
    "For a team, use a store of its own (--user team)."
)
_OFF = "Sync is off. The sync location keeps its files, and `forget` no longer reaches it."

commands = Commands()


@commands.add(
    "trust add", 'memseal trust add "$(ssh laptop memseal key)" --own', "memseal trust add ana.key --name Ana"
)
@click.argument("key")
@click.option("--name", metavar="N", help="Keys under one name are one person.")
@click.option("--own", is_flag=True, help="It is one of your own machines.")
def trust_add(session: Session, key: str, name: str | None, own: bool) -> None:
    """Trust a signer's key.

    KEY is what their `memseal key` prints, or a file that holds it.
    """
    session.show(session.ledger.trust_add(_read_key(key), name=name, own=own), _print_signers)


def _read_key(given: str) -> str:
    """Read one key, given as text or as a file, as memseal-verify does."""
    from ledger.verifier.main import read_keys

    keys = read_keys(given)
    if len(keys) != 1:
        raise InputError(f"That file holds {len(keys)} keys. Pass them one at a time.")
    return str(keys[0])


@commands.add("trust list", "memseal trust list")
def trust_list(session: Session) -> None:
    """List the signers that this store trusts."""
    session.show(session.existing.trust_list(), _print_signers)


@commands.add("trust remove", "memseal trust remove Ana", "memseal trust remove Ana --drop")
@click.argument("which", metavar="KEY|NAME")
@click.option("--drop", is_flag=True, help="Also hide what it wrote.")
def trust_remove(session: Session, which: str, drop: bool) -> None:
    """Retire a key: what it signed so far stays, and nothing more is imported.

    KEY may be a file that holds it. A NAME stands for every key under it.
    """
    ledger = session.existing
    try:
        reply = ledger.trust_remove(which, drop=drop)
    except NotFoundError:  # a name comes first, so that no file can stand in for a signer
        if not os.path.isfile(which):
            raise
        reply = ledger.trust_remove(_read_key(which), drop=drop)
    session.show(reply, _print_signers)


def _print_signers(reply: Reply) -> None:
    echo_table(
        [quote(s["name"]), "own" if s["own"] else "other", s["state"], count(s["size"], "record"), s["key"]]
        for s in reply["signers"]
    )


@commands.add(
    "sync",
    "memseal sync ~/Dropbox/memseal",
    "memseal sync s3://bucket/team --user team --yes",
    "memseal sync --off",
)
@click.argument("location", required=False)
@click.option("--off", is_flag=True, help="Stop syncing. Nothing is deleted.")
@YES
def sync(session: Session, location: str | None, off: bool, yes: bool) -> None:
    """Share the whole store through a folder or a bucket.

    LOCATION is a folder or s3://bucket/prefix. The location is remembered, and from then on running servers
    sync by themselves, unless they are read-only. A new location is confirmed first, if there is a terminal.
    """
    if off and location is not None:
        raise InputError("--off stops syncing, so it takes no location. Use one of them.")
    if off:
        session.existing.sync_off()
        session.show({"status": "off"}, lambda _: echo(_OFF))
        return
    ledger = session.existing if location is None else session.ledger
    if location is not None and session.space.is_new_remote(location):
        echo_err(_SHARES_EVERYTHING)
        if not yes and sys.stdin.isatty():
            session.confirm(f"Share it through {location}?")
    with session.progress() as progress:
        reply = ledger.sync(location, progress=progress)
    session.show(reply, _print_sync, failed=reply["status"] == "failed")


def _print_sync(reply: Reply) -> None:
    how = "Synced only in part" if reply["status"] == "failed" else "Synced"
    received = count(reply["received"], "record")
    echo(f"{how} with {reply['location']}: received {received}, sent {reply['sent']:,}.")
    if reply["first"] and reply["signers"]:
        echo("Trusted signers there:")
        _print_signers(reply)
    for problem in reply["problems"]:
        report("error", problem)
    warn(reply)
