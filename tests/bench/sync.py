"""Sync through a folder: sending and receiving a whole store, and what a `forget` uploads."""

import statistics

from tests.bench.report import Row, ms
from tests.bench.stores import MAX_PEAK, command
from tests.sync.sharing import add_receipts, measure_upload
from tests.sync.teams.spaces import pair

MEMORIES, RECEIPTS, STEPS = 2000, 40_000, 400


def _measure(place, *args):
    used = place.measure(command("memseal"), *args)
    return used.seconds, used.peak_bytes


def _sync(bench):
    """Return the seconds and the peak bytes of sending, of receiving, and of a round with nothing new."""
    sender, receiver = bench.store(bench.medium), bench.empty("receiver")
    sent = _measure(sender, "sync", bench.empty("shared").folder, "--encrypt")
    with sender.ledger() as first, receiver.ledger() as second:
        first.sync(admit=second.join(first.invite()["code"], own=True)["fingerprint"])
    received = _measure(receiver, "sync")
    with receiver.ledger() as ledger:
        assert ledger.status()["memories"] >= bench.medium
    return sent, received, _measure(receiver, "sync")


def measure_forgets(bench, bit_by_bit):
    """Return the largest share that a `forget` uploads, for memories all over the log, on either machine."""
    folder, memories, ids = bench.empty("shared").folder, bench.memories(MEMORIES), []
    with bench.empty("laptop").ledger() as laptop, bench.empty("desktop").ledger() as desktop:
        laptop.sync(folder, encrypt=True)
        pair(laptop, desktop, "desktop")
        for _ in range(STEPS):
            ids += [laptop.remember(next(memories)["content"])["id"] for _ in range(MEMORIES // STEPS)]
            add_receipts(laptop, ids[-1], RECEIPTS // STEPS)
            if bit_by_bit:
                laptop.sync()
        shares = []
        for number, id in enumerate([*ids[:: MEMORIES // 10], ids[-1]]):
            for ledger in (laptop, desktop, laptop):
                ledger.sync()
            ledger = (laptop, desktop)[number % 2]
            ledger.forget(id)
            shares.append(measure_upload(folder, ledger))
    return max(shares)


def sync(bench):
    """Time whole processes. Each figure is the median of three rounds."""
    rounds = [_sync(bench) for _ in range(3)]
    for side, verb in enumerate(("sending", "receiving", "nothing new among")):
        yield Row(f"Sync, {verb} {bench.medium:,}", ms(statistics.median(each[side][0] for each in rounds)))
    peak = max(size for each in rounds for _, size in each)
    yield Row("Its peak memory", f"{peak / 1e6:.0f} MB", "≤ 300 MB", peak <= MAX_PEAK)
    bench.store(bench.medium)  # puts it back as it was, with no sync location
    for bit_by_bit, how in ((False, "at once"), (True, f"in {STEPS} steps")):
        share = measure_forgets(bench, bit_by_bit)
        measure = f"Upload after a forget, with {MEMORIES:,} memories and {RECEIPTS:,} receipts synced {how}"
        yield Row(measure, f"at most {share:.1%} of the location", "< 5%", share < 0.05)
