"""Each context is briefed, reminded and stopped by itself. The events are shortened from what the clients send."""

import json
from hashlib import sha256

import pytest

from ledger import Ledger
from ledger.agents.hook.dialects import read_event
from ledger.agents.hook.main import respond
from ledger.errors import StorageError

STYLE = "Write commit subjects in the imperative"
RULE = "Never force-push"
NOTE = "Migrations must be reversible"
FIX = "ECONNREFUSED on port 6379 in the tests means that redis is down: run make redis"
ERROR = "Error: connect ECONNREFUSED 127.0.0.1:6379 (redis)"
PUSH = {"tool_name": "Bash", "tool_input": {"command": "git push --force"}}
MIGRATE = {"tool_name": "Bash", "tool_input": {"command": "make migrate"}}
LIST = {"tool_name": "Bash", "tool_input": {"command": "ls"}}


@pytest.fixture(autouse=True)
def ledger(monkeypatch):
    monkeypatch.setenv("MEMSEAL_PROJECT", "shop")
    with Ledger() as ledger:
        ledger.remember(STYLE, type="preference")
        ledger.remember(RULE, type="antipattern", when=["git push*--force", "*.lock"])
        ledger.remember(NOTE, when=["make migrate", "*.sql"])
        ledger.remember(FIX)
        yield ledger


def send(client, name, *flags, **members):
    """Return what the hook would print."""
    event = read_event(client, name, {"session_id": "s", **members})
    answer = event and respond(event, {"client": client, **dict.fromkeys(flags, "")})
    return json.dumps(answer) if answer else ""


def is_stopped(client, **members):
    return '"deny"' in send(client, "PreToolUse", **PUSH, **members)


@pytest.mark.parametrize("client", ["claude-code", "codex", "vscode"])
def test_a_subagent_is_briefed_reminded_and_stopped_by_itself(client):
    for context in ({}, {"agent_id": "a"}, {"agent_id": "b"}):
        assert NOTE in send(client, "PreToolUse", **MIGRATE, **context)
        assert not send(client, "PreToolUse", **MIGRATE, **context)
        start = "SubagentStart" if context else "SessionStart"
        assert STYLE in send(client, start, **context) and not send(client, start, **context)
        assert is_stopped(client, **context) and not is_stopped(client, **context)
    assert STYLE in send(client, "SessionStart", source="compact", agent_id="a")
    assert is_stopped(client, agent_id="a") and not is_stopped(client)


def test_copilots_subagent_is_one_context_under_both_its_names(ledger):
    start = {"sessionId": "s", "agentName": "explore", "agent_id": "a", "parent_agent_id": "s"}
    briefing = respond(read_event("copilot", None, start), {"client": "copilot"})["additionalContext"]
    own = {"session_id": "a", "agent_id": "a", "parent_agent_id": "s"}
    assert read_event("copilot", "UserPromptSubmit", own | {"prompt": f"{briefing}\n\nGo"}).text == "Go"
    assert STYLE in briefing and not send("copilot", "PreToolUse", **MIGRATE, **own)
    assert is_stopped("copilot", **own)
    assert {each["session"] for each in ledger.receipts()["receipts"]} == {"s"}


def test_geminis_unmarked_subagent_is_told_by_the_call_around_it():
    call = {"tool_name": "invoke_agent", "tool_input": {"agent_name": "generalist", "prompt": "Push it"}}
    assert is_stopped("gemini")
    for end in ("AfterTool", "BeforeAgent"):
        answer = json.loads(send("gemini", "BeforeTool", **call))["hookSpecificOutput"]["tool_input"]
        assert answer["agent_name"] == "generalist"
        assert answer["prompt"].startswith("Push it\n\nmemseal") and STYLE in answer["prompt"]
        assert is_stopped("gemini") and not is_stopped("gemini")
        assert NOTE in send("gemini", "AfterTool", **MIGRATE)
        assert not send("gemini", end, **call)
    assert not is_stopped("gemini") and NOTE in send("gemini", "AfterTool", **MIGRATE)


def test_claude_codes_task_gets_what_bears_on_it_unless_the_briefing_will_have_that(ledger):
    call = {"tool_name": "Agent", "tool_input": {"description": "Mend", "prompt": ERROR}}
    assert not send("claude-code", "PreToolUse", **call)
    for n in range(5):
        ledger.pin([ledger.remember(f"Policy {n}. " + "Be kind to widgets. " * 40)["id"]])
    for _ in range(2):
        answer = json.loads(send("claude-code", "PreToolUse", **call))["hookSpecificOutput"]
        assert answer.keys() == {"hookEventName", "updatedInput"}
        task, added = answer["updatedInput"]["prompt"].split("\n\n")
        assert task == ERROR and FIX in added and "Policy" not in added
    receipt = ledger.receipts()["receipts"][0]
    assert (receipt["tool"], receipt["replySha256"]) == ("hook:task", sha256(added.encode()).hexdigest())


@pytest.mark.parametrize(
    ("client", "source", "is_lost"),
    [
        ("claude-code", "resume", False),
        ("codex", "resume", False),
        ("copilot", "resume", True),
        ("opencode", "startup", True),
    ],
)
def test_a_resumed_session_is_briefed_again_if_it_lost_the_briefing(client, source, is_lost):
    assert STYLE in send(client, "SessionStart") and is_stopped(client)
    assert (STYLE in send(client, "SessionStart", source=source)) == is_lost
    assert is_stopped(client) == is_lost


def test_a_fork_has_its_parents_briefing():
    assert not send("claude-code", "SessionStart", source="fork")


def test_gemini_is_briefed_after_the_prompt_so_that_a_resume_keeps_that(ledger):
    for source in ("startup", "resume", "clear"):
        assert not send("gemini", "SessionStart", source=source)
        assert send("gemini", "BeforeAgent", prompt=ERROR).count(FIX) == 1
        assert not send("gemini", "BeforeAgent", prompt=ERROR)
    assert [each["tool"] for each in ledger.receipts()["receipts"]] == ["hook:start"] * 3


def test_with_no_store_gemini_is_told_what_to_save_at_its_first_prompt(tmp_path, monkeypatch):
    monkeypatch.setenv("MEMSEAL_USER", "newcomer")
    transcript = tmp_path / "chat.jsonl"
    prompt = {"prompt": "Hello", "transcript_path": str(transcript)}
    assert not send("gemini", "SessionStart") and "remember" in send("gemini", "BeforeAgent", **prompt)
    transcript.write_text('{"id":"1","type":"gemini","content":"Hello"}\n')
    assert not send("gemini", "BeforeAgent", **prompt)


def test_a_late_briefing_comes_though_the_search_beside_it_fails(monkeypatch):
    def fail(*_):
        raise StorageError("The model cannot be read.")

    monkeypatch.setattr(Ledger, "hook_relevant", fail)
    send("gemini", "SessionStart")
    answer = send("gemini", "BeforeAgent", prompt=ERROR)
    assert STYLE in answer and "cannot be read" in answer


def test_gemini_is_briefed_once_for_each_summary_in_its_transcript(tmp_path):
    transcript = tmp_path / "chat.jsonl"
    for text, is_new in (("", False), ("one", True), ("one", False), ("two", True)):
        with transcript.open("a") as file:
            file.write(text and f"<state_snapshot>{text * 100}</state_snapshot>\n")
        assert (STYLE in send("gemini", "AfterTool", **LIST, transcript_path=str(transcript))) == is_new


@pytest.mark.parametrize(
    ("client", "name", "members"),
    [
        ("copilot", "UserPromptSubmit", {"prompt": "go on"}),
        ("copilot", "PostToolUse", LIST),
        ("cursor", "postToolUse", {"tool_name": "Read", "tool_input": {"file_path": "a.py"}}),
    ],
)
def test_after_a_compaction_that_takes_no_answer_the_next_event_briefs(client, name, members):
    assert send(client, "SessionStart") and is_stopped(client) and not send(client, name, **members)
    assert not send(client, "PreCompact") and is_stopped(client)
    assert STYLE in send(client, name, **members) and not send(client, name, **members)


def test_an_error_brings_its_fix_once_though_the_briefing_had_it():
    assert FIX in send("claude-code", "SessionStart")
    assert FIX in send("claude-code", "PostToolUseFailure", **LIST, error=ERROR)
    assert not send("claude-code", "PostToolUseFailure", **LIST, error=ERROR)


@pytest.mark.parametrize("members", [{"agent_id": "a"}, {}], ids=["a subagent's", "a notice"])
def test_a_prompt_that_is_not_the_users_is_neither_a_rule_nor_captured(ledger, members):
    prompt = "From now on use zeppelins" if members else "<task-notification>\nFrom now on use zeppelins"
    assert not send("claude-code", "UserPromptSubmit", "--capture", prompt=prompt, **members)
    send("claude-code", "Stop", "--capture", last_assistant_message="The hangar is built.", **members)
    assert not [each for each in ledger.timeline()["entries"] if "zeppelins" in each["content"]]
    assert "remember tool" in send("claude-code", "UserPromptSubmit", prompt="From now on use zeppelins")


def test_what_gemini_would_escape_is_escaped_before_the_receipt(ledger):
    ledger.remember("Build with make 2>&1", when=["make all"])
    ledger.remember("Never run make >log", type="antipattern", when=["make clean"])
    note = json.loads(send("gemini", "AfterTool", tool_input={"command": "make all"}))
    denial = json.loads(send("gemini", "BeforeTool", tool_input={"command": "make clean"}))
    texts = note["hookSpecificOutput"]["additionalContext"], denial["reason"]
    assert "2&gt;&1" in texts[0] and ">log" in texts[1]
    hashes = {each["replySha256"] for each in ledger.receipts()["receipts"]}
    assert hashes == {sha256(text.encode()).hexdigest() for text in texts}


@pytest.mark.parametrize(
    ("client", "tool", "arguments"),
    [
        (
            "vscode",
            "multi_replace_string_in_file",
            {"replacements": [{"filePath": "a"}, {"filePath": "b.lock"}]},
        ),
        ("vscode", "editFiles", {"files": ["a", "b.lock"]}),
        ("cursor", "Delete", {"file_path": "b.lock"}),
        ("claude-code", "Monitor", {"command": "git push --force"}),
    ],
)
def test_a_rule_stops_every_kind_of_call(client, tool, arguments):
    assert RULE in send(client, "PreToolUse", tool_name=tool, tool_input=arguments)


def test_no_rule_applies_to_a_read():
    for name in ("PreToolUse", "PostToolUse"):
        assert not send("vscode", name, tool_name="read_file", tool_input={"filePath": "b.lock"})


def test_a_reminder_that_had_to_wait_comes_with_the_failure():
    answer = send("cursor", "postToolUseFailure", **MIGRATE, error_message=ERROR)
    assert NOTE in answer and FIX in answer and answer.count("Notes from memory") == 1
    failure = {"llmContent": "Output: boom\nExit Code: 2", "returnDisplay": "boom"}
    assert NOTE in send("gemini", "AfterTool", **MIGRATE, tool_response=failure, session_id="other")


def test_a_warning_waits_for_an_event_that_takes_it(ledger, monkeypatch):
    monkeypatch.setattr("ledger.memory.spaces.Spaces.is_quick_to_open", lambda _: False)
    assert not send("gemini", "SessionStart")
    assert "memseal status" in send("gemini", "BeforeAgent", prompt="Hello")
