import io
import shutil
import signal
import sys
from contextlib import redirect_stderr, redirect_stdout

import pytest

from ledger.cli import app
from ledger.system.paths import find_paths
from tests.advice.machines import Machine, arrange
from tests.cli.conftest import Terminal
from tests.web.conftest import compile_templates_once as compile_templates_once
from tests.web.forms import visit as visit


@pytest.fixture
def terminal(monkeypatch):
    """Runs a command's words in this process, for a person who says yes. Returns its status and all it prints."""
    handler = signal.getsignal(signal.SIGTERM)
    monkeypatch.setattr("ledger.cli.setup._has_extra", lambda: False)

    def call(words, typed="y\n"):
        monkeypatch.setattr(sys, "stdin", Terminal(typed))
        with io.TextIOWrapper(io.BytesIO(), "utf-8") as out, redirect_stdout(out), redirect_stderr(out):
            status = app.run(list(map(str, words)))
            out.seek(0)
            return status, out.read()

    yield call
    signal.signal(signal.SIGTERM, handler)
    assert not find_paths().folder.exists(), "A command has acted on the default store."


@pytest.fixture
def me(kind, tmp_path_factory, terminal):
    """The machine that gets the advice. Each kind is built once and copied, to the same path, which stores hold."""
    root = tmp_path_factory.getbasetemp() / 'Ana\'s "machines"'
    saved = root.with_name(f"advice for {kind}")
    shutil.rmtree(root, ignore_errors=True)
    machine = Machine(root / "mine", kind, terminal)
    if saved.exists():
        shutil.copytree(saved, root)
    else:
        arrange(machine)
        shutil.copytree(root, saved)
    return machine
