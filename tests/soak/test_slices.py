"""A short seeded slice of each long run."""

import sys

import pytest

from tests.soak import damage, kills, load


@pytest.mark.skipif(sys.platform == "win32", reason="it forks, and sends SIGKILL")
def test_kills():
    kills.run(3, seed=1, kinds=["first start", "forget", "import in slices"])


def test_damage_to_the_log():
    damage.damage_logs(6, seed=1)


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_load():
    load.run(1, imported=1100, processes=2)
