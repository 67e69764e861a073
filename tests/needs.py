"""What some tests need from outside the project. Without it they skip, except in CI, where they fail."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
FIXTURES = ROOT / "fixtures"
SOAK = bool(os.environ.get("SOAK"))


def stride(step):
    """Return the step of a long series of cases. `make soak` takes every one."""
    return 1 if SOAK else step


def lacking(reason):
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


def shared(name):
    """Public test data that is kept beside the checkout, not in it."""
    path = ROOT.parent / "shared" / name
    if not path.exists():
        lacking(f"the public test data {name} is not beside this checkout")
    return path


def commit(name, *paths):
    """Return these paths at a commit of this repository, as a tar file."""
    command = [program("git"), "-C", ROOT, "archive", "--format=tar", name, *paths]
    result = subprocess.run(command, capture_output=True)
    if result.returncode:
        lacking(f"this checkout's history lacks the commit {name[:7]}: {result.stderr.decode().strip()}")
    return result.stdout


def program(name):
    return shutil.which(name) or lacking(f"{name} is not on PATH")
