"""`trust remove --drop` on one of my machines, against a thief who has another and can write to the location."""

import shutil

import pytest

from ledger import InputError
from ledger.sync.membership.messages import fingerprint_of
from tests.sync.teams.spaces import entry_of, membership_of, pair, readable, settle, texts, write


@pytest.fixture
def mine(prepared, machine, place):
    """The laptop, which is stolen, has admitted the desktop, and the desktop the tablet."""

    def build():
        laptop = machine("laptop")
        laptop.sync(place, encrypt=True, machine="laptop")
        desktop = pair(laptop, machine("desktop"), "desktop")
        tablet = pair(desktop, machine("tablet"), "tablet")
        write(desktop, "the desktop's")
        write(tablet, "the tablet's")
        settle(laptop, desktop, tablet)
        return laptop, desktop, tablet

    return prepared("three of mine", build)


def erase_everything(ledger):
    for entry in ledger.timeline(limit=-1)["entries"]:
        ledger.forget(entry["id"])
    ledger.sync()


def assert_safe(place, owners, thieves, others=()):
    """The owners have everything and go on syncing, whatever the thieves' machines do."""
    write(owners[0], "after the drop")
    for ledger in (*thieves, *owners, *thieves):
        ledger.sync()
    settle(*owners)
    for ledger in owners:
        assert texts(ledger) == sorted(["after the drop", "the desktop's", "the tablet's", *others])
        assert set(membership_of(ledger).tip["members"]) == {each.key() for each in owners}
        assert ledger.audit()["valid"]
    for ledger in thieves:
        assert "after the drop" not in readable(place, ledger)


def test_the_machines_that_a_dropped_key_admitted_go_too_and_what_they_wrote_stays(mine, machine, place):
    laptop, desktop, tablet = mine
    kept = pair(laptop, machine("kept"), "kept")
    heir = pair(laptop, machine("heir"), "heir")
    friend = pair(heir, machine("friend"), "friend")
    write(heir, "the heir's")
    write(laptop, "the thief's")
    desktop.sync()
    reply = desktop.trust_remove("laptop", drop=True, keep=[fingerprint_of(kept.key()).upper(), "desktop"])
    assert [each["machine"] for each in reply["signers"]] == ["laptop", "heir", "friend"]
    erase_everything(heir)
    assert_safe(place, [desktop, tablet, kept], [laptop, heir, friend], ["the heir's"])


@pytest.mark.parametrize("name", ["old key", "new key"])
def test_recover_hides_neither_a_stolen_machine_nor_those_that_it_admitted(mine, machine, place, name):
    laptop, desktop, tablet = mine
    heir, old = pair(laptop, machine("heir"), "heir"), laptop.key()
    laptop.recover()
    settle(laptop, desktop)
    desktop.trust_remove(old if name == "old key" else "laptop", drop=True)
    assert_safe(place, [desktop, tablet], [laptop, heir])


@pytest.mark.parametrize("tablet_follows", [False, True])
@pytest.mark.parametrize("eraser", ["laptop", "thief"])
def test_admissions_and_erasures_that_were_not_seen_have_no_effect(
    mine, machine, place, eraser, tablet_follows
):
    laptop, desktop, tablet = mine
    thief = pair(laptop, machine("thief"), "thief")
    write(thief, "the thief's")
    erase_everything(thief if eraser == "thief" else laptop)
    if tablet_follows:
        tablet.sync()
        assert "the tablet's" not in texts(tablet)
    desktop.trust_remove("laptop", drop=True)
    assert_safe(place, [desktop, tablet], [laptop, thief])


def test_a_forget_on_a_machine_that_stays_holds_after_a_drop(mine, machine):
    _, desktop, tablet = mine
    desktop.trust_remove("laptop", drop=True)
    phone = pair(tablet, machine("phone"), "phone")
    erase_everything(phone)
    settle(tablet, desktop)
    assert texts(desktop) == texts(tablet) == []


@pytest.mark.parametrize("has_synced", [False, True])
@pytest.mark.parametrize("drop", [False, True])
def test_a_thief_who_removed_my_machines_first_does_not_lock_me_out(mine, place, drop, has_synced):
    laptop, desktop, tablet = mine
    for name in ("tablet", "desktop"):
        laptop.trust_remove(name, drop=drop)
    if has_synced:
        assert desktop.sync()["held"] and tablet.sync()["held"]
    desktop.trust_remove("laptop", drop=True)
    assert len(list((place / "roster").iterdir())) == 1
    assert_safe(place, [desktop, tablet], [laptop])


def test_a_machine_that_followed_the_thief_in_removing_mine_halts_until_a_person_chooses(mine, place):
    laptop, desktop, tablet = mine
    laptop.trust_remove("desktop", drop=True, keep=["tablet"])
    tablet.sync()
    desktop.trust_remove("laptop", drop=True)
    tablet.sync()
    assert entry_of(tablet)["state"] == "halted" and desktop.sync()["problems"] == []
    [advice] = tablet.sync()["problems"]
    assert "--accept-roster" in advice and "admin" not in advice  # one's own machines have none to ask
    tablet.sync(accept_roster=entry_of(desktop)["roster"])
    assert_safe(place, [desktop, tablet], [laptop])


def test_a_drop_works_offline_and_reaches_the_location_later(mine, machine, place, tmp_path):
    laptop, desktop, tablet = mine
    write(laptop, "the laptop's")
    desktop.sync()
    place.rename(tmp_path / "unmounted")
    assert desktop.trust_remove("laptop", drop=True)["status"] == "dropped"
    assert "the laptop's" not in texts(desktop) and not place.exists()
    (tmp_path / "unmounted").rename(place)
    thief = pair(laptop, machine("thief"), "thief")
    erase_everything(thief)
    assert_safe(place, [desktop, tablet], [laptop, thief])


def test_a_drop_ends_a_halt_that_the_stolen_key_caused(mine, place, tmp_path):
    laptop, desktop, tablet = mine
    shutil.copytree(place, view := tmp_path / "view")
    laptop.sync(view)
    laptop.sync(machine="renamed")
    desktop.sync(machine="tower")
    shutil.copytree(view / "roster", place / "roster", dirs_exist_ok=True)
    desktop.sync()
    assert entry_of(desktop)["state"] == "halted"
    desktop.trust_remove("laptop", drop=True)
    assert_safe(place, [desktop, tablet], [laptop])


def test_a_bad_keep_changes_nothing(mine):
    _, desktop, _ = mine
    before = membership_of(desktop)
    for options in (
        {"keep": ["tablet"]},
        {"drop": True, "keep": ["typo"]},
        {"drop": True, "keep": ["laptop"]},
    ):
        with pytest.raises(InputError):
            desktop.trust_remove("laptop", **options)
    assert membership_of(desktop) == before


def test_a_machine_that_was_removed_by_mistake_comes_back_with_all_that_it_wrote(mine):
    laptop, desktop, tablet = mine
    desktop.trust_remove("tablet")
    tablet.remember("written too late")
    assert tablet.sync()["held"]
    settle(desktop, pair(desktop, tablet, "tablet"), laptop)
    assert texts(laptop) == texts(tablet) == ["the desktop's", "the tablet's", "written too late"]
