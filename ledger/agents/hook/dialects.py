"""Translate each client's hook events into one form, and an answer into that client's JSON.

Claude Code's format is the common one. The OpenCode plugin sends it too, and the other clients depart from it in a
few names. Patterns are compiled where they are used, since most runs need few of them.
"""

import json
import os
import re
import time
from typing import Any, Literal, NamedTuple

Moment = Literal["start", "compact", "prompt", "before", "after", "read", "failed", "stop"]
"""`after` stands in for `before` where a client takes no context until a tool has run. It stops nothing."""


class Dialect(NamedTuple):
    """How a client departs from Claude Code."""

    deaf_at: tuple[Moment, ...] = ()
    """The moments at which the model would not see an answer, unless it stops the tool."""
    context: str = "additionalContext"
    """The member that takes an answer."""
    denial: tuple[str, str] = ("permissionDecision", "permissionDecisionReason")
    """The members that take "deny" and its reason."""
    context_at: tuple[str, ...] = ("nested",)
    denial_at: tuple[str, ...] = ("nested",)
    """Whether those are read at the `top` of the output, or `nested` in `hookSpecificOutput`. Codex refuses extras."""
    echo: str = ""
    """A pattern of what the client has added to a prompt from our earlier answer."""
    result_is_json: bool = False
    names_every_failure: bool = False
    """Whether a command with no exit code in its result has succeeded."""
    answer_is_in_log: bool = False
    """Whether the event at a turn's end lacks the final answer."""


_COPILOT = Dialect(  # VS Code runs the same hooks, and reads only the nested form
    context_at=("top", "nested"), denial_at=("top", "nested"), answer_is_in_log=True
)
DIALECTS = {
    "claude-code": Dialect(),
    "codex": Dialect(),
    "copilot": _COPILOT,
    "cursor": Dialect(
        deaf_at=("before", "prompt"),
        context="additional_context",
        denial=("permission", "agent_message"),
        context_at=("top",),
        denial_at=("top",),
        result_is_json=True,
    ),
    "gemini": Dialect(
        deaf_at=("before",),
        denial=("decision", "reason"),
        denial_at=("top",),
        echo=r"(?s)<hook_context>.*?</hook_context>\s*",
        names_every_failure=True,
    ),
    "opencode": Dialect(),
    "vscode": _COPILOT,
}
CLIENTS = tuple(DIALECTS)

_MOMENTS: dict[str, Moment] = {
    **dict.fromkeys(("sessionstart", "subagentstart"), "start"),
    **dict.fromkeys(
        ("userpromptsubmit", "userpromptsubmitted", "beforesubmitprompt", "beforeagent"), "prompt"
    ),
    **dict.fromkeys(("pretooluse", "beforetool"), "before"),
    **dict.fromkeys(("posttooluse", "aftertool", "posttoolusefailure"), "after"),
    **dict.fromkeys(("stop", "agentstop", "afteragent", "afteragentresponse"), "stop"),
}
_READS = ("read", "read_file", "readfile", "view")
_EDITS = ("edit", "write", "create", "replace", "patch", "delete")
_PATH_NAMES = ("file_path", "filePath", "notebook_path", "path")
_PATCHED = r"(?m)^\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+?)\r?$"
_EXIT_CODE = r"(?m)(?:^Exit [Cc]ode:? |^<shellId: .* exit code )(-?\d+)>?"
_LIKE_AN_ERROR = (
    r"(?i)(?<!\b0 )(?<!\bno )"
    r"(?:error|\b(?:fatal|failed|exception|panic|cannot|denied|refused|not found|no such))\b"
)
_NOTICES = ("<task-notification>",)
"""How a prompt starts that the client wrote itself, such as the result of work in the background."""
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
    """The files that a tool changes, or at `read` those that it has read."""
    prompt: str = ""
    """At `stop`, the turn's prompt, if the client repeats it."""
    takes_context: bool = True
    """Whether the model would see an answer that does not stop the tool."""
    agent: str = ""
    """The subagent whose event it is. Each has a context of its own, though most have their parent's session."""
    is_notice: bool = False
    """Whether the client wrote the prompt."""
    transcript: str = ""
    """The path of the client's transcript."""
    turn: str = ""
    """The client's id for the turn."""

    @property
    def is_users(self) -> bool:
        """Whether a prompt is the user's, or an answer is to the user. At `stop`, a notice may not be known."""
        return not (self.agent or self.is_notice)


class Answer(NamedTuple):
    text: str
    stops: bool = False
    """The tool must not run, and `text` is the reason."""


def read_event(client: str, name: str | None, payload: dict[str, Any]) -> Event | None:
    """Return None for an event that needs no answer."""
    name, dialect = name or _find_text(payload, "hook_event_name", "hookEventName"), DIALECTS[client]
    is_borrowed = client != "cursor" and "cursor_version" in payload  # Cursor also runs Claude Code's hooks
    if not (moment := _MOMENTS.get(name.lower())) or is_borrowed:
        return None
    tool, arguments = _find_text(payload, "tool_name", "toolName").lower(), _read_arguments(payload)
    command, paths = _read_action(tool, arguments)
    transcript = _find_text(payload, "transcript_path", "transcriptPath")
    text = prompt = re.sub(dialect.echo, "", _find_text(payload, "prompt"))
    if moment == "start" and payload.get("source") in ("compact", "clear"):
        moment = "compact"
    elif moment == "stop":
        text = _find_text(payload, "last_assistant_message", "prompt_response", "text")
        if not text and dialect.answer_is_in_log:
            text = _read_last_answer(transcript)
    elif moment == "after" and tool in _READS:
        moment, paths = "read", _list_paths(arguments)
    elif moment == "after" and command and (text := _read_failure(dialect, payload)):
        moment = "failed"
    return Event(
        moment,
        name,
        _find_text(payload, "conversation_id", "session_id", "sessionId") or None,
        _read_folder(payload) or None,
        text,
        command,
        paths,
        prompt,
        takes_context=moment not in dialect.deaf_at,
        agent=_find_text(payload, "agent_id", "agentId"),
        is_notice=prompt.lstrip().startswith(_NOTICES),
        transcript=transcript,
        turn=_find_text(payload, "turn_id", "prompt_id", "generation_id"),
    )


def format_answer(client: str, event: Event, answer: Answer) -> dict[str, Any]:
    dialect = DIALECTS[client]
    if answer.stops:
        decision, reason = dialect.denial
        members, places = {decision: "deny", reason: answer.text}, dialect.denial_at
    else:
        members, places = {dialect.context: answer.text}, dialect.context_at
    output: dict[str, Any] = dict(members) if "top" in places else {}
    if "nested" in places:
        output["hookSpecificOutput"] = {"hookEventName": event.name, **members}
    return output


def _read_folder(payload: dict[str, Any]) -> str:
    roots = payload.get("workspace_roots")
    if isinstance(roots, list) and roots and isinstance(roots[0], str) and roots[0]:
        return re.sub(r"^/(?=[A-Za-z]:)", "", roots[0])  # Cursor on Windows writes /c:/shop
    return _find_text(payload, "cwd")


def _read_arguments(payload: dict[str, Any]) -> dict[str, Any]:
    given = payload.get("tool_input", payload.get("toolArgs"))
    if isinstance(given, str):
        return _load_object(given) or {"input": given}
    return given if isinstance(given, dict) else {}


def _read_action(tool: str, arguments: dict[str, Any]) -> tuple[str, list[str]]:
    """Return a tool call's command, or the files that it changes."""
    command = _find_text(arguments, "command")
    # Codex reports a patch that goes through its shell twice. Read alike, it is stopped only once.
    if not (any(word in tool for word in _EDITS) or command.startswith("apply_patch")):
        return command, []
    patch = _find_text(arguments, "command", "patchText", "input")
    return "", _list_paths(arguments) or re.findall(_PATCHED, patch)


def _list_paths(arguments: dict[str, Any]) -> list[str]:
    """Return the file that a call names, or each file in its list of files or of edits."""
    items = [arguments]
    for name in ("files", "replacements"):
        if isinstance(arguments.get(name), list):
            items += arguments[name]
    paths = (_find_text(item, *_PATH_NAMES) if isinstance(item, dict) else item for item in items)
    return list(dict.fromkeys(path for path in paths if path and isinstance(path, str)))


def _read_result(dialect: Dialect, payload: dict[str, Any]) -> dict[str, Any]:
    names = "tool_response", "tool_result", "toolResult", "tool_output"
    result = next((payload[name] for name in names if payload.get(name)), "")
    if isinstance(result, dict):
        return result
    if dialect.result_is_json and (members := _load_object(str(result))):
        return members
    return {"output": str(result)}


def _read_failure(dialect: Dialect, payload: dict[str, Any]) -> str:
    """Return a command's output if it failed. Codex and VS Code give no exit code, so there the words decide."""
    result = _read_result(dialect, payload)
    error = "" if payload.get("is_interrupt") else _find_text(payload, "error", "error_message")
    names = "stdout", "stderr", "output", "returnDisplay", "text_result_for_llm", "textResultForLlm"
    text = error or "\n".join(filter(None, (_find_text(result, name) for name in names)))
    codes = [result[name] for name in ("exit_code", "exitCode") if name in result]
    codes += re.findall(_EXIT_CODE, _find_text(result, "llmContent") or text)
    if error:
        failed = True
    elif codes:
        failed = str(codes[-1]) != "0"
    else:
        failed = not dialect.names_every_failure and bool(re.search(_LIKE_AN_ERROR, text[-1000:]))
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
