"""What memseal has in one client's settings, and the edits that add to it or remove it."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from ledger.agents.clients import files, jsonc, settings
from ledger.agents.clients.catalog import NAMES, Client, find_client
from ledger.agents.clients.commands import STORE_FLAGS, Entry, Store, find_store, group_flags, read_value
from ledger.agents.clients.files import Edit
from ledger.agents.clients.hook_settings import Handler, list_handlers, set_hooks
from ledger.agents.clients.probe import find_program
from ledger.agents.clients.rules import name_after, plan_rules
from ledger.errors import InputError
from ledger.system.hints import quote_shell

SERVER = "memseal"

Edits = list[tuple[Path, Edit]]


@dataclass(frozen=True)
class Wishes:
    """What the user asked for. `None` keeps what is there."""

    name: str | None = None
    store_flags: Sequence[str] = ()
    server_flags: Sequence[str] = ()
    hooks: bool | None = None
    capture: bool | None = None
    allow: bool | None = None
    on_path: bool | None = None
    """Whether to name the programs without their folder, for settings that several machines share."""


class Plan(NamedTuple):
    name: str
    entry: Entry
    hook: list[str] | None
    edits: Edits
    notes: list[str]

    @property
    def trial(self) -> list[str]:
        """The command that tests the server. Shared settings may be written where memseal is not on PATH."""
        program, *flags = self.entry.command
        return [find_program(program) if program == "memseal-mcp" else program, *flags]


@dataclass(frozen=True)
class Installation:
    client: Client
    servers: dict[str, Entry]
    """Every server that the client has, memseal's or not."""
    handlers: list[Handler]
    neighbours: dict[tuple[str, str], Entry] = field(default_factory=dict)
    """By client and name, memseal's servers in the other clients that read the same hooks."""
    projects: dict[tuple[str, str], Entry] = field(default_factory=dict)
    """By folder and name, memseal's servers that are for one folder."""

    @classmethod
    def read(cls, client: Client) -> "Installation":
        hooks = client.hooks
        handlers = files.read(hooks.file, partial(list_handlers, hooks=hooks)) if hooks else []
        neighbours = {
            (other.title, name): entry
            for other in map(find_client, NAMES)
            if hooks and other.hooks == hooks and other != client
            for name, entry in cls(other, _read_servers(other), []).entries.items()
        }
        listed = files.read(client.file, partial(settings.list_project_servers, client=client))
        projects = {key: Entry(each) for key, each in listed.items() if _is_ours(key[1], Entry(each))}
        return cls(client, _read_servers(client), handlers, neighbours, projects)

    @property
    def entries(self) -> dict[str, Entry]:
        """memseal's own servers, that the client starts."""
        return {name: each for name, each in self.servers.items() if each.is_local and _is_ours(name, each)}

    def find_handlers(self, name: str, store: Store | None) -> list[Handler]:
        """Return an entry's hooks: all but those for a store that only others serve, or that a custom line names."""
        others = {entry.store for entry in self._list_others(name)}
        others |= {h.store for h in self.handlers if h.custom and group_flags(h.command).keys() & STORE_FLAGS}
        return [handler for handler in self.handlers if handler.store not in others - {store}]

    def has_plugin(self) -> bool:
        """Tell whether Claude Code also has memseal as a plugin."""
        if self.client.name != "claude-code" or not self.client.rules:
            return False
        plugins = files.read(self.client.rules, lambda text: jsonc.get(text, ("enabledPlugins",)))
        return isinstance(plugins, dict) and any(on and n.startswith("memseal@") for n, on in plugins.items())

    def explain_no_install(self, wishes: Wishes, is_named: bool) -> list[str]:
        """Return why setup leaves this client as it is, if memseal is there in a form that it does not edit."""
        if wishes.name or self.entries:
            return []
        if SERVER in self.servers and not is_named:
            return [f"{self.client.title} reaches memseal over HTTP, and was left as it is."]
        return [
            f"The server {name} is for the folder {folder} alone, and was left as it is. "
            + suggest_everywhere(self.client, name, entry)
            for (folder, name), entry in self.projects.items()
            if not wishes.store_flags or entry.store == find_store(wishes.store_flags)
        ]

    def plan_install(self, wishes: Wishes) -> Plan:
        client, name = self.client, self._choose_name(wishes)
        old = self.entries.get(name)
        members = self._choose_members(name, wishes, has_hooks=False)
        store = Entry((old.members if old else {}) | members).store
        handlers = self.find_handlers(name, store)
        has_hooks = wishes.hooks
        if has_hooks is None:
            has_hooks = any(not each.custom or (old and "--hooks" in old.flags) for each in handlers)
        is_shared = bool(handlers) and store in _list_hooked(self._list_others(name))
        was_on_path = any(each.is_on_path for each in handlers)
        is_on_path = was_on_path if wishes.on_path is None else wishes.on_path
        hook = None
        if client.hooks and store and (has_hooks or is_shared):
            captures = any("--capture" in each.command for each in handlers)
            captures = captures if wishes.capture is None else wishes.capture
            hook = [_name_program("memseal-hook", is_on_path), client.hooks.dialect]
            if captures:
                hook.append("--capture")
            hook += store.to_flags()
        if hook or (has_hooks and old and "--hooks" in old.flags):
            members = self._choose_members(name, wishes, has_hooks=True, is_on_path=is_on_path)
        if "required" in client.members and is_on_path != was_on_path:
            members["required"] = not is_on_path  # or Codex would not start for a colleague who lacks memseal
        entry = Entry((old.members if old else {}) | members)
        if hook and "--capture" in hook and "--read-only" in entry.flags:
            raise InputError("A read-only server excludes capture. Drop --read-only, or add --no-capture.")

        edits: Edits = [(client.file, partial(settings.add_server, client=client, name=name, entry=members))]
        if wishes.allow is not None or old is None:
            edits += plan_rules(client, name, wishes.allow is not False)
        if hook or not has_hooks:
            edits += self._plan_hooks(handlers, hook)
        notes = self._explain(name, entry, wishes) + self._explain_hooks(handlers, hook, wishes)
        if client.hooks and has_hooks and not store:
            notes.append(f"No hooks were written. {explain_no_hooks(client)}")
        if hook and is_on_path and not shutil.which("memseal-hook"):
            notes.append("The settings look for memseal on PATH, and this shell's PATH lacks it.")
        return Plan(name, entry, hook, edits, notes)

    def plan_remove(self, name: str | None, store: Store | None) -> tuple[Edits, list[str]]:
        """Remove the entries with this name, or for this store, or else all, with their rules and hooks.

        Also return a note on each custom line that stays.
        """

        def is_chosen(each: str, entry: Entry) -> bool:
            return name in (None, each) and store in (None, entry.store)

        client, edits = self.client, Edits()
        chosen = {each: entry.store for each, entry in self.entries.items() if is_chosen(each, entry)}
        if store is None and name in (None, SERVER):
            chosen.setdefault(SERVER, None)  # it may be an HTTP entry, or be gone and have left its rules
        for each in chosen:
            edits += [(client.file, partial(settings.remove_server, client=client, name=each))]
            edits += plan_rules(client, each, False)
        for (folder, each), entry in self.projects.items():
            if is_chosen(each, entry):
                edits += [
                    (client.file, partial(jsonc.delete, path=("projects", folder, client.section, each)))
                ]
                if each not in self.servers:
                    edits += plan_rules(client, each, False)
        used = _list_hooked(self._list_others(*chosen))
        own = [handler for each in chosen.items() for handler in self.find_handlers(*each)]
        handlers = [each for each in (own if name or store else self.handlers) if each.store not in used]
        return edits + self._plan_hooks(handlers, None), self._explain_hooks(handlers, None, Wishes())

    def _choose_members(
        self, name: str, wishes: Wishes, *, has_hooks: bool, is_on_path: bool = False
    ) -> dict[str, Any]:
        """Return what to set in an entry. A launcher stays, and so does all that follows an opaque one."""
        client, old = self.client, self.entries.get(name)
        if old and old.is_opaque:
            if wishes.server_flags or wishes.store_flags:
                raise InputError(
                    f"The server {name} starts through {old.command[0]}, so setup cannot set its flags. "
                    f"Edit them in {client.file}, or add another server with --name."
                )
            return {}
        program = old.launcher if old and old.launcher else [_name_program("memseal-mcp", is_on_path)]
        command = [*program, *_choose_flags(old, wishes)]
        if has_hooks:
            command.append("--hooks")
        members = {key: value for key, value in client.members.items() if not old or key not in old.members}
        if read_value(group_flags(command), "--profile") != "agent":
            members.pop("alwaysLoad", None)  # the full profile's tools would take too much of every request
        return client.entry(command) | members

    def _plan_hooks(self, old: list[Handler], command: list[str] | None) -> Edits:
        if not self.client.hooks or not (old or command):
            return []
        replaced = [handler.command for handler in old]
        edit = partial(
            set_hooks, hooks=self.client.hooks, replaces=lambda each: each in replaced, command=command
        )
        return [(self.client.hooks.file, edit)]

    def _list_others(self, *names: str) -> list[Entry]:
        """Return every entry that these hooks run beside, except this client's with these names."""
        own = [each for name, each in self.entries.items() if name not in names]
        return [*own, *self.neighbours.values()]

    def _choose_name(self, wishes: Wishes) -> str:
        entries = self.entries
        if wishes.name in self.servers and wishes.name not in (SERVER, *entries):
            raise InputError(
                f"{self.client.title} has another server named {wishes.name}. Choose another --name."
            )
        if wishes.name or (SERVER in entries and not wishes.store_flags):
            return wishes.name or SERVER
        store = find_store(wishes.store_flags)
        if serving := [name for name, entry in entries.items() if entry.store == store]:
            return SERVER if SERVER in serving else serving[0]
        if entries and not wishes.store_flags:
            return next(iter(entries))
        usual = entries.get(SERVER)
        if not usual or (not usual.launcher and usual.store and usual.store.user == store.user):
            return SERVER
        name = name_after(store.user)
        while name in self.servers:
            name += "2"
        return name

    def _explain(self, name: str, entry: Entry, wishes: Wishes) -> list[str]:
        notes, old, title = [], self.entries.get(name), self.client.title
        if old and old.store != entry.store:
            notes.append(
                f"The server {name} was for {old.describe_store()}. To have both stores, give each a --name."
            )
        elif not old and SERVER in self.entries and not wishes.name:
            usual = self.entries[SERVER].describe_store()
            notes.append(f"The server {SERVER} stays, for {usual}. This one is {name}.")
        elif not wishes.store_flags and entry.store not in (None, find_store()):
            notes.append(f"The server {name} keeps its store, for {entry.store}.")
        if entry.launcher:
            notes.append(f"The server {name} keeps its own launcher, {entry.command[0]}.")
        for (folder, other), each in self.projects.items():
            notes.append(f"The folder {folder} keeps its own server {other}, for {each.describe_store()}.")
        if wishes.hooks and not self.client.hooks:
            notes.append(f"{title} has no hooks. Its model can still call the briefing tool.")
        if self.has_plugin():
            notes.append(f"{title} also has memseal's plugin. Remove it: claude plugin uninstall memseal")
        return notes

    def _explain_hooks(self, old: list[Handler], hook: list[str] | None, wishes: Wishes) -> list[str]:
        notes, hooks = [], self.client.hooks
        for handler in old:
            if hooks and handler.custom:
                step = "That event gets no second hook" if hook else "To stop it, take memseal out of it"
                if handler.is_obsolete:
                    step = "`briefing --hook` no longer exists, so take memseal out of it"
                notes.append(
                    f"A hook in {hooks.file} is your own line, and stays: `{handler.custom}`. {step}."
                )
            elif hook:
                kept = ("--hook", "--capture", *(STORE_FLAGS if handler.store == find_store(hook) else ()))
                flags = group_flags(handler.command)
                if lost := [word for flag in flags if flag not in kept for word in flags[flag]]:
                    notes.append(f"The earlier hook had `{' '.join(lost)}`, which the new one lacks.")
        if hook and wishes.hooks is False:
            notes.append("The hooks stay, since another server for this store counts on them.")
        for (title, _), entry in self.neighbours.items():
            if hook and entry.store != find_store(hook):
                notes.append(f"{title} reads the same hooks, so each client gets the hooks of both stores.")
        return list(dict.fromkeys(notes))


def suggest_setup(client: Client, *flags: str) -> str:
    """An entry keeps its own store, so the command has none of this shell's store flags."""
    return f"`{' '.join(map(quote_shell, ('memseal', 'setup', client.name, *flags)))}`"


def suggest_everywhere(client: Client, name: str, entry: Entry) -> str:
    """In its folder, a project's server takes the place of the user's with the same name."""
    if not entry.store:
        return f"To add a server for every folder, run {suggest_setup(client, '--name', name)}."
    flags = ["--name", name, *entry.store.to_flags()]
    if "--read-only" in entry.flags:
        flags.append("--read-only")
    return f"To have it in every folder, with hooks, run {suggest_setup(client, *flags, '--hook')}."


def explain_no_hooks(client: Client) -> str:
    printing = suggest_setup(client, "--hook", "--print")
    return (
        f"The settings do not tell which store the server opens. To add hooks by hand, start from {printing}."
    )


def _name_program(name: str, is_on_path: bool) -> str:
    return name if is_on_path else find_program(name)


def _read_servers(client: Client) -> dict[str, Entry]:
    servers = files.read(client.file, partial(settings.list_servers, client=client))
    return {name: Entry(members) for name, members in servers.items()}


def _is_ours(name: str, entry: Entry) -> bool:
    return name == SERVER or entry.names_memseal


def _list_hooked(entries: list[Entry]) -> set[Store | None]:
    return {entry.store for entry in entries if "--hooks" in entry.flags}


def _choose_flags(old: Entry | None, wishes: Wishes) -> list[str]:
    """New flags replace an entry's own, but its tools and its store stay unless the flags name others."""
    given = group_flags(wishes.server_flags)
    before = old.flags if old else {"--profile": ["--profile", "agent"]}
    kept = {
        flag: words
        for flag, words in before.items()
        if flag not in (*STORE_FLAGS, "--hooks") and (not given or flag in ("--profile", "--tools"))
    }
    store = wishes.store_flags or [word for flag in STORE_FLAGS for word in before.get(flag, ())]
    return [word for words in (kept | given).values() for word in words] + list(store)
