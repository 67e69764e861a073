"""A damaged index changes no answer: the call that meets the damage rebuilds it."""

import io
import random
import subprocess
import sys
from contextlib import closing

import apsw
import pytest

from ledger import MemsealError
from ledger.api import Ledger
from ledger.api.mending import CHECKED_FIRST
from ledger.search import vectors
from ledger.store.index import checksums
from ledger.store.index.retry import retry
from tests.insides import store_of
from tests.store.index import damage
from tests.store.index.tables import assert_equals_rebuilt


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    return damage.Specimen(tmp_path_factory.mktemp("specimen"))


@pytest.fixture
def specimen(made):
    made.reset()
    return made


def spoil(specimen, *tables):
    """Flip a bit in the first page of each table or SQL index."""
    file = specimen.folder / "index.db"
    with closing(apsw.Connection(str(file))) as db:
        pages = dict(iter(db.execute("SELECT name, rootpage FROM sqlite_schema")))
    content = bytearray(file.read_bytes())
    for table in tables:
        content[pages[table] * checksums.PAGE_SIZE - 1] ^= 1
    file.write_bytes(content)


def test_random_damage_changes_no_answer(specimen):
    outcomes = [specimen.try_damage(random.Random(trial)) for trial in range(6)]
    assert outcomes.count("rebuilt") > 1


@pytest.mark.parametrize("question", damage.QUESTIONS)
def test_a_read_that_meets_damage_answers(specimen, question):
    spoil(specimen, "all_memories")
    with specimen.open() as ledger:
        assert damage.QUESTIONS[question](ledger) == specimen.truth[question]
        assert store_of(ledger).index.check()


def test_damage_to_the_patterns_does_not_silence_a_rule(specimen):
    file = specimen.folder / "index.db"
    file.write_bytes(file.read_bytes().replace(b"git push", b"git qush"))
    with specimen.open() as ledger:
        assert damage.QUESTIONS["a rule's stop"](ledger) == specimen.truth["a rule's stop"]


def test_a_wal_that_lost_commits_is_noticed(specimen):
    specimen.reset("killed")
    wal = specimen.folder / "index.db-wal"
    wal.write_bytes(wal.read_bytes()[: wal.stat().st_size // 2])
    with specimen.open() as ledger:
        assert not store_of(ledger).index.check()
        assert damage.QUESTIONS["list"](ledger) == specimen.truth["list"]


def test_a_wal_that_is_cut_while_in_use_changes_no_answer(specimen):
    specimen.reset("killed")
    with specimen.open() as holder, specimen.open() as ledger:
        holder.status()
        (specimen.folder / "index.db-wal").write_bytes(b"")
        for each in (ledger, holder):
            assert damage.QUESTIONS["list"](each) == specimen.truth["list"]


def test_sql_answers_and_runs_once(specimen):
    with specimen.open() as ledger:
        ledger.execute("CREATE TABLE counts (n)")
        (expected,) = ledger.query("SELECT sum(fitness) AS n FROM memories")["rows"]
    spoil(specimen, "all_memories")
    with specimen.open() as ledger:
        ledger.execute("INSERT INTO counts VALUES (0); INSERT INTO counts SELECT sum(fitness) FROM memories")
        assert ledger.query("SELECT n FROM counts")["rows"] == [{"n": 0}, expected]


WRITES = {
    "remember": lambda ledger, ids: ledger.remember("Depot 7 ships", iter(["new"]), similar=True),
    "replace": lambda ledger, ids: ledger.remember("Depot 7 ships", iter(["new"]), supersedes=ids[7]),
    "reinforce": lambda ledger, ids: ledger.reinforce(ids[7]),
    "forget": lambda ledger, ids: ledger.forget(ids[7]),
    "retag": lambda ledger, ids: ledger.retag(ids[7:9], add=["new"]),
    "export": lambda ledger, ids: ledger.export(io.BytesIO()),
}


@pytest.mark.parametrize("write", WRITES)
def test_a_write_that_meets_damage_happens_once(specimen, write, tmp_path):
    def describe_outcome():
        with specimen.open() as ledger:
            reply = WRITES[write](ledger, specimen.ids)
            return sorted(reply), ledger.status()["records"], ledger.timeline(tag="new")["count"]

    expected = describe_outcome()
    for table in ("all_memories", "memories_by_text", "all_events", "postings"):
        specimen.reset()
        spoil(specimen, table)
        assert describe_outcome() == expected, table
    with specimen.open() as ledger:
        store_of(ledger).index.check()
        assert_equals_rebuilt(ledger, tmp_path / "rebuilt")


def test_a_call_that_has_committed_is_not_run_again(ledger):
    def write_then_fail():
        ledger.remember("once")
        raise checksums.report_damage(store_of(ledger).index.file.path)

    with pytest.raises(MemsealError) as raised:
        retry(write_then_fail)
    assert raised.value.code == "store_damaged" and ledger.status()["records"] == 1


def test_each_method_that_is_checked_first_exists():
    assert set(dir(Ledger)) >= CHECKED_FIRST


def test_audit_finds_and_mends_damage_that_no_read_meets(specimen):
    spoil(specimen, "sweeps")
    with specimen.open() as ledger:
        first, second = ledger.audit(), ledger.audit()
    assert first["valid"] and "warning" in first and "warning" not in second


def test_a_damaged_index_is_mended_in_place_under_another_process(specimen):
    """Windows would not let it be deleted."""
    spoil(specimen, "all_memories")
    inode = (specimen.folder / "index.db").stat().st_ino
    with specimen.open() as holder, specimen.open() as ledger:
        holder.key()
        for each in (ledger, holder):
            assert damage.QUESTIONS["list"](each) == specimen.truth["list"]
    assert (specimen.folder / "index.db").stat().st_ino == inode


def add_vectors(specimen):
    with specimen.open() as ledger:
        store = store_of(ledger)
        store.log.keys.change(
            lambda state: state.with_settings(semantic=dict.fromkeys(vectors.Setting._fields, "x"))
        )
        with store.index.edit() as db:
            positions = [pos for (pos,) in db.execute("SELECT pos FROM memories")]
            vectors.save(db, [(pos, None, b"vector%04d" % pos * 40) for pos in positions])
    return read_vectors(specimen)


def read_vectors(specimen):
    with specimen.open() as ledger:
        store_of(ledger).index.check()
        with store_of(ledger).index.read() as snapshot:
            return dict(iter(snapshot.index.execute("SELECT pos, vector FROM vectors")))


def test_a_rebuild_keeps_the_vectors_of_intact_pages_only(specimen):
    before, file = add_vectors(specimen), specimen.folder / "index.db"
    file.write_bytes(file.read_bytes().replace(b"vector0030", b"vectos0030"))
    after = read_vectors(specimen)
    assert 30 not in after and after.items() < before.items() and len(after) >= len(before) - 10


def test_an_index_of_release_2_is_rebuilt_with_its_vectors(specimen):
    before = add_vectors(specimen)
    for name in ("seal", "index.db-sums"):
        (specimen.folder / name).unlink()
    with closing(apsw.Connection(str(specimen.folder / "index.db"))) as db:
        db.execute("DELETE FROM tags")
    assert read_vectors(specimen) == before
    with specimen.open() as ledger:
        assert ledger.timeline(tag="t1")["count"]


def test_other_databases_of_the_process_are_left_alone(ledger, tmp_path):
    ledger.remember("A fact")
    with closing(apsw.Connection(str(tmp_path / "own.db"))) as db:
        assert "memseal" not in db.open_vfs
    assert not list(ledger.data_dir.rglob(f"*{checksums.SUMS}"))


def test_a_program_that_never_closes_its_ledger_ends_cleanly(specimen):
    ledger = specimen.open()
    program = "import sys, ledger; kept = ledger.Ledger(*sys.argv[1:]); kept.remember('A fact')"
    done = subprocess.run(
        [sys.executable, "-c", program, ledger.data_dir, ledger.key_dir], capture_output=True
    )
    with ledger:
        assert (done.returncode, done.stderr) == (0, b"") and store_of(ledger).index.check()
