"""The agent profile: few tools, described for the model that must choose among them, and short replies."""

from dataclasses import replace
from typing import Any

from ledger.system.git import Workplace
from mcp_server.tools import CUES_ADVICE, Tool

Reply = dict[str, Any]

# Each listed tool's description, and the arguments that are listed. The others are still accepted.
_LISTED: dict[str, tuple[str, dict[str, str]]] = {
    "recall": (
        "Search what earlier sessions learned: how-tos, decisions, fixes, "
        "preferences. Call it before a task, on a new error, and before asking the user. "
        "No entries means nothing relevant is stored.",
        {
            "query": "A question, keywords or an error",
            "limit": "Default 5",
            "minScore": "0 to 1. Default 0.02",
            "since": "ISO date",
            "asOf": "Past time",
            "project": 'Another project, or "*" for all',
        },
    ),
    "remember": (
        "Save what a later session would have to find out again: a fact, a decision and its reason, a fix, a "
        "preference. One self-contained statement a call. Skip what the code or git already shows, and secrets. "
        "If the reply has `similar`, follow its note.",
        {
            "content": "",
            "cues": CUES_ADVICE,
            "tags": "One to three topics",
            "type": "An antipattern is something never to do",
            "project": 'Default: this one. "" means everywhere',
            "supersedes": "id of a memory to replace",
            "when": 'Globs of commands or paths to show it before, like "git push*". An antipattern stops them once',
            "expires": "If temporary: a date, or 7d",
            "private": "Keep it from the team",
        },
    ),
    "log_correction": (
        "Call when the user corrects you, or you were wrong.",
        {
            "mistake": "",
            "correction": "",
            "cues": "As for remember",
            "memoryId": "id of a wrong memory to replace",
            "expires": "",
            "private": "",
        },
    ),
    "briefing": (
        "Rules, preferences and recent decisions. Call it once, as a session starts.",
        {"asOf": ""},
    ),
    "check_antipatterns": (
        "Before a risky step, list known mistakes that apply.",
        {"task": ""},
    ),
    "get_memory": ("Read a truncated memory whole.", {"id": "", "offset": ""}),
    "relate": (
        "`supersedes` replaces one memory by another.",
        {"from": "The newer id", "to": "The older id", "relation": ""},
    ),
    "deprecate": (
        "Mark a memory as wrong, if nothing replaces it.",
        {"id": ""},
    ),
    "verify": ("Prove that one memory is unaltered, when the user asks.", {"id": ""}),
}
_DONE_BY_HOOKS = {"briefing", "check_antipatterns"}

DEFAULTS: dict[str, Reply] = {
    "recall": {"limit": 5, "min_score": 0.02, "passage_chars": 450},
    "remember": {"similar": True},
}
"""Keywords for the `Ledger`'s methods, unless the call gives them."""

_SHORTENED = {
    "recall", "get_memory", "briefing", "check_antipatterns",
    "remember", "log_correction", "create_antipattern", "deprecate",
}  # fmt: skip
_UNTELLING = {
    "query", "count", "totalEntries", "length", "accessCount", "reinforcementCount",
    "contentHash", "prevHash", "entryHash", "leafHash", "index", "log",
    "createdAt", "client", "session", "machine", "source", "history", "details",
}  # fmt: skip


def list_names(*, has_hooks: bool) -> set[str]:
    """Return the tools that are listed unless `--tools` chooses them. Every other tool still answers."""
    return _LISTED.keys() - _DONE_BY_HOOKS if has_hooks else set(_LISTED)


def describe(tool: Tool) -> Tool:
    if tool.name not in _LISTED:
        return tool
    description, listed = _LISTED[tool.name]
    arguments = (
        replace(a, description=listed.get(a.name, ""), listed=a.name in listed) for a in tool.arguments
    )
    return replace(tool, description=description, arguments=tuple(arguments))


def shorten(tool: str, reply: Reply, here: Workplace, *, has_teams: bool) -> Reply:
    """Return the reply without the members that tell a model nothing."""
    if tool not in _SHORTENED:
        return reply
    short = _shorten_memory(reply, here) if tool == "get_memory" else _drop(reply, _UNTELLING)
    if not has_teams:
        short.pop("space", None)
    if "asOf" in reply:
        short["asOf"] = {name: reply["asOf"][name] for name in ("kind", "forgotten", "summary")}
    if short.get("archived") is False:
        del short["archived"]
    if "entries" in reply:
        short["entries"] = [
            _drop(_shorten_memory(entry, here), {"tags", "supersedes"}) for entry in reply["entries"]
        ]
    return short


def drop_similar(reply: Reply) -> Reply:
    """Return the reply to a `remember` without the memories that it shows."""
    return _drop(reply, {"similar", "note", "nonce"})


def _shorten_memory(memory: Reply, here: Workplace) -> Reply:
    """Keep the labels that tell something: not the usual type, this project, or a fitness that is still high."""
    usual = {"type": "fact", **here._asdict(), "archived": False, "tags": [], "relations": []}
    dropped = {name for name, value in usual.items() if memory.get(name) == value}
    if "author" in memory or memory.get("signer") == "me":
        dropped.add("signer")
    if memory.get("via") != "capture":
        dropped.add("via")
    if memory["fitness"] > 0.5:
        dropped.add("fitness")
    return {"id": memory["id"], "date": memory["createdAt"][:10], **_drop(memory, _UNTELLING | dropped)}


def _drop(members: Reply, names: set[str]) -> Reply:
    return {name: value for name, value in members.items() if name not in names}
