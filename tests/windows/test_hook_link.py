"""A hook asks a running server over a named pipe. The tests of every system run here too."""

import ctypes
import json
import sys
from contextlib import contextmanager

from tests.agents.hook.test_link import *  # noqa: F403
from tests.agents.hook.test_link import HOOK, read_address
from tests.mcp_server.client import wait_until

PROMPT = {"hook_event_name": "UserPromptSubmit", "prompt": "Which port does the staging database use, Zoë?"}
_SUSPEND_RESUME = 0x0800


@contextmanager
def suspended(pid):
    kernel, ntdll = ctypes.windll.kernel32, ctypes.windll.ntdll
    process = kernel.OpenProcess(_SUSPEND_RESUME, False, pid)
    assert process and ntdll.NtSuspendProcess(process) == 0
    try:
        yield
    finally:
        ntdll.NtResumeProcess(process)
        kernel.CloseHandle(process)


def test_the_hook_answers_beside_a_server_that_runs_and_one_that_is_suspended(me):
    def prompt(session):
        return me.run(sys.executable, "-c", HOOK, "codex", stdin=json.dumps(PROMPT | {"session_id": session}))

    me.memseal("remember", "The staging database uses port 6543")
    with me.serve():
        (file,) = wait_until(lambda: list((me.folder / "keys" / "servers").glob("[!.]*.json")))
        assert wait_until(lambda: read_address(file)).path.startswith("\\\\.\\pipe\\")
        assert "6543" in prompt("running") and not prompt("running")
        with suspended(int(file.name.split("-")[1])):
            for session in ("first", "second", "third"):  # the first takes the pipe's one free instance
                assert "6543" in prompt(session)
        assert "6543" in prompt("resumed")
    assert not file.exists()
    assert len({each["session"] for each in me.memseal("receipts")["receipts"]}) == 5
