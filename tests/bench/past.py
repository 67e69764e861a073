"""What it costs to look back: the first `recall --as-of` beside a rebuild, and the next beside a plain one."""

import shutil
import statistics
from functools import partial
from itertools import cycle

from ledger.proof.times import format_time, now_ms
from ledger.store.index import schema
from tests.bench.report import at_most_times
from tests.bench.stores import command, write_lines
from tests.bench.timing import race

_LAST = 100
"""How many records follow the later moment, which is the dearest to look back to."""
_RUNS = 3


def _fill(bench, place):
    """Import the store in three parts. Keep a checkpoint after the first, and the time after the second."""
    half = bench.medium // 2
    for number, (start, end) in enumerate(
        [(0, half), (half, bench.medium - _LAST), (bench.medium - _LAST, bench.medium)]
    ):
        place.memseal("import", write_lines(place.folder / "part.jsonl", bench.memories(end - start, start)))
        (place.folder / f"checkpoint-{number}").write_text(place.memseal("checkpoint"), "utf-8")
        (place.folder / f"time-{number}").write_text(format_time(now_ms()))


def look_back(bench):
    """Take the median CPU time of whole commands, which alternate, and then the median time of calls in one process."""
    place = bench.kept(f"past-{bench.medium}", partial(_fill, bench), version=str(schema.VERSION))
    (index,) = place.folder.glob("keys/stores/*/index")
    moments = {
        f"a checkpoint halfway through {bench.medium:,}": place.folder / "checkpoint-0",
        f"a time {_LAST} records before their end": (place.folder / "time-1").read_text(),
    }

    def recall(*options):
        return place.measure(command("memseal"), "recall", bench.questions[0], *options).cpu_seconds

    def run_round():
        shutil.rmtree(index)
        times = {"rebuild": recall(), "plain": recall()}
        for name, moment in moments.items():
            times["first", name], times["next", name] = recall("--as-of", moment), recall("--as-of", moment)
        return times

    rounds = [run_round() for _ in range(_RUNS)]
    cpu = {key: statistics.median(times[key] for times in rounds) for key in rounds[0]}
    for name in moments:
        first = f"The first `recall --as-of` {name}, CPU"
        yield at_most_times(first, cpu["first", name], cpu["rebuild"], 1, "one that rebuilds the index")
        yield at_most_times(
            "The next, in a new process, CPU", cpu["next", name], cpu["plain"], 3, "a plain one"
        )
        yield _race_calls(bench, place, moments[name])


def _race_calls(bench, place, moment):
    with place.ledger() as ledger:

        def ask(questions, **options):
            ledger.recall(next(questions), **options)

        plain, past = partial(ask, cycle(bench.questions)), partial(ask, cycle(bench.questions), as_of=moment)
        times = race({"plain": (plain, 20), "past": (past, 20)}, 10)
    return at_most_times("The next, in the same process", times["past"], times["plain"], 3, "a plain one")
