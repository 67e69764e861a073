"""Stamps, which are outsiders' signed times over a log's checkpoints, and the windows that they prove."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from itertools import accumulate
from typing import NamedTuple, NotRequired, TypedDict

from ledger.format.record import Json
from ledger.format.times import format_time, is_time, time_ms
from ledger.tlog.checkpoint import Checkpoint, peek_checkpoint
from ledger.tlog.encoding import from_base64, to_base64
from ledger.tlog.note import NoteError

TOLERANCE_MS = 5 * 60_000
"""How far outside its window a date may lie, since no two clocks agree."""
MAX_TOKEN_BYTES = 1 << 16


class Stamp(NamedTuple):
    position: int
    """The index of its own record."""
    checkpoint: Checkpoint
    """Its note has any cosignatures."""
    token: bytes | None
    """An RFC 3161 token over the note."""


def stamp_event(note: str, token: bytes | None = None) -> Json:
    return {"op": "stamp", "checkpoint": note} | ({"token": to_base64(token)} if token else {})


def read_stamp(record: Json) -> Stamp | None:
    """Parse a stamp, and verify nothing. Return None for any other record, and for a malformed stamp."""
    note, encoded = record.get("checkpoint"), record.get("token", "")
    if record["op"] != "stamp" or type(note) is not str or type(encoded) is not str:
        return None
    try:
        checkpoint, token = peek_checkpoint(note), from_base64(encoded)
    except NoteError:
        return None
    is_earlier = checkpoint.origin == record["log"] and checkpoint.size <= record["index"]
    if not is_earlier or token is None or len(token) > MAX_TOKEN_BYTES:
        return None
    return Stamp(record["index"], checkpoint, token or None)


def claimed_time(record: Json) -> int:
    """Return when a record says that it was appended. For a copy that is `source.at`, not its older date."""
    source = record.get("source")
    is_copy = type(source) is dict and is_time(source.get("at"))
    return time_ms(record["source"]["at"] if is_copy else record["createdAt"])


class ProvenTime(NamedTuple):
    """What one verified stamp shows. The service's time lay from `earliest` to `latest`."""

    position: int
    size: int
    earliest: int
    latest: int


class WindowMembers(TypedDict):
    notBefore: str | None
    notAfter: str | None
    falseDate: NotRequired[bool]


class Window(NamedTuple):
    """When a record was appended, in milliseconds. None is an open end."""

    not_before: int | None
    not_after: int | None

    def refutes(self, time: int) -> bool:
        """Return whether the time is a false date."""
        is_early = self.not_before is not None and time < self.not_before - TOLERANCE_MS
        return is_early or (self.not_after is not None and time > self.not_after + TOLERANCE_MS)

    def members(self, claimed: int) -> WindowMembers:
        first, last = (None if ms is None else format_time(ms) for ms in self)
        members: WindowMembers = {"notBefore": first, "notAfter": last}
        if self.refutes(claimed):
            members["falseDate"] = True
        return members


def describe_window(window: WindowMembers) -> str:
    first, last = window["notBefore"], window["notAfter"]
    if first and last:
        return f"between {first} and {last}"
    if last:
        return f"by {last}"
    return f"after {first}, and no later stamp covers it" if first else "at a time that no stamp shows"


class Windows:
    """The narrowest window that a log's verified stamps give each of its records."""

    def __init__(self, times: Iterable[ProvenTime]) -> None:
        by_position = sorted(times)
        by_size = sorted(by_position, key=lambda time: time.size)
        self._positions = [time.position for time in by_position]
        self._sizes = [time.size for time in by_size]
        self._not_before = [None, *accumulate((time.earliest for time in by_position), max)]
        self._not_after = [None, *accumulate((time.latest for time in reversed(by_size)), min)][::-1]

    def find(self, index: int) -> Window:
        return Window(
            self._not_before[bisect_left(self._positions, index)],
            self._not_after[bisect_right(self._sizes, index)],
        )
