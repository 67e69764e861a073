"""Fail each write and sync in turn, and cut the power after each, through a VFS between SQLite and the disk.

The power is cut twice at each step: once with no unsynced write kept, and once with a random half. Each fault must
give a clear error or do no harm, and leave an intact store. `make test` takes a sample of the steps.
"""

import errno
import itertools
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import apsw
import pytest

from ledger import Ledger, StorageError
from ledger.store.index import staging
from tests.needs import program, stride
from tests.store.edits import files_holding, texts
from tests.store.index.tables import assert_equals_rebuilt


class Disk(apsw.VFS):
    """Calls `before_each` ahead of every write, truncation and sync of the log's and the index's files."""

    def __init__(self):
        self.before_each = lambda: None
        self.synced, self.unsynced, self.current = {}, {}, None
        super().__init__("faulty", "", makedefault=True)

    def xOpen(self, name, flags):
        return File(self, name, flags)

    def xDelete(self, name, sync):
        self.synced.pop(Path(name), None)
        self.unsynced.pop(Path(name), None)
        super().xDelete(name, sync)

    def after_power_cut(self, keeps):
        """Return each file as last synced, plus the later writes that `keeps` lets through."""
        return {
            path: apply_changes(self.synced.get(path, b""), [change for change in changes if keeps()])
            for path, changes in self.unsynced.items()
        }


def apply_changes(content, changes):
    content = bytearray(content)
    for offset, data in changes:
        content.extend(bytes(max(0, offset - len(content))))
        content[offset : None if data is None else offset + len(data)] = data or b""
    return bytes(content)


class File(apsw.VFSFile):
    def __init__(self, disk, name, flags):
        name_text = name.filename() if isinstance(name, apsw.URIFilename) else name
        self.disk, self.path = disk, Path(name_text) if name_text else None
        super().__init__(DEFAULT_VFS, name, flags)

    def change(self, offset, data):
        if self.path:
            self.disk.current = self.path
            self.disk.before_each()
            self.disk.unsynced.setdefault(self.path, []).append((offset, data))

    def xWrite(self, data, offset):
        self.change(offset, bytes(data))
        super().xWrite(data, offset)

    def xTruncate(self, size):
        self.change(size, None)
        super().xTruncate(size)

    def xSync(self, flags):
        if self.path:
            self.disk.current = self.path
            self.disk.before_each()
            changes, self.disk.unsynced[self.path] = self.disk.unsynced.get(self.path, []), []
            self.disk.synced[self.path] = apply_changes(self.disk.synced.get(self.path, b""), changes)


DEFAULT_VFS = apsw.vfs_names()[0]


@pytest.fixture
def disk(monkeypatch):
    # SQLite ignores some failures, and apsw reports those as unraisable.
    monkeypatch.setattr(sys, "unraisablehook", lambda _: None)
    disk = Disk()
    yield disk
    apsw.set_default_vfs(DEFAULT_VFS)
    disk.unregister()


@pytest.fixture(autouse=True)
def small_slices(monkeypatch):
    monkeypatch.setattr(staging, "SLICE", 2)


def import_texts(ledger, new):
    file = ledger.data_dir.parent / "in.jsonl"
    file.write_text("".join(json.dumps({"content": text}) + "\n" for text in new))
    ledger.import_file(file)


BEFORE = ["first", "secretword"]
NEW = ["new one", "new two", "new three"]
WORK = {
    "first start": (lambda ledger, _: ledger.remember("new"), ["new"]),
    "remember": (lambda ledger, _: ledger.remember("new"), [*BEFORE, "new"]),
    "import": (lambda ledger, _: import_texts(ledger, NEW[:2]), BEFORE + NEW[:2]),
    "import in slices": (lambda ledger, _: import_texts(ledger, NEW), BEFORE + NEW),
    "forget": (lambda ledger, ids: ledger.forget(ids[1]), ["first"]),
    "repair": (lambda ledger, _: ledger.repair(), BEFORE),
    "recover": (lambda ledger, _: ledger.recover(), BEFORE),
}
COMMIT_STEPS = 8
STRIDE = stride(37)
"""The first steps of a `remember`, which are its commit to the log, are all tried always."""


def prepare(folder, kind):
    ledger = Ledger(folder / "data", folder / "keys")
    before = [] if kind == "first start" else BEFORE
    return ledger, before, [ledger.remember(text)["id"] for text in before]


def assert_intact(folder, allowed):
    with Ledger(folder / "data", folder / "keys") as ledger:
        stored = texts(ledger)
        assert stored in map(sorted, allowed)
        report = ledger.audit()
        assert report["valid"] and "warning" not in report
        ledger.remember("it can be written")
        with tempfile.TemporaryDirectory() as scratch:
            assert_equals_rebuilt(ledger, Path(scratch, "index"))
    assert "secretword" in stored or not files_holding(ledger, "secretword")


def fail_each_step(tmp_path, kind, install, error, every, first=0):
    """Inject a fault at each of the `first` steps in turn and then at `every` one, and return how many."""
    count = 0
    for failing in itertools.chain(range(first), itertools.count(first, every)):
        ledger, before, ids = prepare(tmp_path / str(failing), kind)
        steps, allowed = itertools.count(), [WORK[kind][1]]

        def step(steps=steps, failing=failing):
            if next(steps) == failing:
                raise error()

        install(step)
        try:
            WORK[kind][0](ledger, ids)
        except StorageError as raised:
            assert "disk" in str(raised)
            allowed.append(before)
        install(lambda: None)
        ledger.close()
        assert_intact(tmp_path / str(failing), allowed)
        if next(steps) <= failing:
            break
        count += 1
    return count


@pytest.mark.parametrize(
    ("kind", "error"), [*((kind, apsw.IOError) for kind in WORK), ("remember", apsw.FullError)]
)
def test_each_write_and_sync_fails_in_turn(tmp_path, disk, kind, error):
    hit, first = set(), COMMIT_STEPS if kind == "remember" else 0
    every = stride(17) if kind == "import" else STRIDE

    def fault():
        hit.add(disk.current.stem)
        return error()

    faults = fail_each_step(
        tmp_path, kind, lambda step: setattr(disk, "before_each", step), fault, every, first
    )
    print(f"{kind}: {faults} faults")
    assert faults >= 2 and "index" in hit and ("ledger" in hit or (STRIDE > 1 and not first))


@pytest.mark.parametrize("kind", WORK)
def test_each_write_to_the_key_directory_fails_in_turn(tmp_path, monkeypatch, kind):
    real = {name: getattr(os, name) for name in ("write", "fsync", "replace")}

    def install(step):
        for name, call in real.items():
            monkeypatch.setattr(os, name, lambda *args, call=call: (step(), call(*args))[1])

    every = 1 if kind == "remember" else stride(5)
    faults = fail_each_step(tmp_path, kind, install, lambda: OSError(errno.ENOSPC, "No space left"), every)
    print(f"{kind}: {faults} faults")
    assert faults >= 1


@pytest.mark.parametrize("kind", WORK)
def test_a_power_cut_at_each_step(tmp_path, disk, kind):
    live, chance, steps, cuts = tmp_path / "live", random.Random(kind), itertools.count(), []
    ledger, before, ids = prepare(live, kind)

    def cut(allowed):
        # The key directory is copied as it is now, anchor and all: the worst case for a false alarm.
        for keeps in (lambda: False, lambda: chance.random() < 0.5):
            shutil.copytree(live / "keys", tmp_path / str(len(cuts)))
            cuts.append((disk.after_power_cut(keeps), allowed))

    def before_each():
        step = next(steps)
        if step % STRIDE == 0 or (kind == "remember" and step < COMMIT_STEPS):
            cut([before, WORK[kind][1]])

    disk.before_each = before_each
    WORK[kind][0](ledger, ids)
    cut([WORK[kind][1]])
    disk.before_each = lambda: None
    ledger.close()

    for number, (files, allowed) in enumerate(cuts):
        shutil.rmtree(live)
        shutil.copytree(tmp_path / str(number), live / "keys")
        (live / "data" / "default").mkdir(parents=True)
        for path, content in files.items():
            path.write_bytes(content)
        assert_intact(live, allowed)
    print(f"{kind}: {len(cuts)} cuts")
    assert len(cuts) >= 4


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no permission bits")
@pytest.mark.parametrize("folder", ["data", "keys"])
def test_a_directory_that_cannot_be_written_is_still_read(tmp_path, folder):
    ledger, _, _ = prepare(tmp_path, "remember")
    ledger.close()
    paths = [tmp_path / folder, *(tmp_path / folder).rglob("*")]
    for path in paths:
        path.chmod(path.stat().st_mode & ~0o222)
    # Root obeys permissions only without this capability.
    command = [program("setpriv"), "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    command += [sys.executable, "-c", "from ledger.cli import main; main()"]

    def memseal(*words):
        flags = ["--data-dir", tmp_path / "data", "--key-dir", tmp_path / "keys"]
        return subprocess.run([*command, *words, *flags], capture_output=True, text=True)

    refused = memseal("remember", "more")
    assert refused.returncode == 2 and "permissions" in refused.stderr and "Traceback" not in refused.stderr
    assert "secretword" in memseal("recall", "secretword").stdout
    assert memseal("audit").returncode == memseal("export", "-o", tmp_path / "out.json").returncode == 0
    for path in paths:
        path.chmod(path.stat().st_mode | 0o200)
    assert_intact(tmp_path, [BEFORE])
