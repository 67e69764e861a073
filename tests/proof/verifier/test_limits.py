"""Each limit, passed by far, is refused after reading only a little of the file."""

import gzip
import io
import json

import pytest

from ledger.proof.errors import LimitError
from ledger.proof.verifier.bundle import verify_bundle
from tests.proof.verifier.forge import Log, ben, verify

MIB = 2**20
BUNDLE = ben().export()
HEAD = json.dumps({name: BUNDLE[name] for name in ("format", "version", "key", "logs")}).encode()[:-1]
ITEMS = HEAD + b', "entries": ['
ENTRY = json.dumps(BUNDLE["entries"][0]).encode() + b","


class Endless(io.RawIOBase):
    """A head, and then one filler forever. Reading far into it fails the test."""

    def __init__(self, head, filler):
        self.waiting, self.filler, self.count = head, filler * (1 + 2**16 // len(filler)), 0

    def tell(self):
        return self.count

    def read(self, size):
        self.waiting = self.waiting or self.filler
        data, self.waiting = self.waiting[:size], self.waiting[size:]
        self.count += len(data)
        assert self.count < 18 * MIB
        return data


ENDLESS = {
    "a string": (ITEMS + b'{"content": "', b"x", "16 MiB"),
    "escapes": (ITEMS + b'{"content": "', b'\\"', "16 MiB"),
    "a member's name": (b'{"', b"x", "16 MiB"),
    "a number": (ITEMS, b"1", "number"),
    "a number in an item": (ITEMS + b"[", b"1", "16 MiB"),
    "white space": (ITEMS, b" ", "white space"),
    "nesting": (ITEMS, b"[", "deeper"),
    "objects in an item": (ITEMS + b"[", b"{},", "arrays and objects"),
    "logs": (b'{"logs": [', b"[],", "arrays and objects"),
    "short items before the header": (b'{"entries": [', b"{},", "too short"),
    "members": (b"{" + b"".join(b'"%d": 0,' % number for number in range(101)), b"?", "100 members"),
    "large members": (b'{"a": "%b", "%b": 0' % (b"x" * 9 * MIB, b"x" * 7 * MIB), b"?", "16 MiB or"),
    "a gzip bomb": (
        gzip.compress(b'{"entries": ['),
        gzip.compress(b'"%b",' % (b"x" * 999) * 1000),
        "100 times",
    ),
}


@pytest.mark.parametrize("name", ENDLESS)
def test_an_endless_file_is_refused(name):
    head, filler, limit = ENDLESS[name]
    with pytest.raises(LimitError, match=limit):
        verify_bundle(Endless(head, filler))


@pytest.mark.parametrize("filler", [b"{},", ENTRY], ids=["empty objects", "one valid entry"])
def test_endless_bad_items_stop_the_checks(filler):
    report = verify_bundle(Endless(ITEMS, filler))
    assert (report.exit_code, report.stopped_early, len(report.failures)) == (1, True, 100)


@pytest.mark.parametrize("size", [2**53 - 1, 2**60])
@pytest.mark.parametrize("compact", [False, True])
def test_a_claimed_size_costs_nothing(size, compact):
    log = ben()
    bundle = log.export(compact=compact)
    bundle["logs"][0]["checkpoint"] = log.signer.sign(f"{log.name}\n{size}\n{'A' * 43}=\n")
    assert verify(log.sign(bundle), earlier=[log.checkpoint()]).exit_code == 1


def test_a_memory_past_a_limit_is_refused_with_its_location():
    log = Log("ana")
    log.remember("text", tags=["tag"] * 101)
    with pytest.raises(LimitError, match=r"entries\[0\].*100 tags"):
        verify(log.export())


def test_the_largest_memory_and_many_items_before_the_header_pass():
    log = Log("ana")
    log.remember("\x01" * MIB)
    for _ in range(1100):
        log.event("later")
    assert verify(dict(sorted(log.export(compact=True).items()))).intact
