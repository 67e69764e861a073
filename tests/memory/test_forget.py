import io
import json
import random
import subprocess
import sys
import threading
from contextlib import closing

import apsw
import pytest

from ledger import StorageError
from ledger.proof.checkpoint import parse_key
from ledger.proof.verifier.bundle import verify_bundle
from ledger.store.keydir import StoreKeys
from tests.memory.refusals import refused
from tests.store.edits import back_up, database, files_holding, restore, sql, texts

SECRET = "The zqxjvault passphrase is kept by wlkmnbartholomew"
WORDS = (SECRET, "zqxjvault", "wlkmnbartholomew", "qqprivatetag")


@pytest.fixture
def secret(ledger):
    for number in range(20):
        ledger.remember(f"ordinary note {number} of zq{number} and wl{number}")
        if number == 10:
            id = ledger.remember(SECRET, ["qqprivatetag"])["id"]
    return id


def leftovers(ledger):
    return [(word, files_holding(ledger, word)) for word in WORDS if files_holding(ledger, word)]


def bundle(ledger):
    ledger.export(out := io.BytesIO())
    return out.getvalue()


def test_the_text_leaves_the_files_while_a_server_has_them_open(ledger, secret):
    call = {"name": "recall", "arguments": {"query": "zqxjvault"}}
    line = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}) + "\n"
    command = [sys.executable, "-c", "from mcp_server.main import main; main()"]
    command += ["--data-dir", str(ledger.data_dir), "--key-dir", str(ledger.key_dir)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:

        def ask():
            server.stdin.write(line)
            server.stdin.flush()
            return server.stdout.readline()

        assert SECRET in ask()
        ledger.forget(secret)
        assert leftovers(ledger) == []
        assert SECRET not in ask()
    assert ledger.audit()["valid"] and len(texts(ledger)) == 20


def test_the_files_contained_the_text_before(ledger, secret):
    assert [word for word, _ in leftovers(ledger)] == list(WORDS)


def test_proofs_stay_valid_and_a_new_export_reports_the_erasure(ledger, secret, tmp_path):
    before = bundle(ledger)
    (tmp_path / "earlier.json").write_bytes(before)
    (tmp_path / "proof").write_text(ledger.prove(secret), encoding="utf-8")
    duplicate = ledger.remember(SECRET)["id"]
    reply = ledger.forget(secret)
    assert reply["sameText"] == [duplicate] and any("exports" in item for item in reply["notReached"])
    keys = [parse_key(ledger.key())]
    assert verify_bundle(io.BytesIO(before), keys=keys).intact
    (tmp_path / "now.json").write_bytes(bundle(ledger))
    script = "from ledger.proof.verifier.main import main; raise SystemExit(main())"
    verify = [sys.executable, "-c", script, "--key", ledger.key()]
    assert subprocess.run([*verify, tmp_path / "proof"], capture_output=True).returncode == 0
    files = tmp_path / "now.json", "--extends", tmp_path / "earlier.json"
    done = subprocess.run([*verify, *files], capture_output=True)
    assert done.returncode == 0 and b"erased" in done.stdout.lower()
    assert ledger.verify(secret)["status"] == ledger.forget(secret)["status"] == "forgotten"
    with refused("forgotten"):
        ledger.get_memory(secret)


def test_the_old_row_put_back_is_not_shown(ledger, secret):
    (row,) = sql(ledger, "SELECT * FROM entries WHERE pos = 11")
    ledger.forget(secret)
    sql(ledger, "INSERT INTO entries VALUES (?, ?)", row)
    assert SECRET not in texts(ledger) and SECRET.encode() not in bundle(ledger)
    assert ledger.recall("qxjvaul")["count"] == 0
    assert ledger.audit()["problems"][0]["kind"] == "revived"
    assert ledger.repair()["audit"]["valid"] and leftovers(ledger) == []


def test_an_old_backup_put_back_does_not_show_it(ledger, secret, tmp_path):
    backup = back_up(ledger, tmp_path / "backup")
    ledger.forget(secret)
    restore(ledger, backup)
    assert SECRET not in texts(ledger) and ledger.recall("zqxjvault")["count"] == 0
    assert ledger.verify(secret)["status"] == "forgotten"


def test_deleting_without_forget_is_still_tampering(ledger, secret):
    ledger.forget(secret)
    sql(ledger, "DELETE FROM entries WHERE pos = 3")
    report = ledger.audit()
    assert report["erased"] == 1 and [(p["kind"], p["index"]) for p in report["problems"]] == [("missing", 3)]
    assert not verify_bundle(io.BytesIO(bundle(ledger))).intact


@pytest.mark.parametrize("edit", ["UPDATE entries SET record = 'something else'", "DELETE FROM entries"])
def test_the_words_of_a_record_that_another_program_changed_go_too(ledger, secret, edit):
    sql(ledger, f"{edit} WHERE pos = 11")
    ledger.forget(secret)
    assert leftovers(ledger) == [] and ledger.audit()["valid"]


def test_it_waits_for_a_reader_without_blocking_writers(machine, ledger, secret):
    with closing(apsw.Connection(str(database(ledger)))) as reader:
        reader.execute("BEGIN; SELECT count(*) FROM entries").fetchall()
        forgetting = threading.Thread(target=ledger.forget, args=[secret])
        forgetting.start()
        other = machine()
        while other.verify(secret)["status"] != "forgotten":
            pass
        for number in range(3):
            other.remember(f"meanwhile {number}")
        assert forgetting.is_alive()
    forgetting.join()
    assert leftovers(ledger) == []


@pytest.mark.parametrize(
    "step", ["ledger.store.index.index.Index.scrub", "ledger.store.keydir.StoreKeys.add_erased"]
)
def test_the_next_open_finishes_an_interrupted_forget(machine, ledger, secret, monkeypatch, step):
    add_erased = StoreKeys.add_erased

    def die(*args):
        if step.endswith("add_erased"):
            add_erased(*args)
        raise StorageError("as if killed")

    with monkeypatch.context() as patch, pytest.raises(StorageError):
        patch.setattr(step, die)
        ledger.forget(secret)
    assert leftovers(ledger)
    reopened = machine()
    assert reopened.verify(secret)["status"] == "forgotten"
    assert leftovers(ledger) == [] and reopened.audit()["valid"]
    assert verify_bundle(io.BytesIO(bundle(reopened))).intact


def test_a_repeated_forget_does_not_answer_while_the_text_is_there(ledger, secret, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("ledger.store.index.index.Index.scrub", lambda *_: None)
        ledger.forget(secret)
    assert leftovers(ledger)
    ledger.forget(secret)
    assert leftovers(ledger) == []


def test_an_export_beside_a_forget_that_has_not_committed_is_intact(machine, ledger, secret, monkeypatch):
    other, add_erased = machine(), StoreKeys.add_erased
    other.status()
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(StoreKeys, "add_erased", lambda *args: (add_erased(*args), 1 / 0))
        ledger.forget(secret)
    assert verify_bundle(io.BytesIO(bundle(other))).intact


def test_no_word_survives_in_a_store_whose_pages_were_split_many_times(machine, ledger, tmp_path):
    rng, desktop, stored = random.Random(1), machine("desktop"), []
    for _ in range(4):
        for writer in [desktop, ledger] * 20:
            first, last, tag = ("".join(rng.choices("bcdfghjklmnpqrtvwxz", k=12)) for _ in range(3))
            text = f"{first} {'filler ' * rng.choice([1, 30, 900])}{last}"
            stored.append((writer.remember(text, [tag], category=tag)["id"], [first, last, tag]))
        (tmp_path / "bundle").write_bytes(bundle(desktop))
        ledger.import_file(tmp_path / "bundle", trust=[desktop.key()])
        for _ in range(5):
            id, words = stored.pop(rng.randrange(len(stored)))
            ledger.forget(id)
            # The index drops shared prefixes.
            assert not any(files_holding(ledger, word[3:]) for word in words)


def test_the_reply_names_exports_in_the_stores_own_folder(ledger):
    first, second = (ledger.remember(text)["id"] for text in ("one", "two"))
    folder = ledger.data_dir / "default" / "exports"
    assert str(folder) not in " ".join(ledger.forget(first)["notReached"])
    folder.mkdir()
    (folder / "old.json").write_text("two")
    assert str(folder) in " ".join(ledger.forget(second)["notReached"])
