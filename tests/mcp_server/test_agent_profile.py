import json
from statistics import mean

import pytest

from mcp_server.main import main
from tests.bench.sets import load, read_set
from tests.mcp_server.client import serve
from tests.needs import FIXTURES


def list_tools(server):
    return server.request("tools/list")["result"]["tools"]


@pytest.fixture
def server(tmp_path_factory):
    with serve(
        tmp_path_factory.mktemp("agent"), "--profile", "agent", env={"MEMSEAL_PROJECT": "shop"}
    ) as started:
        yield started


def test_few_tools_are_listed_and_the_others_answer(server):
    tools = list_tools(server)
    assert len(tools) <= 9 and len(json.dumps({"tools": tools}).encode()) <= 4500
    assert {"remember", "recall", "get_memory", "log_correction", "verify"} <= {
        tool["name"] for tool in tools
    }
    assert server.call("timeline")["status"] == "ok"


def test_replies_are_short_and_a_stale_fact_can_be_replaced(server):
    old = server.call("remember", content="Deploys go out on Tuesdays.", category="workflow")
    assert old == {"status": "remembered", "id": old["id"], "project": "shop"}
    new = server.call("remember", content="Deploys go out on Thursdays.")
    assert [each["id"] for each in new["similar"]] == [old["id"]] and "call relate" in new["note"]
    server.call("relate", **{"from": new["id"], "to": old["id"], "relation": "supersedes"})
    (entry,) = server.call("recall", query="when do deploys go out")["entries"]
    assert entry.keys() == {"id", "date", "content", "score"} and entry["id"] == new["id"]
    assert server.call("recall", query="write a haiku")["entries"] == []
    assert server.call("recall", query="yes go ahead")["entries"] == []
    assert server.call("recall", query="yes go ahead", minScore=0)["entries"]
    assert server.call("get_memory", id=old["id"])["supersededBy"] == new["id"]


def test_the_variable_chooses_the_profile_and_tools_overrides_its_list(tmp_path, monkeypatch):
    with serve(tmp_path, "--tools", "recall,timeline", env={"MEMSEAL_PROFILE": "agent"}) as server:
        assert [tool["name"] for tool in list_tools(server)] == ["recall", "timeline"]
        reply = server.call("recall", query="anything")
        assert (reply["status"], reply["entries"]) == ("not_found", []) and "count" not in reply
    monkeypatch.setenv("MEMSEAL_PROFILE", "tiny")
    assert main([]) == 2


def test_the_tools_that_hooks_replace_are_not_listed_and_still_answer(tmp_path):
    with serve(tmp_path, "--profile", "agent", "--hooks") as server:
        for tool, arguments in (("briefing", {}), ("check_antipatterns", {"task": "deploy"})):
            assert tool not in server.tools() and tool not in server.greeting["instructions"]
            assert server.call(tool, **arguments)["status"] == "ok"
    with serve(tmp_path, "--profile", "agent", "--hooks", "--tools", "briefing") as server:
        assert list(server.tools()) == ["briefing"]


def test_the_tools_that_save_ask_for_cues_which_cost_a_reader_nothing(server):
    for tool in ("remember", "log_correction"):
        assert server.tools()[tool]["inputSchema"]["properties"]["cues"]["description"]
    cues = ["Do I need a release note, or not?"]
    id = server.call("remember", content="Each fix adds a line to CHANGES.md.", cues=cues)["id"]
    assert server.call("get_memory", id=id)["cues"] == cues
    (entry,) = server.call("recall", query="CHANGES.md", minScore=0)["entries"]
    assert "cues" not in entry


def test_a_reply_names_the_space_once_there_is_a_team(ledger, tmp_path):
    ledger.team_create("shop", tmp_path / "place", projects=["shop"], person="Ana")
    with serve(tmp_path / "laptop", "--profile", "agent", env={"MEMSEAL_PROJECT": "shop"}) as server:
        assert server.call("remember", content="Deploys go out on Tuesdays.")["space"] == "shop"
        assert server.call("remember", content="I like tabs.", private=True)["space"] == "personal"


def test_a_recall_on_the_coding_set_takes_at_most_300_tokens_on_average(ledger, tmp_path):
    _, memories, questions = read_set(FIXTURES / "recall" / "coding")
    load(ledger, memories, tmp_path)
    replies = []
    for project in {question["project"] for question in questions}:
        with serve(tmp_path / "laptop", "--profile", "agent", env={"MEMSEAL_PROJECT": project}) as server:
            queries = [each["query"] for each in questions if each["project"] == project]
            replies += [server.answer(server.send("recall", query=query)) for query in queries]
    tokens = [len(each["result"]["content"][0]["text"]) / 4 for each in replies]
    assert mean(tokens) <= 300
