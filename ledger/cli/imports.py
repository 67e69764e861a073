"""The command that brings in files and folders."""

import glob
import os
from typing import Any

import click

from ledger.cli.output import count, echo, echo_json, format_content, quote, report, warn
from ledger.cli.session import SECRETS, Commands, Reply, Session
from ledger.errors import MemsealError

commands = Commands()


@commands.add(
    "import",
    "memseal import CLAUDE.md --type preference --dry-run",
    "memseal import .cursor/rules --update",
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
    """Import notes, folders of notes, tables, bundles, a plain sync location, or another memory server's files.

    A file's kind is detected from its content. Each file is all or nothing, and importing it again adds nothing.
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
            session.status = min(session.status or error.exit_code, error.exit_code)
            continue
        reply = session.render(reply)
        replies.append(reply)
        if reply["leftOut"]:  # an entry that fails its hashes is an integrity failure, and a bad note is not
            status = 2 if reply["kind"] == "folder" else 1
            session.status = min(session.status or status, status)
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
    parts = [f"{'would add' if is_dry_run else 'added'} {count(reply['added'], 'memory')}"]
    if 0 < len(reply.get("memories", [])) < reply["added"]:
        parts[0] += f" ({len(reply['memories']):,} shown)"
    if "projects" in reply:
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
    fields = [memory["where"], quote(memory["type"]), memory.get("createdAt", "")[:10]]
    fields += [
        f"{name} {quote(memory[name])}" for name in ("category", "project", "folder") if name in memory
    ]
    fields += [
        f"{name} {','.join(map(quote, memory[name]))}" for name in ("tags", "when") if memory.get(name)
    ]
    return "  ".join(filter(None, [*fields, *(flag for flag in ("private", "archived") if flag in memory)]))
