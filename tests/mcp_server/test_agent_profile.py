import json
import subprocess

import pytest

from tests.mcp_server.client import COMMAND, environment, start


def list_tools(server):

    return server.request("tools/list")["result"]["tools"]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with start(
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
    assert old == {"status": "remembered", "id": old["id"], "project": "shop", "space": "personal"}
    new = server.call("remember", content="Deploys go out on Thursdays.")
    assert [each["id"] for each in new["similar"]] == [old["id"]] and "call relate" in new["note"]
    server.call("relate", **{"from": new["id"], "to": old["id"], "relation": "supersedes"})
    (entry,) = server.call("recall", query="when do deploys go out")["entries"]
    assert entry.keys() == {"id", "date", "content", "score"} and entry["id"] == new["id"]
    assert server.call("recall", query="yes go ahead")["entries"] == []
    assert server.call("recall", query="yes go ahead", minScore=0)["entries"]
    assert server.call("get_memory", id=old["id"])["supersededBy"] == new["id"]


def test_the_variable_chooses_the_profile_and_tools_overrides_its_list(tmp_path):
    with start(tmp_path, "--tools", "recall,timeline", env={"MEMSEAL_PROFILE": "agent"}) as server:
        assert [tool["name"] for tool in list_tools(server)] == ["recall", "timeline"]
        assert server.call("recall", query="anything") == {"status": "not_found", "entries": []}
    done = subprocess.run(
        COMMAND, env=environment(tmp_path, MEMSEAL_PROFILE="tiny"), input=b"", capture_output=True
    )
    assert done.returncode == 2 and b"full or agent" in done.stderr
