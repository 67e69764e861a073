"""Sets or removes one table of a TOML file, and leaves every other line as it was.

tomllib does all the reading, and checks each result. Text that cannot be read or edited raises ValueError.
"""

import json
import re
import tomllib
from collections.abc import Iterator, Mapping
from typing import Any

Key = tuple[str, ...]


def get(text: str, section: str, name: str) -> Any:
    tables = tomllib.loads(text).get(section)
    return tables.get(name) if isinstance(tables, dict) else None


def put(text: str, section: str, name: str, table: Mapping[str, Any]) -> str:
    """Makes `[section.name]` equal to `table`, and rewrites only the members that differ."""
    old, place = get(text, section, name), (section, name)
    if old == table:
        return text
    newline = "\r\n" if "\r\n" in text else "\n"
    statements = list(_statements(text))
    if not any(key == place and _is_header(statement) for key, statement in statements):
        rest = delete(text, section, name)
        gap = "" if not rest else newline if rest.endswith("\n") else newline * 2
        edited = f"{rest}{gap}[{section}.{name}]{newline}{_assignments(table, newline)}"
        return _checked(text, edited, section, name, table)

    changed = {member: value for member, value in table.items() if member not in old or old[member] != value}
    edited = ""
    for key, statement in statements:
        if key == place:
            edited += statement.rstrip("\r\n") + newline + _assignments(changed, newline)
        elif key[:2] != place or (key[2] in table and key[2] not in changed):
            edited += statement
    return _checked(text, edited, section, name, table)


def delete(text: str, section: str, name: str) -> str:
    if get(text, section, name) is None:
        return text
    lines: list[str] = []
    for key, statement in _statements(text):
        if key[:2] != (section, name):
            lines.append(statement)
        elif _is_header(statement) and lines and lines[-1].isspace():
            lines.pop()
    return _checked(text, "".join(lines), section, name, None)


def _assignments(table: Mapping[str, Any], newline: str) -> str:
    return "".join(f"{_key(member)} = {_value(value)}{newline}" for member, value in table.items())


def _checked(text: str, edited: str, section: str, name: str, table: Mapping[str, Any] | None) -> str:
    wanted = {section: {}, **tomllib.loads(text)}
    if not isinstance(wanted[section], dict):
        raise ValueError(f"{section} is not a table")
    others = {key: value for key, value in wanted[section].items() if key != name}
    wanted[section] = others if table is None else {**others, name: table}
    try:
        if {section: {}, **tomllib.loads(edited)} == wanted:
            return edited
    except tomllib.TOMLDecodeError:
        pass
    raise ValueError(f"{section} is written inline, and only [{section}.NAME] tables can be edited")


def _statements(text: str) -> Iterator[tuple[Key, str]]:
    """Each header, assignment, comment and blank line, with the full key that it defines."""
    header: Key = ()
    statement = ""
    for line in re.findall(r"[^\n]*\n|[^\n]+", text):
        statement += line
        try:
            value: Any = tomllib.loads(statement)
        except tomllib.TOMLDecodeError:
            continue  # An array or a string goes on in the next line.
        key: Key = ()
        while isinstance(value, dict) and len(value) == 1:
            ((part, value),) = value.items()
            key += (part,)
        if _is_header(statement):
            header = key
            yield header, statement
        else:
            yield (header + key if key else ()), statement
        statement = ""


def _is_header(statement: str) -> bool:
    return statement.lstrip().startswith("[")


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _value(name)


def _value(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{_key(key)} = {_value(item)}" for key, item in value.items()) + " }"
    if isinstance(value, list):
        return "[" + ", ".join(map(_value, value)) + "]"
    return json.dumps(value, ensure_ascii=False, default=str)
