"""One person's machines, one on the real release 1 and one on this release, share a sync folder."""

import json
import subprocess
import sys

import pytest

from ledger.recovery.staging import SLICE
from tests.clock import WEEK, Clock
from tests.mcp_server.client import environment
from tests.release.release1 import OldLedger
from tests.release.state import state_of
from tests.store.edits import texts
from tests.sync.sharing import exported, holding, key_of


@pytest.fixture
def new(machine):
    return machine("new", project="")


@pytest.fixture
def old(release1, new, tmp_path):
    with OldLedger(release1, tmp_path / "old") as old:
        old.trust_add(key_of(new), own=True)
        new.trust_add(old.key(), own=True)
        for ledger in (old, new):
            ledger.sync(tmp_path / "sync")
        yield old


def settle(*machines):
    for ledger in machines * 2:
        reply = ledger.sync()
        assert reply["problems"] + reply["warnings"] == []
    for ledger in machines:
        assert ledger.sync()["status"] == "unchanged" and ledger.audit()["valid"]


def test_memories_events_and_forgets_go_both_ways(old, new, tmp_path):
    ids = {
        text: ledger.remember(text)["id"]
        for ledger, name in ((old, "old"), (new, "new"))
        for text in (f"{name} fact", f"{name}secret1", f"{name}secret2")
    }
    settle(old, new)
    for ledger, name, other in ((old, "old", "new"), (new, "new", "old")):
        ledger.reinforce(ids[f"{name} fact"])
        ledger.forget(ids[f"{name}secret1"])
        ledger.forget(ids[f"{other}secret2"])
    settle(old, new)
    old.remember("new fact, corrected", supersedes=ids["new fact"])
    new.remember("old fact, corrected", supersedes=ids["old fact"])
    settle(old, new)
    assert state_of(old) == state_of(new)
    assert texts(new) == ["new fact", "new fact, corrected", "old fact", "old fact, corrected"]
    assert [len(ledger.recall("fact")["entries"]) for ledger in (old, new)] == [2, 2]
    new.close()
    assert [text for text in ids if "secret" in text and holding(text, tmp_path)] == []


def write_graph(path, name, size):
    entities = [
        {"type": "entity", "name": f"{name} {n}", "entityType": "thing", "observations": []}
        for n in range(size)
    ]
    links = [
        {"type": "relation", "from": f"{name} {n}", "to": f"{name} {n + 1}", "relationType": "supports"}
        for n in range(0, size - 1, 20)
    ]
    path.write_text("\n".join(map(json.dumps, entities + links)))
    return path


def test_large_imports_go_both_ways_and_release_1_verifies_the_bundle(release1, old, new, tmp_path):
    for ledger, name in ((old, "old"), (new, "new")):
        ledger.import_file(write_graph(tmp_path / f"{name}.jsonl", name, SLICE + 1))
    settle(old, new)
    assert texts(old) == texts(new) and len(texts(new)) > 2 * SLICE
    old_links, new_links = (
        sorted(map(str, each.query("SELECT * FROM relations")["rows"])) for each in (old, new)
    )
    assert old_links == new_links and len(new_links) >= 100

    new.forget(new.timeline(limit=1)["entries"][0]["id"])
    bundle = exported(new, tmp_path / "bundle.json", everyone=True, compact=True)
    assert any("source" in event for event in json.loads(bundle.read_bytes())["events"])
    program = "import sys; from ledger.verifier.main import main; sys.exit(main())"
    command = [sys.executable, "-c", program, bundle, "--key", old.key(), "--key", new.key()]
    verified = subprocess.run(
        command, env=environment(tmp_path, **release1), cwd=tmp_path, capture_output=True
    )
    assert verified.returncode == 0, verified


def test_release_1_carries_an_undone_decay_and_applies_it_once_upgraded(old, new, machine, monkeypatch):
    old.remember("from the old")
    new.remember("from the new")
    settle(old, new)
    before = state_of(new)
    with monkeypatch.context() as patch:
        Clock(patch).move(52 * WEEK)
        assert new.decay_fitness()["archived"] == 2
    assert new.undo_decay()["restored"] == 2
    settle(old, new)
    assert [memory["archived"] for memory in state_of(old)] == [True, True]

    upgraded = machine("old")
    assert state_of(upgraded) == state_of(new) == before
    upgraded.remember("after the upgrade")
    assert upgraded.sync()["filesRead"] == 0
    settle(upgraded, new)
    assert "after the upgrade" in texts(new)
