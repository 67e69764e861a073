"""The changes to a client's settings, from old text to new text. Nothing here touches a file."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from ledger.clients import jsonc, toml
from ledger.clients.catalog import Client, Hooks

SERVER = "memseal"
_OUR_HOOK = re.compile(r"""(^|[/\\'"\s])memseal(\.exe)?['"]? '?briefing\b""", re.IGNORECASE)


def add_server(text: str, client: Client, command: Sequence[str]) -> str:
    """What the person added to an earlier entry, such as `env` or a timeout, stays."""
    entry = client.entry(command)
    if client.file.suffix == ".toml":
        old = toml.get(text, client.section, SERVER)
        return toml.put(text, client.section, SERVER, {**old, **entry} if _is_local(old) else entry)
    text = _started(text)
    place = _places(text, client)[0]
    if not _is_local(jsonc.get(text, place)):
        return jsonc.put(text, place, entry)
    for name, value in entry.items():
        text = jsonc.put(text, (*place, name), value)
    return text


def remove_server(text: str, client: Client) -> str:
    if client.file.suffix == ".toml":
        return toml.delete(text, client.section, SERVER)
    if not jsonc.is_blank(text):
        for place in _places(text, client):
            text = jsonc.delete(text, place)
    return text


def add_hook(text: str, hooks: Hooks, line: str) -> str:
    text = _started(text)
    if place := next(_our_hooks(text, hooks), None):
        return jsonc.put(text, (*place, "command"), line)
    if hooks.versioned and jsonc.get(text, ("version",)) is None:
        text = jsonc.put(text, ("version",), 1)
    handler = {"type": "command", "command": line}
    end = len(_items(jsonc.get(text, ("hooks", hooks.event))))
    return jsonc.put(text, ("hooks", hooks.event, end), {"hooks": [handler]} if hooks.grouped else handler)


def remove_hook(text: str, hooks: Hooks) -> str:
    if jsonc.is_blank(text):
        return text
    while place := next(_our_hooks(text, hooks), None):
        text = jsonc.delete(text, place)
        if hooks.grouped and not jsonc.get(text, place[:-1]):
            text = jsonc.delete(text, place[:-2])
        if not jsonc.get(text, place[:2]):
            text = jsonc.delete(text, place[:2])
    return text


def _is_local(entry: Any) -> bool:
    return isinstance(entry, dict) and "url" not in entry


def _started(text: str) -> str:
    if not jsonc.is_blank(text):
        return text
    return text + ("\n" if text and not text.endswith("\n") else "") + "{}\n"


def _places(text: str, client: Client) -> list[jsonc.Path]:
    """Where the entry may be, with the place to write it first."""
    usual = (client.section, SERVER)
    # OpenCode 2 keeps servers one level down, and still reads the layout of OpenCode 1.
    nested = jsonc.get(text, (client.section, "servers")) if client.name == "opencode" else None
    if not isinstance(nested, dict) or isinstance(nested.get("type"), str):
        return [usual]
    places: list[jsonc.Path] = [(client.section, "servers", SERVER), usual]
    return places[::-1] if jsonc.get(text, usual) is not None else places


def _items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _our_hooks(text: str, hooks: Hooks) -> Iterator[jsonc.Path]:
    for position, item in enumerate(_items(jsonc.get(text, ("hooks", hooks.event)))):
        if not hooks.grouped and _is_ours(item):
            yield "hooks", hooks.event, position
        if hooks.grouped and isinstance(item, dict):
            for inner, handler in enumerate(_items(item.get("hooks"))):
                if _is_ours(handler):
                    yield "hooks", hooks.event, position, "hooks", inner


def _is_ours(handler: Any) -> bool:
    line = str(handler.get("command")) if isinstance(handler, dict) else ""
    return "--hook" in line and _OUR_HOOK.search(line) is not None
