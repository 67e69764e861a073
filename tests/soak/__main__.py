"""`make soak`: every long run, or those named. Together they take about three hours. Linux only."""

import os
import subprocess
import sys

from tests.needs import ROOT

CHECKED_READ = [f"ledger/store/{name}.py" for name in ("snapshot", "tree", "scan", "health")]
RUNS = {
    "kills": ["tests.soak.kills"],
    "receipts": ["tests.soak.receipts"],
    "teams": ["tests.soak.teams"],
    "team-kills": ["tests.soak.team_kills"],
    "disk": ["pytest", "-qs", "tests/store/test_disk_faults.py"],
    "index": ["pytest", "-qs", "tests/store/index", "tests/store/test_tampering.py"],
    "recovery": ["pytest", "-qs", "tests/audit/recovery"],
    "advice": ["pytest", "-q", "tests/advice"],
    "damage": ["tests.soak.damage"],
    "limits": ["tests.soak.limits"],
    "load": ["tests.soak.load"],
    "fuzz": ["tests.soak.fuzz", "all"],
    "mutate-formats": [
        *("tests.soak.mutate", "ledger/proof", "--budget", "2"),
        *("--tests", "tests/proof/tlog", "tests/proof/format", "tests/proof/verifier"),
    ],
    "mutate-reads": [
        *("tests.soak.mutate", *CHECKED_READ),
        *("--tests", *(f"tests/store/test_{name}.py" for name in ("verified_read", "store", "tampering"))),
    ],
}

if __name__ == "__main__":
    if not set(sys.argv[1:]) <= RUNS.keys():
        sys.exit(f"Choose among: {', '.join(RUNS)}")
    env = os.environ | {"SOAK": "1"}
    failed = [
        name
        for name in sys.argv[1:] or RUNS
        if subprocess.call([sys.executable, "-m", *RUNS[name]], cwd=ROOT, env=env)
    ]
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)
