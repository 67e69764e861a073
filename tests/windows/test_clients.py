"""What clients and shells do on Windows: roots with drive letters, settings, hooks and pipes."""

import json
import shlex
import sys
from urllib.parse import quote

import pytest

from tests.agents.hook.test_link import HOOK
from tests.mcp_server.client import PATIENCE
from tests.mcp_server.test_roots import project_of_a_new_memory
from tests.release.test_v1 import EXPECTED, V1
from tests.windows.account import find_exe


def test_a_root_gives_its_project_however_its_drive_is_spelled(me):
    with me.serve(roots=[], announces=False) as server:
        for number, colon in enumerate((":", "%3A", "%3a")):
            drive, rest = me.make_repository(f"shop{number}").as_posix().split(":")
            server.roots = ["file:///no/such:drive:at/all", f"file:///{drive.lower()}{colon}{quote(rest)}"]
            assert project_of_a_new_memory(server) == f"git.example/team/shop{number}"


def test_setup_writes_a_server_and_a_hook_that_both_run(me):
    shop = me.make_repository("shop")
    me.run(find_exe("memseal"), "setup", "claude-code", "--hook", "--no-semantic")

    entry = json.loads((me.home / ".claude.json").read_bytes())["mcpServers"]["memseal"]
    with me.serve(command=[entry["command"], *entry.get("args", ())], roots=[shop]) as server:
        server.call("remember", content="Zoë prefers tabs 🚀", type="preference")

    hooks = json.loads((me.home / ".claude" / "settings.json").read_bytes())["hooks"]
    (hook,) = hooks["SessionStart"][0]["hooks"]
    command = [hook["command"], *hook["args"]] if "args" in hook else shlex.split(hook["command"])
    assert "Zoë prefers tabs 🚀" in send_event(me, command, shop, "SessionStart", source="startup")


def test_the_prompt_hook_shows_a_memory_once_beside_an_open_server(me):
    shop, hook = me.make_repository("café"), [sys.executable, "-c", HOOK, "claude-code"]
    with me.serve(roots=[shop]) as server:
        for text in ("The staging database listens on port 6543", "Releases go out on Tuesdays", "Use ruff"):
            server.call("remember", content=text)
        prompt = "Which port does the staging database listen on, Zoë? 🚀"
        assert "6543" in send_event(me, hook, shop, "UserPromptSubmit", prompt=prompt)
        assert "6543" not in send_event(me, hook, shop, "UserPromptSubmit", prompt=prompt)


def send_event(me, command, folder, name, **members):
    event = {"hook_event_name": name, "session_id": "s1", "cwd": str(folder), **members}
    answer = me.run(*command, stdin=json.dumps(event, ensure_ascii=False))
    return json.loads(answer)["hookSpecificOutput"]["additionalContext"] if answer.strip() else ""


@pytest.mark.parametrize(
    ("command", "status"),
    [
        (["memseal", "timeline"], 141),
        (["memseal", "export", "-o", "-"], 141),
        (
            [
                "memseal-verify",
                V1 / "bundles" / "complete.json",
                *(f"--key={key}" for key in EXPECTED["signers"]),
            ],
            0,
        ),
    ],
)
def test_a_closed_pipe_is_no_error(me, command, status):
    me.memseal("remember", "plum " * 3000)
    with me.spawn(find_exe(command[0]), *command[1:]) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait(PATIENCE)) == (b"", status)
