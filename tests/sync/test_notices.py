"""What a sync tells a person, also when a background round has found it."""

import pytest

from ledger import StorageError
from ledger.cli.app import run
from ledger.sync.run import sync_in_background
from tests.insides import synced_store
from tests.sync.sharing import stores_holding
from tests.sync.teams.spaces import PROJECT, TEAM, admit, form_team, settle, write

RULE = "Never force-push"
CHANGES = {
    "superseded": lambda ledger, id: ledger.remember("Force-push at will", project=PROJECT, supersedes=id),
    "unpinned": lambda ledger, id: ledger.unpin([id]),
    "archived": lambda ledger, id: ledger.archive([id]),
    "deprecated": lambda ledger, id: ledger.deprecate(id),
    "forgot": lambda ledger, id: ledger.forget(id),
}


@pytest.fixture
def team(prepared, machine, place):
    """Ana, Ben, and the id of a rule of Ben's that Ana has pinned."""

    def build():
        ana, ben = form_team(machine, place, "Ana", "Ben")
        id = write(ben, RULE)
        ana.sync()
        ana.pin([id])
        settle(ana, ben)
        return ana, ben

    ana, ben = prepared("pinned rule", build)
    return ana, ben, ana.timeline()["entries"][0]["id"]


@pytest.mark.parametrize("verb", CHANGES)
def test_sync_names_a_teammates_change_to_a_pinned_memory(team, verb):
    ana, ben, id = team
    CHANGES[verb](ben, id)
    ben.deprecate(write(ben, "not pinned"))
    ben.reinforce(write(ben, "nor this"))
    assert ben.sync()["changes"] == []
    (change,) = ana.sync()["changes"]
    assert all(word in change for word in ("Ben", verb, id))
    assert ana.sync()["changes"] == []


def test_a_background_round_leaves_its_notices_to_a_person(team, machine, tmp_path, capsys):
    ana, ben, id = team
    admit(ana, machine("Cy"), "Cy")
    ana.team_remove(TEAM, "Cy")
    ana.unpin([id])
    ana.sync()
    for _ in range(2):
        sync_in_background(synced_store(ben))
    changes = ben.team_list()["teams"][0]["sync"]["changes"]
    assert all(word in change for word, change in zip(("admitted", "removed", id), changes, strict=True))

    (tmp_path / "place").rename(tmp_path / "away")
    with pytest.raises(StorageError):
        ben.sync(team=TEAM)
    (tmp_path / "away").rename(tmp_path / "place")
    assert run(["sync", "--data-dir", str(ben.data_dir), "--key-dir", str(ben.key_dir)]) == 0
    printed = capsys.readouterr().out
    assert all(change in printed for change in changes) and ben.sync()["changes"] == []


def test_a_waiting_notice_keeps_no_forgotten_text(team):
    ana, ben, id = team
    ben.forget(id)
    ben.sync()
    sync_in_background(synced_store(ana))
    assert stores_holding(RULE, ana) == [] and id in ana.sync()["changes"][0]
