"""Each edit to the data directory is reported, never shown, and never signed over."""

import io
import json
import shutil
import subprocess
import sys
from contextlib import suppress
from functools import partial

import pytest

from ledger import IntegrityError, MemsealError
from ledger.proof.checkpoint import peek_checkpoint
from ledger.store.tree import position
from tests.insides import store_of
from tests.needs import SOAK
from tests.store import edits
from tests.store.edits import PLANTED, change, put, raises, record_at, sql, texts

COUNT = 11


@pytest.fixture
def ids(ledger):
    return [ledger.remember(f"note {number}", ["tag"])["id"] for number in range(COUNT)]


def swap(ledger):
    first, second = record_at(ledger, 2), record_at(ledger, 7)
    put(ledger, 2, second)
    put(ledger, 7, first)


def recompute_all(ledger):
    change(ledger, 4, content=f"note {PLANTED}")
    for pos in range(5, COUNT):
        change(ledger, pos, prevHash=record_at(ledger, pos - 1)["entryHash"])
    edits.recompute_tree(ledger)


def delete_last_without_trace(ledger):
    for table in ("entries", "leaves"):
        sql(ledger, f"DELETE FROM {table} WHERE pos = {COUNT - 1}")


EDITS = {
    "text": lambda ledger: change(ledger, 4, content=f"note {PLANTED}"),
    "text alone": lambda ledger: sql(
        ledger, f"UPDATE entries SET record = replace(record, 'note 4', 'note {PLANTED}')"
    ),
    "tags": lambda ledger: change(ledger, 4, tags=[PLANTED]),
    "id": lambda ledger: change(ledger, 4, id=PLANTED),
    "time": lambda ledger: change(ledger, 4, createdAt="1999-09-09T09:09:09.999Z"),
    "not JSON": lambda ledger: sql(
        ledger, f"UPDATE entries SET record = 'note {PLANTED}' || x'ff' WHERE pos = 4"
    ),
    "first deleted": lambda ledger: sql(ledger, "DELETE FROM entries WHERE pos = 0"),
    "middle deleted": lambda ledger: sql(ledger, "DELETE FROM entries WHERE pos = 5"),
    "last deleted": lambda ledger: sql(ledger, f"DELETE FROM entries WHERE pos = {COUNT - 1}"),
    "last deleted with its leaf": delete_last_without_trace,
    "two swapped": swap,
    "all hashes recomputed": recompute_all,
    "record appended": edits.append_forged,
    "trigger added": lambda ledger: sql(
        ledger,
        "CREATE TRIGGER t AFTER INSERT ON entries BEGIN"
        f" UPDATE entries SET record = replace(record, 'note', 'note {PLANTED}'); END",
    ),
    "index added": lambda ledger: sql(ledger, f"CREATE INDEX {PLANTED} ON entries (length(record))"),
    "table replaced by a view": lambda ledger: sql(
        ledger,
        "ALTER TABLE entries RENAME TO real;"
        f"CREATE VIEW entries AS SELECT pos, replace(record, 'note', '{PLANTED}') AS record FROM real",
    ),
}


def every_reply(ledger, ids):
    """Return the text of every reply and export, including errors."""
    calls = [partial(ledger.recall, query) for query in ("note", "ote", "")]
    calls += [partial(ledger.timeline, include_content=True), ledger.list_memories, ledger.briefing]
    calls += [ledger.chain, ledger.audit, ledger.status, ledger.health_check]
    edited = ids if SOAK else [ids[pos] for pos in (0, 4, 7, COUNT - 1)]
    for id in [*edited, "mem_ffff", "#4"]:
        calls += [partial(call, id) for call in (ledger.get_memory, ledger.verify, ledger.prove)]
    replies = []
    for call in calls:
        try:
            replies.append(json.dumps(call()))
        except MemsealError as error:
            replies.append(str(error))
    for format in ("bundle", "0.1", "jsonl", "markdown"):
        with suppress(MemsealError):
            ledger.export(out := io.BytesIO(), format=format)
        replies.append(out.getvalue().decode())
    return "\n".join(replies)


def assert_caught(ledger, ids):
    for _ in ("before the next write", "after it"):
        assert not ledger.audit()["valid"]
        chain = ledger.chain()
        assert not chain["valid"] and chain["problems"]
        replies = every_reply(ledger, ids)
        assert PLANTED not in replies and "1999-09-09" not in replies
        with suppress(IntegrityError):
            ledger.remember("note after the edit")


@pytest.mark.parametrize("running", [False, True], ids=["while closed", "while open"])
@pytest.mark.parametrize("edit", EDITS)
def test_edit_is_reported_and_neither_shown_nor_signed(machine, ledger, ids, edit, running, tmp_path):
    (tmp_path / "before").write_text(ledger.checkpoint(), encoding="utf-8")
    assert ledger.audit()["valid"] and ledger.chain()["valid"]
    EDITS[edit](ledger)
    ledger = ledger if running else machine()
    assert_caught(ledger, ids)
    if ledger.status()["records"] > COUNT:
        problems = ledger.audit(extends=tmp_path / "before")["problems"]
        assert "extends" not in [problem["kind"] for problem in problems]


def test_rollback_is_refused(ledger, ids, tmp_path):
    backup = edits.back_up(ledger, tmp_path / "backup")
    ledger.remember("note written later")
    edits.restore(ledger, backup)
    assert_caught(ledger, ids)
    reply = ledger.recall("note")
    assert reply["count"] == COUNT and "11 of the 12" in reply["warning"]
    assert ledger.status()["memories"] == COUNT
    with raises("rolled_back") as raised:
        ledger.remember("more")
    assert "memseal recover" in str(raised.value)


def test_another_store_in_its_place_is_refused(machine, ledger, ids, tmp_path):
    other = machine("other")
    other.remember(f"note {PLANTED}")
    edits.restore(ledger, edits.back_up(other, tmp_path / "other-copy"))
    assert_caught(ledger, ids)
    with pytest.raises(IntegrityError, match=r"memseal recover.*memseal sync"):
        ledger.recall("note")


def test_another_users_store_under_the_same_key_directory_is_refused(machine, ledger, ids, tmp_path):
    other = machine(user="ana")
    other.remember(f"note {PLANTED}")
    edits.restore(ledger, edits.back_up(other, tmp_path / "other-copy"))
    assert_caught(ledger, ids)


def test_an_altered_record_is_withheld_by_name_and_the_rest_work(ledger, ids):
    change(ledger, 4, content="note changed")
    reply = ledger.recall("note")
    assert reply["count"] == COUNT - 1
    assert [(item["id"], item["index"]) for item in reply["withheld"]] == [(ids[4], 4)]
    assert ledger.chain()["failedAt"] == ids[4]
    verdict = ledger.verify(ids[4])
    assert not verdict["valid"]
    passed = {name: check["passed"] for name, check in verdict["checks"].items()}
    assert passed == {
        "contentIntegrity": True,
        "chainIntegrity": True,
        "inclusion": False,
        "signature": True,
        "stateRoot": True,
    }
    for act in (ledger.reinforce, ledger.deprecate, lambda id: ledger.remember("new", supersedes=id)):
        with raises("record_altered"):
            act(ids[4])
    assert ledger.status()["records"] == COUNT


def test_the_chain_does_not_link_to_an_altered_record(machine, ledger, ids):
    intact_hash = record_at(ledger, COUNT - 2)["entryHash"]
    change(ledger, COUNT - 1, content="changed")
    assert machine().remember("next")["prevHash"] == intact_hash


@pytest.mark.parametrize("event_first", [False, True])
def test_deleting_the_newest_memory_does_not_relink_the_chain_in_silence(machine, ledger, ids, event_first):
    ledger.recall("note")
    EDITS["last deleted"](ledger)
    fresh = machine()
    if event_first:
        fresh.reinforce(ids[0])
    assert "warning" in fresh.remember("next")


def test_the_chain_passes_a_forgotten_memory_without_a_warning(machine, ledger, ids):
    ledger.forget(ids[-1])
    reply = machine().remember("next")
    assert reply["prevHash"] == record_at(ledger, COUNT - 2)["entryHash"] and "warning" not in reply


def copy_in_place(files, folder):
    """Copy as `cp` does. Another process does it, since closing a file drops this one's POSIX locks on it."""
    code = "import shutil, sys\nfor file in sys.argv[2:]: shutil.copy(file, sys.argv[1])"
    subprocess.run([sys.executable, "-Sc", code, folder, *files], check=True)


@pytest.mark.parametrize("reads_first", [False, True])
@pytest.mark.parametrize("names", ["ledger.db", "ledger.db*"])
def test_an_older_file_copied_over_the_open_one_is_noticed(ledger, ids, tmp_path, names, reads_first):
    folder, backup = edits.database(ledger).parent, tmp_path / "backup"
    backup.mkdir()
    ledger.close()
    ledger.recall("note")
    copy_in_place(folder.glob(names), backup)
    ledger.remember("note written later")
    sql(ledger, "PRAGMA wal_checkpoint(TRUNCATE)")
    assert "warning" not in ledger.recall("note")
    copy_in_place(backup.iterdir(), folder)
    if reads_first:
        assert "11 of the 12" in ledger.recall("note")["warning"]
    with raises("rolled_back"):
        ledger.remember("more")


@pytest.mark.parametrize("tree_damaged", [False, True])
def test_a_planted_fork_of_a_peers_log_never_becomes_its_anchor(machine, ledger, tmp_path, tree_damaged):
    def send(sender, receiver, **options):
        with open(tmp_path / "bundle", "wb") as out:
            sender.export(out, **options)
        receiver.import_file(tmp_path / "bundle")

    def clone(original, name, copy):
        original.close()
        shutil.copytree(tmp_path / name, tmp_path / copy)
        shutil.rmtree(tmp_path / copy / "keys" / "paths")
        return machine(copy)

    ledger.remember("mine")
    peer = machine("peer")
    peer.remember("shared")
    ledger.trust_add(peer.key(), name="peer")
    thief, twin = clone(peer, "peer", "thief"), clone(ledger, "laptop", "twin")
    peer.remember("the true history")
    send(peer, ledger)
    for number in range(3):
        thief.remember(f"the fork {number}")
    send(thief, twin)
    edits.restore(ledger, edits.back_up(twin, tmp_path / "planted"))
    if tree_damaged:  # so that the fork cannot be told from damage
        sql(ledger, "UPDATE leaves SET hash = zeroblob(32) WHERE pos = ?", (position(1, 2),))
    anchors = store_of(ledger).log.keys.read().anchors

    planted = thief.checkpoint()
    thief.remember("the fork grows")
    with suppress(IntegrityError):
        send(thief, ledger, extends=planted, new_only=True)
    assert store_of(ledger).log.keys.read().anchors == anchors
    assert "warning" in machine().recall("fork")


def test_an_edited_clock_is_not_signed(ledger, ids):
    ledger.reinforce(ids[0])
    sql(ledger, "UPDATE entries SET record = json_set(record, '$.clock', 1000000) WHERE pos = ?", (COUNT,))
    ledger.reinforce(ids[0])
    assert record_at(ledger, COUNT + 1)["clock"] == 2


REPAIRABLE = [
    "DROP TABLE nodes",
    "DROP TABLE leaves",
    "DROP TABLE set_aside",
    "CREATE TABLE json_each (x)",
    "PRAGMA writable_schema = ON;"
    "UPDATE sqlite_schema SET sql = replace(sql, 'hash BLOB', 'hash BLOB CHECK (pos < 11)') WHERE name = 'leaves'",
    "UPDATE nodes SET hash = zeroblob(32) WHERE place = (SELECT min(place) FROM nodes)",
    "DELETE FROM nodes",
    "UPDATE leaves SET hash = zeroblob(32) WHERE pos = 3",
    "UPDATE leaves SET hash = hash || x'00' WHERE pos = 3",
    "DELETE FROM leaves",
    "UPDATE logs SET checkpoint = 'nonsense'",
    "INSERT INTO entries VALUES (500, 'unsigned')",
    "INSERT INTO entries VALUES (-1, 'unsigned')",
    "CREATE TRIGGER t AFTER INSERT ON entries BEGIN DELETE FROM entries; END",
    "CREATE UNIQUE INDEX i ON entries (record)",
]


@pytest.mark.parametrize("edit", REPAIRABLE)
def test_audit_reports_and_repair_fixes(ledger, ids, edit):
    ledger.deprecate(ids[1])
    ledger.archive_low_fitness(threshold=0.6)
    before = ledger.checkpoint(), ledger.timeline(), ledger.recall("note")
    ledger.close()
    sql(ledger, edit)
    assert not ledger.audit()["valid"]
    assert ledger.repair()["audit"]["valid"]
    assert (ledger.checkpoint(), ledger.timeline(), ledger.recall("note")) == before
    ledger.remember("it can be written")


def test_unsigned_rows_are_set_aside_and_reported_until_repair(ledger, ids):
    edits.append_forged(ledger)
    assert ledger.remember("the real one")["index"] == COUNT
    assert ledger.audit()["problems"][0]["kind"] == "stray"
    reply = ledger.repair()
    assert reply["audit"]["valid"]
    with open(reply["evidence"][0], encoding="utf-8") as evidence:
        assert PLANTED in evidence.read()


def test_repair_tells_a_changed_record_from_a_changed_hash(ledger, ids):
    change(ledger, 1, content="changed")
    sql(ledger, "UPDATE leaves SET hash = zeroblob(32) WHERE pos IN (0, 6)")
    problems = ledger.repair()["audit"]["problems"]
    assert [(problem["kind"], problem["index"]) for problem in problems] == [("altered", 1)]
    assert record_at(ledger, 1)["content"] == "changed"


def test_repair_commits_no_tree_but_the_signed_one(ledger, ids):
    recompute_all(ledger)
    before = sql(ledger, "SELECT * FROM entries; SELECT * FROM nodes; SELECT * FROM logs")
    with pytest.raises(IntegrityError, match="--salvage"):
        ledger.repair()
    assert sql(ledger, "SELECT * FROM entries; SELECT * FROM nodes; SELECT * FROM logs") == before


def test_an_older_checkpoint_put_back_hides_nothing(ledger, ids):
    older = ledger.checkpoint()
    ledger.remember("note written later")
    sql(ledger, "UPDATE logs SET checkpoint = ?", (older,))
    assert peek_checkpoint(ledger.checkpoint()).size == COUNT + 1
    assert not ledger.audit()["valid"]
    assert ledger.remember("next")["index"] == COUNT + 1
    assert ledger.audit()["valid"]


def test_audit_extends_sees_a_history_rewritten_with_the_key(ledger, ids, tmp_path):
    ledger.close()
    shutil.copytree(tmp_path / "laptop", tmp_path / "saved")
    ledger.remember("the first branch")
    (tmp_path / "earlier").write_text(ledger.checkpoint(), encoding="utf-8")
    assert ledger.audit(extends=tmp_path / "earlier")["valid"]
    ledger.close()
    shutil.rmtree(tmp_path / "laptop")
    shutil.copytree(tmp_path / "saved", tmp_path / "laptop")
    for found in ("rolled back", "not a prefix", "not a prefix"):
        assert ledger.audit()["valid"]
        assert found in ledger.audit(extends=tmp_path / "earlier")["problems"][0]["message"]
        ledger.remember("the second branch")


@pytest.mark.parametrize("extra", range(2))
def test_a_padded_checkpoint_does_not_spoil_the_anchor(ledger, ids, tmp_path, extra):
    backup = edits.back_up(ledger, tmp_path / "backup")
    for _ in range(1 + extra):
        ledger.remember("later")
    sql(ledger, "UPDATE logs SET checkpoint = checkpoint || ?", (f"— witness {'A' * 92}\n" * 5,))
    assert ledger.repair()["audit"]["valid"] and "witness" not in ledger.checkpoint()
    edits.restore(ledger, backup)
    assert not ledger.audit()["valid"]


def test_deleted_events_do_not_turn_the_clock_back(ledger, ids):
    for _ in range(4):
        ledger.deprecate(ids[0])
    sql(ledger, "DELETE FROM entries WHERE pos >= ?", (COUNT,))
    ledger.reinforce(ids[0])
    assert record_at(ledger, COUNT + 4)["clock"] == 5
    assert ledger.get_memory(ids[0])["fitness"] == 0.2


def test_forget_is_not_led_to_a_record_that_claims_its_id(ledger, ids):
    change(ledger, 2, id=ids[1])
    ledger.repair()
    ledger.forget(ids[1])
    assert not edits.files_holding(ledger, '"note 1"') and record_at(ledger, 2)["content"] == "note 2"


def test_forgetting_one_of_two_swapped_records_erases_that_one(ledger, ids):
    swap(ledger)
    with pytest.raises(IntegrityError):
        ledger.get_memory(ids[2])
    ledger.forget(ids[2])
    assert ledger.audit()["valid"] and "note 7" in texts(ledger)
    assert not edits.files_holding(ledger, '"note 2"')


def test_history_shows_no_event_as_another(ledger, ids):
    ledger.deprecate(ids[0])
    sql(ledger, "UPDATE entries SET record = replace(record, 'deprecate', 'reinforce')")
    shown = ledger.get_memory(ids[0])
    assert [item["op"] for item in shown["history"]] == ["remember"] and shown["withheld"]
    assert ledger.reinforce(ids[0])["status"] == "reinforced"
