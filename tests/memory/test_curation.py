"""Pins, relabelling, and archiving, restoring and forgetting many memories."""

from contextlib import suppress

import pytest

from ledger import InputError, IntegrityError
from ledger.memory import bulk
from ledger.memory.ids import require
from ledger.memory.rating import status_event
from ledger.search.filters import Filters
from ledger.search.queries import count
from tests.clock import WEEK, Clock
from tests.insides import store_of
from tests.memory.refusals import refused
from tests.sync.sharing import clone, exported, one_person


def state(ledger, id):
    memory = ledger.get_memory(id)
    return [
        memory.get(name) for name in ("fitness", "accessCount", "reinforcementCount", "archived", "pinned")
    ]


def active(ledger):
    return {entry["content"] for entry in ledger.list_memories()["entries"]}


def test_a_pinned_memory_outlasts_decay(ledger, monkeypatch):
    clock = Clock(monkeypatch)
    kept, _ = (ledger.remember(text)["id"] for text in ("kept", "lost"))
    ledger.deprecate(kept)
    assert [ledger.pin([kept, kept])["changed"] for _ in "12"] == [1, 0]
    clock.move(50 * WEEK)
    assert ledger.decay_fitness()["decayed"] == 1
    assert ledger.archive_low_fitness(threshold=0.9)["archived"] == 0
    assert active(ledger) == {"kept"} and ledger.recall("kept")["entries"][0]["pinned"]
    with store_of(ledger).index.read() as snapshot:
        assert count(snapshot, Filters(pinned=True)) == 1
    ledger.unpin(kept)
    ledger.decay_fitness()
    memory = ledger.get_memory(kept)
    assert [item["op"] for item in memory["history"]] == ["remember", "deprecate", "pin", "unpin"]
    assert memory["fitness"] == 0.5 and ledger.repair() and ledger.get_memory(kept) == memory


def test_only_a_persons_replacement_keeps_the_pin(ledger):
    ledger.pin([first := ledger.remember("one")["id"]])
    second = ledger.remember("two", supersedes=first, keep_pin=True)["id"]
    assert ledger.get_memory(second)["pinned"]
    third = ledger.remember("two", ["relabelled"], supersedes=second)
    assert "pinned" not in ledger.get_memory(third["id"]) and "pinned" in third["note"]
    with pytest.raises(InputError) as refused:
        ledger.pin([first])
    assert refused.value.command == ["memseal", "pin", third["id"]]


def test_new_labels_keep_fitness_and_counts(machine):
    ledger = machine(agent=True)
    old = ledger.remember("port 80")["id"]
    ledger.recall("port"), ledger.reinforce(old), ledger.deprecate(old)
    new = ledger.remember("port 80", ["ops"], project="shop", supersedes=old)["id"]
    ledger.forget(old)
    assert state(ledger, new) == [0.5, 1, 1, False, None]
    assert [item["op"] for item in ledger.get_memory(new)["history"]] == ["remember", "relabel"]
    assert ledger.repair() and state(ledger, new) == [0.5, 1, 1, False, None]
    assert state(ledger, ledger.remember("port 81", supersedes=new)["id"]) == [1, 0, 0, False, None]


def test_restore_undoes_archive_and_leaves_outdated_versions_out(ledger):
    old = ledger.remember("old", ["t"])["id"]
    new = ledger.remember("new", ["T"], supersedes=old)["id"]
    ledger.remember("other")
    assert ledger.archive(tag="t", dry_run=True)["count"] == 2 and active(ledger) == {"new", "other"}
    assert [ledger.archive(tag="t")["count"] for _ in "12"] == [2, 0] and active(ledger) == {"other"}
    assert ledger.restore(tag="t", since="2000")["ids"] == [new]
    assert state(ledger, new) == [1, 0, 0, False, None]
    assert [item["op"] for item in ledger.get_memory(new)["history"]] == ["remember", "archive", "restore"]
    assert ledger.restore([old])["count"] == 1 and active(ledger) == {"old", "new", "other"}


def test_an_archive_that_release_2_wrote_three_times_counts_once(ledger):
    id = ledger.remember("gone")["id"]
    with store_of(ledger).index.write() as writer:
        writer.append_all([status_event("archive", require(writer, id))] * 3)
    assert state(ledger, id) == [1, 0, 0, True, None]
    assert [item["op"] for item in ledger.get_memory(id)["history"]] == ["remember", "archive"]


def test_the_order_of_arrival_does_not_matter(machine, tmp_path):
    a, b, c = one_person(machine("a"), machine("b"), machine("c"))
    ids = [a.remember(text)["id"] for text in "xyz"]
    b.import_file(exported(a, tmp_path / "a.json"))
    b.pin(ids[:1]), b.archive(ids[1:2]), b.deprecate(ids[2])
    ids.append(b.remember("z", ["new"], supersedes=ids[2])["id"])
    a.archive(ids[:2]), a.restore(ids[1:2])
    for source, targets in ((b, (a, c)), (a, (b, c))):
        for target in targets:
            target.import_file(exported(source, tmp_path / "next.json"))
    found = [[state(ledger, id) for id in ids] for ledger in (a, b, c)]
    assert c.repair() and found == [[state(c, id) for id in ids]] * 3


def test_a_recovered_clone_keeps_pins_archives_and_merges(machine, tmp_path):
    (original := machine("original")).remember("shared")
    ledger = clone(machine, original, "clone")
    original.remember("forked")
    ids = [ledger.remember(text, project=text)["id"] for text in "abc"]
    ledger.pin(ids[:1]), ledger.archive(ids[1:2]), ledger.deprecate(ids[2])
    ledger.project_merge("a", "b"), ledger.project_merge("c", "b"), ledger.project_merge("c", "b", undo=True)
    before = [state(ledger, id) for id in ids], ledger.project_list()
    with suppress(IntegrityError):
        ledger.import_file(exported(original, tmp_path / "original.json"))
    assert ledger.recover()["copied"] == 3
    assert ([state(ledger, id) for id in ids], ledger.project_list()) == before
    assert ids[2] not in ledger.briefing(project="c")["briefing"]  # it is still a person who disputes it


@pytest.mark.parametrize("action", ["archive", "restore", "forget_many"])
def test_an_unclear_selection_changes_nothing(ledger, action):
    id = ledger.remember("text", ["t"])["id"]
    for ids, options in (
        ([], {}),
        ([], {"tag": " ", "since": "2000"}),
        ([], {"project": ""}),
        ([id], {"tag": "t"}),
        ([id, "mem_none"], {}),
        ([], {"tag": "t", "expect": 2}),
    ):
        with pytest.raises(InputError):
            getattr(ledger, action)(ids, **options)
    assert ledger.status()["records"] == 1


def test_many_are_forgotten_in_slices_and_leave_no_text(ledger, monkeypatch, tmp_path):
    monkeypatch.setattr(bulk, "SLICE", 3)
    ids = [ledger.remember(text, ["t"])["id"] for text in ("twin", *["zebrafish"] * 6)]
    twin = ledger.remember("twin")["id"]
    reply = ledger.forget_many(tag="t")
    assert (reply["count"], reply["sameText"], active(ledger)) == (7, [twin], {"twin"})
    assert not any(b"zebrafish" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert ledger.forget_many(ids)["count"] == 0 and ledger.audit()["valid"]


def test_a_name_that_fits_two_projects_chooses_neither_and_a_near_miss_is_named(ledger):
    for owner in ("acme", "rival"):
        ledger.remember("A shop's fact", project=f"github.com/{owner}/shop")
    with refused():
        ledger.forget_many(project="shop")
    assert "more than one project" in ledger.recall("fact", project="shop")["note"]
    assert "Did you mean" in ledger.archive(project="github.com/acme/shpo")["warning"]
