"""A damaged copy heals from the location, and never harms it."""

import errno

import pytest

from ledger.sync.remotes.folder import FolderRemote
from ledger.sync.run import sync_in_background
from tests.insides import spaces_of, store_of
from tests.store.edits import sql, texts
from tests.sync.sharing import alter, files_in, settle, stores_holding, sync_files_holding, sync_together
from tests.sync.teams.spaces import form_team, write

NOTES = ["first", "last", "middle"]


@pytest.fixture
def pair(prepared, machine, place):
    def build():
        laptop, desktop = sync_together(place, machine("laptop"), machine("desktop"))
        for note in ("first", "middle", "last"):
            laptop.remember(note)
        settle(laptop, desktop)
        return laptop, desktop

    return prepared("three notes", build)


def delete(ledger, text):
    sql(ledger, "DELETE FROM entries WHERE pos = ?", (pos := alter(ledger, text),))
    return pos


def delete_with_leaf(ledger, text):
    sql(ledger, "DELETE FROM leaves WHERE pos = ?", (delete(ledger, text),))


@pytest.mark.parametrize("damage", [alter, delete, delete_with_leaf])
@pytest.mark.parametrize("text", ["middle", "last"])
@pytest.mark.parametrize("which", [0, 1], ids=["own log", "another log"])
def test_sync_restores_a_damaged_record_and_the_audit_passes(pair, place, damage, text, which):
    ledger, before = pair[which], files_in(place)
    damage(ledger, text)
    assert not ledger.audit()["valid"]
    reply = ledger.sync()
    assert (reply["restored"], reply["received"], reply["problems"]) == (1, 1, [])
    report = ledger.audit()
    assert report["valid"] and "warning" not in report
    assert texts(ledger) == NOTES and files_in(place) == before
    assert ledger.sync()["filesRead"] == 0


def test_background_rounds_find_damage_a_slice_at_a_time(pair, monkeypatch):
    monkeypatch.setattr("ledger.sync.pull.BACKGROUND_CHECK", 2)
    alter(desktop := pair[1], "last")
    for _ in range(3):
        sync_in_background(store_of(desktop))
    assert desktop.audit()["valid"] and len(desktop.sync()["changes"]) == 1


def test_a_removed_teammates_record_is_restored(machine, place):
    ana, ben = form_team(machine, place, "Ana", "Ben")
    write(ben, "from Ben")
    ana.team_remove("backend", "Ben")
    ((_, team),) = spaces_of(ana).teams()
    with team.log.write() as writer:
        writer.unverified.db.execute("UPDATE entries SET record = replace(record, 'from Ben', 'from Eve')")
    assert ana.sync()["restored"] == 1
    assert texts(ana) == ["from Ben"] and ana.audit()["valid"]


@pytest.mark.parametrize("which", [0, 1], ids=["own log", "another log"])
def test_the_last_good_copy_outlasts_a_forget_while_it_cannot_be_read(pair, place, monkeypatch, which):
    def evict(*arguments):
        raise OSError(errno.EIO, "Input/output error")

    ledger = pair[which]
    alter(ledger, "middle")
    ledger.forget(ledger.recall("first")["entries"][0]["id"])
    with monkeypatch.context() as patch:
        patch.setattr(FolderRemote, "read", evict)
        assert ledger.sync()["status"] == "failed"
    assert sync_files_holding("middle", place, ledger)
    settle(*pair)
    assert [texts(each) for each in pair] == [["last", "middle"]] * 2
    assert sync_files_holding('"first"', place, ledger) == []
    assert sync_files_holding("middle", place, ledger)


def test_a_restored_memory_is_forgotten_without_a_trace(pair):
    laptop = pair[0]
    id = laptop.remember(text := "quokka " * 300)["id"]
    laptop.sync()
    alter(laptop, text)
    laptop.sync()
    laptop.forget(id)
    assert stores_holding("quokka", laptop) == []
