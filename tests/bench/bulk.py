"""Work on a whole store: its time against the least that any check must do, its memory, and its size on disk."""

import hashlib
import json
import shutil
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from itertools import count

import apsw

from ledger.store.database import VERSION
from tests.bench import servers
from tests.bench.report import Row, at_most_times, ms
from tests.bench.stores import command, write_lines
from tests.bench.timing import Server, race, timed
from tests.insides import store_of

FLOOR = "reading and hashing"
# A child's peak starts at its parent's size, so the parent is this small process and not the benchmark.
_PEAK = """
import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=sys.stderr, check=True)
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
print(peak, time.perf_counter() - began)
"""


def read_and_hash(place):
    """The floor: the RFC 6962 root of a store's records, with none of memseal's code and no check."""
    sha256, edge = hashlib.sha256, []
    db = apsw.Connection(str(place.database))
    for size, (record,) in enumerate(db.execute("SELECT CAST(record AS BLOB) FROM entries ORDER BY pos"), 1):
        node = sha256(b"\0" + record).digest()
        while not size & 1:
            node, size = sha256(b"\1" + edge.pop() + node).digest(), size >> 1
        edge.append(node)
    db.close()
    root = edge.pop()
    while edge:
        root = sha256(b"\1" + edge.pop() + root).digest()
    return root


def _compact_bundle(bench, place):
    bundle = bench.empty("bundle").folder / "compact.json"
    place.memseal("export", "--compact", "-o", bundle)
    return bundle, place.memseal("key").strip()


def check(bench):
    place, here = bench.store(bench.medium), f"{bench.medium:,}"
    bundle, key = _compact_bundle(bench, place)
    with place.ledger() as ledger, store_of(ledger).index.read() as snapshot:
        assert read_and_hash(place) == snapshot.own.head.root
    with Server([command("memseal-mcp")], place) as server:

        def chain():
            reply = json.loads(server.call("chain"))
            assert reply["valid"] and reply["totalChecked"] >= bench.medium, reply

        runners = {
            FLOOR: (lambda: read_and_hash(place), 2),
            "chain": (chain, 1),
            "verify": (lambda: place.run(command("memseal-verify"), bundle, "--key", key), 1),
        }
        cost = race(runners, rounds=3)
    yield at_most_times(f"`chain` over {here}", cost["chain"], cost[FLOOR], 8, FLOOR)
    yield at_most_times("`memseal-verify` of their compact bundle", cost["verify"], cost[FLOOR], 12, FLOOR)


def importing(bench):
    place, here, numbers = bench.store(bench.medium), f"{bench.medium:,}", count()
    bundle, key = _compact_bundle(bench, place)

    def take(*args):
        bench.empty(f"imports/{next(numbers)}").memseal("import", *args)

    imports = bench.empty("imports")
    runners = {
        FLOOR: (lambda: read_and_hash(place), 3),
        "JSON Lines": (lambda: take(bench.lines(bench.medium)), 1),
        "a bundle": (lambda: take(bundle, "--trust", key), 1),
    }
    cost = race(runners, rounds=3)
    shutil.rmtree(imports.folder)
    for kind in ("JSON Lines", "a bundle"):
        yield at_most_times(f"`import` of {here} from {kind}", cost[kind], cost[FLOOR], 35, FLOOR)


def stall(bench):
    """Time each `remember` of a running server, while another process imports into its store."""
    bundle, key = _compact_bundle(bench, bench.store(bench.medium))
    for kind, args in {
        "JSON Lines": [bench.lines(bench.medium)],
        "a bundle": [bundle, "--trust", key],
    }.items():
        place, waits = bench.empty("stall"), []
        with Server([command("memseal-mcp")], place) as server, ThreadPoolExecutor(1) as pool:
            server.call("remember", content="Before the import")
            running = pool.submit(timed, place.memseal, "import", *args)
            while not running.done():
                waits.append(timed(partial(server.call, "remember", content=f"Note {len(waits)}")))
                time.sleep(0.02)
        shutil.rmtree(place.folder)
        slowest, whole = max(waits), running.result()
        yield Row(
            f"The slowest `remember` during an import of {bench.medium:,} from {kind}",
            f"{ms(slowest)} of {len(waits):,} calls, {slowest / whole:.1%} of the import ({ms(whole)})",
            "≤ 2%",
            slowest <= 0.02 * whole,
        )


def _measure_peak(size, what, place, *args):
    peak, seconds = map(float, place.run(sys.executable, "-c", _PEAK, *args).split())
    result = f"{peak / 1e6:.0f} MB, in {seconds:.0f} s"
    return Row(f"Peak memory of {what} at {size:,}", result, "≤ 300 MB", peak <= 300e6)


def upgrade(bench):
    if not bench.peers:
        return
    place = servers.release_1_store(bench, bench.largest)
    row = _measure_peak(bench.largest, "upgrading a release 1 store", place, command("memseal"), "status")
    with closing(apsw.Connection(str(place.database))) as db:
        assert db.pragma("user_version") == VERSION, "the store was not upgraded"
    shutil.rmtree(place.folder)
    yield row


def memory(bench):
    size, memseal, built = bench.largest, command("memseal"), []
    measure = partial(_measure_peak, size)

    def build(place):
        built.append(measure("`import` from JSON Lines", place, memseal, "import", bench.lines(size)))

    place, other = bench.store(size, build), bench.empty("other")
    bundle, key = other.folder / "bundle.json", place.memseal("key").strip()
    yield from built
    yield measure("`export`", place, memseal, "export", "-o", bundle)
    yield measure("`memseal-verify`", place, command("memseal-verify"), bundle, "--key", key)
    yield measure("`import` from that bundle", other, memseal, "import", bundle, "--trust", key)
    shutil.rmtree(other.folder)
    yield measure("`audit`", place, memseal, "audit")


def disk(bench):
    size = min(20_000, bench.largest)
    prose = " ".join(memory["content"] for memory in bench.memories(size * 2))
    texts = [f"{prose[at * 123 : at * 123 + 123]} {at:06}" for at in range(size)]

    imported, written = bench.empty("imported"), bench.empty("written")
    imported.memseal("import", write_lines(imported.folder / "texts.jsonl", ({"content": t} for t in texts)))
    with Server([command("memseal-mcp")], written) as server:
        for text in texts:
            server.call("remember", content=text)
    for how, place in (("`import`", imported), ("`remember`", written)):
        files = (
            file for name in ("data", "keys") for file in (place.folder / name).rglob("*") if file.is_file()
        )
        each = sum(file.stat().st_size for file in files) / size
        measure = f"Disk in both directories for a memory of 130 characters, by {how}"
        yield Row(measure, f"{each:,.0f} bytes", "≤ 1,200", each <= 1200)
