"""The fast path accepts nothing that record.py refuses, and returns the same record and bytes."""

import pytest

from ledger.format.errors import FormatError
from ledger.format.fast_parse import MatchedMemory, match_memory, read_record
from ledger.format.record import canonical, content_hash, entry_hash, parse_record

TIME = "2026-02-28T09:15:00.000Z"


def memory(content='é "a"\\\n', created=TIME, **members):
    hashes = {"contentHash": content_hash(content), "prevHash": None}
    hashes["entryHash"] = entry_hash(hashes["contentHash"], None, created)
    common = {"log": "memseal/" + "a" * 32, "index": 10, "nonce": "b" * 32, "op": "remember", "id": "mem_1"}
    fields = {"content": content, "createdAt": created, "tags": ["a", "b"], "type": "fact"}
    return canonical(common | hashes | fields | members)


def outcome(parse, raw):
    try:
        return parse(raw)
    except FormatError as error:
        return str(error)


FULL = memory(category="c", client="d", project="p", source={"at": TIME, "kind": "file"})


def test_a_typical_memory_takes_the_fast_path():
    for raw in (memory(), FULL):
        found, end = match_memory(f"[{raw.decode()},", 1)
        assert (found, found.raw, end) == (parse_record(raw), raw, len(raw.decode()) + 1)
        assert isinstance(read_record(raw), MatchedMemory)


def test_every_one_byte_change_gets_the_same_result_on_both_paths():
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
def test_the_fast_path_enforces_every_rule(raw):
    with pytest.raises(FormatError):
        read_record(raw)
