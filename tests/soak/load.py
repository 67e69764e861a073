"""Sixteen processes mix every operation on one store, during a large import and an audit. Linux only.

python -m tests.soak.load [SECONDS] [IMPORTED]
"""

import io
import json
import multiprocessing
import os
import random
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from ledger import Ledger

PROCESSES = 16
WAL_LIMIT = 16 << 20
WORDS = [f"word{number}" for number in range(3000)]


def opened(folder, **options):
    return Ledger(folder / "data", folder / "keys", project="", **options)


def resident_mb():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") >> 20


def operations(store, chance, mine, folder):
    """Each with its weight. Those that read or rewrite the whole store are rare, as they are in life."""

    def text():
        return " ".join(chance.choices(WORDS, k=14))

    def remember():
        mine.append((reply := store.remember(text()))["id"])
        return reply

    return {
        "remember": (3000, remember),
        "recall": (3000, lambda: store.recall(" ".join(chance.sample(WORDS, 3)))),
        "get_memory": (500, lambda: store.get_memory(chance.choice(mine))),
        "verify": (300, lambda: store.verify(chance.choice(mine))),
        "timeline": (300, store.timeline),
        "reinforce": (500, lambda: store.reinforce(chance.choice(mine))),
        "deprecate": (300, lambda: store.deprecate(chance.choice(mine))),
        "relate": (200, lambda: store.relate(*chance.sample(mine, 2), "supports")),
        "supersede": (200, lambda: store.remember(text(), supersedes=chance.choice(mine))),
        "correct": (
            50,
            lambda: store.create_antipattern(correction_id=store.log_correction(text(), text())["id"]),
        ),
        "briefing": (50, store.briefing),
        "check_antipatterns": (20, lambda: store.check_antipatterns(text())),
        "list_memories": (20, store.list_memories),
        "export": (10, lambda: store.export(io.BytesIO(), ids=mine[-5:])),
        "execute": (10, lambda: store.execute("CREATE TABLE IF NOT EXISTS t(x); INSERT INTO t VALUES (1)")),
        "query": (10, lambda: store.query("SELECT content FROM memories WHERE id = ?", [mine[-1]])),
        "decay": (10, store.decay_fitness),
        "archive": (2, lambda: store.archive_low_fitness(threshold=0.3)),
        "chain": (1, store.chain),
        "sync": (1, lambda: store.sync(folder / "share", encrypt=True)),
        "forget": (2, lambda: store.forget(mine.pop(0)) if len(mine) > 3 else {}),
    }


def work(folder, number, seconds, results):
    chance, done, faults, memory, mine = random.Random(number), Counter(), [], [], []
    with opened(folder, agent=True) as store:
        table = operations(store, chance, mine, folder)
        names, weights = list(table), [weight for weight, _ in table.values()]
        began = time.time()
        while (elapsed := time.time() - began) < seconds:
            name = chance.choices(names, weights)[0] if len(mine) > 2 else "remember"
            try:
                reply = table[name][1]()
                if reply.get("warning") or reply.get("withheld") or reply.get("valid") is False:
                    faults.append(f"{name}: {reply}"[:400])
            except Exception as error:
                faults.append(f"{name}: {error!r}")
            done[name] += 1
            memory.append((elapsed / seconds, resident_mb()))
            time.sleep(chance.uniform(0, 0.1))
    results.put((done, faults, memory, mine))


def run(seconds, imported, processes=PROCESSES):
    spawning = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as scratch:
        folder, results, chance = Path(scratch), spawning.Queue(), random.Random("imported")
        with (folder / "in.jsonl").open("w") as file:
            file.writelines(
                json.dumps({"content": " ".join(chance.choices(WORDS, k=14))}) + "\n" for _ in range(imported)
            )
        workers = [
            spawning.Process(target=work, args=(folder, n, seconds, results)) for n in range(processes)
        ]
        for worker in workers:
            worker.start()
        time.sleep(seconds / 10)
        with opened(folder) as store:
            assert store.import_file(folder / "in.jsonl")["added"] == imported
            time.sleep(min(60, seconds / 10))
            wal = (folder / "data" / "default" / "ledger.db-wal").stat().st_size
            during = store.audit()
            done, faults, memory, kept = zip(*(results.get() for _ in workers), strict=True)
            after = store.audit()
            held = {entry["id"] for entry in store.timeline(limit=-1)["entries"]}

    def peak(first, last):
        return max(mb for samples in memory for at, mb in samples if first <= at < last)

    print(f"{sum(done, Counter()).total()} operations in {seconds} s: {dict(sum(done, Counter()))}")
    print(f"largest process: {peak(0, 0.7)} MB in the first 70% of the run, {peak(0.7, 9)} MB in the rest")
    print(f"WAL {min(60, seconds / 10):.0f} s after the import of {imported}: {wal / 2**20:.1f} MB")
    assert not any(faults), [fault for some in faults for fault in some][:10]
    assert during["valid"] and after["valid"], (during, after)
    assert held >= {id for some in kept for id in some}
    assert wal < WAL_LIMIT
    print("none refused, no false alarm, nothing lost")


if __name__ == "__main__":
    run(*map(int, [*sys.argv[1:], *["600", "100000"][len(sys.argv) - 1 :]]))
