"""Encrypted sync against plain sync: one machine sends a whole store through a folder, and another receives it."""

import statistics
import sys

from tests.bench.bulk import _PEAK
from tests.bench.report import Row, at_most_times
from tests.bench.stores import command

MAX_BYTES = 300e6


def _measure(place, *args):
    peak, seconds = place.run(sys.executable, "-c", _PEAK, command("memseal"), *args).split()
    return float(seconds), int(peak)


def _sync(bench, is_encrypted):
    """Return the seconds and the peak bytes of sending, and of receiving."""
    sender, receiver, folder = (
        bench.store(bench.medium),
        bench.empty("receiver"),
        bench.empty("shared").folder,
    )
    sent = _measure(sender, "sync", folder, "--encrypt" if is_encrypted else "--yes")
    if is_encrypted:
        receiver.memseal("join", sender.memseal("invite").strip(), "--own", "--yes")
        sender.memseal("sync")
    else:
        receiver.memseal("trust", "add", sender.memseal("key").strip(), "--own")
    received = _measure(receiver, "sync", folder, "--yes")
    with receiver.ledger() as ledger:
        assert ledger.status()["memories"] >= bench.medium
    return sent, received


def sync(bench):
    rounds = [{kind: _sync(bench, kind) for kind in (False, True)} for _ in range(3)]
    for side, verb in enumerate(("sending", "receiving")):
        plain, encrypted = (
            statistics.median(each[kind][side][0] for each in rounds) for kind in (False, True)
        )
        yield at_most_times(f"Encrypted sync, {verb} {bench.medium:,}", encrypted, plain, 1.3, "plain sync")
    peak = max(size for each in rounds for _, size in each[True])
    yield Row("Its peak memory", f"{peak / 1e6:.0f} MB", "≤ 300 MB", peak <= MAX_BYTES)
    bench.store(bench.medium)  # puts it back as it was, with no sync location
