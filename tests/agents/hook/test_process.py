"""Whatever state the store is in, the program ends with status 0 and prints an answer or nothing."""

import json
import shutil
import subprocess
import sys

import apsw
import pytest

from tests.insides import store_of
from tests.mcp_server.client import environment
from tests.needs import ROOT

PROMPT = {"hook_event_name": "UserPromptSubmit", "session_id": "s", "prompt": "which port does staging use?"}
START = {"hook_event_name": "SessionStart", "session_id": "s"}
PUSH = {
    "hook_event_name": "PreToolUse",
    "session_id": "s",
    "tool_name": "Bash",
    "tool_input": {"command": "git push"},
}
STOP = {"hook_event_name": "Stop", "session_id": "s", "last_assistant_message": "Done."}


def begin(root, *args, python=(), program=("-m", "ledger.agents.hook")):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [sys.executable, *python, *program, *args]
    return subprocess.Popen(command, env=environment(root), cwd=root, **pipes)


def finish(process, event):
    out, err = process.communicate(event if isinstance(event, bytes) else json.dumps(event).encode(), 60)
    assert process.returncode == 0 and b"Traceback" not in err
    return json.loads(out)["hookSpecificOutput"] if out else None


@pytest.fixture
def root(ledger):
    ledger.remember("Staging uses port 5433", project="")
    ledger.create_antipattern(content="Never push", project="", when=["git push"])
    return ledger.data_dir.parent


def test_several_hooks_at_once_show_a_memory_once_and_leave_one_receipt(root, ledger):
    processes = [begin(root, "claude-code") for _ in range(5)]
    for process in processes:
        process.stdin.write(json.dumps(PROMPT).encode())
        process.stdin.flush()
    answers = [answer for process in processes if (answer := finish(process, b""))]
    assert len(answers) == 1 and "5433" in answers[0]["additionalContext"]
    assert ledger.receipts()["count"] == 1 and ledger.audit()["valid"]


def test_a_locked_store_still_answers_and_stops(root, ledger):
    writer = apsw.Connection(str(ledger.data_dir / "default" / "ledger.db"))
    writer.execute("BEGIN IMMEDIATE")
    with store_of(ledger).log.keys.lock:
        assert finish(begin(root, "claude-code"), PUSH)["permissionDecision"] == "deny"
        assert "5433" in finish(begin(root, "claude-code"), START)["additionalContext"]
        assert finish(begin(root, "claude-code", "--capture"), STOP) is None
    writer.close()
    assert ledger.receipts()["count"] == 2


def test_a_damaged_store_is_told_to_the_model(root, ledger):
    ledger.close()
    (ledger.data_dir / "default" / "ledger.db").write_bytes(b"garbage" * 1000)
    assert "sk the user to run" in finish(begin(root, "claude-code"), PROMPT)["additionalContext"]
    assert "permissionDecision" not in (finish(begin(root, "claude-code"), PUSH) or {})


def test_a_missing_store_is_not_created(tmp_path):
    started, other = [finish(begin(tmp_path, "claude-code"), event) for event in (START, PUSH)]
    assert "Nothing is saved yet" in started["additionalContext"] and other is None
    assert not list(tmp_path.iterdir())


def test_a_small_store_of_release_1_is_upgraded(tmp_path):
    for name in ("data", "keys"):
        shutil.copytree(ROOT / "fixtures" / "v1" / name, tmp_path / name)
    assert "mem_" in finish(begin(tmp_path, "claude-code"), START)["additionalContext"]


@pytest.mark.parametrize(
    ("args", "event"),
    [
        (["codex"], b"\xff{"),
        (["codex"], b"[" * 100_000),
        (["nobody", "--what"], PROMPT),
        (["codex"], PUSH | {"tool_input": 7}),
    ],
    ids=["not JSON", "too deep", "bad flags", "bad members"],
)
def test_bad_input_gets_no_answer(root, args, event):
    assert finish(begin(root, *args), event) is None


def test_a_command_that_matches_nothing_does_not_load_the_store(root):
    process = begin(root, "claude-code", python=["-X", "importtime"])
    out, imports = process.communicate(json.dumps(PUSH | {"tool_input": {"command": "ls"}}).encode())
    assert not out and b"ledger.search.triggers" in imports
    assert not [name for name in (b"ledger.api", b"cryptography", b"dataclasses") if name in imports]
