"""A server's entry in a client's settings: how it starts memseal, with which flags, and on which store."""

import os
import re
from itertools import dropwhile
from typing import Any, NamedTuple

from ledger.clients import settings
from ledger.clients.commands import Flags, Store, find_store, find_word, group_flags, read_value
from ledger.errors import InputError

_ASSIGNMENT = re.compile(r"(\w+)=(.*)", re.DOTALL)
_LOCAL_LAUNCHERS = r"(uvx?|pipx|py|python[\d.]*)"


class Entry(NamedTuple):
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
    def is_local(self) -> bool:
        return settings.is_local(self.members)

    @property
    def names_memseal(self) -> bool:
        return bool(re.search(r"(?i)(^|[\s/\\])memseal-mcp(\.exe)?(\s|$)", " ".join(self.command)))

    @property
    def launcher(self) -> list[str]:
        """The words before the server's flags, or none if they are just `memseal-mcp`, as setup writes it."""
        command = self.command
        server = find_word(command, "memseal-mcp") or find_word(command, "mcp_server")
        words = command[: len(command) - len(server[1:])]
        return [] if len(words) == 1 and server else words

    @property
    def flags(self) -> Flags:
        return group_flags(self.command[len(self.launcher) or 1 :])

    @property
    def is_opaque(self) -> bool:
        """Whether its launcher, such as docker or a script, may give the server other files, flags or variables."""
        words = self.launcher
        if find_word(words[:1], "env"):
            words = list(dropwhile(_ASSIGNMENT.match, words[1:]))
        is_known = find_word(words[-1:], "(memseal-mcp|mcp_server)") and (
            len(words) == 1 or find_word(words[:1], _LOCAL_LAUNCHERS)
        )
        return bool(self.launcher) and (not is_known or "--env-file" in group_flags(words))

    @property
    def store(self) -> Store | None:
        """None if the settings do not tell, as with a folder that depends on where the client runs."""
        if self.is_opaque or not self.is_local or "envFile" in self.members:
            return None
        assigned = filter(None, map(_ASSIGNMENT.match, self.launcher))
        variables = self.variables | {found[1]: found[2] for found in assigned}
        for flag, suffix in (("--data-dir", "DATA_DIR"), ("--key-dir", "KEY_DIR")):
            named = (value for name, value in variables.items() if name.endswith(suffix))
            folder = read_value(self.flags, flag) or next(named, "")
            if folder and not (os.path.isabs(folder) or folder[0] in "~$%"):
                return None
        try:
            return find_store([word for words in self.flags.values() for word in words], variables)
        except InputError:
            return None

    def describe_store(self) -> str:
        return str(self.store or "a store that the settings do not name")
