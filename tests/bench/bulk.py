"""Work on a whole store: how long it takes, how long others wait, and its peak memory."""

import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from tests.bench.report import Row, ms
from tests.bench.stores import MAX_PEAK, command
from tests.bench.timing import Server, timed


def _compact_bundle(bench, place):
    bundle = bench.empty("bundle").folder / "compact.json"
    place.memseal("export", "--compact", "-o", bundle)
    return bundle, place.memseal("key").strip()


def check(bench):
    """Time whole processes, start-up included."""
    place, here = bench.store(bench.medium), f"{bench.medium:,}"
    bundle, key = _compact_bundle(bench, place)
    yield _measure(f"`audit` of {here}", place, "memseal", "audit")
    yield _measure("`memseal-verify` of their compact bundle", place, "memseal-verify", bundle, "--key", key)


def _measure(what, place, name, *args):
    used = place.measure(command(name), *args)
    result = f"{ms(used.seconds)}, CPU {ms(used.cpu_seconds)}, {used.peak_bytes / 1e6:.0f} MB"
    return Row(what, result, "≤ 300 MB", used.peak_bytes <= MAX_PEAK)


def stall(bench):
    """Time each `remember` of a running server, one every 20 ms, while another process imports into its store."""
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


def memory(bench):
    """Measure each long job's largest resident size, on the largest store."""
    size, built = bench.largest, []

    def build(place):
        built.append(_measure(f"`import` of {size:,}", place, "memseal", "import", bench.lines(size)))

    place, other = bench.store(size, build), bench.empty("other")
    bundle, key = other.folder / "bundle.json", place.memseal("key").strip()
    yield from built
    yield _measure("Their `export`", place, "memseal", "export", "-o", bundle)
    yield _measure("`memseal-verify` of that bundle", place, "memseal-verify", bundle, "--key", key)
    yield _measure("`import` of that bundle", other, "memseal", "import", bundle, "--trust", key)
    shutil.rmtree(other.folder)
    yield _measure("Their `audit`", place, "memseal", "audit")
