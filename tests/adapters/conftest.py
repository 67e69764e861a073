import os
import subprocess
import sys

import pytest

from tests.agents.real.mock_model import MockModel
from tests.needs import ROOT


class ThreadModel(MockModel):
    def play(self, request):
        """The SDK's runner sends its tools only with a thread's first request."""
        return super().play({"tools": True} | request)


@pytest.fixture
def model():
    server = ThreadModel()
    yield server
    server.close()


@pytest.fixture
def run_alone(private_home):
    """Runs a program in an empty environment, with a scratch home and with tracing off. Returns what it prints."""

    def run(source, *arguments):
        env = {name: os.environ[name] for name in ("SYSTEMROOT",) if name in os.environ}
        env |= dict.fromkeys(("HOME", "USERPROFILE", "APPDATA", "LOCALAPPDATA"), str(private_home))
        env |= {"PYTHONPATH": str(ROOT), "LANGSMITH_TRACING": "false", "OTEL_SDK_DISABLED": "true"}
        source = f"import gc; gc.disable()\n{source}"  # it would walk the frameworks' classes again and again
        command = [sys.executable, "-c", source, *map(str, arguments)]
        result = subprocess.run(
            command, env=env, cwd=private_home, capture_output=True, text=True, timeout=120
        )
        assert result.returncode == 0, result.stderr
        return result.stdout

    return run


@pytest.fixture(autouse=True)
def untraced(monkeypatch):
    for name in [
        name for name in os.environ if name.startswith(("LANGSMITH", "LANGCHAIN", "ANTHROPIC", "OTEL"))
    ]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
