"""Permission rules that let an agent read and remember without asking. Every other tool still needs a grant."""

import re
from functools import partial
from pathlib import Path

import tomlkit

from ledger.agents.clients import jsonc, settings
from ledger.agents.clients.catalog import Client
from ledger.agents.clients.files import Edit

TOOLS = ("recall", "remember", "log_correction", "briefing", "check_antipatterns", "get_memory", "verify")
_ALLOW = ("permissions", "allow")


def plan_rules(client: Client, server: str, allowed: bool) -> list[tuple[Path, Edit]]:
    """Return the edits that add or remove a server's rules. They follow the edit of its entry."""
    if client.rules is None:
        return []
    if client.name == "gemini":
        policy = _format_policy(server) if allowed else ""
        return [(client.rules / f"{name_after(server)}.toml", lambda _: policy)]
    edit = _edit_codex if client.name == "codex" else _edit_claude
    return [(client.rules, partial(edit, client, server, allowed))]


def name_after(word: str) -> str:
    """Return a name for a server or a file. Gemini CLI misreads a server's name that has an underscore."""
    if word == "memseal":
        return word
    return "memseal-" + re.sub(r"[^A-Za-z0-9]+", "-", word.removeprefix("memseal-"))


def _format_policy(server: str) -> str:
    rule = {"mcpName": server, "toolName": list(TOOLS), "decision": "allow", "priority": 10}
    return "# Written by `memseal setup`, which also removes it.\n" + tomlkit.dumps({"rule": [rule]})


def _edit_claude(_: Client, server: str, allowed: bool, text: str) -> str:
    for rule in (f"mcp__{server}__{tool}" for tool in TOOLS):
        listed = jsonc.get_list(text, _ALLOW)
        if allowed and rule not in listed:
            text = jsonc.put(jsonc.ensure_object(text), (*_ALLOW, len(listed)), rule)
        elif not allowed and rule in listed:
            text = jsonc.prune(text, (*_ALLOW, listed.index(rule)))
    return text


def _edit_codex(client: Client, server: str, allowed: bool, text: str) -> str:
    entry = settings.list_servers(text, client).get(server)
    old = (entry or {}).get("tools", {})
    if entry is None or not isinstance(old, dict):
        return text
    ours = {tool: {"approval_mode": "approve"} for tool in TOOLS}
    new = {tool: rule for tool, rule in old.items() if rule != ours.get(tool)}
    if allowed:
        new = ours | old
    return text if new == old else settings.add_server(text, client, server, {"tools": new})
