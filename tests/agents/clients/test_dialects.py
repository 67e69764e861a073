"""Events as the real clients send them, shortened. Cursor's and VS Code's follow their documentation."""

import json

import pytest

from ledger.agents.hook.dialects import CLIENTS, read_event
from ledger.agents.hook.main import respond

PATCH = "*** Begin Patch\n*** Update File: a.py\n@@\n-git push\n*** Add File: b c.py\n+x\n*** End Patch"


def after(client, **members):
    event = read_event(
        client, "PostToolUse", {"tool_name": "Bash", "tool_input": {"command": "make"}, **members}
    )
    return event.text if event.moment == "failed" else None


def test_a_failure_is_told_from_a_success():
    assert after("claude-code", error="Exit code 2\nboom") == "boom"
    assert not after("claude-code", error="Interrupted", is_interrupt=True)
    assert after("codex", tool_response="ValueError: boom\n") == "ValueError: boom"
    assert not after("codex", tool_response="7 passed, 0 failed, no error")
    for code, text in ((2, "error"), (0, None)):
        shell = f"error\n<shellId: 0 completed with exit code {code}>"
        assert after("copilot", tool_result={"text_result_for_llm": shell}) == text
        assert after("cursor", tool_output=json.dumps({"exitCode": code, "stderr": "error"})) == text
        content = "Output: error\n" + f"Exit Code: {code}\n" * bool(code)
        assert after("gemini", tool_response={"llmContent": content, "returnDisplay": "error"}) == text


@pytest.mark.parametrize(
    ("payload", "command", "paths"),
    [
        ({"tool_name": "apply_patch", "tool_input": {"command": PATCH}}, "", ["a.py", "b c.py"]),
        (
            {"tool_name": "Bash", "tool_input": {"command": f"apply_patch <<E\n{PATCH}"}},
            "",
            ["a.py", "b c.py"],
        ),
        ({"toolName": "apply_patch", "toolArgs": PATCH}, "", ["a.py", "b c.py"]),
        ({"toolName": "bash", "toolArgs": '{"command": "ls"}'}, "ls", []),
        ({"tool_name": "replace_string_in_file", "tool_input": {"filePath": "a.py"}}, "", ["a.py"]),
        ({"tool_name": "Read", "tool_input": {"path": "a.py"}}, "", []),
    ],
)
def test_a_call_is_a_command_or_an_edit(payload, command, paths):
    event = read_event("copilot", "preToolUse", payload)
    assert (event.command, event.paths) == (command, paths)


def test_gemini_repeats_the_briefing_and_cursor_borrows_hooks():
    assert (
        read_event("gemini", "BeforeAgent", {"prompt": "<hook_context>a\nb</hook_context>\n\nHi"}).text
        == "Hi"
    )
    payload = {"hook_event_name": "sessionStart", "cursor_version": "3", "workspace_roots": ["/c:/shop"]}
    assert read_event("cursor", None, payload).folder == "c:/shop" and not read_event(
        "claude-code", None, payload
    )


@pytest.mark.parametrize("client", CLIENTS)
def test_members_of_any_type_are_read(client):
    names = (
        "tool_input",
        "toolArgs",
        "tool_response",
        "tool_output",
        "workspace_roots",
        "error",
        "transcript_path",
    )
    for name in names:
        for value in (None, 7, "{", "\0", [7], {"command": [], "exitCode": {}}):
            for event in ("PostToolUse", "Stop"):
                assert read_event(client, event, {"tool_input": {"command": "ls"}, name: value}).name == event


def test_a_reminder_waits_until_the_client_can_take_it(ledger):
    ledger.remember("Warm the cache first.", project="", when=["make*"])
    flags = {"client": "cursor", "--data-dir": str(ledger.data_dir), "--key-dir": str(ledger.key_dir)}
    call = {
        "conversation_id": "c",
        "tool_name": "Shell",
        "tool_input": {"command": "make"},
        "prompt": "warm cache",
    }
    names = "beforeSubmitPrompt", "preToolUse", "postToolUse"
    prompt, before, later = (respond(read_event("cursor", name, call), flags) for name in names)
    assert not prompt and not before and "Warm the cache" in later["additional_context"]
