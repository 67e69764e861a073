"""Check a caller's keys and values, and build the records that hold them."""

import json
from collections.abc import Iterable, Mapping
from datetime import date, timedelta
from typing import Any, NotRequired, TypedDict

from ledger.errors import InputError, argument
from ledger.memory.validation import check_deadline, check_text
from ledger.proof.keyed import MAX_KEY_CHARS, is_deletion, read_revision, read_value
from ledger.proof.members import EXPIRES
from ledger.proof.record import MAX_CONTENT_BYTES, Json

MAX_DEPTH = 100
_encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode
_NOT_JSON = (
    "Nothing was stored. Use only dicts with string keys, lists, strings, finite numbers, booleans and None."
)

Expiry = str | date | timedelta | None


class NewItem(TypedDict):
    key: str
    value: Any
    text: NotRequired[str | None]
    expires: NotRequired[Expiry]


_ITEM_MEMBERS = frozenset(NewItem.__annotations__)


def check_key(key: object) -> str:
    if not (checked := check_prefix(key, "key")):
        raise InputError(argument("key") + " is empty. Pass a name such as customers/42/plan.")
    return checked


def check_prefix(prefix: object, name: str = "prefix") -> str:
    text = check_text(name, prefix)
    if len(text) > MAX_KEY_CHARS:
        message = argument(name) + f" is past the limit of {MAX_KEY_CHARS:,} characters. Shorten it."
        raise InputError(message, code="limit_exceeded")
    return text


def build_deletion(key: str) -> Json:
    return {"op": "remember", "type": "fact", "tags": [], "content": "", "key": check_key(key)}


def build_value(key: str, value: Any, text: str | None = None, expires: Expiry = None) -> Json:
    """Return the members of a key's new version, but for its `revision`."""
    draft, strings = build_deletion(key), _list_strings(value)
    try:
        encoded = _encode(value)
    except ValueError:
        cause = " has NaN, an infinity, or an integer with more digits than Python prints. "
        raise InputError(argument("value") + cause + _NOT_JSON) from None
    draft["value"] = _check_size("value", encoded)
    draft["content"] = _check_size("text", "\n".join(strings) if text is None else text)
    if deadline := check_deadline("expires", expires):
        draft["expires"] = deadline
    return draft


def build_all(items: Iterable[NewItem], deleted: Iterable[str]) -> list[Json]:
    drafts = []
    for item in items:
        if not isinstance(item, dict) or not NewItem.__required_keys__ <= item.keys() <= _ITEM_MEMBERS:
            cause = " must hold dicts with `key` and `value`, and perhaps `text` and `expires`. Nothing was stored."
            raise InputError(argument("items") + cause)
        drafts.append(build_value(**item))
    drafts += map(build_deletion, [deleted] if isinstance(deleted, str) else deleted)
    if len({draft["key"] for draft in drafts}) < len(drafts):
        raise InputError("A key is named twice. Nothing was stored. Name each once.")
    return drafts


def check_expected(expect: object) -> dict[str, str | None]:
    if not isinstance(expect, Mapping):
        raise InputError(argument("expect") + " must be a dict from keys to their versions' ids, or to None.")
    return {check_key(key): id for key, id in expect.items()}


def build_copy(version: Json) -> Json:
    """Check a version that comes from a file or a damaged store, and return its members. Its revision stays."""
    expires = EXPIRES.read(version)
    if is_deletion(version):
        draft = build_deletion(version["key"])
    else:
        draft = build_value(version["key"], read_value(version), version.get("content"), expires)
    return draft | {"revision": read_revision(version)}


def _check_size(name: str, text: str) -> str:
    if len(check_text(name, text).encode()) > MAX_CONTENT_BYTES:
        raise _too_large(name)
    return text


def _too_large(name: str) -> InputError:
    message = argument(name) + " is past the limit of 1 MiB. Nothing was stored. Split it under several keys."
    return InputError(message, code="limit_exceeded")


def _list_strings(value: Any) -> list[str]:
    """Return a value's strings in order. Refuse what would come back as something else, such as a tuple."""
    strings: list[str] = []
    least_bytes = 0  # so that the refusal is quick, also of a value that holds one list many times

    def visit(each: Any, depth: int) -> None:
        nonlocal least_bytes
        least_bytes += len(each) + 2 if isinstance(each, str) else 1
        if least_bytes > MAX_CONTENT_BYTES:
            raise _too_large("value")
        if isinstance(each, str):
            strings.append(each)
        elif isinstance(each, dict | list):
            if depth == MAX_DEPTH:
                cause = f" is nested past the limit of {MAX_DEPTH}, or holds itself. Nothing was stored. Flatten it."
                raise InputError(argument("value") + cause, code="limit_exceeded")
            if isinstance(each, dict):
                if not all(isinstance(name, str) for name in each):
                    raise InputError(argument("value") + " has a dict key that is no string. " + _NOT_JSON)
                least_bytes += sum(map(len, each))
            for item in each.values() if isinstance(each, dict) else each:
                visit(item, depth + 1)
        elif not (each is None or isinstance(each, int | float)):
            raise InputError(
                argument("value") + f" has a {type(each).__name__}, which is not JSON. " + _NOT_JSON
            )

    visit(value, 0)
    return strings
