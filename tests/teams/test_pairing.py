"""My own machines: encrypting, pairing, converting a location, and getting back in with every machine lost."""

import json
import re
import shutil
import subprocess
import sys

import pytest

from ledger import InputError, StorageError
from ledger.cli.app import run
from ledger.membership import age
from ledger.membership.messages import fingerprint_of
from ledger.verifier.main import main as verify
from tests.needs import program
from tests.sync.sharing import clone, files_in, holding, key_of, one_person
from tests.teams.spaces import (
    entry_of,
    folder_of,
    lose_keys,
    membership_of,
    pair,
    readable,
    recover_all,
    said,
    settle,
    texts,
    write,
)


@pytest.fixture
def memseal(tmp_path, capsys):
    def command(who, *args, status=0):
        folders = ["--data-dir", tmp_path / who / "data", "--key-dir", tmp_path / who / "keys"]
        assert run([str(arg) for arg in (*args, *folders)]) == status
        return capsys.readouterr().out

    return command


@pytest.fixture
def paired(machine, place):
    laptop = machine("laptop")
    laptop.remember("from the start")
    laptop.sync(place, encrypt=True, machine="laptop")
    return laptop, pair(laptop, machine("desktop"), "desktop")


def test_the_status_of_a_teams_space_names_the_team_and_its_people(memseal, place):
    memseal("ana", "team", "create", "backend", place, "--project", "acme/shop", "--name", "Ana")
    status = memseal("ana", "status", "--space", "backend")
    assert memseal("ana", "team", "list") in status and "Your machines" not in status
    assert ["Team", "backend"] in map(str.split, status.splitlines())


def test_two_machines_pair_in_three_commands(memseal, place):
    memseal("laptop", "remember", "quince jam", "--tag", "pantry", "--project", "orchard")
    memseal("desktop", "remember", "medlar jelly")

    memseal("laptop", "sync", place, "--encrypt", "--machine", "thinkpad")
    code = memseal("laptop", "invite")
    memseal("desktop", "join", code, "--own", "--machine", "tower")

    tower = fingerprint_of(memseal("desktop", "key").strip())
    assert f"'thinkpad' to sync, which admits this machine as {tower}" in memseal("desktop", "status")
    assert "Waiting for your other machine" in memseal("laptop", "status")
    for who in ("laptop", "desktop", "laptop"):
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
    with pytest.raises(InputError, match="another machine of the person"):
        colleague.join(code)
    colleague.sync(tmp_path / "their place")
    with pytest.raises(InputError, match="already syncs"):
        colleague.join(code, own=True)
    colleague.sync_off()
    colleague.trust_add(key_of(machine("friend")), name="Friend")
    with pytest.raises(InputError, match="trusts other people"):
        colleague.join(code, own=True)
    assert files_in(place) == before
    assert laptop.sync()["changes"] == []
    assert (texts(laptop), texts(colleague)) == (["from the start"], ["theirs"])


def test_plain_files_planted_in_an_encrypted_place_are_named_and_never_read(paired, machine, place, tmp_path):
    laptop, desktop = paired
    stranger, twin = machine("stranger"), clone(machine, desktop, "twin")
    stranger.remember("planted by a stranger")
    stranger.sync(tmp_path / "plain")
    twin.remember("planted under a member's key")
    twin.sync(tmp_path / "plain", plain=True)
    shutil.copytree(tmp_path / "plain", place, dirs_exist_ok=True)
    shutil.rmtree(place / "roster")

    laptop.remember("still secret")
    reply = laptop.sync()
    assert "Plain files are not read" in said(reply) and reply["waiting"] == []
    assert texts(laptop) == ["from the start", "still secret"]
    assert holding("still secret", place) == []


def test_an_encrypted_store_never_writes_plain_text_there_again(paired, machine, place, tmp_path):
    laptop, _ = paired
    with pytest.raises(InputError, match="has not joined"):
        machine("third").sync(place)
    with pytest.raises(InputError, match="has not joined"):
        machine("third").sync(place, encrypt=True)
    laptop.sync_off()
    shutil.rmtree(place)
    assert laptop.sync(place)["encrypted"] and laptop.sync(tmp_path / "moved")["encrypted"]
    with pytest.raises(InputError, match="never writes plain text"):
        laptop.sync(place, plain=True)
    assert not laptop.sync(tmp_path / "open", plain=True)["encrypted"]
    with pytest.raises(InputError, match="never writes plain text"):
        laptop.sync(place)
    assert holding("from the start", place, tmp_path / "moved") == []
    assert holding("from the start", tmp_path / "open")


def test_only_a_roster_adds_trust(paired, machine, place, tmp_path):
    laptop, _ = paired
    stranger = machine("stranger")
    stranger.remember("a stranger's")
    stranger.sync(tmp_path / "plain")
    (bundle,) = (tmp_path / "plain").glob("*/*.json")
    (planted := place / bundle.parent.name).mkdir()
    (planted / f"{bundle.name}.age").write_bytes(
        age.encrypt(bundle.read_bytes(), [membership_of(laptop).tip["epoch"]])
    )
    reply = laptop.sync()
    assert (reply["strays"], reply["waiting"]) == ([f"{planted.name}/"], [])
    with pytest.raises(InputError, match="only the machines that were invited"):
        laptop.trust_add(stranger.key(), own=True)
    with pytest.raises(InputError, match="only the machines that were invited"):
        laptop.import_file(bundle, trust=[stranger.key()])
    assert texts(laptop) == ["from the start"]


def test_converting_waits_for_each_machine_and_writes_before_it_deletes(machine, place):
    laptop, desktop, old = machines = one_person(machine("laptop"), machine("desktop"), machine("old"))
    for name, ledger in zip(("laptop", "desktop", "old"), machines, strict=True):
        ledger.remember(f"plain on {name}")
        ledger.sync(place, machine=name)
    doomed = write(laptop, "to be forgotten")
    write(old, "only in a plain file")
    shutil.copytree(folder_of(place, old), place / "backup" / folder_of(place, old).name)

    reply = laptop.sync(place, encrypt=True)
    assert "'desktop' has not joined" in said(reply) and "provider's old versions" in said(reply)
    assert "backup/" in said(reply) and holding("plain on laptop", place)
    shutil.rmtree(place / "backup")
    laptop.forget(doomed)
    laptop.sync()
    assert holding("to be forgotten", place) == []
    desktop.remember("written meanwhile")
    with pytest.raises(InputError, match="has not joined"):
        desktop.sync()

    pair(laptop, desktop, "desktop")
    assert holding("plain on old", place)
    laptop.trust_remove("old")
    settle(laptop, desktop)
    assert [path for path in files_in(place) if path.suffix != ".age"] == []
    expected = [
        "only in a plain file",
        "plain on desktop",
        "plain on laptop",
        "plain on old",
        "written meanwhile",
    ]
    assert texts(laptop) == texts(desktop) == texts(pair(desktop, machine("new"), "new")) == expected


def test_a_store_that_trusts_other_people_is_not_converted(machine, place):
    laptop = machine("laptop")
    laptop.trust_add(key_of(machine("ana")), name="Ana")
    with pytest.raises(InputError, match="team create"):
        laptop.sync(place, encrypt=True)
    assert "sync" not in laptop.status()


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


def test_a_clone_is_invited_as_a_machine_of_its_own(paired, machine):
    laptop, desktop = paired
    twin = clone(machine, desktop, "twin")
    write(desktop, "on the original")
    twin.remember("on the clone")
    assert twin.sync()["status"] == "failed"
    twin.recover()
    assert "Get a new code" in said(twin.sync()) and entry_of(twin)["state"] == "uninvited"
    settle(laptop, desktop, pair(laptop, twin, "twin"))
    assert texts(twin) == texts(desktop) == ["from the start", "on the clone", "on the original"]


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


def test_machines_that_sync_in_plain_text_learn_each_others_names(machine, place, monkeypatch):
    laptop, desktop = one_person(machine("laptop"), machine("desktop"))
    monkeypatch.setattr("platform.node", lambda: "thinkpad.example.org")
    laptop.remember("one")
    laptop.sync(place)
    desktop.sync(place, machine="tower")
    assert [(s["name"], s["machine"]) for s in desktop.trust_list()["signers"]] == [
        ("me", "tower"),
        ("me", "thinkpad"),
    ]

    laptop.sync(machine="x1")
    write(laptop, "two")
    desktop.sync()
    assert {entry["machine"] for entry in desktop.recall("")["entries"]} == {"x1"}
    assert desktop.trust_remove("x1")["status"] == "retired"


def test_without_pyrage_the_error_says_so_and_nothing_is_written(ledger, place, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyrage", None)
    with pytest.raises(InputError, match="Windows on ARM") as raised:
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
    desktop.join(code, own=True)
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


def test_a_colleagues_roster_does_not_make_their_machines_mine(paired, machine, tmp_path):
    laptop, _ = paired
    with open(bundle := tmp_path / "bundle.json", "wb") as file:
        laptop.export(file)
    (colleague := machine("colleague")).import_file(bundle, trust=[laptop.key()])
    with pytest.raises(InputError, match="trusts other people"):
        colleague.join(laptop.invite()["code"], own=True)


@pytest.mark.parametrize("drop", [False, True])
def test_removing_a_stolen_machine_names_those_that_it_admitted(paired, machine, drop):
    laptop, desktop = paired
    tablet = pair(desktop, machine("tablet"), "tablet")
    thief = pair(laptop, machine("thief"), "thief")
    friend = pair(thief, machine("friend"), "friend")
    warnings = desktop.trust_remove("laptop", drop=drop)["warnings"]
    commands = re.findall(r"`memseal trust remove (.*?)`", " ".join(warnings))
    assert commands == [fingerprint_of(each.key()) + " --drop" * drop for each in (thief, friend)]
    for command in commands:
        desktop.trust_remove(command.split()[0], drop=drop)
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
    with pytest.raises(InputError, match=f"{step} --drop"):
        desktop.trust_remove(old, drop=True)


def test_converting_says_what_waits_and_what_stays_behind(machine, place, tmp_path):
    laptop, desktop = one_person(machine("laptop"), machine("desktop"))
    colleague = machine("colleague")
    for ledger, text in ((colleague, "theirs"), (desktop, "mine")):
        ledger.remember(text)
        ledger.sync(place)
    laptop.trust_add(colleague.key(), name="Ana")
    laptop.sync(place)
    laptop.trust_remove("Ana")
    shutil.rmtree(folder_of(place, colleague))
    assert "Other people's memories (1) stay" in said(laptop.sync(place, encrypt=True))
    invitation = laptop.invite()
    assert "Other people's memories (1) stay" in invitation["warnings"][-1]

    desktop.join(invitation["code"], own=True)
    (warning,) = laptop.sync()["warnings"]
    assert "stay until it next syncs" in warning
    assert desktop.sync()["warnings"] == [] and holding("mine", place) == []
    with open(path := tmp_path / "theirs.jsonl", "wb") as file:
        laptop.export(file, everyone=True, format="jsonl")
    desktop.import_file(path)
    assert texts(desktop) == ["mine", "theirs"]


def test_plain_sync_too_sends_what_was_written_under_a_lost_key(machine, place):
    laptop, desktop = one_person(machine("laptop"), machine("desktop"))
    desktop.sync(place)
    desktop.remember("unsent")
    desktop = lose_keys(machine, desktop)
    laptop.trust_add(recover_all(desktop)["key"], own=True)
    desktop.sync(place)
    laptop.sync(place)
    assert texts(laptop) == ["unsent"]
