"""What one call costs: `remember` and `recall` over MCP at each size, an SQL statement, and an inclusion proof."""

import json
import os
import random
import statistics
import time
from contextlib import ExitStack
from itertools import cycle

from ledger.memory.sql.limits import SECONDS
from ledger.proof.proofs import prove_inclusion
from ledger.store.tree import node_reader
from ledger.transfer.importing import check_labels, import_file
from tests.bench import servers
from tests.bench.coding import SECOND_SET
from tests.bench.report import Row, at_most_times, faster, ms
from tests.bench.stores import command, read_lines, write_lines
from tests.bench.timing import CallFailedError, Server, race, timed
from tests.insides import store_of

SERVERS = {
    "memseal": servers.memseal,
    "release 1": servers.release_1,
    "plain": servers.plain,
    "server-memory": servers.server_memory,
    "inspeximus": servers.inspeximus,
}
WARM_UP = 1000  # plain gets faster once its WAL has reached its full size, after about 500 writes
ROUNDS = 15
PATIENCE = 2.0
"""A server that is timed alone gets no further call after this many seconds, if it has had three."""


def remember(bench):
    first = random.randrange(10**8, 10**9)
    texts = [memory["content"] for memory in bench.memories(3000, first)]
    here, in_a_row = f"{bench.medium:,}", {}
    with ExitStack() as stack:
        turns = dict.fromkeys(("memseal", "release 1", "plain"), 30)
        started = {key: _start(stack, bench, *key, "remember", texts) for key in _contenders(bench, turns)}
        for _, write in started.values():
            for _ in range(WARM_UP):
                write()
        os.sync()
        cost = race({key: (write, turns[key[0]]) for key, (_, write) in started.items()}, ROUNDS)
        for (name, size), (contender, write) in started.items():
            if size == bench.medium and name != "plain":
                in_a_row[name] = timed(_write_then_read, contender, write) / WARM_UP
    _add_slow_peers(bench, "remember", texts, cost)

    ours = cost["memseal", bench.medium]
    measure = f"`remember` over MCP at {here}, after {WARM_UP:,} warm-up writes"
    yield at_most_times(measure, ours, cost["plain", bench.medium], 1.5, "plain")
    result = ms(in_a_row.pop("memseal")) + "".join(f" ({name}: {ms(t)})" for name, t in in_a_row.items())
    yield Row(f"The mean of {WARM_UP:,} in a row, until `recall` has them all", result)
    largest = cost["memseal", bench.largest]
    yield at_most_times(f"`remember` at {bench.largest:,}", largest, cost["memseal", 1000], 1.3, "1,000")


def _write_then_read(contender, write):
    """A server indexes after it has answered, which a median hides. The read waits for that work."""
    for _ in range(WARM_UP):
        write()
    contender.recall("kayak")


def recall(bench):
    questions = random.Random(0).sample(bench.questions, len(bench.questions))
    turns = {"memseal": 20, "release 1": 20, "plain": 1, "server-memory": 1}
    with ExitStack() as stack:
        runners = {
            key: (_start(stack, bench, *key, "recall", questions)[1], turns[key[0]])
            for key in _contenders(bench, turns)
        }
        os.sync()
        cost = race(runners, ROUNDS)
    _add_slow_peers(bench, "recall", questions, cost)

    ours, here = cost["memseal", bench.medium], f"{bench.medium:,}"
    if theirs := cost.get(("server-memory", bench.medium)):
        yield faster(f"`recall` over MCP at {here}, results checked", ours, theirs, 100, "server-memory")
    if bench.largest > bench.medium:
        yield at_most_times(f"`recall` at {bench.largest:,}", cost["memseal", bench.largest], ours, 4, here)


def agent(bench):
    """In the agent profile, `remember` also indexes the memory and searches for look-alikes."""
    place, first = bench.store(bench.medium), random.randrange(10**8, 10**9)
    texts, questions = cycle(each["content"] for each in bench.memories(3000, first)), cycle(bench.questions)
    with (
        Server([command("memseal-mcp")], place) as full,
        Server([command("memseal-mcp"), "--profile", "agent"], place) as short,
    ):
        runners = {
            "remember": (lambda: full.call("remember", content=next(texts)), 20),
            "recall": (lambda: full.call("recall", query=next(questions)), 20),
            "agent": (lambda: short.call("remember", content=next(texts)), 20),
        }
        cost = race(runners, ROUNDS)
    measure = f"`remember` in the agent profile at {bench.medium:,}"
    yield at_most_times(
        measure, cost["agent"], cost["remember"] + cost["recall"], 1, "a `remember` and a `recall`"
    )


def overheads(bench):
    """What screening adds to a `remember`, and what receipts, queued on disk, and use counts add to a `recall`."""
    place = bench.store(bench.medium)
    coding = [each["content"] for each in read_lines(SECOND_SET / "memories.jsonl")]
    cases = (
        ("Screening for secrets: `remember`", "remember", "content", coding, ["--secrets", "keep"], 1.05),
        ("Durable receipts: `recall`", "recall", "query", bench.questions, ["--read-only"], 1.1),
    )
    for measure, tool, argument, inputs, flags, allowed in cases:
        with (
            Server([command("memseal-mcp")], place) as usual,
            Server([command("memseal-mcp"), *flags], place) as bare,
        ):
            given = {usual: cycle(inputs), bare: cycle(inputs)}
            cost = race({s: (lambda s=s: s.call(tool, **{argument: next(given[s])}), 5) for s in given}, 200)  # noqa: B023
        yield at_most_times(measure, cost[usual], cost[bare], allowed, f"`{' '.join(flags)}`")


def spaces(bench):
    """A third of the memories in each of three spaces, against one store with all of them."""
    place, third = bench.empty("spaces"), bench.medium // 3
    with place.ledger() as ledger:
        for name in ("a", "b"):
            ledger.team_create(name, place.folder / name)
            ledger.sync_off(team=name)
        for number, name in enumerate(("personal", "a", "b")):
            lines = write_lines(place.folder / "in.jsonl", bench.memories(third, number * third))
            space = ledger.in_space(name)  # `Ledger.import_file` refuses a team's store
            import_file(store_of(space), lines, "json", check_labels((), None, None), space._author)
    questions = random.Random(0).sample(bench.questions, len(bench.questions))
    with (
        Server([command("memseal-mcp")], place) as three,
        Server([command("memseal-mcp")], bench.store(bench.medium)) as one,
    ):
        assert json.loads(three.call("recall", query="kayak"))["totalEntries"] == 3 * third
        given = {one: cycle(questions), three: cycle(questions)}
        cost = race({s: (lambda s=s: s.call("recall", query=next(given[s])), 20) for s in given}, ROUNDS)
    yield at_most_times(f"`recall` over three spaces of {third:,}", cost[three], cost[one], 2, "one store")


def _contenders(bench, names):
    """Return each (server, size) to time. Peers stop at the medium size."""
    return [
        (name, size)
        for name in names
        for size in bench.sizes
        if name in ("memseal", "plain") or (bench.peers and size <= bench.medium)
    ]


def _start(stack, bench, name, size, tool, inputs):
    """Return a server that has answered one call, and a function that makes the next. All get the same inputs."""
    contender, given = SERVERS[name](bench, size), cycle(inputs)
    stack.enter_context(contender.server)
    call = getattr(contender, tool)
    call(next(given))
    return contender, lambda: call(next(given))


def _add_slow_peers(bench, tool, inputs, cost):
    """Time the servers that took no turns, one at a time since they keep the disk busy, and record all costs."""
    for key in _contenders(bench, SERVERS):
        if key not in cost:
            with ExitStack() as stack:
                call, times = _start(stack, bench, *key, tool, inputs)[1], []
                while len(times) < 3 or (len(times) < ROUNDS and sum(times) < PATIENCE):
                    times.append(timed(call))
            cost[key] = statistics.median(times)
        bench.costs[tool, *key] = cost[key]


def sql(bench):
    statement = "SELECT count(*), avg(fitness) FROM memories"
    measure, target = f"`{statement}` at {bench.largest:,}", f"< {SECONDS} s"
    with Server([command("memseal-mcp")], bench.store(bench.largest)) as server:
        server.call("query", sql="SELECT 1")
        began = time.perf_counter()
        try:
            reply = json.loads(server.call("query", sql=statement))
        except CallFailedError:
            yield Row(measure, f"failed after {ms(time.perf_counter() - began)}", target, False)
            return
        seconds = time.perf_counter() - began
    assert reply["rows"][0]["count(*)"] >= bench.largest and "warning" not in reply, reply
    yield Row(measure, ms(seconds), target, seconds < SECONDS)


def proof(bench):
    size, choose = bench.medium, random.Random(0)
    with bench.store(size).ledger() as ledger:
        with store_of(ledger).index.read() as snapshot:
            leaves, nodes = snapshot.own.head.size, node_reader(snapshot.unverified.db, snapshot.own.no)
            path = {"path": (lambda: prove_inclusion(choose.randrange(leaves), leaves, nodes), 1)}
            first, later = race(path, rounds=20)["path"], race(path, rounds=480)["path"]
            ids = [name for (name,) in snapshot.index.execute("SELECT id FROM memories")]
        whole = race({"file": (lambda: ledger.prove(choose.choice(ids)), 1)}, rounds=200)["file"]
    if bench.peers:
        python, script = servers.peer_python(bench, "pymerkle"), servers.HERE / "peer_pymerkle.py"
        their_first, their_later = map(
            float, bench.empty("pymerkle").run(python, script, bench.lines(size)).split()
        )
        yield faster(f"One inclusion proof at {size:,}, of the first 20", first, their_first, 50, "pymerkle")
        result = faster("", later, their_later, 1, "pymerkle").result
        yield Row("The same, once hundreds have filled pymerkle's cache", result)
    yield Row("`Ledger.prove`: a proof by id, checked, anchored and written out", ms(whole))
