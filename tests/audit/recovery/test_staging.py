"""A large import goes in slices, and still becomes visible whole or not at all."""

import itertools
import json
import multiprocessing
import os
import shutil
import signal
import sys
from collections import Counter
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from ledger import Ledger
from ledger.api import ledger_for
from ledger.api.upkeep import open_spaces
from ledger.store.index import staging
from ledger.store.log import LogStore
from ledger.sync.replication import plan
from ledger.system.paths import find_paths
from tests.insides import store_of
from tests.needs import SOAK, stride
from tests.store.edits import files_holding, texts
from tests.store.index.replies import ask_everything, attempt, changed_in_silence
from tests.store.index.tables import assert_equals_rebuilt
from tests.sync.sharing import exported, key_of, one_person

COUNT = 10
OURS = "Invoices go to account 1111"
THEIRS = [f"Imported invoices of the account_{number}x" for number in range(COUNT)]
KINDS = ["file", "bundle", "selection"]

POSIX = pytest.mark.skipif(sys.platform == "win32", reason="it forks, and sends SIGKILL")


@pytest.fixture(autouse=True)
def small_slices(monkeypatch):
    for module in (staging, plan):
        monkeypatch.setattr(module, "SLICE", 4)


def prepare(machine, tmp_path, kind):
    """Return a store with one memory, that memory's id, and a file with memories and events to import."""
    ledger, peer = one_person(machine(project=""), machine("peer", project=""))
    ours, file = ledger.remember(OURS, ["billing"])["id"], tmp_path / "in.json"
    if kind == "file":
        rows = ({"content": text, "tags": ["billing"], "archived": n < 2} for n, text in enumerate(THEIRS))
        file.write_text("\n".join(map(json.dumps, rows)))
    else:
        peer.import_file(exported(ledger, file))
        ids = [peer.remember(text, ["billing"], type="preference")["id"] for text in THEIRS]
        for older, newer in itertools.pairwise([ours, *ids[:5]]):
            peer.relate(newer, older, "supersedes")
        exported(peer, file, ids=ids if kind == "selection" else None)
    peer.close()
    return ledger, ours, file


@contextmanager
def between_slices(ledger, action):
    """Call `action` each time that the ledger has released the store's lock."""
    store, depth = store_of(ledger), 0

    @contextmanager
    def locked():
        nonlocal depth
        depth += 1
        with LogStore.locked(store.log) as keys:
            yield keys
        if not (depth := depth - 1):
            action()

    store.log.locked = locked
    yield
    del store.log.locked


@pytest.mark.parametrize("kind", KINDS)
def test_no_read_sees_a_part(machine, tmp_path, kind):
    ledger, ours, file = prepare(machine, tmp_path, kind)
    reader = machine(project="")

    def ask():
        replies = ask_everything(reader, [ours])
        return replies | {
            "counts": reader.health_check()["counts"] | {"logs": 0, "all": reader.status()["memories"]}
        }

    seen = [ask()]
    with between_slices(ledger, lambda: seen.append(ask())):
        assert ledger.import_file(file)["added"] == COUNT
    after = ask()
    assert after["timeline"]["count"] == COUNT + 1 and len(seen) > 5
    for replies in seen:
        for name in changed_in_silence(replies, seen[0]):
            assert name.startswith("export") or not changed_in_silence(replies, after), name
            assert "Imported" not in str(replies[name]) or all(
                text in str(replies[name]) for text in THEIRS
            ), name


def test_no_part_is_reached_by_its_position(machine, tmp_path):
    ledger, _, file = prepare(machine, tmp_path, "file")
    reader, seen = machine(), []

    def look():
        if texts(reader) == [OURS]:
            chain, first = reader.chain(), attempt(lambda: reader.get_memory("#1"))
            seen.append(("Imported" in str(chain) and "warning" not in chain, "content" in first))

    with between_slices(ledger, look):
        ledger.import_file(file)
    assert set(seen) == {(False, False)}


@pytest.mark.parametrize("kind", KINDS)
def test_other_writes_go_on_between_slices(machine, tmp_path, kind):
    ledger, ours, file = prepare(machine, tmp_path, kind)
    other, kept = machine(), []

    def write():
        kept.append(text := f"meanwhile {len(kept)}")
        other.forget(other.remember(f"xqzzyvk {len(kept)}")["id"])
        other.relate(other.remember(text)["id"], ours, "supports")
        assert text in texts(other) and "warning" not in other.status()
        if len(kept) == 5:
            store_of(other).index.rebuild()

    with between_slices(ledger, write):
        ledger.import_file(file)
    assert len(kept) > 5 and texts(other) == sorted([OURS, *THEIRS, *kept])
    assert len(ledger.get_memory(ours)["relations"]) == len(kept) + (kind == "bundle")
    assert ledger.audit()["valid"] and "warning" not in ledger.audit()
    assert_equals_rebuilt(ledger, tmp_path / "rebuilt")
    assert not files_holding(ledger, "xqzzyvk")


def import_until_killed(folder, file, step):
    """Import in a process that is killed at its `step`th durable change. Return whether it got that far."""

    def run():
        steps = itertools.count()

        def fatal(real):
            def call(*args, **named):
                if next(steps) == step:
                    os.kill(os.getpid(), signal.SIGKILL)
                return real(*args, **named)

            return call

        # Before a commit, after it, before a change to the key directory, and before the journal goes.
        LogStore._commit, LogStore._trim_wal = fatal(LogStore._commit), fatal(LogStore._trim_wal)
        os.replace, Path.unlink = fatal(os.replace), fatal(Path.unlink)
        Ledger(folder / "data", folder / "keys").import_file(file)

    process = multiprocessing.get_context("fork").Process(target=run)
    process.start()
    process.join()
    assert process.exitcode in (0, -signal.SIGKILL)
    return bool(process.exitcode)


def kill_at_each_step(ledger, file, every=1):
    """Yield after each kill, starting from the same store each time."""
    folder = ledger.data_dir.parent
    ledger.close()
    original = shutil.copytree(folder, folder.with_name("original"))
    for step in itertools.count(0, every):
        shutil.rmtree(folder)
        shutil.copytree(original, folder)
        if not import_until_killed(folder, file, step):
            return
        yield step


def outcome(ledger):
    entries = ledger.timeline(limit=-1, include_content=True)["entries"]
    events = ledger.status()["records"] - len(entries)
    return events, *sorted(
        (entry["content"], entry.get("fitness"), "supersededBy" in entry) for entry in entries
    )


@POSIX
@pytest.mark.parametrize("kind", KINDS if SOAK else KINDS[:2])
def test_a_kill_at_each_step_leaves_all_or_nothing(machine, tmp_path, kind):
    ledger, _, file = prepare(machine, tmp_path, kind)
    nothing, found, repeated = outcome(ledger), Counter(), set()
    for step in kill_at_each_step(ledger, file, stride(3)):
        with machine() as reopened:
            found[outcome(reopened)] += 1
            report = reopened.audit()
            assert report["valid"] and "warning" not in report, step
            assert not list(ledger.key_dir.rglob("import.journal")), step
            reopened.import_file(file)
            repeated.add(outcome(reopened))
            assert_equals_rebuilt(reopened, tmp_path / f"rebuilt {step}")
    whole = outcome(machine())
    assert len(whole) == len(nothing) + COUNT
    assert found.keys() == {nothing, whole} and repeated == {whole} and found.total() > 10 // stride(3)


@POSIX
@pytest.mark.parametrize("count", [2, 5])
def test_forget_leaves_no_text_in_the_journal_of_a_killed_import(machine, ledger, tmp_path, count):
    ledger.remember(OURS)
    (file := tmp_path / "in.json").write_text(json.dumps([{"content": text} for text in THEIRS[:count]]))
    visible = 0
    for step in kill_at_each_step(ledger, file):
        with machine(agent=True) as server:
            for entry in server.timeline()["entries"]:
                if entry["content"] == THEIRS[0]:
                    server.forget(entry["id"])
                    visible += 1
                    assert not files_holding(server, THEIRS[0]), step
    assert visible


@POSIX
def test_recover_after_a_kill_adds_no_memory_twice(machine, tmp_path):
    ledger, _, file = prepare(machine, tmp_path, "file")
    ledger_paths = find_paths(ledger.data_dir, ledger.key_dir)
    for step in itertools.islice(kill_at_each_step(ledger, file), 6):
        with closing(open_spaces(ledger_paths, agent=True)) as spaces:  # which leaves the import unfinished
            server = ledger_for(spaces)
            key = key_of(server)
            server.recover()
            assert key_of(server) != key
        with machine() as reopened:
            assert texts(reopened) in ([OURS], sorted([OURS, *THEIRS])), step
