"""The YAML between two rules at the top of a note."""

import re
from typing import Any

from ledger.format.record import Json

UNREAD = ""
"""The only property of front matter that could not be read. Its value is the text as written."""

_FRONT_MATTER = re.compile(
    r"""\s*+---[ \t]*+\n((?:#.*+\n|\n)*+["']?\w[\w .-]*+["']?:(?s:.){0,20000}?\n)(?:---|\.\.\.)[ \t]*+\n"""
)
# Cursor and Claude Code write patterns and prose with no quotes. YAML fails at `*.ts`, and cuts `Fix #12` short.
_UNQUOTED = re.compile(
    r"""(?m)^((?:globs|paths|name|title|description): ++|tags: (?=#)| *+- (?=\*))([^'"|>\n].*+)(?!\n ++[^\s-])"""
)


def split_front_matter(text: str) -> tuple[Json, int]:
    """Return the properties, and how many lines they take. Each value is text, or a list or a mapping of values."""
    found = _FRONT_MATTER.match(text)
    if not found:
        return {}, 0
    import yaml

    source = _UNQUOTED.sub(lambda line: line[1] + "'" + line[2].replace("'", "''") + "'", found[1])
    try:
        has_alias = any(
            isinstance(token, yaml.AliasToken) for token in yaml.scan(source)
        )  # it can be endless
        properties = None if has_alias else _drop_nulls(yaml.load(source, yaml.BaseLoader))
    except (yaml.YAMLError, RecursionError, ValueError, OverflowError):
        properties = None
    return properties if isinstance(properties, dict) else {UNREAD: found[1].strip()}, found[0].count("\n")


def _drop_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: kept for name, each in value.items() if (kept := _drop_nulls(each))}
    if isinstance(value, list):
        return [kept for each in value if (kept := _drop_nulls(each))]
    return "" if value in ("null", "~") else value.strip()
