"""Reads the command lines in a client's settings: which program they run, with which flags, on which store."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from ledger.system.paths import StorePaths, find_paths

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

    def to_flags(self, also: Sequence[object] = (None, None, None)) -> list[str]:
        """Return the flags that choose this store in a client, and those that `also` asks for."""
        flags = []
        for flag, own, usual, asked in zip(STORE_FLAGS, self, find_store(), also, strict=True):
            if asked or own != usual:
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
