"""Render suggested commands for a terminal or an agent. Each names its store, so that it cannot act on another."""

import os
import re
import shlex
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, TypeVar, cast

from ledger.errors import Command, InputError, MemsealError, Message
from ledger.proof.text import quoted
from ledger.system.paths import StorePaths, find_paths

T = TypeVar("T")
_VARIABLES = ("MEMSEAL_", "VMCP_", "DUCKPOND_")


def render_messages(reply: T, render: Callable[[Message], str]) -> T:
    """Render each message in a reply. Lists of entries and rows hold no messages."""
    value: Any = reply
    if isinstance(value, Message):
        value = render(value)
    elif isinstance(value, list):
        value = [render_messages(item, render) for item in value]
    elif isinstance(value, dict):
        value = {
            k: v if type(v) is str or k in ("entries", "rows") else render_messages(v, render)
            for k, v in value.items()
        }
    return cast(T, value)


def for_terminal(reply: T, paths: StorePaths | None, labels: Mapping[str, str] = {}) -> T:
    """Render each command as a line to paste. `labels` has what the command line calls each argument."""

    def step(command: Command) -> str:
        return f"run `{command_line(command, paths)}`"

    return render_messages(reply, lambda message: message.for_person(labels).render(step))


def for_agent(reply: T, paths: StorePaths | None, tools: Mapping[str, str]) -> T:
    """Render each command as a call to the tool that does the same, or else as a request to the user."""

    def step(command: Command) -> str:
        tool = tools.get(command[0])
        return f"call {tool}" if tool else f"ask the user to run `{command_line(command, paths)}`"

    return render_messages(reply, lambda message: message.render(step))


def describe_error(error: MemsealError, text: str, paths: StorePaths | None) -> dict[str, Any]:
    """Return a failure as a JSON reply, with the suggested command as a list of arguments."""
    reply: dict[str, Any] = {"status": "error", "code": error.code, "error": text}
    if error.argument:
        reply["argument"] = error.argument
    if error.command:
        reply["command"] = [*error.command, *store_flags(paths)]
    return reply


def name_space(name: str, message: str) -> Message:
    """Return a message about a team's store, with its commands aimed at that store."""
    parts = (part if isinstance(part, str) else _aim_at(name, part) for part in Message(message).parts)
    return Message(f"In the space {quoted(name)}: ", *parts)


def _aim_at(space: str, command: Command) -> Command:
    """The commands that deal with members run on the personal store, and name the team in their own way."""
    if command[0] in ("team", "join") or "--team" in command:
        return command
    return (*command, "--team" if command[0] in ("sync", "invite") else "--space", space)


def command_line(command: Command, paths: StorePaths | None) -> str:
    return " ".join(map(quote_shell, ("memseal", *command, *store_flags(paths))))


def store_flags(paths: StorePaths | None) -> list[str]:
    """Return the flags that select this store, even where a variable does, since another shell may lack it."""
    if paths is None:
        return []
    default, flags = None, []
    with suppress(InputError):
        default = find_paths()
    variables = [name for name, value in os.environ.items() if name.startswith(_VARIABLES) and value.strip()]
    for name in ("user", "data_dir", "key_dir"):
        value = getattr(paths, name)
        if value != getattr(default, name, None) or any(each.endswith(name.upper()) for each in variables):
            flags += [f"--{name.replace('_', '-')}", str(value)]
    return flags


def quote_shell(word: str, platform: str = sys.platform) -> str:
    if platform != "win32":
        return shlex.quote(word)
    if re.fullmatch(r"[\w.:+\\/-]+", word):
        return word
    # cmd and PowerShell read double quotes alike, except for these characters.
    return quote_powershell(word) if re.search(r'[$`%!"“”„]|\\$', word) else f'"{word}"'


def quote_powershell(word: str) -> str:
    return "'" + re.sub("['‘’‚‛]", r"\g<0>\g<0>", word) + "'"
