"""Edits to a client's settings, as functions from old text to new text. No I/O."""

import re
import tomllib
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import Any

import tomlkit

from ledger.clients import jsonc
from ledger.clients.catalog import Client, Hooks

SERVER = "memseal"
_OUR_HOOK = re.compile(r"""(^|[/\\'"\s])memseal(\.exe)?['"]? '?briefing\b""", re.IGNORECASE)


def add_server(text: str, client: Client, command: Sequence[str]) -> str:
    """Add or update memseal's entry, keeping what the user added to it, such as `env` or a timeout."""
    entry = client.entry(command)
    if client.file.suffix == ".toml":
        return edit_toml(text, client.section, entry)
    text = _ensure_object(text)
    path = _find_entry_paths(text, client)[0]
    if not _is_local(jsonc.get(text, path)):
        return jsonc.put(text, path, entry)
    for name, value in entry.items():
        text = jsonc.put(text, (*path, name), value)
    return text


def remove_server(text: str, client: Client) -> str:
    if client.file.suffix == ".toml":
        return edit_toml(text, client.section, None)
    if not jsonc.is_blank(text):
        for path in _find_entry_paths(text, client):
            text = jsonc.delete(text, path)
    return text


def edit_toml(text: str, section: str, entry: dict[str, Any] | None) -> str:
    """Set memseal's table in a TOML file, or remove it. Raises ValueError if that would corrupt the file."""
    servers = tomllib.loads(text).get(section, {})
    if not isinstance(servers, dict):
        raise ValueError(f"{section} is not a table")
    newline, document = "\r\n" if "\r\n" in text else "\n", tomlkit.parse(text)
    tables: Any = document.get(section)
    if entry and _is_local(servers.get(SERVER)):
        tables[SERVER].update({key: new for key, new in entry.items() if servers[SERVER].get(key) != new})
        text = re.sub(r"\r?\n", newline, document.as_string())  # tomlkit ends the lines that it adds with LF
        entry = None
    elif SERVER in servers:
        # tomlkit counts the comments above the next table as part of this one, so they are put back.
        trailer = re.findall(r"(?:\r?\n[ \t]*(?:#.*?)?)*\Z", "\n" + tables[SERVER].as_string())[0]
        del tables[SERVER]
        rest = document.as_string()
        lines = zip(text.splitlines(True), rest.splitlines(True), strict=False)
        at = sum(len(old) for old, _ in takewhile(lambda pair: pair[0] == pair[1], lines))
        text = re.sub(r"(?<=\n)\r?\n\Z", "", rest[:at]) + trailer.partition("\n")[2] + rest[at:]
    if entry:
        gap = "" if not text else newline if text.endswith("\n") else newline * 2
        text += gap + tomlkit.dumps({section: {SERVER: entry}}).replace("\n", newline)
    tomllib.loads(text)
    return text


def add_hook(text: str, hooks: Hooks, line: str) -> str:
    text = _ensure_object(text)
    if path := next(_find_hooks(text, hooks), None):
        return jsonc.put(text, (*path, "command"), line)
    if hooks.versioned and jsonc.get(text, ("version",)) is None:
        text = jsonc.put(text, ("version",), 1)
    handler = {"type": "command", "command": line}
    end = len(_as_list(jsonc.get(text, ("hooks", hooks.event))))
    return jsonc.put(text, ("hooks", hooks.event, end), {"hooks": [handler]} if hooks.grouped else handler)


def remove_hook(text: str, hooks: Hooks) -> str:
    if jsonc.is_blank(text):
        return text
    while path := next(_find_hooks(text, hooks), None):
        text = jsonc.delete(text, path)
        if hooks.grouped and not jsonc.get(text, path[:-1]):
            text = jsonc.delete(text, path[:-2])
        if not jsonc.get(text, path[:2]):
            text = jsonc.delete(text, path[:2])
    return text


def _is_local(entry: Any) -> bool:
    return isinstance(entry, dict) and "url" not in entry


def _ensure_object(text: str) -> str:
    if not jsonc.is_blank(text):
        return text
    return text + ("\n" if text and not text.endswith("\n") else "") + "{}\n"


def _find_entry_paths(text: str, client: Client) -> list[jsonc.Path]:
    """Return the paths that the entry may have. The first is the one to write."""
    usual = (client.section, SERVER)
    # OpenCode 2 keeps servers one level down, and still reads the layout of OpenCode 1.
    nested = jsonc.get(text, (client.section, "servers")) if client.name == "opencode" else None
    if not isinstance(nested, dict) or isinstance(nested.get("type"), str):
        return [usual]
    paths: list[jsonc.Path] = [(client.section, "servers", SERVER), usual]
    return paths[::-1] if jsonc.get(text, usual) is not None else paths


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _find_hooks(text: str, hooks: Hooks) -> Iterator[jsonc.Path]:
    for position, item in enumerate(_as_list(jsonc.get(text, ("hooks", hooks.event)))):
        if not hooks.grouped and _is_ours(item):
            yield "hooks", hooks.event, position
        if hooks.grouped and isinstance(item, dict):
            for inner, handler in enumerate(_as_list(item.get("hooks"))):
                if _is_ours(handler):
                    yield "hooks", hooks.event, position, "hooks", inner


def _is_ours(handler: Any) -> bool:
    line = str(handler.get("command")) if isinstance(handler, dict) else ""
    return "--hook" in line and _OUR_HOOK.search(line) is not None
