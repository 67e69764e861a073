import io
import json
import signal
import sys
from typing import NamedTuple

import pytest

from ledger.cli.app import run


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture(autouse=True)
def without_the_extra(monkeypatch):
    """Or every `setup` would fetch a model."""
    monkeypatch.setattr("ledger.cli.setup._has_extra", lambda: False)


@pytest.fixture
def memseal(capsys, monkeypatch):
    """Run the command in this process. `typed` is what a person enters, and `piped` what a program sends."""
    handler = signal.getsignal(signal.SIGTERM)

    def call(*args, status=0, typed=None, piped=b""):
        stdin = io.TextIOWrapper(io.BytesIO(piped)) if typed is None else Terminal(typed)
        monkeypatch.setattr(sys, "stdin", stdin)
        result = Result(run(list(map(str, args))), *capsys.readouterr())
        assert result.status == status and "internal error" not in result.err, result
        return result

    def code(*args, status=2, **inputs):
        """Return the code with which a command fails."""
        return call("--json", *args, status=status, **inputs).json["code"]

    call.code = code
    yield call
    signal.signal(signal.SIGTERM, handler)
