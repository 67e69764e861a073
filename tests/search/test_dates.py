from datetime import UTC, datetime, timedelta, timezone

import pytest

from ledger.search.dates import split_dates

NOW = datetime(2026, 3, 11, 9, tzinfo=UTC)  # a Wednesday


def spans(query, now=NOW):
    return [
        " ".join(datetime.fromtimestamp(ms / 1000, UTC).isoformat()[:13].removesuffix("T00") for ms in span)
        for span in split_dates(query, now)[0]
    ]


@pytest.mark.parametrize(
    ("query", "span"),
    [
        ("what broke on 2023-05-08", "2023-05-08 2023-05-09"),
        ("on 8 May, 2023", "2023-05-08 2023-05-09"),
        ("the 8th of May 2023", "2023-05-08 2023-05-09"),
        ("on May 8, 2023?", "2023-05-08 2023-05-09"),
        ("Sept. 30th 2023", "2023-09-30 2023-10-01"),
        ("in December 2023", "2023-12-01 2024-01-01"),
        ("2024/02", "2024-02-01 2024-03-01"),
        ("back in 2019", "2019-01-01 2020-01-01"),
        ("what did we do today", "2026-03-11 2026-03-12"),
        ("Yesterday's bug", "2026-03-10 2026-03-11"),
        ("3 days ago", "2026-03-08 2026-03-09"),
        ("last week", "2026-03-02 2026-03-09"),
        ("2 weeks ago", "2026-02-23 2026-03-02"),
        ("this month", "2026-03-01 2026-04-01"),
        ("last month", "2026-02-01 2026-03-01"),
        ("last year", "2025-01-01 2026-01-01"),
    ],
)
def test_a_date_is_read(query, span):
    assert spans(query) == [span]


@pytest.mark.parametrize(
    "query", ["may I deploy", "march on", "port 8080", "31 June 2023", "2023-13-01", "2023-00"]
)
def test_other_text_is_not_a_date(query):
    assert spans(query) == []


def test_without_a_year_it_is_any_recent_one():
    assert {"2020-05-01 2020-06-01", "2026-05-01 2026-06-01"} < set(spans("what happened in May"))
    assert spans("on 29 February") == [f"{year}-02-29 {year}-03-01" for year in (2016, 2020, 2024)]


def test_yesterday_follows_the_local_clock():
    now = NOW.astimezone(timezone(timedelta(hours=-10)))
    assert spans("yesterday", now) == ["2026-03-09T10 2026-03-10T10"]
