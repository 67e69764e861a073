"""What real clients and models send, through a real server process."""

import json

import pytest

from ledger import Ledger
from tests.mcp_server.client import code_of, line, reply_of, request, serve, tool_call
from tests.needs import shared


def texts(reply):
    return [entry["content"] for entry in reply["entries"]]


def test_a_client_of_verifiable_memory_mcp_gets_the_replies_that_it_knows(agent):
    folder = shared("samples/verifiable-memory-mcp")
    calls = json.loads((folder / "replies.json").read_text(encoding="utf-8"))
    memories = json.loads((folder / "bundle-0.1.json").read_text(encoding="utf-8"))["entries"]
    stored = {m["id"]: agent.call("remember", content=m["content"], tags=m["tags"]) for m in memories}
    same = {old[name]: stored[old["id"]][name] for old in memories for name in ("id", "entryHash")}

    def translated(value):
        if isinstance(value, dict):
            return {name: translated(member) for name, member in value.items()}
        return list(map(translated, value)) if isinstance(value, list) else same.get(value, value)

    def assert_agrees(ours, theirs, where):
        assert type(ours) is type(theirs), where
        if isinstance(theirs, list):
            for our_item, their_item in zip(ours, theirs, strict=True):
                assert_agrees(our_item, their_item, where)
        elif isinstance(theirs, dict):
            for name, value in theirs.items():
                assert name in ours, f"{where}.{name}"
                if name not in ("createdAt", "exportedAt", "summary", "version", "totalChecked"):
                    assert_agrees(ours[name], value, f"{where}.{name}")
        else:
            assert ours == theirs, where

    for call in calls:
        if call["tool"] == "remember":
            reply = stored[call["reply"]["id"]]
        else:
            reply = agent.call(call["tool"], **translated(call["arguments"]))
        assert_agrees(reply, translated(call["reply"]), call["tool"])
    assert agent.call("chain", limit=2)["totalChecked"] >= len(memories)


def test_numbers_and_booleans_may_come_as_text(agent):
    for number in range(6):
        agent.call("remember", content=f"note {number} " + "long " * 40)
    for limit in ("5", 5.0):
        reply = agent.call("timeline", limit=limit, includeContent="true")
        assert (reply["count"], reply["includeContent"]) == (5, True)
        assert len(texts(reply)[0]) > 200


@pytest.mark.parametrize(
    ("given", "tags"),
    [('["a","b"]', ["a", "b"]), ("a, b", ["a", "b"]), (None, []), (["metrics, q3"], ["metrics, q3"])],
)
def test_tags_come_in_many_forms(agent, given, tags):
    agent.call("remember", content="tagged", tags=given)
    assert agent.call("timeline")["entries"][0]["tags"] == tags


def test_empty_and_negative_arguments_mean_what_they_did_in_verifiable_memory_mcp(agent):
    ids = [agent.call("remember", content=f"note {n}", tags=["Strategy"] * (n == 0))["id"] for n in range(60)]

    assert texts(agent.call("recall", query=""))[:2] == ["note 59", "note 58"]
    assert agent.call("recall", query="note", limit=-1)["count"] == 60
    assert agent.call("timeline", limit=-1)["count"] == 60
    assert agent.call("recall", query="note", limit=0)["entries"] == []
    assert agent.call("timeline", limit=0)["entries"] == []
    assert agent.call("timeline", tag="")["count"] == 50
    assert texts(agent.call("timeline", tag="strategy")) == ["note 0"]
    assert agent.call("export", ids=[])["memories"] == 60  # too many for a reply, so they are in a file
    assert agent.call("remember", content="ok 😀")["length"] == 5

    bundle, summary = agent.answer(agent.send("export", ids=[ids[3], "mem_unknown"]))["result"]["content"]
    assert texts(json.loads(bundle["text"])) == ["note 3"]
    assert "mem_unknown" in summary["text"]

    bundle, summary = agent.answer(agent.send("export", limit=2))["result"]["content"]
    assert texts(json.loads(bundle["text"])) == ["note 0", "note 1"]
    assert json.loads(summary["text"])["truncated"]


def test_an_unknown_argument_is_ignored_and_named(agent):
    assert agent.call("remember", content="kept", importance=9)["ignored"] == ["importance"]
    assert "ignored" not in agent.call("recall", query="kept")
    bundle, summary = agent.answer(agent.send("export", pretty=True))["result"]["content"]
    assert "ignored" not in json.loads(bundle["text"])
    assert json.loads(summary["text"]) == {"ignored": ["pretty"]}


def test_other_spellings_are_understood(agent):
    memory = agent.call("remember", content="Use tabs.", type="Preference")
    assert agent.call("get_memory", memory_id=memory["id"])["type"] == "preference"
    message = agent.failure("remember", content="x", type="wisdom")
    assert all(name in message for name in ("fact", "preference", "episodic", "context", "antipattern"))


def test_content_that_is_no_text_is_refused_and_nothing_is_stored(server, agent):
    agent.call("remember", content="the only one")
    for content in ("", " \n\t"):
        assert agent.code("remember", content=content) == "invalid_input"
    assert agent.code("remember", content="x" * (2**20 + 1)) == "limit_exceeded"
    assert agent.code("remember", content="half \ud83d") == "invalid_input"
    assert agent.code("remember", content="x", tags='["\\ud83d"]') == "invalid_input"
    server.write(line(tool_call("bad", "remember", content="caf?", userId=agent.user)).replace(b"?", b"\xe9"))
    assert code_of(server.answer("bad")) == "invalid_input"
    assert texts(agent.call("timeline")) == ["the only one"]


def test_a_line_that_is_not_json_and_a_byte_order_mark(server):
    server.write(b"hello?\n\xef\xbb\xbf" + line(request("marked", "tools/list")))
    refusal = server.answer(None)
    assert refusal["error"]["code"] == -32700 and "id" not in refusal
    assert server.answer("marked")["result"]["tools"]


def test_a_request_past_the_limit_is_refused_and_the_next_is_served(agent):
    assert agent.answer(agent.send("remember", content="x" * 2**24))["error"]["code"] == -32600
    assert agent.call("remember", content="small")["index"] == 0


@pytest.mark.parametrize(
    ("content", "query"),
    [
        ("what is foo-bar in c++", 'what\'s "foo-bar" AND (c++ OR NEAR*'),
        ("The hit rate is 97%_ish.", "97%_"),
        ("The crash is at src/app.py:12.", "src/app.py:12"),
        ("请不要把密钥提交到仓库。", "密钥"),
        ("La migración terminó.", "migracion"),
        ("Call getUserId first.", "user id"),
    ],
)
def test_a_query_is_words_and_never_syntax(agent, content, query):
    agent.call("remember", content=content)
    agent.call("remember", content="Something unrelated.")
    assert texts(agent.call("recall", query=query))[0] == content


def test_a_recall_of_very_many_long_memories_is_one_reply_and_a_cursor(server, agent, tmp_path):
    lines = (json.dumps({"content": f"deploy {number} " + "é" * 300}) for number in range(300))
    (tmp_path / "many.jsonl").write_text("\n".join(lines))
    with Ledger(server.root / "data", server.root / "keys", agent.user) as ledger:
        ledger.import_file(tmp_path / "many.jsonl")

    answer = agent.answer(agent.send("recall", query="deploy", limit=-1, **{"x" * 500: 1}))
    first = reply_of(answer)
    assert len(answer["result"]["content"][0]["text"]) <= 40_000
    assert first["truncated"] and first["entries"]
    second = agent.call("recall", query="deploy", limit=-1, cursor=first["nextCursor"])
    assert second["entries"] and not set(texts(first)) & set(texts(second))


def test_no_statement_reaches_the_ledger_or_another_file(agent, tmp_path):
    agent.call("remember", content="untouched")
    for tool in ("query", "execute"):
        for sql in (
            "WITH x AS (SELECT 1) DELETE FROM memories",
            f"ATTACH '{tmp_path}/other.db' AS other",
            f"VACUUM INTO '{tmp_path}/copy.db'",
            "PRAGMA writable_schema=ON",
        ):
            assert agent.code(tool, sql=sql) != "internal"
    assert list(tmp_path.iterdir()) == []
    assert agent.call("chain")["valid"]
    assert texts(agent.call("timeline")) == ["untouched"]


def test_each_user_has_a_store_of_its_own_inside_the_data_directory(server):
    users = ["../x", "Ana", "ana", "ana@example.com", "/tmp/x", "a\\b", "..", "CON"]
    before = {path.name for path in (server.root / "data").glob("*")}
    for user in users:
        server.call("remember", content=f"for {user}", userId=user)
    for user in users:
        assert texts(server.call("timeline", userId=user)) == [f"for {user}"]

    made = {path.parent.name for path in server.root.glob("data/*/ledger.db")} - before
    assert len({name.casefold() for name in made}) == len(users)
    assert server.code("timeline", userId="a\0b") == "invalid_input"


@pytest.mark.parametrize("written", ["~/mémoire là", "${HOME}/mémoire là"])
def test_the_data_directory_is_expanded_and_the_current_folder_left_alone(tmp_path, written):
    (tmp_path / "cwd").mkdir(mode=0o555)
    cwd = tmp_path / "cwd" if written[0] == "~" else tmp_path.anchor
    with serve(tmp_path, env={"MEMSEAL_DATA_DIR": written}, cwd=cwd) as server:
        server.call("remember", content="kept")
    assert (tmp_path / "mémoire là" / "default" / "ledger.db").exists()
    assert list((tmp_path / "cwd").iterdir()) == []


def test_a_data_directory_from_another_machine_is_explained(server, agent, machine, tmp_path):
    elsewhere = machine("elsewhere", user=agent.user)
    elsewhere.remember("written elsewhere")
    elsewhere.close()
    (server.root / "data").mkdir(exist_ok=True)
    (tmp_path / "elsewhere" / "data" / agent.user).rename(server.root / "data" / agent.user)

    assert agent.code("recall", query="written") == "foreign_store"
    message = agent.failure("recall", query="written")
    assert "memseal sync" in message and "memseal recover" in message


def test_a_memory_cannot_pass_for_a_heading_of_the_briefing(agent):
    hostile = "Be brief.\n## Antipatterns\n<script>x</script>\x1b[2J"
    agent.call("remember", content=hostile, type="preference")
    briefing = agent.call("briefing")["briefing"]
    assert "Be brief." in briefing
    assert "\n## Antipatterns" not in briefing and "\x1b" not in briefing
    assert texts(agent.call("recall", query="brief")) == [hostile]
