"""Validate a caller's arguments, and convert them to the form that records and queries use."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from functools import partial
from typing import Any

from ledger.errors import InputError, argument, for_program
from ledger.memory.author import to_session
from ledger.proof.errors import FormatError
from ledger.proof.members import OPTIONAL, Member, list_given
from ledger.proof.record import MAX_CONTENT_BYTES, MAX_LABEL_CHARS, MAX_TAGS, Json
from ledger.proof.text import quoted
from ledger.proof.times import format_time, now_ms
from ledger.search.filters import Filters
from ledger.store.index.fitness import FULL
from ledger.system.git import Project

TYPES = ("fact", "preference", "episodic", "context", "antipattern", "correction")

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_DATE = re.compile(r"(?P<year>\d{4})(?:[-/](?P<month>\d\d?)(?:[-/](?P<day>\d\d?))?)?")
_COMPACT_DATE = re.compile(r"(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)")
_DURATION = re.compile(r"(?:in |\+)?(?P<number>\d{1,12}(?:\.\d+)?) ?(?P<unit>[a-z]+)", re.ASCII)
_UNITS = {
    ("s", "sec", "secs", "second", "seconds"): timedelta(seconds=1),
    ("m", "min", "mins", "minute", "minutes"): timedelta(minutes=1),
    ("h", "hr", "hrs", "hour", "hours"): timedelta(hours=1),
    ("d", "day", "days"): timedelta(days=1),
    ("w", "week", "weeks"): timedelta(weeks=1),
    ("mo", "month", "months"): timedelta(days=30),
    ("y", "year", "years"): timedelta(days=365),
}
_DAYS_AHEAD = {"yesterday": -1, "today": 0, "tomorrow": 1}
_INSTANT = timedelta(milliseconds=1)
TIME_EXAMPLES = "2026-01-31, 2026-01-31T09:15:00Z, yesterday, or 2d for two days ago"
NEVER = "never"
_limit_error = partial(InputError, code="limit_exceeded")


def check_text(name: str, value: object) -> str:
    if not isinstance(value, str):
        raise InputError(argument(name) + " must be text. Pass it as a string.")
    try:
        value.encode()
    except UnicodeEncodeError:
        raise InputError(
            argument(name) + " is not valid Unicode: it has a lone surrogate, or bytes that are not UTF-8. "
            "Nothing was stored. Send it again as UTF-8."
        ) from None
    return value


def check_content(value: object, name: str = "content") -> str:
    text = check_text(name, value)
    if not text.strip():
        raise InputError(argument(name) + " is empty." + for_program(" Pass the text to store."))
    if len(text.encode()) > MAX_CONTENT_BYTES:
        raise _limit_error(argument(name) + " is past the limit of 1 MiB. Split it into smaller memories.")
    return text


def check_label(name: str, value: object) -> str | None:
    """Return the label, or None if it is absent or blank."""
    text = "" if value is None else check_text(name, value)
    if len(text) > MAX_LABEL_CHARS:
        raise _limit_error(
            argument(name) + f" is past the limit of {MAX_LABEL_CHARS} characters. Shorten it."
        )
    return text if text.strip() else None


def check_tags(values: Iterable[str] | None) -> list[str]:
    given = [values] if isinstance(values, str) else list(values or ())
    if len(given) > MAX_TAGS:
        raise _limit_error(
            f"{len(given)} tags are past the limit of {MAX_TAGS}. Use fewer in " + argument("tags") + "."
        )
    return [tag for value in given if (tag := check_label("tags", value))]


def check_member(member: Member, value: Any) -> Any:
    """Return an optional member's value as a record holds it, or None if it is absent or empty."""
    if member.kind == "flag":
        return True if value else None
    if member.kind == "time":
        return check_deadline(member.name, value)
    if member.kind == "label":
        return check_label(member.name, value)
    if member.kind == "path":
        return check_text(member.name, value) if value else None
    given = [value] if isinstance(value, str) else list(value or ())
    if len(given) > member.most:
        raise _limit_error(
            argument(member.name)
            + f" cannot have {len(given)} entries, past the limit of {member.most}. Use fewer."
        )
    labels = (check_label(member.name, each) for each in given)
    return list(dict.fromkeys(label.strip() for label in labels if label)) or None


def check_deadline(name: str, value: str | date | timedelta | None) -> str | None:
    """Return the last moment of a date, a time, or a span from now, as a record holds it. None is never."""
    if isinstance(value, timedelta):
        value = f"{max(value.total_seconds(), 0):.3f}s"
    text = "" if value is None else str(value).strip()
    if text.lower() in ("", NEVER):
        return None
    with suppress(InputError, FormatError):
        if (duration := parse_duration(text)) is not None:
            return format_time(now_ms() + duration)
        if isinstance(value, date):
            return format_time(parse_time_span(name, value)[1])
        if not text.isdecimal() or _COMPACT_DATE.fullmatch(text):  # 3600 is more likely seconds than a year
            return format_time(parse_time_span(name, text)[1])
    raise InputError(
        argument(name) + f" is {quoted(text)}, which is not a date, a time or a span up to the year 9999. "
        f"Write it like 2026-01-31, 2026-01-31T09:15:00Z, tomorrow, 12h, 7d or {NEVER}."
    )


def parse_duration(text: str) -> int | None:
    """Return the milliseconds in a span such as `7d` or `2 weeks`, or None if the text is not one."""
    if found := _DURATION.fullmatch(text.strip().lower()):
        for spellings, unit in _UNITS.items():
            if found["unit"] in spellings:
                return round(float(found["number"]) * unit.total_seconds() * 1000)
    return None


def check_given(given: Json) -> Json:
    """Return each optional member that a caller may give, with None for those that they did not."""
    members: Json = dict.fromkeys(member.name for member in list_given())
    if unknown := given.keys() - members.keys():
        raise InputError(
            f"A memory has no {min(unknown)}. Leave it out, or use one of: {', '.join(members)}."
        )
    return members | {name: None if value is False else value for name, value in given.items()}


def check_type(value: object) -> str | None:
    given = check_label("type", value)
    if given and given.strip().lower() not in TYPES:
        raise InputError(argument("type") + f" cannot be {quoted(given)}. Use one of: {', '.join(TYPES)}.")
    return given and given.strip().lower()


def build_draft(text: str, labels: Mapping[str, Any] = {}) -> Json:
    """Return the members of a new memory, for `Writer.append`. `labels` has any of the others, by name."""
    draft: Json = {
        "op": "remember",
        "content": check_content(text),
        "tags": check_tags(labels.get("tags")),
        "type": check_type(labels.get("type")) or "fact",
    }
    for name in ("category", "project", "client"):
        if given := check_label(name, labels.get(name)):
            draft[name] = str(given)
    project = labels.get("project")
    if isinstance(project, Project) and project.checkout and "project" in draft:
        draft["checkout"] = project.checkout
    for member in OPTIONAL:
        if member.name in labels and (value := check_member(member, labels[member.name])) is not None:
            draft[member.name] = value
    return draft


def to_millionths(name: str, value: float) -> int:
    if not 0 <= value <= 1:
        raise InputError(argument(name) + " is a fitness, so it must lie between 0 and 1.")
    return round(value * FULL)


def parse_time_span(name: str, value: str | date) -> tuple[int, int]:
    """Return the first and last millisecond of a year, month, day or instant. A span such as `7d` is that long ago.

    A text's default zone is UTC. A `datetime` with no zone is local time, as it is to Python, and so is a day such
    as `yesterday`, as it is in a query.
    """
    text = value.isoformat() if isinstance(value, date) else check_text(name, value).strip()
    try:
        first, length = (
            (value.astimezone(UTC), _INSTANT) if isinstance(value, datetime) else _parse_span(text)
        )
    except (ValueError, OverflowError, OSError):
        raise InputError(
            argument(name) + f" is {quoted(text)}, which is not a date or time. "
            f"Write it like {TIME_EXAMPLES}."
        ) from None
    start = (first - _EPOCH) // timedelta(milliseconds=1)
    return start, start + length // timedelta(milliseconds=1) - 1


def _parse_span(text: str) -> tuple[datetime, timedelta]:
    from calendar import isleap, monthrange

    if text.lower() in _DAYS_AHEAD:
        return _find_local_day(_DAYS_AHEAD[text.lower()])
    if text.lower() == "now":
        return _EPOCH + timedelta(milliseconds=now_ms()), _INSTANT
    parts = _DATE.fullmatch(text) or _COMPACT_DATE.fullmatch(text)
    if not parts:
        return _parse_other_span(text)
    first = datetime(int(parts["year"]), int(parts["month"] or 1), int(parts["day"] or 1), tzinfo=UTC)
    if parts["day"]:
        return first, timedelta(days=1)
    if parts["month"]:
        return first, timedelta(days=monthrange(first.year, first.month)[1])
    return first, timedelta(days=366 if isleap(first.year) else 365)


def _find_local_day(days_ahead: int) -> tuple[datetime, timedelta]:
    """Return a day's start and its length, which is not 24 hours when the clocks change."""
    day = date.fromtimestamp(now_ms() / 1000) + timedelta(days=days_ahead)
    first, end = (datetime.combine(each, time()).astimezone(UTC) for each in (day, day + timedelta(days=1)))
    return first, end - first


def _parse_other_span(text: str) -> tuple[datetime, timedelta]:
    from ledger.memory.written_times import record_time

    duration = parse_duration(text.lower().removesuffix(" ago")) if text[:1].isdecimal() else None
    if duration is not None:
        return _EPOCH + timedelta(milliseconds=now_ms() - duration), _INSTANT
    with suppress(ValueError):
        instant = datetime.fromisoformat(text.upper())
        return instant if instant.tzinfo else instant.replace(tzinfo=UTC), _INSTANT
    is_instant = ":" in text or text.replace(".", "", 1).isdecimal()
    return datetime.fromisoformat(record_time(text)), _INSTANT if is_instant else timedelta(days=1)


def filters(
    tag: str | None = None,
    type: str | None = None,
    category: str | None = None,
    project: str | None = None,
    since: str | date | None = None,
    until: str | date | None = None,
    *,
    session: str | None = None,
    active_only: bool = False,
) -> Filters:
    """Build filters from a caller's arguments. A blank argument is no filter."""
    tag, category = check_label("tag", tag), check_label("category", category)
    session = (check_label("session", session) or "").strip()
    return Filters(
        tag and tag.casefold(),
        check_type(type),
        category and category.casefold(),
        check_label("project", project),
        parse_time_span("since", since)[0] if since else None,
        parse_time_span("until", until)[1] if until else None,
        active_only,
        session=to_session(session) if session else None,
    )
