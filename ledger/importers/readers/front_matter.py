"""The `name: value` lines between two rules at the top of a note."""

import re
from typing import Any

from ledger.format.record import Json

_FRONT_MATTER = re.compile(
    r"\s*+---[ \t]*+\n((?:#.*+\n|\n)*+\w[\w -]*+:(?s:.){0,20000}?\n)(?:---|\.\.\.)[ \t]*+\n"
)
_PROPERTY = re.compile(r"^(\w[\w -]*+):(.*+(?:\n(?!\w[\w -]*+:).*+)*+)", re.MULTILINE)
_PROSE = ("name", "title", "description", "tags")


def split_front_matter(text: str) -> tuple[Json, int]:
    """Return the properties, and how many lines they take. Each value is text, a list of texts, or such a mapping."""
    found = _FRONT_MATTER.match(text)
    if not found:
        return {}, 0
    properties = {name.strip(): _read_value(name, raw) for name, raw in _PROPERTY.findall(found[1])}
    return {name: value for name, value in properties.items() if value}, found[0].count("\n")


def _read_value(name: str, raw: str) -> Any:
    """Parse one value. Cursor writes `globs: *.ts` and Claude Code `name: Phase 3: Login`, and neither is YAML."""
    import yaml

    written = raw.strip()
    if name in _PROSE and "\n" not in written and not written.startswith(("'", '"', "[", "|", ">")):
        return written  # YAML would end it at a `#`
    try:
        value = yaml.load(f"value:{raw}" if raw[:1].isspace() else f"value: {raw}", yaml.BaseLoader)["value"]
    except (yaml.YAMLError, RecursionError, ValueError, OverflowError):
        items = re.findall(r"^[ \t]*+- (.*+)", raw, re.MULTILINE)
        return [item.strip().strip("'\"") for item in items] or written
    if isinstance(value, dict):
        return {key: _flatten(each) for key, each in value.items()}
    return _flatten(value)


def _flatten(value: Any) -> str | list[str]:
    """Keep only text, since YAML's aliases can make a structure endless. Obsidian's `[[link]]` is a list in a list."""
    if isinstance(value, list) and len(value) == 1 and isinstance(value[0], list) and len(value[0]) == 1:
        return _flatten(value[0][0]) if isinstance(value[0][0], str) else ""
    if isinstance(value, list):
        return [each for each in value if isinstance(each, str)]
    return value.strip() if isinstance(value, str) and value not in ("null", "~") else ""
