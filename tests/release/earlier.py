"""Runs an earlier release, taken from this repository's history, in processes of its own."""

import json
import os
import subprocess
import sys
import tarfile
from io import BytesIO
from pathlib import Path

from tests import needs
from tests.mcp_server.client import environment

COMMIT = "98bc5198c6ee2faf78535a42702a556b4705b6aa"
RELEASE_2 = "0ecb8ef8634cd9f908bddc5c034d4f04a910bfe5"

# Each line of input is a program. Its variable `reply` is the line of output.
_WORKER = """
import json, os, sys
import ledger as package
assert package.__file__.startswith(os.environ["PYTHONPATH"]), package.__file__
ledger = package.Ledger(project="")
for line in sys.stdin:
    reply = None
    exec(json.loads(line))
    print(json.dumps(reply), flush=True)
ledger.close()
"""


def extract(folder, commit=COMMIT):
    """Put a release's packages in the folder, and return the variables under which Python imports those."""
    with tarfile.open(fileobj=BytesIO(needs.commit(commit, "ledger", "mcp_server"))) as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(folder)
    return {"PYTHONPATH": str(folder), "PYTHONDONTWRITEBYTECODE": None}


class OldLedger:
    """That release's `Ledger` on the folders data/ and keys/ under `root`. Its methods take and return JSON values."""

    def __init__(self, variables, root):
        root.mkdir(parents=True, exist_ok=True)
        self._process = subprocess.Popen(
            [sys.executable, "-c", _WORKER],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment(root, **variables),
            cwd=root,
            text=True,
        )

    def __enter__(self):
        return self

    def __exit__(self, *raised):
        self._process.communicate()

    def run(self, program):
        """Run Python there, and return its `reply`. Raise EOFError if the process ends."""
        print(json.dumps(program), file=self._process.stdin, flush=True)
        if not (line := self._process.stdout.readline()):
            raise EOFError(f"the earlier release ended with status {self._process.wait()}")
        return json.loads(line)

    def __getattr__(self, method):
        def call(*arguments, **options):
            arguments = [os.fspath(each) if isinstance(each, Path) else each for each in arguments]
            return self.run(f"reply = ledger.{method}(*{arguments!r}, **{options!r})")

        return call
