"""Finds what is wrong with memseal's entries and hooks in a client, and the command that fixes it."""

import os
import tomllib
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Literal, NamedTuple

from ledger.clients import files, jsonc, probe
from ledger.clients.catalog import Client, Hooks
from ledger.clients.commands import find_store, find_word, read_value
from ledger.clients.hook_settings import Handler, list_events, set_hooks
from ledger.clients.installation import SERVER, Entry, Installation
from ledger.clients.rules import plan_rules
from ledger.errors import MemsealError
from ledger.system.hints import command_line


class Finding(NamedTuple):
    subject: str
    status: Literal["ok", "note", "fault"]
    detail: str
    fix: str = ""


def check_clients(clients: list[Client]) -> Iterator[Finding]:
    count_tools = cache(lambda command, variables: probe.count_tools(command, dict(variables)))
    for client in clients:
        try:
            yield from _check_client(Installation.read(client), count_tools)
        except MemsealError as error:
            yield Finding(client.title, "fault", error.message)


def _check_client(found: Installation, count_tools: Callable[..., int]) -> Iterator[Finding]:
    client, entries = found.client, found.entries
    if found.has_plugin() and entries:
        detail = "memseal is there twice: as a plugin, and in the settings."
        yield Finding(client.title, "fault", detail, "Run `claude plugin uninstall memseal`.")
    elif found.has_plugin():
        yield Finding(client.title, "ok", "It has the plugin.")
    elif not entries and SERVER in found.servers:
        yield Finding(client.title, "note", "It reaches memseal over HTTP, which was not tried.")
    elif not entries:
        yield Finding(client.title, "note", "memseal is not set up.", _suggest(client, SERVER, "--hook"))
    for name, entry in entries.items():
        subject = client.title if name == SERVER else f"{client.title} ({name})"
        yield from _check_entry(subject, client, name, entry, count_tools)
        if client.hooks:
            yield _check_hooks(f"{subject} hooks", found, client.hooks, name)


def _check_entry(
    subject: str, client: Client, name: str, entry: Entry, count_tools: Callable[..., int]
) -> Iterator[Finding]:
    again, members = _suggest(client, name), entry.members
    if members.get("enabled") is False or members.get("disabled") is True:
        yield Finding(subject, "fault", "The server is switched off.", f"Switch it on in {client.file}.")
        return
    if not entry.command or not os.path.isabs(entry.command[0]):
        detail = "Its command is not an absolute path, and an app started from the desktop lacks your PATH."
        yield Finding(subject, "fault", detail, again)
        return
    try:
        tools = count_tools(tuple(entry.command), tuple(entry.variables.items()))
    except MemsealError as error:
        yield Finding(subject, "fault", error.message, again)
        return
    yield Finding(subject, "ok", f"The server starts and lists {tools} tools, for {entry.store}.")
    if "required" in client.members.keys() - members.keys():
        yield Finding(subject, "fault", "A turn may begin before the server has listed its tools.", again)
    if read_value(entry.flags, "--profile") is None and "MEMSEAL_PROFILE" not in entry.variables:
        flags = [word for flag, words in entry.flags.items() if flag != "--hooks" for word in words]
        fix = _suggest(client, name, "--profile", "agent", *flags)
        yield Finding(subject, "note", "The agent profile would spend less of the model's context.", fix)
    if files.plan_changes(plan_rules(client, name, True)):
        detail = "It may ask before the agent can recall or remember."
        yield Finding(subject, "note", detail, _suggest(client, name, "--allow"))


def _check_hooks(subject: str, found: Installation, hooks: Hooks, name: str) -> Finding:
    entry, handlers = found.entries[name], found.find_handlers(name)
    fix = _suggest(found.client, name, "--hook")
    if not handlers and "--hooks" in entry.flags:
        return Finding(
            subject, "fault", "The server counts on hooks for the briefing, and there are none.", fix
        )
    if not handlers:
        return Finding(subject, "note", "There are none, so the agent has to think of recall itself.", fix)
    if fault := _find_hook_fault(hooks, handlers, entry):
        return Finding(subject, "fault", fault, fix)
    for switch, off in ((("disableAllHooks",), True), (("hooksConfig", "enabled"), False)):
        if hooks.layout != "plugin" and files.read(hooks.file, partial(jsonc.get, path=switch)) is off:
            return Finding(
                subject, "fault", "All hooks are switched off.", f"Remove {switch[0]} from {hooks.file}."
            )
    if found.client.name == "codex" and not _is_approved(found.client, hooks, handlers):
        return Finding(subject, "fault", "Some are not approved yet.", hooks.advice)
    return Finding(
        subject, "ok", "They run, with capture." if "--capture" in handlers[0].command else "They run."
    )


def _find_hook_fault(hooks: Hooks, handlers: list[Handler], entry: Entry) -> str | None:
    command = handlers[0].command
    if not all(find_word(handler.command, "memseal-hook") for handler in handlers):
        return "The old start-up hook is there, which gives only the briefing."
    if (store := find_store(command)) != entry.store:
        return f"They are for {store}, and the server is for {entry.store}."
    if missing := list_events(hooks, command).keys() - {handler.event for handler in handlers}:
        return f"These events have none: {', '.join(sorted(missing))}."
    if hooks.layout == "plugin" and files.read(
        hooks.file, lambda t: set_hooks(t, hooks, lambda _: False, None) != t
    ):
        return "The plugin is not this version's."
    try:
        for each in {tuple(handler.command) for handler in handlers}:
            probe.run_program("hook", each, {}, "{}")
    except MemsealError as error:
        return error.message
    return None if "--hooks" in entry.flags else "The server still asks for the briefing that they give."


def _is_approved(client: Client, hooks: Hooks, handlers: list[Handler]) -> bool:
    """Codex records each approval under the file, the event and the handler's position."""
    section = files.read(client.file, tomllib.loads).get("hooks")
    state = section.get("state") if isinstance(section, dict) else None
    approved = {key.replace("_", "").lower() for key in state} if isinstance(state, dict) else set()
    keys = (f"{hooks.file}:{each.event}:{each.path[2]}:{each.path[4]}" for each in handlers)
    return all(key.replace("_", "").lower() in approved for key in keys)


def _suggest(client: Client, name: str, *flags: str) -> str:
    """The entry keeps its own store, so the command has none of this shell's store flags."""
    return (
        f"Run `{command_line(('setup', client.name, *['--name', name] * (name != SERVER), *flags), None)}`."
    )
