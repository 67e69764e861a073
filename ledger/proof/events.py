"""Parses events. One that is unknown or malformed is verified, stored and replicated, but has no effect."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from ledger.proof.checkpoint import Checkpoint
from ledger.proof.errors import FormatError
from ledger.proof.record import HEX_HASH, Json
from ledger.proof.times import time_ms

MAX_CLOCK = 2**53 - 1
MAX_COUNT = 1_000_000
MAX_RELATION = 256
INTENTS = {"archive": "deprecate", "restore": "reinforce"}
"""The `op` that carries each `intent`. Release 1 ignores the intent, and follows the `op` to the same status."""
BRIEFINGS = ("briefing", "resource:briefing", "hook:start", "hook:compact")
"""The `tool` of an `access` that a briefing caused."""
_PROJECT_KEY = re.compile(r"[0-9a-f]{16}")


class Ref(NamedTuple):
    """An event's reference to a record. It is valid only if that exact leaf is at that position."""

    log: str
    position: int
    leaf: bytes

    def members(self) -> Json:
        return {"log": self.log, "index": self.position, "leafHash": self.leaf.hex()}


class Carried(NamedTuple):
    """What a memory takes over from the one with the same text that it supersedes."""

    fitness: int
    accesses: int
    reinforcements: int
    disputed: int = 0
    """0, or 1 if only agents dispute it, or 2 if a person does."""
    briefed: int = 0
    """How many of the accesses were briefings."""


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
    intent: str = ""
    by_person: bool = False
    """For `deprecate`: its `via` is `person`."""
    is_briefing: bool = False
    """For `access`: its `tool` is one of `BRIEFINGS`."""
    carried: Carried | None = None
    projects: tuple[int, ...] = ()
    """For `merge`: the keys of the old projects, then that of the new one."""


def read_event(record: Json) -> Event | None:
    """Parse an event. Return None for a memory, and for an event with an unknown `op` or bad members."""
    try:
        event = Event(record["op"], _integer(record["clock"], 0, MAX_CLOCK), time_ms(record["createdAt"]))
        match event.op:
            case "reinforce" | "deprecate" | "forget" | "undo" | "pin" | "unpin" | "clear":
                intent = str(record.get("intent"))
                known = intent if INTENTS.get(intent) == event.op else ""
                target, by_person = read_ref(record["target"]), record.get("via") == "person"
                return event._replace(targets=(target,), intent=known, by_person=by_person)
            case "access":
                targets = _list(record["targets"])
                counts = tuple(_integer(target["count"], 1, MAX_COUNT) for target in targets)
                refs, is_briefing = tuple(map(read_ref, targets)), record.get("tool") in BRIEFINGS
                return event._replace(targets=refs, counts=counts, is_briefing=is_briefing)
            case "relate":
                ends, relation = (read_ref(record["from"]), read_ref(record["to"])), _text(record["relation"])
                valid = ends[0] != ends[1] and 0 < len(relation) <= MAX_RELATION
                carried = _carried(record.get("carries")) if relation == "supersedes" else None
                return event._replace(targets=ends, relation=relation, carried=carried) if valid else None
            case "merge":
                return event._replace(projects=tuple(map(_project, [*_list(record["from"]), record["to"]])))
            case "decay":
                return event._replace(value=time_ms(_text(record["until"])), sizes=_sizes(record["logs"]))
            case "archive":
                below = _integer(record["below"], 0, 1_000_000)
                return event._replace(value=below, sizes=_sizes(record["logs"]))
            case "recover" | "stamp":
                return event
    except (KeyError, TypeError, FormatError):
        pass
    return None


def recover_event(reason: str, lost: Iterable[Checkpoint]) -> Json:
    """Return the first record of a log that replaces another."""
    logs = [{"log": last.origin, "size": last.size, "root": last.root.hex()} for last in lost]
    return {"op": "recover", "reason": reason, "lost": logs}


def merge_event(old: Iterable[int], new: int) -> Json:
    """Return the event that makes projects one. It has their keys, since a name could not be erased."""
    *others, last = (key.to_bytes(8, signed=True).hex() for key in (*sorted(old), new))
    return {"op": "merge", "from": others, "to": last}


def _project(key: Any) -> int:
    if not _PROJECT_KEY.fullmatch(key):
        raise TypeError
    return int.from_bytes(bytes.fromhex(key), signed=True)


def _carried(members: Any) -> Carried | None:
    """Parse `carries`. A bad one is ignored alone, since release 1 accepts the rest of the event."""
    try:
        return Carried(
            fitness=_integer(members["fitness"], 0, 1_000_000),
            accesses=_integer(members["accesses"], 0, MAX_CLOCK),
            reinforcements=_integer(members["reinforcements"], 0, MAX_CLOCK),
            disputed=_integer(members.get("disputed", 0), 0, 2),
            briefed=_integer(members.get("briefed", 0), 0, MAX_CLOCK),
        )
    except (KeyError, TypeError):
        return None


def read_ref(members: Any) -> Ref:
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
