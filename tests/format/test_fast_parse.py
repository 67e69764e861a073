"""The short cut takes nothing that the long way refuses, and gives the same record and bytes."""

import pytest

from ledger.format.errors import FormatError
from ledger.format.fast_parse import MatchedMemory, match_memory, read_record
from ledger.format.record import canonical, content_hash, entry_hash, parse_record

TIME = "2026-02-28T09:15:00.000Z"


def memory(content='é "a"\\\n', created=TIME, **members):
    hashes = {"contentHash": content_hash(content), "prevHash": None}
    hashes["entryHash"] = entry_hash(hashes["contentHash"], None, created)
    place = {"log": "memseal/" + "a" * 32, "index": 10, "nonce": "b" * 32, "op": "remember", "id": "mem_1"}
    return canonical(
        place
        | hashes
        | {"content": content, "createdAt": created, "tags": ["a", "b"], "type": "fact"}
        | members
    )


def outcome(parse, raw):
    try:
        return parse(raw)
    except FormatError as error:
        return str(error)


FULL = memory(category="c", client="d", project="p", source={"at": TIME, "kind": "file"})


def test_the_usual_memory_takes_the_short_cut():
    for raw in (memory(), FULL):
        found, end = match_memory(f"[{raw.decode()},", 1)
        assert (found, found.raw, end) == (parse_record(raw), raw, len(raw.decode()) + 1)
        assert isinstance(read_record(raw), MatchedMemory)


def test_every_change_of_one_byte_gets_the_same_answer_both_ways():
    for at in range(len(FULL) + 1):
        for new in (b"", b'"', b"\\", b",", b" ", b"0", b"A", b"/", b"\n", b"\xff", b"\\/", b"\\u0041"):
            for raw in (FULL[:at] + new + FULL[at:], FULL[:at] + new + FULL[at + 1 :]):
                assert outcome(read_record, raw) == outcome(parse_record, raw)


@pytest.mark.parametrize(
    "raw",
    [
        memory(tags=["t"] * 101),
        memory(tags=["t" * 257]),
        memory(index=2**53),
        memory("x" * (2**20 + 1)),
        memory(created="2026-02-30T09:15:00.000Z"),
        memory(source={"at": "soon", "kind": "file"}),
        memory("/").replace(b'"/"', b'"\\/"'),
        memory("A").replace(b'"A"', b'"\\u0041"'),
        memory("\ufffd").replace("\ufffd".encode(), b"\xff"),
    ],
    ids=range(9),
)
def test_the_short_cut_keeps_every_rule(raw):
    with pytest.raises(FormatError):
        read_record(raw)
