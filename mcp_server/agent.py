"""The agent profile: few tools, described for the model that must choose among them, and short replies."""

from dataclasses import replace
from typing import Any

from ledger.system.git import Workplace
from mcp_server.tools import Tool

Reply = dict[str, Any]

# Each listed tool's description, and the arguments that are listed. The others are still accepted.
_LISTED: dict[str, tuple[str, dict[str, str]]] = {
    "recall": (
        "Search what earlier sessions learned: how this project is built, run and deployed, past decisions and "
        "fixes, the user's preferences. Call it before you start a task, when an error is new to you, and before "
        "you ask the user something they may have told you. No entries means that nothing relevant is stored. "
        "If an entry has `newer`, a later memory may have replaced it.",
        {
            "query": "A question, keywords, or a pasted error",
            "limit": "Default 5",
            "minScore": "0 to 1. Default 0.3",
            "since": "ISO date",
            "project": 'To search another project. "*" means all',
        },
    ),
    "remember": (
        "Save what a later session would otherwise have to find out again: a fact, a decision and its reason, a fix, "
        "a preference. One self-contained statement a call, naming what it is about. Skip what the code or git "
        "history already shows, and never store secrets. If the reply has `similar`, follow its note.",
        {
            "content": "",
            "tags": "One to three topics",
            "type": "An antipattern is something never to do",
            "project": 'Leave out for this project. "" means everywhere',
            "supersedes": "id of the memory that this makes outdated",
            "when": 'Globs of commands or paths to show it before, like "git push*". An antipattern stops them once',
            "private": "Keep it from the team",
        },
    ),
    "log_correction": (
        "Call when the user corrects you or you find that you were wrong, so that it does not happen again.",
        {
            "mistake": "",
            "correction": "",
            "memoryId": "id of a memory that was wrong, to replace it",
            "private": "",
        },
    ),
    "briefing": (
        "Pinned rules, preferences and recent decisions for this project. Call it once at the start of a session, "
        "unless you were already given a briefing.",
        {},
    ),
    "check_antipatterns": (
        "Before a risky change or command, list the known mistakes that apply, if any.",
        {"task": "What you are about to do"},
    ),
    "get_memory": (
        "Read one memory whole, when recall showed only a passage of it.",
        {"id": "", "offset": ""},
    ),
    "relate": (
        "Mark a memory as replaced by another, with relation `supersedes`.",
        {"from": "id of the newer memory", "to": "id of the outdated one", "relation": ""},
    ),
    "deprecate": ("A memory misled you, and you have nothing to replace it with: rank it lower.", {"id": ""}),
    "verify": (
        "Prove that one memory is unaltered, when the user asks.",
        {"id": ""},
    ),
}
LISTED = frozenset(_LISTED)

DEFAULTS: dict[str, Reply] = {
    "recall": {"limit": 5, "min_score": 0.3, "passage_chars": 450},
    "remember": {"similar": True},
}
"""Keywords for the `Ledger`'s methods, unless the call gives them."""

_SHORTENED = {
    "recall",
    "remember",
    "log_correction",
    "create_antipattern",
    "check_antipatterns",
    "get_memory",
}
_UNTELLING = {
    *(
        "query",
        "count",
        "totalEntries",
        "contentHash",
        "prevHash",
        "entryHash",
        "leafHash",
        "index",
        "log",
        "length",
    ),
    *(
        "createdAt",
        "client",
        "session",
        "machine",
        "source",
        "history",
        "details",
        "accessCount",
        "reinforcementCount",
    ),
}


def describe(tool: Tool) -> Tool:
    if tool.name not in _LISTED:
        return tool
    description, listed = _LISTED[tool.name]
    arguments = (
        replace(a, description=listed.get(a.name, ""), listed=a.name in listed) for a in tool.arguments
    )
    return replace(tool, description=description, arguments=tuple(arguments))


def shorten(tool: str, reply: Reply, here: Workplace) -> Reply:
    if tool not in _SHORTENED:
        return reply
    short = _shorten_memory(reply, here) if tool == "get_memory" else _drop(reply, _UNTELLING)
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
    dropped |= {"signer"} if "author" in memory or memory.get("signer") == "me" else set()
    dropped |= {"via"} if memory.get("via") != "capture" else set()
    dropped |= {"fitness"} if memory["fitness"] > 0.5 else set()
    return {"id": memory["id"], "date": memory["createdAt"][:10], **_drop(memory, _UNTELLING | dropped)}


def _drop(members: Reply, names: set[str]) -> Reply:
    return {name: value for name, value in members.items() if name not in names}
