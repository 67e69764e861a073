"""Keyed values beside LangGraph's SQLite store, with one item for each memory of the other benchmarks."""

import random
from contextlib import ExitStack
from itertools import count, cycle

from ledger.store.index import schema
from ledger.system.progress import batched
from tests.bench.report import Row, at_most_times, ms
from tests.bench.timing import race

_PER_PREFIX = 100
_CALLS = 1024
"""A round's puts pay for one batch of indexing, so their mean is the whole cost."""


def keyed(bench):
    from langgraph.store.base import PutOp
    from langgraph.store.sqlite import SqliteStore

    from ledger.adapters.langgraph import MemsealStore

    size, prefixes = bench.medium, bench.medium // _PER_PREFIX
    values = [{"text": memory["content"], "n": n} for n, memory in enumerate(bench.memories(size))]

    def locate(number):
        return ("customers", str(number // _PER_PREFIX % prefixes)), f"k{number}"

    def build(place):
        with place.ledger() as ledger, SqliteStore.from_conn_string(str(place.folder / "peer.db")) as peer:
            for store in (MemsealStore(ledger), peer):
                for numbers in batched(range(size), limit=5000):
                    store.batch([PutOp(*locate(number), values[number]) for number in numbers])
            ledger.keys("customers/0")

    place = bench.kept(f"keyed-{size}", build, version=str(schema.VERSION), restore=True)
    rng, fresh, questions = random.Random(1), count(size), cycle(bench.questions)

    def getting(get, name=lambda namespace, key: (namespace, key)):
        wanted = cycle([name(*locate(rng.randrange(size))) for _ in range(size)])
        return lambda: get(*next(wanted)), _CALLS

    def putting(store):
        """Half replace an item, and half add one."""

        def put_round():
            for _ in range(_CALLS):
                number = rng.choice((rng.randrange(size), next(fresh)))
                store.put(*locate(number), values[number % size])

        return put_round, 1

    with ExitStack() as opened:
        ledger, plain = opened.enter_context(place.ledger()), opened.enter_context(bench.store(size).ledger())
        peer = opened.enter_context(SqliteStore.from_conn_string(str(place.folder / "peer.db")))
        ours, here = MemsealStore(ledger.without_receipts()), f"at {size:,} items"
        direct = getting(ledger.get, lambda namespace, key: ["/".join([*namespace, key])])
        took = race({"ledger": direct, "store": getting(ours.get), "peer": getting(peer.get)}, 40)
        yield at_most_times(f"`Ledger.get` {here}", took["ledger"], took["peer"], 3, "SqliteStore")
        yield at_most_times("`MemsealStore.get`", took["store"], took["peer"], 3, "SqliteStore")

        searches = {
            "prefix": (
                lambda: ledger.recall(next(questions), prefix=f"customers/{rng.randrange(prefixes)}"),
                25,
            ),
            "plain": (lambda: plain.recall(next(questions)), 25),
        }
        took = race(searches, 20)
        measure = f"`recall` in one of {prefixes:,} prefixes"
        yield at_most_times(measure, took["prefix"], took["plain"], 1, f"a recall of {size:,} memories")

        for journal in ("delete", "wal"):  # its default, and ours. Both sync every commit.
            peer.conn.execute(f"PRAGMA journal_mode={journal}")
            peer.conn.execute("PRAGMA synchronous=FULL")
            took = race({"store": putting(ours), "peer": putting(peer)}, 5)
            name = f"SqliteStore, journal {journal}"
            yield at_most_times("`MemsealStore.put`", took["store"] / _CALLS, took["peer"] / _CALLS, 3, name)

        receipted = race({"agent": getting(MemsealStore(ledger).get)}, 9)["agent"]
        yield Row("`MemsealStore.get` with a receipt", ms(receipted))
