"""The `setup` command: finds the clients, computes their new settings, tests the server, then writes them."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import click

from ledger.cli.output import count, echo, echo_err, report, warn
from ledger.cli.session import Commands, Reply, Session
from ledger.errors import InputError, MemsealError, StorageError, run, sentences

if TYPE_CHECKING:
    from ledger.agents.clients.catalog import Client
    from ledger.agents.clients.installation import Wishes
    from ledger.agents.clients.notes import Notes
    from ledger.memory.replies import History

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
_CAPTURE = "Store each turn as it ends, shortened and redacted, so that a session knows where work stopped?"
_HISTORY = "Import these sessions? Each turn is shortened and redacted, and never goes to a team."
_DOWNLOAD = "Xenova/all-MiniLM-L6-v2 (24 MB) from huggingface.co"
_NO_EXTRA = 'Search by meaning needs an extra. In a clone of memseal, run: uv tool install ".[semantic]"'

commands = Commands()


@commands.add(
    "setup",
    "memseal setup",
    "memseal setup claude-code --hook --capture --no-semantic",
    "memseal setup --history --yes",
    "memseal setup cursor --user team --name team --read-only",
    "memseal setup codex --print --on-path",
    "memseal setup --remove",
    ignore_unknown_options=True,
)
@click.argument("words", nargs=-1, metavar="[CLIENT] [SERVER FLAGS]")
@click.option(
    "--hook/--no-hook", default=None, help="Give the agent its memories unasked. On without CLIENT."
)
@click.option("--capture/--no-capture", default=None, help="Store each turn as it ends; implies --hook.")
@click.option(
    "--semantic/--no-semantic",
    default=None,
    help="Download a model, and search by meaning too. On if the extra is installed.",
)
@click.option(
    "--import", "imports", is_flag=True, help="Import CLAUDE.md, AGENTS.md, rules and memory folders."
)
@click.option(
    "--history", is_flag=True, help="Import the past sessions of Claude Code, Codex, Gemini CLI and OpenCode."
)
@click.option(
    "--allow/--no-allow", default=None, help="Let it read and remember unasked. On for a new entry."
)
@click.option(
    "--on-path/--no-on-path",
    default=None,
    help="Find memseal on PATH, for settings that a team or a container shares; implies --hook.",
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
    from ledger.agents.clients.catalog import NAMES, find_installed

    named, flags = _split_words(words)
    clients, wishes = [named] if named else find_installed(), _read_wishes(session, flags, options)
    if remove and (only_print or options["semantic"] or options["imports"] or options["history"]):
        raise InputError(
            "--remove excludes --print, --semantic, --import and --history. Use one or the other."
        )
    if not clients and not remove:
        raise InputError(
            f"No client was found. Install one, or name it: {', '.join(NAMES)}.", code="not_found"
        )
    if remove:
        session.show(
            _run_each(session, clients, bool(named), partial(_remove, session, wishes)), _print_removed
        )
        return
    if only_print:
        describe = partial(_describe, wishes, is_named=bool(named))
        session.show(_run_each(session, clients, bool(named), describe), _print_settings)
        return

    notes = _find_notes(session) if options["imports"] else []
    history = [each for each in session.ledger.find_history() if not named or each["client"] == named.name]
    wants_history, semantic = options["history"], options["semantic"]
    if semantic is None:
        semantic = _has_extra() and not _has_setting(session, "semantic", "semanticOff")
    if not (named or options["yes"] or session.as_json) and _has_terminal():
        echo_err(f"Found {', '.join(client.title for client in clients)}.")
        wishes = _offer_hooks(wishes)
        if options["semantic"] is None:
            semantic = _offer_semantic(semantic)
        notes = notes or _offer_notes(session)
        wants_history = wants_history or _offer_history(history)

    install = partial(_install, wishes, is_named=bool(named), tool_counts={})
    reply = _run_each(session, clients, bool(named), install)
    if options["imports"] or notes:
        reply["imports"] = [
            _attempt(session, str(each.path), partial(_import, session, each)) for each in notes
        ]
    if wants_history:
        reply["history"] = [
            {**each, **_attempt(session, each["path"], partial(_import_history, session, each["path"]))}
            for each in history
        ]
    elif history:
        reply["pastSessions"] = sum(each["sessions"] for each in history)
    if semantic:
        reply["semantic"] = _enable_semantic(session, is_demanded=bool(options["semantic"]))
    session.show(reply, partial(_print_installed, session, named))


def _run_each(
    session: Session, clients: list[Client], is_named: bool, work: Callable[[Client], dict[str, Any]]
) -> dict[str, Any]:
    """Do the work for the client that was named, or for each that was found."""
    if is_named:
        return work(clients[0])
    replies = [
        _attempt(session, each.title, partial(work, each)) | {"client": each.title} for each in clients
    ]
    if session.status:
        return {"status": "failed", "clients": replies}
    changes = (each["status"] for each in replies if each["status"] != "unchanged")
    return {"status": next(changes, "unchanged"), "clients": replies}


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
    on_path = options["on_path"]
    if (capture or on_path) and hook is False:
        flag = "--capture" if capture else "--on-path"
        raise InputError(f"{flag} needs the hooks. Drop it, or drop --no-hook.")
    # What this shell's variables or folder select is written as flags, since a client sees neither.
    asked = session.user, session.data_dir, session.key_dir
    store = Store.at(session.find_paths()).to_flags(asked, only_asked=bool(on_path))
    return Wishes(name, store, flags, capture or on_path or hook, capture, options["allow"], on_path)


def _offer_hooks(wishes: Wishes) -> Wishes:
    if wishes.hooks is None:
        wishes = replace(wishes, hooks=_ask(_HOOKS, default=True))
    if wishes.hooks and wishes.capture is None and "--read-only" not in wishes.server_flags:
        wishes = replace(wishes, capture=_ask(_CAPTURE))
    return wishes


def _offer_semantic(is_due: bool) -> bool:
    if not _has_extra():
        echo_err(_NO_EXTRA)
    return is_due and _ask(f"Search by meaning too? This downloads {_DOWNLOAD}, once.", default=True)


def _find_notes(session: Session) -> list[Notes]:
    """Open the store read-only, since the offer may be declined."""
    from ledger.agents.clients.notes import find_notes
    from ledger.api import Caller, ledger_for
    from ledger.api.upkeep import open_spaces

    with closing(open_spaces(session.find_paths(), read_only=True)) as spaces:
        return find_notes(lambda here: ledger_for(spaces, Caller(given_workplace=here)).is_off())


def _offer_notes(session: Session) -> list[Notes]:
    if found := _find_notes(session):
        echo_err("\n".join(f"  {each.path}" for each in found))
        if _ask("Import these notes? The files stay as they are."):
            return found
    return []


def _offer_history(found: list[History]) -> bool:
    for each in found:
        echo_err(f"  {count(each['sessions'], 'past session')} in {each['path']}")
    return bool(found) and _ask(_HISTORY)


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
        failure = _to_failure(error)
    cause = session.render(failure.message)
    report("error", f"{subject}: {cause}")
    session.fail(failure.exit_code)
    return {"status": "failed", "code": failure.code, "error": cause}


def _to_failure(error: MemsealError | OSError) -> MemsealError:
    return error if isinstance(error, MemsealError) else StorageError(str(error))


def _default_hooks(wishes: Wishes, client: Client, is_named: bool) -> Wishes:
    """A client that was found, and not named, gets hooks unless they are declined."""
    if not is_named and wishes.hooks is None and client.hooks:
        return replace(wishes, hooks=True)
    return wishes


def _describe(wishes: Wishes, client: Client, *, is_named: bool) -> dict[str, Any]:
    """Return the settings that a client with none would get."""
    from ledger.agents.clients import files
    from ledger.agents.clients.installation import Installation

    wishes = _default_hooks(wishes, client, is_named)
    if wishes.allow is None:  # the output is one file's text, unless a flag asks for more
        wishes = replace(wishes, allow=False)
    empty = Installation(client, {}, [])
    if notes := empty.explain_no_install(wishes, is_named):
        return {"status": "unchanged", "client": client.title, "files": [], "notes": notes}
    plan = empty.plan_install(wishes)
    texts = [
        {"path": str(each.path), "text": each.new}
        for each in files.plan_changes(plan.edits, from_nothing=True)
    ]
    return {
        "status": "printed",
        "client": client.title,
        "name": plan.name,
        "notes": plan.notes,
        "files": texts,
    }


def _install(
    wishes: Wishes, client: Client, *, is_named: bool, tool_counts: dict[object, int]
) -> dict[str, Any]:
    """Set up one client. `tool_counts` has the servers tried so far, so that each is started once."""
    from ledger.agents.clients import files, probe
    from ledger.agents.clients.installation import Installation

    wishes = _default_hooks(wishes, client, is_named)
    found = Installation.read(client)
    if notes := found.explain_no_install(wishes, is_named):
        return {"status": "unchanged", "client": client.title, "files": [], "notes": notes}
    plan = found.plan_install(wishes)
    reply: dict[str, Any] = {"client": client.title, "name": plan.name, "notes": plan.notes}
    # Planned first, so that a bad file is reported before the slow start.
    changed = [change.path for change in files.plan_changes(plan.edits)]
    if not plan.entry.is_opaque:  # that one is left as it is
        command, variables = tuple(plan.trial), dict(plan.entry.variables)
        server = (command, tuple(variables.items()))
        try:
            if server not in tool_counts:
                tool_counts[server] = probe.count_tools(command, variables)
        except InputError as error:
            raise InputError(f"{error} No settings were changed.") from None
        reply["tools"] = tool_counts[server]
    saved = list(map(files.save, files.plan_changes(plan.edits)))  # a running client may have written since
    if client.hooks and client.hooks.advice and plan.hook and client.hooks.file in changed:
        plan.notes.append(client.hooks.advice)
    elif client.hooks and plan.entry.store and not plan.hook and wishes.hooks is None:
        plan.notes.append("To have memories given unasked, " + run("setup", client.name, "--hook") + ".")
    reply |= {"files": saved, "command": plan.entry.command, "hook": plan.hook}
    return {"status": "installed" if saved else "unchanged", **reply}


def _remove(session: Session, wishes: Wishes, client: Client) -> dict[str, Any]:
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
        reply = session.ledger.import_file(
            notes.path, in_own_folder=notes.in_own_folder, update=True, progress=progress
        )
    return dict(reply)


def _import_history(session: Session, path: str) -> dict[str, Any]:
    with session.progress() as progress:
        return dict(session.render(session.ledger.import_file(path, progress=progress)))


def _has_extra() -> bool:
    return find_spec("onnxruntime") is not None


def _has_setting(session: Session, *names: str) -> bool:
    """Open the store read-only, since a question that may be declined must not upgrade it."""
    from ledger.api.upkeep import open_spaces

    with closing(open_spaces(session.find_paths(), read_only=True)) as spaces:
        return any(name in spaces.personal.log.settings for name in names)


def _enable_semantic(session: Session, is_demanded: bool) -> dict[str, Any]:
    """Turn on search by meaning. Words serve without it, so a failure counts only if `--semantic` was given."""
    if _has_extra() and not _has_setting(session, "semantic"):
        echo_err(f"Turning on search by meaning. Unless it is cached, this downloads {_DOWNLOAD}.")
    try:
        with session.progress() as progress:
            return {"status": "enabled", **session.ledger.enable_semantic(progress=progress)}
    except (MemsealError, OSError) as error:
        failure = _to_failure(error)
    step = "Recall works by words meanwhile. To try again, " + run("semantic", "enable") + "."
    cause = session.render(sentences(failure.message, step))
    report("error" if is_demanded else "warning", f"Search by meaning: {cause}")
    if is_demanded:
        session.fail(failure.exit_code)
    return {"status": "failed", "code": failure.code, "error": cause}


def _list_clients(reply: Reply) -> list[Reply]:
    return [each for each in reply.get("clients", [reply]) if each["status"] != "failed"]


def _print_files(reply: Reply) -> None:
    for file in reply["files"]:
        echo(f"  {file.get('status', 'wrote')} {file['path']}")
        if "backup" in file:
            echo(f"    backup: {file['backup']}")
    for note in reply.get("notes", ()):
        echo(f"  {note}")


def _print_installed(session: Session, named: Client | None, reply: Reply) -> None:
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
    _print_history(session, named, reply)
    if reply.get("semantic", {}).get("enabled"):
        echo(
            session.render(
                f"Search by meaning is on ({reply['semantic']['model']}). To turn it off, "
                + run("semantic", "disable")
                + "."
            )
        )
    if changed := [each["client"] for each in _list_clients(reply) if each["files"]]:
        echo(
            session.render(
                f"Restart {', '.join(changed)} to use it. To check the setup, " + run("doctor") + "."
            )
        )


def _print_history(session: Session, named: Client | None, reply: Reply) -> None:
    for each in reply.get("history", ()):
        if each["status"] != "failed":
            added, sessions = count(each["added"], "new turn"), count(each["sessions"], "session")
            echo(f"Imported {added} from {sessions} in {each['path']}")
            for item in each["leftOut"]:
                report("left out", item)
            warn(each)
    if reply.get("history") == []:
        echo("No past sessions were found to import.")
    if "pastSessions" in reply:
        found = f"Found {count(reply['pastSessions'], 'past session')}."
        step = run("setup", named.name, "--history") if named else run("setup", "--history")
        echo(session.render(f"{found} To import what is new in them, " + step + "."))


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
