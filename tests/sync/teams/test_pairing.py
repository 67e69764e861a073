"""My own machines: encrypting, pairing, converting a location, and getting back in with every machine lost."""

import io
import json
import re
import shutil
import subprocess
import sys

import pytest

from ledger import InputError, StorageError
from ledger.proof.verifier.main import main as verify
from ledger.sync.membership import age
from ledger.sync.membership.messages import fingerprint_of
from ledger.sync.run import sync_in_background
from tests.insides import store_of
from tests.needs import program
from tests.store.edits import raises
from tests.sync.sharing import files_in, holding
from tests.sync.teams.spaces import (
    folder_of,
    lose_keys,
    membership_of,
    pair,
    readable,
    settle,
    texts,
    write,
)


@pytest.fixture
def paired(prepared, machine, place):
    def build():
        laptop = machine("laptop")
        laptop.remember("from the start")
        laptop.sync(place, encrypt=True, machine="laptop")
        return laptop, pair(laptop, machine("desktop"), "desktop")

    return prepared("paired", build)


def test_the_status_of_a_teams_space_names_the_team_and_its_people(memseal, place):
    memseal("ana", "team", "create", "backend", place, "--project", "acme/shop", "--name", "Ana")
    status = memseal("ana", "status", "--space", "backend")
    assert memseal("ana", "team", "list") in status and "Your machines" not in status
    assert ["Team", "backend"] in map(str.split, status.splitlines())


def test_two_machines_pair_in_four_commands(memseal, place):
    memseal("laptop", "remember", "quince jam", "--tag", "pantry", "--project", "orchard")
    memseal("desktop", "remember", "medlar jelly")

    memseal("laptop", "sync", place, "--encrypt", "--machine", "thinkpad")
    code = memseal("laptop", "invite")
    printed = memseal("desktop", "join", code, "--own", "--machine", "tower")

    tower = fingerprint_of(memseal("desktop", "key").strip())
    assert f"memseal sync --admit {tower}" in printed
    assert f"memseal sync --admit {tower}" in memseal("desktop", "status")
    assert "Waiting for your other machine" in memseal("laptop", "status")
    memseal("laptop", "sync", "--admit", tower)
    for who in ("desktop", "laptop"):
        memseal(who, "sync")
    (found,) = json.loads(memseal("desktop", "recall", "quince", "--json"))["entries"]
    assert (found["signer"], found["machine"]) == ("me", "thinkpad")
    assert "me on tower" in memseal("laptop", "recall", "medlar")
    assert "Waiting" not in memseal("desktop", "status") + memseal("laptop", "status")
    for word in ("quince", "medlar", "pantry", "orchard", "thinkpad", "tower"):
        assert holding(word, place) == []


def test_age_and_the_saved_keys_bring_everything_back_with_every_machine_lost(
    paired, memseal, machine, place, tmp_path
):
    laptop, desktop = paired
    write(desktop, "before the removal")
    laptop.trust_remove("desktop")
    write(laptop, "after the removal")
    (keys := tmp_path / "keys.txt").write_text(memseal("laptop", "sync", "--show-key"))
    public = [line[2:] for line in keys.read_text().splitlines() if line.startswith("# memseal/")]

    new = machine("new")
    for key in public:
        new.trust_add(key, own=True)
    for file in sorted(place.glob("*/*.json.age"), key=lambda path: int(path.name.partition("-")[0])):
        plain = tmp_path / file.stem
        subprocess.run([program("age"), "--decrypt", "-i", keys, "-o", plain, file], check=True)
        assert verify([str(plain), *(arg for key in public for arg in ("--key", key))]) == 0
        new.import_file(plain)
    assert texts(new) == ["after the removal", "before the removal", "from the start"]


def test_a_new_epoch_says_to_save_the_keys_again(paired):
    laptop, _ = paired
    laptop.sync_keys()
    assert "--show-key" in " ".join(laptop.trust_remove("desktop")["warnings"])
    assert len(laptop.sync_keys()["identities"]) == 2
    assert laptop.sync()["warnings"] == []


def test_a_pairing_code_given_to_a_colleague_gets_nothing_in_or_out(paired, machine, place, tmp_path):
    laptop, _ = paired
    code, colleague = laptop.invite()["code"], machine("colleague")
    colleague.remember("theirs")
    before = files_in(place)
    with raises("not_allowed"):
        colleague.join(code)
    colleague.sync(tmp_path / "their place", encrypt=True)
    with raises("not_allowed"):
        colleague.join(code, own=True)
    assert files_in(place) == before
    assert laptop.sync()["changes"] == []
    assert (texts(laptop), texts(colleague)) == (["from the start"], ["theirs"])


def test_any_of_my_machines_removes_a_stolen_one_even_offline(paired, place, tmp_path):
    laptop, desktop = paired
    desktop.remember("not sent yet")
    place.rename(tmp_path / "unmounted")
    assert "The change is saved" in " ".join(desktop.trust_remove("laptop")["warnings"])
    (tmp_path / "unmounted").rename(place)
    write(laptop, "by the thief")
    settle(desktop)
    assert texts(desktop) == ["from the start", "not sent yet"]
    assert "not sent yet" in readable(place, desktop) and "not sent yet" not in readable(place, laptop)
    assert laptop.sync()["held"]


def test_dropping_a_machine_takes_its_memories_out_and_saves_them(paired, machine, place):
    laptop, desktop = paired
    reply = desktop.trust_remove("laptop", drop=True)
    assert reply["status"] == "dropped" and texts(desktop) == []
    assert list(folder_of(place, laptop).iterdir()) == []
    (saved,) = (desktop.data_dir / "default" / "evidence").iterdir()
    assert str(saved) in " ".join(reply["warnings"])
    desktop.import_file(saved)
    assert texts(desktop) == ["from the start"] and desktop.audit()["valid"]


@pytest.mark.parametrize("loses_store", [False, True])
def test_recover_brings_the_new_key_in_by_itself(paired, machine, loses_store):
    laptop, desktop = paired
    write(desktop, "under the old key")
    old = membership_of(desktop)
    if loses_store:
        desktop.close()
        shutil.rmtree(desktop.data_dir)
    assert "trustCommand" not in desktop.recover()
    write(desktop, "under the new key")
    settle(laptop, desktop)
    assert texts(laptop) == texts(desktop) == ["from the start", "under the new key", "under the old key"]
    tip = membership_of(laptop).tip
    assert old.key in tip["removed"] and tip["epoch"] != old.tip["epoch"]
    assert membership_of(desktop).identity != old.identity


def test_a_folder_under_home_is_found_under_another_home(machine, private_home, tmp_path, monkeypatch):
    laptop = machine("laptop")
    laptop.sync("~/Dropbox/memseal", encrypt=True)
    code = laptop.invite()["code"]
    shutil.move(private_home / "Dropbox", (home := tmp_path / "other home") / "Dropbox")
    with pytest.raises(InputError, match="add --location"):
        machine("desktop").join(code, own=True)
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(home))
    assert machine("desktop").join(code, own=True)["location"] == str(home / "Dropbox" / "memseal")


def test_without_pyrage_the_error_says_so_and_nothing_is_written(ledger, place, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyrage", None)
    with pytest.raises(InputError) as raised:
        ledger.sync(place, encrypt=True)
    assert raised.value.code == "missing_extra" and files_in(place) == {}


def test_a_full_disk_never_leaves_a_short_file(paired, place, monkeypatch):
    laptop, _ = paired
    encrypt_stream, before = age.encrypt_stream, files_in(place)

    class Full:
        def write(self, data):
            raise OSError(28, "No space left on device")

    monkeypatch.setattr(age, "encrypt_stream", lambda source, _, to: encrypt_stream(source, Full(), to))
    with pytest.raises(StorageError):
        write(laptop, "does not fit")
    assert files_in(place) == before


def test_two_machines_that_each_began_a_space_in_one_folder_can_still_pair(machine, place, tmp_path):
    laptop, desktop = machine("laptop"), machine("desktop")
    laptop.sync(place, encrypt=True)
    desktop.remember("under the other key")
    desktop.sync(tmp_path / "not copied yet", encrypt=True)
    code = laptop.invite()["code"]
    shutil.copytree(tmp_path / "not copied yet", place, dirs_exist_ok=True)
    assert laptop.sync()["held"]
    desktop.sync_off()
    laptop.sync(admit=desktop.join(code, own=True)["fingerprint"])
    settle(laptop, desktop)
    assert texts(laptop) == ["under the other key"]


def test_a_machine_that_lost_its_key_directory_pairs_again_with_what_was_unsent(paired, machine, memseal):
    laptop, desktop = paired
    tablet = pair(laptop, machine("tablet"), "tablet")
    write(tablet, "on the tablet")
    write(desktop, "sent")
    desktop.remember("unsent")
    desktop = lose_keys(machine, desktop)
    advice = memseal("desktop", "recover", "--yes")
    assert "join CODE --own" in advice and "trust" not in advice
    settle(laptop, pair(laptop, desktop, "desktop"), tablet)
    for ledger in (laptop, desktop, tablet):
        assert texts(ledger) == ["from the start", "on the tablet", "sent", "unsent"]
        assert "warning" not in ledger.recall("sent")


def test_retiring_a_machine_names_those_that_it_admitted(paired, machine):
    laptop, desktop = paired
    tablet = pair(desktop, machine("tablet"), "tablet")
    thief = pair(laptop, machine("thief"), "thief")
    friend = pair(thief, machine("friend"), "friend")
    warnings = desktop.trust_remove("laptop")["warnings"]
    commands = re.findall(r"`memseal trust remove (.*?)`", " ".join(warnings))
    assert commands == [fingerprint_of(each.key()) for each in (thief, friend)]
    for command in commands:
        desktop.trust_remove(command.split()[0])
    assert thief.sync()["held"] and friend.sync()["held"]
    changes = [re.sub(r" \(\w+\)", "", change) for change in tablet.sync()["changes"]]
    assert changes == [
        "'laptop' admitted 'thief'.",
        "'thief' admitted 'friend'.",
        *(f"'desktop' removed '{name}'." for name in ("laptop", "thief", "friend")),
    ]


def test_removing_a_stolen_key_that_was_replaced_names_the_new_one(paired):
    laptop, desktop = paired
    old = fingerprint_of(laptop.key())
    laptop.recover()
    laptop.sync()
    step = f"trust remove {fingerprint_of(laptop.key())}"
    reply = desktop.trust_remove(old)
    assert reply["status"] == "unchanged"
    assert "removed already" in reply["warnings"][-2] and step in reply["warnings"][-1]
    desktop.trust_remove(old, drop=True)
    assert laptop.sync()["held"]


def test_an_own_machine_reads_nothing_until_a_person_approves_it(paired, machine, memseal, place):
    laptop, desktop = paired
    colleague = machine("colleague")
    colleague.remember("theirs")
    asked = colleague.join(laptop.invite()["code"], own=True, machine="their-pc")
    assert asked["admitCommand"] == f"memseal sync --admit {asked['fingerprint']}"
    sync_in_background(store_of(laptop))
    assert asked["fingerprint"] in memseal("laptop", "status")
    assert asked["fingerprint"] in memseal("laptop", "sync", "--yes", "--json")
    settle(laptop, desktop, colleague)
    assert (texts(laptop), texts(colleague)) == (["from the start"], ["theirs"])
    assert membership_of(colleague).branch is None and desktop.sync()["warnings"] == []
    for listed in (laptop.sync()["waiting"], laptop.status()["sync"]["waiting"]):
        assert [(each["machine"], each["fingerprint"]) for each in listed] == [
            ("their-pc", asked["fingerprint"])
        ]


def test_a_fingerprint_is_taken_as_pasted_but_only_whole(paired, machine):
    laptop, _ = paired
    tablet = machine("tablet")
    fingerprint = tablet.join(laptop.invite()["code"], own=True)["fingerprint"]
    for bad, code in ((fingerprint[:31], "invalid_input"), ("", "invalid_input"), ("0" * 32, "not_found")):
        with pytest.raises(InputError) as raised:
            laptop.sync(admit=bad)
        assert raised.value.code == code
    settle(laptop, tablet)
    assert texts(tablet) == []
    grouped = " ".join(re.findall("....", fingerprint.upper()))
    for pasted in (f"“{grouped}”\n", tablet.key()):
        assert laptop.sync(admit=pasted)["waiting"] == []
    tablet.sync()
    assert texts(tablet) == ["from the start"]


@pytest.mark.parametrize("refuses_first", [False, True])
def test_two_requests_under_one_own_code_are_told_apart(paired, machine, refuses_first):
    laptop, _ = paired
    code, mine, theirs = laptop.invite()["code"], machine("mine"), machine("theirs")
    right, wrong = (each.join(code, own=True, machine="tablet")["fingerprint"] for each in (mine, theirs))
    assert {each["fingerprint"] for each in laptop.sync()["waiting"]} == {right, wrong}
    if refuses_first:
        laptop.sync(refuse=wrong)
        theirs.sync()
        assert [each["fingerprint"] for each in laptop.sync()["waiting"]] == [right]
    laptop.sync(admit=right)
    for ledger in (mine, theirs, laptop) * 2:
        assert ledger.sync()["problems"] == []
    with pytest.raises(InputError) as raised:
        laptop.sync(admit=wrong)
    assert raised.value.code == "not_allowed" and laptop.sync()["warnings"] == []
    assert (texts(mine), texts(theirs)) == (["from the start"], [])


@pytest.mark.parametrize(
    ("typed", "flags", "is_admitted"), [("y", [], True), ("", [], False), ("y", ["--yes"], False)]
)
def test_a_terminal_asks_whom_to_admit(paired, machine, memseal, monkeypatch, typed, flags, is_admitted):
    laptop, _ = paired
    (tablet := machine("tablet")).join(laptop.invite()["code"], own=True)
    monkeypatch.setattr(sys, "stdin", keyboard := io.StringIO(f"{typed}\n"))
    monkeypatch.setattr(keyboard, "isatty", lambda: True)
    memseal("laptop", "sync", *flags)
    tablet.sync()
    assert bool(texts(tablet)) == is_admitted
