"""One JSON object as a memory. The member names are those that memory tools and SQL shells write."""

import json
import re
from contextlib import suppress
from functools import lru_cache
from typing import Any

from ledger.memory.screening import redact
from ledger.memory.validation import NEVER, parse_duration
from ledger.memory.written_times import AmbiguousDate, record_time
from ledger.proof.errors import FormatError, LimitError
from ledger.proof.keyed import read_key
from ledger.proof.members import OPTIONAL, WHEN, Member, list_given
from ledger.proof.record import MAX_CONTENT_BYTES, MAX_LABEL_CHARS, Json, is_count
from ledger.proof.text import quoted
from ledger.proof.times import is_time
from ledger.transfer.readers.drafts import Draft

# Each normalized name with its aliases. Where a row has several, the first here wins.
_ALIASES = {
    "content": ("content", "text", "memory"),
    "id": ("id", "memoryid"),
    "createdat": ("createdat", "created", "timestamp", "date", "createdon", "datecreated", "createdtime"),
    "tags": ("tags", "tag", "labels", "keywords"),
    "type": ("type", "memorytype"),
    "archived": ("archived", "isarchived", "archivedat"),
    "metadata": ("metadata", "meta"),
    "expires": ("expires", "expiresat", "expireson", "expiry", "expirydate", "expirationdate"),
    "globs": ("globs", "paths", "applyto"),
}
_CORRECTION = ("mistake", "correction", "lesson")
_IN_TEXT = ("title", *_CORRECTION, "details")
_PATTERN = re.compile(r"\*|^\S*(?:/|\.\w)\S*+$")
_OPTIONAL = {member.name.lower(): member for member in OPTIONAL}
_GIVEN = {member.name.lower() for member in list_given()}
_READ = {
    *(alias for aliases in _ALIASES.values() for alias in aliases),
    *_CORRECTION,
    *_GIVEN,
    *("category", "categories", "project", "client", "details", "private", "supersededby", "title", "when"),
    # Another store's bookkeeping, which nobody would miss.
    *("source", "via", "session", "signer", "fitness", "score"),
    *("hash", "contenthash", "prevhash", "entryhash"),
    *("updated", "updatedat", "modified", "embedding", "nodetype", "originsessionid"),
}
_FALSE = {
    *("", "0", "false", "f", "no", "n", "null", "none"),
    *(
        "falsch",
        "nein",
        "faux",
        "non",
        "falso",
        "onwaar",
    ),  # a spreadsheet writes FALSE in its user's language
}


def normalize_name(name: str) -> str:
    return "".join(filter(str.isalnum, name)).lower()


def is_read(name: str) -> bool:
    return normalize_name(name) in _READ


def normalize_names(row: Json) -> Json:
    """Return the row with normalized names: `created_at`, `Created At` and `timestamp` are all `createdat`.

    What it has under `metadata` fills in for what it lacks.
    """
    found = {name: row[written] for name, written in _names(tuple(row)).items()}
    if "metadata" in found and (nested := read_metadata(found["metadata"])):
        for name, written in _names(tuple(nested)).items():
            if name != "content" and found.get(name) in (None, "", []):
                found[name] = nested[written]
            elif name in ("tags", "categories"):
                found[name] = [*_read_tags(found[name]), *_read_tags(nested[written])]
    return found


def read_metadata(value: Any) -> Json:
    """Read an object that a table or an SQL shell may have written as text."""
    if isinstance(value, str) and value.startswith("{"):
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    return value if isinstance(value, dict) else {}


@lru_cache(maxsize=16)
def _names(written: tuple[str, ...]) -> dict[str, str]:
    names = {normalize_name(name): name for name in reversed(written)}
    for name, aliases in _ALIASES.items():
        if found := next((names[alias] for alias in aliases if alias in names), None):
            names[name] = found
    return names


def is_keyed_row(row: Json) -> bool:
    """Return whether a row is a keyed value in a store's own export. Another tool's `key` is only a label."""
    return bool(read_key(row)) and is_count(row.get("revision")) and ("via" in row or "entryhash" in row)


def row_draft(where: str, row: Json, source: Json) -> Draft:
    """Return the memory in a normalized row. Raises FormatError with a clause that names the value and the fix."""
    get = row.get
    content, type_, details = get("content"), _read_label(row, "type"), get("details")
    if content is None and get("mistake") and get("correction"):
        details = {name: _read_label(row, name) for name in _CORRECTION if get(name)}
        content = "\n".join(f"{name.capitalize()}: {text}" for name, text in details.items())
        type_ = "correction"
    # The only `source` that an unsigned file may claim is `salvage`, which marks a memory as unverified.
    kind = claimed.get("kind") if isinstance(claimed := get("source"), dict) else claimed
    draft = Draft(
        where,
        "" if is_keyed_row(row) else _read_content(content, row),
        _read_tags(get("tags")),
        _read_label(row, "id"),
        read_time(get("createdat")),
        type_,
        _read_label(row, "category"),
        _read_label(row, "project"),
        _read_label(row, "client"),
        details if isinstance(details, dict) else None,
        {"kind": "salvage"} if kind == "salvage" else source,
        _is_true(get("archived")) or bool(get("supersededby")),
    )
    if is_keyed_row(row):
        draft.keyed = row
        return draft
    if not row.keys().isdisjoint(_IN_TEXT):
        _add_to_text(draft, row)
    if "categories" in row or "title" in row:
        title = [text[:MAX_LABEL_CHARS]] if isinstance(text := get("title"), str) else []
        draft.tags = tuple(dict.fromkeys([*draft.tags, *_read_tags(get("categories")), *title]))
    if draft.tags and "via" not in row and "entryhash" not in row:  # a store's own export is kept exactly
        draft.tags = tuple(map(str.strip, draft.tags))
    if "via" in row:  # to other tools, a folder is only a label
        draft.folder = _read_label(row, "folder")
    if named := row.keys() & (_OPTIONAL if "via" in row else _GIVEN):
        draft.others = {_OPTIONAL[name].name: _read_optional(_OPTIONAL[name], row[name]) for name in named}
    if "private" in row:
        draft.private = _is_true(row["private"])
    if globs := get("globs"):
        draft.when = _read_patterns(globs)
    if when := get("when"):
        _read_when(draft, when)
    return draft


def _read_optional(member: Member, value: Any) -> Any:
    """Read an optional member. In a table's cell, a list is a JSON array, or a text on each line."""
    if member.kind == "time":
        return read_deadline(value)
    if member.kind != "labels" or member is WHEN or value is None:
        return value
    if isinstance(value, str):
        _check_length(member.name, value)
        text, value = value, value.splitlines()
        if text.startswith("["):
            with suppress(ValueError, RecursionError):
                value = json.loads(text)
    if not isinstance(value, list) or not all(isinstance(each, str) for each in value):
        raise FormatError(f'its `{member.name}` is {quote_value(value)}. Write it as ["one", "two"]')
    return [each for each in value if each.strip()]


def _add_to_text(draft: Draft, row: Json) -> None:
    """Add what a briefing must show beside the content, unless the content already says it."""
    draft.bare = content = draft.content
    for name in _IN_TEXT:
        text = row[name].strip() if isinstance(row.get(name), str) else ""
        if name == "title" and not content.startswith(text.rstrip(".…")):
            draft.content = f"{text.rstrip(':')}: {content}"
        elif name != "title" and text not in content:
            draft.content += f"\n{name.capitalize()}: {text}"


def _read_when(draft: Draft, when: Any) -> None:
    """To memseal, `when` is a list of patterns. To other tools it is a date, and to people a condition in words."""
    try:
        time = read_time(when)
        draft.created_at = draft.created_at or time
    except FormatError:
        if isinstance(when, str) and re.match(r"\s*+\d++[/.-]\d++[/.-]\d[\d\s:]*+$", when):
            raise
        patterns = _read_patterns(when)
        if isinstance(when, list) or when[0] == "[" or any(_PATTERN.search(each[:300]) for each in patterns):
            draft.when += patterns
        else:
            draft.bare = draft.bare or draft.content
            draft.content += f"\nWhen: {when.strip()}"


def _read_patterns(value: Any) -> tuple[str, ...]:
    """Read glob patterns from an array, or from a list in text. The comma in `*.{js,ts}` separates nothing."""
    if isinstance(value, str):
        _check_length("when", value)
        text = value[1:-1] if value.startswith("[") and value.endswith("]") else value
        value = [part.strip().strip("'\"") for part in re.findall(r"(?:\{[^{}]*+\}|[^,])++", text)]
    if not isinstance(value, list) or not all(isinstance(each, str) for each in value):
        raise FormatError(f'its `when` is {quote_value(value)}. Write it as ["*.sql", "git push*"]')
    return tuple(filter(None, value))


def _read_tags(value: Any) -> tuple[str, ...]:
    """Read tags from an array, or from text that is a JSON array or a comma-separated list."""
    if value is None:
        return ()
    if isinstance(value, dict) and value.keys() == {"items"}:  # DuckDB's list, as Node prints it
        value = value["items"]
    if isinstance(value, str):
        _check_length("tags", value)
        value = _split_tags(value.strip())
    tags = value if isinstance(value, list) else [value]
    if not all(type(tag) in (str, int, float) or tag is None for tag in tags):
        raise FormatError(f'its tags are {quote_value(value)}. Write them as ["one", "two"]')
    return tuple([str(tag) for tag in tags if tag is not None])


def _check_length(name: str, text: str) -> None:
    """Refuse a list that is far past its limit before it is split."""
    if len(text) > MAX_CONTENT_BYTES:
        raise LimitError(f"its `{name}` is past the limit of 1 MiB. Use fewer")


def quote_value(value: Any, limit: int = 60) -> str:
    """Quote a file's text for a message. It is redacted first, since a secret that is cut short is not recognized."""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return quoted(redact(text[:20_000], set()), limit)


def _split_tags(text: str) -> Any:
    if text == "null":
        return []
    if text.startswith("[") and text.endswith("]"):
        try:
            return json.loads(text)
        except (ValueError, RecursionError):
            text = text[1:-1]  # DuckDB prints a list as [one, two]
    return [tag for part in text.split(",") if (tag := part.strip().strip("'\""))]


def _read_content(value: Any, row: Json) -> str:
    if "content" not in row and value is None:
        names = quoted(", ".join(name for name in reversed(row) if len(name) < 20), 120)
        raise FormatError(f"it has no `content`, only {names}. Put the memory's text under `content`")
    if value is None or (isinstance(value, str) and not value.strip()):
        raise FormatError("its `content` is blank. Fill it in or remove it")
    if not isinstance(value, str):
        raise _not_text("content", value)
    return value


def _read_label(row: Json, name: str) -> str | None:
    value = row.get(name)
    if value is None:
        return None
    if type(value) is float and value.is_integer():  # as a data frame writes a column of ids
        value = int(value)
    if type(value) not in (str, int):
        raise _not_text(name, value)
    return str(value).strip() or None


def _not_text(name: str, value: Any) -> FormatError:
    return FormatError(f"its `{name}` is {quote_value(value)}, which is not text. Put it in double quotes")


def read_time(value: Any) -> str | None:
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
    raise FormatError(f"its time {quote_value(value)} {problem}. Use 2026-01-31 or 2026-01-31T09:15:00Z")


def read_deadline(value: Any) -> str | None:
    """Return an expiry as `remember` takes it. A span stays one, and a day with no time of day lasts to its end."""
    text = str(value).strip()
    if text.lower() in (NEVER, *_FALSE):
        return None
    if parse_duration(text) is not None:
        return text
    time = read_time(value) or ""
    return time if ":" in text else time.removesuffix("T00:00:00.000Z")


def _is_true(value: Any) -> bool:
    if isinstance(value, str):
        return value.strip().lower() not in _FALSE
    return bool(value)
