import random
from base64 import b64encode

import pytest

from ledger.proof.stamps import (
    Dates,
    ProvenTime,
    Window,
    Windows,
    describe_window,
    read_dates,
    read_stamp,
    stamp_event,
)
from tests.proof.verifier.forge import NINE, audited, ben

LOG = audited()
STAMP = LOG.records[6]
FIVE_MINUTES = 300_000


def test_a_stamp_is_read_as_it_was_written():
    for token in (None, bytes(1 << 16)):
        stamp = read_stamp(STAMP | stamp_event(LOG.checkpoint(6), token))
        assert (stamp.position, stamp.checkpoint.size, stamp.token, stamp.is_foreign) == (6, 6, token, False)
    assert read_stamp(STAMP | {"index": 0, "checkpoint": ben().checkpoint()}).is_foreign


@pytest.mark.parametrize(
    "change",
    [
        {"op": "access"},
        {"checkpoint": None},
        {"checkpoint": "text"},
        {"checkpoint": LOG.checkpoint(7)},
        {"token": 1},
        {"token": "!"},
        {"token": b64encode(bytes((1 << 16) + 1)).decode()},
    ],
    ids=lambda change: str(change)[:30],
)
def test_a_record_with_a_bad_member_is_no_stamp(change):
    assert read_stamp(STAMP | change) is None


def at(second):
    return f"2026-01-31T09:00:{second:02}.000Z"


@pytest.mark.parametrize(
    ("index", "members", "seconds"),
    [
        (2, {}, (2, 2)),
        (2, {"source": {"at": at(9)}}, (9, 9)),
        (2, {"source": {"at": at(1)}}, (1, 2)),
        (2, {"source": {"at": at(1)}, "via": "import"}, (1, 1)),
        (4, {}, (4, 4)),
        (4, {"shownAt": at(9)}, (4, 9)),
        (5, {"source": {"at": at(1)}}, (5, 5)),
    ],
)
def test_the_dates_of_a_record(index, members, seconds):
    assert read_dates(LOG.records[index] | members) == tuple((NINE + each) * 1000 for each in seconds)


def test_a_date_is_false_beyond_five_minutes_outside_its_window():
    window = Window(NINE * 1000, (NINE + 6) * 1000)
    first, last = window.not_before - FIVE_MINUTES, window.not_after + FIVE_MINUTES
    assert window.members(Dates(first, last)) == {"notBefore": at(0), "notAfter": at(6)}
    assert window.find_false(Dates(first - 1, last)) == first - 1
    assert window.find_false(Dates(first, last + 1)) == last + 1
    assert window.members(Dates(first - 1, last))["falseDate"] is True
    assert Window(None, None).members(Dates(0, 2 * last)) == {"notBefore": None, "notAfter": None}


def test_a_window_is_described_by_the_ends_that_it_has():
    ends = [("A", "B"), (None, "B"), ("A", None), (None, None)]
    assert [describe_window({"notBefore": first, "notAfter": last}) for first, last in ends] == [
        "between A and B",
        "by B",
        "after A, and no later stamp covers it",
        "at a time that no stamp shows",
    ]


def test_each_window_is_the_narrowest_that_the_stamps_give():
    chance = random.Random(1)
    for _ in range(100):
        times = [ProvenTime(*(chance.randrange(12) for _ in range(4))) for _ in range(chance.randrange(6))]
        halves = [half for time in times for half in (time.as_lower_bound(), time.as_upper_bound())]
        for index in range(13):
            first = max((time.earliest for time in times if time.position < index), default=None)
            last = min((time.latest for time in times if time.size > index), default=None)
            assert Windows(times).find(index) == Windows(halves).find(index) == (first, last)


def test_a_bound_of_one_side_says_nothing_of_the_other():
    time = ProvenTime(1, 9, 100, 200)
    assert Windows([time.as_lower_bound()]).find(0) == (None, None)
    assert Windows([time.as_upper_bound()]).find(1 << 40) == (None, None)
