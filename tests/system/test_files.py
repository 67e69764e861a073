"""What reaches the drive on macOS. Its `fcntl` is simulated, so this shows only which calls are made."""

import errno
import os
import sys

import pytest

from ledger.system import files
from tests.needs import ROOT


@pytest.fixture
def macos(monkeypatch):
    """Return a function that writes a file while F_FULLFSYNC fails with this error, and lists the calls."""
    fcntl = pytest.importorskip("fcntl")

    def write(path, error=None):
        calls = []

        def control(descriptor, command):
            calls.append(command)
            if error:
                raise OSError(error, os.strerror(error))

        with monkeypatch.context() as patch:
            patch.setattr(sys, "platform", "darwin")
            patch.setattr(fcntl, "F_FULLFSYNC", "full", raising=False)
            patch.setattr(fcntl, "fcntl", control)
            patch.setattr(os, "fsync", lambda descriptor: calls.append("plain"))
            files.write_atomically(path, b"new")
        return calls

    return write


def test_a_file_and_its_folder_are_flushed_from_the_drives_cache(macos, tmp_path):
    assert macos(tmp_path / "file") == ["full", "full"]


def test_a_file_system_without_the_full_sync_gets_the_plain_one(macos, tmp_path):
    assert macos(tmp_path / "file", errno.ENOTSUP) == ["full", "plain"] * 2


def test_a_failed_sync_fails_the_write(macos, tmp_path):
    (tmp_path / "file").write_bytes(b"old")
    with pytest.raises(OSError, match=os.strerror(errno.EIO)):
        macos(tmp_path / "file", errno.EIO)
    assert (tmp_path / "file").read_bytes() == b"old"


def test_only_one_file_calls_fsync():
    sources = [*(ROOT / "ledger").rglob("*.py"), *(ROOT / "mcp_server").rglob("*.py")]
    assert [path.name for path in sources if "os.fsync" in path.read_text("utf-8")] == ["files.py"]
