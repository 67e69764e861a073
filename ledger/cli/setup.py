"""The command itself: works out the new settings, tries the server, then writes."""

import os
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import click

from ledger.cli.output import count, say, tell
from ledger.cli.session import Commands, Reply, Session
from ledger.errors import InputError, StorageError
from ledger.system.files import open_output

SERVER_FLAGS = (
    "--tools",
    "--read-only",
    "--allow-forget",
    "--auto-decay",
    "--ui",
    "--ui-port",
    "--ui-internal-port",
)
_SHELL_SETTINGS = ("MEMSEAL_", "VMCP_", "DUCKPOND_", "XDG_")
_BOM = "\ufeff"

Edit = Callable[[str], str]

commands = Commands()


@dataclass(frozen=True)
class Change:
    file: Path
    old: bytes | None
    new: bytes


@commands.add(
    "setup",
    "memseal setup claude-code --hook",
    "memseal setup cursor --tools core --user team",
    "memseal setup codex --print",
    "memseal setup vscode --remove",
    ignore_unknown_options=True,
)
@click.argument("words", nargs=-1, required=True, metavar="CLIENT [SERVER FLAGS]")
@click.option("--print", "only_print", is_flag=True, help="Print the settings, and change nothing.")
@click.option("--remove", is_flag=True, help="Take the server and its hook out again.")
@click.option("--hook", is_flag=True, help="Also give each new session the briefing.")
def setup(session: Session, words: tuple[str, ...], only_print: bool, remove: bool, hook: bool) -> None:
    """Add memseal to an MCP client.

    CLIENT is claude-code, claude-desktop, cursor, vscode, codex or opencode. These flags go on to the
    server: --tools, --read-only, --allow-forget, --auto-decay, --ui, --ui-port. The rest of the client's
    settings stays as it is, and a backup is made first.
    """
    from ledger.clients import probe, settings
    from ledger.clients.catalog import NAMES, find_client, shell_line

    at = next((at for at, word in enumerate(words) if word in NAMES), -1 if words[0][:1] == "-" else 0)
    client, flags = find_client(words[at]), _server_flags(words[:at] + words[at:][1:])
    hooks = client.hooks
    if remove and only_print:
        raise InputError(
            "--print shows what would be added, so it does not go with --remove. Use one of them."
        )
    if remove:
        plan: dict[Path, Edit] = {client.file: lambda text: settings.remove_server(text, client)}
        if hooks:
            plan[hooks.file] = lambda text: settings.remove_hook(text, hooks)
        files = [_save(change) for change in _changes(plan)]
        session.show(
            {"status": "removed" if files else "unchanged", "client": client.title, "files": files}, _removed
        )
        return

    store = _store_flags(session)
    server = [probe.program_path("memseal-mcp"), *flags, *store]
    plan = {client.file: lambda text: settings.add_server(text, client, server)}
    if hook and hooks:
        line = shell_line([probe.program_path("memseal"), "briefing", "--hook", client.name, *store], hooks)
        plan[hooks.file] = lambda text: settings.add_hook(text, hooks, line)
    elif hook:
        tell(f"{client.title} has no start-up hook to install. Its model can still call the briefing tool.")
    if only_print:
        files = [{"path": str(file), "text": edit("")} for file, edit in plan.items()]
        session.show({"status": "printed", "client": client.title, "files": files}, _printed)
        return

    _changes(plan)  # a file that cannot be edited is reported before the server's slow start
    tools = probe.count_tools(server)
    files = [_save(change) for change in _changes(plan)]  # read again: a running client may have written
    reply = {"status": "installed" if files else "unchanged", "client": client.title, "files": files}
    session.show({**reply, "command": server, "tools": tools}, _installed)
    if hook and hooks and hooks.advice:
        tell(hooks.advice)


def _server_flags(words: tuple[str, ...]) -> tuple[str, ...]:
    for word in words:
        if word.startswith("-") and word.partition("=")[0] not in SERVER_FLAGS:
            raise InputError(
                f"setup has no option {word}. It passes these on to the server: {', '.join(SERVER_FLAGS)}."
            )
    return words


def _store_flags(session: Session) -> list[str]:
    """A client does not see this shell's variables or current folder, so whatever they choose is spelled out."""
    from ledger.system.paths import find_paths

    here = session.find_paths()
    hidden = {name: os.environ.pop(name) for name in list(os.environ) if name.startswith(_SHELL_SETTINGS)}
    try:
        there = find_paths()
    finally:
        os.environ.update(hidden)
    choices = [
        ("--user", here.user, session.user or here.user != there.user),
        ("--data-dir", here.data_dir, session.data_dir or here.data_dir != there.data_dir),
        ("--key-dir", here.key_dir, session.key_dir or here.key_dir != there.key_dir),
    ]
    return [word for flag, value, needed in choices if needed for word in (flag, str(value))]


def _changes(plan: Mapping[Path, Edit]) -> list[Change]:
    changes = []
    for file, edit in plan.items():
        try:
            old = file.read_bytes() if file.exists() else None
            text = (old or b"").decode()
            new = ((_BOM if text.startswith(_BOM) else "") + edit(text.removeprefix(_BOM))).encode()
        except OSError as error:
            raise StorageError(f"Cannot read {file}: {error.strerror}. Check its permissions.") from error
        except (ValueError, RecursionError) as error:
            cause = "it is not UTF-8" if isinstance(error, UnicodeDecodeError) else error
            raise InputError(
                f"Cannot edit {file}: {cause}. Nothing was changed. Mend the file, or edit it by hand: "
                "--print shows memseal's part."
            ) from error
        if new != (old or b""):
            changes.append(Change(file, old, new))
    return changes


def _save(change: Change) -> dict[str, str]:
    saved = {"path": str(change.file)}
    change.file.parent.mkdir(parents=True, exist_ok=True)
    if change.old is not None:
        if not os.access(change.file, os.W_OK):
            raise StorageError(
                f"{change.file} is read-only. Make it writable, or use --print and edit it by hand."
            )
        stem = f"{change.file}.{time.strftime('%Y%m%d-%H%M%S')}"
        while os.path.lexists(f"{stem}.bak"):
            stem += "_"
        saved["backup"] = f"{stem}.bak"
        with open_output(Path(saved["backup"])) as file:
            file.write(change.old)
    with open_output(change.file) as file:
        file.write(change.new)
    return saved


def _written(reply: Reply) -> None:
    for file in reply["files"]:
        say(f"Wrote {file['path']}" + (f"\n  backup: {file['backup']}" if "backup" in file else ""))


def _installed(reply: Reply) -> None:
    _written(reply)
    say(f"The server starts, and offers {count(reply['tools'], 'tool')}.")
    say(
        f"Restart {reply['client']} to use it."
        if reply["files"]
        else f"{reply['client']} was already set up."
    )


def _removed(reply: Reply) -> None:
    _written(reply)
    done = (
        "Removed memseal from {}. Your memories are kept."
        if reply["files"]
        else "memseal is not set up in {}."
    )
    say(done.format(reply["client"]))


def _printed(reply: Reply) -> None:
    for file in reply["files"]:
        tell(f"For {file['path']}:")
        say(file["text"].rstrip())
