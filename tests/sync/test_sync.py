"""Sync through a folder."""

import errno
import json
import os
import shutil
import threading
import time

import pytest

from ledger import InputError, IntegrityError, StorageError
from ledger.sync.push import MAX_SMALL_FILES
from ledger.sync.remotes.folder import FolderRemote
from ledger.sync.run import sync_in_background
from ledger.verifier.bundle import verify_bundle
from tests.mcp_server.client import PATIENCE, start
from tests.store.edits import back_up, change, database, restore, texts
from tests.sync.sharing import (
    assert_agreed,
    clone,
    contents,
    exported,
    files_in,
    files_of,
    folder_of,
    holding,
    one_person,
    settle,
    simulate,
    stores_holding,
    trust_as,
)

SECRET = "the door code is 4711"


@pytest.fixture
def remote(tmp_path):
    return tmp_path / "sync folder"


@pytest.fixture
def pair(machine, remote):
    machines = one_person(machine("laptop"), machine("desktop"))
    for ledger in machines:
        ledger.sync(remote)
    return machines


@pytest.fixture
def laptop(pair):
    return pair[0]


@pytest.fixture
def desktop(pair):
    return pair[1]


@pytest.fixture
def ana(machine, pair, remote):
    """A teammate."""
    ana = machine("ana")
    trust_as(ana, "lee", *pair)
    for ledger in pair:
        trust_as(ledger, "ana", ana)
    ana.sync(remote)
    return ana


def publish(ledger, *notes):
    """Remember and sync each note, so that each has its own file."""
    ids = []
    for note in notes:
        ids.append(ledger.remember(note)["id"])
        ledger.sync()
    return ids


def messages(reply):
    return " ".join(reply["problems"] + reply["warnings"])


@pytest.mark.parametrize("seed", range(2))
def test_three_machines_with_skewed_clocks_end_the_same(machine, remote, seed, monkeypatch):
    machines = tuple(map(machine, ("laptop", "desktop", "server")))
    kept, forgotten = simulate(machines, remote, seed, 120, monkeypatch)
    settle(*machines)
    before = files_in(remote)
    assert_agreed(machines, kept, forgotten)
    assert files_in(remote) == before
    assert [text for text in forgotten if holding(text, remote)] == []
    for path in before:
        with path.open("rb") as stream:
            report = verify_bundle(stream)
        log = report.logs[f"memseal/{path.parent.name}"]
        assert report.intact and path.name == f"{log.start}-{log.checkpoint.size}-{report.digest[:16]}.json"


def test_the_first_sync_shows_who_is_waiting(machine, remote):
    laptop, desktop = machine("laptop"), machine("desktop")
    laptop.remember("from the laptop")
    assert [laptop.sync(remote)["first"] for _ in range(2)] == [True, False]
    assert not laptop.sync(f"{remote}{os.sep}")["first"]

    command = f"memseal trust add {laptop.key()}"
    assert command in messages(desktop.sync(remote)) and texts(desktop) == []
    assert command in desktop.health_check()["next"][-1]
    assert [signer["key"] for signer in laptop.sync()["waiting"]] == [desktop.key()]
    desktop.trust_add(laptop.key(), own=True)
    assert desktop.status()["sync"]["next"] == []
    assert desktop.sync()["received"] == 1 and texts(desktop) == ["from the laptop"]

    desktop.sync_off()
    assert "sync" not in desktop.status()
    with pytest.raises(InputError, match="no sync location"):
        desktop.sync()


def test_unusable_locations_are_refused_and_not_remembered(ledger, tmp_path):
    (tmp_path / "file").touch()
    urls = ("https://example.invalid/x", "s3://", "s3://ab/../c")
    for location in (ledger.data_dir / "x", ledger.key_dir, " ", *urls):
        with pytest.raises(InputError):
            ledger.sync(location)
    assert not ledger.exists()
    with pytest.raises(StorageError, match="is a folder"):
        ledger.sync(tmp_path / "file")
    assert "sync" not in ledger.status()


def test_a_failing_sync_shows_until_one_succeeds(laptop, remote):
    remote.rename(away := remote.with_name("unmounted"))
    with pytest.raises(StorageError):
        sync_in_background(laptop._space.store)
    assert not remote.exists() and laptop.status()["sync"]["status"] == "failed"
    assert "Sync is failing" in laptop.health_check()["next"][-1]
    away.rename(remote)
    sync_in_background(laptop._space.store)
    assert laptop.status()["sync"]["status"] == "ok"


def test_only_what_is_new_moves_and_files_stay_few(laptop, desktop, remote, tmp_path):
    sent = 0
    for number in range(50):
        laptop.remember(f"note {number}")
        sent += laptop.sync()["sent"]
        reply = desktop.sync()
        assert (reply["filesRead"], reply["received"]) == (1, 1)
        assert len(files_of(remote, laptop)) <= MAX_SMALL_FILES + 1
    assert sent < 50 * 4

    laptop.remember("by hand")
    desktop.import_file(exported(laptop, tmp_path / "bundle.json"))
    laptop.sync()
    assert desktop.sync()["filesRead"] == 0


def test_stray_half_copied_and_conflict_files_do_no_harm_and_are_reported(laptop, desktop, remote):
    publish(laptop, "one", "two")
    first, second = files_of(remote, laptop)
    conflict = first.with_name(f"{first.stem}.sync-conflict-20260101-101010-ABCDEFG.json")
    shutil.copy(first, conflict)
    for stray in (remote / "notes.txt", first.with_name("desktop.ini"), remote / ".git" / "HEAD"):
        stray.parent.mkdir(exist_ok=True)
        stray.write_text("stray")
    second.write_bytes(second.read_bytes()[:-200])

    reply = desktop.sync()
    assert reply["status"] == "synced" and texts(desktop) == ["one"]
    names = {name.rpartition("/")[2] for name in reply["strays"]}
    assert names == {"notes.txt", "desktop.ini", conflict.name}
    assert f"{second.name} was not imported. It is half copied" in messages(reply)
    assert desktop.sync()["filesRead"] == 0
    laptop.sync()
    assert "half copied" not in messages(desktop.sync()) and texts(desktop) == ["one", "two"]
    assert conflict.exists()


@pytest.mark.skipif(os.name == "nt", reason="needs links and pipes")
def test_links_pipes_and_odd_names_are_stray_files(laptop, remote, tmp_path):
    os.mkfifo(folder_of(remote, laptop) / f"0-1-{'a' * 16}.json")
    (remote / ("b" * 32)).symlink_to(tmp_path)
    (remote / "\x1b[2J\n").touch()
    reply = laptop.sync()
    assert len(reply["strays"]) == 3 and (messages(reply) + "".join(reply["strays"])).isprintable()


def test_an_altered_or_misnamed_file_is_refused_and_other_signers_continue(laptop, desktop, ana, remote):
    publish(ana, "pay 100")
    publish(laptop, "mine")
    (file,) = files_of(remote, ana)
    file.write_bytes(file.read_bytes().replace(b'"tags":[]', b'"tags":["x"]'))
    shutil.copy(files_of(remote, laptop)[0], folder_of(remote, ana))
    reply = desktop.sync()
    assert reply["status"] == "failed" and "fails verification" in messages(reply)
    assert "another log" in messages(reply)
    assert texts(desktop) == ["mine"]
    ana.sync()
    assert desktop.sync()["status"] == "synced" and texts(desktop) == ["mine", "pay 100"]


def test_removed_files_are_reported_and_restored(laptop, desktop, pair, remote):
    publish(laptop, "one", "two", "three")
    files_of(remote, laptop)[1].unlink()
    assert "to restore them" in messages(desktop.sync()) and texts(desktop) == ["one"]
    assert laptop.sync()["sent"] == 2
    shutil.rmtree(remote)
    settle(*pair)
    assert texts(desktop) == ["one", "three", "two"]


def test_a_peer_cannot_erase_what_it_did_not_write(pair, ana, remote):
    (mine,) = publish(pair[0], "mine")
    ana.sync()
    ana.forget(mine)
    ana.sync()
    for ledger in pair:
        assert "ana erased memories that they did not write" in messages(ledger.sync())
        assert texts(ledger) == ["mine"]
    assert holding("mine", remote) and texts(ana) == []


def test_a_record_left_out_by_a_peer_is_fetched_from_its_writers_file(laptop, desktop, ana, remote, tmp_path):
    (mine,) = publish(laptop, "mine")
    ana.sync()
    ana.forget(mine)
    desktop.import_file(exported(ana, tmp_path / "bundle.json", everyone=True))
    assert texts(desktop) == []
    desktop.sync()
    assert texts(desktop) == ["mine"]


@pytest.mark.parametrize("writer_is_gone", [False, True])
def test_a_forgotten_text_leaves_every_store_and_file(machine, pair, ana, remote, tmp_path, writer_is_gone):
    laptop, desktop = pair
    secret = publish(laptop, "before", SECRET, "after")[1]
    settle(desktop, ana)
    older = exported(laptop, tmp_path / "older.json")
    file = files_of(remote, laptop)[1]
    shutil.copy(file, file.with_name(f"{file.stem} (conflicted copy).json"))
    file.with_name(f".syncthing.{file.name}.tmp").write_bytes(file.read_bytes()[:-100])
    file.with_name(f"1-2-{'0' * 16}.json").write_bytes(file.read_bytes()[:-100])

    desktop.forget(secret)
    others = (desktop, ana) if writer_is_gone else (desktop, ana, laptop)
    for ledger in others:
        ledger.sync()
        assert holding(SECRET, remote) == []
        ledger.import_file(older)
    assert stores_holding(SECRET, *others) == []

    newcomer = machine("newcomer")
    trust_as(newcomer, "lee", laptop, desktop)
    newcomer.sync(remote)
    assert texts(newcomer) == ["after", "before"] and newcomer.audit()["valid"]
    settle(*others)
    assert [ledger.sync()["status"] for ledger in others] == ["unchanged"] * len(others)


@pytest.mark.parametrize("name", ["{} (1)", "{}.sync-conflict-20260101-101010-ABCDEFG", "Copy of {}"])
def test_a_forgotten_text_leaves_a_conflict_copy_of_its_folder(laptop, desktop, remote, name):
    secret = publish(laptop, "before", SECRET)[1]
    folder = folder_of(remote, laptop)
    copy = shutil.copytree(folder, remote / name.format(folder.name))
    assert desktop.sync()["strays"] == [f"{copy.name}/"] and holding(SECRET, copy)
    desktop.forget(secret)
    assert "forgotten" not in messages(desktop.sync())
    assert holding(SECRET, remote) == [] and holding("before", copy)


@pytest.mark.parametrize("name", ["backup/{}", ".stversions/{}", "{}/old", "{0} (1)/{0}"])
def test_a_backup_that_holds_a_forgotten_text_is_named_and_left(laptop, remote, name):
    secret = publish(laptop, "before", SECRET)[1]
    folder = folder_of(remote, laptop)
    backup = shutil.copytree(folder, remote / name.format(folder.name))
    laptop.forget(secret)
    warning = laptop.sync()["warnings"][0]
    (file,) = holding(SECRET, remote)
    assert warning.endswith(f"forgotten text. Remove them: {file.relative_to(remote).as_posix()!r}.")
    assert laptop.status()["sync"]["warnings"] == [warning]

    file.unlink()
    for clean in files_of(remote, laptop):
        shutil.copy(clean, backup)
    assert "forgotten" not in messages(laptop.sync())


def test_a_copy_that_arrives_after_the_forget_is_named_and_then_removed(laptop, remote, tmp_path):
    (secret,) = publish(laptop, SECRET)
    folder = folder_of(remote, laptop)
    late = shutil.copytree(folder, tmp_path / "late")
    laptop.forget(secret)
    laptop.sync()
    late.rename(f"{folder} (1)")
    assert "may still hold forgotten text" in messages(laptop.sync())
    assert "forgotten" not in messages(laptop.sync()) and holding(SECRET, remote) == []


def evict(*arguments):
    raise OSError(errno.EDEADLK, "Resource deadlock avoided")  # what macOS says of an evicted iCloud file


@pytest.mark.parametrize("peek", [evict, lambda *arguments: b""], ids=["an error", "no bytes"])
def test_a_signer_is_offered_though_the_first_read_failed(machine, laptop, remote, monkeypatch, peek):
    newcomer = machine("newcomer")
    with monkeypatch.context() as patch:
        patch.setattr(FolderRemote, "peek", peek)
        reply = newcomer.sync(remote)
    assert reply["waiting"] == [] and "tries again" in messages(reply)
    assert laptop.key() in [signer["key"] for signer in newcomer.sync()["waiting"]]


def test_a_file_is_imported_though_the_first_read_failed(laptop, desktop, monkeypatch):
    publish(laptop, "one")
    with monkeypatch.context() as patch:
        patch.setattr(FolderRemote, "read", evict)
        assert "tries again" in messages(desktop.sync()) and texts(desktop) == []
    assert desktop.sync()["warnings"] == [] and texts(desktop) == ["one"]


def test_a_teammate_who_trusts_only_the_writer_follows_it(machine, laptop, desktop, remote):
    early, late = machine("early"), machine("late")
    secret = publish(laptop, SECRET, "kept")[0]
    for teammate in (early, late):
        trust_as(teammate, "lee", laptop)
    early.sync(remote)
    desktop.sync()
    desktop.forget(secret)
    desktop.sync()
    assert desktop.key() in messages(late.sync(remote)) and texts(late) == []
    settle(laptop, early, late)
    assert texts(late) == ["kept"] and stores_holding(SECRET, early, late) == []


def test_a_forget_during_an_upload_is_repaired(machine, laptop, remote, monkeypatch):
    secret, write = laptop.remember(SECRET)["id"], FolderRemote.write

    def forget_meanwhile(*arguments):
        machine("laptop").forget(secret)
        return write(*arguments)

    monkeypatch.setattr(FolderRemote, "write", forget_meanwhile)
    laptop.sync()
    assert holding(SECRET, remote) == []


def test_a_stolen_laptop(machine, laptop, desktop, remote):
    secret = publish(laptop, SECRET, "kept")[0]
    desktop.sync()
    desktop.trust_remove(laptop.key())
    laptop.forget(laptop.recall("kept")["entries"][0]["id"])
    publish(laptop, "by the thief")
    assert "retired key" in messages(desktop.sync()) and texts(desktop) == ["kept", SECRET]
    desktop.forget(secret)
    desktop.sync()
    assert holding(SECRET, remote) == [] and desktop.sync()["status"] == "unchanged"


def test_a_retired_log_comes_back_whole_and_only_as_it_was(machine, laptop, desktop, remote, tmp_path):
    backup, thief = back_up(desktop, tmp_path / "backup"), clone(machine, laptop, "thief")
    publish(laptop, "one", "two", "three")
    desktop.sync()
    desktop.trust_remove(laptop.key())
    publish(laptop, "too late")
    restore(desktop, backup)

    thief.remember("false one")
    thief.remember("false two")
    thief.sync(tmp_path / "elsewhere")
    false = shutil.copy(files_of(tmp_path / "elsewhere", thief)[0], folder_of(remote, laptop))
    assert "another history" in messages(desktop.sync()) and texts(desktop) == []
    os.remove(false)
    desktop.sync()
    assert texts(desktop) == ["one", "three", "two"] and desktop.audit()["valid"]


def test_a_fork_in_the_local_range_stops_only_that_log(machine, laptop, desktop, ana, remote, tmp_path):
    cloned = clone(machine, ana, "clone")
    publish(ana, "one", "two")
    desktop.sync()
    cloned.remember("other one")
    cloned.sync(tmp_path / "elsewhere")
    shutil.copy(files_of(tmp_path / "elsewhere", cloned)[0], folder_of(remote, ana))
    before = contents(desktop)
    assert "has forked" in desktop.sync()["problems"][0] and contents(desktop) == before
    publish(laptop, "mine")
    assert desktop.sync()["status"] == "failed" and texts(desktop) == ["mine", "one", "two"]
    desktop.trust_remove("ana")
    assert desktop.sync()["problems"] == []


@pytest.mark.parametrize("both_published", [False, True])
def test_a_clone_recovers_from_where_it_diverged(machine, laptop, desktop, remote, tmp_path, both_published):
    publish(laptop, "one", "two")
    laptop.remember("three")
    cloned = clone(machine, laptop, "clone")
    cloned.remember("by the clone")
    if both_published:  # each wrote to its copy of the folder before the copies met
        shutil.copytree(remote, tmp_path / "before")
        cloned.sync()
        remote.rename(tmp_path / "clone's")
        (tmp_path / "before").rename(remote)
    publish(laptop, "four", "five")
    desktop.sync()
    if both_published:
        shutil.copytree(tmp_path / "clone's", remote, dirs_exist_ok=True)

    before = files_in(remote)
    assert ["memseal recover" in problem for problem in cloned.sync()["problems"]] == [True]
    assert files_in(remote) == before
    with pytest.raises(IntegrityError):
        cloned.remember("refused")
    assert cloned.recover()["copied"] == 1
    machines = one_person(cloned, laptop, desktop)
    settle(*machines)
    for ledger in machines:
        assert texts(ledger) == ["by the clone", "five", "four", "one", "three", "two"]
        assert ledger.sync()["status"] == "unchanged" and ledger.audit()["valid"]


def test_a_restored_backup_is_repaired(laptop, desktop, tmp_path):
    publish(laptop, "one")
    backup = back_up(laptop, tmp_path / "backup")
    publish(laptop, "two", "three")
    publish(desktop, "four")
    laptop.sync()
    restore(laptop, backup)
    assert laptop.sync()["problems"] == []
    assert "warning" not in laptop.remember("five") and len(texts(laptop)) == 5


def test_a_store_that_is_gone_comes_back(laptop, desktop):
    publish(laptop, "one", "two")
    publish(desktop, "three")
    laptop.sync()
    laptop.close()
    shutil.rmtree(database(laptop).parent)
    assert laptop.sync()["problems"] == [] and texts(laptop) == ["one", "three", "two"]


def test_what_an_old_key_had_not_sent_goes_out_under_the_new_one(laptop, desktop):
    laptop.remember("unsent")
    desktop.trust_add(laptop.recover()["key"], own=True)
    settle(laptop, desktop)
    assert texts(desktop) == ["unsent"]


def test_both_sides_say_so_while_a_record_is_lacking(laptop, desktop):
    spoiled = laptop.remember("precious")["id"]
    laptop.remember("whole")
    change(laptop, 0, content="changed")
    for _ in range(2):
        sent, received = laptop.sync(), desktop.sync()
        assert sent["status"] == "failed" and "were not sent: 1, starting with index 0" in sent["problems"][0]
        assert "the sync location lacks" in received["warnings"][0] and texts(desktop) == ["whole"]
    assert desktop.status()["sync"]["warnings"] == received["warnings"]
    laptop.forget(spoiled)
    settle(laptop, desktop)
    assert desktop.sync()["warnings"] == [] and desktop.audit()["valid"]


def test_a_new_location_names_the_one_that_is_left_behind(pair, remote, tmp_path):
    assert f"{remote} keeps what it has" in pair[0].sync(tmp_path / "elsewhere")["warnings"][0]


def test_a_record_damaged_here_is_not_lost_from_the_remote(laptop, desktop, remote):
    laptop.remember("precious")
    (secret,) = publish(laptop, SECRET)
    change(laptop, 0, content="changed")
    laptop.forget(secret)
    settle(laptop, desktop)
    assert texts(laptop) == texts(desktop) == ["precious"] and holding(SECRET, remote) == []


@pytest.mark.parametrize("step", ["read", "write", "remove"])
def test_a_round_that_dies_leaves_nothing_to_repair(laptop, desktop, pair, remote, monkeypatch, step):
    secret = publish(laptop, SECRET, "one")[0]
    publish(desktop, "two")
    laptop.forget(secret)
    real = getattr(FolderRemote, step)

    def die(*arguments):
        if step != "read":
            real(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(FolderRemote, step, die)
        patch.setattr("ledger.sync.state.SyncCache.save", lambda *arguments: None)
        with pytest.raises(KeyboardInterrupt):
            laptop.sync()
    owner = laptop._space.store.keys.folder.name
    (folder_of(remote, laptop) / f".0-1-{'0' * 16}.json.{owner}.tmp").write_text("x")
    assert [messages(ledger.sync()) for ledger in pair] == ["", ""]
    assert texts(laptop) == texts(desktop) == ["one", "two"] and holding(SECRET, remote) == []
    assert not list(remote.rglob("*.tmp"))


def test_a_damaged_cache_costs_only_time(laptop):
    publish(laptop, "one")
    for name in ("sync-notes.json", "sync-outcome.json"):
        (laptop._space.store.keys.folder / name).write_text(json.dumps({"location": 1}))
    assert laptop.status()["sync"]["status"] == "pending"
    assert laptop.sync()["status"] == "unchanged"


@pytest.mark.parametrize("step", ["listing", "read", "write"])
def test_a_slow_remote_blocks_a_second_round_but_no_writer(machine, laptop, desktop, monkeypatch, step):
    publish(desktop, "theirs")
    laptop.remember("mine")
    inside, resume, calls, real = threading.Event(), threading.Event(), [], getattr(FolderRemote, step)

    def slow(*arguments):
        calls.append(step)
        inside.set()
        resume.wait(PATIENCE)
        calls.append("resumed")
        return real(*arguments)

    monkeypatch.setattr(FolderRemote, step, slow)
    round = threading.Thread(target=laptop.sync)
    round.start()
    try:
        assert inside.wait(PATIENCE)
        other = machine("laptop")
        other.remember("meanwhile")
        sync_in_background(other._space.store)
        assert calls == [step]
    finally:
        resume.set()
        round.join()


def test_a_server_syncs_in_the_background(laptop, desktop, remote, tmp_path):
    publish(desktop, "from the desktop")
    laptop.remember("from the laptop")
    deadline = time.monotonic() + PATIENCE
    with start(tmp_path / "laptop") as server:
        while not holding("from the laptop", remote) or len(server.call("timeline")["entries"]) < 2:
            assert time.monotonic() < deadline
            time.sleep(0.1)
        assert server.call("health_check")["sync"]["location"] == str(remote.resolve())
    desktop.sync()
    assert texts(desktop) == ["from the desktop", "from the laptop"]


def test_what_was_saved_from_a_dropped_log_can_be_imported(laptop, desktop, tmp_path):
    publish(laptop, "kept", "by the thief")
    desktop.sync()
    saved = exported(desktop, tmp_path / "kept.jsonl", format="jsonl")
    saved.write_bytes(b"".join(line for line in saved.read_bytes().splitlines(True) if b"thief" not in line))
    desktop.trust_remove(laptop.key(), drop=True)
    desktop.import_file(saved)
    assert desktop.sync()["problems"] == [] and texts(desktop) == ["kept"]


def test_retiring_a_forked_key_removes_its_forgotten_text(machine, laptop, desktop, remote, tmp_path):
    laptop.remember("kept")
    secret = laptop.remember(SECRET)["id"]
    cloned = clone(machine, laptop, "clone")
    publish(laptop, "one branch")
    desktop.sync()
    cloned.remember("the other")
    cloned.sync(tmp_path / "elsewhere")
    shutil.copy(files_of(tmp_path / "elsewhere", cloned)[0], folder_of(remote, laptop))
    desktop.forget(secret)
    assert "may still hold forgotten text" in messages(desktop.sync())
    desktop.trust_remove(laptop.key())
    assert desktop.sync()["problems"] == [] and holding(SECRET, remote) == []
    assert holding("one branch", remote) and desktop.sync()["status"] == "unchanged"
