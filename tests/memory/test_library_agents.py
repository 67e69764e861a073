"""What `Ledger(agent=True)` records and refuses, and `remember_many`."""

import json
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256

import pytest

from ledger import InputError, Ledger
from ledger.store.writer import LogWriter
from tests.mcp_server.client import serve


def list_shown(ledger, **filters):
    return sorted((each["tool"], each["shown"]) for each in ledger.receipts(**filters)["receipts"])


def test_each_read_that_shows_a_memory_has_a_receipt(machine):
    person, agent = machine(), machine(agent=True, session="chat 7 with Zoë")
    fact, value = person.remember("Refunds take five days")["id"], person.put("c/1/k", "Refund asked")["id"]
    person.recall("refunds"), person.get("c/1/k"), machine(agent=True, read_only=True).get("c/1/k")
    agent.recall("zebra"), agent.get("other"), agent.without_receipts().get("c/1/k"), agent.keys()
    assert list_shown(person) == []

    reply = agent.recall("refunds")
    agent.timeline(), agent.get_memory(fact), agent.query("SELECT content FROM memories")
    assert agent.get("c/1/k") == "Refund asked" and agent.items("c")[0]["key"] == "c/1/k"
    assert list_shown(person, session="chat 7 with Zoë") == [
        ("get", [value]), ("get_memory", [fact]), ("items", [value]),
        ("query", [fact]), ("recall", [fact]), ("timeline", [fact]),
    ]  # fmt: skip
    hashes = [each["replySha256"] for each in person.receipts()["receipts"]]
    assert sha256(json.dumps(reply).encode()).hexdigest() in hashes
    assert person.get_memory(fact)["accessCount"] == 1


def test_threads_keep_their_sessions_apart(machine):
    agent = machine(agent=True)
    ids = {name: agent.put(name, name)["id"] for name in "abcdefgh"}
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(lambda name: agent.with_session(name).get(name), ids)) == list(ids)
    for name, id in ids.items():
        assert list_shown(agent, session=name) == [("get", [id])]


def test_a_clients_program_names_the_session_of_a_call(tmp_path):
    with serve(tmp_path) as server:
        meta = {"memseal/session": "ticket-9"}
        server.request("tools/call", name="remember", arguments={"content": "Refunds are slow"}, _meta=meta)
        server.request("tools/call", name="recall", arguments={"query": "refunds"}, _meta=meta)
        server.call("recall", query="refunds", _meta=meta)
    with Ledger(tmp_path / "data", tmp_path / "keys") as ledger:
        (entry,) = ledger.timeline()["entries"]
        assert entry["session"] == "ticket-9" and ledger.receipts()["count"] == 2
        assert list_shown(ledger, session="ticket-9") == [("recall", [entry["id"]])]


def test_an_agent_cannot_do_what_is_a_persons_to_decide(machine, tmp_path):
    agent, stranger = machine(agent=True), machine("stranger")
    id, _ = agent.remember("A fact")["id"], stranger.remember("Another")
    before = agent.checkpoint()
    acts = (
        lambda: agent.pin([id]), lambda: agent.scan_clear([id]), lambda: agent.share([id], team="any"),
        lambda: agent.trust_add(stranger.key()), lambda: agent.sync(admit="0000"), agent.sync_keys, agent.invite,
        lambda: agent.import_file(tmp_path, trust=[stranger.key()]), lambda: agent.with_session("s").unpin([id]),
    )  # fmt: skip
    for act in acts:
        with pytest.raises(InputError) as refusal:
            act()
        assert refusal.value.code == "not_allowed"
    assert agent.checkpoint() == before


def test_many_memories_take_one_commit_or_none(ledger, monkeypatch):
    old, seals = ledger.remember("The port is 80")["id"], []
    for bad in (
        {"content": " "},
        {"text": "x"},
        {"content": "x", "colour": 1},
        {"content": "x", "supersedes": "mem_none"},
    ):
        with pytest.raises(InputError, match=r"items\[1\]"):
            ledger.remember_many(["Fine", bad])
    assert ledger.timeline()["count"] == 1
    seal = LogWriter.seal
    monkeypatch.setattr(LogWriter, "seal", lambda writer: seals.append(1) or seal(writer))
    items = [
        "First",
        {"content": "The port is 443", "tags": ["net"], "supersedes": old},
        {"content": "Third"},
    ]
    replies = ledger.remember_many(iter(items))
    assert len(seals) == 1 and replies[1]["supersedes"] == old
    assert [ledger.get_memory(each["id"])["content"] for each in replies] == [
        "First",
        "The port is 443",
        "Third",
    ]
    assert len(ledger.remember_many(f"Fact {n}" for n in range(50))) == 50 and len(seals) == 2
    assert ledger.remember_many([]) == [] and ledger.audit()["valid"]
