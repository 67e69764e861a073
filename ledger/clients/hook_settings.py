"""Reads and edits memseal's hooks in a client's file, from old text to new text. Other hooks stay as they are."""

import json
import re
import shlex
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from importlib.resources import files
from itertools import groupby, pairwise
from typing import Any, NamedTuple

from ledger.clients import jsonc
from ledger.clients.catalog import Hooks
from ledger.clients.commands import Store, find_store, find_word
from ledger.system.hints import quote_powershell

_PLUGIN_COMMANDS = re.compile(r"^const COMMANDS = (.*)$", re.MULTILINE)
_QUOTED = re.compile(r"""'[^']*'|"(?:(?!\$\()[^"`])*"|\\.""")
_OPERATOR = re.compile(r"[;&|<>()]+$|#")


class Handler(NamedTuple):
    event: str
    command: list[str]
    """Its words, from memseal's program on."""
    path: jsonc.Path = ()
    custom: str = ""
    """The whole line, if it holds more than that command. It is then the user's, and is never edited."""

    @property
    def store(self) -> Store:
        return find_store(self.command)


def list_handlers(text: str, hooks: Hooks) -> list[Handler]:
    """Return the handlers that run `memseal-hook`, or release 1's `memseal briefing --hook`."""
    if hooks.layout == "plugin":
        listed = jsonc.get_list(found[1], ()) if (found := _PLUGIN_COMMANDS.search(text)) else []
        return [Handler("", list(map(str, words))) for words in listed if words and isinstance(words, list)]
    handlers = (_read_handler(path, each) for path, each in _walk(text, hooks) if isinstance(each, dict))
    return [handler for handler in handlers if handler.command]


def set_hooks(
    text: str, hooks: Hooks, replaces: Callable[[list[str]], bool], command: list[str] | None
) -> str:
    """Make `command` the handler of every event that it needs, in place of those that `replaces` chooses.

    A custom line among those stays, and its event gets no second handler.
    """
    if hooks.layout == "plugin":
        kept = [each.command for each in list_handlers(text, hooks) if not replaces(each.command)]
        return _format_plugin(sorted([*kept, command] if command else kept))
    old, wanted = text, list_events(hooks, command) if command else {}
    handlers = list_handlers(text, hooks)
    for handler in handlers:
        if handler.custom and replaces(handler.command):
            wanted.pop(handler.event, None)
    # Last to first, so that a removal moves none of those still to come.
    for event, words, path, _ in reversed([handler for handler in handlers if not handler.custom]):
        if replaces(words) and command and wanted.pop(event, None) is not None:
            text = jsonc.delete(text, (*path, "args")) if words != command else text
            for member, value in format_command(command, hooks).items() if words != command else ():
                text = jsonc.put(text, (*path, member), value)
        elif replaces(words):
            is_alone = hooks.layout == "grouped" and len(jsonc.get_list(text, path[:-1])) == 1
            text = jsonc.prune(text, path[:-2] if is_alone else path)
    for event, tools in wanted.items():
        text = jsonc.ensure_object(text)
        if hooks.layout == "flat" and jsonc.get(text, ("version",)) is None:
            text = jsonc.put(text, ("version",), 1)
        end = len(jsonc.get_list(text, ("hooks", event)))
        text = jsonc.put(text, ("hooks", event, end), format_item(command or [], hooks, tools))
    return (
        ""
        if text != old and hooks.file.stem == "memseal" and jsonc.load(text) in ({}, {"version": 1})
        else text
    )


def list_events(hooks: Hooks, command: Sequence[str]) -> dict[str, str]:
    return {**hooks.events, **(hooks.capture_events if "--capture" in command else {})}


def format_item(command: Sequence[str], hooks: Hooks, tools: str) -> dict[str, Any]:
    """Return what an event's list holds for a command."""
    handler = {"type": "command", **format_command(command, hooks), "timeout": hooks.timeout}
    return ({"matcher": tools} if tools else {}) | (
        {"hooks": [handler]} if hooks.layout == "grouped" else handler
    )


def format_command(command: Sequence[str], hooks: Hooks, platform: str = sys.platform) -> dict[str, Any]:
    if platform != "win32":
        return {"command": shlex.join(command)}
    if hooks.takes_args:  # its shell is Git Bash if that is installed, and otherwise PowerShell
        return {"command": command[0], "args": list(command[1:])}
    # Windows takes forward slashes, and a line that needs no quotes reads alike in cmd, PowerShell and bash.
    words = [word.replace("\\", "/") for word in command]
    if all(re.fullmatch(r"[\w./:-]+", word, re.ASCII) for word in words):
        return {"command": " ".join(words)}
    return {"command": "& " + " ".join(map(quote_powershell, words))}


def _walk(text: str, hooks: Hooks) -> Iterator[tuple[jsonc.Path, Any]]:
    events = jsonc.get(text, ("hooks",))
    for event, items in events.items() if isinstance(events, dict) else ():
        for position, item in enumerate(items if isinstance(items, list) else ()):
            if hooks.layout == "flat":
                yield ("hooks", event, position), item
            elif isinstance(item, dict) and isinstance(item.get("hooks"), list):
                for inner, handler in enumerate(item["hooks"]):
                    yield ("hooks", event, position, "hooks", inner), handler


def _read_handler(path: jsonc.Path, handler: dict[str, Any]) -> Handler:
    """Its command is empty if it is not memseal's."""
    line, is_compound = str(handler.get("command")).strip(), False
    if isinstance(handler.get("args"), list):
        words = [line, *map(str, handler["args"])]
        line = shlex.join(words)
    elif re.fullmatch(r"&( '(?:[^']|'')*')+", line):
        words = [word.replace("''", "'") for word in re.findall(r"'((?:[^']|'')*)'", line)]
    else:
        words, is_compound = _split_line(line), bool(re.search(r"[;&|<>()`\n]|\s#", _QUOTED.sub("", line)))
    command = _find_command(words)
    return Handler(str(path[1]), command, path, line if is_compound or command != words else "")


def _split_line(line: str) -> list[str]:
    """Return a shell line's words and operators, or nothing if a quote is unclosed."""
    line = re.sub(rf"({_QUOTED.pattern})|\n| \d(?=>)", lambda found: found[1] or " ; ", line)
    lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    with suppress(ValueError):
        return list(lexer)
    return []


def _find_command(words: list[str]) -> list[str]:
    """Return memseal's command among a line's, or in the script of `sh -c`."""
    for _, group in groupby(words, lambda word: bool(_OPERATOR.match(word))):
        part = list(group)
        for flag, script in pairwise(part):
            if flag in ("-c", "-lc") and (inner := _find_command(_split_line(script))):
                return inner
        old = find_word(part, "memseal")
        if old[1:2] == ["briefing"] and any(word.startswith("--hook") for word in old):
            return old
        if new := find_word(part, "memseal-hook"):
            return new
    return []


def _format_plugin(commands: list[list[str]]) -> str:
    source = files("ledger.clients").joinpath("opencode.js").read_text("utf-8")
    return (
        _PLUGIN_COMMANDS.sub(lambda _: f"const COMMANDS = {json.dumps(commands)}", source) if commands else ""
    )
