import random

import pytest
import rfc8785

from ledger.proof.errors import FormatError, LimitError
from ledger.proof.record import canonical, content_hash, entry_hash, is_count, parse_record, record_bytes
from tests.proof.verifier.forge import ana, rehash

RECORDS = ana().records
MEMORY, EVENT = RECORDS[1], RECORDS[3]
TIME = "2026-01-31T09:15:00.000Z"


def nested(depth):
    return [nested(depth - 1)] if depth else 0


def random_value(rng, depth=0):
    kind = rng.randrange(6 if depth < 3 else 4)
    if kind == 0:
        return rng.choice([None, True, False, 0, 2**53 - 1, 1 - 2**53, rng.randrange(-(10**15), 10**15)])
    if kind < 4:
        ranges = [(0, 0xA0), (0x2000, 0x2100), (0xE000, 0x110000)]
        return "".join(chr(rng.randrange(*rng.choice(ranges))) for _ in range(rng.randrange(12)))
    values = [random_value(rng, depth + 1) for _ in range(rng.randrange(5))]
    return values if kind == 4 else {chr(rng.randrange(128)) * rng.randrange(3): value for value in values}


def test_canonical_bytes_are_rfc_8785():
    rng = random.Random(8785)
    for record in [*RECORDS, *({**EVENT, "extra": random_value(rng)} for _ in range(500))]:
        assert canonical(record) == rfc8785.dumps(record)
        assert parse_record(canonical(record)) == record


def test_the_chain_hashes_are_those_of_verifiable_memory_mcp():
    digest = content_hash("The billing service deploys from the release branch every Tuesday.")
    assert digest == "fe634b9c994113bf63f742b8cce584cf26101d37386a508f5d6e6206c88a7519"
    link = entry_hash(digest, None, "2026-12-25T05:10:24.838Z")
    assert link == "161a338a043fbbe5134c4f2d51d064df3bb522ca6bcdfdeece927a0adab09fdf"


@pytest.mark.parametrize("name", sorted(MEMORY.keys() - {"category", "project"}))
def test_each_required_member_is_required(name):
    with pytest.raises(FormatError, match=f"`{name}`"):
        record_bytes({other: value for other, value in MEMORY.items() if other != name})


WRONG = {
    "log": ["memseal/" + "A" * 32, MEMORY["log"] + "\n", "example.com/log", 1],
    "index": [-1, True, "1", None],
    "op": [None, 1],
    "createdAt": ["2026-02-30T09:15:00.000Z", "2026-01-31T09:15:00Z", 0],
    "nonce": ["0" * 31, "0" * 33, "G" * 32],
    "id": [None, 7],
    "type": [["fact"]],
    "category": [None],
    "project": [1],
    "client": [{}],
    "tags": ["a", [1], ["a", None], {}],
    "content": [None, "other text"],
    "contentHash": [MEMORY["contentHash"].upper(), None],
    "prevHash": ["", "x" * 64, 0, None, "0" * 64],
    "entryHash": ["0" * 64],
    "details": ["text", None],
    "source": [
        "salvage",
        {"kind": "salvage"},
        {"at": TIME},
        {"kind": 1, "at": TIME},
        {"kind": "x", "at": "today"},
    ],
}


@pytest.mark.parametrize(
    ("name", "value"), [(name, value) for name, values in WRONG.items() for value in values]
)
def test_a_wrong_member_is_named(name, value):
    with pytest.raises(FormatError, match=f"`{name}`") as caught:
        record_bytes({**MEMORY, name: value})
    assert not isinstance(caught.value, LimitError)


def test_a_previous_hash_must_be_hex_even_when_the_link_matches():
    with pytest.raises(FormatError, match="`prevHash` is missing or is not"):
        record_bytes(rehash({**MEMORY, "prevHash": "not a hash"}))


@pytest.mark.parametrize(
    "members",
    [
        {"proof": []},
        {"é": 1},
        {"n": 1.0},
        {"n": 2**53},
        {"n": -(2**53)},
        {"s": "\ud800"},
        {"deep": nested(30)},
    ],
    ids=ascii,
)
def test_values_that_others_could_read_differently_are_refused_at_any_depth(members):
    for record in ({**EVENT, **members}, {**EVENT, "within": [None, "", members]}):
        with pytest.raises(FormatError):
            record_bytes(record)


def test_an_event_may_have_any_op_and_any_members():
    record = {**EVENT, "op": "", "clock": "wrong", "tags": 1, "deep": nested(29), "index": 2**53 - 1}
    assert parse_record(rfc8785.dumps(record)) == record


@pytest.mark.parametrize(
    ("name", "largest", "more"),
    [
        ("content", "é" * 2**19, "x"),
        ("tags", ["t"] * 100, ["t"]),
        ("category", "😀" * 256, "x"),
        ("extra", [[]] * 99_997, [{}]),
    ],
    ids=lambda value: str(value)[:8],
)
def test_each_limit_is_exact(name, largest, more):
    record_bytes(rehash({**MEMORY, name: largest}))
    with pytest.raises(LimitError, match="limit"):
        record_bytes(rehash({**MEMORY, name: largest + more}))


def test_a_record_has_at_most_8_mib():
    room = 8 * 2**20 - len(canonical({**EVENT, "pad": ""}))
    assert parse_record(canonical({**EVENT, "pad": "x" * room}))
    with pytest.raises(FormatError, match="8 MiB"):
        record_bytes({**EVENT, "pad": "x" * (room + 1)})
    with pytest.raises(FormatError, match="8 MiB"):
        parse_record(b"[" * (8 * 2**20 + 1))


RAW = canonical(MEMORY)


@pytest.mark.parametrize(
    "raw",
    [
        RAW + b" ",
        b"\xef\xbb\xbf" + RAW,
        RAW.replace("ó".encode(), b"\\u00f3"),
        RAW.replace("ó".encode(), b"\xf3"),
        RAW.replace(b'{"', b'{"id":"other","', 1),
        RAW.replace(b'"index":1', b'"index":NaN'),
        RAW.decode().encode("utf-16"),
        b"[]",
        b"",
        b"[" * 100_000,
        b"9" * 100_000,
    ],
    ids=range(11),
)
def test_only_the_canonical_bytes_are_a_record(raw):
    with pytest.raises(FormatError):
        parse_record(raw)


def test_what_a_count_is():
    assert list(filter(is_count, [-1, 0, True, 1.0, "1", 2**53 - 1, 2**53])) == [0, 2**53 - 1]
