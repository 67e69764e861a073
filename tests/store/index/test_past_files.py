"""The indexes of past moments: how many are kept, and that none outlives an erasure."""

import subprocess
import sys

import pytest

from ledger import Ledger
from ledger.store.index.file import PAST_INDEXES, IndexFile
from ledger.store.index.index import Index
from tests.insides import store_of
from tests.store.edits import back_up, files_holding
from tests.store.index.tables import index_folder
from tests.sync.sharing import exported, key_of, sync_together

WORD = "zqxjvkw"


def write_past(ledger):
    """Return the id of a memory with the word, and a checkpoint from before the last write."""
    id = ledger.remember(f"The code word is {WORD}")["id"]
    ledger.remember("Our safe takes a long code")
    note = ledger.checkpoint()
    ledger.remember("later")
    return id, note


def past_holds_word(ledger):
    """Another process reads the files, since reading them here would drop SQLite's locks."""
    script = (
        f"import pathlib; print(any(b'{WORD}' in f.read_bytes() for f in pathlib.Path().glob('past/*/*')))"
    )
    printed = subprocess.check_output([sys.executable, "-IS", "-c", script], cwd=index_folder(ledger))
    return printed.strip() == b"True"


@pytest.fixture
def builds(monkeypatch):
    """Lists the cuts that are indexed."""
    cuts, replay = [], Index.replay

    def note(self, file, progress, sizes=None):
        cuts.extend([sizes] if sizes else [])
        return replay(self, file, progress, sizes)

    monkeypatch.setattr(Index, "replay", note)
    return cuts


def test_the_latest_moments_are_kept_for_any_process(ledger, machine, builds):
    notes = []
    for number in range(PAST_INDEXES + 2):
        ledger.remember(f"note {number}")
        notes.append(ledger.checkpoint())
    assert [ledger.timeline(as_of=note)["count"] for note in notes] == [1, 2, 3, 4, 5]
    assert len(builds) == 4  # the last is the present
    assert machine().timeline(as_of=notes[3])["count"] == 4 and len(builds) == 4
    files = list(index_folder(ledger).glob("past/*/index.db"))
    assert len(files) == PAST_INDEXES
    assert sys.platform == "win32" or not any(file.stat().st_mode & 0o077 for file in files)


def test_a_damaged_one_is_built_again(ledger, builds):
    _, note = write_past(ledger)
    expected = ledger.recall(WORD, as_of=note)
    ledger.close()
    (file,) = index_folder(ledger).glob("past/*/index.db")
    content = file.read_bytes()
    file.write_bytes(content.replace(WORD.encode(), b"x" * len(WORD)))
    assert ledger.recall(WORD, as_of=note) == expected and len(builds) == 2


def test_a_forget_elsewhere_empties_those_that_are_open_here(ledger, machine):
    id, note = write_past(ledger)
    assert ledger.recall("code", as_of=note)["count"] == 2 and past_holds_word(ledger)
    machine().forget(id)
    assert not past_holds_word(ledger)
    assert ledger.recall("code", as_of=note)["count"] == 1 and not past_holds_word(ledger)


def test_a_forget_that_arrives_by_sync_empties_them(machine, tmp_path):
    laptop, desktop = sync_together(tmp_path / "place", machine("laptop"), machine("desktop"))
    id, note = write_past(laptop)
    laptop.sync(), desktop.sync()
    assert desktop.recall(WORD, as_of=note)["entries"] and past_holds_word(desktop)
    laptop.forget(id)
    laptop.sync(), desktop.sync()
    desktop.close()
    assert files_holding(desktop, WORD) == []


def test_a_forget_while_one_is_being_built_reaches_it(ledger, machine):
    id, note = write_past(ledger)
    other, waiting = machine(), [id]
    store_of(ledger).index.progress = lambda *_: waiting and other.forget(waiting.pop())
    reply = ledger.recall("code", as_of=note)
    assert (waiting, reply["count"], reply["asOf"]["forgotten"]) == ([], 1, 1)
    ledger.close(), other.close()
    assert files_holding(ledger, WORD) == []


def test_one_that_a_crash_left_unsealed_is_emptied(ledger):
    id, note = write_past(ledger)
    ledger.timeline(as_of=note)
    ledger.close()
    (seal,) = index_folder(ledger).glob("past/*/seal")
    seal.unlink()
    ledger.forget(id)
    ledger.close()
    assert files_holding(ledger, WORD) == []


def test_the_next_open_empties_them_after_an_interrupted_forget(ledger, machine, monkeypatch):
    id, note = write_past(ledger)
    ledger.timeline(as_of=note)

    def crash(self):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(IndexFile, "clear_past", crash)
        ledger.forget(id)
    assert past_holds_word(ledger)
    machine().status()
    assert not past_holds_word(ledger)


def test_dropping_a_signer_empties_them(ledger, machine, tmp_path):
    sam = machine("sam")
    _, note = write_past(sam)
    ledger.import_file(exported(sam, tmp_path / "sam.json"), trust=[key_of(sam)])
    assert ledger.recall(WORD, as_of=note)["entries"] and past_holds_word(ledger)
    ledger.trust_remove(key_of(sam), drop=True)
    assert not past_holds_word(ledger)


def test_looking_back_in_a_backup_leaves_nothing_in_the_key_directory(ledger, tmp_path):
    _, note = write_past(ledger)
    back_up(ledger, tmp_path / "backup" / ledger.user)
    with Ledger(tmp_path / "backup", ledger.key_dir, read_only=True) as backup:
        assert backup.timeline(as_of=note)["count"] == 2
    assert not (index_folder(ledger) / "past").exists()
