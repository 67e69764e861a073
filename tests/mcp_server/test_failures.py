"""What a failed call returns, and what the server logs about it."""

import os
import sys

import pytest

from tests.mcp_server.client import line, serve, start, tool_call


def describe_failure(server, tool, **arguments):
    result = server.answer(server.send(tool, **arguments))["result"]
    reply = result["structuredContent"]
    assert result["isError"] and (reply["status"], reply["error"]) == ("error", result["content"][0]["text"])
    return reply


@pytest.mark.parametrize(
    ("tool", "arguments", "code"),
    [
        ("verify", {}, "invalid_input"),
        ("remember", {"content": "half \ud83d"}, "invalid_input"),
        ("remember", {"content": "x", "tags": list(map(str, range(101)))}, "limit_exceeded"),
        ("timeline", {"userId": ["a", "b"]}, "invalid_input"),
    ],
)
def test_a_failure_with_no_command_has_only_a_code(server, tool, arguments, code):
    reply = describe_failure(server, tool, **arguments)
    assert reply["code"] == code and "command" not in reply


def test_a_bad_or_missing_argument_is_named(server):
    assert describe_failure(server, "verify")["argument"] == "id"
    assert describe_failure(server, "recall", query="x", minScore="high")["argument"] == "minScore"


@pytest.mark.parametrize("spelling", ["userId", "user_id", "user"])
def test_a_failures_command_selects_the_store_of_the_call(server, agent, spelling):
    agent.call("remember", content="kept")
    reply = describe_failure(server, "get_memory", id="mem_z", **{spelling: agent.user})
    root = server.root.resolve()
    flags = ["--user", agent.user, "--data-dir", str(root / "data"), "--key-dir", str(root / "keys")]
    assert (reply["code"], reply["command"]) == ("not_found", ["memseal", "recall", "WORDS", *flags])


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a path")
def test_a_command_with_a_path_that_is_not_utf8_is_still_sent(tmp_path):
    with serve(tmp_path, "--key-dir", tmp_path / os.fsdecode(b"caf\xe9")) as server:
        reply = describe_failure(server, "forget", id="mem_z")
    assert (reply["code"], reply["command"][:3]) == ("not_allowed", ["memseal", "forget", "ID"])


def test_verbose_logs_tracebacks_but_no_memory_query_or_argument(tmp_path):
    with start(tmp_path, "--verbose") as server:
        server.call("remember", content="hush plum", tags=["hush"], hush=1)
        assert server.call("recall", query="hush plum")["count"] == 1
        assert "Traceback" not in server.stderr
        assert "hush" in server.failure("get_memory", id="hush")
        server.failure("remember", content="hush", type="hush")
        server.failure("timeline", limit="hush")
        server.failure("query", sql="SELECT hush FROM memories WHERE id = ?", params=["hush"])
        assert "error" in server.request("tools/call", name="hush")
        # These fail in the mcp package, which has loggers of its own.
        assert "error" in server.request("tools/call", name="remember", arguments="hush")
        assert "error" in server.request("resources/read", uri="memseal://hush")
        assert "error" in server.request("hush")
        server.notify("notifications/cancelled", requestId={"hush": "hush"})
        server.write(line(tool_call("last", "remember", content="hush")).replace(b"}}}", b"}"))
        assert "error" in server.answer(None)
    log = server.stderr
    assert "recall took" in log and "get_memory failed (not_found)" in log
    assert "Traceback of NotFoundError:\n  File " in log
    assert "hush" not in log, log
