"""The `setup` command: finds the clients, computes their new settings, tests the server, then writes them."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import click

from ledger.cli.output import count, echo, echo_err, report
from ledger.cli.session import Commands, Reply, Session
from ledger.errors import InputError, MemsealError, run, sentences

if TYPE_CHECKING:
    from ledger.agents.clients.catalog import Client
    from ledger.agents.clients.installation import Wishes
    from ledger.agents.clients.notes import Notes

SERVER_FLAGS = (
    "--profile",
    "--tools",
    "--secrets",
    "--strict-receipts",
    "--read-only",
    "--allow-forget",
    "--auto-decay",
    "--ui",
    "--ui-port",
    "--ui-internal-port",
)
_HOOKS = "Add hooks, which give the agent a briefing and the memories that bear on each prompt and command?"
_CAPTURE = (
    "Store each prompt and final answer, shortened and redacted, so that a session knows where work stopped?"
)
_SEMANTIC = "Search by meaning too? This downloads Xenova/all-MiniLM-L6-v2 (24 MB) from huggingface.co, once."

commands = Commands()


@commands.add(
    "setup",
    "memseal setup",
    "memseal setup claude-code --hook --capture --semantic",
    "memseal setup cursor --user team --name team --read-only",
    "memseal setup codex --print",
    "memseal setup --remove",
    ignore_unknown_options=True,
)
@click.argument("words", nargs=-1, metavar="[CLIENT] [SERVER FLAGS]")
@click.option(
    "--hook/--no-hook", default=None, help="Give the agent its memories unasked. On without CLIENT."
)
@click.option(
    "--capture/--no-capture", default=None, help="Store each prompt and final answer; implies --hook."
)
@click.option("--semantic", is_flag=True, help="Download a model, and search by meaning too.")
@click.option("--import", "imports", is_flag=True, help="Import Claude Code's CLAUDE.md and memory folders.")
@click.option(
    "--allow/--no-allow", default=None, help="Let it read and remember unasked. On for a new entry."
)
@click.option("--name", metavar="SERVER", help="The server's name in the client. By default memseal.")
@click.option("--yes", "-y", is_flag=True, help="Ask nothing.")
@click.option("--print", "only_print", is_flag=True, help="Print the settings, and change nothing.")
@click.option("--remove", is_flag=True, help="Remove the server, its hooks and its permission rules.")
def setup(session: Session, words: tuple[str, ...], only_print: bool, remove: bool, **options: Any) -> None:
    """Add memseal to every installed client, or to one.

    CLIENT is claude-code, claude-desktop, cursor, vscode, codex, opencode, gemini or copilot. Without it, setup
    asks at a terminal about what the flags leave open. These flags are passed to the server: --profile, --tools,
    --secrets, --strict-receipts, --read-only, --allow-forget, --auto-decay, --ui, --ui-port. The rest of a
    client's settings stays as it is, and a backup is made first.
    """
    from ledger.agents.clients import probe
    from ledger.agents.clients.catalog import NAMES, find_installed
    from ledger.agents.clients.notes import find_notes

    named, flags = _split_words(words)
    clients, wishes = [named] if named else find_installed(), _read_wishes(session, flags, options)
    if remove and (only_print or options["semantic"] or options["imports"]):
        raise InputError("--remove excludes --print, --semantic and --import. Use one or the other.")
    if not clients and not remove:
        raise InputError(
            f"No client was found. Install one, or name it: {', '.join(NAMES)}.", code="not_found"
        )
    notes = find_notes() if options["imports"] else []
    if not (named or remove or only_print or options["yes"] or session.as_json) and _has_terminal():
        echo_err(f"Found {', '.join(client.title for client in clients)}.")
        wishes, options["semantic"], notes = _offer(session, wishes, options["semantic"], notes)

    count_tools = cache(lambda command, variables: probe.count_tools(command, dict(variables)))
    job = partial(_install, count_tools=count_tools, only_print=only_print, is_named=bool(named))
    work = partial(_remove, session) if remove else job
    if named:
        reply = work(named, wishes)
    else:
        replies = [
            _attempt(session, c.title, partial(work, c, wishes)) | {"client": c.title} for c in clients
        ]
        statuses = [each["status"] for each in replies if each["status"] != "unchanged"]
        reply = {
            "status": "failed" if session.status else next(iter(statuses), "unchanged"),
            "clients": replies,
        }
    if not only_print and (options["imports"] or notes):
        reply["imports"] = [
            _attempt(session, str(each.path), partial(_import, session, each)) for each in notes
        ]
    if not only_print and options["semantic"]:
        reply["semantic"] = _attempt(session, "Search by meaning", partial(_enable_semantic, session))
    if remove:
        session.show(reply, _print_removed)
    else:
        session.show(reply, _print_settings if only_print else _print_installed)


def _split_words(words: tuple[str, ...]) -> tuple[Client | None, list[str]]:
    """Return the client, if one is named, and the server's flags."""
    from ledger.agents.clients.catalog import find_client

    clients, flags, takes_value = [], [], False
    for word in words:
        if word.startswith("-") and word.partition("=")[0] not in SERVER_FLAGS:
            raise InputError(f"setup has no option {word}. The server's are: {', '.join(SERVER_FLAGS)}.")
        if word.startswith("-") or takes_value:
            flags.append(word)
        else:
            clients.append(find_client(word))
        takes_value = word in ("--profile", "--tools", "--secrets") or word.endswith("-port")
    if len(clients) > 1:
        raise InputError("Name one client, or none to set up all that are installed.")
    return next(iter(clients), None), flags


def _read_wishes(session: Session, flags: list[str], options: dict[str, Any]) -> Wishes:
    from ledger.agents.clients.commands import Store
    from ledger.agents.clients.installation import Wishes

    name, hook, capture = options["name"], options["hook"], options["capture"]
    if name is not None and not re.fullmatch(r"[A-Za-z0-9][\w-]{0,31}", name, re.ASCII):
        raise InputError(
            "--name takes up to 32 letters, digits, hyphens and underscores, such as memseal-team."
        )
    if capture and hook is False:
        raise InputError("--capture needs the hooks. Drop it, or drop --no-hook.")
    # What this shell's variables or folder select is written as flags, since a client sees neither.
    store = Store.at(session.find_paths()).to_flags((session.user, session.data_dir, session.key_dir))
    return Wishes(name, store, flags, capture or hook, capture, options["allow"])


def _offer(
    session: Session, wishes: Wishes, semantic: bool, notes: list[Notes]
) -> tuple[Wishes, bool, list[Notes]]:
    from ledger.agents.clients.notes import find_notes

    if wishes.hooks is None:
        wishes = replace(wishes, hooks=_ask(_HOOKS, default=True))
    if wishes.hooks and wishes.capture is None and "--read-only" not in wishes.server_flags:
        wishes = replace(wishes, capture=_ask(_CAPTURE))
    if not semantic and "semantic" not in session.spaces.personal.log.settings:
        if find_spec("onnxruntime"):
            semantic = _ask(_SEMANTIC)
        else:
            echo_err(
                'Search by meaning needs an extra. In a clone of memseal, run: uv tool install ".[semantic]"'
            )
    if not notes and (found := find_notes()):
        echo_err("\n".join(f"  {each.path}" for each in found))
        notes = found if _ask("Import these notes? The files stay as they are.") else []
    return wishes, semantic, notes


def _has_terminal() -> bool:
    return sys.stdin.isatty() and (os.name != "nt" or sys.stderr.isatty())  # Windows takes NUL for a terminal


def _ask(question: str, default: bool = False) -> bool:
    while True:
        print(f"{question} [{'Y/n' if default else 'y/N'}] ", end="", file=sys.stderr, flush=True)
        if not (line := sys.stdin.readline()):
            raise InputError("Cancelled. Nothing was changed.", code="not_confirmed")
        if (answer := line.strip().lower()) in ("", "y", "yes", "n", "no"):
            return answer.startswith("y") if answer else default


def _attempt(session: Session, subject: str, work: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """Do one part of the setup. If it fails, say so, and let the others go on."""
    try:
        return work()
    except (MemsealError, OSError) as error:
        failure = error if isinstance(error, MemsealError) else MemsealError(str(error), code="storage")
    report("error", f"{subject}: {(cause := session.render(failure.message))}")
    session.status = min(session.status or failure.exit_code, failure.exit_code)
    return {"status": "failed", "code": failure.code, "error": cause}


def _install(
    client: Client, wishes: Wishes, *, count_tools: Callable[..., int], only_print: bool, is_named: bool
) -> dict[str, Any]:
    from ledger.agents.clients import files
    from ledger.agents.clients.installation import Installation

    if not is_named and wishes.hooks is None and client.hooks:
        wishes = replace(wishes, hooks=True)
    if only_print and wishes.allow is None:  # the output is one file's text, unless a flag asks for more
        wishes = replace(wishes, allow=False)
    found = Installation(client, {}, []) if only_print else Installation.read(client)
    if notes := found.explain_no_install(wishes, is_named):
        return {"status": "unchanged", "client": client.title, "files": [], "notes": notes}
    plan = found.plan_install(wishes)
    reply: dict[str, Any] = {"client": client.title, "name": plan.name, "notes": plan.notes}
    # Planned first, so that a bad file is reported before the slow start.
    changes = files.plan_changes(plan.edits, from_nothing=only_print)
    if only_print:
        return {
            "status": "printed",
            **reply,
            "files": [{"path": str(c.path), "text": c.new} for c in changes],
        }
    try:
        if not plan.entry.is_opaque:  # that one is left as it is
            reply["tools"] = count_tools(tuple(plan.entry.command), tuple(plan.entry.variables.items()))
    except InputError as error:
        raise InputError(f"{error} No settings were changed.") from None
    saved = list(map(files.save, files.plan_changes(plan.edits)))  # a running client may have written since
    if client.hooks and client.hooks.advice and plan.hook and client.hooks.file in [c.path for c in changes]:
        plan.notes.append(client.hooks.advice)
    elif client.hooks and plan.entry.store and not plan.hook and wishes.hooks is None:
        plan.notes.append("To have memories given unasked, " + run("setup", client.name, "--hook") + ".")
    reply |= {"files": saved, "command": plan.entry.command, "hook": plan.hook}
    return {"status": "installed" if saved else "unchanged", **reply}


def _remove(session: Session, client: Client, wishes: Wishes) -> dict[str, Any]:
    from ledger.agents.clients import files
    from ledger.agents.clients.commands import Store
    from ledger.agents.clients.installation import Installation

    store = Store.at(session.find_paths()) if session.user or session.data_dir else None
    edits, notes = Installation.read(client).plan_remove(wishes.name, store)
    saved = list(map(files.save, files.plan_changes(edits)))
    status = "removed" if saved else "unchanged"
    return {"status": status, "client": client.title, "files": saved, "notes": notes}


def _import(session: Session, notes: Notes) -> dict[str, Any]:
    with session.progress() as progress:
        reply = session.ledger.import_file(notes.path, project=notes.project, update=True, progress=progress)
    return dict(reply)


def _enable_semantic(session: Session) -> dict[str, Any]:
    with session.progress() as progress:
        return {"status": "enabled", **session.ledger.enable_semantic(progress=progress)}


def _list_clients(reply: Reply) -> list[Reply]:
    return [each for each in reply.get("clients", [reply]) if each["status"] != "failed"]


def _print_files(reply: Reply) -> None:
    for file in reply["files"]:
        echo(f"  {file.get('status', 'wrote')} {file['path']}")
        if "backup" in file:
            echo(f"    backup: {file['backup']}")
    for note in reply.get("notes", ()):
        echo(f"  {note}")


def _print_installed(reply: Reply) -> None:
    for each in _list_clients(reply):
        parts = [count(each["tools"], "tool")] if "tools" in each else []
        if each.get("hook"):
            parts.append("hooks")
            if "--capture" in each["hook"]:
                parts.append("capture")
        if not each["files"]:
            parts.append("already set up")
        echo(f"{each['client']}: {', '.join(parts) or 'updated'}")
        _print_files(each)
    for each in reply.get("imports", ()):
        if each["status"] != "failed":
            echo(f"Imported {count(each['added'], 'memory')} from {each['path']}")
            for warning in each["warnings"]:
                report("warning", warning)
    if reply.get("imports") == []:
        echo("No notes were found to import.")
    if reply.get("semantic", {}).get("enabled"):
        echo(f"Search by meaning is on ({reply['semantic']['model']}).")
    if changed := [each["client"] for each in _list_clients(reply) if each["files"]]:
        echo(sentences(f"Restart {', '.join(changed)} to use it. To check the setup,", run("doctor") + "."))


def _print_removed(reply: Reply) -> None:
    changed = [each for each in _list_clients(reply) if each["files"] or each["notes"]]
    for each in changed:
        echo(f"Removed memseal from {each['client']}." if each["files"] else f"{each['client']}: unchanged")
        _print_files(each)
    if changed:
        echo("Your memories are kept.")
    elif reply["status"] != "failed":
        echo(f"memseal is not set up in {reply.get('client', 'any client')}.")


def _print_settings(reply: Reply) -> None:
    for each in _list_clients(reply):
        for file in each["files"]:
            echo_err(f"For {file['path']}:")
            echo(file["text"].rstrip())
        for note in each["notes"]:
            echo_err(note)
