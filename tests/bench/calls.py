"""What one call costs: `remember` and `recall` over MCP at each size, and an inclusion proof."""

import os
import random
from contextlib import ExitStack
from itertools import cycle

from ledger.store.tree import node_reader
from ledger.tlog.proof import prove_inclusion
from tests.bench import servers
from tests.bench.report import Row, at_most_times, faster, ms
from tests.bench.timing import race

OURS = {"memseal": servers.memseal, "plain": servers.plain}
PEERS = {"server-memory": servers.server_memory, "inspeximus": servers.inspeximus}
# A peer that takes longer than this for a call would take ten times as long at the next size.
PATIENCE = 1.0


def remember(bench):
    first = random.randrange(10**8, 10**9)
    texts = [memory["content"] for memory in bench.memories(600, first)]
    cost = _measure(bench, "remember", texts, calls=30)
    here = f"{bench.medium:,}"
    yield at_most_times(
        f"`remember` over MCP at {here}",
        cost["memseal", bench.medium],
        cost["plain", bench.medium],
        2,
        "plain",
    )
    yield at_most_times(
        f"`remember` at {bench.largest:,}",
        cost["memseal", bench.largest],
        cost["memseal", 1000],
        1.3,
        "1,000",
    )


def recall(bench):
    cost = _measure(bench, "recall", random.Random(0).sample(bench.questions, len(bench.questions)), calls=20)
    ours, here = cost["memseal", bench.medium], f"{bench.medium:,}"
    if theirs := cost.get(("server-memory", bench.medium)):
        yield faster(f"`recall` over MCP at {here}, results checked", ours, theirs, 40, "server-memory")
    if bench.largest > bench.medium:
        yield at_most_times(f"`recall` at {bench.largest:,}", cost["memseal", bench.largest], ours, 8, here)


def _measure(bench, tool, inputs, calls):
    """Every server gets the same inputs. The peers run afterwards, since they keep the disk busy."""

    def runner(stack, start, size, calls):
        contender, given = start(bench, size), cycle(inputs)
        stack.enter_context(contender.server)
        call = getattr(contender, tool)
        call(next(given))
        return lambda: call(next(given)), calls

    with ExitStack() as stack:
        runners = {
            (name, size): runner(stack, start, size, calls if (name, tool) != ("plain", "recall") else 2)
            for name, start in OURS.items()
            for size in bench.sizes
        }
        os.sync()
        cost = race(runners, rounds=15)
    for name, start in PEERS.items() if bench.peers else ():
        for size in bench.sizes:
            with ExitStack() as stack:
                rounds = 15 if size <= bench.medium and name == "server-memory" else 5
                cost |= race({(name, size): runner(stack, start, size, 1)}, rounds)
            if cost[name, size] > PATIENCE:
                break
    bench.costs |= {(tool, *key): seconds for key, seconds in cost.items()}
    return cost


def proof(bench):
    size, choose = bench.medium, random.Random(0)
    with bench.store(size).ledger() as ledger:
        with ledger._space.store.read() as snapshot:
            leaves, nodes = snapshot.own.head.size, node_reader(snapshot.db, snapshot.own.no)
            path = {"path": (lambda: prove_inclusion(choose.randrange(leaves), leaves, nodes), 1)}
            first, later = race(path, rounds=20)["path"], race(path, rounds=480)["path"]
            ids = [name for (name,) in snapshot.db.execute("SELECT id FROM memories")]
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
