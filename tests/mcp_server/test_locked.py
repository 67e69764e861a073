"""What a server does while another process holds a store's lock."""

import asyncio
import sys
from contextlib import contextmanager

import httpx2
import pytest
from mcp import Client

from ledger import Ledger
from ledger.api import Spaces
from ledger.store.index.snapshot import Writer
from ledger.system.locks import FileLock
from mcp_server.ledgers import MAX_OPEN
from mcp_server.tools import TOOLS
from tests.mcp_server.client import (
    PATIENCE,
    code_of,
    line,
    reply_of,
    sdk_transport,
    serve,
    serve_http,
    start,
    tool_call,
    wait_until,
)
from tests.mcp_server.test_http import Session, plausible_call
from tests.mcp_server.test_roots import call


@contextmanager
def locked(root):
    """Hold the lock of the only store so far. To the server, another `FileLock` is as another process."""
    (lock,) = root.glob("keys/stores/*/lock")
    with FileLock(lock):
        yield


def contents(timeline):
    return [entry["content"] for entry in reversed(timeline["entries"])]


def stored(root, user=None):
    with Ledger(root / "data", root / "keys", user) as ledger:
        return contents(ledger.timeline())


def test_reads_pass_waiting_writes_which_keep_their_order_and_land_once(tmp_path):
    with serve(tmp_path, "--multi-user") as server:
        server.call("remember", content="first")
        with locked(tmp_path):
            writes = [server.send("remember", content=f"note {number}") for number in range(20)]
            cancelled = [writes.pop(0), writes.pop(5)]
            assert server.call("recall", query="first")["count"] == 1
            detached = server.send("detachUser")  # It has an access to save.
            for request_id in cancelled:
                server.notify("notifications/cancelled", requestId=request_id)
            assert contents(server.call("timeline")) == ["first"]
            assert server.call("remember", content="another store", userId="ana")["index"] == 0
            assert not any(map(server.has_answered, writes))
        for request_id in (*writes, detached):
            reply_of(server.answer(request_id))
        assert not any(map(server.has_answered, cancelled))
    assert stored(tmp_path) == ["first", *(f"note {number}" for number in range(20) if number not in (0, 6))]


@pytest.mark.parametrize("mode", ["legacy", "auto"])
def test_a_write_that_the_sdk_client_cancels_never_lands(tmp_path, mode):
    async def use():
        async with asyncio.timeout(PATIENCE), Client(sdk_transport(tmp_path), mode=mode) as client:
            await call(client, "remember", content="first")
            with locked(tmp_path):
                write = asyncio.create_task(call(client, "remember", content="cancelled"))
                await asyncio.sleep(0)
                assert contents(await call(client, "timeline")) == ["first"]
                assert write.cancel()
                await asyncio.wait([write])
                await call(client, "timeline")  # The server has now read the cancellation.
            await call(client, "remember", content="last")

    asyncio.run(use())
    assert stored(tmp_path) == ["first", "last"]


def test_writes_that_wait_when_the_input_ends_are_refused(tmp_path):
    with serve(tmp_path) as server:
        server.call("remember", content="first")
        with locked(tmp_path):
            writes = [server.send("remember", content="abandoned") for _ in range(3)]
            server.close()
        for request_id in writes:
            assert code_of(server.answer(request_id)) == "locked"
    assert stored(tmp_path) == ["first"]


@pytest.mark.skipif(sys.platform == "win32", reason="Windows ends a process without a signal")
def test_a_write_that_waits_when_the_server_is_told_to_stop_is_refused(tmp_path):
    with start(tmp_path) as server:
        server.call("remember", content="first")
        with locked(tmp_path):
            write = server.send("remember", content="abandoned")
            server.call("recall", query="first")  # The server stays until it has saved this access.
            server.process.terminate()
            assert code_of(server.answer(write)) == "locked"
    assert stored(tmp_path) == ["first"]


def test_no_quick_tool_takes_a_lock_after_its_commit_so_each_is_safe_to_run_again(machine, monkeypatch):
    ledger, steps = machine(agent=True), []
    memory = ledger.remember("first")["id"]
    other = ledger.remember("second")["id"]
    for owner, name in ((FileLock, "__enter__"), (Writer, "seal")):

        def record(self, name=name, method=getattr(owner, name)):  # noqa: B008
            steps.append(name)
            return method(self)

        monkeypatch.setattr(owner, name, record)
    more = {"create_antipattern": {"content": "never"}, "relate": {"to": other}}
    for tool in (tool for tool in TOOLS.values() if tool.effect != "reads" and not tool.slow):
        arguments = plausible_call(tool.name, memory)["params"]["arguments"] | more.get(tool.name, {})
        steps.clear()
        getattr(ledger, tool.name)(**tool.reader.read(arguments)[0])
        assert steps[steps.index("seal") :] == ["seal"], tool.name


@pytest.fixture
def web(tmp_path):
    with (
        serve_http(tmp_path, "--user", "ana") as server,
        httpx2.Client(trust_env=False, timeout=PATIENCE) as server.http,
    ):
        yield server


def test_a_write_whose_http_client_disconnects_never_lands(web, caplog, monkeypatch):
    def wait_for_log(text):
        wait_until(lambda: text in caplog.text)

    caplog.set_level("DEBUG", "memseal")
    monkeypatch.setattr("ledger.system.locks._REPORT_SECONDS", 0.01)
    ana = Session(web, "ana")
    ana.call("remember", content="first")
    headers = {
        "accept": "application/json, text/event-stream",
        "content-type": "application/json",
        "authorization": f"Bearer {ana.secret}",
        "mcp-session-id": ana.id,
    }
    with locked(web.root):
        write = line(tool_call("write", "remember", content="abandoned"))
        with web.http.stream("POST", web.url, content=write, headers=headers):
            wait_for_log("Waiting for")
            assert ana.call("timeline")["count"] == 1
        wait_for_log("remember failed (locked)")
    assert "check_wanted" in caplog.text  # and not the lock's own time limit
    assert stored(web.root, "ana") == ["first"]


def test_a_call_that_evicts_a_locked_store_does_not_wait_for_it(tmp_path, monkeypatch):
    closed = []

    def close_patiently(spaces, close=Spaces.close):
        """Wait for the store's lock with no time limit, so that only a hang can fail the test."""
        if spaces.exists():
            with FileLock(spaces.log.keys.folder / "lock"):
                closed.append(spaces.paths.user)
        close(spaces)

    monkeypatch.setattr(Spaces, "close", close_patiently)
    with (
        serve_http(tmp_path, "--user", "ana") as web,
        httpx2.Client(trust_env=False, timeout=PATIENCE) as web.http,
    ):
        ana = Session(web, "ana")
        ana.call("remember", content="first")
        with locked(tmp_path):
            for number in range(MAX_OPEN):
                assert Session(web, f"user{number}").call("timeline")["count"] == 0
            assert not ana.call("isAttached")["attached"]
            assert "ana" not in closed
    assert "ana" in closed
