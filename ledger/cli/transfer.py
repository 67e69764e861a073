"""Commands that move memories in and out as files."""

import glob
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import click

from ledger.cli.output import count, echo, echo_json, format_content, format_members, quote, report, warn
from ledger.cli.session import (
    FILE,
    PROJECT,
    SECRETS,
    SESSION,
    SINCE,
    TAG,
    UNTIL,
    Commands,
    Reply,
    Session,
    refuse_blank,
)
from ledger.errors import InputError, MemsealError, sentences
from ledger.system.files import open_output
from ledger.system.hints import quote_shell

FORMATS = click.Choice(["bundle", "0.1", "jsonl", "markdown"])
_NAMED_PROJECTS = 10
OUTPUT = partial(click.option, "--output", "-o", type=FILE, metavar="FILE", required=True)


commands = Commands()


@commands.add(
    "import",
    "memseal import CLAUDE.md --type preference --dry-run",
    "memseal import .cursor/rules --update",
    "memseal import ~/.claude/projects ~/Downloads/conversations.json",
    "memseal import ~/.verifiable-memory-mcp/memory.db",
    'memseal import laptop.json --trust "$(cat laptop.key)"',
)
@click.argument("files", type=click.Path(readable=False), nargs=-1, required=True, metavar="FILE...")
@click.option("--trust", metavar="KEY", multiple=True, help="Trust this signer; repeat for more.")
@click.option("--tag", "tags", metavar="T", multiple=True, help="A tag to add to each.")
@click.option("--type", metavar="T", help="A type to set on each.")
@click.option(
    "--project",
    metavar="P",
    help='A project to set on each, or "" for everywhere. Default for a note: its repository.',
)
@click.option(
    "--update", is_flag=True, help="Supersede or archive what has left the file since its last import."
)
@click.option("--dry-run", is_flag=True, help="Only show what would be added.")
@SECRETS
def import_files(session: Session, files: tuple[str, ...], trust: tuple[str, ...], **options: Any) -> None:
    """Import notes, transcripts, chat exports, tables, bundles, a plain sync location, or another server's files.

    A file's kind is detected from its content. Each file is all or nothing, and importing it again adds nothing.
    A folder is read for its transcripts or its notes.
    """
    from ledger.proof.verifier.main import read_keys

    paths = [path for file in files for path in _expand(file)]
    replies: list[Reply] = []
    for file in paths:
        try:
            with session.progress() as progress:
                keys = [str(key) for each in trust for key in read_keys(each)]
                reply = session.ledger.import_file(file, trust=keys, progress=progress, **options)
        except MemsealError as error:
            if len(paths) == 1:
                raise
            cause = session.render(error.message)
            report("error", cause if file in cause else f"{file}: {cause}")
            replies.append({"status": "failed", "path": file, "error": cause, "code": error.code})
            session.fail(error.exit_code)
            continue
        reply = session.render(reply)
        replies.append(reply)
        if reply["leftOut"]:  # an entry that fails its hashes is an integrity failure, and a bad note is not
            session.fail(2 if reply["kind"] in ("folder", "transcripts") else 1)
        if not session.as_json:
            _print_import(reply)
    if session.as_json:
        echo_json(replies[0] if len(paths) == 1 else {"files": replies})


def _expand(path: str) -> list[str]:
    """Expand `~` and wildcards, which Windows' shells leave to the program. A path that exists is taken as it is."""
    if os.path.lexists(path):
        return [path]
    pattern = os.path.expanduser(path).replace("[", "[[]")
    return sorted(glob.glob(pattern, recursive=True)) or [path]


def _print_import(reply: Reply) -> None:
    for memory in reply.get("memories", []):
        echo(f"{_format_labels(memory)}\n{format_content(memory['content'])}\n")
    is_dry_run = reply["status"] == "dry-run"
    noun = "past turn" if reply["kind"] == "transcripts" else "memory"
    parts = [f"{'would add' if is_dry_run else 'added'} {count(reply['added'], noun)}"]
    if 0 < len(reply.get("memories", [])) < reply["added"]:
        parts[0] += f" ({len(reply['memories']):,} shown)"
    if len(reply.get("projects", ())) > _NAMED_PROJECTS:
        parts[0] += f" for {count(len(reply['projects']), 'project')}"
    elif "projects" in reply:
        parts[0] += f" for {', '.join(map(quote, reply['projects']))}"
    will = "to be " if is_dry_run else ""
    labels = {
        "redacted": "with a secret taken out",
        "suspected": "with a suspected secret",
        "relations": "related",
        "superseded": f"{will}superseded",
        "archived": f"{will}archived",
        "restored": "restored",
        "duplicates": "already here",
        "forgotten": "forgotten here and not restored",
    }
    parts += [f"{reply[name]:,} {what}" for name, what in labels.items() if reply.get(name)]
    echo(f"{reply['path']} ({reply['kind']}): {', '.join(parts)}")
    for memory in reply.get("outdated", []):
        fate = "outdated"
        if "archived" in reply:
            fate = f"{will}superseded" if "supersededBy" in memory else f"{will}archived"
        echo(f"  {fate}: {quote(memory['id'])} {quote(memory['preview'])}")
    for item in reply["leftOut"]:
        report("left out", item)
    warn(reply)


def _format_labels(memory: Reply) -> str:
    fields = [memory["where"], quote(memory["type"])]
    if "createdAt" in memory:
        fields.append(memory["createdAt"][:10])
    fields += format_members(memory)
    if "archived" in memory:
        fields.append("archived")
    return "  ".join(fields)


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
    if reply["status"] == "incomplete":
        session.fail(1)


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
            use = f"With `cryptography` installed: python {quote_shell(str(output))} BUNDLE --key KEY"
        case ".html" | ".htm":
            data, mode = page().encode(), 0o666
            use = "Open it in a browser, and drop a bundle on it. It works offline."
        case _:
            raise InputError("The file's extension selects the verifier. End its name in .pyz or .html.")
    with open_output(output, mode) as file:
        file.write(data)
    session.show({"status": "written", "path": str(output)}, lambda _: echo(f"Wrote {output}\n{use}"))
