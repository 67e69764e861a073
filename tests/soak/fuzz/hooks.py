"""A client's hook event, and the request that a hook sends a server.

Any event gets an answer or none, only a rule stops a call, and a server answers as the hook would by itself. Whatever
else is sent to the server, it goes on. An input is a byte that picks the client or the server, a line with the message,
and then the client's transcript.
"""

import atexit
import json
import re
import shutil
import tempfile
from contextlib import closing, nullcontext, suppress
from pathlib import Path
from unittest.mock import patch

from ledger import Ledger
from ledger.agents.hook import asking, link, payloads
from ledger.agents.hook.answering import HookListener
from ledger.agents.hook.dialects import CLIENTS, format_answer, read_event
from ledger.agents.hook.moments import MAX_CHARS, Hook, Host
from ledger.agents.hook.payloads import load_object, name_last_passage, read_last_answer
from ledger.agents.hook.subjects import find_subject
from ledger.api.upkeep import open_spaces
from ledger.search.triggers import to_action
from ledger.system.paths import find_paths
from tests.mcp_server.client import PATIENCE, wait_until

ROUNDS = 60
SERVER = len(CLIENTS)
FAILURE = "Exit code 1\nerror: staging refused port 5433"
PROMPT = {"hook_event_name": "UserPromptSubmit", "session_id": "s", "prompt": "which port does staging use?"}
PUSH = {"tool_name": "Bash", "tool_input": {"command": "cd shop && git push <<EOF\na\nEOF"}}
EVENTS = (
    PROMPT,
    {"hook_event_name": "SessionStart", "source": "resume", "agent_id": "a"},
    {"hook_event_name": "PreToolUse", **PUSH},
    {"hook_event_name": "PostToolUseFailure", "error": FAILURE, **PUSH},
    {"hook_event_name": "PostToolUse", "tool_output": json.dumps({"exitCode": 1, "stderr": FAILURE}), **PUSH},
    {"hookEventName": "preToolUse", "toolName": "apply_patch", "toolArgs": "*** Update File: shop/a.py\n"},
    {"hook_event_name": "AfterTool", "tool_name": "read_file", "tool_input": {"files": [{"path": "a"}, "b"]}},
    {"hook_event_name": "PreToolUse", "tool_name": "Task", "tool_input": {"prompt": PROMPT["prompt"]}},
    {"hook_event_name": "Stop", "last_assistant_message": "Done.", "turn_id": "t"},
    {"hook_event_name": "Stop"},
)
ANSWER = b'{"type": "assistant.message", "data": {"content": "Done.", "toolRequests": []}}\n'
SUMMARY_ENDING = b"</state_snapshot>"
TRANSCRIPTS = {
    "copilot": b'{"type": "user.message", "data": {"content": "Push it"}}\n' + ANSWER,
    "gemini": b'{"type":"gemini","content":"<state_snapshot>Pushing' + SUMMARY_ENDING + b'"}\n',
}

_scratch = tempfile.TemporaryDirectory(prefix="memseal-fuzz-")
_folder = Path(_scratch.name)
(_folder / "work" / "shop" / ".git").mkdir(parents=True)
_transcript = _folder / "transcript.jsonl"
_paths = find_paths(_folder / "data", _folder / "keys")
with Ledger(_paths.data_dir, _paths.key_dir) as _ledger:
    _ledger.remember("Staging uses port 5433", project="")
    _ledger.create_antipattern(content="Never push", project="", when=["git push"])
_spaces = open_spaces(_paths, agent=True)
atexit.register(_spaces.close)
atexit.register(HookListener(_paths, lambda: nullcontext(_spaces), preload=False).close)
_address = link.Address.read(*wait_until(lambda: link.list_address_files(_paths)))


def seeds():
    request = {
        "store": link.name_store(_paths),
        "client": "codex",
        "event": read_event("codex", None, PROMPT)._asdict(),
        "capture": False,
        "workplace": {"project": {"name": "shop", "aliases": [], "parent": None}, "folder": None},
    }
    events = [
        bytes([number]) + json.dumps(event).encode() + b"\n" + TRANSCRIPTS.get(client, b"")
        for number, client in enumerate(CLIENTS)
        for event in EVENTS
    ]
    return [*events, bytes([SERVER]) + json.dumps(request).encode()]


def check(data):
    line, _, transcript = data[1:].partition(b"\n")
    to, message = sum(data[:1]) % (SERVER + 1), load_object(line)
    _transcript.write_bytes(transcript)
    with patch.object(payloads, "time"):  # the transcript will not grow, so waiting for it is of no use
        if to == SERVER:
            send_request(message)
            check_event("codex", PROMPT)
        else:
            check_event(CLIENTS[to], message)
        check_transcript(transcript)


def check_transcript(transcript):
    """Whatever it holds, an answer that follows is found, and is not taken for a new summary."""
    path = str(_transcript)
    assert isinstance(read_last_answer(path), str)
    summary = name_last_passage(path, SUMMARY_ENDING)
    assert bool(summary) == (SUMMARY_ENDING in transcript)
    _transcript.write_bytes(transcript + b"\n" + ANSWER)
    assert read_last_answer(path) == "Done."
    assert name_last_passage(path, SUMMARY_ENDING) == summary


def send_request(request):
    with closing(link.connect(_address.path)) as channel:
        channel.send(_address.knock)
        assert channel.receive(PATIENCE) == _address.reply
        channel.send(request)
        with suppress(EOFError, ValueError):  # it has hung up
            while "answer" not in channel.receive(PATIENCE):
                channel.send(True)


def check_event(client, payload):
    # No input may name a transcript or a working folder outside the scratch one.
    places = {
        "cwd": str(_folder / "work"),
        "workspace_roots": [],
        "transcript_path": str(_transcript),
        "transcriptPath": "",
    }
    event = read_event(client, None, payload | places)
    if event is None:
        return
    action = to_action(event.command, event.paths, event.folder, only_reads=event.moment == "read")
    forget_contexts()
    answer = Hook(_paths, client, event, action, host=Host(_spaces, find_subject(event))).answer()
    if answer:
        assert answer.text.encode() and len(answer.text) <= MAX_CHARS
        assert json.dumps(format_answer(client, event, answer))
        assert not answer.stops or (event.moment == "before" and "Never push" in answer.text)
    if event.moment in link.MOMENTS:
        forget_contexts()
        with patch.multiple(asking, PATIENCE=PATIENCE, GREETING_PATIENCE=PATIENCE):
            assert list_lines(asking.ask_server(_paths, client, event, capture=False)) == list_lines(answer)


def forget_contexts():
    shutil.rmtree(_spaces.log.keys.folder / "sessions", ignore_errors=True)


def list_lines(answer):
    """Each answer has its own nonce, and may change the order of the next."""
    return sorted(re.sub(r"nonce [\w-]+", "", answer.text).splitlines()) if answer else []
