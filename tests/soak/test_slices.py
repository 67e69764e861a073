"""A short seeded slice of each long run."""

import subprocess
import sys

import pytest

from tests.needs import ROOT

POSIX = pytest.mark.skipif(sys.platform == "win32", reason="it forks, and sends SIGKILL")
LINUX = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")


@pytest.mark.parametrize(
    "run",
    [pytest.param("kills 9", marks=POSIX), "damage 20", pytest.param("load 10 2000", marks=LINUX)],
)
def test_slice(run):
    name, *arguments = run.split()
    command = [sys.executable, "-m", f"tests.soak.{name}", *arguments]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
