"""Wrong clocks, suspended processes, rings, and work that must not grow with a store's history."""

import json
import os
import signal
import subprocess
import sys
import unicodedata
from contextlib import contextmanager

import apsw
import pytest

from ledger import StorageError
from ledger.api.upkeep import decay_if_due
from ledger.store.index import fitness, replay
from tests.cli.conftest import memseal  # noqa: F401
from tests.clock import WEEK, Clock
from tests.insides import store_of
from tests.memory.refusals import refused
from tests.needs import ROOT
from tests.store.edits import texts
from tests.store.index.replies import ask_everything
from tests.sync.sharing import exported, one_person

POSIX = pytest.mark.skipif(sys.platform == "win32", reason="it sends SIGSTOP")
SUSPEND = """
import os, signal, sys
from ledger import Ledger
from tests.insides import store_of

def suspend(*_):
    os.kill(os.getpid(), signal.SIGSTOP)

store = store_of(Ledger(*sys.argv[1:3]))
if sys.argv[3] == "rebuild":
    store.index.rebuild(suspend)
else:
    with store.importing(print) if sys.argv[3] == "import" else store.index.write():
        suspend()
"""


def active(ledger):
    return sorted(entry["content"] for entry in ledger.list_memories(limit=-1)["entries"])


def exchange(tmp_path, *machines):
    bundles = [exported(ledger, tmp_path / f"{number}.json") for number, ledger in enumerate(machines)]
    for ledger in machines:
        for bundle in bundles:
            ledger.import_file(bundle)


def import_rows(ledger, tmp_path, rows):
    (tmp_path / "in.json").write_text(json.dumps(rows))
    assert ledger.import_file(tmp_path / "in.json")["added"] == len(rows)


def test_auto_decay_with_the_clock_a_year_ahead_archives_nothing_and_warns(ledger, monkeypatch):
    clock = Clock(monkeypatch)
    for text in "abc":
        ledger.remember(text)
    clock.move(52 * WEEK)
    with refused():
        decay_if_due(store_of(ledger))
    assert active(ledger) == list("abc")
    assert any("automatic decay is paused" in step for step in ledger.health_check()["next"])


def test_one_command_undoes_a_wrong_clocks_decay_everywhere(machine, tmp_path, monkeypatch, memseal):  # noqa: F811
    laptop, desktop = one_person(machine(), machine("desktop"))
    for text in "abc":
        id = laptop.remember(text)["id"]
    laptop.deprecate(id)
    exchange(tmp_path, laptop, desktop)
    before = laptop.list_memories()
    with monkeypatch.context() as patch:
        clock = Clock(patch)
        for weeks in (52, 1):
            clock.move(weeks * WEEK)
            desktop.decay_fitness()
    exchange(tmp_path, laptop, desktop)
    assert active(laptop) == [] and "decay --undo" in laptop.health_check()["warning"]

    flags = ["--data-dir", laptop.data_dir, "--key-dir", laptop.key_dir]
    assert memseal("decay", "--undo", "--json", *flags).json["restored"] == 3
    exchange(tmp_path, laptop, desktop)
    assert laptop.list_memories() == before and active(desktop) == list("abc")
    assert "warning" not in desktop.health_check()


@contextmanager
def suspended(ledger, during):
    command = [sys.executable, "-c", SUSPEND, ledger.data_dir, ledger.key_dir, during]
    process = subprocess.Popen(command, cwd=ROOT)
    try:
        assert os.WSTOPSIG(os.waitpid(process.pid, os.WUNTRACED)[1]) == signal.SIGSTOP
        yield process
    finally:
        process.kill()
        process.wait()


@pytest.fixture
def impatient(monkeypatch):
    for module in ("store.keydir", "store.index.file"):
        monkeypatch.setattr(f"ledger.{module}.LOCK_SECONDS", 0.2)


@POSIX
def test_reads_go_on_past_a_suspended_writer_and_a_write_names_it(impatient, machine, ledger):
    id = ledger.remember("Invoices go to account 1111")["id"]
    before = ask_everything(ledger, [id])
    with suspended(ledger, "write") as holder:
        assert ask_everything(machine(), [id]) == before
        assert machine(agent=True).recall("invoices")["count"] == 1
        for write in (lambda: ledger.remember("given up"), lambda: ledger.forget(id)):
            with pytest.raises(StorageError, match=rf"0\.2 seconds for process {holder.pid}\b"):
                write()
    ledger.remember("later")
    assert texts(ledger) == ["Invoices go to account 1111", "later"]


@POSIX
@pytest.mark.parametrize("during", ["import", "rebuild"])
def test_long_work_gives_up_on_a_suspended_process_too(impatient, ledger, during):
    ledger.remember("first")
    with suspended(ledger, during) as holder:
        ledger.remember("second")
        assert texts(ledger) == ["first", "second"]
        with pytest.raises(StorageError, match=rf"process {holder.pid}\b"):
            ledger.repair()


@pytest.fixture
def ring(machine, tmp_path):
    machines = laptop, desktop = one_person(machine(), machine("desktop"))
    ids = {"v1": laptop.remember("v1")["id"]}
    ids["v2"] = laptop.remember("v2", supersedes=ids["v1"])["id"]
    ids["v3"] = laptop.remember("v3")["id"]
    exchange(tmp_path, *machines)
    laptop.relate(ids["v3"], ids["v2"], "supersedes")
    desktop.relate(ids["v1"], ids["v3"], "supersedes")
    exchange(tmp_path, *machines)
    return laptop, desktop, ids


def test_one_memory_of_a_ring_survives_and_it_is_the_same_everywhere(ring):
    laptop, desktop, ids = ring
    (survivor,) = active(laptop)
    assert active(desktop) == [survivor] and desktop.recall(survivor)["count"] == 1
    assert "supersededBy" not in laptop.get_memory(ids[survivor])
    laptop.remember("v4", supersedes=ids[survivor])
    assert active(laptop) == ["v4"]


def test_forgetting_the_replaced_versions_of_a_ring_keeps_its_survivor(ring):
    laptop, _, ids = ring
    (survivor,) = active(laptop)
    for version in sorted(ids.keys() - {survivor}):
        laptop.forget(ids[version])
        assert active(laptop) == [survivor]
    laptop.repair()
    assert active(laptop) == [survivor]


def test_over_500_repeats_are_all_superseded(ledger, tmp_path):
    import_rows(ledger, tmp_path, [{"content": "use npm", "id": f"repeat{n}x"} for n in range(520)])
    assert len(ledger.remember("use pnpm", supersedes="repeat0x")["alsoSupersedes"]) == 500
    assert active(ledger) == ["use pnpm"]


def test_a_forget_runs_no_more_statements_after_many_others(machine, tmp_path, monkeypatch):
    statements, counts = [], []

    def trace(db):
        db.exec_trace = lambda cursor, sql, params: statements.append(sql) or True

    monkeypatch.setattr(apsw, "connection_hooks", [trace])
    ledger = machine()
    import_rows(ledger, tmp_path, [{"content": f"note {n}", "id": f"note{n}x"} for n in range(41)])
    for number in range(40):
        statements.clear()
        ledger.forget(f"note{number}x")
        counts.append(len(statements))
    assert 0 < min(counts[-4:]) <= min(counts[1:5]) + 5


def test_a_decay_does_not_replay_the_earlier_ones(ledger, monkeypatch):
    clock, applied = Clock(monkeypatch), []
    id = ledger.remember("in use")["id"]
    monkeypatch.setattr(replay, "apply", lambda *step: applied.append(step) or fitness.apply(*step))
    for _ in range(20):
        clock.move(WEEK)
        assert ledger.decay_fitness()["decayed"] == 1
        ledger.reinforce(id)
    assert 0 < len(applied) <= 40


def test_combining_marks_are_normalized_in_bounded_pieces(ledger, monkeypatch):
    """Normalizing a run of marks takes time in the square of its length."""
    real, lengths = unicodedata.normalize, []
    monkeypatch.setattr(
        unicodedata, "normalize", lambda form, text: lengths.append(len(text)) or real(form, text)
    )
    for marks in ("\u0323\u0301", "\u05b1\u05b0"):
        text = "a" + marks * 5000
        id = ledger.remember(f"{text} zebra")["id"]
        assert ledger.recall("zebra")["entries"][0]["id"] == id
        ledger.recall(text[:9000])
        ledger.create_antipattern(content=text)
        ledger.check_antipatterns(text)
        ledger.forget(id)
    assert 0 < max(lengths) <= 1000
