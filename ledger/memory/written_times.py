"""Converts the time formats that people and other programs write to the one that records use.

A time with no zone is UTC, so that a file yields the same records on every machine.
"""

import re
from datetime import UTC, datetime, time, timedelta

from ledger.search.english import MONTHS

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

_NUMBER = re.compile(r"\d{9,19}(\.\d+)?")
_POWERSHELL = re.compile(r"/Date\((\d{1,15})(?:[+-]\d{4})?\)/")
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? ")
_CLOCK = re.compile(
    r"(?:,? (?:at )?|t)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<part>\d+))?)?"
    r" ?(?P<half>[ap]m)? ?(?:z|utc|gmt)? ?(?:(?P<sign>[+-])(?P<hours>\d\d):?(?P<minutes>[0-5]\d)?)?"
    r"(?: \([^()]*\))?$"
)
_CLOCK_BEFORE_YEAR = re.compile(
    r"^([a-z]{3} \d\d?)( \d\d:\d\d:\d\d(?: [a-z]+)?)( \d{4})"
)  # as `date` and git print it
_YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)")
_YEAR_LAST = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4})")
_DAY_MONTH = re.compile(r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?[ -](?P<month>[a-z]{3,9})\.?,?[ -](?P<year>\d{4})")
_MONTH_DAY = re.compile(r"(?P<month>[a-z]{3,9})\.? (?P<day>\d\d?)(?:st|nd|rd|th)?,? (?P<year>\d{4})")


class AmbiguousDate(ValueError):
    """A date that reads as two different days."""


def record_time(value: object) -> str:
    """Return a time in the form `2026-01-31T09:15:00.000Z`. Raises ValueError."""
    try:
        moment = _parse_time(value)
        moment = moment.replace(tzinfo=UTC) if moment.tzinfo is None else moment.astimezone(UTC)
    except OverflowError as error:
        raise ValueError(str(error)) from None
    return moment.isoformat(timespec="milliseconds")[:-6] + "Z"


def _parse_time(value: object) -> datetime:
    if isinstance(value, dict) and value.keys() == {"micros"}:  # DuckDB's timestamp, as Node prints it
        return EPOCH + timedelta(microseconds=int(str(value["micros"])))
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise ValueError("neither text nor a number")
    text = str(value).strip()
    if len(text) > 80:
        raise ValueError("too long")
    if _NUMBER.fullmatch(text):
        return _parse_epoch(text)
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        if match := _POWERSHELL.fullmatch(text):
            return EPOCH + timedelta(milliseconds=int(match[1]))
        return _parse_text(_WEEKDAY.sub("", " ".join(text.lower().split())))


def _parse_epoch(number: str) -> datetime:
    """Parse Unix time in seconds, milli-, micro- or nanoseconds. The number of digits decides which."""
    whole, _, part = number.partition(".")
    finer = max(0, (len(whole) - 9) // 3)
    micros = int(whole + part.ljust(6, "0")[:6]) // 1000**finer
    return EPOCH + timedelta(microseconds=micros)


def _parse_text(text: str) -> datetime:
    text = _CLOCK_BEFORE_YEAR.sub(r"\1\3\2", text)
    clock = _CLOCK.search(text)
    if clock is None:
        return _parse_date(text)
    hour = int(clock["hour"])
    if clock["half"]:
        if not 1 <= hour <= 12:
            raise ValueError("no such hour")
        hour = hour % 12 + (12 if clock["half"] == "pm" else 0)
    micros = int((clock["part"] or "").ljust(6, "0")[:6])
    time_of_day = time(hour, int(clock["minute"]), int(clock["second"] or 0), micros)
    moment = datetime.combine(_parse_date(text[: clock.start()]), time_of_day)
    offset = timedelta(hours=int(clock["hours"] or 0), minutes=int(clock["minutes"] or 0))
    return moment + offset if clock["sign"] == "-" else moment - offset


def _parse_date(text: str) -> datetime:
    if match := _YEAR_FIRST.fullmatch(text):
        return datetime(int(match[1]), int(match[2]), int(match[3]))
    if match := _YEAR_LAST.fullmatch(text):
        first, second, year = int(match[1]), int(match[3]), int(match[4])
        if match[2] == "." or first > 12 or first == second:  # with dots, the day comes first
            return datetime(year, second, first)
        if second > 12:
            return datetime(year, first, second)
        raise AmbiguousDate(text)
    if match := _DAY_MONTH.fullmatch(text) or _MONTH_DAY.fullmatch(text):
        for number, name in enumerate(MONTHS, 1):
            if name.startswith(match["month"]):
                return datetime(int(match["year"]), number, int(match["day"]))
    raise ValueError("not a date")
