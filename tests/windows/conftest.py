"""These tests use the installed programs as a Windows user does. Elsewhere, `run.sh` runs them under Wine."""

import sys

import pytest

from tests.windows.account import Account

collect_ignore_glob = [] if sys.platform == "win32" else ["test_*.py"]


@pytest.fixture
def me(tmp_path):
    return Account(tmp_path / "Zoë O'Neil")
