"""A slice of the long runs in tests/soak."""

import subprocess
import sys

import pytest

from tests.needs import ROOT
from tests.soak.teams import run


def test_five_members_converge_through_a_folder(tmp_path, place):
    done = run(tmp_path / "machines", place, seed=2, steps=40)
    assert all(done[what] for what in ("join", "remove", "memories"))


@pytest.mark.skipif(sys.platform == "win32", reason="it forks, and sends SIGKILL")
def test_a_kill_at_any_step_resumes():
    command = [sys.executable, "-m", "tests.soak.team_kills", "1000"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0 and done.stdout.startswith("7 kills"), done.stdout + done.stderr
