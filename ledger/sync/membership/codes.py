"""Invitation codes, and the requests that answer them. No I/O."""

import base64
import hmac
import re
from hashlib import sha256
from typing import TypedDict

from ledger.errors import InputError
from ledger.proof.note import SigningKey
from ledger.proof.record import canonical, is_count
from ledger.proof.text import quoted, unquote
from ledger.store.health import verify_checkpoint
from ledger.sync.membership import messages as m
from ledger.sync.membership.messages import MembershipError, digest, require

MAX_REQUEST_BYTES = 1 << 20
_PREFIX = "memseal1"
_CHECKSUM_BYTES = 4
_YEAR_9999_MS = 253_370_764_800_000


class Code(TypedDict):
    location: str
    home: str | None
    """The same folder from `~`, if it lies under the inviter's home."""
    space: str
    team: str | None
    """None in a code for another of the inviter's own machines."""
    projects: list[str]
    inviter: str
    """Whom the newcomer waits for, by name."""
    roster: str
    key: str
    recipient: str
    expires: int
    secret: str


class Body(TypedDict):
    code: str
    """The hash of the whole code, so that the request fits no altered one."""
    key: str
    recipient: str
    machine: str
    earlier: dict[str, str | None]
    """The newcomer's retired keys, each with the last checkpoint whose records it holds."""


class Request(TypedDict):
    body: Body
    note: str
    mac: str


def _is_path(value: object) -> bool:
    return type(value) is str and 0 < len(value) <= 4096 and value.isprintable()


_is_code = m.record(
    location=_is_path,
    home=m.optional(_is_path),
    space=m.is_id,
    team=m.optional(m.is_name),
    projects=m.array(m.is_name),
    inviter=m.is_name,
    roster=m.is_hash,
    key=m.is_key,
    recipient=m.is_recipient,
    expires=lambda value: is_count(value) and value < _YEAR_9999_MS,
    secret=m.is_hash,
)
_is_request = m.record(
    body=m.record(
        code=m.is_hash,
        key=m.is_key,
        recipient=m.is_recipient,
        machine=m.is_name,
        earlier=m.mapping(m.is_key, m.optional(m.is_note)),
    ),
    note=m.is_note,
    mac=m.is_hash,
)


def format_code(code: Code) -> str:
    """Return the code in letters and digits alone, which no shell or chat program changes."""
    if not _is_code(code):
        raise InputError("The sync location's name is too long or unprintable for a code. Choose another.")
    content = canonical(code)
    return _PREFIX + base64.b32encode(content + _checksum(content)).decode().rstrip("=").lower()


def parse_code(pasted: str) -> Code:
    """Parse a code that a person pasted, with any quotes around it and line breaks in it."""
    text = "".join(unquote(pasted).split()).lower()
    try:
        require(text.startswith(_PREFIX), f"it does not start with {_PREFIX}")
        data = _decode(text.removeprefix(_PREFIX))
        content, checksum = data[:-_CHECKSUM_BYTES], data[-_CHECKSUM_BYTES:]
        require(checksum == _checksum(content), "it is incomplete or mistyped")
        code: Code = m.parse(content, _is_code)
    except MembershipError as error:
        raise InputError(
            f"That is not an invitation code: {error}. Copy all that `memseal invite` printed."
        ) from None
    return code


def parse_fingerprint(pasted: str) -> str:
    """Parse a whole fingerprint, in any case or grouping, or take it from a key. A prefix could be forged."""
    text = unquote(pasted).lower().removeprefix("memseal/").partition("+")[0]
    digits = re.sub(r"[\s:.,-]", "", text)
    if not m.is_id(digits):
        raise InputError(
            f"{quoted(pasted)} is not a fingerprint. Pass all 32 digits that `memseal join` printed on the new "
            "machine, in quotes if they have spaces."
        )
    return digits


def _decode(text: str) -> bytes:
    try:
        return base64.b32decode(text + "=" * (-len(text) % 8), casefold=True)
    except ValueError:
        return b""


def _checksum(content: bytes) -> bytes:
    return sha256(content).digest()[:_CHECKSUM_BYTES]


def make_request(
    code: Code, key: SigningKey, recipient: str, machine: str, earlier: dict[str, str | None]
) -> Request:
    body = Body(
        code=digest(code), key=str(key.verifier), recipient=recipient, machine=machine, earlier=earlier
    )
    return Request(body=body, note=m.sign("join", body, key), mac=_mac(code, body))


def parse_request(content: bytes) -> Request:
    request: Request = m.parse(content, _is_request)
    return request


def check_request(request: Request, code: Code) -> None:
    """Raise MembershipError unless the request's maker has both this code and the key that it asks for."""
    body = request["body"]
    require(body["code"] == digest(code), "it answers another code")
    require(hmac.compare_digest(request["mac"], _mac(code, body)), "it was not made with the code")
    require(m.is_signed("join", body, request["note"], body["key"]), "its signature is bad")
    for key, limit in body["earlier"].items():
        require(key != body["key"] and (not limit or verify_checkpoint(limit, key)), "an earlier key is bad")


def _mac(code: Code, body: Body) -> str:
    return hmac.new(bytes.fromhex(code["secret"]), canonical(body), sha256).hexdigest()
