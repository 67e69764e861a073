"""Keyed values: exact, one live version, apart from every other read, and erased by prefix."""

import json
import random
from collections import OrderedDict

import pytest

from ledger import InputError

VALUES = [
    None, False, 0, -0.0, 1.0, 1e308, 5e-324, 2**200, "", "\0\u2028\"\\", "e\u0301🙂", [], {},
    {"z": 1, "a": {"proof": [1.5, None], "ключ": True}},
]  # fmt: skip
KEYS = ["aB", "Ab", "é", "e\u0301", " a", "a ", "a\0b", "a/", "a//b", "/a", "%", "*", "'; --", "k" * 1024]


def test_keys_and_values_come_back_exactly(ledger, machine):
    for key, value in zip(KEYS, VALUES, strict=True):
        assert ledger.put(key, value)["status"] == "stored"
    for reader in (ledger, machine(), machine(agent=True)):
        assert [repr(reader.get(key, "missing")) for key in KEYS] == list(map(repr, VALUES))
        assert reader.keys() == sorted(KEYS)
    assert (ledger.get("AB"), ledger.get("AB", 7), ledger.get_item("AB")) == (None, 7, None)
    assert ledger.get_item("aB")["value"] is None
    assert ledger.audit()["valid"]


def nest(depth):
    return json.loads("[" * depth + "]" * depth)


def test_what_is_not_json_or_is_past_a_limit_is_refused(ledger):
    ring, wide = [], [0]
    ring.append(ring)
    for _ in range(60):
        wide = [wide, wide]
    for value in (float("nan"), [float("inf")], {1: 2}, (1,), b"x", {"a": {1}}, "\ud800", 10**5000, object()):
        with pytest.raises(InputError) as refusal:
            ledger.put("k", value)
        assert (refusal.value.code, refusal.value.argument) == ("invalid_input", "value")
    for key, value in (("k", ring), ("k", nest(101)), ("k", wide), ("k", "é" * 2**19), ("k" * 1025, 1)):
        with pytest.raises(InputError) as refusal:
            ledger.put(key, value)
        assert refusal.value.code == "limit_exceeded"
    for key in ("", None, 5, "\ud800"):
        with pytest.raises(InputError):
            ledger.put(key, 1)
    assert not ledger.exists()
    ledger.put("k", OrderedDict(deep=nest(99)))
    assert ledger.get("k") == {"deep": nest(99)}


def test_random_operations_agree_with_a_dict(machine):
    rng, model, ledgers = random.Random(1), {}, [machine(), machine()]
    names = ["c/1", "c/10", "c/1/a", "c/1/b", "c/10/a", "c/1/", "d"]
    for step in range(250):
        ledger, key, kind = rng.choice(ledgers), rng.choice(names), rng.random()
        if kind < 0.4:
            model[key] = step
            ledger.put(key, step)
        elif kind < 0.55:
            assert ledger.delete(key)["status"] == (
                "not_found" if model.pop(key, None) is None else "deleted"
            )
        elif kind < 0.9:
            assert ledger.get(key) == model.get(key)
        else:
            start = key.removesuffix("/") + "/"
            assert ledger.keys(key) == sorted(each for each in model if each == key or each.startswith(start))
    ledger.repair()
    assert {item["key"]: item["value"] for item in ledger.items()} == model


def test_no_other_read_has_them(ledger):
    ledger.remember("Refunds take five days.")
    before = ledger.recall("refunds lisbon")
    old = ledger.put("c/1/note", {"text": "Refunds take five days."})["id"]
    new = ledger.put("c/1/note", "Wants refunds sent to Lisbon")["id"]
    assert ledger.recall("refunds lisbon") == before
    assert "duplicateOf" not in ledger.remember("Wants refunds sent to Lisbon", similar=True)
    replies = [
        *(ledger.recall(query, include_archived=True) for query in ("", "lisb", new)),
        ledger.timeline(), ledger.briefing(), ledger.list_memories(), ledger.browse(), ledger.review("look-alikes"),
        ledger.query("SELECT * FROM memories"), ledger.archive(since="2000", dry_run=True),
        ledger.forget_many(since="2000", dry_run=True),
    ]  # fmt: skip
    for reply in replies:
        reply.pop("query", None)
        assert old not in str(reply) and new not in str(reply)
    shown = ledger.get_memory(old)
    assert (shown["key"], shown["value"], shown["supersededBy"]) == (
        "c/1/note",
        {"text": "Refunds take five days."},
        new,
    )
    found = ledger.recall("refunds", prefix="c/1")
    assert [entry["id"] for entry in found["entries"]] == [new] and found["totalEntries"] == 1


def test_forgetting_the_live_version_brings_no_older_one_back(ledger):
    first, second = (ledger.put("k", n)["id"] for n in (1, 2))
    assert first in [each["id"] for each in ledger.forget(second)["related"]]
    assert ledger.get("k") is None
    ledger.repair()
    assert ledger.keys() == []
    ledger.put("k", 3)
    assert ledger.get("k") == 3


def test_erasing_a_prefix_leaves_no_word_in_any_file(machine, tmp_path):
    ledger = machine(agent=True)
    ledger.put("c/10/kept", "Bob likes marzipan")
    for text in ("Alice lives in Zanzibar", "Alice moved to Quixotica"):
        ledger.put("c/1/xylophonist", {"wombatfield": text})
    ledger.put("c/1", "Vermilionette")
    ledger.get("c/1/xylophonist")
    ledger.delete("c/1")
    for prefix in ("", " "):
        with pytest.raises(InputError):
            ledger.forget_many(prefix=prefix)
    assert ledger.forget_many(prefix="c/1")["count"] == 4
    held = b"".join(path.read_bytes().lower() for path in tmp_path.rglob("*") if path.is_file())
    words = (b"alice", b"zanzibar", b"quixotica", b"xylophonist", b"wombatfield", b"vermilionette")
    assert [word for word in words if word in held] == [] and b"marzipan" in held
    assert ledger.keys() == ["c/10/kept"] and ledger.audit()["valid"]
