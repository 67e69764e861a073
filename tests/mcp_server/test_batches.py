"""JSON-RPC batches over stdio, which protocol 2025-03-26 alone has."""

import pytest

from tests.mcp_server.client import code_of, line, reply_of, request, serve, tool_call
from tests.mcp_server.test_stdio import ENDLESS

NOTICE = {"jsonrpc": "2.0", "method": "notifications/initialized"}


@pytest.fixture
def old(tmp_path_factory):
    with serve(tmp_path_factory.mktemp("batches"), roots=[], version="2025-03-26") as server:
        yield server


def answer_batch(server, *members):
    server.write(line(members))
    return server.answer("batch")


def test_a_batch_gets_one_array_with_an_answer_for_each_request(old):
    calls = [tool_call("a", "remember", content="one"), tool_call("b", "remember", content="half \ud83d")]
    others = [request("ping", "ping"), request("list", "tools/list"), request("again", "initialize"), 7]
    answers = {
        each["id"]: each for each in answer_batch(old, NOTICE, *others, *calls, tool_call("c", "timeline"))
    }

    assert answers.keys() == {"a", "b", "c", "ping", "list", "again", None}
    assert reply_of(answers["a"])["index"] == 0 and reply_of(answers["c"])["count"] == 1
    assert code_of(answers["b"]) == "invalid_input"
    assert answers["ping"]["result"] == {} and answers["list"]["result"]["tools"]
    assert answers["again"]["error"]["code"] == answers[None]["error"]["code"] == -32600


def test_notifications_and_cancelled_requests_get_no_answer(old):
    old.write(line([NOTICE, NOTICE]))
    cancel = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": "slow"}}
    answers = answer_batch(old, tool_call("slow", "query", sql=ENDLESS), cancel, tool_call("x", "isAttached"))
    assert [each["id"] for each in answers] == ["x"]


def test_a_repeated_id_is_answered_each_time_and_is_free_afterwards(old):
    assert len(answer_batch(old, *[tool_call("same", "isAttached")] * 3)) == 3
    old.write(line(tool_call("same", "isAttached")))
    assert reply_of(old.answer("same"))["attached"]


def test_an_empty_batch_is_refused_with_this_versions_null_id(old):
    old.write(b"[]\n")
    refusal = old.answer(None)
    assert (refusal["id"], refusal["error"]["code"]) == (None, -32600)


def test_a_later_version_refuses_a_batch_whole(server, agent):
    server.write(line([tool_call("batched", "remember", content="no", userId=agent.user)]))
    assert server.answer(None)["error"]["code"] == -32600
    assert agent.call("timeline")["count"] == 0
