"""An acknowledged memory reaches every member, also when its writer cannot send it."""

import re
import shlex
import shutil

import pytest

from ledger.cli.app import run
from ledger.sync import pull
from tests.sync.sharing import clone, settle, sync_files_holding, sync_together
from tests.sync.teams.spaces import (
    PROJECT,
    TEAM,
    admit,
    folder_of,
    form_team,
    pair,
    recover_all,
    said,
    signing_key,
    texts,
    write,
)


@pytest.mark.parametrize("mishap", ["moved", "deleted"])
def test_a_newcomer_gets_the_memories_of_a_machine_that_never_syncs_again(machine, place, tmp_path, mishap):
    laptop, wiped = sync_together(place, machine("laptop"), machine("wiped"))
    write(wiped, "from the old machine")
    laptop.sync()
    if mishap == "moved":
        laptop.sync(tmp_path / "elsewhere")
    else:
        shutil.rmtree(folder_of(place, wiped))
    new = pair(laptop, machine("new"), "new")
    assert texts(new) == ["from the old machine"] and laptop.sync()["status"] == "unchanged"


def test_a_log_outlasts_the_removal_of_the_machine_that_wrote_its_files(machine, place):
    laptop, wiped, desktop = sync_together(place, *map(machine, ("laptop", "wiped", "desktop")))
    doomed = wiped.remember("doomed")["id"]
    write(wiped, "kept")
    settle(laptop, desktop)
    laptop.forget(doomed)
    settle(laptop, desktop)
    desktop.trust_remove(laptop.key())
    assert texts(pair(desktop, machine("new"), "new")) == ["kept"]


def test_a_teammate_gives_a_restored_admin_back_what_a_lost_location_had(machine, place, tmp_path):
    ana, ben = form_team(machine, place, "Ana", "Ben")
    restored = clone(machine, ana, "restored")
    write(ana, "only Ben has this")
    ben.sync()
    shutil.rmtree(place)
    restored.sync(tmp_path / "new", team=TEAM)
    write(restored, "after the restore")
    ben.sync(tmp_path / "new", team=TEAM)
    for ledger in (restored, ben, restored):
        ledger.sync()
    settle(restored, ben)
    assert texts(restored) == texts(ben) == ["after the restore", "only Ben has this"]


def test_a_forget_reaches_the_file_that_a_teammate_wrote_in_its_writers_place(machine, place):
    ana, ben = form_team(machine, place, "Ana", "Ben")
    doomed = ben.remember("doomed", project=PROJECT)["id"]
    write(ben, "kept")
    ana.sync()
    shutil.rmtree(folder_of(place, ben))
    assert ana.sync()["sent"] == 2
    ben.forget(doomed)
    ben.sync()
    assert sync_files_holding("doomed", place, ben) == []
    settle(ana, ben)
    assert texts(admit(ana, machine("Cy"), "Cy")) == ["kept"]


def test_what_a_retired_machine_had_sent_unseen_is_saved_before_its_files_go(machine, place, tmp_path):
    laptop, old = sync_together(place, machine("laptop"), machine("old"))
    write(old, "its last words")
    place.rename(tmp_path / "unmounted")
    laptop.trust_remove(old.key())
    (tmp_path / "unmounted").rename(place)
    reply = laptop.sync()
    (saved,) = (laptop.data_dir / "default" / "evidence").iterdir()
    assert str(saved) in said(reply) and texts(laptop) == [] and said(laptop.sync()) == ""
    laptop.import_file(saved)
    assert texts(laptop) == ["its last words"]


@pytest.mark.parametrize("meanwhile", ["nothing", "replaced", "archived", "forgotten"])
def test_a_memory_that_two_clones_rescue_is_recalled_once(machine, place, tmp_path, meanwhile):
    (laptop,) = sync_together(place, machine("laptop"))
    first = clone(machine, laptop, "first")
    id = first.remember("port 7070")["id"]
    second = clone(machine, first, "second")
    write(laptop, "another branch")
    first.sync()
    laptop.sync()
    hidden = folder_of(place, first).rename(tmp_path / "late")
    second.sync()
    if meanwhile == "replaced":
        second.remember("port 9090", supersedes=id)
    elif meanwhile == "archived":
        second.archive([id])
    elif meanwhile == "forgotten":
        second.forget(id)
    hidden.rename(folder_of(place, first))
    settle(second, first, laptop)
    expected = {"nothing": ["port 7070"], "replaced": ["port 9090"]}.get(meanwhile, [])
    for ledger in (laptop, first, second):
        assert [entry["content"] for entry in ledger.recall("port")["entries"]] == expected
        if meanwhile != "forgotten":
            assert ledger.get_memory(id)["content"] == "port 7070"


@pytest.mark.parametrize("written", [[], ["on the copy"], [f"on the copy {number}" for number in range(9)]])
@pytest.mark.parametrize("has_recovered", [False, True])
def test_a_copy_of_a_machine_can_be_paired_with_it(machine, place, written, has_recovered):
    laptop = machine("laptop")
    laptop.remember("before the copy")
    secret = laptop.remember("to be forgotten")["id"]
    copy = clone(machine, laptop, "copy")
    for text in written:
        copy.remember(text)
    (copy if written else laptop).forget(secret)
    if has_recovered:
        copy.recover()
    laptop.remember("on the laptop")
    laptop.sync(place, encrypt=True)
    key = laptop.key()
    pair(laptop, copy, "copy")
    laptop.remember("later on the laptop")
    copy.remember("later on the copy")
    settle(laptop, copy)

    expected = ["before the copy", "on the laptop", "later on the laptop", "later on the copy", *written]
    for ledger in (laptop, copy):
        assert texts(ledger) == sorted(expected)
        assert ledger.audit()["valid"] and ledger.sync()["warnings"] == []
    assert laptop.key() == key and sync_files_holding("to be forgotten", place, laptop) == []


def test_a_teams_advice_to_recover_works_when_pasted(machine, place, memseal):
    (ana,) = form_team(machine, place, "Ana")
    backup, home = clone(machine, ana, "backup").data_dir.parent, ana.data_dir.parent
    write(ana, "after the backup")
    ana.close()
    shutil.rmtree(home)
    backup.rename(home)
    restored = machine("Ana")
    advice, old = memseal("Ana", "recover", "--team", TEAM, "--yes"), signing_key(restored).name
    command = shlex.split(re.search("`memseal (recover[^`]*)`", advice)[1])
    assert command[:3] == ["recover", "--team", TEAM] and restored.sync()["changes"] == []
    assert run([*command, "--yes"]) == 0 and signing_key(machine("Ana")).name != old


def test_older_keys_are_told_how_to_learn_what_a_later_key_forgot(machine, place, tmp_path):
    laptop, desktop = sync_together(place, machine("laptop"), machine("desktop"))
    shutil.copytree(laptop.key_dir, tmp_path / "backup")
    id = laptop.remember("doomed")["id"]
    place.rename(tmp_path / "away")
    laptop.recover()
    laptop.forget(id)
    (tmp_path / "away").rename(place)
    laptop.close()
    shutil.rmtree(laptop.key_dir)
    (tmp_path / "backup").rename(laptop.key_dir)
    laptop = machine("laptop")
    assert "memseal recover" in laptop.sync()["problems"][0]
    recover_all(laptop)
    settle(laptop, desktop)
    assert texts(desktop) == [] and desktop.audit()["valid"] and said(desktop.sync()) == ""


def test_a_write_during_a_round_is_not_taken_for_a_restore(machine, place, monkeypatch):
    (laptop,) = sync_together(place, machine("laptop"))
    fetch_missing = pull._LogPuller.fetch_missing

    def write_meanwhile(*arguments):
        monkeypatch.setattr(pull._LogPuller, "fetch_missing", fetch_missing)
        machine("laptop").remember("meanwhile")
        fetch_missing(*arguments)

    monkeypatch.setattr(pull._LogPuller, "fetch_missing", write_meanwhile)
    assert laptop.recover()["reason"] == "rotated"


@pytest.mark.parametrize("written", [0, 1, 3])
def test_a_restored_admin_gets_back_a_late_file_that_a_removed_member_sent(machine, place, tmp_path, written):
    ana, ben = form_team(machine, place, "Ana", "Ben")
    restored, folder = clone(machine, ana, "restored"), folder_of(place, ana)
    earlier = set(folder.iterdir())
    write(ana, "first")
    ben.sync()
    (original,) = set(folder.iterdir()) - earlier
    original.unlink()
    ben.sync()
    (resent,) = set(folder.iterdir()) - earlier
    write(ana, "second")

    hidden = resent.rename(tmp_path / "late")
    later = [f"after the restore {number}" for number in range(written)]
    for text in later:
        restored.remember(text, project=PROJECT)
    restored.sync()
    restored.team_remove(TEAM, "Ben")
    hidden.rename(resent)
    if "to take them in" in said(restored.sync()):
        restored.recover(team=TEAM)
    settle(restored)
    assert texts(restored) == [*later, "first", "second"]
