"""Read the parts of a client's event: a tool's arguments and result, and what only its transcript tells.

Any member may be missing or of any type. Patterns are compiled where they are used, since most runs need few of them.
"""

import json
import os
import re
import time
from hashlib import sha256
from typing import Any

_EDITS = ("edit", "write", "create", "replace", "patch", "delete")
_PATH_NAMES = ("file_path", "filePath", "notebook_path", "target_file", "path")
_PATCHED = r"(?m)^\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+?)\r?$"
_EXIT_CODE = r"(?m)(?:^Exit [Cc]ode:? |^<shellId: .* exit code )(-?\d+)>?"
_LIKE_AN_ERROR = (
    r"(?i)(?<!\b0 )(?<!\bno )"
    r"(?:error|\b(?:fatal|failed|exception|panic|cannot|denied|refused|not found|no such))\b"
)
_TAIL = 1 << 18
_PASSAGE = 200


def read_arguments(payload: dict[str, Any]) -> dict[str, Any]:
    given = payload.get("tool_input", payload.get("toolArgs"))
    if isinstance(given, str):
        return load_object(given) or {"input": given}
    return given if isinstance(given, dict) else {}


def read_action(tool: str, arguments: dict[str, Any]) -> tuple[str, list[str]]:
    """Return a tool call's command, or the files that it changes."""
    command = find_text(arguments, "command")
    # Codex reports a patch that goes through its shell twice. Read alike, it is stopped only once.
    if not (any(word in tool for word in _EDITS) or command.startswith("apply_patch")):
        return command, []
    patch = find_text(arguments, "command", "patchText", "input")
    return "", list_paths(arguments) or re.findall(_PATCHED, patch)


def list_paths(arguments: dict[str, Any]) -> list[str]:
    """Return the file that a call names, or each file in its list of files or of edits."""
    items = [arguments]
    for name in ("files", "replacements"):
        if isinstance(arguments.get(name), list):
            items += arguments[name]
    paths = (find_text(item, *_PATH_NAMES) if isinstance(item, dict) else item for item in items)
    return list(dict.fromkeys(path for path in paths if path and isinstance(path, str)))


def _read_result(payload: dict[str, Any], is_json: bool) -> dict[str, Any]:
    names = "tool_response", "tool_result", "toolResult", "tool_output"
    result = next((payload[name] for name in names if payload.get(name)), "")
    if isinstance(result, dict):
        return result
    if is_json and (members := load_object(str(result))):
        return members
    return {"output": str(result)}


def read_failure(payload: dict[str, Any], *, is_json: bool, names_every_failure: bool) -> str:
    """Return a command's output if it failed. Codex and VS Code give no exit code, so there the words decide."""
    result = _read_result(payload, is_json)
    error = "" if payload.get("is_interrupt") else find_text(payload, "error", "error_message")
    names = "stdout", "stderr", "output", "returnDisplay", "text_result_for_llm", "textResultForLlm"
    text = error or "\n".join(filter(None, (find_text(result, name) for name in names)))
    codes = [result[name] for name in ("exit_code", "exitCode") if name in result]
    codes += re.findall(_EXIT_CODE, find_text(result, "llmContent") or text)
    if error:
        failed = True
    elif codes:
        failed = str(codes[-1]) != "0"
    else:
        failed = not names_every_failure and bool(re.search(_LIKE_AN_ERROR, text[-1000:]))
    return re.sub(_EXIT_CODE, "", text).strip() if failed else ""


def read_last_answer(transcript: str) -> str:
    """Copilot's event lacks the answer. Its log of the session has it, about 50 ms after the event."""
    if not os.path.isfile(transcript):
        return ""
    for _ in range(25):
        with open(transcript, "rb") as file:
            file.seek(max(os.path.getsize(transcript) - _TAIL, 0))
            entries = map(load_object, reversed(file.read().splitlines()))
        last = next(
            (each for each in entries if each.get("type") in ("assistant.message", "user.message")), {}
        )
        message = last.get("data")
        if (
            last.get("type") == "assistant.message"
            and isinstance(message, dict)
            and not message.get("toolRequests")
        ):
            return find_text(message, "content")
        time.sleep(0.02)
    return ""


def name_last_passage(transcript: str, ending: bytes) -> str:
    """Return a name for the transcript's last passage with this ending, or "" if there is none."""
    import mmap

    try:
        with open(transcript, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
            end = text.rfind(ending)
            # By its words and not its place, since the client may write its history out again.
            return sha256(text[max(end - _PASSAGE, 0) : end]).hexdigest()[:16] if end >= 0 else ""
    except (OSError, ValueError):  # ValueError: it is empty
        return ""


def load_object(text: str | bytes) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def find_text(members: dict[str, Any], *names: str) -> str:
    return next((members[name] for name in names if isinstance(members.get(name), str) and members[name]), "")
