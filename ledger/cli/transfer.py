"""Commands that move memories in and out as files."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import click

from ledger.cli.output import count, echo, warn
from ledger.cli.session import (
    FILE,
    PROJECT,
    SESSION,
    SINCE,
    TAG,
    UNTIL,
    Commands,
    Reply,
    Session,
    refuse_blank,
)
from ledger.errors import InputError, sentences
from ledger.system.files import open_output

FORMATS = click.Choice(["bundle", "0.1", "jsonl", "markdown"])
OUTPUT = partial(click.option, "--output", "-o", type=FILE, metavar="FILE", required=True)

commands = Commands()


@commands.add(
    "export",
    "memseal export -o backup.json",
    "memseal export -o decision.json --id mem_3f2a",
    "memseal export -o new.json --extends backup.json --new-only",
    "memseal export -o audit.json --receipts --since 2026-01-31",
    "memseal export -o notes.md --format markdown --tag ops",
)
@OUTPUT(help="The file; - for standard output.", required=False)
@click.option("--id", "ids", metavar="ID", multiple=True, help="Only this; repeat for more.")
@TAG
@PROJECT
@SESSION
@SINCE
@UNTIL
@click.option(
    "--receipts", is_flag=True, help="What agents were shown: receipts, and the memories they name."
)
@click.option("--all", "everyone", is_flag=True, help="Other people's logs too.")
@click.option("--extends", type=FILE, metavar="FILE", help="Prove that it extends this checkpoint or bundle.")
@click.option("--new-only", is_flag=True, help="Leave out what --extends covered.")
@click.option("--compact", is_flag=True, help="One proof for the range, not one each.")
@click.option("--format", type=FORMATS, default="bundle", help="Only a bundle is signed.")
@click.option("--dry-run", is_flag=True, help="Only count the memories, and show any warnings.")
def export(session: Session, /, output: Path | None, dry_run: bool, **options: Any) -> None:
    """Write a bundle that anyone can verify, or a plain file.

    If a timestamp authority or a witness is set, the log is stamped first.
    """
    for name in ("tag", "project", "session", "since", "until"):
        refuse_blank(f"--{name}", options[name])
    if dry_run:
        session.show(session.existing.export(dry_run=True, **options), _print_export)
        return
    if output is None:
        raise InputError("An export needs a file. Name one with --output, or add --dry-run.")
    ledger = session.existing
    with _open_destination(session, output) as out, session.progress() as progress:
        reply = ledger.export(out, stamp=True, progress=progress, **options)
        if options["ids"] and not reply["memories"] and reply["unknownIds"]:
            raise InputError(sentences(*reply["warnings"], "Nothing was exported."))
    if str(output) != "-":
        session.show({**reply, "path": str(output)}, _print_export)
    else:
        warn(session.render(reply))
    session.status = int(reply["status"] == "incomplete")


@contextmanager
def _open_destination(session: Session, output: Path) -> Iterator[BinaryIO]:
    if str(output) == "-":
        if sys.stdout.isatty():
            raise InputError("An export is not safe to print at a terminal. Name a file, or use a pipe.")
        yield sys.stdout.buffer
    else:
        _refuse_store_file(output, session.ledger.key_dir)
        with open_output(output) as file:
            yield file


def _print_export(reply: Reply) -> None:
    parts = [count(reply["memories"], "memory")]
    nouns = {"events": "event", "erased": "erasure"}
    parts += [count(reply[name], noun) for name, noun in nouns.items() if reply[name]]
    if "receipts" in reply:
        parts = [count(reply["receipts"], "receipt"), parts[0]]
    if reply["status"] == "dry-run":
        echo(f"Would export {', '.join(parts)}")
    else:
        echo(f"Exported {', '.join(parts)} to {reply['path']}")
    warn(reply)


def _refuse_store_file(path: Path, key_dir: Path) -> None:
    target = Path(os.path.realpath(path))
    is_database = target.name.startswith(("ledger.db", "workspace.db")) and target.exists()
    if is_database or target.is_relative_to(key_dir):
        raise InputError(f"{path} belongs to a store or its keys, and was left alone. Name another file.")


@commands.add("verifier", "memseal verifier -o verify.pyz", "memseal verifier -o verify.html")
@OUTPUT(help="FILE.pyz for Python, or FILE.html for a browser.")
def verifier(session: Session, output: Path) -> None:
    """Write the verifier as one file, for someone without memseal."""
    from ledger.proof.verifier.browser import page
    from ledger.proof.verifier.zipapp import build_pyz

    match output.suffix.lower():
        case ".pyz":
            data, mode = build_pyz(), 0o777
            use = f"With `cryptography` installed: python {output} BUNDLE --key KEY"
        case ".html" | ".htm":
            data, mode = page().encode(), 0o666
            use = "Open it in a browser, and drop a bundle on it. It works offline."
        case _:
            raise InputError("The file's extension selects the verifier. End its name in .pyz or .html.")
    with open_output(output, mode) as file:
        file.write(data)
    session.show({"status": "written", "path": str(output)}, lambda _: echo(f"Wrote {output}\n{use}"))
