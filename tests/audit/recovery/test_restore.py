"""A machine that syncs is restored from a backup, or cloned, and no memory is lost or comes back."""

import shutil
from contextlib import contextmanager

import pytest

from ledger.proof.record import canonical
from ledger.sync.membership import age
from ledger.sync.membership.messages import fingerprint_of
from tests.insides import spaces_of, synced_ledger
from tests.needs import SOAK
from tests.sync.sharing import clone, sync_together
from tests.sync.teams.spaces import (
    PROJECT,
    TEAM,
    admit,
    entry_of,
    folder_of,
    form_team,
    membership_of,
    pair,
    readable,
    said,
    settle,
    signing_key,
    texts,
    write,
)

BOTH = ("data", "keys")


@pytest.fixture
def place(tmp_path):
    return tmp_path / "place"


@pytest.fixture
def make_space(machine, place):
    """Returns a space's machines. The first is the one that is restored or cloned."""

    def make(kind):
        if kind in ("admin", "member"):
            team = form_team(machine, place, "Ana", "Ben")
            return team if kind == "admin" else team[::-1]
        others = [machine("desktop")] if kind == "paired" else []
        return sync_together(place, machine("laptop"), *others)

    return make


@pytest.fixture
def back_up(machine, tmp_path):
    """Copies a machine's directories, and returns a function that restores some and opens the machine again."""

    def take(ledger):
        home, backup = ledger.data_dir.parent, tmp_path / "backup"
        ledger.close()
        shutil.copytree(home, backup)

        def restore(ledger, which=BOTH):
            ledger.close()
            for name in which:
                shutil.rmtree(home / name)
                shutil.copytree(backup / name, home / name)
            return machine(home.name)

        return restore

    return take


@contextmanager
def away(path):
    """Hide a folder for a while, as an unmounted share or a slow file-sync tool does."""
    path.rename(hidden := path.parent.parent / "away")
    yield
    shutil.copytree(hidden, path, dirs_exist_ok=True)
    shutil.rmtree(hidden)


def recover(ledger):
    return ledger.recover(team=TEAM if spaces_of(ledger).teams() else None)


def note(ledger, text):
    return ledger.remember(text, project=PROJECT)["id"]


def assert_agreed(machines, expected):
    settle(*machines, *machines[:1])
    for ledger in machines:
        assert texts(ledger) == sorted(expected)
        audit = synced_ledger(ledger).audit()
        assert audit["valid"] and "warning" not in audit
        assert entry_of(ledger)["state"] in ("admin", "member")


RESTORES = [
    (kind, which, step)
    for kind, which in [
        ("admin", BOTH),
        ("member", BOTH),
        ("alone", BOTH),
        ("admin", ["data"]),
        ("paired", ["keys"]),
    ]
    for step in ("sync", "recover")
]
BRANCHES = [
    (kind, step) for kind in ("admin", "member", "alone") for step in ("sync", "recover", "recover offline")
]
if not SOAK:  # each kind of machine and each step, but not every pair
    RESTORES = [RESTORES[number] for number in (1, 2, 4, 7, 8)]
    BRANCHES = [("admin", "sync"), ("member", "recover offline"), ("alone", "recover")]


@pytest.mark.parametrize(("kind", "which", "step"), RESTORES)
def test_a_restored_machine_catches_up_and_keeps_its_roles(make_space, back_up, place, kind, which, step):
    ledger, *others = make_space(kind)
    doomed, role = write(ledger, "doomed"), entry_of(ledger)["state"]
    restore = back_up(ledger)
    ledger.forget(doomed)
    write(ledger, "after the backup")
    settle(*others)
    ledger = restore(ledger, which)
    if step == "recover":
        recover(ledger)
    assert ledger.sync()["problems"] == []
    note(ledger, "afterwards")
    assert_agreed([ledger, *others], ["after the backup", "afterwards"])
    assert entry_of(ledger)["state"] == role and "doomed" not in readable(place, ledger)


@pytest.mark.parametrize(("kind", "step"), BRANCHES)
def test_both_branches_keep_their_memories_and_their_forgets(make_space, back_up, place, kind, step):
    ledger, *others = make_space(kind)
    first, second, kept = (write(ledger, text) for text in ("doomed one", "doomed two", "kept"))
    restore, role = back_up(ledger), entry_of(ledger)["state"]
    ledger.forget(first)
    write(ledger, "before the restore")
    settle(*others)
    ledger = restore(ledger)
    ledger.forget(second)
    ledger.pin(pinned := note(ledger, "after the restore"))
    ledger.deprecate(kept)
    if step == "recover":
        recover(ledger)
    elif step == "recover offline":
        with away(place):
            recover(ledger)
        if kind == "member":  # to the team, this is a key that was rotated
            admit(others[0], ledger, "Ben")
    assert_agreed([ledger, *others], ["after the restore", "before the restore", "kept"])
    assert entry_of(ledger)["state"] == role and "doomed" not in readable(place, ledger)
    for each in (ledger, *others):
        assert each.get_memory(pinned)["pinned"] and each.get_memory(kept)["fitness"] == 0.5


@pytest.mark.parametrize("which", [BOTH, ["data"]])
def test_recover_cuts_nothing_while_the_location_is_out_of_reach(make_space, back_up, place, which):
    ana, ben = make_space("admin")
    restore, old = back_up(ana), membership_of(ana).key
    write(ana, "after the backup")
    ben.sync()
    ana = restore(ana, which)
    with away(place):
        recover(ana)
    assert_agreed([ana, ben], ["after the backup"])
    assert old in membership_of(ben).tip["removed"] and entry_of(ana)["state"] == "admin"


def test_a_key_is_not_retired_while_a_file_of_it_cannot_be_read(make_space, back_up, place):
    ana, ben = make_space("admin")
    restore, folder = back_up(ana), folder_of(place, ana)
    before = set(folder.iterdir())
    write(ana, "half copied")
    ben.sync()
    (file,) = set(folder.iterdir()) - before
    file.write_bytes((whole := file.read_bytes())[:300])
    ana = restore(ana)
    assert ana.sync()["status"] == "failed" and file.exists()
    recover(ana)
    settle(ana, ben)
    assert texts(ben) == ["half copied"]
    file.write_bytes(whole)
    assert_agreed([ana, ben], ["half copied"])


@pytest.mark.parametrize("kind", ["admin", "member"])
def test_branches_that_were_both_sent_are_joined(make_space, back_up, place, kind):
    ledger, other = make_space(kind)
    restore = back_up(ledger)
    write(ledger, "before the restore")
    other.sync()
    ledger = restore(ledger)
    with away(folder_of(place, ledger)):
        write(ledger, "after the restore")
    assert other.sync()["status"] == "failed"
    for each in (ledger, other, ledger):
        each.sync()
    assert_agreed([ledger, other], ["after the restore", "before the restore"])


def test_what_comes_after_a_key_was_replaced_waits_for_its_owner(make_space, back_up, place):
    ana, ben = make_space("admin")
    restore = back_up(ana)
    write(ana, "late")
    ana = restore(ana)
    with away(folder_of(place, ana)):
        recover(ana)
        ana.sync()
    ben.sync()
    reply = ana.sync()
    assert reply["status"] == "failed" and "memseal recover" in said(reply) and texts(ana) == []
    assert recover(ana)["reason"] == "synced"
    assert_agreed([ana, ben], ["late"])


def test_what_a_removed_machine_writes_is_not_taken_in(make_space, place):
    laptop, desktop = make_space("paired")
    with away(place):
        desktop.trust_remove(fingerprint_of(laptop.key()))
    write(laptop, "by the thief")
    assert "by the thief" in readable(place, desktop)
    assert desktop.sync()["problems"] == []
    recover(desktop)
    assert_agreed([desktop], [])


@pytest.mark.parametrize("kind", ["admin", "member", "paired"])
def test_clones_both_go_on_writing(make_space, machine, kind):
    ledger, other = make_space(kind)
    twin = clone(machine, ledger, "twin")
    write(ledger, "original 1")
    write(twin, "clone 1")
    write(ledger, "original 2")
    write(twin, "clone 2")
    assert_agreed([other, ledger, twin], ["clone 1", "clone 2", "original 1", "original 2"])
    assert signing_key(twin).name != signing_key(ledger).name and membership_of(other).tip["removed"] == {}


def test_a_clone_whose_key_was_replaced_comes_back_with_what_it_wrote(make_space, machine):
    laptop, desktop = make_space("paired")
    twin = clone(machine, laptop, "twin")
    doomed = write(laptop, "doomed")
    twin.sync()
    twin.forget(doomed)
    note(twin, "on the clone")
    write(laptop, "on the original")
    recover(laptop)
    laptop.sync()
    assert twin.sync()["held"]
    assert_agreed([pair(desktop, twin, "twin"), laptop, desktop], ["on the clone", "on the original"])


def test_an_admin_who_restores_one_backup_twice_can_take_the_role_back(make_space, back_up):
    ana, ben = make_space("admin")
    restore = back_up(ana)
    write(ana, "one")
    write(ana := restore(ana), "two")
    (ana := restore(ana)).sync()
    ana.team_admin(TEAM, membership_of(ana).key)
    assert_agreed([ana, ben], ["one", "two"])
    assert entry_of(ana)["state"] == "admin"


def test_a_restored_admin_does_not_open_a_used_code_again(machine, place, back_up):
    (ana,) = form_team(machine, place, "Ana")
    code = ana.invite(team=TEAM, name="Ben")["code"]
    restore = back_up(ana)
    machine("Ben").join(code)
    ana.sync()
    ana = restore(ana)
    (eve := machine("Eve")).join(code)
    ana.sync()
    eve.sync()
    assert entry_of(eve)["state"] == "joining" and len(membership_of(ana).tip["members"]) == 2


@pytest.mark.parametrize("fault", ["removed", "claims another key", "signed by another"])
def test_a_bad_request_for_a_new_key_is_refused(machine, place, fault):
    ana, ben, eve = form_team(machine, place, "Ana", "Ben", "Eve")
    write(clone(machine, eve, "twin"), "one branch")
    write(eve, "another")
    renewal = (membership := membership_of(eve)).renewal
    request = renewal["request"]
    if fault == "removed":
        (place / renewal["path"]).unlink()
        ana.team_remove(TEAM, "Eve")
    elif fault == "claims another key":
        request["body"]["earlier"][membership_of(ben).key] = None
    else:
        request["body"]["old"] = membership_of(ben).key
    (place / renewal["path"]).write_bytes(age.encrypt(canonical(request), [membership.tip["epoch"]]))
    assert "was refused" in said(ana.sync())
    members = membership_of(ana).tip["members"]
    assert renewal["key"] not in members and membership_of(ben).key in members
