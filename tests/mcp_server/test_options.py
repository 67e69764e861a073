import re
import shutil
import socket
import subprocess
import sys
import time

import pytest

from ledger.errors import InputError
from mcp_server.main import main
from mcp_server.options import read_options
from mcp_server.tools import instructions
from tests.mcp_server.client import PATIENCE, environment, serve, start
from tests.needs import FIXTURES, program

CORE = {"remember", "recall", "verify", "chain", "timeline", "export", "get_memory", "briefing"}


@pytest.mark.parametrize(
    ("flags", "tools"),
    [
        ("--tools core", CORE),
        ("--tools core --allow-forget", CORE | {"forget"}),
        ("--tools core,query", CORE | {"query"}),
        ("--tools recall,remember,", {"recall", "remember"}),
        ("--tools core --read-only --allow-forget", CORE - {"remember"}),
    ],
)
def test_flags_choose_the_tools(flags, tools):
    assert set(read_options(flags.split()).tools) == tools


def test_forget_is_offered_only_when_allowed_and_otherwise_the_instructions_point_to_the_command():
    usual, allowed = read_options([]).tools, read_options(["--allow-forget"]).tools
    assert set(allowed) - set(usual) == {"forget"}
    assert "memseal forget" in instructions(usual)
    assert "memseal forget" not in instructions(allowed)
    assert "reinforce" not in instructions(read_options(["--tools", "core"]).tools)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--tools recal", "Unknown tool 'recal'"),
        ("--tools forget", "--allow-forget"),
        ("-t http --no-auth --host 0.0.0.0", "loopback only"),
        ("-t http --no-auth --allowed-host memory.example", "loopback only"),
    ],
)
def test_flags_that_cannot_work_are_refused(flags, message):
    with pytest.raises(InputError, match=message):
        read_options(flags.split())


def test_bad_usage_exits_2_with_a_message(capsys):
    assert main(["--tools", "recal"]) == 2
    with pytest.raises(SystemExit, match="2"):
        main(["-p", "70000"])
    printed = capsys.readouterr()
    assert printed.out == ""
    assert "Unknown tool" in printed.err and "0 to 65535" in printed.err


@pytest.mark.parametrize(
    ("variable", "value", "port"),
    [("MEMSEAL_UI", "1", 4000), ("DUCKPOND_UI_ENABLED", "true", 4000), ("MEMSEAL_UI", "false", None)],
)
def test_a_variable_turns_the_viewer_on(monkeypatch, variable, value, port):
    monkeypatch.setenv(variable, value)
    assert read_options(["--ui-internal-port", "4213"]).ui_port == port


def test_a_read_only_server_changes_nothing(machine, tmp_path):
    ledger = machine(user="ana")
    ledger.remember("only read")
    before = ledger.checkpoint()

    paths = ("--data-dir", tmp_path / "laptop" / "data", "--key-dir", tmp_path / "laptop" / "keys")
    with serve(tmp_path, "--read-only", "--auto-decay", "--multi-user", "--user", "ana", *paths) as server:
        assert all(tool["annotations"]["readOnlyHint"] for tool in server.tools().values())
        assert server.call("recall", query="read")["count"] == 1
        assert server.code("remember", content="more") == "read_only"
        assert server.code("execute", sql="CREATE TABLE t (a)") == "read_only"
        assert server.call("timeline", userId="nobody")["count"] == 0
        assert "toFile" not in str(server.tools()["export"])
        assert server.code("export", toFile=True) == "read_only"
        assert len(server.call("export")["entries"]) == 1
    assert not list(tmp_path.rglob("exports"))
    assert ledger.checkpoint() == before
    assert [path.name for path in (tmp_path / "laptop" / "data").iterdir()] == ["ana"]


def test_auto_decay_charges_idle_weeks_with_no_call(tmp_path):
    remember = [sys.executable, "-c", "from ledger import Ledger; Ledger(user='ana').remember('idle')"]
    subprocess.run([program("faketime"), "-f", "-22d", *remember], env=environment(tmp_path), check=True)

    with serve(tmp_path, "--auto-decay", env={"DUCKPOND_DEFAULT_USER": "ana"}) as server:
        for _ in range(PATIENCE * 10):
            if (fitness := server.call("timeline")["entries"][0]["fitness"]) < 1:
                break
            time.sleep(0.1)
        assert fitness == 0.857375


def test_a_tool_that_is_not_offered_says_how_to_get_it(tmp_path):
    with serve(tmp_path, "--tools", "core") as server:
        id = server.call("remember", content="kept")["id"]
        assert server.code("forget", id=id) == server.code("reinforce", id=id) == "not_allowed"
        assert "memseal forget" in server.failure("forget", id=id)
        assert "--tools" in server.failure("reinforce", id=id)


def test_the_user_flag_names_the_configured_user_who_alone_adopts_the_old_store(tmp_path):
    (tmp_path / "data").mkdir()
    shutil.copy(FIXTURES / "samples" / "verifiable-memory-mcp" / "memory.db", tmp_path / "data")
    with serve(tmp_path, "--user", "ana", "--multi-user") as server:
        assert server.call("recall", query="billing", userId="default")["totalEntries"] == 0
        assert server.call("recall", query="billing")["totalEntries"] == 9
    assert sorted(path.name for path in (tmp_path / "data").iterdir()) == ["ana", "memory.db"]


def test_a_busy_viewer_port_never_stops_a_server_and_ignored_variables_are_named_without_values(tmp_path):
    ignored = [
        f"DUCKPOND_{name}" for name in ("S3_BUCKET", "R2_BUCKET", "OAUTH_PASSWORD", "BASIC_AUTH_PASSWORD")
    ]
    variables = dict.fromkeys(ignored, "hush") | {"DUCKPOND_THREADS": "2", "DUCKPOND_S3_REGION": ""}
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        start(tmp_path, "--ui", "--ui-port", taken.getsockname()[1], env=variables) as server,
    ):
        server.wait_for_log("the viewer is on port")
        assert server.call("remember", content="served all the same")["index"] == 0
    assert sorted(re.findall(r"DUCKPOND_\w+", server.stderr)) == sorted(ignored)
    assert "memseal sync" in server.stderr and "memseal token add" in server.stderr
    assert "hush" not in server.stderr
