"""Commands that choose whose memories to import, and sync with them."""

import os
import sys
from contextlib import suppress
from typing import Any

import click

from ledger.cli.output import count, echo, echo_table, indent, quote, report, warn
from ledger.cli.session import Commands, Reply, Session
from ledger.cli.teams import MACHINE, TEAM
from ledger.errors import InputError, run

_AFTER_ENCRYPTING = (
    "To pair another machine, " + run("invite") + ". Only your machines can read these files, so also "
    + run("sync", "--show-key") + " and keep what it prints."
)  # fmt: skip
_OFF = "Sync is off. The sync location keeps its files, and `forget` no longer reaches it."

commands = Commands()


@commands.add(
    "trust add", 'memseal trust add "$(ssh laptop memseal key)" --own', "memseal trust add ana.key --name Ana"
)
@click.argument("key")
@click.option("--name", metavar="N", help="Keys under one name are one person.")
@click.option("--own", is_flag=True, help="It is one of your own machines.")
@click.option("--machine", metavar="NAME", help="The name of its machine.")
def trust_add(session: Session, key: str, name: str | None, own: bool, machine: str | None) -> None:
    """Trust a signer's key.

    KEY is what their `memseal key` prints, or a file that holds it. In a store that syncs, the key is trusted on
    this machine alone, and is no member.
    """
    session.show(
        session.ledger.trust_add(_read_key(key), name=name, own=own, machine=machine), _print_signers
    )


def _read_key(given: str) -> str:
    """Read one key, given as text or as a file, as memseal-verify does."""
    from ledger.proof.verifier.main import read_keys

    keys = read_keys(given)
    if len(keys) != 1:
        raise InputError(f"That file holds {len(keys)} keys. Pass them one at a time.")
    return str(keys[0])


@commands.add("trust list", "memseal trust list")
def trust_list(session: Session) -> None:
    """List the signers that this store trusts."""
    session.show(session.existing.trust_list(), _print_signers)


@commands.add("trust remove", "memseal trust remove Ana", "memseal trust remove laptop --drop --keep tablet")
@click.argument("which", metavar="KEY|NAME")
@click.option(
    "--drop", is_flag=True, help="Also hide what it wrote, and remove the machines that it admitted."
)
@click.option("--keep", metavar="KEY|NAME", multiple=True, help="With --drop, a machine that stays.")
def trust_remove(session: Session, which: str, drop: bool, keep: tuple[str, ...]) -> None:
    """Retire a key: what it signed so far stays, and nothing more is imported.

    KEY may be a fingerprint, or a file that holds the key. A NAME is a machine's, or stands for every key under
    it. For one of your machines, this also changes the encryption key.

    For a stolen machine, add --drop. That reads nothing from the sync location first, and works offline.
    """
    ledger = session.existing
    kept = [_resolve_key(session, each) for each in keep]
    reply = ledger.trust_remove(_resolve_key(session, which), drop=drop, keep=kept)
    session.show(reply, _print_signers)
    if "warnings" in reply and not session.as_json:
        warn(session.render(reply))


def _resolve_key(session: Session, given: str) -> str:
    """Return the key in a file, or else what was given. A name comes first, so that no file can stand in for it."""
    signers = session.existing.trust_list()["signers"]
    is_name = any(given in (signer["name"], signer["machine"]) for signer in signers)
    return _read_key(given) if os.path.isfile(given) and not is_name else given


def _print_signers(reply: Reply) -> None:
    echo_table(map(_format_signer, reply["signers"]))


def _format_signer(signer: Reply) -> list[str]:
    name = quote(signer["name"]) + (f" on {quote(signer['machine'])}" if signer["machine"] else "")
    whose = "own" if signer["own"] else "other"
    return [name, whose, signer["state"], count(signer["size"], "record"), signer["key"]]


@commands.add(
    "sync",
    "memseal sync ~/Dropbox/memseal --encrypt",
    "memseal sync",
    "memseal sync --admit FINGERPRINT",
    "memseal sync --show-key > memseal-keys.txt",
    "memseal sync --off",
)
@click.argument("location", required=False)
@click.option("--encrypt", is_flag=True, help="Start syncing at LOCATION. Its files are encrypted.")
@click.option("--admit", metavar="FINGERPRINT", help="Approve a machine of yours that has asked to join.")
@click.option("--refuse", metavar="FINGERPRINT", help="Turn down a machine that has asked to join.")
@click.option("--show-key", is_flag=True, help="Print the keys that open the files if every machine is lost.")
@click.option("--accept-roster", metavar="HASH", help="Settle a fork between two lists of members.")
@click.option("--off", is_flag=True, help="Stop syncing. Nothing is deleted.")
@TEAM
@MACHINE
@click.option("--yes", "-y", is_flag=True, help="Do not ask about waiting machines. They go on waiting.")
def sync(
    session: Session, location: str | None, show_key: bool, off: bool, yes: bool, **options: Any
) -> None:
    """Sync your store through a folder or a bucket, and your teams through theirs.

    To start, pass LOCATION, a folder or s3://bucket/prefix, and --encrypt. From then on running servers sync by
    themselves, unless they are read-only. LOCATION alone moves the space there.

    A machine that asks to join yours reads nothing until you approve it, with --admit or when asked at a
    terminal. Compare the fingerprint with the one that `memseal join` printed on it.
    """
    if off and location is not None:
        raise InputError("--off stops syncing, so it takes no location. Use one of them.")
    others = [value for name, value in options.items() if name != "team"]
    is_alone = not (off and show_key) and location is None and not any(others)
    if (off or show_key) and not is_alone:
        raise InputError(
            f"{'--off' if off else '--show-key'} goes alone, or with --team. Run the rest separately."
        )
    if show_key:
        session.show(session.existing.sync_keys(team=options["team"]), _print_keys)
        return
    if off:
        session.existing.sync_off(team=options["team"])
        session.show({"status": "off"}, lambda _: echo(_OFF))
        return
    ledger = session.existing if location is None else session.ledger
    with session.progress() as progress:
        reply = ledger.sync(location, progress=progress, **options)
    session.show(reply, _print_sync, failed=reply["status"] == "failed")
    if session.as_json:
        return
    if options["encrypt"] and reply["first"] and not options["team"]:
        echo(session.render(_AFTER_ENCRYPTING))
    if not yes and sys.stdin.isatty() and (fingerprint := _ask_whom_to_admit(session, reply)):
        with session.progress() as progress:
            reply = ledger.sync(admit=fingerprint, progress=progress)
        session.show(reply, _print_sync, failed=reply["status"] == "failed")


def _ask_whom_to_admit(session: Session, reply: Reply) -> str | None:
    """Return the fingerprint of the first waiting machine that the person says is theirs."""
    for waiting in reply["waiting"]:
        with suppress(InputError):  # any answer but yes leaves it waiting
            session.confirm(
                f"Is {quote(waiting['machine'])} yours, and did it print the fingerprint {waiting['fingerprint']}? "
                "It gets every memory."
            )
            return str(waiting["fingerprint"])
    return None


def _print_sync(reply: Reply) -> None:
    for space in reply.get("spaces", [reply]):
        how = "Synced"
        if space["status"] == "failed":
            how = "Synced only in part" if space["received"] or space["sent"] else "Not synced"
        which = f"{quote(space['space'])}: " if "space" in space else ""
        counts = f"received {count(space['received'], 'record')}, sent {space['sent']:,}"
        echo(f"{which}{how} with {space['location']}: {counts}.")
    for change in reply["changes"]:
        echo(indent(change))
    for problem in reply["problems"]:
        report("error", problem)
    warn(reply)


def _print_keys(reply: Reply) -> None:
    """Print a file that `age --identity` reads as it is."""
    echo("# These keys open the sync files. Keep them apart from the sync location.")
    echo("\n".join(reply["identities"]))
    echo("# The members' public keys, for memseal-verify --key and memseal import --trust:")
    echo("\n".join(f"# {key}" for key in reply["keys"]))
