"""`MemsealStore` beside LangGraph's own `InMemoryStore`."""

import asyncio
import random

import pytest
from langgraph.store.base import GetOp, PutOp
from langgraph.store.memory import InMemoryStore

from ledger import InputError
from ledger.adapters.langgraph import MemsealStore
from tests.clock import Clock
from tests.needs import SOAK

LABELS = ["aB", "Ab", "a/b", "a%2Fb", "é", "e\u0301", " ", "*"]
KEYS = ["k", "K", "", "aB", "a/b", "%25", "..", "\0", "🙂"]
VALUES = [None, True, 1, 1.0, -0.0, 2**70, "1", "it's\n", [1, {"x": 2}], {"x": 2, "y": [None]}, {}]
FILTERS = [{"$eq": 1}, {"$ne": "1"}, {"x": 2}, {"x": {"$ne": 2}}, (1, {})]
ORDERS = [{"$gt": 1}, {"$gte": 1, "$lt": "3"}, {"$lte": 0.5}]


def describe(item):
    return item and repr((item.namespace, item.key, item.value))


def choose_call(rng):
    """Return a random call of a store, whose result can be compared."""
    namespace, key = tuple(rng.choices(LABELS[: rng.choice([2, 8])], k=rng.randint(1, 3))), rng.choice(KEYS)
    value = {"n": rng.choice([0, 0.5, 1, 2, "2.5", 3]), rng.choice("ab"): rng.choice(VALUES)}
    wanted = rng.choice([None, {"a": rng.choice(VALUES + FILTERS)}, {"n": rng.choice(ORDERS)}])
    search = {"filter": wanted, "query": rng.choice([None, "it"]), "limit": 10_000}
    start, window = namespace[: rng.randint(0, 2)], {"limit": rng.randint(0, 9), "offset": rng.randint(0, 3)}
    paths = {
        "prefix": start,
        "suffix": namespace[rng.randint(1, 3) :],
        "max_depth": rng.choice([None, 0, 1, 2]),
    }
    ops = [PutOp(namespace, key, value), GetOp(namespace, key), PutOp(namespace, key, rng.choice([None, {}]))]
    ops[2] = ops[2] if ops[2].value is None else PutOp(namespace, key, {"n": 9})
    return rng.choice([
        *[lambda store: store.put(namespace, key, value)] * 3,
        *[lambda store: describe(store.get(namespace, key))] * 3,
        lambda store: store.delete(namespace, key),
        lambda store: list(map(describe, store.batch(ops))),
        lambda store: sorted(map(describe, store.search(start, **search))),
        lambda store: len(store.search(start, **search | window)),
        lambda store: store.list_namespaces(**paths, **window),
    ])  # fmt: skip


@pytest.mark.parametrize("seed", range(20 if SOAK else 1))
def test_random_operations_agree_with_the_reference(ledger, seed):
    rng, ours, theirs = (
        random.Random(seed),
        MemsealStore(ledger, prefix="app" if seed % 2 else ""),
        InMemoryStore(),
    )
    for step in range(1000 if SOAK else 200):
        call = choose_call(rng)
        assert call(ours) == call(theirs), step
        # The reference goes on listing a namespace that is empty, even one that was only read.
        for namespace in [namespace for namespace, items in theirs._data.items() if not items]:
            del theirs._data[namespace]


def test_search_ranks_filters_and_has_a_receipt_for_what_it_returns(machine):
    ledger = machine(session="s")
    store, alice = MemsealStore(ledger), ("users", "alice")
    store.put(alice, "food", {"text": "Allergic to walnuts", "at": "2026-03-01"})
    store.put(alice, "seat", {"text": "Window seat", "note": "no walnuts"}, index=["text"])
    store.put(alice, "raw", {"text": "walnuts"}, index=False)
    store.put(("users", "alice2"), "food", {"text": "Loves walnuts"})
    ledger.put("users/alice/other", "another program's walnuts")
    found = store.search(alice, query="walnuts")
    assert [(item.key, item.score is not None) for item in found] == [
        ("food", True),
        ("raw", False),
        ("seat", False),
    ]
    assert [item.key for item in store.search(alice, offset=1, limit=1)] == ["seat"]
    assert [item.key for item in store.search(alice, filter={"at": {"$gt": "2026-01"}})] == ["food"]
    assert sorted(len(each["shown"]) for each in ledger.receipts(session="s")["receipts"]) == [1, 1, 3]
    for everything in ((), "users"):
        with pytest.raises(InputError):
            store.erase(everything)
    store.erase(alice)
    assert ledger.keys() == ["users/alice2/food"]


def test_only_a_ledger_that_is_read_only_or_declines_has_no_receipts(ledger, machine):
    MemsealStore(ledger).put(("n",), "k", {})
    for other in (ledger.without_receipts().with_session("s"), machine(read_only=True)):
        assert MemsealStore(other).get(("n",), "k")
    assert ledger.get("n/k") == {} and ledger.receipts()["count"] == 0
    assert MemsealStore(ledger).get(("n",), "k") and ledger.receipts()["count"] == 1


def test_a_value_is_a_dict_and_its_text_is_chosen(ledger):
    store = MemsealStore(ledger, fields="text")
    for value in (["ab"], "", "text"):
        with pytest.raises(InputError):
            store.put(("n",), "k", value)
    for index, text in ((None, "one\ntwo"), (["$"], "one\ntwo\nthree")):
        store.put(("n",), "k", {"text": "one\ntwo", "more": "three"}, index=index)
        assert ledger.get_item("n/k")["text"] == text


def test_async_calls_work_together(ledger):
    store = MemsealStore(ledger)

    async def use():
        await asyncio.gather(
            *(store.aput(("n",), "k", {"n": n}) for n in range(5)), store.aput(("m",), "k", {})
        )
        await store.adelete(("m",), "k")
        return await store.asearch(("n",)), await store.aget(("n",), "k"), await store.alist_namespaces()

    found, item, namespaces = asyncio.run(use())
    assert (found, namespaces) == ([item], [("n",)])


def test_an_item_expires_unless_a_read_renews_it(ledger, monkeypatch):
    clock, store = Clock(monkeypatch), MemsealStore(ledger, ttl={"default_ttl": 10})
    for key in ("read", "peeked", "found"):
        store.put(("n", key), key, {"text": key})
    store.put(("n",), "kept", {}, ttl=None)
    before = ledger.checkpoint()
    assert store.get(("n", "read"), "read") and ledger.checkpoint() == before
    clock.move(6 * 60)
    assert store.get(("n", "read"), "read") and store.get(("n", "peeked"), "peeked", refresh_ttl=False)
    assert store.search(("n", "found"))
    clock.move(6 * 60)
    assert {item.key for item in store.search(("n",), refresh_ttl=False)} == {"read", "found", "kept"}
    clock.move(6 * 60)
    assert store.list_namespaces() == [("n",)]
