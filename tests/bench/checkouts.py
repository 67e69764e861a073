"""What cited files cost when nothing is gone, and when nothing cites the file at hand. Times are medians."""

import json
import statistics
import subprocess
import sys
import time
from contextlib import chdir, nullcontext
from functools import partial
from itertools import count, cycle
from unittest import mock

from ledger import Ledger
from ledger.memory.checkouts import Checkouts
from ledger.system.git import detect_project
from tests.bench.hooks import FLOOR
from tests.bench.report import Row, at_most_times, ms
from tests.bench.stores import command, write_lines
from tests.bench.timing import race
from tests.repositories import Repository

FILES = [f"src/part{number // 20}/file{number}.py" for number in range(200)]
CITING = 8
"""One memory in this many cites files, as in real instruction files. Each cites two, and `src/`."""


def cited_files(bench):
    place = bench.empty("cited")
    shop = Repository.create(place.folder / "shop", *FILES, "src/uncited.py")
    rows = _place(bench.memories(bench.medium), shop)
    place.memseal("import", write_lines(place.folder / "rows.jsonl", rows))
    yield _measure_recall(bench, place, shop)
    yield from _measure_hook(bench, place, shop)


def _place(memories, shop):
    origin, files = {"via": "agent", "project": detect_project(shop), "branch": "main"}, cycle(FILES)
    for number, memory in enumerate(memories):
        cited = (
            {} if number % CITING else {"cites": [next(files), next(files), "src"], "citedFolders": ["src"]}
        )
        yield memory | origin | cited


def _measure_recall(bench, place, shop):
    """Each question is asked twice, with the checks and without, and each side goes first in turn. Times are CPU's."""
    unchecked = mock.patch.multiple(Checkouts, list_gone=lambda *_: [], name_other_branch=lambda *_: None)
    sides, times = [("checked", nullcontext()), ("unchecked", unchecked)], {"checked": [], "unchecked": []}
    no_process = mock.patch.object(subprocess, "Popen", side_effect=AssertionError("a process was started"))
    with chdir(shop), no_process, Ledger(place.folder / "data", place.folder / "keys", "default") as ledger:
        for question in bench.questions * 2:
            sides.reverse()
            for name, setting in sides:
                with setting:
                    began = time.thread_time()
                    ledger.recall(question)
                    times[name].append(time.thread_time() - began)
    measure = f"A library `recall` of 20 at {bench.medium:,}, with no cited path missing"
    checked, base = map(statistics.median, times.values())
    return at_most_times(measure, checked, base, 1.05, "one without the checks")


def _measure_hook(bench, place, shop):
    sessions = count()

    def run(*args, file=""):
        event = {"hook_event_name": "PostToolUse", "tool_name": "Read", "cwd": str(shop.root)}
        event |= {"session_id": f"s{next(sessions)}", "tool_input": {"file_path": str(shop.root / file)}}
        done = subprocess.run(args, input=json.dumps(event), env=place.env, capture_output=True, text=True)
        assert ("mem_" in done.stdout) == (file in FILES) and not done.stderr, done

    hook = partial(run, command("memseal-hook"), "claude-code")
    runners = {
        "empty": (partial(run, sys.executable, "-c", "pass"), 1),
        FLOOR: (partial(run, sys.executable, "-c", "import apsw, json, hashlib"), 1),
        "uncited": (partial(hook, file="src/uncited.py"), 1),
    }
    cost = race(runners, 41) | race({"cited": (partial(hook, file=FILES[0]), 1)}, 9)
    measure = f"A hook for a file that nothing cites, at {bench.medium:,}"
    yield at_most_times(measure, cost["uncited"], cost[FLOOR], 2, FLOOR)
    yield Row('`python -c "pass"`', ms(cost["empty"]))
    yield Row("A hook for a file that is cited", ms(cost["cited"]))
