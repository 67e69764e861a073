"""Times in records have one format, in UTC and to the millisecond: 2026-01-31T09:15:00.000Z."""

import re
import time
from datetime import datetime, timedelta
from functools import lru_cache

from ledger.proof.errors import FormatError

_EPOCH = datetime(1970, 1, 1)
_MILLISECOND = timedelta(milliseconds=1)
_LENGTH = 24
_FORMAT = re.compile(r"\d{4}-\d\d-\d\dT(?:[01]\d|2[0-3]):\d\d:\d\d\.\d{3}Z", re.ASCII)


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def format_time(ms: int) -> str:
    try:
        return (_EPOCH + ms * _MILLISECOND).isoformat(timespec="milliseconds") + "Z"
    except OverflowError:
        raise FormatError("a time must lie between the years 1 and 9999") from None


def time_ms(text: str) -> int:
    ms = _parse(text) if isinstance(text, str) and len(text) == _LENGTH else None
    if ms is None:
        raise FormatError("a time must be a real one, written like 2026-01-31T09:15:00.000Z")
    return ms


def is_time(value: object) -> bool:
    return isinstance(value, str) and len(value) == _LENGTH and _parse(value) is not None


@lru_cache(maxsize=16384)  # an import checks each time of a batch, and then indexes by it
def _parse(text: str) -> int | None:
    if not _FORMAT.fullmatch(text):
        return None
    try:
        return (datetime.fromisoformat(text[:-1]) - _EPOCH) // _MILLISECOND
    except ValueError:
        return None
