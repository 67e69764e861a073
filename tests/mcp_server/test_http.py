"""Streamable HTTP, against a real server on a loopback port."""

import asyncio
import json
import re
import sys
from contextlib import asynccontextmanager
from functools import partial

import httpx2
import pytest
from mcp import Client, MCPError
from mcp.client.streamable_http import streamable_http_client
from mcp.server import Server

from ledger import Ledger
from ledger.errors import InputError
from ledger.store import tokens
from mcp_server import http
from mcp_server.options import read_options
from mcp_server.tools import TOOLS
from tests.mcp_server.client import (
    PATIENCE,
    code_of,
    line,
    reply_of,
    request,
    serve_http,
    start_http,
    tool_call,
)

HELLO = request(
    0, "initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo={"name": "t", "version": "1"}
)


@pytest.fixture(scope="module")
def web(tmp_path_factory):
    root = tmp_path_factory.mktemp("http")
    with (
        start_http(root, "--allow-forget", "--allowed-host", "memory.example") as server,
        httpx2.Client(trust_env=False, timeout=PATIENCE) as server.http,
    ):
        yield server


def post(web, message, secret=None, **headers):
    headers |= {"accept": "application/json, text/event-stream", "content-type": "application/json"}
    headers |= {"authorization": f"Bearer {secret}"} if secret else {}
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    body = line(message) if isinstance(message, dict) else message
    return web.http.post(web.url, content=body, headers=headers)


class Session:
    def __init__(self, web, user):
        self.web = web
        self.token, self.secret = tokens.add(web.root / "keys", user)
        self.id = post(web, HELLO, self.secret).headers["mcp-session-id"]

    def answer(self, message):
        response = post(self.web, message, self.secret, mcp_session_id=self.id)
        return json.loads(re.search(r"\{.*", response.text)[0])

    def call(self, tool, **arguments):
        return reply_of(self.answer(tool_call(1, tool, **arguments)))


def plausible_call(tool, memory_id, **more):
    """Return a call that would work for the owner of the memory."""
    values = {"id": memory_id, "from": memory_id, "to": memory_id, "sql": "SELECT * FROM memories"}
    required = {a.name: values.get(a.name, "secret") for a in TOOLS[tool].arguments if a.required}
    return tool_call(1, tool, **required, **more)


@asynccontextmanager
async def sdk_client(url, secret=None, **options):
    headers = {"Authorization": f"Bearer {secret}"} if secret else {}
    async with (
        httpx2.AsyncClient(headers=headers, trust_env=False, timeout=PATIENCE) as session,
        Client(streamable_http_client(url, http_client=session), **options) as client,
    ):
        yield client


def test_the_first_start_prints_a_config_that_the_sdk_client_works_with(web):
    config = json.loads(re.search(r"^\{.*^\}", web.stderr, re.S | re.M)[0])["mcpServers"]["memseal"]
    secret = config["headers"]["Authorization"].removeprefix("Bearer ")

    async def use(mode):
        async with sdk_client(config["url"], secret, mode=mode) as client:
            assert len((await client.list_tools()).tools) == len(TOOLS)
            calls = [
                client.call_tool("remember", {"content": f"{mode} {n}", "type": "preference"})
                for n in range(10)
            ]
            assert not any(result.is_error for result in await asyncio.gather(*calls))
            assert f"{mode} 9" in (await client.read_resource("memseal://briefing")).contents[0].text
            return client.protocol_version

    async def both():
        return await asyncio.gather(use("legacy"), use("auto"))

    assert asyncio.run(both()) == ["2025-11-25", "2026-07-28"]
    chain = Session(web, "default").call("chain")
    assert (chain["valid"], chain["totalEntries"]) == (True, 20)


def test_no_token_a_wrong_one_and_a_removed_one_get_nothing_from_any_tool(web):
    owner, revoked = Session(web, "olga"), Session(web, "olga")
    memory = owner.call("remember", content="olga's secret")
    assert revoked.call("timeline")["count"] == 1
    tokens.remove(web.root / "keys", revoked.token.id)

    for secret in (None, "memseal_wrong", owner.token.id, revoked.secret):
        for message in (
            HELLO,
            request(1, "resources/read", uri="memseal://briefing"),
            *(plausible_call(tool, memory["id"]) for tool in TOOLS),
        ):
            response = post(web, message, secret, mcp_session_id=revoked.id)
            assert response.status_code == 401
            assert response.headers["www-authenticate"].startswith("Bearer")
            assert "olga" not in response.text
    for method in ("GET", "DELETE"):
        assert web.http.request(method, web.url, headers={"mcp-session-id": owner.id}).status_code == 401
    with Ledger(web.root / "data", web.root / "keys", owner.token.user) as hers:
        assert [change["action"] for change in hers.log()["changes"]] == ["remember"]
        assert len(hers.receipts()["receipts"]) == 1


def test_one_users_token_gets_nothing_of_anothers_from_any_tool(web):
    ana, ben = Session(web, "ana"), Session(web, "ben")
    memory = ana.call("remember", content="secret plum", type="preference")
    ben.call("remember", content="ben's own", userId="ben")

    for tool in TOOLS:
        for spelling in ("userId", "user_id"):
            answer = ben.answer(plausible_call(tool, memory["id"], **{spelling: "ana"}))
            assert code_of(answer) == "not_allowed"
        assert "plum" not in json.dumps(ben.answer(plausible_call(tool, memory["id"])))
    assert "plum" not in json.dumps(ben.answer(request(1, "resources/read", uri="memseal://briefing")))
    assert ben.call("listUsers") == {"users": ["ben"], "count": 1, "maxActiveUsers": 10}
    assert post(web, tool_call(1, "timeline"), ben.secret, mcp_session_id=ana.id).status_code == 404
    assert ana.call("isAttached")["attached"]
    assert ana.call("chain")["totalChecked"] == 1


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"host": "other.example"}, 421),
        ({"host": "localhost.other.example"}, 421),
        ({"host": "192.0.2.1"}, 421),
        ({"origin": "https://other.example"}, 403),
        ({"origin": "null"}, 403),
        ({"host": "localhost:1", "origin": "http://[::1]:6274"}, 200),
        ({"host": "Memory.Example", "origin": "https://memory.example"}, 200),
    ],
)
def test_only_known_hosts_and_origins_are_served(web, headers, status):
    assert post(web, HELLO, Session(web, "hosts").secret, **headers).status_code == status


def test_a_body_follows_the_rules_of_a_line(web):
    session = Session(web, "bodies")
    call = line(tool_call(1, "remember", content="caf?"))

    assert session.answer(b"hello?")["error"]["code"] == -32700
    assert code_of(session.answer(call.replace(b"?", b"\xe9"))) == "invalid_input"
    assert code_of(session.answer(call.replace(b"?", b"\\ud83d"))) == "invalid_input"
    for body in (b" " * 2**24 + call, iter([b" " * 2**24, call])):
        assert "16 MiB" in session.answer(body)["error"]["message"]
    assert reply_of(session.answer(b"\xef\xbb\xbf" + b" " * 2**23 + call))["index"] == 0


def test_a_batch_is_served_in_order_under_the_version_that_has_batches(web):
    session = Session(web, "batches")
    send = partial(post, web, secret=session.secret, mcp_session_id=session.id)
    notice = {"jsonrpc": "2.0", "method": "notifications/initialized"}
    calls = [tool_call(1, "remember", content="one"), tool_call(2, "remember", content="half \ud83d")]
    batch = line([notice, *calls, HELLO, tool_call(3, "timeline")])

    response = send(batch)
    assert response.headers["content-type"] == "text/event-stream"
    answers = {each["id"]: each for each in map(json.loads, re.findall(r"^data: (.+)", response.text, re.M))}
    assert list(answers) == [1, 2, 0, 3] and answers[0]["error"]["code"] == -32600
    assert code_of(answers[2]) == "invalid_input" and reply_of(answers[3])["count"] == 1

    assert send(line([notice, notice])).status_code == 202
    assert send(batch, mcp_session_id="unknown").status_code == 404
    for refused in (send(b"[]"), send(batch, mcp_protocol_version="2025-06-18"), send(line([notice] * 1001))):
        assert refused.status_code == 400 and refused.json().keys() == {"jsonrpc", "error"}
    assert session.call("timeline")["count"] == 1


def test_the_sdk_client_is_told_why_its_token_was_refused(web):
    async def use():
        async with sdk_client(web.url, "memseal_wrong", mode="legacy"):
            pass

    with pytest.raises(ExceptionGroup) as raised:
        asyncio.run(use())
    assert raised.group_contains(MCPError, match="memseal token add")


def test_a_token_from_the_environment_is_valid_for_its_one_user(tmp_path):
    variables = {"DUCKPOND_BEARER_TOKEN": "from-the-environment", "DUCKPOND_BEARER_TOKEN_USER_ID": "ana"}
    with start_http(tmp_path, env=variables) as web, httpx2.Client(trust_env=False) as web.http:

        async def use():
            async with sdk_client(web.url, "from-the-environment") as client:
                await client.call_tool("remember", {"content": "counted"})
                await client.call_tool("recall", {"query": "counted"})

        asyncio.run(use())
        assert post(web, HELLO, "from-the-environmen").status_code == 401
    assert tokens.list_tokens(tmp_path / "keys") == []
    assert "from-the-environment" not in web.stderr
    with Ledger(tmp_path / "data", tmp_path / "keys", "ana") as ledger:
        (memory,) = ledger.timeline()["entries"]
        # SIGTERM saved it. Windows ends a process without a signal.
        assert ledger.get_memory(memory["id"])["accessCount"] == 1 or sys.platform == "win32"


def test_no_auth_serves_loopback_without_a_token_but_no_other_site(tmp_path):
    with serve_http(tmp_path, "--no-auth") as web, httpx2.Client(trust_env=False) as web.http:
        assert post(web, HELLO).status_code == 200
        assert post(web, HELLO, origin="https://other.example").status_code == 403

        port = re.search(r":(\d+)/", web.url)[1]
        with pytest.raises(InputError, match="--port"):
            http.serve_http(Server("second"), read_options(["-t", "http", "-p", port]).http, tmp_path, "ana")
    assert tokens.list_tokens(tmp_path / "keys") == []


def test_health_needs_no_token_and_tells_nothing(web):
    url = web.url.removesuffix("mcp") + "health"
    before = web.http.get(url, headers={"host": "10.1.2.3"})
    Session(web, "healthy").call("remember", content="one more")
    assert (before.status_code, before.json()) == (200, {"status": "ok"})
    assert web.http.get(url).content == before.content


@pytest.mark.skipif(sys.platform == "win32", reason="Windows deletes no open file")
def test_a_user_who_is_deleted_beside_the_server_is_gone_and_can_start_again(web):
    first = Session(web, "leaver")
    first.call("remember", content="zanzibarite")
    assert first.call("recall", query="zanzibarite")["count"] == 1
    with Ledger(web.root / "data", web.root / "keys") as admin:
        admin.user_delete("leaver")
    assert post(web, HELLO, first.secret).status_code == 401

    second = Session(web, "leaver")
    assert second.call("recall", query="zanzibarite")["count"] == 0
    assert "warning" not in second.call("remember", content="a new start")
