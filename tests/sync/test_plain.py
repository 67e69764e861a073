"""Stores and locations that plain sync has left behind. Release 2 makes them."""

import json
import re
import shlex
import shutil
from contextlib import ExitStack

import pytest

from ledger import InputError
from ledger.cli.app import run
from ledger.sync.run import sync_in_background
from tests.insides import store_of
from tests.release.earlier import RELEASE_2, OldLedger, extract
from tests.release.state import state_of
from tests.release.test_v1 import EXPECTED, V1
from tests.sync.sharing import files_in, holding, settle
from tests.sync.teams.spaces import pair, said, texts

EVERYTHING = ["on desktop", "on gone", "on laptop", "only at the location", "unsent"]


@pytest.fixture(scope="module")
def release2(tmp_path_factory):
    return extract(tmp_path_factory.mktemp("release2"), RELEASE_2)


@pytest.fixture
def place(tmp_path):
    return tmp_path / "plain place"


@pytest.fixture
def old(prepared, release2, tmp_path, place):
    """Three machines sync in plain text, and one never upgrades. Returns a function that opens one in release 2."""
    with ExitStack() as stack:

        def open_old(name):
            return stack.enter_context(OldLedger(release2, tmp_path / name))

        def build():
            machines = {name: open_old(name) for name in ("laptop", "desktop", "gone")}
            for name, ledger in machines.items():
                ledger.remember(f"on {name}")
            for name, ledger in machines.items():
                for other in machines.values():
                    ledger.trust_add(other.key(), own=True)
                ledger.sync(place, machine=name)
            machines["desktop"].remember("unsent")
            stack.close()
            return []

        prepared("plain", build)
        yield open_old


def write_last_words(gone):
    gone.remember("only at the location")
    gone.sync()


def plain_files(place):
    return sorted(path.relative_to(place).as_posix() for path in place.glob("*/*.json"))


@pytest.fixture
def memseal(tmp_path, capsys):
    """Run a command for a machine, and return all that it prints."""

    def command(who, *args, status=0):
        capsys.readouterr()
        folders = ["--data-dir", tmp_path / who / "data", "--key-dir", tmp_path / who / "keys"]
        assert run([str(arg) for arg in (*args, *folders)]) == status
        return "".join(capsys.readouterr())

    return command


def paste(advice, start):
    """Run the first suggested command that starts like this."""
    assert run(shlex.split(re.search(f"`memseal ({start}[^`]*)`", advice)[1])) == 0


def test_a_plain_store_stops_says_the_steps_and_loses_nothing(old, machine, memseal, place):
    write_last_words(old("gone"))
    laptop, desktop, before = machine("laptop"), machine("desktop"), files_in(place)
    advice = memseal("laptop", "sync", status=2)
    memseal("laptop", "sync", place, status=2)
    memseal("laptop", "sync", place.with_name("other"), status=2)
    sync_in_background(store_of(desktop))
    assert files_in(place) == before and not place.with_name("other").exists()
    reports = (
        memseal("laptop", "status"),
        memseal("laptop", "doctor", status=1),
        str(laptop.health_check()["next"]),
    )
    for report in (advice, *reports):
        assert all(word in report for word in ("memseal import", "--encrypt", *plain_files(place)))

    paste(advice, "import")
    paste(advice, "sync")
    paste(memseal("desktop", "sync", status=2), "import")
    settle(pair(laptop, desktop, "desktop"), laptop)
    assert texts(laptop) == texts(desktop) == EVERYTHING
    assert {path: each for path, each in files_in(place).items() if path.suffix != ".age"} == before

    assert laptop.sync()["plainFiles"] == laptop.status()["sync"]["plainFiles"] == plain_files(place)
    paste(memseal("laptop", "sync"), "trust remove")
    for path in before:
        path.unlink()
    assert said(laptop.sync()) == "" and holding("on laptop", place) == []
    assert texts(pair(laptop, machine("new"), "new")) == EVERYTHING


def test_a_half_converted_store_goes_on_and_names_what_is_left(old, machine, memseal, place):
    old("laptop").sync(place, encrypt=True)
    write_last_words_elsewhere(old("gone"), place)
    laptop, desktop, plain = machine("laptop"), machine("desktop"), plain_files(place)
    reports = (
        memseal("laptop", "status"),
        memseal("laptop", "doctor", status=1),
        str(laptop.health_check()["next"]),
    )
    laptop.remember("never plain")
    advice = memseal("laptop", "sync")
    for report in (advice, *reports):
        assert all(word in report for word in ("memseal import", "'desktop' has not joined", *plain))
    assert "only at the location" not in texts(laptop)

    paste(advice, "import")
    theirs = memseal("desktop", "sync", status=2)
    assert "join CODE --own" in theirs and "--encrypt" not in theirs
    settle(pair(laptop, desktop, "desktop"), laptop)
    paste(memseal("laptop", "sync"), "trust remove")
    settle(laptop, desktop)
    assert texts(laptop) == texts(desktop) == ["never plain", *EVERYTHING]
    assert plain_files(place) == plain and holding("never plain", place) == holding("unsent", place) == []


def write_last_words_elsewhere(gone, place):
    """The machine's copy of the folder has not seen the encrypted files yet."""
    gone.sync(view := place.with_name("its copy"))
    write_last_words(gone)
    shutil.copytree(view, place, dirs_exist_ok=True)


def test_plain_files_are_named_after_a_move_until_they_are_gone(old, machine, place, tmp_path):
    laptop, desktop = machine("laptop"), machine("desktop")
    laptop.sync(tmp_path / "new", encrypt=True)
    pair(laptop, desktop, "desktop")
    for ledger in (laptop, desktop):
        assert all(path in said(ledger.sync()) for path in plain_files(place))
    shutil.rmtree(place)
    assert str(place) not in said(laptop.sync())


def test_the_steps_work_when_the_plain_folder_is_gone(old, memseal, place):
    shutil.rmtree(place)
    advice = memseal("laptop", "sync", status=2)
    assert "`memseal import" not in advice and not place.exists()
    paste(advice, "sync")
    assert (place / "roster").is_dir()


def test_import_names_the_signers_that_it_skips(ledger, memseal):
    first, *others = EXPECTED["signers"]
    reply = json.loads(memseal("laptop", "import", V1 / "sync", "--json"))
    assert sorted(signer["key"] for signer in reply["waiting"]) == sorted(EXPECTED["signers"])
    assert reply["status"] == "unchanged" and texts(ledger) == []

    for key in others:
        ledger.trust_add(key, **EXPECTED["signers"][key])
    assert [signer["key"] for signer in ledger.import_file(V1 / "sync", dry_run=True)["waiting"]] == [first]
    ledger.trust_add(first, **EXPECTED["signers"][first])
    planned = ledger.import_file(V1 / "sync", dry_run=True)
    assert texts(ledger) == []
    reply = ledger.import_file(V1 / "sync")
    assert (reply["records"], reply["waiting"], reply["leftOut"]) == (planned["records"], [], [])
    assert state_of(ledger) == EXPECTED["memories"]
    assert ledger.import_file(V1 / "sync")["status"] == "unchanged"


def test_a_bad_file_is_named_and_stops_only_its_own_log(ledger, place):
    shutil.copytree(V1 / "sync", place)
    (bad,) = place.glob("*/0-1-*.json")
    bad.write_bytes(bad.read_bytes()[:-100])
    for key, signer in EXPECTED["signers"].items():
        ledger.trust_add(key, **signer)
    reply = ledger.import_file(place)
    assert [bad.parent.name in line for line in reply["leftOut"]] == [True, True] and reply["records"] == 31

    shutil.copytree(V1 / "sync", place, dirs_exist_ok=True)
    assert ledger.import_file(place)["records"] == 3 and ledger.audit()["valid"]


def test_plain_files_at_an_encrypted_location_are_named_and_never_read(ledger, place):
    ledger.sync(place, encrypt=True)
    with pytest.raises(InputError, match="no plain files"):
        ledger.import_file(place)
    for key in EXPECTED["signers"]:
        ledger.trust_add(key)
    shutil.copytree(V1 / "sync", place, dirs_exist_ok=True)
    shutil.copytree(V1 / "sync", place / "backup")
    shutil.rmtree(place / "roster")
    ledger.remember("still secret")
    assert len(ledger.sync()["plainFiles"]) == 10
    assert texts(ledger) == ["still secret"] and holding("still secret", place) == []
