"""A keyed value: a memory that also has a `key`, a `revision` and, unless it deletes the key, a `value`.

Of a key's versions, the last by revision, id and leaf hash is the live one. The records alone decide that, so it is
the same on every machine. docs/formats.md specifies it.
"""

import json
from collections.abc import Mapping
from typing import Any

from ledger.proof.errors import FormatError
from ledger.proof.record import Json, is_count

MAX_KEY_CHARS = 1024
KEYED_MEMBERS = ("key", "revision", "value")


def read_key(memory: Json) -> str | None:
    key = memory.get("key")
    return key if type(key) is str and 0 < len(key) <= MAX_KEY_CHARS else None


def read_revision(memory: Json) -> int:
    return memory["revision"] if is_count(memory.get("revision")) else 0


def is_deletion(version: Mapping[str, Any]) -> bool:
    return type(version.get("value")) is not str


def read_value(version: Mapping[str, Any]) -> Any:
    """Parse the value. It is stored as JSON text, since a record allows no float and sorts its members."""
    try:
        return json.loads(version["value"])
    except (ValueError, RecursionError):
        raise FormatError("its `value` is not JSON text") from None


def list_parents(key: str) -> list[str]:
    """Return each start of the key that ends in a slash."""
    return [key[: at + 1] for at, char in enumerate(key) if char == "/"]


def to_parent(prefix: str) -> str:
    return prefix.removesuffix("/") + "/"


def is_under(key: str, prefix: str) -> bool:
    """A prefix is whole segments: `a/1` has the keys `a/1` and `a/1/x`, but not `a/10`. The empty one has all."""
    return not prefix or key == prefix or key.startswith(to_parent(prefix))
