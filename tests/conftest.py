import gc
import os
import sys
import tempfile
from pathlib import Path

import pytest

SETTINGS = ("MEMSEAL_", "VMCP_", "DUCKPOND_", "AWS_", "XDG_", "CLAUDE_", "CODEX_", "GEMINI_", "OPENCODE_")

# Or each of the hundreds of processes that tests start would compile memseal again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin

# Every write is synced, so the tests are quicker with their files in memory.
if sys.platform == "linux" and os.access("/dev/shm", os.W_OK):
    memory = os.statvfs("/dev/shm")
    if memory.f_bavail * memory.f_frsize > 4 << 30 and not memory.f_flag & os.ST_NOEXEC:
        os.environ.setdefault("PYTEST_DEBUG_TEMPROOT", "/dev/shm")


def pytest_collection_finish():
    """Spare the collector from walking the collected tests again and again."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(scope="session")
def _all_homes(tmp_path_factory):
    """One folder for all, since `mktemp` lists its siblings on every call."""
    return tmp_path_factory.mktemp("homes")


@pytest.fixture(autouse=True)
def private_home(_all_homes, monkeypatch):
    """No test, and no process that one starts, sees the real user's stores or settings."""
    home = Path(tempfile.mkdtemp(dir=_all_homes))
    monkeypatch.setenv("HF_HOME", os.environ.get("HF_HOME", os.path.expanduser("~/.cache/huggingface")))
    for name in [name for name in os.environ if name.startswith(SETTINGS)]:
        monkeypatch.delenv(name)
    for name in ("HOME", "USERPROFILE", "APPDATA", "LOCALAPPDATA"):
        monkeypatch.setenv(name, str(home))
    monkeypatch.chdir(home)
    return home


@pytest.fixture
def machine(tmp_path):
    """Opens the store of a named machine, which has a data directory and a key directory of its own."""
    from ledger import Ledger

    opened = []

    def open_store(name="laptop", **options):
        opened.append(Ledger(tmp_path / name / "data", tmp_path / name / "keys", **options))
        return opened[-1]

    yield open_store
    for ledger in opened:
        ledger.close()


@pytest.fixture
def ledger(machine):
    return machine()


@pytest.fixture
def at(monkeypatch):
    """Opens the default store from a folder or a `Repository`, as a process that is started there would."""
    from ledger import Ledger

    monkeypatch.setattr("ledger.memory.checkouts.PATIENCE", 60)
    opened = []

    def open_store(where, **options):
        monkeypatch.chdir(where)
        opened.append(Ledger(**options))
        _ = opened[-1].project  # it is looked up on first use
        return opened[-1]

    yield open_store
    for ledger in opened:
        ledger.close()
