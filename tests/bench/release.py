"""This checkout beside release 2, in one run, with this Python and these packages.

Each figure is given in wall time and in CPU time, since a busy machine disturbs the second less. The targets are
judged on wall time.
"""

import compileall
import io
import random
import statistics
import tarfile
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import cycle, islice

from tests import needs
from tests.bench.report import Row, ms
from tests.bench.sets import OWN
from tests.bench.stores import MAX_PEAK, Place, command, read_lines, write_lines
from tests.bench.timing import Server, race

RELEASE_2 = "0ecb8ef"
MAX_DISK = 1250
IMPORTS, STARTS, ROUNDS, WARM_UP = 2, 15, 100, 500


def compare(bench):
    size = f"{bench.medium:,}"
    bench.versions["release 2"] = f"at {RELEASE_2}"
    sources = needs.ROOT, _unpack_release_2(bench)
    for source in sources:
        for package in ("ledger", "mcp_server"):
            compileall.compile_dir(source / package, quiet=1)
    _, usages = _import(bench, sources, _write_coding_notes(bench))
    yield _compare_usages(f"`import` of {size} coding notes", usages, 0.8)
    places, usages = _import(bench, sources, bench.lines(bench.medium))
    yield _compare_usages(f"`import` of {size} turns of conversation", usages, 0.8)

    ours, theirs = (max(usage.peak_bytes for usage in each) for each in usages)
    result = f"{ours / 1e6:.0f} MB (release 2: {theirs / 1e6:.0f})"
    yield Row("Its peak memory", result, "≤ 300 MB", ours <= MAX_PEAK)
    ours, theirs = (place.count_bytes() / bench.medium for place in places)
    result = f"{ours:,.0f} bytes (release 2: {theirs:,.0f})"
    yield Row("Disk for a memory, in both directories", result, f"≤ {MAX_DISK:,}", ours <= MAX_DISK)

    questions = random.Random(0).sample(bench.questions, len(bench.questions))
    texts = [memory["content"] for memory in bench.memories(WARM_UP + 20 * ROUNDS, 10**8)]
    yield from _start(places, questions[:STARTS])
    yield _call(places, "recall", "query", questions, 5, 1)
    yield _call(places, "remember", "content", texts, 20, 0.9)


def _unpack_release_2(bench):
    folder = bench.empty("release-2").folder
    with tarfile.open(fileobj=io.BytesIO(needs.commit(RELEASE_2, "ledger", "mcp_server"))) as archive:
        archive.extractall(folder, filter="data")
    return folder


def _write_coding_notes(bench):
    """Unlike the conversations, these have tags, projects, paths and words such as `key`, which screening reads."""
    notes = islice(cycle(read_lines(OWN / "coding" / "memories.jsonl")), bench.medium)
    rows = (note | {"content": f"{note['content']} {number}"} for number, note in enumerate(notes))
    return write_lines(bench.empty("coding-notes").folder / "notes.jsonl", rows)


def _import(bench, sources, file):
    """Import JSON Lines into new stores. The two run at the same time, so that they meet the same load."""
    rounds = []
    for _ in range(IMPORTS):
        places = [Place(bench.empty(f"store-{at}").folder, source) for at, source in enumerate(sources)]
        with ThreadPoolExecutor(2) as pool:
            rounds.append(list(pool.map(lambda p: p.measure(command("memseal"), "import", file), places)))
    return places, list(zip(*rounds, strict=True))


def _start(places, questions):
    """Time a server from its spawning, and a whole command. The releases take turns, and the median counts."""
    listed, answered, commands = defaultdict(list), defaultdict(list), defaultdict(list)
    for question in questions:
        for place in places:
            began = time.perf_counter()
            with Server([command("memseal-mcp")], place) as server:
                server.list_tools()
                listed[place].append((time.perf_counter() - began, server.read_cpu_seconds()))
                server.call("recall", query=question)
                answered[place].append((time.perf_counter() - began, server.read_cpu_seconds()))
            commands[place].append(place.measure(command("memseal"), "recall", question))
    yield _compare_usages("Start to the answer to `tools/list`", listed.values(), 1)
    yield _compare_usages("Start to the answer to the first `recall`", answered.values(), 1)
    yield _compare_usages("`memseal recall`, whole process", commands.values(), 1)


def _call(places, tool, argument, inputs, in_a_row, most):
    """Call two servers over stdio in turns, with the same inputs. Wall time is the median, and CPU time the mean."""
    with ExitStack() as stack:
        servers = [stack.enter_context(Server([command("memseal-mcp")], place)) for place in places]
        runners = {server: (_make_caller(server, tool, argument, inputs), in_a_row) for server in servers}
        race(runners, WARM_UP // 20)
        before = [server.read_cpu_seconds() for server in servers]
        wall = race(runners, ROUNDS)
        usages = []
        for server, began in zip(servers, before, strict=True):
            server.call("recall", query="kayak")  # which waits for the index
            usages.append([(wall[server], (server.read_cpu_seconds() - began) / (in_a_row * ROUNDS))])
    return _compare_usages(f"`{tool}` over MCP", usages, most)


def _make_caller(server, tool, argument, inputs):
    given = cycle(inputs)
    return lambda: server.call(tool, **{argument: next(given)})


def _compare_usages(measure, usages, most):
    """`usages` has a list for each release, whose items start with wall time and CPU time."""
    wall, base_wall = (statistics.median(usage[0] for usage in each) for each in usages)
    cpu, base_cpu = (statistics.median(usage[1] for usage in each) for each in usages)
    result = (
        f"{ms(wall)}, {wall / base_wall:.2f} × release 2 ({ms(base_wall)}); "
        f"CPU {ms(cpu)}, {cpu / base_cpu:.2f} × ({ms(base_cpu)})"
    )
    return Row(measure, result, f"≤ {most} ×", wall <= most * base_wall)
