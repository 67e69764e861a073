"""What memseal has in one client's settings, and the edits that add to it or remove it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from ledger.clients import files, jsonc, settings
from ledger.clients.catalog import NAMES, Client, find_client
from ledger.clients.commands import STORE_FLAGS, Store, find_store, find_word, group_flags, read_value
from ledger.clients.files import Edit
from ledger.clients.hook_settings import Handler, list_handlers, set_hooks
from ledger.clients.probe import find_program
from ledger.clients.rules import name_after, plan_rules
from ledger.errors import InputError

SERVER = "memseal"

Edits = list[tuple[Path, Edit]]


class Entry(NamedTuple):
    """A server's entry in a client's settings."""

    members: dict[str, Any]

    @property
    def command(self) -> list[str]:
        parts = (self.members.get(name, []) for name in ("command", "args"))
        return [str(word) for part in parts for word in (part if isinstance(part, list) else [part])]

    @property
    def variables(self) -> dict[str, str]:
        found = self.members.get("env") or self.members.get("environment")
        return {name: str(value) for name, value in found.items()} if isinstance(found, dict) else {}

    @property
    def flags(self) -> dict[str, list[str]]:
        return group_flags(find_word(self.command, "memseal-mcp"))

    @property
    def is_local(self) -> bool:
        return settings.is_local(self.members)

    @property
    def store(self) -> Store:
        return find_store(self.command, self.variables)


@dataclass(frozen=True)
class Wishes:
    """What the user asked for. `None` keeps what is there."""

    name: str | None = None
    store_flags: Sequence[str] = ()
    server_flags: Sequence[str] = ()
    hooks: bool | None = None
    capture: bool | None = None
    allow: bool | None = None


class Plan(NamedTuple):
    name: str
    entry: Entry
    hook: list[str] | None
    edits: Edits
    notes: list[str]


@dataclass(frozen=True)
class Installation:
    client: Client
    servers: dict[str, Entry]
    """Every server that the client has, memseal's or not."""
    handlers: list[Handler]

    @classmethod
    def read(cls, client: Client) -> "Installation":
        servers, hooks = files.read(client.file, partial(settings.list_servers, client=client)), client.hooks
        handlers = files.read(hooks.file, partial(list_handlers, hooks=hooks)) if hooks else []
        return cls(client, {name: Entry(members) for name, members in servers.items()}, handlers)

    @property
    def entries(self) -> dict[str, Entry]:
        """memseal's own servers, that the client starts."""
        return {
            name: entry
            for name, entry in self.servers.items()
            if entry.is_local and (name == SERVER or find_word(entry.command, "memseal-mcp"))
        }

    def find_handlers(self, name: str) -> list[Handler]:
        """Return an entry's hooks: all but those for a store that only another entry serves."""
        others = {entry.store for other, entry in self.entries.items() if other != name}
        others -= {self.entries[name].store} if name in self.entries else set()
        return [handler for handler in self.handlers if find_store(handler.command) not in others]

    def has_plugin(self) -> bool:
        """Tell whether Claude Code also has memseal as a plugin."""
        if self.client.name != "claude-code" or not self.client.rules:
            return False
        plugins = files.read(self.client.rules, lambda text: jsonc.get(text, ("enabledPlugins",)))
        return isinstance(plugins, dict) and any(on and n.startswith("memseal@") for n, on in plugins.items())

    def plan_install(self, wishes: Wishes) -> Plan:
        client, name = self.client, self._choose_name(wishes)
        old, handlers = self.entries.get(name), self.find_handlers(name)
        has_hooks = bool(client.hooks) and bool(handlers if wishes.hooks is None else wishes.hooks)
        command = [find_program("memseal-mcp"), *_choose_flags(old, wishes), *["--hooks"] * has_hooks]
        members = {key: value for key, value in client.members.items() if not old or key not in old.members}
        if read_value(group_flags(command), "--profile") != "agent":
            members.pop("alwaysLoad", None)  # the full profile's tools would take too much of every request
        members = client.entry(command) | members
        entry, hook = Entry((old.members if old else {}) | members), None

        edits: Edits = [(client.file, partial(settings.add_server, client=client, name=name, entry=members))]
        if wishes.allow is not None or old is None:
            edits += plan_rules(client, name, wishes.allow is not False)
        if client.hooks and has_hooks:
            captures = any("--capture" in each.command for each in handlers)
            captures = captures if wishes.capture is None else wishes.capture
            hook = [find_program("memseal-hook"), client.hooks.dialect, *["--capture"] * captures]
            hook += entry.store.to_flags()
            if captures and "--read-only" in entry.flags:
                raise InputError(
                    "A read-only server excludes capture. Drop --read-only, or add --no-capture."
                )
        edits += self._plan_hooks(handlers, hook)
        return Plan(name, entry, hook, edits, self._explain(name, entry, wishes))

    def plan_remove(self, name: str | None, store: Store | None) -> Edits:
        """Remove the entry with this name, or those for this store, or else all, with their rules and hooks."""
        names = [each for each, entry in self.entries.items() if store is None or entry.store == store]
        names = [each for each in names if name in (None, each)]
        if store is None and name in (None, SERVER):
            names.append(SERVER)  # it may be an HTTP entry, or be gone and have left its rules
        edits: Edits = []
        for each in names:
            edits += [(self.client.file, partial(settings.remove_server, client=self.client, name=each))]
            edits += plan_rules(self.client, each, False)
        left = [entry for each, entry in self.entries.items() if each not in names] + self._find_neighbours()
        used = {entry.store for entry in left if "--hooks" in entry.flags}
        chosen = (
            [handler for each in names for handler in self.find_handlers(each)] if name or store else None
        )
        handlers = self.handlers if chosen is None else chosen
        return edits + self._plan_hooks([h for h in handlers if find_store(h.command) not in used], None)

    def _plan_hooks(self, old: list[Handler], command: list[str] | None) -> Edits:
        if not self.client.hooks or not (old or command):
            return []
        replaces = [handler.command for handler in old].__contains__
        edit = partial(set_hooks, hooks=self.client.hooks, replaces=replaces, command=command)
        return [(self.client.hooks.file, edit)]

    def _find_neighbours(self) -> list[Entry]:
        """Return the entries of other clients that read the same hooks."""
        others = [client for client in map(find_client, NAMES) if client != self.client]
        sharing = [client for client in others if client.hooks and client.hooks == self.client.hooks]
        return [entry for client in sharing for entry in Installation.read(client).entries.values()]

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
        if SERVER not in entries or entries[SERVER].store.user == store.user:
            return SERVER
        name = name_after(store.user)
        while name in self.servers:
            name += "2"
        return name

    def _explain(self, name: str, entry: Entry, wishes: Wishes) -> list[str]:
        notes, old, title = [], self.entries.get(name), self.client.title
        if old and old.store != entry.store:
            notes.append(f"The server {name} was for {old.store}. To have both stores, give each a --name.")
        elif not old and SERVER in self.entries and not wishes.name:
            notes.append(f"The server {SERVER} stays, for {self.entries[SERVER].store}. This one is {name}.")
        elif not wishes.store_flags and entry.store != find_store():
            notes.append(f"The server {name} keeps its store, for {entry.store}.")
        if wishes.hooks and not self.client.hooks:
            notes.append(f"{title} has no hooks. Its model can still call the briefing tool.")
        if self.has_plugin():
            notes.append(f"{title} also has memseal's plugin. Remove it: claude plugin uninstall memseal")
        return notes


def _choose_flags(old: Entry | None, wishes: Wishes) -> list[str]:
    """New flags replace an entry's own, but its tools and its store stay unless the flags name others."""
    given, before = (
        group_flags(wishes.server_flags),
        old.flags if old else {"--profile": ["--profile", "agent"]},
    )
    kept = {
        flag: words
        for flag, words in before.items()
        if flag not in (*STORE_FLAGS, "--hooks") and (not given or flag in ("--profile", "--tools"))
    }
    store = wishes.store_flags or [word for flag in STORE_FLAGS for word in before.get(flag, ())]
    return [word for words in (kept | given).values() for word in words] + list(store)
