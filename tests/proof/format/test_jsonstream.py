import io
import json
import random

import pytest

from ledger.proof import jsonstream
from ledger.proof.errors import FormatError, LimitError, RuleError
from ledger.proof.jsonstream import JsonStream
from tests.proof.format.test_record import random_value

MIB = 2**20


def read(text):
    """Read an object of arrays, as a bundle is read."""
    stream = JsonStream(io.StringIO(text))
    found = {
        name: list(stream.items()) if stream.peek() == "[" else stream.value() for name in stream.members()
    }
    stream.finish()
    return found


def test_values_are_the_same_wherever_the_reads_are_cut(monkeypatch):
    rng = random.Random(1)
    monkeypatch.setattr(jsonstream, "LOOKAHEAD", 20)
    for _ in range(150):
        monkeypatch.setattr(jsonstream, "CHUNK", rng.randrange(1, 40))
        monkeypatch.setattr(jsonstream, "_MARGIN", rng.choice([1, 1, 8]))
        awkward = "".join(rng.choices('\\"[]{}x', k=80))
        items = [random_value(rng), {"s": awkward, "t": [awkward]}, {}, awkward, []]
        items += [{"r": random_value(rng)}, 1234567]
        document = {"a": items, awkward: random_value(rng), "": []}
        text = json.dumps(document, indent=rng.choice([None, 0, 50]), ensure_ascii=rng.random() < 0.5)
        assert read(text) == document


@pytest.mark.parametrize(
    "text",
    [
        *("", "{", '{"a"', '{"a":', '{"a":[', '{"a":[{}', '{"a":[{},', '{"a":"', '{"a":1', '{"a":[{"b":['),
        *('{"a":1,}', '{"a" 1}', "{1:1}", '{"a":[1,]}', '{"a":[{}{}]}', '{"a":[{},,{}]}', '{"a":[1}}'),
        *('{"a":1]', '{"a":1}x', '{"a":NaN}', '{"a":-Infinity}', '{"a":01}', '{"a":"\n"}', '{"a":"\\x"}'),
        *("\u00a0{}", "[]"),
    ],
)
def test_what_is_not_json_is_refused(text):
    with pytest.raises(FormatError, match="not JSON"):
        read(text)


def test_a_refusal_names_the_line():
    with pytest.raises(FormatError, match="at line 300,003"):
        read("\n" * 300_000 + '{"a":\n[{"b":\n?}]}\n\n')


@pytest.mark.parametrize("text", ['{"b":1,"a":1,"a":1}', '{"x":[{"b":1,"a":1,"\\u0061":2,"c":3}]}'])
def test_a_duplicate_name_is_refused(text):
    with pytest.raises(RuleError, match="'a' is repeated"):
        read(text)


@pytest.mark.parametrize("number", ["1.0", "1e0", "-0", "1" * 17, "-" + "1" * 17, "1" * 1023])
def test_a_number_that_is_not_plain_never_becomes_an_integer(number):
    assert type(read(f'{{"a":{number}}}')["a"]) is float


@pytest.mark.parametrize(
    ("make", "most", "named"),
    [
        (lambda n: "[" * n + "]" * n, 32, "deeper"),
        (lambda n: "[" * n + "]" * (n - 1) + ",[]]", 32, "deeper"),
        (lambda n: '{"a":' * n + "0" + "}" * n, 32, "deeper"),
        (lambda n: "[" + "{}," * (n - 1) + "0]", 100_000, "arrays and objects"),
        (lambda n: '"' + "é" * (4 * MIB) + "x" * (n - 8 * MIB - 2) + '"', 16 * MIB, "16 MiB"),
        (lambda n: '"' + "😀" * (4 * MIB - 1) + "x" * (n - 16 * MIB + 2) + '"', 16 * MIB, "16 MiB"),
        (lambda n: '["' + "x" * (n - 4) + '"]', 16 * MIB, "16 MiB"),
        (lambda n: "0" + " " * n, 16 * MIB, "white space"),
        (lambda n: "1" * n, 1023, "number"),
    ],
)
def test_each_limit_is_exact(make, most, named):
    assert len(read(f'{{"a":[{make(most)}]}}')["a"]) == 1
    with pytest.raises(LimitError, match=named):
        read(f'{{"a":[{make(most + 1)}]}}')


@pytest.mark.parametrize("value", ['"text"', '["a \\" ] b", {"c": [1]}]', "12345678"])
def test_reading_a_value_stops_soon_after_its_end(value, monkeypatch):
    monkeypatch.setattr(jsonstream, "CHUNK", 3)
    monkeypatch.setattr(jsonstream, "_MARGIN", 1)
    monkeypatch.setattr(jsonstream, "LOOKAHEAD", 2 if value[0] != "1" else 9)
    text = io.StringIO(value + ", 0" * 100)
    assert JsonStream(text).value() == json.loads(value)
    assert text.tell() < len(value) + 6
