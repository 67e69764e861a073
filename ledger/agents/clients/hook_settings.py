"""Reads and edits memseal's hooks in a client's file, from old text to new text. Other hooks stay as they are."""

import json
import re
import shlex
import sys
from collections.abc import Callable, Iterator, Sequence
from importlib.resources import files
from itertools import takewhile
from typing import Any, NamedTuple

from ledger.agents.clients import jsonc
from ledger.agents.clients.catalog import Hooks
from ledger.agents.clients.commands import Store, find_store, find_word, group_flags
from ledger.search.triggers import to_action
from ledger.system.hints import quote_powershell

_PLUGIN_COMMANDS = re.compile(r"^const COMMANDS = (.*)$", re.MULTILINE)
_POWERSHELL_WORD = re.compile("'((?:[^'‘’‚‛]|['‘’‚‛]{2})*)'")
_TOOL = re.compile(r"\w+")
_REDIRECTION = re.compile(r"\d*[<>]")
_OPTIONAL = " ; exit 0"
"""Ends a shared line, alike in sh and PowerShell. Copilot and Gemini CLI deny a tool call if its hook is not found."""


class Handler(NamedTuple):
    event: str
    command: list[str]
    """Its words, from memseal's program on."""
    path: jsonc.Path = ()
    custom: str = ""
    """The whole line, unless setup wrote it. It is then the user's, and is never edited."""

    @property
    def is_obsolete(self) -> bool:
        """Whether it is release 1's `memseal briefing --hook`, which no longer runs."""
        return not find_word(self.command[:1], "memseal-hook")

    @property
    def is_on_path(self) -> bool:
        """Whether it is a line that `setup --on-path` writes."""
        return not self.custom and self.command[0] == "memseal-hook"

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

    A custom line among those stays. If it still runs, its event gets no second handler.
    """
    handlers = list_handlers(text, hooks)
    if hooks.layout == "plugin":
        kept = [each.command for each in handlers if not replaces(each.command)]
        return _format_plugin(sorted([*kept, command] if command else kept))
    old, wanted = text, list_events(hooks, command) if command else {}
    replaced = [handler for handler in handlers if replaces(handler.command)]
    for handler in replaced:
        if handler.custom and not handler.is_obsolete:
            wanted.pop(handler.event, None)
    # Last to first, so that a removal moves none of those still to come.
    for handler in reversed([handler for handler in replaced if not handler.custom]):
        if command and handler.event in wanted and not _must_move(text, hooks, handler):
            del wanted[handler.event]
            text = _set_command(text, hooks, handler, command)
            for path, value in _list_missing(text, hooks, handler).items():
                text = jsonc.put(text, path, value)
        else:
            text = _remove_handler(text, hooks, handler.path)
    for event in wanted:
        text = _add_item(text, hooks, event, format_item(command or [], hooks, event))
    is_emptied = text != old and jsonc.load(text) in ({}, {"version": 1})
    return "" if is_emptied and hooks.file.stem == "memseal" else text


def list_outdated(text: str, hooks: Hooks, handlers: list[Handler]) -> list[str]:
    """Return the events whose handler lacks a tool or a member that setup now writes."""
    plain = [each for each in handlers if each.event in hooks.events and not each.custom]
    return sorted({each.event for each in plain if _list_missing(text, hooks, each)})


def _list_missing(text: str, hooks: Hooks, handler: Handler) -> dict[jsonc.Path, Any]:
    """Return what to set, by path. Whatever the user has added to a handler or its matcher stays."""
    missing: dict[jsonc.Path, Any] = {}
    for name, value in hooks.members.get(handler.event, {}).items():
        if jsonc.get(text, (*handler.path, name)) is None:
            missing[(*handler.path, name)] = value
    path, matcher = _find_matcher(hooks, handler), hooks.events.get(handler.event, "")
    old = str(jsonc.get(text, path) or "")
    had, needed = set(_TOOL.findall(old)), set(_TOOL.findall(matcher))
    if needed - had:
        missing[path] = f"{matcher}|{old}" if had - needed else matcher
    return missing


def _find_matcher(hooks: Hooks, handler: Handler) -> jsonc.Path:
    return (*(handler.path[:-2] if hooks.layout == "grouped" else handler.path), "matcher")


def _must_move(text: str, hooks: Hooks, handler: Handler) -> bool:
    """Tell whether it needs another matcher, and shares its own with other handlers."""
    is_shared = hooks.layout == "grouped" and len(jsonc.get_list(text, handler.path[:-1])) > 1
    return is_shared and _find_matcher(hooks, handler) in _list_missing(text, hooks, handler)


def _set_command(text: str, hooks: Hooks, handler: Handler, command: list[str]) -> str:
    if handler.command == command:
        return text
    text = jsonc.delete(text, (*handler.path, "args"))
    for member, value in format_command(command, hooks).items():
        text = jsonc.put(text, (*handler.path, member), value)
    return text


def _remove_handler(text: str, hooks: Hooks, path: jsonc.Path) -> str:
    is_alone_in_group = hooks.layout == "grouped" and len(jsonc.get_list(text, path[:-1])) == 1
    return jsonc.prune(text, path[:-2] if is_alone_in_group else path)


def _add_item(text: str, hooks: Hooks, event: str, item: dict[str, Any]) -> str:
    text = jsonc.ensure_object(text)
    if hooks.layout == "flat" and jsonc.get(text, ("version",)) is None:
        text = jsonc.put(text, ("version",), 1)
    end = len(jsonc.get_list(text, ("hooks", event)))
    return jsonc.put(text, ("hooks", event, end), item)


def list_events(hooks: Hooks, command: Sequence[str]) -> dict[str, str]:
    return {**hooks.events, **(hooks.capture_events if "--capture" in command else {})}


def format_item(command: Sequence[str], hooks: Hooks, event: str) -> dict[str, Any]:
    """Return what an event's list holds for a command."""
    handler = {"type": "command", **format_command(command, hooks), "timeout": hooks.timeout}
    handler |= hooks.members.get(event, {})
    matcher = {"matcher": tools} if (tools := hooks.events.get(event)) else {}
    return {**matcher, "hooks": [handler]} if hooks.layout == "grouped" else {**matcher, **handler}


def format_command(command: Sequence[str], hooks: Hooks, platform: str = sys.platform) -> dict[str, Any]:
    if command[0] == "memseal-hook":
        return {"command": shlex.join(command) + _OPTIONAL}
    if platform != "win32":
        return {"command": shlex.join(command)}
    if hooks.takes_args:  # its shell is Git Bash if that is installed, and otherwise PowerShell
        return {"command": command[0], "args": list(command[1:])}
    # Windows takes forward slashes, and a line that needs no quotes reads alike in cmd, PowerShell and bash.
    words = [word.replace("\\", "/") for word in command]
    if all(re.fullmatch(r"[\w./:-]+", word, re.ASCII) for word in words):
        return {"command": " ".join(words)}
    return {"command": _join_for_powershell(words)}


def _walk(text: str, hooks: Hooks) -> Iterator[tuple[jsonc.Path, Any]]:
    events = jsonc.get(text, ("hooks",))
    if not isinstance(events, dict):
        return
    for event, items in events.items():
        for position, item in enumerate(items if isinstance(items, list) else ()):
            if hooks.layout == "flat":
                yield ("hooks", event, position), item
            elif isinstance(item, dict) and isinstance(item.get("hooks"), list):
                for inner, handler in enumerate(item["hooks"]):
                    yield ("hooks", event, position, "hooks", inner), handler


def _read_handler(path: jsonc.Path, handler: dict[str, Any]) -> Handler:
    """Its command is empty if it is not memseal's."""
    event, line = str(path[1]), str(handler.get("command")).strip()
    if isinstance(handler.get("args"), list):
        line = shlex.join([line, *map(str, handler["args"])])
    words = _read_own_line(line)
    if words and _find_command(words) == words:
        return Handler(event, words, path)
    for command in to_action(line, []).commands:
        if found := _find_command(list(takewhile(_is_argument, _split_words(command)))):
            return Handler(event, found, path, line)
    return Handler(event, _find_command(words), path, line)


def _read_own_line(line: str) -> list[str]:
    """Return a line's words if it is exactly how setup, of any release, writes them. Otherwise return none."""
    if line.startswith("& "):
        words = [re.sub("(['‘’‚‛]){2}", r"\1", word) for word in _POWERSHELL_WORD.findall(line)]
        return words if _join_for_powershell(words) == line else []
    if line.startswith("memseal-hook "):
        line = line.removesuffix(_OPTIONAL)
    words = _split_words(line)
    return words if shlex.join(words) == line else []


def _join_for_powershell(words: Sequence[str]) -> str:
    return "& " + " ".join(map(quote_powershell, words))


def _split_words(command: str) -> list[str]:
    try:
        return shlex.split(command)
    except ValueError:  # a quote is not closed
        return []


def _is_argument(word: str) -> bool:
    return not _REDIRECTION.match(word)


def _find_command(words: list[str]) -> list[str]:
    """Return the words from memseal's hook on, or none."""
    old = find_word(words, "memseal")
    if old[1:2] == ["briefing"] and "--hook" in group_flags(old):
        return old
    return find_word(words, "memseal-hook")


def _format_plugin(commands: list[list[str]]) -> str:
    if not commands:
        return ""
    source = files("ledger.agents.clients").joinpath("opencode.js").read_text("utf-8")
    return _PLUGIN_COMMANDS.sub(lambda _: f"const COMMANDS = {json.dumps(commands)}", source)
