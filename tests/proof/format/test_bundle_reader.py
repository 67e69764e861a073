import io
import itertools
import json

import pytest

from ledger.proof.bundle_reader import BundleReader
from ledger.proof.errors import FormatError, LimitError, RuleError

HEADER = {"format": "verifiable-memory-bundle", "version": "1", "key": "k", "logs": []}


class Counted(io.BytesIO):
    rewinds = 0

    def seek(self, *args):
        self.rewinds += 1
        return super().seek(*args)


def read(members):
    """Return the header before any item was read, the items, and how often the file was rewound."""
    stream = Counted(b"skip" + json.dumps(members).encode())
    stream.read(4)
    reader = BundleReader(stream)
    reader.open()
    return dict(reader.header), {name: list(items) for name, items in reader.arrays()}, stream.rewinds


def test_the_header_is_known_before_any_item_in_every_order():
    arrays = {"entries": [1, 2], "events": [3]}
    for pairs in itertools.permutations({**HEADER, **arrays}.items()):
        header_first = {name for name, _ in pairs[:4]} == HEADER.keys()
        assert read(dict(pairs)) == (HEADER, arrays, 0 if header_first else 1)


def test_an_old_bundle_is_read_once():
    header = {"format": "verifiable-memory-bundle", "version": "0.1"}
    assert read({**header, "entries": [1]}) == (header, {"entries": [1]}, 0)


def test_an_array_is_not_a_bundle():
    with pytest.raises(FormatError, match="not a JSON object"):
        read([HEADER])


def test_a_forged_member_name_is_never_reported_as_a_location():
    reader = BundleReader(io.BytesIO(b'{"\\nVERIFIED": {"a": 1, "a": 2}}'))
    with pytest.raises(RuleError):
        reader.open()
    assert reader.location == "bundle"


HEADER_CHARS = len(json.dumps(HEADER, separators=("", ""))) - 2


@pytest.mark.parametrize(
    ("make", "most"),
    [
        (lambda n: {**HEADER, **dict.fromkeys(map(str, range(n - 4)))}, 100),
        (lambda n: {**HEADER, "a": "x" * (n - HEADER_CHARS - 5)}, 16 * 2**20),
        (lambda n: {"entries": ["x" * 61] * n + ["x" * 62], **HEADER}, 1000),
    ],
    ids=["members", "characters", "short items"],
)
def test_each_limit_is_exact(make, most):
    assert HEADER.items() <= read(make(most))[0].items()
    with pytest.raises(LimitError):
        read(make(most + 1))
