"""Records: the JSON objects whose RFC 8785 bytes are a log's leaves. docs/formats.md states each rule."""

import json
import re
from hashlib import sha256
from typing import Any

from ledger.proof.errors import FormatError as FormatError
from ledger.proof.errors import LimitError
from ledger.proof.text import quoted
from ledger.proof.times import is_time

Json = dict[str, Any]

MAX_RECORD_BYTES = 8 << 20
MAX_RECORD_DEPTH = 30
MAX_INTEGER = 2**53 - 1
MAX_CONTENT_BYTES = 1 << 20
MAX_TAGS = 100
MAX_LABEL_CHARS = 256
MAX_CONTAINERS = 100_000

ORIGIN = re.compile(r"memseal/[0-9a-f]{32}")
HEX_HASH = re.compile(r"[0-9a-f]{64}")
NONCE = re.compile(r"[0-9a-f]{32}")
_LABELS = ("id", "type", "category", "project", "client", "tags")

# With ASCII member names and no floats, this is RFC 8785.
_encode = json.JSONEncoder(
    ensure_ascii=False, check_circular=False, sort_keys=True, separators=(",", ":")
).encode


def canonical(value: Any) -> bytes:
    """Return the RFC 8785 form of a value that is known to be valid."""
    return _encode(value).encode()


def content_hash(content: str) -> str:
    return sha256(content.encode()).hexdigest()


def entry_hash(content_hash: str, prev_hash: str | None, created_at: str) -> str:
    """Return verifiable-memory-mcp's chain hash. The inputs are hex and a time, so nothing needs escaping."""
    previous = "null" if prev_hash is None else f'"{prev_hash}"'
    link = f'{{"contentHash":"{content_hash}","prevHash":{previous},"createdAt":"{created_at}"}}'
    return sha256(link.encode()).hexdigest()


def record_bytes(record: Any) -> bytes:
    """Validate a record and return its canonical bytes. Raises FormatError."""
    if type(record) is not dict:
        raise FormatError("the record is not a JSON object")
    if _check_values(record, 1) > MAX_CONTAINERS:
        raise LimitError(f"the record has more than the limit of {MAX_CONTAINERS:,} arrays and objects")
    try:
        raw = canonical(record)
    except UnicodeEncodeError:
        raise FormatError("the record contains a lone surrogate, which is not valid Unicode") from None
    _check_common(record)
    if record["op"] == "remember":
        _check_labels(record)
        check_content(record)
    _check_size(raw)
    return raw


def parse_record(raw: bytes) -> Json:
    """Parse and validate a record, which must be in canonical form."""
    _check_size(raw)
    try:
        record: Json = json.loads(raw.decode())
    except (ValueError, RecursionError):
        raise FormatError("the record is not JSON in UTF-8") from None
    if record_bytes(record) != raw:
        raise FormatError("the record is not in canonical form")
    return record


def is_count(value: object) -> bool:
    """Return whether a value can be an index or a size. In Python, True would pass for 1."""
    return type(value) is int and 0 <= value <= MAX_INTEGER


def is_salvaged(memory: Json) -> bool:
    return bool(memory.get("source", {}).get("kind") == "salvage")


def matches(pattern: re.Pattern[str], value: object) -> bool:
    return type(value) is str and pattern.fullmatch(value) is not None


def _check_size(raw: bytes) -> None:
    if len(raw) > MAX_RECORD_BYTES:
        raise FormatError("the record is larger than 8 MiB")


def _check_values(container: Any, depth: int) -> int:
    """Check the names and numbers at every depth, and return the number of arrays and objects."""
    if depth > MAX_RECORD_DEPTH:
        raise FormatError(f"the record is nested more than {MAX_RECORD_DEPTH} deep")
    if type(container) is dict:
        if "proof" in container or not "".join(container).isascii():
            raise FormatError("the record has a member whose name is `proof` or is not ASCII")
        container = container.values()
    count = 1
    for value in container:
        kind = type(value)
        if kind is str or value is None or kind is bool:
            continue
        if kind is dict or kind is list:
            count += _check_values(value, depth + 1)
        elif kind is not int or abs(value) > MAX_INTEGER:
            raise FormatError("the record contains a number that is not a plain integer below 2^53")
    return count


def _check_common(record: Json) -> None:
    log, nonce = record.get("log"), record.get("nonce")
    if type(log) is not str or not ORIGIN.fullmatch(log):
        raise _bad("log", "a log's name")
    if not is_count(record.get("index")):
        raise _bad("index", "a position")
    if type(record.get("op")) is not str:
        raise _bad("op", "text")
    if not is_time(record.get("createdAt")):
        raise _bad("createdAt", "a time like 2026-01-31T09:15:00.000Z")
    if type(nonce) is not str or not NONCE.fullmatch(nonce):
        raise _bad("nonce", "32 hex digits")


def _check_labels(memory: Json) -> None:
    tags = memory.get("tags")
    if type(tags) is not list:
        raise _bad("tags", "an array")
    if len(tags) > MAX_TAGS:
        raise LimitError(f"the record has more than the limit of {MAX_TAGS} tags")
    get = memory.get
    labels = (get("id"), get("type"), get("category", ""), get("project", ""), get("client", ""), *tags)
    for label in labels:
        if type(label) is not str or len(label) > MAX_LABEL_CHARS:
            raise _bad_label(label, _LABELS[min(labels.index(label), len(_LABELS) - 1)])
    if "details" in memory and type(memory["details"]) is not dict:
        raise _bad("details", "an object")
    if "source" in memory:
        source = memory["source"]
        if type(source) is not dict or type(source.get("kind")) is not str or not is_time(source.get("at")):
            raise _bad("source", "an object with a `kind` and a time `at`")


def _bad_label(label: object, name: str) -> FormatError:
    if type(label) is not str:
        return _bad(name, "text")
    return LimitError(f"{quoted(label)} in `{name}` is past the limit of {MAX_LABEL_CHARS} characters")


def check_content(memory: Json) -> None:
    content = memory.get("content")
    if type(content) is not str:
        raise _bad("content", "text")
    data = content.encode()
    if len(data) > MAX_CONTENT_BYTES:
        raise LimitError("the record's `content` is larger than the limit of 1 MiB")
    digest = sha256(data).hexdigest()
    if memory.get("contentHash") != digest:
        raise FormatError("the record's `contentHash` is not the hash of its `content`")
    previous = memory.get("prevHash", "")
    if previous is not None and not matches(HEX_HASH, previous):
        raise _bad("prevHash", "a hash or null")
    if memory.get("entryHash") != entry_hash(digest, previous, memory["createdAt"]):
        raise FormatError("the record's `entryHash` does not match `contentHash`, `prevHash` and `createdAt`")


def _bad(name: str, wanted: str) -> FormatError:
    return FormatError(f"the record's `{name}` is missing or is not {wanted}")
