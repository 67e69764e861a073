"""Edits to the servers in a client's settings, as functions from old text to new text. No I/O."""

import re
import tomllib
from collections.abc import Mapping
from itertools import takewhile
from typing import Any

import tomlkit

from ledger.agents.clients import jsonc
from ledger.agents.clients.catalog import Client


def list_servers(text: str, client: Client) -> dict[str, dict[str, Any]]:
    if client.file.suffix == ".toml":
        sections = [tomllib.loads(text).get(client.section)]
    else:
        sections = [jsonc.get(text, path) for path in _find_sections(text, client)]
    found = (item for section in sections if isinstance(section, dict) for item in section.items())
    return {name: entry for name, entry in found if isinstance(entry, dict)}


def list_project_servers(text: str, client: Client) -> dict[tuple[str, str], dict[str, Any]]:
    """Return, by folder and name, the servers that Claude Code has for one folder, as `claude mcp add` writes them."""
    projects = jsonc.get(text, ("projects",)) if client.name == "claude-code" else None
    return {
        (folder, name): entry
        for folder, project in (projects.items() if isinstance(projects, dict) else ())
        if isinstance(project, dict) and isinstance(servers := project.get(client.section), dict)
        for name, entry in servers.items()
        if isinstance(entry, dict)
    }


def add_server(text: str, client: Client, name: str, entry: Mapping[str, Any]) -> str:
    """Add or update an entry, keeping what the user added to it, such as `env` or a timeout."""
    if client.file.suffix == ".toml":
        return edit_toml(text, client.section, name, entry)
    text = jsonc.ensure_object(text)
    paths = [(*section, name) for section in _find_sections(text, client)]
    path = next((path for path in paths if jsonc.get(text, path) is not None), paths[0])
    if not is_local(jsonc.get(text, path)):
        return jsonc.put(text, path, entry)
    for member, value in entry.items():
        text = jsonc.put(text, (*path, member), value)
    return text


def remove_server(text: str, client: Client, name: str) -> str:
    if client.file.suffix == ".toml":
        return edit_toml(text, client.section, name, None)
    if jsonc.is_blank(text):
        return text
    for section in _find_sections(text, client):
        text = jsonc.prune(text, (*section, name))
    return text


def edit_toml(text: str, section: str, name: str, entry: Mapping[str, Any] | None) -> str:
    """Set a server's table in a TOML file, or remove it. Raises ValueError if that would corrupt the file."""
    servers = tomllib.loads(text).get(section, {})
    if not isinstance(servers, dict):
        raise ValueError(f"{section} is not a table")
    newline = "\r\n" if "\r\n" in text else "\n"
    document = tomlkit.parse(text)
    tables: Any = document.get(section)
    if entry and is_local(servers.get(name)):
        tables[name].update({key: new for key, new in entry.items() if servers[name].get(key) != new})
        text = re.sub(r"\r?\n", newline, document.as_string())  # tomlkit ends the lines that it adds with LF
        entry = None
    elif name in servers:
        # tomlkit counts the comments above the next table as part of this one, so they are put back.
        own = getattr(tables[name], "as_string", str)()  # a table that lies in several places has none
        trailer = re.findall(r"(?:\r?\n[ \t]*(?:#.*?)?)*\Z", "\n" + own)[0]
        del tables[name]
        rest = document.as_string()
        lines = zip(text.splitlines(True), rest.splitlines(True), strict=False)
        at = sum(len(old) for old, _ in takewhile(lambda pair: pair[0] == pair[1], lines))
        text = re.sub(r"(?<=\n)\r?\n\Z", "", rest[:at]) + trailer.partition("\n")[2] + rest[at:]
    if entry:
        if text:
            text += newline if text.endswith("\n") else newline * 2
        text += tomlkit.dumps({section: {name: entry}}).replace("\n", newline)
    tomllib.loads(text)
    return text


def is_local(entry: Any) -> bool:
    return isinstance(entry, dict) and not entry.keys() & {"url", "httpUrl"}


def _find_sections(text: str, client: Client) -> list[jsonc.Path]:
    """Return the paths that may hold servers. A new entry goes under the first."""
    # OpenCode 2 keeps servers one level down, and still reads the layout of OpenCode 1.
    nested = jsonc.get(text, (client.section, "servers")) if client.name == "opencode" else None
    if not isinstance(nested, dict) or isinstance(nested.get("type"), str):
        return [(client.section,)]
    return [(client.section, "servers"), (client.section,)]
