"""The `setup` command: computes a client's new settings, tests the server, then writes them."""

import os
import time
from collections.abc import Callable, Mapping
from pathlib import Path

import click

from ledger.cli.output import count, echo, echo_err
from ledger.cli.session import Commands, Reply, Session
from ledger.errors import InputError, StorageError
from ledger.system.files import open_output
from ledger.system.paths import find_paths

SERVER_FLAGS = (
    "--profile",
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
@click.option("--remove", is_flag=True, help="Remove the server and its hook.")
@click.option("--hook", is_flag=True, help="Also give each new session the briefing.")
def setup(session: Session, words: tuple[str, ...], only_print: bool, remove: bool, hook: bool) -> None:
    """Add memseal to an MCP client.

    CLIENT is claude-code, claude-desktop, cursor, vscode, codex or opencode. These flags are passed to the
    server: --profile, --tools, --read-only, --allow-forget, --auto-decay, --ui, --ui-port. The rest of the
    client's settings stays as it is, and a backup is made first.
    """
    from ledger.clients import probe, settings
    from ledger.clients.catalog import NAMES, find_client, quote_hook

    at = next((at for at, word in enumerate(words) if word in NAMES), -1 if words[0][:1] == "-" else 0)
    client, flags = find_client(words[at]), _check_server_flags(words[:at] + words[at:][1:])
    hooks = client.hooks
    if remove and only_print:
        raise InputError("--print shows what would be added, so it excludes --remove. Use one of them.")
    if remove:
        plan: dict[Path, Edit] = {client.file: lambda text: settings.remove_server(text, client)}
        if hooks:
            plan[hooks.file] = lambda text: settings.remove_hook(text, hooks)
        files = [_save(*change) for change in _plan_changes(plan)]
        status = "removed" if files else "unchanged"
        session.show({"status": status, "client": client.title, "files": files}, _print_removed)
        return

    store = _find_store_flags(session)
    server = [probe.find_program("memseal-mcp"), *flags, *store]
    plan = {client.file: lambda text: settings.add_server(text, client, server)}
    if hook and hooks:
        line = quote_hook([probe.find_program("memseal"), "briefing", "--hook", client.name, *store], hooks)
        plan[hooks.file] = lambda text: settings.add_hook(text, hooks, line)
    elif hook:
        echo_err(f"{client.title} has no start-up hook. Its model can still call the briefing tool.")
    if only_print:
        files = [{"path": str(file), "text": edit("")} for file, edit in plan.items()]
        session.show({"status": "printed", "client": client.title, "files": files}, _print_settings)
        return

    _plan_changes(plan)  # a file that cannot be edited is reported before the server's slow start
    tools = probe.count_tools(server)
    files = [_save(*change) for change in _plan_changes(plan)]  # a running client may have written since
    reply = {"status": "installed" if files else "unchanged", "client": client.title, "files": files}
    session.show({**reply, "command": server, "tools": tools}, _print_installed)
    if hook and hooks and hooks.advice:
        echo_err(hooks.advice)


def _check_server_flags(words: tuple[str, ...]) -> tuple[str, ...]:
    for word in words:
        if word.startswith("-") and word.partition("=")[0] not in SERVER_FLAGS:
            raise InputError(f"setup has no option {word}. The server's are: {', '.join(SERVER_FLAGS)}.")
    return words


def _find_store_flags(session: Session) -> list[str]:
    """Return flags for what this shell's variables or folder select, since a client sees neither."""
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


def _plan_changes(plan: Mapping[Path, Edit]) -> list[tuple[Path, bytes | None, bytes]]:
    """Return each file that would change, with its old and new content."""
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
                f"Cannot edit {file}: {cause}. Nothing was changed. Fix it, or add what --print shows by hand.",
                code="invalid_file",
            ) from error
        if new != (old or b""):
            changes.append((file, old, new))
    return changes


def _save(path: Path, old: bytes | None, new: bytes) -> dict[str, str]:
    saved = {"path": str(path)}
    path.parent.mkdir(parents=True, exist_ok=True)
    if old is not None:
        if not os.access(path, os.W_OK):
            raise StorageError(f"{path} is read-only. Make it writable, or use --print and edit it by hand.")
        stem = f"{path}.{time.strftime('%Y%m%d-%H%M%S')}"
        while os.path.lexists(f"{stem}.bak"):
            stem += "_"
        saved["backup"] = f"{stem}.bak"
        with open_output(Path(saved["backup"])) as file:
            file.write(old)
    with open_output(path) as file:
        file.write(new)
    return saved


def _print_files(reply: Reply) -> None:
    for file in reply["files"]:
        echo(f"Wrote {file['path']}" + (f"\n  backup: {file['backup']}" if "backup" in file else ""))


def _print_installed(reply: Reply) -> None:
    _print_files(reply)
    echo(f"The server starts, and offers {count(reply['tools'], 'tool')}.")
    client = reply["client"]
    echo(f"Restart {client} to use it." if reply["files"] else f"{client} was already set up.")


def _print_removed(reply: Reply) -> None:
    _print_files(reply)
    if reply["files"]:
        echo(f"Removed memseal from {reply['client']}. Your memories are kept.")
    else:
        echo(f"memseal is not set up in {reply['client']}.")


def _print_settings(reply: Reply) -> None:
    for file in reply["files"]:
        echo_err(f"For {file['path']}:")
        echo(file["text"].rstrip())
