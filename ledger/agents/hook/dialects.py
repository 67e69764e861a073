"""Translate each client's hook events into one form, and an answer into that client's JSON.

Claude Code's format is the common one. The OpenCode plugin sends it too, and the other clients depart from it in a
few names. Patterns are compiled where they are used, since most runs need few of them.
"""

import json
import os
import re
import time
from typing import Any, Literal, NamedTuple

CLIENTS = ("claude-code", "codex", "copilot", "cursor", "gemini", "opencode", "vscode")

Moment = Literal["start", "compact", "prompt", "before", "after", "failed", "stop"]
"""`after` stands in for `before` where a client takes no context until a tool has run. It stops nothing."""

_MOMENTS: dict[str, Moment] = {
    "sessionstart": "start",
    **dict.fromkeys(
        ("userpromptsubmit", "userpromptsubmitted", "beforesubmitprompt", "beforeagent"), "prompt"
    ),
    **dict.fromkeys(("pretooluse", "beforetool"), "before"),
    **dict.fromkeys(("posttooluse", "aftertool", "posttoolusefailure"), "after"),
    **dict.fromkeys(("stop", "agentstop", "afteragent", "afteragentresponse"), "stop"),
}
_NO_CONTEXT = {("gemini", "before"), ("cursor", "before"), ("cursor", "prompt")}
_EDITS = ("edit", "write", "create", "replace", "patch", "delete")
_PATCHED = r"(?m)^\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+?)\r?$"
_EXIT_CODE = r"(?m)(?:^Exit [Cc]ode:? |^<shellId: .* exit code )(-?\d+)>?"
_LIKE_AN_ERROR = (
    r"(?i)(?<!\b0 )(?<!\bno )"
    r"(?:error|\b(?:fatal|failed|exception|panic|cannot|denied|refused|not found|no such))\b"
)
_TAIL = 1 << 18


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
    takes_context: bool = True
    """Whether the model would see an answer that does not stop the tool."""


class Answer(NamedTuple):
    text: str
    stops: bool = False
    """The tool must not run, and `text` is the reason."""


def read_event(client: str, name: str | None, payload: dict[str, Any]) -> Event | None:
    """Return None for an event that needs no answer."""
    name = name or _find_text(payload, "hook_event_name", "hookEventName")
    is_borrowed = client != "cursor" and "cursor_version" in payload  # Cursor also runs Claude Code's hooks
    if not (moment := _MOMENTS.get(name.lower())) or is_borrowed:
        return None
    command, paths = _read_action(payload)
    text = prompt = _find_text(payload, "prompt")
    if client == "gemini":  # it puts the briefing in front of the prompt
        text = prompt = re.sub(r"(?s)<hook_context>.*?</hook_context>\s*", "", prompt)
    if moment == "start" and payload.get("source") in ("compact", "clear"):
        moment = "compact"
    elif moment == "stop":
        text = _find_text(payload, "last_assistant_message", "prompt_response", "text")
        if not text and client in ("copilot", "vscode"):
            text = _read_last_answer(_find_text(payload, "transcript_path", "transcriptPath"))
    elif moment == "after" and command and (text := _read_failure(client, payload)):
        moment = "failed"
    folder = _read_folder(payload)
    session = _find_text(payload, "conversation_id", "session_id", "sessionId")
    takes_context = (client, moment) not in _NO_CONTEXT
    return Event(moment, name, session or None, folder or None, text, command, paths, prompt, takes_context)


def format_answer(client: str, event: Event, answer: Answer) -> dict[str, Any]:
    if client == "cursor":
        denial = {"permission": "deny", "agent_message": answer.text}
        return denial if answer.stops else {"additional_context": answer.text}
    if client == "gemini" and answer.stops:
        return {"decision": "deny", "reason": answer.text}
    denial = {"permissionDecision": "deny", "permissionDecisionReason": answer.text}
    output = denial if answer.stops else {"additionalContext": answer.text}
    nested = {"hookSpecificOutput": {"hookEventName": event.name, **output}}
    # Copilot reads the top level and VS Code the nested form, and they run the same hooks. Codex refuses extras.
    return output | nested if client in ("copilot", "vscode") else nested


def _read_folder(payload: dict[str, Any]) -> str:
    roots = payload.get("workspace_roots")
    if isinstance(roots, list) and roots and isinstance(roots[0], str) and roots[0]:
        return re.sub(r"^/(?=[A-Za-z]:)", "", roots[0])  # Cursor on Windows writes /c:/shop
    return _find_text(payload, "cwd")


def _read_action(payload: dict[str, Any]) -> tuple[str, list[str]]:
    """Return a tool call's command, or the files that it changes."""
    tool = _find_text(payload, "tool_name", "toolName").lower()
    given = payload.get("tool_input", payload.get("toolArgs"))
    if isinstance(given, str):
        given = _load_object(given) or {"input": given}
    if not isinstance(given, dict):
        return "", []
    command = _find_text(given, "command")
    # Codex reports a patch that goes through its shell twice. Read alike, it is stopped only once.
    if not (any(word in tool for word in _EDITS) or command.startswith("apply_patch")):
        return command, []
    if path := _find_text(given, "file_path", "filePath", "notebook_path", "path"):
        return "", [path]
    return "", re.findall(_PATCHED, _find_text(given, "command", "patchText", "input"))


def _read_result(client: str, payload: dict[str, Any]) -> dict[str, Any]:
    names = "tool_response", "tool_result", "toolResult", "tool_output"
    result = next((payload[name] for name in names if payload.get(name)), "")
    if isinstance(result, dict):
        return result
    if client == "cursor" and (members := _load_object(str(result))):
        return members
    return {"output": str(result)}


def _read_failure(client: str, payload: dict[str, Any]) -> str:
    """Return a command's output if it failed. Codex and VS Code give no exit code, so there the words decide."""
    result = _read_result(client, payload)
    error = "" if payload.get("is_interrupt") else _find_text(payload, "error", "error_message")
    names = "stdout", "stderr", "output", "returnDisplay", "text_result_for_llm", "textResultForLlm"
    text = error or "\n".join(filter(None, (_find_text(result, name) for name in names)))
    codes = [result[name] for name in ("exit_code", "exitCode") if name in result]
    codes += re.findall(_EXIT_CODE, _find_text(result, "llmContent") or text)
    if error:
        failed = True
    elif codes:
        failed = str(codes[-1]) != "0"
    else:  # Gemini names every exit code but 0
        failed = client != "gemini" and bool(re.search(_LIKE_AN_ERROR, text[-1000:]))
    return re.sub(_EXIT_CODE, "", text).strip() if failed else ""


def _read_last_answer(transcript: str) -> str:
    """Copilot's event lacks the answer. Its log of the session has it, about 50 ms after the event."""
    if not os.path.isfile(transcript):
        return ""
    for _ in range(25):
        with open(transcript, "rb") as file:
            file.seek(max(os.path.getsize(transcript) - _TAIL, 0))
            entries = map(_load_object, reversed(file.read().splitlines()))
        last = next(
            (each for each in entries if each.get("type") in ("assistant.message", "user.message")), {}
        )
        message = last.get("data")
        if (
            last.get("type") == "assistant.message"
            and isinstance(message, dict)
            and not message.get("toolRequests")
        ):
            return _find_text(message, "content")
        time.sleep(0.02)
    return ""


def _load_object(text: str | bytes) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def _find_text(members: dict[str, Any], *names: str) -> str:
    return next((members[name] for name in names if isinstance(members.get(name), str) and members[name]), "")
