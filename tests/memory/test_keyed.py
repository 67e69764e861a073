"""Keyed values: exact, one live version, apart from every other read, and erased by prefix."""

import json
import multiprocessing
import random
import shutil
import sys
from collections import OrderedDict

import pytest

from ledger import InputError, IntegrityError, Ledger
from ledger.memory.keyed_drafts import build_value
from ledger.proof.record import MAX_INTEGER
from ledger.proof.times import format_time
from ledger.store.index import tail
from ledger.store.salvage import save_as_evidence
from ledger.sync.membership.signers import save_memories
from tests.clock import WEEK, Clock
from tests.insides import store_of
from tests.mcp_server.client import serve
from tests.store.edits import sql
from tests.sync.sharing import exported, sync_together
from tests.sync.teams.spaces import settle

TOKEN = "ghp_" + "5cYh7JdF4sGp6AeU1oRq8WzX3nVb9KmT2xLw"
VALUES = [
    None, False, 0, -0.0, 1.0, 1e308, 5e-324, 2**200, "", "\0\u2028\"\\", "e\u0301🙂", [], {},
    {"z": 1, "a": {"proof": [1.5, None], "ключ": True}},
]  # fmt: skip
KEYS = ["aB", "Ab", "é", "e\u0301", " a", "a ", "a\0b", "a/", "a//b", "/a", "%", "*", "'; --", "k" * 1024]


def test_keys_and_values_come_back_exactly(ledger, machine):
    for key, value in zip(KEYS, VALUES, strict=True):
        assert ledger.put(key, value)["status"] == "stored"
    for reader in (ledger, machine(), machine(agent=True)):
        assert [repr(reader.get(key, "missing")) for key in KEYS] == list(map(repr, VALUES))
        assert reader.keys() == sorted(KEYS)
    assert (ledger.get("AB"), ledger.get("AB", 7), ledger.get_item("AB")) == (None, 7, None)
    assert ledger.get_item("aB")["value"] is None
    assert ledger.audit()["valid"]


def read_all(folder):
    return b"".join(path.read_bytes().lower() for path in folder.rglob("*") if path.is_file())


def nest(depth):
    return json.loads("[" * depth + "]" * depth)


def test_what_is_not_json_or_is_past_a_limit_is_refused(ledger):
    ring, wide = [], ["x" * 1000]
    ring.append(ring)
    for _ in range(60):
        wide = [wide, wide]
    for value in (float("nan"), [float("inf")], {1: 2}, (1,), b"x", {"a": {1}}, "\ud800", 10**5000, object()):
        with pytest.raises(InputError) as refusal:
            ledger.put("k", value)
        assert (refusal.value.code, refusal.value.argument) == ("invalid_input", "value")
    for key, value in (("k", ring), ("k", nest(101)), ("k", wide), ("k", "é" * 2**19), ("k" * 1025, 1)):
        with pytest.raises(InputError) as refusal:
            ledger.put(key, value)
        assert refusal.value.code == "limit_exceeded"
    for key in ("", None, 5, "\ud800"):
        with pytest.raises(InputError):
            ledger.put(key, 1)
    assert not ledger.exists()
    ledger.put("k", OrderedDict(deep=nest(99)))
    assert ledger.get("k") == {"deep": nest(99)}


def test_random_operations_agree_with_a_dict(machine):
    rng, model, ledgers = random.Random(1), {}, [machine(), machine()]
    names = ["c/1", "c/10", "c/1/a", "c/1/b", "c/10/a", "c/1/", "d"]
    for step in range(100):
        ledger, key, kind = rng.choice(ledgers), rng.choice(names), rng.random()
        if kind < 0.4:
            model[key] = step
            ledger.put(key, step)
        elif kind < 0.55:
            assert ledger.delete(key)["status"] == (
                "not_found" if model.pop(key, None) is None else "deleted"
            )
        elif kind < 0.9:
            assert ledger.get(key) == model.get(key)
        else:
            start = key.removesuffix("/") + "/"
            assert ledger.keys(key) == sorted(each for each in model if each == key or each.startswith(start))
    ledger.repair()
    assert {item["key"]: item["value"] for item in ledger.items()} == model


def test_no_other_read_has_them(ledger):
    ledger.remember("Refunds take five days.")
    before = ledger.recall("refunds lisbon")
    old = ledger.put("c/1/note", {"text": "Refunds take five days."})["id"]
    new = ledger.put("c/1/note", "Wants refunds sent to Lisbon")["id"]
    assert ledger.recall("refunds lisbon") == before
    assert "duplicateOf" not in ledger.remember("Wants refunds sent to Lisbon", similar=True)
    replies = [
        *(ledger.recall(query, include_archived=True) for query in ("", "lisb", new)),
        ledger.timeline(), ledger.briefing(), ledger.list_memories(), ledger.browse(), ledger.review("look-alikes"),
        ledger.query("SELECT * FROM memories"), ledger.archive(since="2000", dry_run=True),
        ledger.forget_many(since="2000", dry_run=True),
    ]  # fmt: skip
    for reply in replies:
        reply.pop("query", None)
        assert old not in str(reply) and new not in str(reply)
    for counts in (ledger.status(), ledger.health_check()["counts"]):
        assert (counts["memories"], counts["keyedVersions"]) == (2, 2)
    shown = ledger.get_memory(old)
    assert (shown["key"], shown["value"], shown["supersededBy"]) == (
        "c/1/note",
        {"text": "Refunds take five days."},
        new,
    )
    found = ledger.recall("refunds", prefix="c/1")
    assert [entry["id"] for entry in found["entries"]] == [new] and found["totalEntries"] == 1


def test_forgetting_the_live_version_brings_no_older_one_back(ledger):
    first, second = (ledger.put("k", n)["id"] for n in (1, 2))
    related = [each["id"] for each in ledger.forget(second)["related"]]
    assert first in related and ledger.get("k") is None
    ledger.repair()
    assert ledger.keys() == []
    for id in related:
        ledger.forget(id)
    assert ledger.recall("", prefix="k", include_archived=True)["entries"] == []
    ledger.put("k", 3)
    assert ledger.get("k") == 3


def test_erasing_a_prefix_leaves_no_word_in_any_file(machine, tmp_path):
    ledger = machine(agent=True)
    ledger.put("c/10/kept", "Bob likes marzipan")
    for text in ("Alice lives in Zanzibar", "Alice moved to Quixotica"):
        ledger.put("c/1/xylophonist", {"wombatfield": text})
    ledger.put("c/1", "Vermilionette")
    ledger.get("c/1/xylophonist")
    ledger.delete("c/1")
    ledger.flush()
    # As a salvage, a removal and a repair leave them
    records = [text.encode() for (text,) in sql(ledger, "SELECT record FROM entries")]
    save_as_evidence(store_of(ledger).log), save_memories(store_of(ledger), records)
    sql(ledger, "INSERT INTO entries SELECT pos + 100, record FROM entries")
    assert ledger.repair()["evidence"]
    for prefix in ("", " "):
        with pytest.raises(InputError):
            ledger.forget_many(prefix=prefix)
    assert ledger.forget_many(prefix="c/1")["count"] == 4
    held = read_all(tmp_path)
    words = (b"alice", b"zanzibar", b"quixotica", b"xylophonist", b"wombatfield", b"vermilionette")
    assert [word for word in words if word in held] == [] and b"marzipan" in held
    assert read_all(store_of(ledger).log.folder / "evidence").count(b"marzipan") >= 6
    assert ledger.keys() == ["c/10/kept"] and ledger.audit()["valid"]


def test_one_corpus_changes_no_result_in_another(machine):
    alone, crowded = machine("alone"), machine("crowded")
    for ledger in (alone, crowded):
        ledger.put("c/1/a", "Prefers the window seat on trains")
        ledger.put("c/1/b", "Prefers the window seat on trains")
        ledger.put("c/1/c", ["Allergic to walnuts", "Books a seat early"])
    crowded.remember("The window cleaner comes on Mondays, and eats wallnuts")
    crowded.put_many(
        [{"key": f"c/10/{n}", "value": f"window wallnuts seat{chr(97 + n) * 3}"} for n in range(26)]
    )
    for query in ("window seat", "wallnuts", "seat", "indo", "cleaner"):
        replies = [ledger.recall(query, prefix="c/1") for ledger in (alone, crowded)]
        for reply in replies:
            reply["entries"] = [(entry["key"], entry["score"]) for entry in reply["entries"]]
        assert replies[0] == replies[1] and bool(replies[0]["entries"]) == (query != "cleaner")
    assert {entry["key"] for entry in crowded.recall("window", prefix="c/1/")["entries"]} == {
        "c/1/a",
        "c/1/b",
    }


def test_a_word_that_is_common_in_the_store_is_not_taken_for_a_typo(ledger):
    ledger.put("c/1", "Bought a house")
    assert ledger.recall("horse", prefix="c/1")["count"] == 1
    ledger.put_many([{"key": f"c/2/{n}", "value": "Rides a horse"} for n in range(100)])
    assert ledger.recall("horse", prefix="c/1")["count"] == 0


def test_nothing_but_its_program_changes_one(ledger, monkeypatch):
    clock = Clock(monkeypatch)
    id, plain = ledger.put("k", "kept")["id"], ledger.remember("A fact")["id"]
    ledger.put("brief", 1, expires="1h")
    changes = (
        lambda: ledger.pin([id]), lambda: ledger.archive([id]), lambda: ledger.deprecate(id),
        lambda: ledger.edit(id, content="other"), lambda: ledger.retag([id], add=["tag"]),
        lambda: ledger.remember("other", supersedes=id), lambda: ledger.relate(plain, id, "supersedes"),
    )  # fmt: skip
    for change in changes:
        with pytest.raises(InputError) as refusal:
            change()
        assert refusal.value.code == "not_allowed"
    assert ledger.get("brief") == 1
    clock.move(100 * WEEK)
    assert ledger.decay_fitness()["decayed"] == 1
    for _ in range(2):
        assert (ledger.keys(), ledger.get("brief"), ledger.get_memory(id)["fitness"]) == (["k"], None, 1)
        ledger.repair()


def test_many_change_in_one_commit_or_not_at_all(ledger):
    id = ledger.put("a", 1)["id"]
    for expect in ({"a": None}, {"a": "mem_other"}, {"b": id}):
        with pytest.raises(InputError) as refusal:
            ledger.put_many([{"key": "b", "value": 2}], delete=["a"], expect=expect)
        assert refusal.value.code == "not_confirmed"
    for items in (
        [{"key": "b", "value": 2}, {"key": "c", "value": {3}}],
        [{"key": "b"}],
        [{"key": "a", "value": 1}] * 2,
    ):
        with pytest.raises(InputError):
            ledger.put_many(items)
    for expect in (None, {5: None}, {"\ud800": None}):
        with pytest.raises(InputError):
            ledger.put_many([], delete=["a"], expect=expect)
    assert ledger.keys() == ["a"]
    ledger.put_many([{"key": "b", "value": 2}], delete=["a"], expect={"a": id, "b": None})
    assert ledger.keys() == ["b"]


def test_a_later_put_wins_though_the_clock_went_back(ledger, monkeypatch):
    clock = Clock(monkeypatch)
    monkeypatch.setattr(tail, "_LIMIT", 2)
    for value in range(3):
        ledger.put("k", value)
        clock.move(-60)
    assert ledger.get("k") == 2
    clock.move(3600)
    ledger.put_many([{"key": key, "value": 0} for key in "kabcd"])
    clock.move(-3600)
    with Ledger(ledger.data_dir, ledger.key_dir) as other:  # which reads only the end of what is not indexed
        other.put("k", "last")
    assert ledger.get("k") == "last"


def test_no_put_is_acknowledged_that_an_imported_revision_would_outrank(ledger):
    with store_of(ledger).index.write() as writer:
        id = writer.append(build_value("k", 1) | {"revision": MAX_INTEGER}).data["id"]
    with pytest.raises(InputError) as refusal:
        ledger.put("k", 2)
    assert refusal.value.code == "limit_exceeded"
    ledger.forget(id), ledger.put("k", 2)
    assert ledger.get("k") == 2


def test_a_repeated_get_sees_what_others_did_to_the_store(ledger, machine, tmp_path):
    """The second `get` of each pair takes `Index.look_up`, which the next change must make give way."""
    other, stranger, file = machine(), machine("stranger"), ledger.data_dir / "default/ledger.db"

    def get_twice():
        first, second = ledger.get("k"), ledger.get("k")
        assert first == second
        return first

    ledger.put("k", "first"), ledger.close()
    older = file.read_bytes()
    assert get_twice() == "first"
    other.put("k", "second")
    assert get_twice() == "second"
    stranger.put("k", "theirs")
    other.import_file(exported(stranger, tmp_path / "theirs.json"), trust=[stranger.key()])
    assert get_twice() == "theirs"
    other.trust_remove(stranger.key(), drop=True)
    assert get_twice() == "second"
    other.forget_many(prefix="k"), other.close()
    assert get_twice() is None
    assert b"theirs" not in read_all(tmp_path / "laptop") and ledger.audit()["valid"]  # a dropped log's too
    ledger.close()
    assert get_twice() is None
    file.write_bytes(older)
    with pytest.raises(IntegrityError):
        ledger.get("k")


def test_the_past_has_its_own_live_version(ledger, monkeypatch, tmp_path):
    clock = Clock(monkeypatch)
    ledger.put("c/1/k", "Zanzibar")
    then = format_time(clock.ms + 1)
    clock.move(60)
    ledger.delete("c/1/k")
    assert (ledger.get("c/1/k", as_of=then), ledger.keys(as_of=then), ledger.keys()) == (
        "Zanzibar",
        ["c/1/k"],
        [],
    )
    assert ledger.recall("zanzibar", prefix="c", as_of=then)["count"] == 1
    ledger.forget_many(prefix="c/1")
    assert b"zanzibar" not in read_all(tmp_path) and ledger.get("c/1/k", as_of=then) is None


def test_an_altered_value_raises_and_no_older_one_stands_in(ledger):
    ledger.put("k", "old")
    ledger.put("k", "right")
    assert ledger.get("k") == ledger.get("k") == "right"
    sql(ledger, "UPDATE entries SET record = replace(record, 'right', 'wrong')")
    for read in (lambda: ledger.get("k"), ledger.keys, lambda: ledger.items(query="right")):
        with pytest.raises(IntegrityError):
            read()
    ledger.close()
    shutil.rmtree(next(ledger.key_dir.glob("stores/*/index")))
    with pytest.raises(IntegrityError):
        ledger.get("k")


def test_machines_agree_on_one_version(machine, tmp_path, monkeypatch):
    one, other = sync_together(tmp_path / "bucket", machine("one"), machine("other"))
    clock = Clock(monkeypatch)
    one.put_many([{"key": key, "value": "first"} for key in ("tie", "deleted", "revived", "c/1/k")])
    read = one.put("renewed", "first")["id"]
    settle(one, other)
    clock.move(1)
    one.put_many([{"key": key, "value": "one"} for key in ("tie", "deleted")], delete=["revived"])
    other.put("tie", "other")
    one.delete("renewed")
    clock.move(1)
    other.put_many([{"key": "renewed", "value": "first", "expires": "1d"}], expect={"renewed": read})
    other.put_many(
        [{"key": "revived", "value": "later"}, {"key": "c/1/k", "value": "Zanzibar"}], delete=["deleted"]
    )
    settle(one, other)
    assert one.get("tie") == other.get("tie") != "first"
    one.forget_many(prefix="c/1")
    settle(one, other)
    for ledger in (one, other):
        assert (ledger.keys(), ledger.get("revived")) == (["revived", "tie"], "later")
    assert b"zanzibar" not in read_all(tmp_path)


@pytest.mark.parametrize("format", ["bundle", "jsonl", "markdown", "0.1"])
def test_an_export_comes_back_keyed(machine, tmp_path, format):
    source, target = machine("source"), machine("target")
    source.remember("same")
    values = {"a": "same", "b": "same", "n": -0.0, "gone": 1, "c/1": "same", "token": {"key": TOKEN}}
    for key, value in values.items():
        source.put(key, "older")
        source.put(key, value)
    source.delete("gone")
    file = exported(source, tmp_path / ("file.md" if format == "markdown" else "file.json"), format=format)
    trust = [source.key()] if format == "bundle" else []
    assert target.import_file(file, trust=trust)["added"] == 14
    del values["gone"]
    assert repr(sorted((item["key"], item["value"]) for item in target.items())) == repr(
        sorted(values.items())
    )
    assert target.timeline()["count"] == 1
    target.forget_many(prefix="c/1")
    before = target.checkpoint()
    target.import_file(file, trust=trust)
    assert target.checkpoint() == before and target.get("c/1") is None


def test_an_mcp_agent_needs_the_whole_id_and_gets_secrets_masked(tmp_path):
    value = {"password": "hunter2\\Xq9!z", "note": f"use {TOKEN}"}
    with Ledger(tmp_path / "data", tmp_path / "keys", agent=True) as ledger:
        ledger.remember("A fact")
        id = ledger.put("c/1", value)["id"]
        assert ledger.get("c/1") == ledger.recall("use", prefix="c")["entries"][0]["value"] == value
        ledger.put("c/2", "Bob's")
    with serve(tmp_path, "--tools", "all", "--allow-forget") as server:
        for handle in (
            "#1",
            id[:-1],
        ):  # an agent must not find a value by counting, or by the start of its id
            for tool in ("get_memory", "reinforce", "forget"):
                assert id not in server.failure(tool, id=handle)
            assert server.call("verify", id=handle)["status"] == "not_found"
        assert id not in str([server.call("get_memory", id="mem_"), server.call("chain")])
        shown = server.call("get_memory", id=id)
        assert shown["masked"] and shown["value"].keys() == value.keys()
        calls = {
            "export": {},
            "recall": {"query": "use"},
            "query": {"sql": "SELECT * FROM memories"},
            "chain": {},
        }
        assert id not in str(server.call("query", sql="SELECT * FROM changes, receipts"))
        answers = [server.request("tools/call", name=name, arguments=given) for name, given in calls.items()]
    assert "Xq9" not in str([shown, answers]) and TOKEN not in str([shown, answers])
    assert "A fact" in str(answers[0])


def put_all(folders, writer, start):
    with Ledger(*folders, project="") as ledger:
        start.wait()
        for step in range(3):
            ledger.put("k", [writer, step])
            assert ledger.get("k")


def test_sixteen_processes_leave_one_live_version_and_lose_none(ledger):
    context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    folders, start = (ledger.data_dir, ledger.key_dir), context.Barrier(16)
    writers = [context.Process(target=put_all, args=(folders, number, start)) for number in range(16)]
    for writer in writers:
        writer.start()
    for writer in writers:
        writer.join()
    assert [writer.exitcode for writer in writers] == [0] * 16
    history = ledger.recall("", prefix="k", include_archived=True, limit=-1)["entries"]
    assert sorted(entry["value"] for entry in history) == [[n, step] for n in range(16) for step in range(3)]
    assert [entry["value"] for entry in history if "supersededBy" not in entry] == [ledger.get("k")]
    assert ledger.get("k") == history[0]["value"] and ledger.audit()["valid"]
