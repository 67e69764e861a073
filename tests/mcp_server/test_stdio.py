"""The life of a stdio server: order, concurrency, and how it ends."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from ledger import Ledger
from ledger.system.locks import FileLock
from tests.mcp_server.client import (
    COMMAND,
    PATIENCE,
    environment,
    line,
    pipe_to_server,
    reply_of,
    serve,
    start,
    tool_call,
)

ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT count(*) FROM n"


def open_store(root, user=None):
    return Ledger(root / "data", root / "keys", user)


def test_piped_calls_with_no_initialize_are_all_answered_in_order(tmp_path):
    calls = [tool_call(number, "remember", content=f"note {number}") for number in range(100)]
    calls += [tool_call("recall", "recall", query="42"), tool_call("chain", "chain")]
    done = subprocess.run(
        COMMAND, input=b"".join(map(line, calls)).strip(), env=environment(tmp_path), capture_output=True
    )

    assert (done.returncode, done.stderr) == (0, b"")
    *remembered, recalled, chain = answers = [json.loads(raw) for raw in done.stdout.splitlines()]
    assert [answer["id"] for answer in answers] == [call["id"] for call in calls]
    assert [reply_of(answer)["index"] for answer in remembered] == list(range(100))
    assert reply_of(chain)["valid"]
    with open_store(tmp_path) as ledger:
        assert ledger.get_memory(reply_of(recalled)["entries"][0]["id"])["accessCount"] == 1


def test_a_client_may_send_far_more_than_a_pipe_holds_before_it_reads(tmp_path):
    calls = [tool_call(number, "recall", query=f"word{number} " * 400) for number in range(100)]
    with ThreadPoolExecutor() as pool, pipe_to_server(tmp_path) as (writing, reading, _), reading:
        pool.submit(writing.write, b"".join(map(line, calls))).result(PATIENCE)
        writing.flush()
        answers = [reading.readline() for _ in calls]
    assert sum(map(len, answers)) > 2**17
    assert [json.loads(raw)["id"] for raw in answers] == list(range(100))


def test_calls_sent_without_waiting_take_effect_in_order(agent):
    sent = [agent.send("execute", sql="CREATE TABLE seen (n)")]
    for number in range(50):
        sent.append(agent.send("remember", content=f"note {number}"))
        if number % 10 == 0:
            sent.append(agent.send("execute", sql="INSERT INTO seen VALUES (?)", params=[number]))
    seen = agent.send("query", sql="SELECT n FROM seen ORDER BY rowid")
    timeline = agent.send("timeline")

    for request_id in sent:
        reply_of(agent.answer(request_id))
    assert reply_of(agent.answer(seen))["rows"] == [{"n": number} for number in range(0, 50, 10)]
    newest_first = [entry["content"] for entry in reply_of(agent.answer(timeline))["entries"]]
    assert newest_first == [f"note {number}" for number in reversed(range(50))]


def test_pipelined_statements_keep_their_order_even_when_slow(server, agent, monkeypatch):
    # Each slow statement outlasts the head start, after which other kinds of call would overtake it.
    monkeypatch.setattr("mcp_server.scheduler.HEAD_START_SECONDS", 0.01)
    slow = f"({ENDLESS.replace('FROM n)', 'FROM n WHERE i < 300000)')})"
    agent.call("execute", sql="CREATE TABLE t (n)")
    before = agent.send("query", sql=f"SELECT {slow} AS slow, count(*) AS n FROM t")
    quick_write = agent.send("execute", sql="INSERT INTO t VALUES (1)")
    between = agent.send("query", sql="SELECT count(*) AS n FROM t")
    agent.send("execute", sql=f"INSERT INTO t SELECT {slow}")
    after = agent.send("query", sql="SELECT count(*) AS n FROM t")

    reply_of(agent.answer(quick_write))
    assert server.has_answered(before)
    assert [reply_of(agent.answer(each))["rows"][0]["n"] for each in (before, between, after)] == [0, 1, 2]


def test_other_calls_are_answered_while_an_endless_statement_runs(server, agent):
    agent.call("remember", content="before")
    endless = agent.send("query", sql=ENDLESS)

    agent.call("remember", content="meanwhile")
    assert agent.call("recall", query="meanwhile")["count"] == 1
    assert agent.call("query", sql="SELECT count(*) AS n FROM memories")["rows"] == [{"n": 2}]
    assert agent.call("detachUser")["success"]
    assert not server.has_answered(endless)
    server.notify("notifications/cancelled", requestId=endless)


def test_a_statement_that_is_cancelled_while_it_runs_changes_nothing(server, agent):
    agent.call("execute", sql="CREATE TABLE t (n)")
    slow = ENDLESS.replace("FROM n)", "FROM n WHERE i < 5000000)")
    running = agent.send("execute", sql=f"INSERT INTO t VALUES (1); INSERT INTO t {slow}")
    while not (server.root / "data" / agent.user / "workspace.db-journal").exists():
        agent.call("timeline")
        assert not server.has_answered(running)
    server.notify("notifications/cancelled", requestId=running)

    agent.call("execute", sql="INSERT INTO t VALUES (2)")
    assert agent.call("query", sql="SELECT n FROM t")["rows"] == [{"n": 2}]
    assert not server.has_answered(running)


def test_waiting_for_the_lock_holds_up_neither_ping_nor_the_calls_behind_a_forget(tmp_path):
    with serve(tmp_path, "--allow-forget") as server:
        memory = server.call("remember", content="first")
        lock = FileLock(next(tmp_path.glob("keys/stores/*/lock")))
        with lock:
            write = server.send("remember", content="second")
            for _ in range(3):
                assert server.request("ping")["result"] == {}
            assert not server.has_answered(write)
        assert reply_of(server.answer(write))["index"] == 1

        with lock:
            forget = server.send("forget", id=memory["id"])
            cancelled = server.send("forget", id="mem_unknown")
            server.notify("notifications/cancelled", requestId=cancelled)
            assert server.call("timeline")["count"] == 2
            assert not server.has_answered(forget)
        reply_of(server.answer(forget))
        assert server.call("timeline")["count"] == 1


def test_eight_servers_write_to_one_new_store_at_once(tmp_path):
    def write(server):
        sent = [server.send("remember", content=f"{id(server)} {number}") for number in range(25)]
        return [reply_of(server.answer(request_id))["index"] for request_id in sent]

    with ExitStack() as stack, ThreadPoolExecutor(8) as pool:
        # Those in this process have files and locks of their own, as another process has.
        servers = [stack.enter_context(start(tmp_path))]
        servers[0].call("isAttached")
        servers += [stack.enter_context(serve(tmp_path)) for _ in range(7)]
        indexes = list(pool.map(write, servers))

    assert sorted(index for written in indexes for index in written) == list(range(200))
    with open_store(tmp_path) as ledger:
        assert ledger.chain()["totalEntries"] == 200
        assert ledger.audit()["valid"]


@pytest.mark.skipif(sys.platform == "win32", reason="Windows ends a process without a signal")
def test_a_pause_on_a_non_blocking_pipe_does_not_end_the_server_and_sigterm_does_after_saving(tmp_path):
    launcher = "import os, sys; os.set_blocking(0, False); os.execv(sys.argv[1], sys.argv[1:])"
    with start(tmp_path, command=[sys.executable, "-c", launcher, *COMMAND]) as server:
        memory = server.call("remember", content="counted")
        server.call("recall", query="counted")
        server.process.terminate()
        assert server.process.wait(PATIENCE) == 0
    assert not list(tmp_path.glob("keys/servers/*"))
    with open_store(tmp_path) as ledger:
        assert ledger.get_memory(memory["id"])["accessCount"] == 1


def test_a_server_that_nobody_reads_any_more_exits(tmp_path):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(COMMAND, env=environment(tmp_path), bufsize=0, **pipes) as server:
        server.stdout.close()
        server.stdin.write(line(tool_call(1, "remember", content="still kept")))
        assert server.wait(PATIENCE) == 0
        assert server.stderr.read() == b""
    with open_store(tmp_path) as ledger:
        assert ledger.timeline()["count"] == 1


NOISY = """
import os
from mcp.server import Server
from mcp_server.stdio import serve_stdio

async def call(context, params):
    print("from Python", flush=True)
    os.write(1, b"from a C library")
    return {"content": [{"type": "text", "text": "{}"}]}

serve_stdio(Server("noisy", on_call_tool=call))
"""


def test_whatever_is_printed_goes_to_standard_error():
    done = subprocess.run([sys.executable, "-c", NOISY], input=line(tool_call(1, "any")), capture_output=True)
    assert reply_of(json.loads(done.stdout)) == {}
    assert done.stderr.splitlines() == [b"from Python", b"from a C library"]
