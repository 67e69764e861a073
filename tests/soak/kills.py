"""Kills a process at a random moment of each kind of work, while two others write to the same store.

After each kill: a full audit, a write, and a search for every acknowledged write and every forgotten text.

python -m tests.soak.kills [KILLS] [SEED]
"""

import itertools
import json
import math
import multiprocessing
import random
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from unittest.mock import patch

# Loaded before the fork, so that a kill lands in the work and not in an import.
from ledger import Ledger
from ledger.store.index import staging
from ledger.sync.replication import plan
from tests.store.edits import files_holding
from tests.store.index.tables import assert_equals_rebuilt
from tests.sync.sharing import sync_together

BATCH = 25


def opened(folder, name="laptop"):
    return Ledger(folder / name / "data", folder / name / "keys", project="")


def remember(store, folder, mark, say):
    store.remember(text := f"note {mark}")
    say("kept", text)


def forget(store, folder, mark, say):
    store.forget(store.remember(text := f"secret{mark}")["id"])
    say("forgotten", text)


def import_file(store, folder, mark, say):
    texts = [f"batch {mark} {number}" for number in range(BATCH)]
    (folder / "in.jsonl").write_text("".join(json.dumps({"content": text}) + "\n" for text in texts))
    store.import_file(folder / "in.jsonl")
    for text in texts:
        say("kept", text)


def sync(store, folder, mark, say):
    with opened(folder, "desktop") as desktop:
        desktop.remember(text := f"remote {mark}")
        desktop.sync()
    store.sync()
    say("kept", text)


def in_slices(job):
    def run_job(store, folder, mark, say):
        with patch.object(staging, "SLICE", BATCH // 3), patch.object(plan, "SLICE", BATCH // 3):
            job(store, folder, mark, say)

    return run_job


def sync_batch(store, folder, mark, say):
    with opened(folder, "desktop") as desktop:
        import_file(desktop, folder, mark, lambda *_: None)
        desktop.sync()
    store.sync()
    say("kept", f"batch {mark} 0")


WORK = {
    "first start": remember,
    "remember": remember,
    "forget": forget,
    "import": import_file,
    "import in slices": in_slices(import_file),
    "sync": sync,
    "sync in slices": in_slices(sync_batch),
    "repair": lambda store, *_: store.repair(),
    "recover": lambda store, *_: store.recover(),
}


def work(job, folder, name, ready, stop):
    """Whatever is acknowledged, or goes wrong, is on disk before the next step."""
    with (folder / f"{name}.said").open("a", buffering=1) as said, opened(folder) as store:

        def say(*what):
            said.write(json.dumps(what) + "\n")

        ready.release()
        for number in itertools.count():
            try:
                job(store, folder, f"{name}x{number}x", say)
                assert_whole_batches(store)
                reply = store.recall("note", limit=3)
                if "warning" in reply or "withheld" in reply:
                    say("fault", f"false alarm: {reply}")
            except Exception as error:
                say("fault", repr(error))
            if stop and stop.wait(0.01):
                return


def prepare(kind, folder):
    """Gives how long one round of the work takes here."""
    started = time.monotonic()
    with opened(folder, "timing" if kind == "first start" else "laptop") as store:
        for number in range(1 if kind == "first start" else 20):
            store.remember(f"note {number}")
        if kind.startswith("sync"):
            with opened(folder, "desktop") as desktop:
                sync_together(folder / "share", store, desktop)
        if kind != "first start":
            started = time.monotonic()
            WORK[kind](store, folder, "timing", lambda *_: None)
    return time.monotonic() - started


def kill_once(kind, folder, number, delay):
    processes = multiprocessing.get_context("fork")
    ready, stop = processes.Semaphore(0), processes.Event()
    victim = processes.Process(target=work, args=(WORK[kind], folder, f"v{number}", ready, None))
    others = [
        processes.Process(target=work, args=(remember, folder, f"{o}{number}", ready, stop)) for o in "ab"
    ]
    for process in (victim, *others):
        process.start()
    for _ in (victim, *others):
        ready.acquire()
    time.sleep(delay)
    victim.kill()
    victim.join()
    stop.set()
    for process in others:
        process.join()
    assert victim.exitcode == -9 and not any(process.exitcode for process in others)


def assert_whole_batches(store):
    """Gives how often each text is stored."""
    texts = [entry["content"] for entry in store.timeline(limit=-1)["entries"]]
    assert set(Counter(text.split()[1] for text in texts if text.startswith("batch")).values()) <= {BATCH}
    return Counter(texts)


def check(kind, folder):
    said = [json.loads(line) for file in folder.glob("*.said") for line in file.read_text().splitlines()]
    assert not [text for what, text in said if what == "fault"], said
    with opened(folder) as store:
        report = store.audit()
        assert report["valid"] and "warning" not in report, report
        assert "warning" not in store.remember("no manual step is needed")
        assert_whole_batches(store)
        if kind.startswith("sync"):
            store.sync()
            assert not store.status()["sync"]["next"], store.status()
        texts = assert_whole_batches(store)
        with tempfile.TemporaryDirectory() as scratch:
            assert_equals_rebuilt(store, Path(scratch, "index"))
    assert all(texts[text] == 1 for what, text in said if what == "kept"), "an acknowledged write was lost"
    assert not [text for what, text in said if what == "forgotten" and files_holding(store, text)]
    return Counter(what for what, _ in said)


def run(kills, seed, kinds=tuple(WORK)):
    chance, done, acknowledged = random.Random(seed), Counter(), Counter()
    each = math.ceil(kills / len(kinds))
    for kind in kinds:
        while done[kind] < each:
            with tempfile.TemporaryDirectory() as scratch:
                folder = Path(scratch)
                takes = prepare(kind, folder)
                for number in range(1 if kind == "first start" else min(5, each - done[kind])):
                    kill_once(kind, folder, number, chance.uniform(0, 5 * takes))
                    counts = check(kind, folder)
                    done[kind] += 1
                acknowledged += counts
    print(f"{done.total()} kills {dict(done)}; acknowledged and checked: {dict(acknowledged)}; no fault")


if __name__ == "__main__":
    run(*map(int, [*sys.argv[1:], *["1000", "1"][len(sys.argv) - 1 :]]))
