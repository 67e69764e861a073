"""Finds what is wrong with memseal's entries and hooks in a client, and the command that fixes it."""

import os
import shutil
import tomllib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from typing import Literal, NamedTuple

from ledger.agents.clients import files, jsonc, probe
from ledger.agents.clients.catalog import Client, Hooks
from ledger.agents.clients.commands import STORE_FLAGS, Entry, Store, read_value
from ledger.agents.clients.hook_settings import Handler, list_events, list_outdated, set_hooks
from ledger.agents.clients.installation import (
    SERVER,
    Installation,
    explain_no_hooks,
    suggest_everywhere,
    suggest_setup,
)
from ledger.agents.clients.rules import plan_rules
from ledger.errors import MemsealError

_OBSOLETE = "The old start-up hook is there, and `memseal briefing --hook` no longer exists."


class Finding(NamedTuple):
    subject: str
    status: Literal["ok", "note", "fault"]
    detail: str
    fix: str = ""


def check_clients(clients: list[Client], store_flags: list[str]) -> Iterator[Finding]:
    """`store_flags` choose the store to suggest for a client that has none."""
    count_tools = cache(lambda command, variables: probe.count_tools(command, dict(variables)))
    for client in clients:
        try:
            yield from _check_client(Installation.read(client), store_flags, count_tools)
        except MemsealError as error:
            yield Finding(client.title, "fault", error.message)


def list_stores(clients: list[Client]) -> list[Store]:
    """Return each store that a server or a hook opens."""
    stores: list[Store | None] = []
    for client in clients:
        with suppress(MemsealError):  # `check_clients` reports it
            found = Installation.read(client)
            stores += [entry.store for entry in (*found.entries.values(), *found.projects.values())]
            stores += [handler.store for handler in found.handlers if not handler.custom]
    return list(dict.fromkeys(filter(None, stores)))


def _check_client(
    found: Installation, store_flags: list[str], count_tools: Callable[..., int]
) -> Iterator[Finding]:
    client, entries = found.client, found.entries
    if found.has_plugin() and entries:
        detail = "memseal is there twice: as a plugin, and in the settings."
        yield Finding(client.title, "fault", detail, "Run `claude plugin uninstall memseal`.")
    elif found.has_plugin():
        yield Finding(client.title, "ok", "It has the plugin.")
    elif not entries and SERVER in found.servers:
        yield Finding(client.title, "note", "It reaches memseal over HTTP, which was not tried.")
    elif not entries and not found.projects:
        fix = _suggest(client, SERVER, "--hook", *store_flags)
        yield Finding(client.title, "note", "memseal is not set up.", fix)
    for name in entries:
        subject = client.title if name == SERVER else f"{client.title} ({name})"
        yield from _check_entry(subject, found, name, count_tools)
        if client.hooks:
            yield _check_hooks(f"{subject} hooks", found, client.hooks, name)
    for (folder, name), entry in found.projects.items():
        subject = f"{client.title} ({name} in {folder})"
        if entry.is_local:
            yield _start_server(subject, entry, f"Correct its command in {client.file}.", count_tools)
        if not entries:
            yield Finding(
                subject, "note", "It is for that folder alone.", suggest_everywhere(client, name, entry)
            )
    if client.hooks and not entries and (handlers := found.find_handlers(SERVER, None)):
        fix = _suggest(client, SERVER, "--hook", *handlers[0].store.to_flags())
        if found.projects or found.has_plugin() or SERVER in found.servers:
            fix = f"Correct or delete them in {client.hooks.file}."
        if finding := _try_handlers(f"{client.title} hooks", client.hooks, handlers, fix):
            yield finding


def _start_server(subject: str, entry: Entry, fix: str, count_tools: Callable[..., int]) -> Finding:
    if not entry.command:
        return Finding(subject, "fault", "It has no command.", fix)
    try:
        tools = count_tools(tuple(entry.command), tuple(entry.variables.items()))
    except MemsealError as error:
        return Finding(subject, "fault", error.message, fix)
    return Finding(subject, "ok", f"The server starts and lists {tools} tools, for {entry.describe_store()}.")


def _check_entry(
    subject: str, found: Installation, name: str, count_tools: Callable[..., int]
) -> Iterator[Finding]:
    client, entry = found.client, found.entries[name]
    again, members = _suggest(client, name), entry.members
    if members.get("enabled") is False or members.get("disabled") is True:
        yield Finding(subject, "fault", "The server is switched off.", f"Switch it on in {client.file}.")
        return
    mend = f"Correct its command in {client.file}." if entry.launcher else again
    if not entry.launcher and any(each.is_on_path for each in found.find_handlers(name, entry.store)):
        mend = _suggest_path(client, name)
    elif entry.command and not os.path.isabs(entry.command[0]):
        detail = "Its command is not an absolute path, and an app started from the desktop lacks your PATH."
        yield Finding(subject, "note" if entry.launcher else "fault", detail, mend)
        if not entry.launcher:
            return
    yield (started := _start_server(subject, entry, mend, count_tools))
    if started.status == "fault" or entry.is_opaque:
        return
    if "required" in client.members.keys() - members.keys():
        yield Finding(subject, "fault", "A turn may begin before the server has listed its tools.", again)
    if read_value(entry.flags, "--profile") is None and "MEMSEAL_PROFILE" not in entry.variables:
        kept = (*STORE_FLAGS, "--hooks")  # setup keeps these unasked
        flags = [word for flag, words in entry.flags.items() if flag not in kept for word in words]
        fix = _suggest(client, name, "--profile", "agent", *flags)
        yield Finding(subject, "note", "The agent profile would spend less of the model's context.", fix)
    if files.plan_changes(plan_rules(client, name, True)):
        detail = "It may ask before the agent can recall or remember."
        yield Finding(subject, "note", detail, _suggest(client, name, "--allow"))


def _check_hooks(subject: str, found: Installation, hooks: Hooks, name: str) -> Finding:
    entry = found.entries[name]
    handlers = found.find_handlers(name, entry.store)
    fix = _suggest(found.client, name, "--hook") if entry.store else explain_no_hooks(found.client)
    if not handlers and "--hooks" in entry.flags:
        return Finding(
            subject, "fault", "The server counts on hooks for the briefing, and there are none.", fix
        )
    if not handlers:
        return Finding(subject, "note", "There are none, so the agent has to think of recall itself.", fix)
    if entry.store and (fault := _find_mismatch(hooks, handlers, entry)):
        return Finding(subject, "fault", fault, fix)
    is_on_path = any(handler.is_on_path for handler in handlers)
    mend = _suggest_path(found.client, name) if is_on_path and not shutil.which("memseal-hook") else fix
    if finding := _try_handlers(subject, hooks, handlers, mend):
        return finding
    if entry.store and "--hooks" not in entry.flags:
        return Finding(subject, "fault", "The server still asks for the briefing that they give.", fix)
    for switch, off in ((("disableAllHooks",), True), (("hooksConfig", "enabled"), False)):
        if hooks.layout != "plugin" and files.read(hooks.file, partial(jsonc.get, path=switch)) is off:
            return Finding(
                subject, "fault", "All hooks are switched off.", f"Remove {switch[0]} from {hooks.file}."
            )
    if found.client.name == "codex" and not _is_approved(found.client, hooks, handlers):
        return Finding(subject, "fault", "Some are not approved yet.", hooks.advice)
    captures = any("--capture" in handler.command for handler in handlers)
    detail = "They run, with capture." if captures else "They run."
    if is_on_path:
        detail += " They find memseal on PATH, so the client needs it on its own PATH."
    if any(handler.custom for handler in handlers):
        detail += " Your own lines were not run."
    return Finding(subject, "ok", detail)


def _find_mismatch(hooks: Hooks, handlers: list[Handler], entry: Entry) -> str | None:
    """Tell how the hooks differ from those that setup would write for this entry."""
    plain = [handler for handler in handlers if not handler.custom]
    if any(handler.is_obsolete for handler in plain):
        return _OBSOLETE
    if store := next((handler.store for handler in plain if handler.store != entry.store), None):
        return f"They are for {store}, and the server is for {entry.store}."
    words = [word for handler in handlers for word in handler.command]
    served = {handler.event for handler in handlers if not handler.is_obsolete}
    if missing := list_events(hooks, words).keys() - served:
        return f"These events have none: {', '.join(sorted(missing))}."
    if outdated := files.read(hooks.file, partial(list_outdated, hooks=hooks, handlers=handlers)):
        return f"These events' hooks are not this version's: {', '.join(outdated)}."
    rewrite = partial(set_hooks, hooks=hooks, replaces=lambda _: False, command=None)
    if hooks.layout == "plugin" and files.read(hooks.file, lambda text: rewrite(text) != text):
        return "The plugin is not this version's."
    return None


def _try_handlers(subject: str, hooks: Hooks, handlers: list[Handler], fix: str) -> Finding | None:
    """Return the first fault. Handlers that differ only in their event are tried once."""
    for handler in {(tuple(each.command), each.custom): each for each in handlers}.values():
        fault = _try_handler(hooks, handler)
        if fault and handler.custom:
            return Finding(subject, "fault", fault, f"Correct `{handler.custom}` in {hooks.file}.")
        if fault:
            return Finding(subject, "fault", fault, fix)
    return None


def _try_handler(hooks: Hooks, handler: Handler) -> str | None:
    """Return its fault. A custom line is never run: its arguments are tried with this installation's hook."""
    if handler.is_obsolete:
        return _OBSOLETE
    program, *arguments = handler.command
    program = os.path.expanduser(os.path.expandvars(program))
    if (not handler.custom or os.path.isabs(program)) and not shutil.which(program):
        return f"The hook did not start: there is no program {program}."
    try:
        probe.try_hook([probe.find_program("memseal-hook") if handler.custom else program, *arguments])
    except MemsealError as error:
        return error.message
    if hooks.dialect not in {word.lower().replace("vscode", "copilot") for word in arguments}:
        return f"A hook does not name {hooks.dialect} as its client, so its answers are not understood."
    return None


def _is_approved(client: Client, hooks: Hooks, handlers: list[Handler]) -> bool:
    """Codex records each approval under the file, the event and the handler's position."""
    section = files.read(client.file, tomllib.loads).get("hooks")
    state = section.get("state") if isinstance(section, dict) else None
    approved = {key.replace("_", "").lower() for key in state} if isinstance(state, dict) else set()
    keys = (f"{hooks.file}:{each.event}:{each.path[2]}:{each.path[4]}" for each in handlers)
    return all(key.replace("_", "").lower() in approved for key in keys)


def _suggest_path(client: Client, name: str) -> str:
    full_paths = _suggest(client, name, "--no-on-path")
    return f"{full_paths} If other machines share these settings, put memseal on PATH instead."


def _suggest(client: Client, name: str, *flags: str) -> str:
    if name != SERVER:
        flags = ("--name", name, *flags)
    return f"Run {suggest_setup(client, *flags)}."
