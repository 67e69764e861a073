"""Commands that move memories in and out as files."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import click

from ledger.cli.output import complain, count, say, say_json, warn
from ledger.cli.session import FILE, PROJECT, SINCE, TAG, UNTIL, Commands, Reply, Session, refuse_blank
from ledger.errors import InputError, MemsealError, sentences
from ledger.system.files import open_output

commands = Commands()


@commands.add(
    "export",
    "memseal export -o backup.json",
    "memseal export -o decision.json --id mem_3f2a",
    "memseal export -o new.json --extends backup.json --new-only",
    "memseal export -o notes.md --format markdown --tag ops",
)
@click.option(
    "--output", "-o", type=FILE, metavar="FILE", required=True, help="The file; - for standard output."
)
@click.option("--id", "ids", metavar="ID", multiple=True, help="Only this; repeat for more.")
@TAG
@PROJECT
@SINCE
@UNTIL
@click.option("--all", "everyone", is_flag=True, help="Other people's logs too.")
@click.option(
    "--extends", type=FILE, metavar="FILE", help="Prove that this earlier checkpoint or bundle is extended."
)
@click.option("--new-only", is_flag=True, help="Leave out what --extends covered.")
@click.option("--compact", is_flag=True, help="One proof for the range, not one each.")
@click.option(
    "--format",
    type=click.Choice(["bundle", "0.1", "jsonl", "markdown"]),
    default="bundle",
    help="Only a bundle is signed.",
)
def export(session: Session, output: Path, **options: Any) -> None:
    """Write a bundle that anyone can verify, or a plain file."""
    for name in ("tag", "project", "since", "until"):
        refuse_blank(f"--{name}", options[name])
    ledger = session.existing
    with _opened(session, output) as out, session.progress() as progress:
        reply = ledger.export(out, progress=progress, **options)
        if options["ids"] and not reply["memories"] and reply["unknownIds"]:
            raise InputError(sentences(*reply["warnings"], "Nothing was exported."))
    if str(output) != "-":
        session.show({**reply, "path": str(output)}, _exported)
    else:
        warn(session.render(reply))
    session.status = int(reply["status"] == "incomplete")


@contextmanager
def _opened(session: Session, output: Path) -> Iterator[BinaryIO]:
    if str(output) == "-":
        if sys.stdout.isatty():
            raise InputError(
                "An export is not safe to print at a terminal. Name a file, or pipe it to a program."
            )
        yield sys.stdout.buffer
    else:
        _refuse_store_file(output, session.ledger.key_dir)
        with open_output(output) as file:
            yield file


def _exported(reply: Reply) -> None:
    parts = [count(reply["memories"], "memory", "memories")]
    parts += [
        count(reply[name], what) for name, what in (("events", "event"), ("erased", "erasure")) if reply[name]
    ]
    say(f"Exported {', '.join(parts)} to {reply['path']}")
    warn(reply)


@commands.add(
    "import",
    "memseal import CLAUDE.md --type preference --dry-run",
    "memseal import ~/.verifiable-memory-mcp/memory.db",
    'memseal import laptop.json --trust "$(cat laptop.key)"',
)
@click.argument("files", type=FILE, nargs=-1, required=True, metavar="FILE...")
@click.option("--trust", metavar="KEY", multiple=True, help="Trust this signer; repeat for more.")
@click.option("--tag", "tags", metavar="T", multiple=True, help="A tag to add to each.")
@click.option("--type", metavar="T", help="A type to give each.")
@click.option("--project", metavar="P", help="A project to give each.")
@click.option("--dry-run", is_flag=True, help="Only say what would be added.")
def import_files(session: Session, files: tuple[Path, ...], trust: tuple[str, ...], **options: Any) -> None:
    """Take in bundles, notes, or another memory server's files.

    A file's kind is told by its content. Each file is all or nothing, and importing it again adds nothing.
    """
    from ledger.verifier.main import read_keys

    replies: list[Reply] = []
    for file in files:
        try:
            with session.progress() as progress:
                keys = [str(key) for each in trust for key in read_keys(each)]
                reply = session.ledger.import_file(file, trust=keys, progress=progress, **options)
        except MemsealError as error:
            if len(files) == 1:
                raise
            cause = session.render(error.message)
            complain("error", cause if str(file) in cause else f"{file}: {cause}")
            replies.append({"status": "failed", "path": str(file), "error": cause, "code": error.code})
            session.status = min(session.status or error.exit_code, error.exit_code)
            continue
        reply = session.render(reply)
        replies.append(reply)
        session.status = 1 if reply["leftOut"] else session.status
        if not session.as_json:
            _imported(reply)
    if session.as_json:
        say_json(replies[0] if len(files) == 1 else {"files": replies})


def _imported(reply: Reply) -> None:
    verb = "would add" if reply["status"] == "dry-run" else "added"
    parts = [f"{verb} {count(reply['added'], 'memory', 'memories')}"]
    notes = {
        "relations": "related",
        "restored": "restored",
        "duplicates": "already here",
        "forgotten": "forgotten here and not brought back",
    }
    parts += [f"{reply[name]:,} {what}" for name, what in notes.items() if reply.get(name)]
    say(f"{reply['path']} ({reply['kind']}): {', '.join(parts)}")
    for item in reply["leftOut"]:
        complain("left out", item)
    warn(reply)


def _refuse_store_file(path: Path, key_dir: Path) -> None:
    target = Path(os.path.realpath(path))
    if target.is_relative_to(key_dir) or (
        target.name.startswith(("ledger.db", "workspace.db")) and target.exists()
    ):
        raise InputError(f"{path} belongs to a store or its keys, and was left alone. Name another file.")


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
    from ledger.verifier.browser import page
    from ledger.verifier.zipapp import build_pyz

    match output.suffix.lower():
        case ".pyz":
            data, mode = build_pyz(), 0o777
            use = f"With `cryptography` installed: python {output} BUNDLE --key KEY"
        case ".html" | ".htm":
            data, mode = page().encode(), 0o666
            use = "Open it in a browser, and drop a bundle on it. It works offline."
        case _:
            raise InputError("The file's ending says which verifier to write. End it in .pyz or .html.")
    with open_output(output, mode) as file:
        file.write(data)
    session.show({"status": "written", "path": str(output)}, lambda _: say(f"Wrote {output}\n{use}"))
