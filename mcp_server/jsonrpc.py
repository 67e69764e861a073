"""Turns bytes from a client into JSON-RPC messages, or into the reply that refuses them. No I/O.

The mcp package's own reader has no size limit, leaves bad JSON unanswered, and swaps bytes that are not
UTF-8 for U+FFFD, which would have us sign text that nobody sent.
"""

import codecs
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NoReturn

MAX_REQUEST_BYTES = 16 * 1024 * 1024
MAX_DEPTH = 32
MAX_BATCH = 1000

PARSE_ERROR = -32700
INVALID_REQUEST = -32600

TOO_LONG = "The request is longer than the limit of 16 MiB. Send it in smaller parts."
TOO_DEEP = f"The request is nested deeper than the limit of {MAX_DEPTH} levels. Flatten it."
NOT_UTF8 = "The request holds bytes that are not UTF-8, so nothing was done. Send it again as UTF-8."
SURROGATE = (
    "The request holds a lone surrogate (half of a UTF-16 pair), which is not valid Unicode, "
    "so nothing was done. Send whole characters."
)
NOT_JSON_RPC = (
    'This is not a JSON-RPC message. Send one object at a time, with "jsonrpc": "2.0", a "method", '
    'an object as "params", and a string or an integer as "id".'
)

Message = dict[str, Any]
RequestId = int | str

_SURROGATE = re.compile("[\ud800-\udfff]")
_ESCAPED_SURROGATE = re.compile(rb"\\u[dD][89a-fA-F]")

# A client writes "id" either before "params" or after it, so the two ends of a line are enough to find it.
_END_BYTES = 256
_ID = rb'"id"\s*:\s*(?:(0|-?[1-9]\d{0,17})|"([\w.:-]*)")\s*'
_OTHER = rb'"(?:jsonrpc|method)"\s*:\s*"[^"]*"\s*'
_ID_FIRST = re.compile(rb"\s*\{\s*(?:" + _OTHER + rb",\s*)*" + _ID + rb",")
_ID_LAST = re.compile(rb",\s*" + _ID + rb"(?:,\s*" + _OTHER + rb")*\}\s*\Z")


@dataclass(frozen=True)
class Refusal:
    """What to send back in place of handling a request."""

    reply: Message
    batch: "tuple[Message | Refusal, ...]" = ()
    """The members of a batch, to be served instead if the connection's protocol version has batches."""


def read_messages(chunks: Iterable[bytes]) -> Iterator[tuple[Message | Refusal, int]]:
    """Yield each line's message and its size in bytes. At most one line is buffered, up to the limit."""
    pieces = (piece for chunk in chunks for piece in _split_after_newlines(chunk))
    line = bytearray()
    for piece in pieces:
        line += piece
        size = len(line) - 1 if line.endswith(b"\n") else len(line)
        if size > MAX_REQUEST_BYTES:
            head, tail = bytes(line[:_END_BYTES]), bytes(line[-_END_BYTES:])
            line.clear()
            # Answer at once, unless the id that the client is waiting on is still to come.
            id_to_come = b'"method"' in head and not _ID_FIRST.match(head)
            if not id_to_come:
                yield refuse_request(_id_at_ends(head, b""), TOO_LONG), 0
            while not tail.endswith(b"\n") and (more := next(pieces, b"")):
                tail = (tail + more[-_END_BYTES:])[-_END_BYTES:]
            if id_to_come:
                yield refuse_request(_id_at_ends(head, tail), TOO_LONG), 0
        elif line.endswith(b"\n"):
            yield from _parse_line(line)
            line.clear()
    yield from _parse_line(line)


def parse_message(raw: bytes) -> Message | Refusal:
    raw = raw.removeprefix(codecs.BOM_UTF8)
    try:
        text, is_utf8 = raw.decode(), True
    except UnicodeDecodeError:
        # Continue, only to learn which request to refuse.
        text, is_utf8 = raw.decode(errors="replace"), False
    try:
        message = _DECODER.decode(text)
    except RecursionError:
        return refuse_request(find_id(raw), TOO_DEEP)
    except ValueError as error:
        cause = f"This is not JSON ({error}). Send one JSON-RPC message a line."
        return refuse_request(None, cause if is_utf8 else NOT_UTF8, PARSE_ERROR)
    # Nearly every message is cleared by these two scans, without a walk.
    suspect = raw.count(b"[") + raw.count(b"{") > MAX_DEPTH or _ESCAPED_SURROGATE.search(raw)

    def check(value: Any, in_batch: bool = False) -> Message | Refusal:
        if not isinstance(value, dict):
            return refuse_request(None, NOT_JSON_RPC)
        if not _is_json_rpc(value) or (in_batch and value.get("method") == "initialize"):
            return refuse_request(_id_of(value), NOT_JSON_RPC)
        if not is_utf8:
            return _refuse(value, NOT_UTF8)
        if suspect and (problem := _find_problem(value)):
            return _refuse(value, problem)
        return value

    if not isinstance(message, list):
        return check(message)
    if len(message) > MAX_BATCH:
        return refuse_request(
            None, f"A batch holds at most {MAX_BATCH:,} messages. Send it in smaller parts."
        )
    return Refusal(refuse_request(None, NOT_JSON_RPC).reply, tuple(check(each, True) for each in message))


def find_id(raw: bytes) -> RequestId | None:
    """Return a request's id without parsing the request, which may be cut short."""
    return _id_at_ends(raw[:_END_BYTES], raw[-_END_BYTES:])


def is_request(message: Message) -> bool:
    return "method" in message and message.get("id") is not None


def encode_message(message: Message) -> bytes:
    return to_json(message).encode() + b"\n"


def to_json(value: object) -> str:
    """Return compact JSON that can always be sent: a surrogate, as in a path that is not UTF-8, is escaped."""
    return escape_surrogates(_ENCODER.encode(value))


def escape_surrogates(text: str) -> str:
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def _reject_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON value")


_DECODER = json.JSONDecoder(parse_constant=_reject_constant)
_ENCODER = json.JSONEncoder(ensure_ascii=False, check_circular=False, separators=(",", ":"))


def _split_after_newlines(chunk: bytes) -> Iterator[bytes]:
    start = 0
    while start < len(chunk):
        end = chunk.find(b"\n", start) + 1 or len(chunk)
        yield chunk[start:end]
        start = end


def _parse_line(line: bytearray) -> Iterator[tuple[Message | Refusal, int]]:
    raw = bytes(line)
    if raw.removeprefix(codecs.BOM_UTF8).strip():
        yield parse_message(raw), len(raw)


def _is_json_rpc(message: Message) -> bool:
    if message.get("jsonrpc") != "2.0":
        return False
    if "method" not in message:
        return "result" in message or "error" in message
    method, params = message["method"], message.get("params")
    if not isinstance(method, str) or not isinstance(params, dict | None):
        return False
    if "id" in message and message["id"] is None:
        return method.startswith("notifications/")
    return "id" not in message or _id_of(message) is not None


def _find_problem(message: Message) -> str | None:
    level: list[Any] = [message]
    for _ in range(MAX_DEPTH):
        below: list[Any] = []
        for container in level:
            values = [*container, *container.values()] if isinstance(container, dict) else container
            for value in values:
                if isinstance(value, dict | list):
                    below.append(value)
                elif isinstance(value, str) and _SURROGATE.search(value):
                    return SURROGATE
        level = below
    return TOO_DEEP if level else None


def _id_of(message: Message) -> RequestId | None:
    found = message.get("id")
    if type(found) is int or (isinstance(found, str) and not _SURROGATE.search(found)):
        return found
    return None


def _id_at_ends(head: bytes, tail: bytes) -> RequestId | None:
    match = _ID_FIRST.match(head) or _ID_LAST.search(tail)
    return (int(match[1]) if match[1] else match[2].decode()) if match else None


def _refuse(message: Message, text: str) -> Refusal:
    request_id = _id_of(message) if "method" in message else None
    if request_id is None or message["method"] != "tools/call":
        return refuse_request(request_id, text)
    # Clients show a failed call to the model, which can fix it. They may hide a protocol error.
    code = "limit_exceeded" if text == TOO_DEEP else "invalid_input"
    result = build_failure({"status": "error", "code": code, "error": text})
    return Refusal({"jsonrpc": "2.0", "id": request_id, "result": result})


def refuse_request(request_id: RequestId | None, text: str, code: int = INVALID_REQUEST) -> Refusal:
    """An id that is not known is left out, since MCP's schema allows no null there."""
    known = {} if request_id is None else {"id": request_id}
    return Refusal({"jsonrpc": "2.0", **known, "error": {"code": code, "message": text}})


def build_result(*texts: str) -> dict[str, Any]:
    return {"content": [{"type": "text", "text": text} for text in texts], "resultType": "complete"}


def build_failure(reply: dict[str, Any]) -> dict[str, Any]:
    return build_result(reply["error"]) | {"isError": True, "structuredContent": reply}
