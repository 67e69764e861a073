"""A slice of the long runs in tests/soak."""

import subprocess
import sys
from contextlib import ExitStack

import pytest

from ledger.sync.pull import Intake
from tests.needs import ROOT
from tests.soak.teams import Run, run


@pytest.mark.parametrize("seed", [2, 3], ids=["a team", "one person"])
def test_five_machines_converge_through_a_folder(tmp_path, place, seed):
    done = run(tmp_path / "machines", place, seed, steps=20)
    assert all(done[what] for what in ("join", "restore", "memories"))


def test_the_run_notices_a_key_that_is_retired_before_its_log_is_taken_in(tmp_path, place, monkeypatch):
    monkeypatch.setattr("ledger.sync.own_keys.take_in", lambda round, origin: Intake("level", []))
    monkeypatch.setattr("ledger.sync.branches.list_late_files", lambda round: {})
    with ExitStack() as stack:
        game = Run(tmp_path / "machines", str(place), 1, stack)
        game.found((admin := game.inside[0]).ledger)
        game.back_up(admin)
        game.remember(admin)
        game.sync(admin)
        game.put_back(admin, admin.backups[0][0], ["data", "keys"])
        place.rename(tmp_path / "away")
        admin.ledger.recover(team=game.team)
        (tmp_path / "away").rename(place)
        with pytest.raises(AssertionError, match="Lost"):
            game.check()


@pytest.mark.skipif(sys.platform == "win32", reason="it forks, and sends SIGKILL")
def test_a_kill_at_any_step_resumes():
    command = [sys.executable, "-m", "tests.soak.team_kills", "1000"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0 and done.stdout.startswith("7 kills"), done.stdout + done.stderr
