import os
import shutil
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from ledger import InputError, Ledger
from ledger.proof.tree import leaf_hash
from ledger.store.anchors import read_anchor, write_anchor
from ledger.store.keydir import find_keys_by_path
from ledger.store.tree import verify_leaves
from ledger.system.locks import FileLock
from ledger.system.paths import find_paths, user_folder
from tests.insides import spaces_of, store_of
from tests.store.edits import back_up, database, raises, restore, sql, texts


def test_reading_creates_nothing(ledger, tmp_path):
    assert ledger.recall("anything")["status"] == "not_found"
    assert ledger.status()["status"] == "none"
    for call in (ledger.key, ledger.repair, lambda: ledger.reinforce("mem_1")):
        with raises("no_store"):
            call()
    with pytest.raises(InputError):
        ledger.remember(" ")
    assert list(tmp_path.iterdir()) == []


def test_a_read_only_ledger_changes_nothing(machine, ledger):
    ledger.remember("kept")
    reader = machine(read_only=True, agent=True)
    assert reader.recall("kept")["count"] == 1
    with raises("read_only"):
        reader.remember("more")
    reader.close()
    assert ledger.status()["records"] == 1


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no permission bits")
def test_the_key_directory_is_private(ledger):
    ledger.forget(ledger.remember("x")["id"])
    paths = [ledger.key_dir, *ledger.key_dir.rglob("*")]
    assert {(path.is_dir(), path.stat().st_mode & 0o777) for path in paths} == {(True, 0o700), (False, 0o600)}


def test_threads_and_ledgers_share_one_new_store(machine):
    ledgers = [machine() for _ in range(4)]

    def work(number):
        ledger = ledgers[number % 4]
        assert "warning" not in ledger.recall("note")
        return ledger.remember(f"note {number}")["index"]

    with ThreadPoolExecutor(8) as pool:
        assert sorted(pool.map(work, range(40))) == list(range(40))
    links = ledgers[0].chain(limit=-1)["entries"]
    assert [link["prevHash"] for link in links] == [None] + [link["entryHash"] for link in links[:-1]]
    assert ledgers[0].audit()["valid"]


def test_threads_that_find_the_keys_at_once_share_one_lock(machine, monkeypatch):
    machine().remember("x")
    log, both_looking = spaces_of(machine()).log, threading.Barrier(2, timeout=0.05)

    def find_slowly(*arguments):
        with suppress(threading.BrokenBarrierError):
            both_looking.wait()
        return find_keys_by_path(*arguments)

    monkeypatch.setattr("ledger.store.log.find_keys_by_path", find_slowly)
    with ThreadPoolExecutor(2) as pool:
        one, other = pool.map(lambda _: log.find_keys(), range(2))
    assert one is other is log.keys


def test_a_store_from_a_newer_release_is_refused_untouched(machine, ledger):
    ledger.remember("x")
    ledger.close()
    sql(ledger, "PRAGMA user_version = 3")
    before = database(ledger).read_bytes()
    calls = [lambda: machine().recall("x"), lambda: machine().remember("y"), machine().repair]
    for call in (*calls, machine().recover, lambda: machine().recover(salvage=True)):
        with raises("newer_version"):
            call()
    assert database(ledger).read_bytes() == before


def test_a_moved_store_opens_with_its_key_and_frees_its_old_path(ledger, tmp_path):
    ledger.remember("moves along")
    key = ledger.key()
    ledger.close()
    shutil.move(ledger.data_dir, tmp_path / "new place")
    with Ledger(tmp_path / "new place", ledger.key_dir) as moved:
        moved.remember("and continues")
        assert moved.key() == key and moved.audit()["valid"]
    with Ledger(ledger.data_dir, ledger.key_dir) as new:
        assert "warning" not in new.remember("a new store") and new.key() != key


def test_two_copies_under_one_key_directory_cannot_fork(ledger, tmp_path):
    ledger.remember("shared")
    back_up(ledger, tmp_path / "copy" / "default")
    with Ledger(tmp_path / "copy", ledger.key_dir) as copy:
        copy.remember("in the copy")
    with raises("rolled_back"):
        ledger.remember("in the original")


def test_a_store_ahead_of_its_anchor_is_a_crash_not_an_alarm(ledger):
    ledger.remember("0")
    (anchor,) = ledger.key_dir.rglob("*.anchor")
    for number in range(1, 9):
        before = anchor.read_bytes()
        ledger.remember(str(number))
        anchor.write_bytes(before)
        assert ledger.audit()["valid"]


def test_a_published_checkpoint_is_anchored(ledger, tmp_path):
    ledger.remember("one")
    backup = back_up(ledger, tmp_path / "backup")
    (anchor,) = ledger.key_dir.rglob("*.anchor")
    before = anchor.read_bytes()
    ledger.remember("two")
    anchor.write_bytes(before)
    assert ledger.checkpoint() == read_anchor(anchor)
    restore(ledger, backup)
    assert not ledger.audit()["valid"]


def test_a_torn_anchor_falls_back_to_the_previous_one(tmp_path):
    path = tmp_path / "anchor"
    for note in ("first\n", "second\n"):
        write_anchor(path, note)
    before = path.read_bytes()
    write_anchor(path, "third\n")
    after = path.read_bytes()
    notes = set()
    for cut in range(len(after)):
        path.write_bytes(after[:cut] + before[cut:])
        notes.add(read_anchor(path))
    assert notes == {"second\n", "third\n"}


def test_a_damaged_key_directory_is_named(machine, ledger):
    ledger.remember("x")
    (state,) = ledger.key_dir.rglob("state.json")
    state.write_text("{")
    with raises("key_directory_damaged") as raised:
        machine().recall("x")
    assert str(state) in str(raised.value)


def test_every_set_of_leaves_is_proven_and_no_wrong_leaf_is(ledger):
    for size in range(1, 10):
        ledger.remember(str(size))
        with store_of(ledger).index.read() as snapshot:
            db, head = snapshot.unverified.db, snapshot.own.head
            leaves = {pos: leaf_hash(raw.encode()) for pos, raw in db.execute("SELECT * FROM entries")}
            for bits in range(1 << size):
                chosen = {index: leaf for index, leaf in leaves.items() if bits >> index & 1}
                assert verify_leaves(db, 0, head, chosen) == set(chosen)
                for bad in chosen if size in (5, 6, 7) else ():
                    assert verify_leaves(db, 0, head, chosen | {bad: bytes(32)}) == set(chosen) - {bad}
            assert verify_leaves(db, 0, head, {size: leaves[0], -1: leaves[0]}) == set()


def test_the_lock_excludes_others_but_not_its_holder(tmp_path):
    mine, theirs = FileLock(tmp_path / "lock"), FileLock(tmp_path / "lock")
    seen = []
    with mine, mine:
        thread = threading.Thread(target=lambda: seen.append(mine.acquire(0)))
        thread.start()
        thread.join()
        seen.append(theirs.acquire(0))
    with theirs.if_free() as free:
        assert (seen, free) == ([False, False], True)


@pytest.mark.parametrize("spelling", ["~/m é", "${HOME}/m é", "$HOME/m é", "%USERPROFILE%/m é"])
def test_a_data_directory_is_expanded(spelling, private_home, monkeypatch):
    monkeypatch.setenv("MEMSEAL_DATA_DIR", spelling)
    with Ledger() as ledger:
        ledger.remember("here")
        assert texts(ledger) == ["here"]
    assert (private_home / "m é" / "default" / "ledger.db").exists()
    assert not {"~", "${HOME}", "$HOME"} & set(os.listdir(private_home))


def test_paths_come_from_older_variables_too(monkeypatch, tmp_path):
    assert find_paths().data_dir.parent == find_paths().key_dir.parent
    monkeypatch.setenv("DUCKPOND_DATA_DIR", str(tmp_path / "duck"))
    monkeypatch.setenv("DUCKPOND_DEFAULT_USER", "ana")
    assert find_paths().folder == tmp_path / "duck" / "ana"
    monkeypatch.setenv("VMCP_DATA_DIR", str(tmp_path / "v"))
    assert find_paths().data_dir == tmp_path / "v"
    with pytest.raises(InputError, match="one inside the other"):
        find_paths(tmp_path, tmp_path / "keys")
    with pytest.raises(InputError, match="NOT_SET"):
        find_paths("${NOT_SET}/m")


def test_users_get_safe_folders_that_differ_on_every_file_system():
    users = ["ana", "Ana", "ANA", "../x", "..", "a/b", "a\\b", "C:x", "ana@example.com", "con", "ana."]
    users += ["%41na", "é", "e\u0301", "x" * 255, "x" * 256]
    folders = [user_folder(user) for user in users]
    assert len({folder.lower() for folder in folders}) == len(users)
    assert all(name.isascii() and len(name) <= 80 and not set(name) & set("./\\:") for name in folders)
    assert "con" not in folders
    for bad in (" ", "a\0", "\ud800", "x" * 257):
        with pytest.raises(InputError, match="user name"):
            user_folder(bad)


def test_reading_a_copy_does_not_bind_its_path_to_the_store(ledger, tmp_path):
    ledger.remember("real")
    back_up(ledger, tmp_path / "copy" / "default")
    with Ledger(tmp_path / "copy", ledger.key_dir) as copy:
        assert copy.audit()["valid"]
        copy.close()
        shutil.rmtree(tmp_path / "copy")
        assert "warning" not in copy.remember("another store")
    assert "warning" not in ledger.remember("still fine")
