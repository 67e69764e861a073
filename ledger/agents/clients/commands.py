"""Reads the servers and commands in a client's settings: which program they run, with which flags, on which store."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import dropwhile
from pathlib import Path
from typing import Any, NamedTuple

from ledger.agents.clients import settings
from ledger.errors import InputError
from ledger.system.paths import StorePaths, find_paths

_ASSIGNMENT = re.compile(r"(\w+)=(.*)", re.DOTALL)
_LOCAL_LAUNCHERS = r"(uvx?|pipx|py|python[\d.]*)"
STORE_FLAGS = ("--user", "--data-dir", "--key-dir")
_SHELL_SETTINGS = ("MEMSEAL_", "VMCP_", "DUCKPOND_", "XDG_")

Flags = dict[str, list[str]]
"""Each flag, with the words that spell it and its value."""


class Store(NamedTuple):
    user: str
    data_dir: Path
    key_dir: Path

    @classmethod
    def at(cls, paths: StorePaths) -> "Store":
        return cls(paths.user, paths.data_dir, paths.key_dir)

    def to_flags(self, also: Sequence[object] = (None, None, None), *, only_asked: bool = False) -> list[str]:
        """Return the flags that `also` asks for, and any others that it takes to choose this store in a client."""
        flags = []
        for flag, own, usual, asked in zip(STORE_FLAGS, self, find_store(), also, strict=True):
            if asked or (own != usual and not only_asked):
                flags += [flag, str(own)]
        return flags

    def __str__(self) -> str:
        return f"the user {self.user} in {self.data_dir}"


def find_word(words: Sequence[str], program: str) -> list[str]:
    """Return the words from the last that names this program on, so that a launcher such as uvx is passed over."""
    names = re.compile(rf"(^|[/\\]){program}(\.exe)?$", re.IGNORECASE)
    first_flag = (at for at, word in enumerate(words) if word in STORE_FLAGS)
    starts = [at for at, word in enumerate(words[: next(first_flag, None)]) if names.search(word)]
    return list(words[starts[-1] :]) if starts else []


def group_flags(words: Sequence[str]) -> Flags:
    flags: Flags = {}
    current: list[str] = []
    for word in words:
        if word.startswith("-"):
            current = flags.setdefault(word.partition("=")[0], [])
        current.append(word)
    return flags


def read_value(flags: Flags, flag: str) -> str | None:
    return flags[flag][-1].removeprefix(f"{flag}=") if flag in flags else None


def find_store(command: Sequence[str] = (), variables: Mapping[str, str] = {}) -> Store:
    """Return the store that a command opens when a client starts it."""
    user, data_dir, key_dir = (read_value(group_flags(command), flag) for flag in STORE_FLAGS)
    with _replace_environment(make_environment(variables)):
        return Store.at(find_paths(data_dir, key_dir, user))


def make_environment(variables: Mapping[str, str]) -> dict[str, str]:
    """Return the environment of a client's server, which has its entry's variables and lacks this shell's."""
    return {name: value for name, value in os.environ.items() if not name.startswith(_SHELL_SETTINGS)} | {
        name: value for name, value in variables.items() if name.isidentifier() and "\0" not in value
    }


@contextmanager
def _replace_environment(variables: Mapping[str, str]) -> Iterator[None]:
    def switch(to: Mapping[str, str]) -> None:
        for name in os.environ.keys() - to.keys():
            del os.environ[name]
        os.environ.update({name: value for name, value in to.items() if os.environ.get(name) != value})

    before = dict(os.environ)
    try:
        switch(variables)
        yield
    finally:
        switch(before)


class Entry(NamedTuple):
    """A server in a client's settings. Its command is a list of arguments, which no shell reads."""

    members: dict[str, Any]

    @property
    def command(self) -> list[str]:
        words = []
        for part in (self.members.get("command", []), self.members.get("args", [])):
            words += part if isinstance(part, list) else [part]
        return list(map(str, words))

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
