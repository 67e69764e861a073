"""Writes fixtures/v2: version 1's history, and the records that release 2 adds.

python -m tests.release.make_v2 FOLDER

Version 2 is a draft until release 2. Until then, make the fixture again when a format changes.
"""

import shutil
import sys
from pathlib import Path

from tests.needs import FIXTURES
from tests.release import make_v1


def write_history(laptop, desktop, ana, clock, folder, scratch):
    chosen = make_v1.write_history(laptop, desktop, ana, clock, folder, scratch)
    laptop.undo_decay()
    laptop.import_file(FIXTURES / "samples" / "server-memory" / "memory.jsonl")
    laptop.sync(folder / "sync")
    laptop.sync_off()
    return chosen


def make(folder):
    make_v1.make(folder, write_history)
    (keys,) = (folder / "keys" / "stores").iterdir()
    shutil.rmtree(keys / "index")  # it is rebuilt from the log, so its format is no promise
    for lock in keys.glob("*lock"):
        lock.write_bytes(b"")  # each names the process that held it last


if __name__ == "__main__":
    make(Path(sys.argv[1]).resolve())
