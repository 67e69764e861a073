"""A short seeded slice of each long run."""

import subprocess
import sys

import pytest

from tests.needs import ROOT
from tests.soak import damage, kills, load


@pytest.mark.skipif(sys.platform == "win32", reason="it forks, and sends SIGKILL")
def test_kills():
    kills.run(3, seed=1, kinds=["first start", "forget", "import in slices"])


def test_damage_to_the_log():
    damage.damage_logs(6, seed=1)


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_load():
    load.run(1, imported=1100, processes=2)


@pytest.mark.skipif(sys.platform != "linux", reason="it forks, and limits memory")
def test_mutants_take_effect():
    arguments = ["ledger/proof/spreadsheet.py", "--tests", "tests/proof/format/test_spreadsheet.py"]
    command = [sys.executable, "-m", "tests.soak.mutate", *arguments]
    output = subprocess.run(command, cwd=ROOT, check=True, capture_output=True, text=True).stdout
    assert "mutants:" in output and "mutants: 0 killed" not in output
