"""One JSON object as a memory. The names and spellings are those that memory tools and SQL shells write."""

import json
from functools import lru_cache
from typing import Any

from ledger.errors import InputError
from ledger.format.record import Json
from ledger.format.text import quoted
from ledger.format.times import is_time
from ledger.importers.readers.dates import AmbiguousDate, record_time
from ledger.importers.readers.drafts import Draft

# Each name, folded, with its other spellings. Where a row has several, the first here wins.
_SPELLINGS = {
    "content": ("content", "text", "memory"),
    "id": ("id", "memoryid"),
    "createdat": ("createdat", "created", "timestamp", "date"),
    "tags": ("tags", "tag"),
    "type": ("type", "memorytype"),
    "archived": ("archived", "isarchived", "archivedat"),
}
_CORRECTION = ("mistake", "correction", "lesson")
_SOURCE = {"kind": "json"}


def fold(row: Json) -> Json:
    """The row under plain names: `created_at`, `Created At` and `timestamp` are all `createdat`."""
    return {name: row[written] for name, written in _names(tuple(row)).items()}


@lru_cache(maxsize=16)
def _names(written: tuple[str, ...]) -> dict[str, str]:
    names = {"".join(filter(str.isalnum, name)).lower(): name for name in reversed(written)}
    for name, spellings in _SPELLINGS.items():
        if found := next((names[spelling] for spelling in spellings if spelling in names), None):
            names[name] = found
    return names


def row_draft(where: str, row: Json, source: Json = _SOURCE) -> Draft:
    """The memory in a folded row. Raises InputError with a clause that names the value and the fix."""
    get = row.get
    content, type_, details = get("content"), _label(row, "type"), get("details")
    if content is None and get("mistake") and get("correction"):
        details = {name: _label(row, name) for name in _CORRECTION if get(name)}
        content = "\n".join(f"{name.capitalize()}: {text}" for name, text in details.items())
        type_ = "correction"
    return Draft(
        where,
        _content(content, row),
        read_tags(get("tags")),
        _label(row, "id"),
        _time(get("createdat")),
        type_,
        _label(row, "category"),
        _label(row, "project"),
        _label(row, "client"),
        details if isinstance(details, dict) else None,
        {"kind": "salvage"} if _is_salvage(get("source")) else source,
        _is_true(get("archived")) or bool(get("supersededby")),
    )


def read_tags(value: Any) -> tuple[str, ...]:
    """An array keeps its items as they are. Text is a JSON array, or else tags between commas."""
    if value is None:
        return ()
    if isinstance(value, dict) and value.keys() == {"items"}:  # DuckDB's list, as Node prints it
        value = value["items"]
    if isinstance(value, str):
        value = _split_tags(value.strip())
    tags = value if isinstance(value, list) else [value]
    if not all(type(tag) in (str, int, float) or tag is None for tag in tags):
        raise InputError(f'its tags are {shown(value)}. Write them as ["one", "two"]')
    return tuple([str(tag) for tag in tags if tag is not None])


def shown(value: Any) -> str:
    return quoted(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))


def _split_tags(text: str) -> Any:
    if text == "null":
        return []
    if text.startswith("[") and text.endswith("]"):
        try:
            return json.loads(text)
        except (ValueError, RecursionError):
            text = text[1:-1]  # DuckDB prints a list as [one, two]
    return [tag for part in text.split(",") if (tag := part.strip().strip("'\""))]


def _content(value: Any, row: Json) -> str:
    if "content" not in row and value is None:
        raise InputError(
            f"it has no `content`, only {quoted(', '.join(reversed(row)), 120)}. Give the memory's text that name"
        )
    if value is None or (isinstance(value, str) and not value.strip()):
        raise InputError("its `content` is blank. Fill it in or remove it")
    if not isinstance(value, str):
        raise InputError(f"its `content` is {shown(value)}, which is not text. Put it in double quotes")
    return value


def _label(row: Json, name: str) -> str | None:
    value = row.get(name)
    if value is None:
        return None
    if type(value) is float and value.is_integer():  # as a data frame writes a column of ids
        value = int(value)
    if type(value) not in (str, int):
        raise InputError(f"its `{name}` is {shown(value)}, which is not text. Put it in double quotes")
    return str(value).strip() or None


def _time(value: Any) -> str | None:
    if value is None or (isinstance(value, str) and not value.strip()):
        return None
    if is_time(value):
        return str(value)
    try:
        return record_time(value)
    except AmbiguousDate:
        problem = "could have the day or the month first"
    except ValueError:
        problem = "is not a date that memseal reads"
    raise InputError(f"its time {shown(value)} {problem}. Write it like 2026-01-31 or 2026-01-31T09:15:00Z")


def _is_true(value: Any) -> bool:
    if isinstance(value, str):
        return value.strip().lower() not in ("", "0", "false", "f", "no", "n", "null")
    return bool(value)


def _is_salvage(source: Any) -> bool:
    """An unsigned file cannot vouch for where a memory came from, but it can say that it is unverified."""
    return bool((source.get("kind") if isinstance(source, dict) else source) == "salvage")
