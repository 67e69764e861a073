"""Stamps, which are outsiders' signed times over a log's checkpoints, and the windows that they prove."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from itertools import accumulate
from typing import NamedTuple, NotRequired, TypedDict

from ledger.proof.checkpoint import ClaimedCheckpoint, peek_checkpoint
from ledger.proof.note import NoteError, from_base64, to_base64
from ledger.proof.receipts import read_receipt
from ledger.proof.record import Json
from ledger.proof.times import format_time, time_ms

TOLERANCE_MS = 5 * 60_000
"""How far outside its window a date may lie, since no two clocks agree."""
MAX_TOKEN_BYTES = 1 << 16
_PAST_ANY_INDEX = 1 << 53


class Stamp(NamedTuple):
    position: int
    """The index of its own record."""
    checkpoint: ClaimedCheckpoint
    """Its note has any cosignatures."""
    token: bytes | None
    """An RFC 3161 token over the note."""
    is_foreign: bool = False
    """Whether the checkpoint is of another log than the one that holds the stamp."""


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
    is_foreign = checkpoint.origin != record["log"]
    if (
        not (is_foreign or checkpoint.size <= record["index"])
        or token is None
        or len(token) > MAX_TOKEN_BYTES
    ):
        return None
    return Stamp(record["index"], checkpoint, token or None, is_foreign)


class Dates(NamedTuple):
    """What a record says about time, in milliseconds."""

    appended: int
    """Its `createdAt`, or a copied memory's `source.at`."""
    latest: int
    """The latest of all its dates. The others may precede its window, but none can follow it."""


def read_dates(record: Json) -> Dates:
    """Return a record's dates. An imported memory's own is left out: a file's times may lack a zone, and lie ahead."""
    created = time_ms(record["createdAt"])
    if record["op"] == "remember" and "source" in record:
        copied = time_ms(record["source"]["at"])
        return Dates(copied, copied if record.get("via") == "import" else max(copied, created))
    receipt = read_receipt(record)
    return Dates(created, max(created, time_ms(receipt.shown_at)) if receipt else created)


class ProvenTime(NamedTuple):
    """What one verified stamp shows of one log. The service's time lay from `earliest` to `latest`."""

    position: int
    """The log's records after this index were written later."""
    size: int
    """Its records below this index existed by then."""
    earliest: int
    latest: int
    signers: tuple[str, ...] = ()
    """The ids of the services that signed it."""

    def as_lower_bound(self) -> "ProvenTime":
        """Return what it shows of the log that holds it, whatever its checkpoint is of."""
        return self._replace(size=0)

    def as_upper_bound(self) -> "ProvenTime":
        """Return what it shows of the log that its checkpoint is of, wherever it is held."""
        return self._replace(position=_PAST_ANY_INDEX)


class WindowMembers(TypedDict):
    notBefore: str | None
    notAfter: str | None
    falseDate: NotRequired[bool]


class Window(NamedTuple):
    """When a record was appended, in milliseconds. None is an open end."""

    not_before: int | None
    not_after: int | None

    def find_false(self, dates: Dates) -> int | None:
        """Return the date that lies outside the window, if one does."""
        if self.not_before is not None and dates.appended < self.not_before - TOLERANCE_MS:
            return dates.appended
        if self.not_after is not None and dates.latest > self.not_after + TOLERANCE_MS:
            return dates.latest
        return None

    def members(self, dates: Dates) -> WindowMembers:
        first, last = (None if ms is None else format_time(ms) for ms in self)
        members: WindowMembers = {"notBefore": first, "notAfter": last}
        if self.find_false(dates) is not None:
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
