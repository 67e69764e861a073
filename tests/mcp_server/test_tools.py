"""Every tool, as a client sees it."""

import json
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import apsw
from jsonschema import Draft202012Validator

from ledger import Ledger
from ledger.memory.sql.replies import VIEWS
from ledger.proof.verifier.main import main as verify
from mcp_server.tools import CORE, TOOLS
from tests.mcp_server.client import PATIENCE


def ids(reply):
    return [entry["id"] for entry in reply["entries"]]


def test_every_tool_does_its_job(server, agent):
    used = set()

    def call(tool, **arguments):
        used.add(tool)
        reply = agent.call(tool, **arguments)
        assert "ignored" not in reply and "warning" not in reply
        return reply

    labels = {"tags": ["ops"], "category": "decision", "project": "shop"}
    old = call("remember", content="We deploy on Mondays.", **labels)["id"]
    new = call("remember", content="We deploy on Tuesdays.", supersedes=old)["id"]
    tabs = call("remember", content="Use tabs in Makefiles.", type="preference")["id"]
    stale = call("remember", content="The cache lives in Redis.")["id"]
    assert ids(call("recall", query="deploy", since="2020-01-01", project="shop")) == [new]
    assert ids(call("recall", query="deploy", tag="ops", project="shop", includeArchived=True)) == [old]
    assert ids(call("timeline", limit=2, until="2999-01-01")) == [stale, tabs]
    assert "Use tabs" in call("briefing", maxChars=1000)["briefing"]
    assert call("get_memory", id=new[:12])["accessCount"] >= 1
    assert call("get_memory", id=tabs, offset=4)["content"] == "tabs in Makefiles."
    assert call("verify", id=new)["checks"]["signature"]["passed"]

    call("relate", **{"from": tabs, "to": new, "relation": "supports"})
    assert "supports" in json.dumps(call("get_memory", id=tabs)["relations"])
    assert [call("deprecate", id=stale)["fitness"] for _ in range(2)] == [0.5, 0.25]
    assert ids(call("get_at_risk", threshold=0.3)) == [stale]
    assert call("archive_low_fitness", threshold=0.3, dryRun=True)["archived"] == 1
    assert ids(call("list_memories", sort="oldest")) == [new, tabs, stale]
    assert call("archive_low_fitness", threshold=0.3)["ids"] == [stale]
    assert ids(call("list_memories", type="fact")) == [new]
    assert call("reinforce", id=stale)["fitness"] == 0.35
    assert [call("reinforce", id=tabs)["fitness"] for _ in range(5)] == [1.0] * 5
    assert [(e["id"], e["target"]) for e in call("get_promotions")["entries"]] == [(tabs, "CLAUDE.md")]
    assert call("decay_fitness", dryRun=False)["decayed"] == 0

    correction = call(
        "log_correction",
        mistake="Flushed the Redis cache in production",
        correction="Expire single keys",
        lesson="Never flush a production cache",
        category="workflow",
        memoryId=stale,
    )["id"]
    antipattern = call("create_antipattern", correctionId=correction)["id"]
    assert ids(call("check_antipatterns", task="flush the production cache")) == [antipattern]
    assert ids(call("check_antipatterns", task="write a haiku")) == []
    assert ids(call("get_corrections", category="workflow")) == [correction]
    assert call("get_correction_stats")["byCategory"] == {"workflow": 1}

    assert call("execute", sql="CREATE TABLE owners (id, owner)")["success"]
    call("execute", sql="INSERT INTO owners VALUES (?, ?)", params=[new, "ana"])
    sql = "SELECT content FROM memories JOIN owners USING (id) WHERE owner = ?"
    joined = call("query", sql=sql, params=["ana"])
    assert joined["rows"] == [{"content": "We deploy on Tuesdays."}]

    bundle = call("export")
    assert len(bundle["entries"]) == 6
    call("forget", id=old)
    assert call("verify", id=old)["status"] == "forgotten"
    written = call("export", toFile=True, limit=1, extends=bundle["logs"][0]["checkpoint"])
    assert (written["status"], written["memories"], written["erased"]) == ("written", 5, 1)
    assert Path(written["path"]).is_relative_to((server.root / "data" / agent.user).resolve())
    assert verify([written["path"], "--key", bundle["key"]]) == 0
    assert call("chain")["valid"]
    assert call("health_check")["integrity"]["valid"]

    stats = call("getUserStats")
    assert stats["attached"] and stats["lastAccess"].endswith("Z")
    assert min(stats["memoryUsage"], stats["storageUsage"], stats["queryCount"]) > 30
    assert agent.user in call("listUsers")["users"]
    assert call("detachUser")["success"]
    assert call("isAttached") == {"attached": False, "userId": agent.user}
    assert ids(call("recall", query="Tuesdays")) == [new]

    assert used == set(server.tools())


def test_the_list_of_tools_is_small_flat_and_annotated(server):
    tools = server.tools()
    assert len(json.dumps({"tools": list(tools.values())})) <= 13_000
    assert len(json.dumps({"tools": [tools[tool.name] for tool in CORE]})) <= 4_500

    for tool in tools.values():
        Draft202012Validator.check_schema(tool["inputSchema"])
        assert set(tool["inputSchema"]) <= {"type", "properties", "required"}
        for argument in tool["inputSchema"]["properties"].values():
            assert set(argument) <= {"type", "items", "enum", "description"}
            assert isinstance(argument["type"], str)
            assert ("items" in argument) == (argument["type"] == "array")

    def having(hint):
        return {name for name, tool in tools.items() if tool["annotations"].get(hint)}

    assert having("destructiveHint") == {"execute", "forget"}
    assert having("readOnlyHint") & {"remember", "recall", "reinforce", "query", "export"} == {
        "recall",
        "query",
    }
    listing_user = {name for name, tool in tools.items() if "userId" in tool["inputSchema"]["properties"]}
    assert listing_user == {"query", "execute", "listUsers", "getUserStats", "isAttached", "detachUser"}
    assert all(column in tools["query"]["description"] for view in VIEWS.values() for column in view)
    assert "Call briefing" in server.greeting["instructions"]


def test_sql_params_may_be_numbers(server, agent):
    arguments = {"sql": "SELECT length('four') > ? AS longer", "params": [2]}
    Draft202012Validator(server.tools()["query"]["inputSchema"]).validate(arguments)
    agent.call("remember", content="x")
    assert agent.call("query", **arguments)["rows"] == [{"longer": 1}]


def test_advice_names_the_callers_store_and_a_memory_stays_as_it_is(agent):
    text = "Run `memseal audit` weekly."
    agent.call("remember", content=text)
    assert agent.call("recall", query="weekly")["entries"][0]["content"] == text
    path = agent.call("export", toFile=True)["path"]
    with closing(sqlite3.connect(Path(path).parent.with_name("ledger.db"))) as db, db:
        db.execute("UPDATE entries SET record = replace(record, 'weekly', 'never')")
    (withheld,) = agent.call("timeline")["withheld"]
    assert f"`memseal audit --user {agent.user} " in withheld["reason"]
    assert f"`memseal audit --user {agent.user} " in agent.failure("get_memory", id=withheld["id"])


def test_an_unknown_tool_is_told_the_known_ones(server):
    error = server.answer(server.send("close"))["error"]
    assert error["code"] == -32602 and "remember, recall" in error["message"]


def test_each_tool_with_a_project_argument_learns_the_clients_project():
    takes_one = {
        name for name, tool in TOOLS.items() if "project" in tool.definition()["inputSchema"]["properties"]
    }
    assert {"remember", "recall"} < takes_one < {name for name, tool in TOOLS.items() if tool.needs_project}


def test_the_briefing_is_a_resource(server):
    server.call("remember", content="Answer in French.", type="preference")
    (resource,) = server.request("resources/list")["result"]["resources"]
    (content,) = server.request("resources/read", uri=resource["uri"])["result"]["contents"]
    assert content["text"].partition("\n\n(nonce ")[0] == server.call("briefing")["briefing"]
    assert "French" in content["text"]
    assert server.request("resources/read", uri="memseal://other")["error"]["code"] == -32002


def test_the_least_recently_used_of_eleven_stores_is_closed_with_its_accesses_saved(server):
    users = [f"crowd{number}" for number in range(11)]
    memory = server.call("remember", content="counted", userId=users[1])
    for user in (users[0], users[1], *users[2:10], users[0], users[10]):
        server.call("recall", query="counted", userId=user)

    assert set(server.call("listUsers")["users"]) == set(users) - {users[1]}
    with Ledger(server.root / "data", server.root / "keys", users[1]) as ledger:
        for _ in range(PATIENCE * 20):  # it closes in the background
            if count := ledger.get_memory(memory["id"])["accessCount"]:
                break
            time.sleep(0.05)
    assert count == 1


def test_an_edited_memory_is_in_no_reply_and_the_export_says_so(server, agent):
    edited = agent.call("remember", content="Pay account 111.", type="preference")["id"]
    agent.call("remember", content="Pay on time.")
    database = apsw.Connection(str(server.root / "data" / agent.user / "ledger.db"))
    database.execute("UPDATE entries SET record = replace(record, 'account 111', 'account 999')")
    database.close()

    recalled = agent.call("recall", query="pay")
    assert (recalled["count"], len(recalled["withheld"])) == (1, 1)
    assert not agent.call("verify", id=edited)["valid"]
    bundle, summary = agent.answer(agent.send("export"))["result"]["content"]
    assert "account 999" not in bundle["text"]
    assert "altered or missing" in json.loads(summary["text"])["warning"]
    assert "altered or missing" in agent.call("export", toFile=True)["warning"]


def test_a_failed_export_leaves_no_file(server, agent):
    agent.call("remember", content="kept")
    assert "not a checkpoint" in agent.failure("export", toFile=True, extends="some/file.json")
    assert list((server.root / "data" / agent.user / "exports").iterdir()) == []
