"""Sync through a folder."""

import errno
import io
import json
import os
import shutil
import threading
import time

import pytest

from ledger import InputError, StorageError
from ledger.proof.verifier.bundle import verify_bundle
from ledger.sync.membership import age
from ledger.sync.push import MAX_SMALL_FILES
from ledger.sync.remotes.folder import FolderRemote
from ledger.sync.run import sync_in_background
from tests.insides import store_of
from tests.mcp_server.client import PATIENCE, serve
from tests.store.edits import back_up, database, raises, restore, texts
from tests.sync.sharing import (
    alter,
    assert_agreed,
    clone,
    contents,
    exported,
    files_in,
    files_of,
    folder_of,
    opened,
    settle,
    simulate,
    stores_holding,
    sync_files_holding,
    sync_together,
)
from tests.sync.teams.spaces import PROJECT, admit, form_team, membership_of, readable, said
from tests.sync.teams.spaces import pair as pair_with

SECRET = "the surprise party is for Ana"


@pytest.fixture
def remote(tmp_path):
    return tmp_path / "sync folder"


@pytest.fixture
def pair(prepared, machine, remote):
    return prepared("empty pair", lambda: sync_together(remote, machine("laptop"), machine("desktop")))


@pytest.fixture
def laptop(pair):
    return pair[0]


@pytest.fixture
def desktop(pair):
    return pair[1]


@pytest.fixture
def tablet(machine, laptop, desktop):
    tablet = pair_with(laptop, machine("tablet"), "tablet")
    settle(laptop, desktop, tablet)
    return tablet


def publish(ledger, *notes):
    """Remember and sync each note, so that each has its own file."""
    ids = []
    for note in notes:
        ids.append(ledger.remember(note)["id"])
        ledger.sync()
    return ids


def copy_branch(ledger, remote, elsewhere):
    """Put a clone's files beside the original's, as when two copies of a folder meet."""
    ledger.sync(elsewhere)
    return [shutil.copy(file, folder_of(remote, ledger)) for file in files_of(elsewhere, ledger)]


def test_three_machines_with_skewed_clocks_end_the_same(machine, remote, monkeypatch):
    machines = tuple(map(machine, ("laptop", "desktop", "server")))
    kept, forgotten = simulate(machines, remote, 0, 70, monkeypatch)
    settle(*machines)
    before = files_in(remote)
    assert_agreed(machines, kept, forgotten)
    assert files_in(remote) == before
    everything = readable(remote, machines[0])
    assert all(text in everything for text in kept) and not any(text in everything for text in forgotten)
    for path in remote.glob("*/*.json.age"):
        report = verify_bundle(io.BytesIO(opened(path.read_bytes(), machines[0])))
        log = report.logs[f"memseal/{path.parent.name}"]
        assert (
            report.intact and path.name == f"{log.start}-{log.checkpoint.size}-{report.digest[:16]}.json.age"
        )


def test_only_encrypt_starts_sync_and_the_location_is_remembered(laptop, machine, remote, tmp_path):
    ledger, place = machine("new"), tmp_path / "new place"
    with pytest.raises(InputError) as raised:
        ledger.sync(place, machine="new")
    assert raised.value.command == ["memseal", "sync", str(place), "--encrypt"]
    assert not place.exists() and not ledger.exists()
    before = files_in(remote)
    with raises("not_allowed"):
        ledger.sync(remote, encrypt=True)
    assert files_in(remote) == before

    assert [ledger.sync(place, encrypt=True)["first"] for _ in range(2)] == [True, False]
    assert not ledger.sync(f"{place}{os.sep}")["first"]
    ledger.sync_off()
    assert "sync" not in ledger.status()
    with pytest.raises(InputError, match="no sync location"):
        ledger.sync()


def test_unusable_locations_are_refused_and_not_remembered(ledger, tmp_path):
    (tmp_path / "file").touch()
    urls = ("https://example.invalid/x", "s3://", "s3://ab/../c")
    for location in (ledger.data_dir / "x", ledger.key_dir, " ", *urls):
        with pytest.raises(InputError):
            ledger.sync(location, encrypt=True)
    assert not ledger.exists()
    with raises("remote_failed"):
        ledger.sync(tmp_path / "file", encrypt=True)
    assert "sync" not in ledger.status()


def test_a_failing_sync_shows_until_one_succeeds(laptop, remote):
    remote.rename(away := remote.with_name("unmounted"))
    with pytest.raises(StorageError):
        sync_in_background(store_of(laptop))
    assert not remote.exists() and laptop.status()["sync"]["status"] == "failed"
    assert "Sync is failing" in laptop.health_check()["next"][-1]
    away.rename(remote)
    sync_in_background(store_of(laptop))
    assert laptop.status()["sync"]["status"] == "ok"


def test_only_what_is_new_moves_and_files_stay_few(laptop, desktop, remote, tmp_path):
    sent = 0
    for number in range(28):
        laptop.remember(f"note {number}")
        sent += laptop.sync()["sent"]
        reply = desktop.sync()
        assert (reply["filesRead"], reply["received"]) == (1, 1)
        assert len(files_of(remote, laptop)) <= MAX_SMALL_FILES + 1
    assert sent < 28 * 4

    laptop.remember("by hand")
    desktop.import_file(exported(laptop, tmp_path / "bundle.json"))
    laptop.sync()
    assert desktop.sync()["filesRead"] == 0


def test_stray_half_copied_and_conflict_files_do_no_harm_and_are_reported(laptop, desktop, remote):
    publish(laptop, "one", "two")
    *_, first, second = files_of(remote, laptop)
    conflict = first.with_name(f"{first.stem}.sync-conflict-20260101-101010-ABCDEFG.age")
    shutil.copy(first, conflict)
    for stray in (remote / "notes.txt", first.with_name("desktop.ini"), remote / ".git" / "HEAD"):
        stray.parent.mkdir(exist_ok=True)
        stray.write_text("stray")
    second.write_bytes(second.read_bytes()[:-200])

    reply = desktop.sync()
    assert reply["status"] == "synced" and texts(desktop) == ["one"]
    names = {name.rpartition("/")[2] for name in reply["strays"]}
    assert names == {"notes.txt", "desktop.ini", conflict.name}
    assert f"{second.name} was not imported. It is half copied" in said(reply)
    assert desktop.sync()["filesRead"] == 0
    laptop.sync()
    assert "half copied" not in said(desktop.sync()) and texts(desktop) == ["one", "two"]
    assert conflict.exists()


@pytest.mark.skipif(os.name == "nt", reason="needs links and pipes")
def test_links_pipes_and_odd_names_are_stray_files(laptop, remote, tmp_path):
    os.mkfifo(folder_of(remote, laptop) / f"0-1-{'a' * 16}.json.age")
    (remote / ("b" * 32)).symlink_to(tmp_path)
    (remote / "\x1b[2J\n").touch()
    reply = laptop.sync()
    assert len(reply["strays"]) == 3 and (said(reply) + "".join(reply["strays"])).isprintable()


def test_an_altered_or_misnamed_file_is_refused_and_other_signers_continue(laptop, desktop, tablet, remote):
    publish(tablet, "pay 100")
    publish(laptop, "mine")
    (file,) = files_of(remote, tablet)
    altered = opened(file.read_bytes(), laptop).replace(b'"tags":[]', b'"tags":["x"]')
    file.write_bytes(age.encrypt(altered, [membership_of(laptop).tip["epoch"]]))
    shutil.copy(files_of(remote, laptop)[0], folder_of(remote, tablet))
    reply = desktop.sync()
    assert reply["status"] == "failed" and "fails verification" in said(reply)
    assert "another log" in said(reply)
    assert texts(desktop) == ["mine"]
    tablet.sync()
    assert desktop.sync()["status"] == "synced" and texts(desktop) == ["mine", "pay 100"]


def test_removed_files_are_reported_and_restored(laptop, desktop, pair, remote):
    publish(laptop, "one", "two", "three")
    files_of(remote, laptop)[-2].unlink()
    assert "to restore them" in said(desktop.sync()) and texts(desktop) == ["one"]
    assert laptop.sync()["sent"] == 2
    shutil.rmtree(folder_of(remote, laptop))
    settle(*pair)
    assert texts(desktop) == ["one", "three", "two"]


def test_a_peer_cannot_erase_what_it_did_not_write(machine, pair, remote, tmp_path):
    laptop, ana = pair[0], machine("ana")
    (mine,) = publish(laptop, "mine")
    ana.import_file(exported(laptop, tmp_path / "mine.json"), trust=[laptop.key()])
    ana.forget(mine)
    for ledger in pair:
        ledger.trust_add(ana.key(), name="ana")
        ledger.import_file(exported(ana, tmp_path / "hers.json"))
        assert "ana erased memories that they did not write" in said(ledger.sync())
        assert texts(ledger) == ["mine"]
    assert sync_files_holding("mine", remote, laptop) and texts(ana) == []


def test_a_record_left_out_by_a_peer_is_fetched_from_its_writers_file(machine, laptop, desktop, tmp_path):
    (mine,), ana = publish(laptop, "mine"), machine("ana")
    ana.import_file(exported(laptop, tmp_path / "mine.json"), trust=[laptop.key()])
    ana.forget(mine)
    desktop.import_file(exported(ana, tmp_path / "bundle.json", everyone=True), trust=[ana.key()])
    assert texts(desktop) == []
    desktop.sync()
    assert texts(desktop) == ["mine"]


@pytest.mark.parametrize("writer_is_gone", [False, True])
def test_a_forgotten_text_leaves_every_store_and_file(
    machine, pair, tablet, remote, tmp_path, writer_is_gone
):
    laptop, desktop = pair
    secret = publish(laptop, "before", SECRET, "after")[1]
    settle(desktop, tablet)
    older = exported(laptop, tmp_path / "older.json")
    (file,) = sync_files_holding(SECRET, remote, laptop)
    span = file.name.rpartition("-")[0]
    names = f"{file.stem} (conflicted copy).age", f".syncthing.{file.name}.tmp", f"{span}-{'0' * 16}.json.age"
    copies = [shutil.copy(file, file.with_name(name)) for name in names]
    for unfinished in copies[1:]:
        unfinished.write_bytes(file.read_bytes()[:-100])

    desktop.forget(secret)
    others = (desktop, tablet) if writer_is_gone else (desktop, tablet, laptop)
    for ledger in others:
        ledger.sync()
        assert sync_files_holding(SECRET, remote, laptop) == [] and not any(map(os.path.exists, copies))
        ledger.import_file(older)
    assert stores_holding(SECRET, *others) == []

    newcomer = pair_with(desktop, machine("newcomer"), "newcomer")
    assert texts(newcomer) == ["after", "before"] and newcomer.audit()["valid"]
    settle(*others)
    assert [ledger.sync()["status"] for ledger in others] == ["unchanged"] * len(others)


@pytest.mark.parametrize("name", ["{} (1)", "{}.sync-conflict-20260101-101010-ABCDEFG", "Copy of {}"])
def test_a_forgotten_text_leaves_a_conflict_copy_of_its_folder(laptop, desktop, remote, name):
    secret = publish(laptop, "before", SECRET)[1]
    folder = folder_of(remote, laptop)
    copy = shutil.copytree(folder, remote / name.format(folder.name))
    assert desktop.sync()["strays"] == [f"{copy.name}/"] and sync_files_holding(SECRET, copy, laptop)
    desktop.forget(secret)
    assert "forgotten" not in said(desktop.sync())
    assert sync_files_holding(SECRET, remote, laptop) == [] and sync_files_holding("before", copy, laptop)


@pytest.mark.parametrize("name", ["backup/{}", ".stversions/{}", "{}/old", "{0} (1)/{0}"])
def test_a_backup_that_holds_a_forgotten_text_is_named_and_left(laptop, remote, name):
    secret = publish(laptop, "before", SECRET)[1]
    folder = folder_of(remote, laptop)
    backup = shutil.copytree(folder, remote / name.format(folder.name))
    laptop.forget(secret)
    warning = laptop.sync()["warnings"][0]
    (file,) = sync_files_holding(SECRET, remote, laptop)
    assert warning.endswith(f"forgotten text. Remove them: {file.relative_to(remote).as_posix()!r}.")
    assert laptop.status()["sync"]["warnings"] == [warning]

    file.unlink()
    for clean in files_of(remote, laptop):
        shutil.copy(clean, backup)
    assert "forgotten" not in said(laptop.sync())


def test_a_copy_that_arrives_after_the_forget_is_named_and_then_removed(laptop, remote, tmp_path):
    (secret,) = publish(laptop, SECRET)
    folder = folder_of(remote, laptop)
    late = shutil.copytree(folder, tmp_path / "late")
    laptop.forget(secret)
    laptop.sync()
    late.rename(f"{folder} (1)")
    assert "may still hold forgotten text" in said(laptop.sync())
    assert "forgotten" not in said(laptop.sync()) and sync_files_holding(SECRET, remote, laptop) == []


def evict(*arguments):
    raise OSError(errno.EDEADLK, "Resource deadlock avoided")  # what macOS says of an evicted iCloud file


def test_a_file_is_imported_though_the_first_read_failed(laptop, desktop, monkeypatch):
    publish(laptop, "one")
    with monkeypatch.context() as patch:
        patch.setattr(FolderRemote, "read", evict)
        assert "tries again" in said(desktop.sync()) and texts(desktop) == []
    assert desktop.sync()["warnings"] == [] and texts(desktop) == ["one"]


def test_a_teammate_follows_a_forget_from_the_writers_other_machine(machine, remote):
    lee, early = form_team(machine, remote, "Lee", "Early")
    desktop = admit(lee, machine("desktop"), "Lee")
    secret = lee.remember(SECRET, project=PROJECT)["id"]
    lee.remember("kept", project=PROJECT)
    settle(lee, early, desktop)
    desktop.forget(secret)
    desktop.sync()
    assert SECRET not in readable(remote, lee)
    late = admit(lee, machine("Late"), "Late")
    settle(lee, early, late)
    assert texts(late) == ["kept"] and stores_holding(SECRET, early, late) == []


def test_a_forget_during_an_upload_is_repaired(machine, laptop, remote, monkeypatch):
    secret, write = laptop.remember(SECRET)["id"], FolderRemote.write

    def forget_meanwhile(*arguments):
        machine("laptop").forget(secret)
        return write(*arguments)

    monkeypatch.setattr(FolderRemote, "write", forget_meanwhile)
    laptop.sync()
    assert sync_files_holding(SECRET, remote, laptop) == []


def test_a_stolen_laptop(machine, laptop, desktop, remote):
    secret = publish(laptop, SECRET, "kept")[0]
    desktop.sync()
    desktop.trust_remove(laptop.key())
    laptop.forget(laptop.recall("kept")["entries"][0]["id"])
    publish(laptop, "by the thief")
    assert desktop.sync()["problems"] == [] and texts(desktop) == ["kept", SECRET]
    desktop.forget(secret)
    desktop.sync()
    assert sync_files_holding(SECRET, remote, desktop) == [] and desktop.sync()["status"] == "unchanged"


def test_a_retired_log_comes_back_whole_and_only_as_it_was(machine, laptop, desktop, remote, tmp_path):
    backup, thief = back_up(desktop, tmp_path / "backup"), clone(machine, laptop, "thief")
    publish(laptop, "one", "two", "three")
    desktop.sync()
    desktop.trust_remove(laptop.key())
    publish(laptop, "too late")
    restore(desktop, backup)

    for number in range(4):
        thief.remember(f"false {number}")
    true = folder_of(remote, laptop).rename(tmp_path / "true")
    folder_of(remote, laptop).mkdir()
    (false,) = copy_branch(thief, remote, tmp_path / "elsewhere")
    assert "another history" in said(desktop.sync()) and texts(desktop) == []
    os.remove(false)
    shutil.copytree(true, folder_of(remote, laptop), dirs_exist_ok=True)
    desktop.sync()
    assert texts(desktop) == ["one", "three", "two"] and desktop.audit()["valid"]


def test_a_fork_in_the_local_range_stops_only_that_log(machine, laptop, desktop, tablet, remote, tmp_path):
    cloned = clone(machine, tablet, "clone")
    publish(tablet, "one", "two")
    desktop.sync()
    publish(laptop, "mine")
    cloned.remember("other one")
    copy_branch(cloned, remote, tmp_path / "elsewhere")
    reply = desktop.sync()
    assert reply["status"] == "failed" and "has forked" in reply["problems"][0]
    assert texts(desktop) == ["mine", "one", "two"]
    before = contents(desktop)
    assert desktop.sync()["status"] == "failed" and contents(desktop) == before
    alter(desktop, "two")
    assert desktop.sync()["restored"] == 1
    desktop.trust_remove("tablet")
    assert desktop.sync()["problems"] == []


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
    laptop.recover()
    settle(laptop, desktop)
    assert texts(desktop) == ["unsent"]


def test_both_sides_say_so_while_a_record_is_lacking(laptop, desktop):
    spoiled = laptop.remember("precious")["id"]
    laptop.remember("whole")
    index = alter(laptop, "precious")
    for _ in range(2):
        sent, received = laptop.sync(), desktop.sync()
        assert (
            sent["status"] == "failed" and f"not sent: 1, starting with index {index}" in sent["problems"][0]
        )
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
    alter(laptop, "precious")
    laptop.forget(secret)
    settle(laptop, desktop)
    assert (
        texts(laptop) == texts(desktop) == ["precious"] and sync_files_holding(SECRET, remote, laptop) == []
    )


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
    owner = store_of(laptop).log.keys.folder.name
    (folder_of(remote, laptop) / f".0-1-{'0' * 16}.json.age.{owner}.tmp").write_text("x")
    assert [said(ledger.sync()) for ledger in pair] == ["", ""]
    assert (
        texts(laptop) == texts(desktop) == ["one", "two"] and sync_files_holding(SECRET, remote, laptop) == []
    )
    assert not list(remote.rglob("*.tmp"))


def test_a_damaged_cache_costs_only_time(laptop):
    publish(laptop, "one")
    for name in ("sync-notes.json", "sync-outcome.json"):
        (store_of(laptop).log.keys.folder / name).write_text(json.dumps({"location": 1}))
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
        sync_in_background(store_of(other))
        assert calls == [step]
    finally:
        resume.set()
        round.join()


def test_a_server_syncs_in_the_background(laptop, desktop, remote, tmp_path):
    publish(desktop, "from the desktop")
    laptop.remember("from the laptop")
    deadline = time.monotonic() + PATIENCE
    with serve(tmp_path / "laptop") as server:
        while (
            not sync_files_holding("from the laptop", remote, laptop)
            or len(server.call("timeline")["entries"]) < 2
        ):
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
    copy_branch(cloned, remote, tmp_path / "elsewhere")
    desktop.forget(secret)
    assert "may still hold forgotten text" in said(desktop.sync())
    desktop.trust_remove(laptop.key())
    assert desktop.sync()["problems"] == [] and sync_files_holding(SECRET, remote, desktop) == []
    assert sync_files_holding("one branch", remote, desktop) and desktop.sync()["status"] == "unchanged"


def test_a_key_that_is_trusted_by_hand_is_no_member(machine, laptop, desktop, remote, tmp_path):
    ana, bo = machine("ana"), machine("bo")
    ana.remember("from Ana")
    bo.remember("from Bo")
    laptop.trust_add(ana.key(), name="Ana")
    laptop.import_file(exported(ana, tmp_path / "ana.json"))
    laptop.import_file(exported(bo, tmp_path / "bo.json"), trust=[bo.key()])
    settle(laptop, desktop, pair_with(desktop, machine("tablet"), "tablet"))
    assert texts(laptop) == ["from Ana", "from Bo"] and texts(desktop) == []
    assert "from Ana" not in readable(remote, laptop)

    ana.remember("planted in the folder")
    ana.sync(tmp_path / "hers", encrypt=True)
    folder_of(remote, ana).mkdir()
    for file in files_of(tmp_path / "hers", ana):
        planted = age.encrypt(opened(file.read_bytes(), ana), [membership_of(laptop).tip["epoch"]])
        (folder_of(remote, ana) / file.name).write_bytes(planted)
    assert laptop.sync()["strays"] == [f"{folder_of(remote, ana).name}/"]

    roster = membership_of(laptop).tip
    assert laptop.trust_remove("Ana")["status"] == "retired" and membership_of(laptop).tip == roster
    assert texts(laptop) == ["from Ana", "from Bo"]


def test_trust_add_neither_renames_a_member_nor_undoes_a_removal(laptop, desktop):
    publish(desktop, "one")
    assert laptop.trust_add(desktop.key(), own=True)["status"] == "unchanged"
    with pytest.raises(InputError) as renamed:
        laptop.trust_add(desktop.key(), name="Ana")
    laptop.trust_remove(desktop.key())
    with pytest.raises(InputError) as removed:
        laptop.trust_add(desktop.key(), own=True)
    assert renamed.value.code == removed.value.code == "not_allowed"
    assert [signer["state"] for signer in laptop.trust_list()["signers"]] == ["current", "retired"]
