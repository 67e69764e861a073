"""A log lies in files of bounded size, so that a `forget` sends little again."""

import pytest

from ledger.sync.remotes.folder import FolderRemote
from tests.sync.sharing import (
    add_receipts,
    clone,
    files_of,
    measure_upload,
    opened,
    settle,
    sync_files_holding,
    sync_together,
)
from tests.sync.teams.spaces import pair, texts


@pytest.fixture(autouse=True)
def small_files(monkeypatch):
    """At a fortieth of their size, 1,000 receipts fill as many files as 40,000 do."""
    monkeypatch.setattr("ledger.sync.push.FILE_BYTES", 10 << 10)
    monkeypatch.setattr("ledger.sync.push.SHORT_TAIL_BYTES", 1600)


@pytest.mark.parametrize("bit_by_bit", [False, True])
def test_a_forget_sends_only_the_file_that_held_the_record(machine, place, bit_by_bit):
    laptop, desktop = sync_together(place, machine("laptop"), machine("desktop"))
    ids = []
    for number in range(50):
        ids.append(laptop.remember(f"note {number:02}.")["id"])
        add_receipts(laptop, ids[-1], 20)
        if bit_by_bit and number % 4 == 0:
            laptop.sync()
    settle(laptop, desktop)

    for number, ledger in ((0, laptop), (25, desktop), (49, laptop)):
        before, holders = (
            set(files_of(place, laptop)),
            sync_files_holding(f"note {number:02}.", place, laptop),
        )
        ledger.forget(ids[number])
        assert measure_upload(place, ledger) < 0.05
        assert holders and before - set(files_of(place, laptop)) == set(holders)
        assert sync_files_holding(f"note {number:02}.", place, laptop) == []
        for each in (laptop, desktop):
            assert measure_upload(place, each) < 0.01

    newcomer = pair(laptop, machine("newcomer"), "newcomer")
    assert texts(newcomer) == texts(desktop) == texts(laptop) and len(texts(laptop)) == 47
    assert newcomer.audit()["valid"] and newcomer.sync()["warnings"] == []


def test_a_large_file_of_an_earlier_release_is_split_once(machine, place, monkeypatch):
    laptop, desktop = sync_together(place, machine("laptop"), machine("desktop"))
    add_receipts(laptop, id := laptop.remember("early")["id"], 1000)
    with monkeypatch.context() as patch:
        patch.setattr("ledger.sync.push.FILE_BYTES", 1 << 30)
        settle(laptop, desktop)
    assert [laptop.sync()["sent"] for _ in range(2)] == [1001, 0] and desktop.sync()["filesRead"] == 0
    desktop.forget(id)
    assert measure_upload(place, desktop) < 0.05


def test_the_decrypted_files_import_one_by_one_after_a_forget(ledger, machine, place, tmp_path):
    add_receipts(ledger, id := ledger.remember("forgotten")["id"], 100)
    ledger.remember("kept")
    ledger.sync(place, encrypt=True)
    ledger.forget(id)
    ledger.sync()
    new, bundle = machine("new"), tmp_path / "bundle.json"
    new.trust_add(ledger.key(), own=True)
    for file in files_of(place, ledger):
        bundle.write_bytes(opened(file.read_bytes(), ledger))
        new.import_file(bundle)
    assert texts(new) == ["kept"] and new.audit()["valid"]


def test_peers_see_nothing_of_an_upload_that_was_interrupted(machine, place, monkeypatch):
    laptop, desktop = sync_together(place, machine("laptop"), machine("desktop"))
    for number in range(40):
        laptop.remember(f"note {number}")
    write = FolderRemote.write

    def die(*arguments):
        write(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(FolderRemote, "write", die)
        laptop.sync()
    desktop.sync()
    assert texts(desktop) == []
    settle(laptop, desktop)
    assert len(texts(desktop)) == 40


def test_a_removed_log_of_several_files_replaces_another_branch(machine, place, tmp_path):
    laptop, desktop, tablet = sync_together(place, *map(machine, ("laptop", "desktop", "tablet")))
    twin = clone(machine, tablet, "twin")
    for number in range(30):
        twin.remember(f"false {number}")
    for ledger in (twin, desktop):
        ledger.sync(tmp_path / "elsewhere")
    for number in range(60):
        tablet.remember(f"true {number}")
    tablet.sync()
    laptop.trust_remove(tablet.key())
    assert len(files_of(place, tablet)) > 2 and len(texts(desktop)) == 30

    desktop.sync(place)
    assert texts(desktop) == texts(laptop) == texts(tablet) and desktop.audit()["valid"]
