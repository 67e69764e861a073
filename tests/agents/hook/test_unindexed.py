"""A rule stops a call even while the index is of no use, and the store is too large for a hook to rebuild it."""

import re
import shutil
from contextlib import closing

import pytest

from ledger import Ledger
from ledger.agents.hook.dialects import Event
from ledger.agents.hook.moments import Hook
from ledger.search.triggers import may_trigger, to_action
from ledger.store.index.checksums import PAGE_SIZE
from ledger.store.index.index import Index
from ledger.system.locks import FileLock
from ledger.system.paths import find_paths
from tests.insides import store_of
from tests.store.edits import sql

SHOP = "github.com/acme/shop"


@pytest.fixture
def ledger(monkeypatch):
    monkeypatch.setenv("MEMSEAL_PROJECT", SHOP)
    # The hook's process ends before it would save its receipts, which needs the index.
    monkeypatch.setattr("ledger.memory.spaces._flush_and_close", lambda store: store.close())
    monkeypatch.setattr("ledger.memory.accesses.AccessCounter._start_timer", lambda _: None)
    with Ledger() as ledger:
        yield ledger


def add_rule(ledger, name, **labels):
    return ledger.remember(f"Rule <{name}>", type="antipattern", when=["git push*"], **labels)["id"]


def list_stops(session, command="git push"):
    """Make the call until it passes, and return the names of the rules that stopped it."""
    names, action = [], to_action(command, [])
    while may_trigger(find_paths(), action):
        hook = Hook(find_paths(), "codex", Event("before", "", session, None, "", command, []), action)
        with closing(hook.spaces):
            answer = hook.answer()
        if not (answer and answer.stops):
            break
        names += re.findall(r"<([\w ]+)>", answer.text)
    return names


def make_too_large(ledger, monkeypatch):
    ledger.close()
    monkeypatch.setattr("ledger.memory.spaces.QUICK_RECORDS", 0)
    monkeypatch.setattr(Index, "rebuild", lambda *_, **__: pytest.fail("the hook began a rebuild"))
    return list(ledger.key_dir.rglob("index"))


def test_with_no_index_the_same_rules_stop_a_call(ledger, monkeypatch, tmp_path):
    ledger.remember("A memory that makes `blog` mean two projects", project="github.com/other/blog")
    ledger.remember("And the other", project="github.com/acme/blog")
    add_rule(ledger, "plain")
    add_rule(ledger, "everywhere", project="")
    add_rule(ledger, "by a partial name", project="shop")
    add_rule(ledger, "merged", project="old-shop")
    ledger.project_merge("old-shop", SHOP)
    add_rule(ledger, "elsewhere", project="github.com/acme/bank")
    add_rule(ledger, "ambiguous", project="blog")
    add_rule(ledger, "new", supersedes=add_rule(ledger, "replaced"))
    ledger.archive([add_rule(ledger, "archived"), restored := add_rule(ledger, "restored")])
    ledger.restore([restored])
    ledger.forget(add_rule(ledger, "forgotten"))
    add_rule(ledger, "expired", expires="2020-01-31")
    ledger.pin([add_rule(ledger, "pinned")])
    ledger.team_create("shop", tmp_path / "place", projects=[SHOP], person="Ana")
    add_rule(ledger, "of the team")
    expected = list_stops("indexed")
    assert expected[0] == "pinned" and len(expected) == 8

    for folder in make_too_large(ledger, monkeypatch):
        shutil.rmtree(folder)
    found = list_stops("unindexed")
    assert found[0] == "pinned" and sorted(found) == sorted(expected)
    assert list_stops("unindexed", "ls") == []
    monkeypatch.setenv("MEMSEAL_PROJECT", "github.com/acme/blog")
    assert list_stops("blog") == ["everywhere"]


def test_a_rule_stops_the_call_that_finds_the_index_damaged_on_any_page(ledger, monkeypatch):
    add_rule(ledger, "plain")
    (folder,) = make_too_large(ledger, monkeypatch)
    files = {file: file.read_bytes() for file in folder.iterdir()}
    whole = files[folder / "index.db"]
    for start in range(0, len(whole), PAGE_SIZE):
        for file, content in files.items():
            file.write_bytes(content)
        (folder / "index.db").write_bytes(whole[:start] + bytes(PAGE_SIZE) + whole[start + PAGE_SIZE :])
        assert list_stops(f"page {start}") == ["plain"]


def test_an_altered_rule_is_not_shown(ledger, monkeypatch):
    add_rule(ledger, "plain")
    add_rule(ledger, "true")
    sql(ledger, "UPDATE entries SET record = replace(record, '<true>', '<false>')")
    shutil.rmtree(*make_too_large(ledger, monkeypatch))
    assert list_stops("s") == ["plain"]


def test_a_rule_stops_the_call_while_another_process_builds_the_index(ledger, monkeypatch):
    add_rule(ledger, "plain")
    ledger.close()
    (index,) = ledger.key_dir.rglob("index.db")
    index.unlink()
    monkeypatch.setattr("ledger.agents.hook.moments._PATIENCE", 0.01)
    with FileLock(index.with_name("build.lock")):
        assert list_stops("s") == ["plain"]
    assert not index.exists()


def test_a_new_rule_stops_the_call_while_a_suspended_process_holds_the_index(ledger, monkeypatch):
    add_rule(ledger, "plain")
    with store_of(ledger).index.append() as writer:
        writer.append(
            {"op": "remember", "content": "<new>", "tags": [], "type": "antipattern", "when": ["git *"]}
        )
    monkeypatch.setattr("ledger.store.index.index.READ_PATIENCE", 0.01)
    with FileLock(store_of(ledger).index.file.folder / "lock"):
        assert sorted(list_stops("s")) == ["new", "plain"]
