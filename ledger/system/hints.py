"""Render suggested commands for a terminal or an agent. Each names its store, so that it cannot act on another."""

import os
import re
import shlex
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import pairwise
from typing import Any, TypeVar, cast

from ledger.errors import Command, InputError, MemsealError, Message
from ledger.proof.text import quoted
from ledger.system.paths import StorePaths, find_paths

T = TypeVar("T")
_VARIABLES = ("MEMSEAL_", "VMCP_", "DUCKPOND_")
_WITH_VALUE = frozenset({
    "--accept-roster", "--admit", "--cert", "--expires", "--format", "--id", "--name", "--project", "--refuse",
    "--session", "--since", "--space", "--supersedes", "--tag", "--team", "--until", "-o",
})  # fmt: skip
OPTIONS = _WITH_VALUE | {
    "--all", "--clear", "--drop", "--encrypt", "--force", "--history", "--hook", "--import", "--off", "--own",
    "--remove", "--salvage", "--show-key", "--undo", "--update", "--write",
}  # fmt: skip
"""The options that messages suggest. Any other word that starts with a dash is somebody's name for something."""
# These run on the personal store whichever space they are about.
_PERSONAL = {
    "doctor", "join", "receipts", "semantic", "setup", "team", "timestamp", "token", "user", "witness",
}  # fmt: skip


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
        if not (tool := tools.get(command[0])):
            return f"ask the user to run `{command_line(command, paths)}`"
        given = [
            f"`{option.removeprefix('--')}` {quoted(value)}"
            for option, value in pairwise(command)
            if option in ("--supersedes", "--expires")
        ]
        return f"call {tool} with {' and '.join(given)}" if given else f"call {tool}"

    return render_messages(reply, lambda message: message.render(step))


def describe_error(error: MemsealError, text: str, paths: StorePaths | None) -> dict[str, Any]:
    """Return a failure as a JSON reply, with the suggested command as a list of arguments."""
    reply: dict[str, Any] = {"status": "error", "code": error.code, "error": text}
    if error.argument:
        reply["argument"] = error.argument
    if error.command:
        reply["command"] = list_words(tuple(error.command[1:]), paths)
    return reply


def name_space(name: str, message: str) -> Message:
    """Return a message about a team's store, with its commands aimed at that store."""
    start = f"In the space {quoted(name)}: "
    return Message("" if message.startswith(start) else start, aim_message(name, message))


def aim_message(space: str, message: str) -> Message:
    parts = Message(message).parts
    return Message(*(part if isinstance(part, str) else aim_at(space, part) for part in parts))


def aim_at(space: str, command: Command) -> Command:
    """Return the command that does this for a team, when it is run with the personal store's flags."""
    if command[0] in _PERSONAL or command[:2] == ("project", "on") or {"--team", "--space"} & {*command}:
        return command
    if command[0] == "invite":
        return (*command, "--team", space, "--name", "PERSON")
    return (*command, "--team" if command[0] in ("sync", "recover") else "--space", space)


def run_elsewhere(*command: str) -> str:
    """Return the verb phrase that suggests a command for another machine, where this one's paths mean nothing."""
    return f"run `{command_line(command, None)}`"


def command_line(command: Command, paths: StorePaths | None) -> str:
    return " ".join(map(quote_shell, list_words(command, paths)))


def list_words(command: Command, paths: StorePaths | None) -> list[str]:
    """Return a whole command line. An operand that starts with a dash goes last, after `--`."""
    words, operands = ["memseal"], list[str]()
    for before, word in pairwise(("", *command)):
        is_operand = word not in OPTIONS and before not in _WITH_VALUE
        if is_operand and (operands or word.startswith("-")):
            operands.append(word)
        else:
            words.append(word)
    words += store_flags(paths)
    return [*words, "--", *operands] if operands else words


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
