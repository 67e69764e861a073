"""Each row of the recovery table: follow the error's own advice, and end with a store that works."""

import io
import re
import shutil

import pytest

from ledger import IntegrityError, Ledger, NotFoundError
from ledger.memory.validation import build_draft
from ledger.proof.verifier.bundle import verify_bundle
from tests.insides import store_of
from tests.store import edits
from tests.store.edits import back_up, change, database, record_at, restore, sql, texts
from tests.sync.sharing import clone, exported, one_person, settle, stores_holding, sync_together

NOTES = [f"note {number}" for number in range(7)]


@pytest.fixture
def ids(ledger):
    return [ledger.remember(note)["id"] for note in NOTES]


def advice(call):
    with pytest.raises(IntegrityError) as raised:
        call()
    return str(raised.value)


def assert_healthy(ledger, expected):
    assert texts(ledger) == sorted(expected)
    assert "warning" not in ledger.remember("it can be written")
    report = ledger.audit()
    assert report["valid"] and "warning" not in report
    ledger.export(out := io.BytesIO())
    out.seek(0)
    assert verify_bundle(out).intact


def exchange(one, other):
    """Pass each machine's whole store to the other, in a bundle."""
    for source, target in ((one, other), (other, one)) * 2:
        target.import_file(exported(source, source.data_dir.parent / "exchange.json", everyone=True))


def accept_all(ledger, **options):
    keys = [found["key"] for found in ledger.recover(dry_run=True, **options)["keys"]]
    return ledger.recover(accept_keys=keys, **options)


def test_an_altered_and_a_missing_record_come_back_from_a_bundle(ledger, ids, tmp_path):
    bundle = exported(ledger, tmp_path / "bundle.json")
    change(ledger, 2, content="changed")
    sql(ledger, "DELETE FROM entries WHERE pos = 4")
    assert all("import a bundle" in problem["message"] for problem in ledger.audit()["problems"])
    ledger.import_file(bundle)
    assert texts(ledger) == NOTES
    assert_healthy(ledger, NOTES)


def test_an_altered_record_can_be_forgotten(ledger, ids):
    change(ledger, 2, content="changed", id="changed")
    sql(ledger, "DELETE FROM entries WHERE pos = 4")
    for problem in ledger.audit()["problems"][:2]:
        ledger.forget(problem["id"])
    assert "id" not in record_at(ledger, 7)["target"]
    ledger.repair()
    assert_healthy(ledger, set(NOTES) - {"note 2", "note 4"})


def test_rows_past_the_checkpoint_need_only_repair(ledger, ids):
    edits.append_forged(ledger)
    assert "memseal repair" in ledger.recall("note")["warning"]
    ledger.repair()
    assert_healthy(ledger, NOTES)


def test_a_damaged_frontier_needs_only_repair(ledger, ids):
    sql(ledger, "DELETE FROM nodes")
    assert "Run `memseal repair`" in advice(lambda: ledger.remember("x"))
    ledger.repair()
    assert_healthy(ledger, NOTES)


def test_a_restored_backup_catches_up_from_a_later_bundle(ledger, ids, tmp_path):
    backup, key = back_up(ledger, tmp_path / "backup"), ledger.key()
    ledger.remember("later")
    bundle = exported(ledger, tmp_path / "bundle.json")
    restore(ledger, backup)
    assert "memseal import" in advice(lambda: ledger.remember("x"))
    ledger.import_file(bundle)
    assert_healthy(ledger, [*NOTES, "later"])
    assert ledger.key() == key


def test_a_restored_backup_continues_after_recover_and_can_still_catch_up(ledger, ids, tmp_path):
    backup, old = back_up(ledger, tmp_path / "backup"), ledger.key()
    ledger.remember("later")
    ledger.forget(ids[0])
    bundle = exported(ledger, tmp_path / "bundle.json")
    restore(ledger, backup)
    assert "memseal recover" in advice(lambda: ledger.remember("x"))
    reply = ledger.recover()
    assert (reply["reason"], [lost["records"] for lost in reply["lost"]]) == ("behind", [2])
    assert ledger.key() == reply["key"] != old and reply["key"] in reply["trustCommand"]
    assert_healthy(ledger, NOTES[1:])
    assert not edits.files_holding(ledger, '"note 0"')
    ledger.import_file(bundle)
    assert_healthy(ledger, [*NOTES[1:], "later", "it can be written"])


def test_an_older_key_directory_learns_what_was_forgotten_since(machine, ledger, ids, tmp_path):
    ledger.close()
    shutil.copytree(ledger.key_dir, tmp_path / "backup")
    ledger.forget(ids[0])
    ledger.close()
    shutil.rmtree(ledger.key_dir)
    shutil.copytree(tmp_path / "backup", ledger.key_dir)
    ledger = machine()
    assert ledger.verify(ids[0])["status"] == "forgotten"
    assert_healthy(ledger, NOTES[1:])


def test_a_cloned_machine_keeps_the_memories_of_both_copies(machine, ledger, ids, tmp_path):
    ledger.close()
    shutil.copytree(tmp_path / "laptop", tmp_path / "clone")
    clone = machine("clone")
    ledger.remember("on the original")
    mine = clone.remember("on the clone", supersedes=ids[0])["id"]
    clone.deprecate(mine)
    clone.forget(ids[1])
    assert "memseal recover" in advice(lambda: clone.import_file(exported(ledger, tmp_path / "first.json")))
    assert "memseal recover" in advice(lambda: clone.remember("x"))
    assert "cloned" in clone.recall("note")["warning"]

    reply = clone.recover()
    assert (reply["reason"], reply["copied"]) == ("cloned", 1) and "retireCommand" not in reply
    assert clone.get_memory(mine)["fitness"] == 0.5 and clone.get_memory(ids[0])["supersededBy"] == mine
    ledger.trust_add(reply["key"], own=True)
    exchange(ledger, clone)
    for each in (clone, ledger):
        assert_healthy(each, {*NOTES, "on the original", "on the clone"} - {"note 1"})


def test_a_clones_file_put_here_is_a_fork(machine, ledger, ids, tmp_path):
    ledger.close()
    shutil.copytree(tmp_path / "laptop", tmp_path / "clone")
    ledger.remember("on the original")
    clone = machine("clone")
    for extra in ("on the clone", "and more"):
        clone.remember(extra)
        restore(ledger, back_up(clone, tmp_path / extra))
        assert "Another copy" in advice(lambda: ledger.remember("x"))
    assert ledger.recover()["reason"] == "cloned"
    assert_healthy(ledger, [*NOTES, "on the clone", "and more"])


@pytest.mark.parametrize("had_a_store", [False, True], ids=["new machine", "swapped"])
def test_a_store_from_elsewhere_needs_its_keys_accepted(machine, ledger, ids, tmp_path, had_a_store):
    friend = machine("friend")
    friend.remember("from a friend")
    ledger.import_file(exported(friend, tmp_path / "friend.json"), trust=[friend.key()])
    ledger.forget(ids[0])
    new = machine("new")
    if had_a_store:
        new.remember("overwritten")
    restore(new, back_up(ledger, tmp_path / "copy"))
    assert "memseal recover" in advice(lambda: new.recall("note"))
    assert ledger.key() in advice(new.recover)
    plan = new.recover(dry_run=True)
    keys = {(found["key"], found["own"]) for found in plan["keys"]}
    assert keys == {(ledger.key(), True), (friend.key(), False)}
    assert len(accept_all(new)["lost"]) == had_a_store
    assert_healthy(new, [*NOTES[1:], "from a friend"])
    assert new.verify(ids[0])["status"] == "forgotten"


@pytest.mark.parametrize("lost", ["*.key", ""], ids=["private key", "whole key directory"])
def test_a_lost_key(machine, ledger, ids, lost):
    ledger.close()
    next(ledger.key_dir.rglob(lost)).unlink() if lost else shutil.rmtree(ledger.key_dir)
    ledger = machine()
    assert "memseal recover" in advice(lambda: ledger.remember("x"))
    accept_all(ledger)
    assert_healthy(ledger, NOTES)


@pytest.fixture
def container(ledger, ids, tmp_path):
    """A container that mounts the host's data directory alone, and has written after `recover`."""
    ledger.close()
    with Ledger(ledger.data_dir, tmp_path / "container keys") as inside:
        message = advice(lambda: inside.remember("refused"))
        assert message.index("mount") < message.index("memseal recover")
        accept_all(inside)
        inside.remember("in the container")
        yield inside


def bring_in(ledger):
    """Run the command that the store's warning suggests."""
    (key,) = re.findall(r"memseal trust add ([^ ]+) --own", ledger.recall("note")["warning"])
    ledger.trust_add(key, own=True)


@pytest.mark.parametrize("step", ["status", "repair", "recover"])
def test_what_a_container_wrote_under_another_key_is_kept_and_can_be_brought_in(ledger, container, step):
    ledger.remember("on the host")
    getattr(ledger, step)()
    assert texts(ledger) == [*NOTES, "on the host"]
    bring_in(ledger)
    assert_healthy(ledger, [*NOTES, "in the container", "on the host"])


@pytest.mark.parametrize("step", ["status", "repair", "recover"])
def test_a_container_keeps_what_the_host_wrote_under_the_key_that_it_retired(ledger, container, step):
    ledger.remember("on the host")
    container.remember("in it again")
    getattr(container, step)()
    assert "on the host" not in texts(container)
    assert texts(ledger) == [*NOTES, "on the host"] and ledger.status()["writable"]
    bring_in(container)
    assert_healthy(container, [*NOTES, "in the container", "in it again", "on the host"])


def test_a_host_that_syncs_passes_on_what_a_container_wrote(machine, tmp_path):
    host, desktop = sync_together(tmp_path / "place", machine(), machine("desktop"))
    host.close()
    with Ledger(host.data_dir, tmp_path / "container keys") as inside:
        accept_all(inside)
        inside.remember("in the container")
    host.remember("on the host")
    host.sync()
    assert "memseal recover" in host.recall("host")["warning"]
    accept_all(host)
    settle(host, desktop)
    assert_healthy(desktop, ["in the container", "on the host"])
    assert_healthy(host, ["in the container", "on the host"])


def test_rotating_a_key_is_followed_by_a_running_server(machine, ledger, ids):
    old = ledger.key()
    reply = machine().recover()
    assert (reply["reason"], reply["lost"]) == ("rotated", [])
    assert reply["retireCommand"] == f"memseal trust remove {old}"
    assert_healthy(ledger, NOTES)
    assert ledger.key() == reply["key"]
    assert [log["retired"] for log in ledger.status()["logs"] if log["key"] == old] == [True]
    assert ledger.chain()["chainLength"] == len(NOTES) + 1


def test_salvage_marks_what_it_cannot_verify(ledger, ids):
    ledger.deprecate(ids[3])
    ledger.forget(ids[0])
    change(ledger, 2, content="changed")
    edits.recompute_tree(ledger)
    assert "--salvage" in advice(lambda: ledger.remember("x"))
    assert "--salvage" in advice(ledger.repair) and "--salvage" in advice(ledger.recover)
    reply = ledger.recover(salvage=True)
    assert reply["reason"] == "salvaged" and reply["evidence"]
    assert_healthy(ledger, {*NOTES, "changed"} - {"note 0", "note 2"})
    for result in (ledger.recall("changed")["entries"][0], ledger.get_memory(ids[2]), ledger.verify(ids[2])):
        assert result["unverified"]
    assert "unverified" in ledger.briefing()["briefing"]


def test_salvage_of_a_file_with_no_header_keeps_the_log_verified(ledger, ids):
    ledger.forget(ids[0])
    ledger.close()
    database(ledger).write_bytes(bytes(8192) + database(ledger).read_bytes()[8192:])
    assert "--salvage" in advice(lambda: ledger.recall("note"))
    assert "--salvage" in advice(ledger.repair)
    assert ledger.recover(salvage=True)["salvaged"] == 0
    assert_healthy(ledger, NOTES[1:])
    assert "unverified" not in ledger.get_memory(ids[1])


@pytest.mark.parametrize(
    "first", [{}, {"checkout": "0123456789ab", "project": "shop"}], ids=["plain", "checkout"]
)
def test_salvage_of_a_file_cut_short(ledger, first):
    notes = [f"note {number} {'x' * 200}" for number in range(300)]
    with store_of(ledger).log.write() as writer:
        writer.append_all([build_draft(note) | first for note in notes])
    ledger.close()
    content = database(ledger).read_bytes()
    database(ledger).write_bytes(content := content[: len(content) * 2 // 3])
    surviving = [note for note in notes if f'"{note}"'.encode() in content]
    assert 100 < len(surviving) < 300
    assert not ledger.audit()["valid"]
    ledger.recover(salvage=True)
    assert len(set(surviving) - set(texts(ledger))) <= 1  # the cut may fall inside a record
    assert_healthy(ledger, texts(ledger))


def test_a_salvaged_memory_with_a_damaged_label_stays_private(ledger):
    id = ledger.remember("for me alone", private=True)["id"]
    change(ledger, 0, tags=[5])
    sql(ledger, "DELETE FROM leaves")
    ledger.recover(salvage=True)
    (entry,) = ledger.timeline()["entries"]
    assert "unverified" in entry and entry["id"] != id and ledger.get_memory(entry["id"])["private"]


def test_a_store_that_is_gone_starts_again_and_warns_until_recover(ledger, ids, tmp_path):
    bundle = exported(ledger, tmp_path / "bundle.json")
    ledger.close()
    shutil.rmtree(ledger.data_dir)
    assert "is gone" in ledger.status()["warning"]
    assert not ledger.audit()["valid"] and not ledger.chain()["valid"]
    assert "memseal recover" in ledger.remember("afterwards")["warning"]
    first = record_at(ledger, 0)
    assert (first["op"], [lost["size"] for lost in first["lost"]]) == ("recover", [7])
    assert "is gone" in ledger.audit()["warning"]
    ledger.import_file(bundle)
    assert "is gone" in ledger.status()["warning"]
    assert ledger.recover()["reason"] == "gone"
    assert_healthy(ledger, [*NOTES, "afterwards"])


def test_nothing_to_recover(ledger):
    with pytest.raises(NotFoundError, match="no store"):
        ledger.recover()


def test_salvage_reaches_long_memories_between_two_corrupt_pages(ledger):
    notes = [f"note {number:02} " + "x" * 15_700 for number in range(30)]
    for note in notes:
        ledger.remember(note)
    ledger.close()
    pages = sql(
        ledger, "SELECT pageno FROM dbstat WHERE name = 'entries' AND pagetype = 'leaf' ORDER BY path"
    )
    content = bytearray(database(ledger).read_bytes())
    for (page,) in (pages[2], pages[-3]):
        content[(page - 1) * 8192] = 0xFF
    database(ledger).write_bytes(content)
    assert ledger.recover(salvage=True)["reason"] == "salvaged"
    assert len(texts(ledger)) == len(notes) - 2 == len(set(texts(ledger)) & set(notes))


@pytest.mark.parametrize("log", ["retired", "behind"])
def test_a_damaged_log_of_my_own_is_never_dropped(ledger, ids, tmp_path, log):
    if log == "retired":
        ledger.recover()
    else:
        backup = back_up(ledger, tmp_path / "backup")
        ledger.remember("later")
        restore(ledger, backup)
    sql(ledger, "DELETE FROM entries WHERE pos = 3; DELETE FROM leaves WHERE pos = 3")
    assert "--salvage" in advice(ledger.repair) and "--salvage" in advice(ledger.recover)
    ledger.recover(salvage=True)
    assert_healthy(ledger, set(NOTES) - {"note 3"})


def test_a_forgotten_copy_does_not_come_back_with_its_original(ledger, ids, tmp_path):
    bundle, backup = exported(ledger, tmp_path / "bundle.json"), back_up(ledger, tmp_path / "backup")
    sql(ledger, "DELETE FROM entries WHERE pos = 3; DELETE FROM leaves WHERE pos = 3")
    ledger.recover(salvage=True)
    assert ["unverified" in ledger.get_memory(ids[at]) for at in (0, 2)] == [False, True]
    for at in (0, 2):
        ledger.forget(ids[at])
    ledger.import_file(bundle)
    assert set(texts(ledger)) == set(NOTES) - {"note 0", "note 2"}
    assert_healthy(ledger, texts(ledger))
    restore(ledger, backup)
    assert set(texts(ledger)) == set(NOTES) - {"note 0", "note 2"}


def test_repair_does_not_accept_a_fork_that_a_damaged_tree_hid(machine, ledger, ids, tmp_path):
    ledger.close()
    shutil.copytree(tmp_path / "laptop", tmp_path / "clone")
    ledger.remember("on the original")
    clone = machine("clone")
    for extra in ("on the clone", "and more", "and more again"):
        clone.remember(extra)
    restore(ledger, back_up(clone, tmp_path / "copy"))
    sql(ledger, "DELETE FROM nodes")
    assert ledger.recover(dry_run=True)["reason"] == "cloned"
    assert not ledger.repair()["audit"]["valid"]
    assert "Another copy" in advice(lambda: ledger.remember("x"))


def test_a_crash_while_a_lost_store_is_recreated_needs_no_step(machine, ledger, ids, monkeypatch):
    ledger.close()
    shutil.rmtree(ledger.data_dir)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("ledger.store.writer.LogWriter.seal", lambda _: 1 / 0)
        ledger.remember("cut short")
    assert "is gone" in machine().remember("afterwards")["warning"]


@pytest.fixture
def paired(machine):
    """Two of my machines that pass bundles, and both hold three memories that the first wrote."""
    machines = one_person(machine(), machine("desktop"))
    ids = [machines[0].remember(f"alpha{word}", ["tagone"])["id"] for word in ("one", "two", "three")]
    exchange(*machines)
    return *machines, ids


def follow(ledger, commands):
    for line in commands.splitlines():
        _, _, verb, key, *_ = line.split()
        ledger.trust_add(key, own=True) if verb == "add" else ledger.trust_remove(key)


def test_a_forget_reaches_a_machine_that_retired_the_old_key_first(paired):
    laptop, desktop, ids = paired
    laptop.forget(ids[0])
    reply = laptop.recover()
    follow(desktop, reply["retireCommand"])
    follow(desktop, reply["trustCommand"])
    exchange(laptop, desktop)
    assert texts(desktop) == ["alphathree", "alphatwo"] and desktop.audit()["valid"]
    assert stores_holding("alphaone", laptop, desktop) == []


@pytest.mark.parametrize("salvage", [False, True])
def test_recover_can_plan_for_a_store_that_is_gone(ledger, ids, salvage):
    ledger.close()
    shutil.rmtree(ledger.data_dir)
    assert [lost["records"] for lost in ledger.recover(dry_run=True, salvage=salvage)["lost"]] == [7]
    assert not ledger.data_dir.exists()
    ledger.recover(salvage=salvage)
    assert_healthy(ledger, [])


def test_the_commands_after_a_lost_store_name_every_key(paired):
    laptop, desktop, _ = paired
    laptop.close()
    shutil.rmtree(laptop.data_dir)
    laptop.remember("in between")
    reply = laptop.recover()
    laptop.remember("afterwards")
    follow(desktop, reply["trustCommand"])
    exchange(laptop, desktop)
    follow(desktop, reply["retireCommand"])
    assert texts(desktop) == texts(laptop) and len(texts(desktop)) == 5
    assert "warning" not in desktop.recall("afterwards")
    states = sorted(signer["state"] for signer in desktop.trust_list()["signers"])
    assert states == ["current", "retired", "retired", "trusted"]
    assert len(laptop.recover()["trustCommand"].splitlines()) == 1


def damage_and_salvage(laptop, desktop, old, new):
    sql(laptop, "UPDATE entries SET record = replace(record, ?, ?) WHERE pos = 1", (old, new))
    sql(laptop, "DELETE FROM leaves WHERE pos = 1")
    follow(desktop, laptop.recover(salvage=True)["trustCommand"])


def assert_second_is_gone(laptop, desktop):
    exchange(laptop, desktop)
    assert set(texts(laptop)) == set(texts(desktop)) == {"alphaone", "alphathree"}
    for ledger in (laptop, desktop):
        assert b"alphatwo" not in (ledger.data_dir.parent / "exchange.json").read_bytes()


def test_forgetting_a_salvaged_copy_reaches_the_signed_record(paired):
    laptop, desktop, ids = paired
    damage_and_salvage(laptop, desktop, "tagone", "tagXXX")
    laptop.forget(ids[1])
    assert_second_is_gone(laptop, desktop)


def test_signed_records_that_return_supersede_their_unverified_copies(paired):
    laptop, desktop, _ = paired
    damage_and_salvage(laptop, desktop, "alphatwo", "alphaXXX")
    assert laptop.recall("alphaXXX")["entries"][0]["unverified"]
    exchange(laptop, desktop)
    for ledger in (laptop, desktop):
        shown = ledger.recall("tagone")["entries"]
        assert sorted(entry["content"] for entry in shown) == ["alphaone", "alphathree", "alphatwo"]
        assert not any("unverified" in entry for entry in shown) and ledger.audit()["valid"]


def test_a_forked_log_is_exported_again_once_its_key_is_retired(paired, machine, tmp_path):
    laptop, desktop, _ = paired
    copy = clone(machine, laptop, "copy")
    copy.remember("one branch")
    laptop.remember("another branch")
    desktop.import_file(exported(copy, tmp_path / "copy.json"))
    assert "imported its export" in advice(lambda: desktop.import_file(exported(laptop, tmp_path / "a.json")))
    assert desktop.export(io.BytesIO())["status"] == "incomplete"
    desktop.trust_remove(laptop.key())
    assert desktop.export(io.BytesIO())["memories"] == 4
    assert_healthy(desktop, ["alphaone", "alphathree", "alphatwo", "one branch"])


def test_a_selection_under_a_key_that_a_loss_retired_says_how_to_import_it(ledger, ids, tmp_path):
    key, selection = ledger.key(), exported(ledger, tmp_path / "some.json", ids=ids[:2])
    ledger.close()
    shutil.rmtree(ledger.data_dir)
    assert f"`memseal trust add {key}`" in " ".join(ledger.import_file(selection)["warnings"])
    ledger.trust_add(key)
    assert ledger.import_file(selection)["added"] == 2


@pytest.mark.parametrize("first", ["forget", "salvage"])
def test_forgetting_the_signed_record_reaches_its_salvaged_copy(paired, first):
    laptop, desktop, ids = paired
    steps = [lambda: desktop.forget(ids[1]), lambda: damage_and_salvage(laptop, desktop, "tagone", "tagXXX")]
    for step in steps if first == "forget" else steps[::-1]:
        step()
    assert_second_is_gone(laptop, desktop)


def test_a_signed_record_that_returns_does_not_undo_the_replacing_of_its_copy(paired):
    laptop, desktop, ids = paired
    damage_and_salvage(laptop, desktop, "tagone", "tagXXX")
    laptop.remember("betatwo", supersedes=ids[1])
    exchange(laptop, desktop)
    assert laptop.recall("alphatwo")["count"] == desktop.recall("alphatwo")["count"] == 0
