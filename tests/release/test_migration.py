"""The migration from version 1 to 2, on stores that the real release 1 wrote."""

import json
import multiprocessing
import os
import shutil
import subprocess
import sys
from contextlib import closing

import apsw
import pytest

from ledger import Ledger
from ledger.api.upkeep import open_spaces
from ledger.audit.migrations import STEPS
from ledger.search.vectors import Setting
from ledger.store.database import V1_TABLES
from ledger.system.paths import find_paths
from tests.insides import store_of
from tests.mcp_server.client import PATIENCE, environment
from tests.needs import ROOT
from tests.release.earlier import OldLedger, extract
from tests.release.state import state_of
from tests.store.edits import files_holding, sql
from tests.sync.sharing import holding

KILLED = 137
SECRET = "xylophone4711"
VECTORS = {pos: bytes([pos + 1] * 8) for pos in range(5)}

SAVE_VECTORS = f"""
from ledger.memory.search import vectors
setting = vectors.Setting("a model", "no such folder", "its digest", "its secret")
with ledger._store.locked() as keys:
    keys.save(keys.state().with_setting(vectors.SETTING, setting._asdict()))
vectors.save(ledger._store, setting, {VECTORS!r})
"""
DIE_BEFORE_THE_COMMIT = """
from ledger.store.writer import Writer
Writer.seal = lambda writer, seal=Writer.seal: (seal(writer), os._exit(1))
"""


def answers(ledger):
    found = [entry["content"] for entry in ledger.recall("invoices")["entries"]]
    return state_of(ledger), found, ledger.key()


def copy_of(root, target):
    """Copy both directories. Without its paths, the key directory takes the copy for the store, moved."""
    return shutil.copytree(root, target, ignore=shutil.ignore_patterns("paths"))


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    """A store with vectors, whose process died in a `forget`, and what release 1 answers when it opens that."""
    root, release1 = tmp_path_factory.mktemp("written"), extract(tmp_path_factory.mktemp("release1"))
    with OldLedger(release1, root / "died") as old:
        first = old.remember("Invoices go to account 1111")["id"]
        second, third, fourth, secret = (
            old.remember(text)["id"]
            for text in (
                "Invoices go to account 2222",
                "Invoices are numbered per country",
                "The lift is out of order",
                f"The password for invoices is {SECRET}",
            )
        )
        old.relate(second, first, "supersedes")
        old.relate(third, second, "supports")
        old.deprecate(fourth)
        old.run(SAVE_VECTORS + DIE_BEFORE_THE_COMMIT)
        with pytest.raises(EOFError):
            old.forget(secret)
    assert holding(SECRET, root / "died")
    with OldLedger(release1, copy_of(root / "died", root / "reopened")) as old:
        return root / "died", answers(old)


@pytest.fixture
def root(written, tmp_path):
    """The folder of the machine `laptop`, not yet migrated."""
    return copy_of(written[0], tmp_path / "laptop")


@pytest.fixture
def expected(written):
    return written[1]


def vectors_of(ledger):
    with store_of(ledger).index.read() as snapshot:
        return dict(snapshot.index.execute("SELECT pos, vector FROM vectors"))


def assert_migrated(ledger):
    report = ledger.audit()
    assert report["valid"] and "warning" not in report
    state = next(ledger.key_dir.rglob("state.json"))
    assert json.loads(state.read_bytes())["version"] == 3
    assert sql(ledger, "PRAGMA user_version") == [(2,)] and not list(ledger.key_dir.rglob("*.chore"))
    assert not [
        name for (name,) in sql(ledger, "SELECT name FROM sqlite_schema") if name.startswith(V1_TABLES)
    ]


def die_in_migration(root, step, function=None):
    """Die with no chance to clean up: as the step begins, or when the function first returns after that."""

    def watch(frame, event, argument):
        if event == "return" and frame.f_code.co_qualname == function:
            os._exit(KILLED)

    def progress(what, done, total):
        if what.startswith("Upgrading: "):
            sys.setprofile(None)
        if what == f"Upgrading: {step}":
            if function is None:
                os._exit(KILLED)
            sys.setprofile(watch)

    open_spaces(find_paths(root / "data", root / "keys"), progress=progress).personal  # noqa: B018 - this migrates


INSIDE = {
    "stopping older servers": ["State.encode"],
    "building the index": ["Follower.follow_logs", "IndexFile.delete"],
    "finishing erasures": ["LogWriter.seal", "LogStore._commit", "drop_derived_tables"],
    "freeing the old index's space": ["StoreKeys.set_pending", "drop_derived_tables", "truncate_wal"],
}


@pytest.mark.skipif(sys.platform == "win32", reason="it forks")
@pytest.mark.parametrize(
    "point",
    [(step.name, *inside) for step in STEPS for inside in ((), *zip(INSIDE[step.name]))],
    ids=", ".join,
)
def test_a_kill_at_any_step_resumes(written, expected, machine, tmp_path, point):
    # An erasure frees the old space itself, so the last step is due only where release 1 has finished that.
    source = written[0].with_name("reopened") if point[0] == STEPS[-1].name else written[0]
    root = copy_of(source, tmp_path / "laptop")
    process = multiprocessing.get_context("fork").Process(target=die_in_migration, args=(root, *point))
    process.start()
    process.join()
    assert process.exitcode == KILLED

    ledger = machine("laptop")
    assert answers(ledger) == expected
    assert_migrated(ledger)
    assert ledger.audit()["erased"] == 1
    ledger.close()
    assert files_holding(ledger, SECRET) == []


def test_several_processes_may_open_it_at_once(root, expected, machine):
    program = "from ledger import Ledger; assert 'warning' not in Ledger().timeline()"
    started = [
        subprocess.Popen([sys.executable, "-c", program], env=environment(root), cwd=ROOT) for _ in range(3)
    ]
    assert [process.wait(PATIENCE) for process in started] == [0, 0, 0]
    ledger = machine("laptop")
    assert answers(ledger) == expected
    assert_migrated(ledger)


def edit(root, statement):
    with closing(apsw.Connection(str(root / "data" / "default" / "ledger.db"))) as db:
        db.execute(statement)


def test_an_edit_to_the_old_index_is_not_carried_over(root, expected, machine):
    edit(root, "UPDATE memories SET superseded_by = NULL, fitness = 1; DELETE FROM events")
    assert answers(machine("laptop")) == expected


def test_the_model_is_kept_so_that_the_vectors_are_made_again(root, machine):
    ledger = machine("laptop")
    assert ledger.status()["semantic"] == "a model" and not vectors_of(ledger)
    state = store_of(ledger).log.keys.state()
    assert "secret" in state.settings["semantic"]
    assert Setting.of(state) == Setting("a model", "no such folder", "its digest")
    assert_migrated(ledger)


def test_progress_is_reported_once(written, tmp_path):
    root, first, second = copy_of(written[0].with_name("reopened"), tmp_path / "laptop"), [], []
    for reports in (first, second):
        paths = find_paths(root / "data", root / "keys")
        with closing(open_spaces(paths, progress=lambda *report, to=reports: to.append(report))) as spaces:
            assert spaces.personal.log.exists()
    assert [what for what, _, total in first if not total] == [f"Upgrading: {step.name}" for step in STEPS]
    assert {what for what, done, total in first if done == total > 0} == {"Indexing"}
    assert second == []


def contents(root):
    """Return every file but the locks, which name their last holder."""
    return {path: path.read_bytes() for path in root.rglob("*") if path.is_file() and "lock" not in path.name}


@pytest.fixture
def in_use(written, tmp_path):
    """The store as release 1 left it on a clean exit, and bound to its path."""
    root = copy_of(written[0].with_name("reopened"), tmp_path / "laptop")
    with closing(open_spaces(find_paths(root / "data", root / "keys"))) as spaces:
        assert spaces.exists()  # this binds it, and starts no upgrade
    return root


def test_a_read_only_open_changes_nothing(in_use, expected, machine):
    before = contents(in_use)
    with machine("laptop", read_only=True) as ledger:
        assert answers(ledger) == expected and ledger.audit()["valid"]
        assert ledger.query("SELECT count(*) AS n FROM memories")["rows"] == [{"n": 4}]
    assert contents(in_use) == before


@pytest.mark.parametrize("is_migrated", [False, True])
def test_a_backup_opened_at_another_path_changes_nothing(in_use, expected, machine, is_migrated):
    backup = shutil.copytree(in_use / "data", in_use / "backup")
    if is_migrated:
        with machine("laptop") as live:
            assert_migrated(live)
    before = contents(in_use)
    with Ledger(backup, in_use / "keys") as ledger:
        assert answers(ledger) == expected and ledger.audit()["valid"]
    assert contents(in_use) == before


def test_a_version_1_backup_that_is_restored_is_migrated_again(in_use, expected, machine):
    backup = shutil.copytree(in_use / "data", in_use / "backup")
    with machine("laptop") as live:
        assert_migrated(live)
    shutil.rmtree(in_use / "data")
    backup.rename(in_use / "data")
    ledger = machine("laptop")
    assert answers(ledger) == expected
    assert_migrated(ledger)
