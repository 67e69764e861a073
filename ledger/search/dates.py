"""Parse the days, months and years that a query names into time spans."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from ledger.search.english import MONTHS

Span = tuple[int, int]
"""A half-open range of time, in milliseconds."""

_MONTH = "(?P<month>" + "|".join(f"{name[:3]}(?:{name[3:]})?" for name in MONTHS) + "|sept)"
_DAY = r"(?P<day>[0-3]?\d)(?:st|nd|rd|th)?"
_YEAR = r"(?P<year>(?:19|20)\d\d)"
# The most specific patterns come first. A month alone needs a word before it, or the verb "may" would match.
_DATES = (
    rf"{_YEAR}[-/](?P<month>[01]?\d)(?:[-/]{_DAY})?",
    rf"{_DAY} (?:of )?{_MONTH}\.?(?:,? ?{_YEAR})?",
    rf"{_MONTH}\.? (?:the )?{_DAY}(?:,? ?{_YEAR})?",
    rf"{_MONTH}\.?,? (?:of )?{_YEAR}",
    rf"(?:in|of|during|last|this|early|late|mid|from)[ -]{_MONTH}",
    _YEAR,
)
_RELATIVE = r"\b(?:today|yesterday|(?:this|last) (?:week|month|year)|(\d{1,3}) (day|week)s? ago)\b"
_PREFILTER = re.compile(r"\d|day|this|last|" + "|".join(name[:3] for name in MONTHS))
_YEARS_BACK = 10
_MAX_DATES = 4


def split_dates(query: str, now: datetime) -> tuple[list[Span], str]:
    """Return the spans that a query names, and its other words. Only relative dates use `now`'s zone, not UTC."""
    text = " ".join(query[:2000].casefold().split())
    if not _PREFILTER.search(text):
        return [], text
    dates = [[_parse_relative(match, now)] for match in re.finditer(_RELATIVE, text)]
    text = re.sub(_RELATIVE, "|", text)
    for pattern in _DATES:
        dates += [list(_parse_date(m.groupdict(), now)) for m in re.finditer(rf"\b{pattern}\b", text)]
        text = re.sub(rf"\b{pattern}\b", "|", text)
    return [(_to_ms(start), _to_ms(end)) for date in dates[:_MAX_DATES] for start, end in date], text


def _parse_date(parts: dict[str, str | None], now: datetime) -> Iterator[tuple[datetime, datetime]]:
    year, name, day = parts.get("year"), parts.get("month") or "", parts.get("day")
    months = (number for number, month in enumerate(MONTHS, 1) if month.startswith(name))
    month = int(name) if name.isdecimal() else next(months)
    for number in [int(year)] if year else range(now.year - _YEARS_BACK, now.year + 1):
        with suppress(ValueError):  # 31 June
            start = datetime(number, month, int(day or 1), tzinfo=UTC)
            if day:
                yield start, start + timedelta(days=1)
            else:
                yield start, _next_month(start) if name else start.replace(year=number + 1)


def _parse_relative(match: re.Match[str], now: datetime) -> tuple[datetime, datetime]:
    today = now.replace(hour=0, minute=0, second=0, microsecond=0)
    back = int(match[1] or match[0].startswith(("yesterday", "last")))
    if "week" in match[0]:
        start = today - timedelta(days=today.weekday(), weeks=back)
        return start, start + timedelta(weeks=1)
    if "month" in match[0]:
        start = (today.replace(day=1) - timedelta(days=back)).replace(day=1)
        return start, _next_month(start)
    if "year" in match[0]:
        start = today.replace(year=today.year - back, month=1, day=1)
        return start, start.replace(year=start.year + 1)
    return today - timedelta(days=back), today - timedelta(days=back - 1)


def _next_month(first: datetime) -> datetime:
    return (first + timedelta(days=31)).replace(day=1)


def _to_ms(time: datetime) -> int:
    return int(time.timestamp()) * 1000
