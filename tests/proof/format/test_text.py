"""Keys, times and text as users and their tools supply them."""

import gzip
import io
import random

import pytest

from ledger.errors import InputError
from ledger.proof.checkpoint import new_key, parse_key
from ledger.proof.errors import FormatError, LimitError
from ledger.proof.note import SigningKey
from ledger.proof.text import open_text, printable, quoted
from ledger.proof.times import format_time, now_ms, time_ms

KEY = new_key()
TEXT = "{é 😀\r\n}"


@pytest.mark.parametrize("around", ["{}", "  {}\r\n", '"{}"', " '{}'\n", "`{}`", "“{}”", "\ufeff{}\u00a0"])
def test_a_pasted_key_is_understood(around):
    assert parse_key(around.format(KEY.verifier)) == KEY.verifier != new_key().verifier


def test_a_key_cannot_claim_another_logs_name():
    with pytest.raises(InputError, match="name is not the one"):
        parse_key(str(SigningKey(KEY.name, bytes(32)).verifier))


def test_a_private_key_is_refused_and_not_repeated():
    with pytest.raises(InputError, match="private key") as caught:
        parse_key(KEY.encode())
    assert KEY.encode()[-20:] not in str(caught.value)


@pytest.mark.parametrize(
    ("ms", "text"),
    [
        (0, "1970-01-01T00:00:00.000Z"),
        (-1, "1969-12-31T23:59:59.999Z"),
        (-62135596800000, "0001-01-01T00:00:00.000Z"),
        (253402300799999, "9999-12-31T23:59:59.999Z"),
    ],
)
def test_times_round_trip(ms, text):
    assert (format_time(ms), time_ms(text)) == (text, ms)


def test_now_is_in_milliseconds():
    assert "2025" < format_time(now_ms()) < "2200"
    with pytest.raises(FormatError, match="9999"):
        format_time(now_ms() * 1000)


@pytest.mark.parametrize(
    "text",
    [
        "2026-01-31T24:00:00.000Z",
        "2026-01-31T23:59:60.000Z",
        "2026-02-29T00:00:00.000Z",
        "0000-01-01T00:00:00.000Z",
        "2026-01-31 09:15:00.000Z",
        "2026-01-31T09:15:00.000+00:00",
        "2026-01-31T09:15:00.000Z\n",
        None,
    ],
)
def test_a_time_has_one_format(text):
    with pytest.raises(FormatError):
        time_ms(text)


def test_terminal_control_characters_are_escaped():
    text = "a\x1b[2J\x9b\x07\r\u202e\udc80é😀\tb\r\nc"
    assert printable(text) == "a\\x1b[2J\\x9b\\x07\\r\\u202e\\udc80é😀\tb\nc"
    assert quoted("a\nb") == "'a\\nb'"
    assert (quoted("x" * 60), quoted("x" * 61)) == (f"'{'x' * 60}'", f"'{'x' * 60}…'")


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize(
    ("encoding", "mark"),
    [("utf-8", ""), ("utf-8", "\ufeff"), ("utf-16-le", "\ufeff"), ("utf-16-be", "\ufeff")],
)
def test_each_encoding_is_read_and_the_stream_stays_open(encoding, mark, pack):
    stream = io.BytesIO(pack((mark + TEXT).encode(encoding)))
    with open_text(stream) as text:
        assert text.read() == TEXT
    assert not stream.closed


PACKED = gzip.compress(TEXT.encode() * 9)


@pytest.mark.parametrize(
    "data",
    [
        b"caf\xe9",
        b"\xed\xa0\x80",
        b"\xff\xfea",
        PACKED[:-3],
        PACKED[:-8] + bytes(8),
        PACKED[:10] + b"\xff" * 20,
    ],
    ids=range(6),
)
def test_damaged_bytes_are_refused(data):
    with pytest.raises(FormatError):
        open_text(io.BytesIO(data)).read()


def test_gzip_is_limited_by_its_ratio_not_its_size():
    dense = gzip.compress(b" " * 2**20)
    loose = gzip.compress(random.Random(1).randbytes(2**14).hex().encode() + b" " * 2**20, 1)
    for data in (dense * 32, loose * 33):
        assert len(open_text(io.BytesIO(data)).read()) >= 32 * 2**20
    with pytest.raises(LimitError, match="100 times"):
        open_text(io.BytesIO(dense * 33)).read()
