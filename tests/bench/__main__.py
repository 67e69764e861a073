import argparse
import os
import sys
import time
from pathlib import Path

from tests.bench import bulk, calls, checkouts, hooks, past, release, report, viewer
from tests.bench.changes import log_since
from tests.bench.keyed import keyed
from tests.bench.stores import Bench
from tests.bench.sync import sync
from tests.needs import ROOT

PARTS = {
    "release": release.compare,
    "peer": calls.peer,
    "agent": calls.agent,
    "overheads": calls.overheads,
    "hook": hooks.hook_speed,
    "cited": checkouts.cited_files,
    "check": bulk.check,
    "stall": bulk.stall,
    "memory": bulk.memory,
    "sync": sync,
    "past": past.look_back,
    "log": log_since,
    "keyed": keyed,
    "viewer": viewer.pages,
}


def main():
    parser = argparse.ArgumentParser("python -m tests.bench", description="Measures memseal and its peers.")
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of: {', '.join(PARTS)} (default: all)")
    parser.add_argument("--locomo", type=Path, default=os.environ.get("LOCOMO"), help="the LoCoMo folder")
    parser.add_argument("--largest", type=int, default=1_000_000, help="leave out larger stores")
    parser.add_argument(
        "--scratch", type=Path, default=ROOT / ".bench", help="where stores and peers are kept"
    )
    parser.add_argument("--no-peers", action="store_true", help="install and run no peer")
    options = parser.parse_args()
    if unknown := [part for part in options.parts if part not in PARTS]:
        parser.error(f"no such part: {', '.join(unknown)}")
    if not options.locomo or not list(options.locomo.glob("*-memories.jsonl")):
        parser.error("--locomo must name a folder with N-memories.jsonl and N-questions.jsonl files")
    if options.largest < 1000:
        parser.error("--largest must be at least 1000")

    bench = Bench(options.locomo.resolve(), options.scratch.resolve(), options.largest, not options.no_peers)
    rows, began = [], time.monotonic()
    for part in options.parts or PARTS:
        for row in PARTS[part](bench):
            print(f"{time.monotonic() - began:5.0f} s  {row.measure}: {row.result}", file=sys.stderr)
            rows.append(row)
    print(report.describe_setting(bench), report.format_table(rows), sep="\n\n")
    return 1 if any(row.met is False for row in rows) else 0


if __name__ == "__main__":
    sys.exit(main())
