"""The data, and the stores made from it. Stores are kept between runs, memseal's until its schema changes."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass, field
from functools import cached_property
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

from ledger import Ledger
from ledger.store.database import SCHEMA
from ledger.store.index import schema

SETTINGS = ("MEMSEAL_", "VMCP_", "DUCKPOND_", "CLAUDE_", "INSPEXIMUS_", "XDG_")
MAX_PEAK = 300e6
# A child's peak starts at its parent's size, so the parent is this small process and not the benchmark.
_MEASURE = """
import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=sys.stderr, check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - began, used.ru_utime + used.ru_stime, used.ru_maxrss * 1024)
"""


class Usage(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_bytes: float


def command(name):
    """One of memseal's commands, as installed beside this Python."""
    return shutil.which(name, path=Path(sys.executable).parent) or sys.exit(f"{name} is not installed")


def read_lines(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def write_lines(path, items):
    partial = path.with_suffix(".partial")
    with partial.open("w", encoding="utf-8") as out:
        out.writelines(json.dumps(item, ensure_ascii=False) + "\n" for item in items)
    return partial.replace(path)


@dataclass(frozen=True)
class Place:
    """A folder with a store, its keys, and a home for whatever runs on it."""

    folder: Path
    source: Path | None = None
    """Another release's source, to run in place of this checkout's."""

    @property
    def env(self):
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(SETTINGS)}
        if self.source:
            inherited["PYTHONPATH"] = str(self.source)
        return inherited | {
            "HOME": str(self.folder),
            "MEMSEAL_DATA_DIR": str(self.folder / "data"),
            "MEMSEAL_KEY_DIR": str(self.folder / "keys"),
        }

    @property
    def database(self):
        return self.folder / "data" / "default" / "ledger.db"

    def ledger(self):
        return Ledger(self.folder / "data", self.folder / "keys", "default", project="")

    def run(self, *args):
        done = subprocess.run(
            list(map(str, args)), env=self.env, cwd=self.folder, capture_output=True, text=True
        )
        if done.returncode:
            sys.exit(f"{' '.join(map(str, args))} ended with {done.returncode}:\n{done.stdout}{done.stderr}")
        return done.stdout

    def memseal(self, *args):
        return self.run(command("memseal"), *args)

    def measure(self, *args):
        """Run a command, and return what it used, start-up included."""
        return Usage(*map(float, self.run(sys.executable, "-c", _MEASURE, *args).split()))

    def count_bytes(self):
        files = (file for name in ("data", "keys") for file in (self.folder / name).rglob("*"))
        return sum(file.stat().st_size for file in files if file.is_file())


@dataclass
class Bench:
    locomo: Path
    scratch: Path
    largest: int
    peers: bool
    versions: dict = field(default_factory=dict)

    def __post_init__(self):
        self.scratch.mkdir(parents=True, exist_ok=True)
        self.medium = min(100_000, self.largest)

    @cached_property
    def conversations(self):
        return [
            (read_lines(path), read_lines(path.with_name(path.name.replace("-memories", "-questions"))))
            for path in sorted(self.locomo.glob("*-memories.jsonl"))
        ]

    @property
    def questions(self):
        return [each["question"] for _, questions in self.conversations for each in questions]

    def memories(self, size, start=0):
        """The conversations over and over, each memory with a number added."""
        every = cycle([memory for memories, _ in self.conversations for memory in memories])
        for number, memory in enumerate(islice(every, size), start):
            yield {**memory, "content": f"{memory['content']} {number}"}

    def lines(self, size):
        path = self._kept / f"{size}.jsonl"
        return path if path.exists() else write_lines(path, self.memories(size))

    def empty(self, name):
        folder = self.scratch / "work" / name
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        return Place(folder)

    def kept(self, name, build, *, version="", again=False, restore=False):
        """A place that `build` has filled, in this run or an earlier one. `restore` undoes all later writes."""
        place, original = Place(self._kept / name), self._kept / f"{name}.original"
        marker = self._kept / f"{name}.built"
        if again or not marker.exists() or marker.read_text() != version:
            marker.unlink(missing_ok=True)
            for folder in (place.folder, original):
                shutil.rmtree(folder, ignore_errors=True)
            place.folder.mkdir()
            build(place)
            if restore:
                shutil.copytree(place.folder, original)
            marker.write_text(version)
        elif restore:
            # To the same path, since memseal takes a copy at any other for a backup.
            shutil.rmtree(place.folder, ignore_errors=True)
            shutil.copytree(original, place.folder)
        return place

    def store(self, size, build=None):
        """memseal's store of this size. Given `build`, it is made again with that."""
        return self.kept(
            f"memseal-{size}",
            build or (lambda place: place.memseal("import", self.lines(size))),
            version=repr((SCHEMA, schema.VERSION)),
            again=bool(build),
            restore=size <= 100_000,  # what a run writes would soon be much of such a store
        )

    @cached_property
    def _kept(self):
        version = hashlib.sha256(repr(self.conversations).encode()).hexdigest()
        folder = self.scratch / f"stores-{version[:12]}"
        for stale in set(self.scratch.glob("stores-*")) - {folder}:
            shutil.rmtree(stale)
        folder.mkdir(exist_ok=True)
        return folder
