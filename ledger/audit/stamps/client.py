"""Ask one service for one stamp, and verify its answer. Only a checkpoint, its hash or a proof is sent."""

import http.client
import secrets
import time
import urllib.request
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ledger.memory.stampers import Service, to_trusted
from ledger.proof.checkpoint import Checkpoint
from ledger.proof.cosignature import UnsupportedKeyError, WitnessKey, find_cosignature, format_request
from ledger.proof.errors import FormatError
from ledger.proof.note import NoteError, from_decimal
from ledger.proof.record import Json
from ledger.proof.stamps import MAX_TOKEN_BYTES, Stamp, stamp_event
from ledger.proof.verifier.services import check_stamp

_CONFLICT, _INCONSISTENT = 409, 422
_ATTEMPTS = 3
_PATH = "/add-checkpoint"
TOO_SLOW = "it did not answer in time"

Post = Callable[[str, bytes, str], tuple[int, bytes]]
"""Takes a URL, a body and its type, and returns the answer's status and body."""


class Failed(Exception):
    """No stamp came. The message is a clause that says why, and never quotes the service."""


class Refused(Failed):
    """A witness has seen a history that this log does not extend."""


class UnknownLog(Failed):
    """A witness has not been given this log's key."""


class Answer(NamedTuple):
    event: Json
    time: int


def ask(
    service: Service, head: Checkpoint, old_size: int, prove: Callable[[int], Sequence[bytes]], post: Post
) -> Answer:
    """Return a verified stamp of `head`, or raise `Failed`. `prove` gives the consistency proof from a size."""
    if service.key:
        note, token = head.note + _cosign(service, head, old_size, prove, post), None
    else:
        note, token = head.note, _timestamp(service, head.note.encode(), post)
    proven = check_stamp(Stamp(head.size, head._replace(note=note), token), to_trusted([service]))
    if proven is None:
        raise Failed("the time that it signed is not a real one")
    return Answer(stamp_event(note, token), proven.earliest)


def _timestamp(service: Service, data: bytes, post: Post) -> bytes:
    from ledger.proof import rfc3161

    nonce = secrets.randbits(63)
    status, body = post(service.url, rfc3161.build_request(data, nonce), "application/timestamp-query")
    if status != 200:
        raise Failed(f"it answered with HTTP status {status}")
    try:
        token = rfc3161.read_response(body)
        if rfc3161.verify_token(token, data, to_trusted([service]).certificates).nonce != nonce:
            raise Failed("the token has another nonce, so it answers another request")
    except FormatError as error:
        raise Failed(str(error)) from None
    return token


def _cosign(
    service: Service, head: Checkpoint, old_size: int, prove: Callable[[int], Sequence[bytes]], post: Post
) -> str:
    url = service.url.rstrip("/").removesuffix(_PATH) + _PATH
    old_size = old_size if old_size <= head.size else 0
    for _ in range(_ATTEMPTS):
        status, body = post(
            url, format_request(old_size, prove(old_size), head.note), "text/plain; charset=utf-8"
        )
        seen = from_decimal(body.decode("latin-1").strip()) if status == _CONFLICT else None
        if seen is not None and seen > head.size:
            raise Refused(f"it has cosigned {seen:,} records, and the log had only {head.size:,}")
        # Earlier versions of the protocol answer another root at the same size with a conflict.
        if status == _INCONSISTENT or seen == old_size == head.size:
            raise Refused("the log does not extend the checkpoint that it cosigned before")
        if seen is None:
            break
        old_size = seen
    if status in (403, 404):
        raise UnknownLog(f"it does not know this log, or the URL is wrong (HTTP status {status})")
    if status != 200:
        raise Failed(f"it answered with HTTP status {status}")
    try:
        cosignature = find_cosignature(head.note + body.decode(), WitnessKey.parse(service.id))
    except UnsupportedKeyError as error:
        raise Failed(str(error)) from None
    except (NoteError, UnicodeDecodeError):
        raise Failed("the answer is not a cosignature") from None
    if cosignature is None:
        raise Failed("the answer has no cosignature of this checkpoint under its key")
    return cosignature.line


def post_by(deadline: float, url: str, body: bytes, content_type: str) -> tuple[int, bytes]:
    """Send a request, and read a bounded answer by this monotonic time. No redirect is followed."""
    opener = urllib.request.OpenerDirector()
    for handler in (urllib.request.ProxyHandler, urllib.request.HTTPHandler, urllib.request.HTTPSHandler):
        opener.add_handler(handler())
    request = urllib.request.Request(url, body, {"Content-Type": content_type, "User-Agent": "memseal"})
    answer = b""
    try:
        with opener.open(request, timeout=max(deadline - time.monotonic(), 0.1)) as response:
            while chunk := response.read1(MAX_TOKEN_BYTES):
                if len(answer := answer + chunk) > MAX_TOKEN_BYTES:
                    raise Failed("the answer is larger than 64 KiB")
                if time.monotonic() > deadline:
                    raise Failed(TOO_SLOW)
            return response.status, answer
    except OSError as error:
        cause = getattr(error, "reason", None) or error
        why = getattr(cause, "strerror", None) or "the connection failed"
        raise Failed(
            TOO_SLOW if isinstance(cause, TimeoutError) else f"it cannot be reached ({why})"
        ) from None
    except (http.client.HTTPException, ValueError):
        raise Failed("the answer is not HTTP") from None
