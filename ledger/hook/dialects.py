"""Translate each client's hook events into one form, and an answer into that client's JSON. No I/O."""

import re
from typing import Any, Literal, NamedTuple

CLIENTS = ("claude-code", "codex", "copilot", "cursor", "gemini", "opencode", "vscode")

Moment = Literal["start", "compact", "prompt", "before", "after", "failed", "stop"]
"""`after` stands in for `before` where a client takes no context until a tool has run. It stops nothing."""

_MOMENTS: dict[str, Moment] = {
    "sessionstart": "start",
    **dict.fromkeys(("userpromptsubmit", "beforeagent"), "prompt"),
    **dict.fromkeys(("pretooluse", "beforetool"), "before"),
    **dict.fromkeys(("posttooluse", "aftertool", "posttoolusefailure"), "after"),
    **dict.fromkeys(("stop", "afteragent"), "stop"),
}
_READS = re.compile(r"(?i)read|view|grep|glob|search|list|mcp_")


class Event(NamedTuple):
    moment: Moment
    name: str
    """The client's own name for it."""
    session: str | None
    folder: str | None
    text: str
    """The prompt, a failed command's output, or at `stop` the final answer."""
    command: str
    paths: list[str]
    """The files that a tool changes."""
    prompt: str = ""
    """At `stop`, the turn's prompt, if the client repeats it."""


class Answer(NamedTuple):
    text: str
    stops: bool = False
    """The tool must not run, and `text` is the reason."""


def read_event(client: str, name: str | None, payload: dict[str, Any]) -> Event | None:
    """Return None for an event that needs no answer."""
    name = name or _find_text(payload, "hook_event_name")
    if not (moment := _MOMENTS.get(name.lower())):
        return None
    given = payload.get("tool_input") if isinstance(payload.get("tool_input"), dict) else {}
    tool, text = _find_text(payload, "tool_name"), _find_text(payload, "prompt")
    command = _find_text(given, "command")
    paths = (
        []
        if _READS.match(tool)
        else [*filter(None, [_find_text(given, "file_path", "notebook_path", "path")])]
    )
    if moment == "start" and payload.get("source") in ("compact", "clear"):
        moment = "compact"
    elif moment == "stop":
        text = _find_text(payload, "last_assistant_message", "prompt_response")
    elif moment == "after" and (text := _read_failure(payload)) and command:
        moment = "failed"
    roots = payload.get("workspace_roots")
    folder = (
        roots[0]
        if isinstance(roots, list) and roots and isinstance(roots[0], str)
        else _find_text(payload, "cwd")
    )
    session = _find_text(payload, "session_id", "sessionId", "conversation_id")
    return Event(
        moment, name, session or None, folder or None, text, command, paths, _find_text(payload, "prompt")
    )


def _read_failure(payload: dict[str, Any]) -> str:
    response = payload.get("tool_response")
    failed = isinstance(response, dict) and (response.get("exit_code") or response.get("exitCode"))
    return _find_text(response, "stderr", "stdout", "output") if failed else _find_text(payload, "error")


def _find_text(members: Any, *names: str) -> str:
    return next((members[name] for name in names if isinstance(members.get(name), str) and members[name]), "")


def format_answer(client: str, event: Event, answer: Answer) -> dict[str, Any]:
    if client == "cursor":
        return (
            {"permission": "deny", "agent_message": answer.text}
            if answer.stops
            else {"additional_context": answer.text}
        )
    if client == "gemini" and answer.stops:
        return {"decision": "deny", "reason": answer.text}
    denial = {"permissionDecision": "deny", "permissionDecisionReason": answer.text}
    output = denial if answer.stops else {"additionalContext": answer.text}
    return output if client == "copilot" else {"hookSpecificOutput": {"hookEventName": event.name, **output}}
