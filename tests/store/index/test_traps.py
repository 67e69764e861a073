"""The ways in which an index in the key directory could go wrong, one by one."""

import shutil
import stat
import sys
from contextlib import closing
from functools import partial

import apsw
import pytest

from ledger import IntegrityError, Ledger, StorageError
from ledger.store.index.index import Index
from ledger.store.log import LogStore
from ledger.store.tree import node_key
from tests.insides import store_of
from tests.store.edits import back_up, database, files_holding, restore, sql, texts
from tests.store.index.replies import ask_everything, attempt, export, warns
from tests.store.index.tables import assert_equals_rebuilt, index_folder
from tests.sync.sharing import exported, key_of, one_person

OLD, NEW = "Invoices go to account 1111", "Invoices go to account 2222"
DELETE_SUPERSEDES = """DELETE FROM entries WHERE record LIKE '%"supersedes"%'"""


def recalled(ledger, query="invoices"):
    return [entry["content"] for entry in ledger.recall(query)["entries"]]


def delete_index(ledger):
    ledger.close()
    shutil.rmtree(index_folder(ledger))


def edit_index(ledger, statement):
    ledger.close()
    with closing(apsw.Connection(str(index_folder(ledger) / "index.db"))) as db:
        return db.execute(statement).fetchall()


def lose_anchors(ledger):
    """Anchors are not synced after each write, so a power cut can leave the index ahead of them."""
    for anchor in ledger.key_dir.rglob("*.anchor"):
        anchor.unlink()


@pytest.fixture
def ids(ledger):
    old = ledger.remember(OLD, ["billing"])["id"]
    return [old, ledger.remember(NEW, supersedes=old)["id"]]


def test_a_supersedes_that_is_deleted_once_indexed_still_counts(ledger, ids):
    sql(ledger, DELETE_SUPERSEDES)
    assert recalled(ledger) == [NEW]
    assert warns(ledger.get_memory(ids[0])) and not ledger.audit()["valid"]


def test_a_gap_warns_in_every_reply_until_an_import_fills_it(ledger, ids, tmp_path):
    bundle = exported(ledger, tmp_path / "whole.json")
    sql(ledger, DELETE_SUPERSEDES)
    delete_index(ledger)
    assert "warning" in ledger.remember("A later record puts the gap below the cursor")
    assert [name for name, reply in ask_everything(ledger, ids).items() if not warns(reply)] == []

    assert ledger.import_file(bundle)["restored"] == 1
    assert recalled(ledger) == [NEW] and not any(map(warns, ask_everything(ledger, ids).values()))
    assert_equals_rebuilt(ledger, tmp_path / "rebuilt")


def test_repair_does_not_bring_a_replaced_memory_back_in_silence(ledger, ids):
    sql(ledger, DELETE_SUPERSEDES)
    assert ledger.repair()["status"] == "failed"
    assert recalled(ledger) == [NEW] or warns(ledger.recall("invoices"))


def test_a_forgotten_record_is_no_gap(ledger, ids):
    ledger.forget(ids[0])
    delete_index(ledger)
    assert recalled(ledger) == [NEW] and not warns(ledger.recall("invoices"))


def test_a_remember_that_left_the_index_alone_is_seen_by_the_next_read(machine, ledger, ids, monkeypatch):
    monkeypatch.setattr(store_of(ledger).index, "catch_up_after_write", lambda: None)
    first = ledger.remember("not indexed yet")
    assert ledger.remember("not indexed yet")["duplicateOf"] == first["id"]
    assert edit_index(ledger, "SELECT count(*) FROM memories") == [(2,)]
    assert recalled(machine(), "indexed") == ["not indexed yet"]


def test_an_edit_to_a_record_that_is_not_indexed_yet_hides_no_duplicate_in_silence(machine, ids, monkeypatch):
    monkeypatch.setattr(Index, "catch_up_after_write", lambda _: None)
    one, other = machine(), machine()
    first = one.remember("said twice")
    assert other.remember("said twice")["duplicateOf"] == first["id"]
    assert one.remember("said by one")["id"] == other.remember("said by one")["duplicateOf"]
    sql(one, "DELETE FROM entries WHERE instr(record, 'said twice')")
    reply = machine().remember("said twice")
    assert "duplicateOf" not in reply and "warning" in reply


@pytest.mark.parametrize(
    "edit", ["DELETE FROM entries", "UPDATE entries SET record = replace(record, 'copy', 'x')"]
)
def test_an_edit_does_not_save_a_copy_from_its_originals_forget(machine, tmp_path, edit):
    ledger, peer = one_person(machine(), machine("peer"))
    id = peer.remember("a copy of xqzzyvk")["id"]
    ledger.import_file(exported(peer, tmp_path / "selection.json", ids=[id]))
    row = sql(ledger, "SELECT * FROM entries")[0]
    sql(ledger, edit)
    peer.forget(id)
    ledger.import_file(exported(peer, tmp_path / "whole.json"))
    ledger.close()
    assert not files_holding(ledger, "xqzzyvk")
    sql(ledger, "INSERT OR REPLACE INTO entries VALUES (?, ?)", row)
    assert texts(ledger) == []


def test_forget_reaches_the_index_and_says_that_its_backups_hold_words(ledger):
    id = ledger.remember("xqzzyvk", ["tagqzzyvk"], category="kindqzzyvk", project="placeqzzyvk")["id"]
    ledger.close()
    assert "index.db" in files_holding(ledger, "qzzyvk")
    assert any("key directory" in place for place in ledger.forget(id)["notReached"])
    assert not files_holding(ledger, "qzzyvk")


def test_the_marker_stays_until_the_index_is_scrubbed(machine, ledger, monkeypatch):
    id = ledger.remember("xqzzyvk")["id"]
    store = store_of(ledger)
    with closing(apsw.Connection(str(store.index.file.path))) as reader:
        reader.execute("BEGIN; SELECT * FROM terms").fetchall()
        monkeypatch.setattr(store.index, "scrub", lambda patience=0: Index.scrub(store.index, 0))
        with pytest.raises(StorageError, match="still in the files"):
            ledger.forget(id)
        assert store.log.keys.pending_task("scrub")
    assert texts(machine()) == []
    assert not store.log.keys.pending_task("scrub") and not files_holding(ledger, "xqzzyvk")


def test_a_forget_during_a_rebuild_is_not_undone_by_it(machine, ledger, ids, tmp_path):
    other, secret = machine(), [ledger.remember("xqzzyvk")["id"]]
    store_of(ledger).index.rebuild(lambda *_: secret and other.forget(secret.pop()))
    assert not secret and not files_holding(ledger, "xqzzyvk")
    assert_equals_rebuilt(ledger, tmp_path / "rebuilt")


def test_an_interrupted_rebuild_leaves_no_file_behind(ledger, ids):
    def interrupt(*_):
        raise KeyboardInterrupt

    before = set(ledger.key_dir.rglob("*"))
    with pytest.raises(KeyboardInterrupt):
        store_of(ledger).index.rebuild(interrupt)
    assert set(ledger.key_dir.rglob("*")) == before and recalled(ledger) == [NEW]


@pytest.mark.parametrize("then", ["the same memory", "another memory"])
def test_a_later_forget_finishes_one_that_never_committed(machine, ledger, ids, monkeypatch, then):
    secret = ledger.remember("xqzzyvk")["id"]

    def fail(store, conn, keys, trust, writer):
        writer.seal()
        raise apsw.FullError

    with monkeypatch.context() as patch, pytest.raises(StorageError):
        patch.setattr(LogStore, "_commit", fail)
        ledger.forget(secret)
    assert ledger.forget(secret if then == "the same memory" else ids[0])["status"] == "forgotten"
    ledger.close()
    assert "xqzzyvk" not in texts(machine()) and not files_holding(ledger, "xqzzyvk")


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no permission bits")
def test_the_index_is_private_and_tagged_as_a_cache(ledger, ids):
    folder = index_folder(ledger)
    assert (folder / "CACHEDIR.TAG").read_bytes().startswith(b"Signature: 8a477f597d28d172789f06886806bc55")
    modes = {file.name: stat.S_IMODE(file.stat().st_mode) for file in folder.iterdir()}
    assert {"index.db", "index.db-wal"} <= modes.keys() and set(modes.values()) == {0o600}
    with store_of(ledger).index.read() as snapshot:
        assert [snapshot.index.pragma(name) for name in ("journal_mode", "secure_delete")] == ["wal", 1]


def test_the_index_and_the_log_never_share_a_connection(ledger, ids):
    assert recalled(ledger, "nvoic") == [NEW]
    with store_of(ledger).index.read() as snapshot:
        assert snapshot.index is not snapshot.unverified.db
        assert {*snapshot.index.db_names(), *snapshot.unverified.db.db_names()} <= {"main", "temp"}


@pytest.mark.parametrize("needle", ["nvoic", "_"])
def test_an_edited_record_does_not_drop_out_of_a_substring_search(ledger, needle):
    id = ledger.remember("Invoices go to account_1111")["id"]
    sql(ledger, "UPDATE entries SET record = replace(record, 'Invoices go to account_', 'x')")
    assert [each["id"] for each in ledger.recall(needle)["withheld"]] == [id]


def test_logs_that_swap_numbers_keep_their_memories_states(machine, ledger, ids, tmp_path):
    peer = machine("peer")
    for text in ("one", "two", "three"):
        peer.remember(f"Invoices of the peer: {text}")
    ledger.import_file(exported(peer, tmp_path / "peer.json"), trust=[key_of(peer)])
    before = ledger.timeline(include_content=True)
    for table, column, bit in (
        ("logs", "no", 0),
        ("entries", "pos", 40),
        ("leaves", "pos", 40),
        ("nodes", "place", 46),
    ):
        sql(ledger, f"UPDATE {table} SET {column} = {column} + (2 << {bit}) WHERE {column} >> {bit} = 0")
        sql(ledger, f"UPDATE {table} SET {column} = {column} - (1 << {bit})")
    assert sql(ledger, "SELECT no FROM logs WHERE own") == [(1,)]
    assert ledger.timeline(include_content=True) == before and OLD not in recalled(ledger)


def test_an_index_ahead_of_the_log_is_a_rollback_until_recover(ledger, tmp_path):
    old = ledger.remember(OLD, ["billing"])["id"]
    backup = back_up(ledger, tmp_path / "backup")
    ledger.remember(NEW, supersedes=old)
    restore(ledger, backup)
    lose_anchors(ledger)
    for write in (lambda: ledger.remember("more"), lambda: ledger.reinforce(old)):
        with pytest.raises(IntegrityError) as raised:
            write()
        assert raised.value.code == "rolled_back"
    assert ledger.repair()["status"] == "failed"
    assert "older copy" in ledger.recall("invoices")["warning"]
    assert edit_index(ledger, "SELECT done FROM origins") == [(3,)]

    ledger.recover()
    assert recalled(ledger) == [OLD] and not warns(ledger.recall("invoices"))


def test_a_restore_that_lacks_a_whole_log_with_a_gap_gives_warnings(machine, ledger, ids, tmp_path):
    backup = back_up(ledger, tmp_path / "backup")
    other = machine("other")
    theirs = [other.remember(f"Their invoices go to account {number}")["id"] for number in (3333, 4444)]
    other.pin(theirs[1])
    other.for_agent().recall("invoices")
    ledger.import_file(exported(other, tmp_path / "theirs.json"), trust=[key_of(other)])
    sql(ledger, "UPDATE entries SET record = replace(record, 'account 3333', 'account 9999')")
    delete_index(ledger)
    assert ledger.recall("invoices")["withheldCount"] == 1
    restore(ledger, backup)

    replies = ask_everything(ledger, ids + theirs) | {"receipts": ledger.receipts(), "log": ledger.log()}
    assert [name for name, reply in replies.items() if not warns(reply)] == []
    assert recalled(ledger) == [NEW]
    for id in theirs:
        assert [call for call in (ledger.verify, ledger.prove) if not warns(attempt(partial(call, id)))] == []


def test_a_backup_at_another_path_leaves_the_live_index_alone(ledger, tmp_path):
    old = ledger.remember(OLD, ["billing"])["id"]
    back_up(ledger, tmp_path / "backup" / ledger.user)
    ledger.remember(NEW, supersedes=old)
    ledger.close()
    before = {file: file.read_bytes() for file in index_folder(ledger).iterdir()}
    with Ledger(tmp_path / "backup", ledger.key_dir) as backup:
        assert recalled(backup) == [OLD] and warns(backup.recall("invoices"))
        assert backup.query("SELECT content FROM memories")["rows"] == [{"content": OLD}]
        temporary = store_of(backup).index.file.folder
    assert not temporary.exists()
    assert {file: file.read_bytes() for file in index_folder(ledger).iterdir()} == before
    assert database(ledger).exists() and recalled(ledger) == [NEW]


def test_an_index_of_another_schema_is_rebuilt(ledger, ids, monkeypatch):
    edit_index(ledger, "UPDATE all_memories SET replaced_by = NULL; DROP TABLE tags")
    monkeypatch.setattr("ledger.store.index.cursor.VERSION", 1)
    assert recalled(ledger) == [NEW] and not warns(ledger.recall("invoices", tag="any"))


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE meta SET erased = 'x' || erased",
        "UPDATE meta SET importing = 'nulk'",
        "UPDATE origins SET root = zeroblob(32)",
        "UPDATE origins SET size = size + 64",
        "UPDATE origins SET done = 1",
    ],
)
def test_repair_replaces_an_index_whose_cursor_is_damaged(ledger, ids, damage):
    edit_index(ledger, damage)
    assert ledger.repair()["status"] == "repaired"
    assert not warns(ledger.remember("more")) and recalled(ledger) == [NEW]


def test_a_damaged_node_does_not_drop_an_erased_leaf_from_an_export_in_silence(ledger):
    ids = [ledger.remember(f"note {number}")["id"] for number in range(7)]
    ledger.forget(ids[2])
    before = export(ledger)
    sql(ledger, "UPDATE nodes SET hash = zeroblob(32) WHERE place = ?", (node_key(1, 1),))
    after = attempt(lambda: export(ledger))
    assert before["erased"] and (after == before or warns(after))
