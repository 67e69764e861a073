"""Parses events. One that is unknown or malformed is verified, stored and replicated, but has no effect."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from ledger.format.errors import FormatError
from ledger.format.record import HEX_HASH, Json
from ledger.format.times import time_ms
from ledger.tlog.checkpoint import Checkpoint

MAX_CLOCK = 2**53 - 1
MAX_COUNT = 1_000_000
MAX_RELATION = 256


class Ref(NamedTuple):
    """An event's reference to a record. It is valid only if that exact leaf is at that position."""

    log: str
    position: int
    leaf: bytes

    def members(self) -> Json:
        return {"log": self.log, "index": self.position, "leafHash": self.leaf.hex()}


class Event(NamedTuple):
    op: str
    clock: int
    at: int
    targets: tuple[Ref, ...] = ()
    """For `relate`: from, then to."""
    counts: tuple[int, ...] = ()
    """For `access`: one for each target."""
    relation: str = ""
    value: int = 0
    """For `decay`, the time that it charges up to; for `archive`, the fitness below which it archives."""
    sizes: tuple[tuple[str, int], ...] = ()
    """For `decay` and `archive`: they apply to the memories within these sizes of these logs."""


def read_event(record: Json) -> Event | None:
    """Parse an event. Return None for a memory, and for an event with an unknown `op` or bad members."""
    try:
        event = Event(record["op"], _integer(record["clock"], 0, MAX_CLOCK), time_ms(record["createdAt"]))
        match event.op:
            case "reinforce" | "deprecate" | "forget" | "undo":
                return event._replace(targets=(_ref(record["target"]),))
            case "access":
                targets = _list(record["targets"])
                counts = tuple(_integer(target["count"], 1, MAX_COUNT) for target in targets)
                return event._replace(targets=tuple(map(_ref, targets)), counts=counts)
            case "relate":
                ends, relation = (_ref(record["from"]), _ref(record["to"])), _text(record["relation"])
                valid = ends[0] != ends[1] and 0 < len(relation) <= MAX_RELATION
                return event._replace(targets=ends, relation=relation) if valid else None
            case "decay":
                return event._replace(value=time_ms(_text(record["until"])), sizes=_sizes(record["logs"]))
            case "archive":
                below = _integer(record["below"], 0, 1_000_000)
                return event._replace(value=below, sizes=_sizes(record["logs"]))
            case "recover":
                return event
    except (KeyError, TypeError, FormatError):
        pass
    return None


def recover_event(reason: str, lost: Iterable[Checkpoint]) -> Json:
    """Return the first record of a log that replaces another."""
    logs = [{"log": last.origin, "size": last.size, "root": last.root.hex()} for last in lost]
    return {"op": "recover", "reason": reason, "lost": logs}


def _ref(members: Any) -> Ref:
    if not HEX_HASH.fullmatch(members["leafHash"]):
        raise TypeError
    return Ref(
        _text(members["log"]), _integer(members["index"], 0, MAX_CLOCK), bytes.fromhex(members["leafHash"])
    )


def _sizes(logs: Any) -> tuple[tuple[str, int], ...]:
    sizes = tuple((_text(log["log"]), _integer(log["size"], 0, MAX_CLOCK)) for log in _list(logs))
    if len(dict(sizes)) < len(sizes):
        raise TypeError
    return sizes


def _integer(value: Any, least: int, most: int) -> int:
    if type(value) is not int or not least <= value <= most:
        raise TypeError
    return value


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError
    return value


def _list(value: Any) -> list[Any]:
    if not isinstance(value, list):
        raise TypeError
    return value
