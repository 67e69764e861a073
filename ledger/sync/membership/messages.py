"""What rosters, codes and requests share: JSON of a fixed shape, and signatures over it. No I/O."""

import json
import re
from collections.abc import Callable
from hashlib import sha256
from typing import Any, Literal

from ledger.errors import IntegrityError
from ledger.proof.checkpoint import log_key
from ledger.proof.note import NoteError, SigningKey, open_note
from ledger.proof.record import HEX_HASH, MAX_LABEL_CHARS, canonical, matches

Shape = Callable[[Any], bool]
Kind = Literal["roster", "join", "renewal"]

_MAX_NOTE_CHARS = 400  # room for one signature


class MembershipError(IntegrityError):
    """A roster, code or request that is malformed or breaks a rule. Its text is a clause that says which."""


def digest(value: Any) -> str:
    return sha256(canonical(value)).hexdigest()


def origin_of(key: str) -> str:
    return key.partition("+")[0]


def fingerprint_of(key: str) -> str:
    """Return the first 128 bits of the key's SHA-256, in hex. They also name its log."""
    return origin_of(key).partition("/")[2]


def sign(kind: Kind, value: Any, key: SigningKey) -> str:
    return key.sign(_text(kind, value))


def is_signed(kind: Kind, value: Any, note: str, key: str) -> bool:
    try:
        return open_note(note, log_key(key)) == _text(kind, value)
    except NoteError:
        return False


def _text(kind: Kind, value: Any) -> str:
    """Return a note's text, which parses as neither a checkpoint nor a bundle's manifest."""
    return f"memseal {kind} 1\nsha256:{digest(value)}\n"


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise MembershipError(otherwise)


def parse(content: bytes, shape: Shape) -> Any:
    try:
        value = json.loads(content)
    except (ValueError, RecursionError):
        raise MembershipError("it is not JSON") from None
    require(shape(value), "it is malformed, or from a newer memseal")
    return value


def record(**members: Shape) -> Shape:
    return lambda v: type(v) is dict and v.keys() == members.keys() and all(members[n](v[n]) for n in v)


def mapping(keys: Shape, values: Shape) -> Shape:
    return lambda v: type(v) is dict and all(map(keys, v)) and all(map(values, v.values()))


def array(items: Shape) -> Shape:
    return lambda v: type(v) is list and all(map(items, v))


def optional(shape: Shape) -> Shape:
    return lambda v: v is None or shape(v)


def text(pattern: str | re.Pattern[str]) -> Shape:
    compiled = re.compile(pattern)
    return lambda v: matches(compiled, v)


def is_flag(value: Any) -> bool:
    return type(value) is bool


def is_name(value: Any) -> bool:
    return type(value) is str and 0 < len(value) <= MAX_LABEL_CHARS and value.isprintable()


def is_key(value: Any) -> bool:
    try:
        return type(value) is str and bool(log_key(value))
    except NoteError:
        return False


is_hash = text(HEX_HASH)
is_id = text("[0-9a-f]{32}")
is_note = text(f"[\n -~—]{{1,{_MAX_NOTE_CHARS}}}")
is_recipient = text("age1[02-9ac-hj-np-z]{58}")
is_identity = text("AGE-SECRET-KEY-1[02-9AC-HJ-NP-Z]{58}")
