"""Edits JSON that may have comments and trailing commas, by splicing the text.

Everything outside an edit is preserved, character for character. A path is a sequence of member
names and array positions. Text that cannot be read or edited raises ValueError.
"""

import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

Path = Sequence[str | int]

_COMMENT = r"//[^\r\n]*|/\*.*?\*/"
_GAP = re.compile(rf"(?:[ \t\r\n]+|{_COMMENT})*+", re.DOTALL)
_REST_OF_LINE = re.compile(rf"(?:[ \t]*+(?:{_COMMENT}))*+", re.DOTALL)
_MAX_DEPTH = 200
_DECODER = json.JSONDecoder()


class _Node(NamedTuple):
    start: int
    end: int
    value: Any
    items: tuple["_Item", ...] = ()


class _Item(NamedTuple):
    key: str | int
    start: int
    node: _Node
    comma: int | None


def load(text: str) -> Any:
    return _parse_root(text).value


def is_blank(text: str) -> bool:
    return _skip(text, 0) == len(text)


def get(text: str, path: Path) -> Any:
    """Return the value at `path`, or None."""
    if is_blank(text):
        return None
    node, rest = _walk(text, path)
    return None if rest else node.value


def get_list(text: str, path: Path) -> list[Any]:
    value = get(text, path)
    return value if isinstance(value, list) else []


def put(text: str, path: Path, value: Any) -> str:
    """Set a value, creating the objects that lead to it. A position past an array's end appends."""
    node, rest = _walk(text, path)
    if not rest and node.value == value:
        return text
    if not rest or node.value is None:
        rendered = _render(text, _nest(rest, value), _margin(text, node.start))
        return _splice(text, node.start, node.end, rendered)
    if not isinstance(node.value, dict if isinstance(rest[0], str) else list):
        name = ".".join(map(str, path[: len(path) - len(rest)])) or "the top level"
        raise ValueError(f"{name} is not {'an object' if isinstance(rest[0], str) else 'an array'}")
    return _insert(text, node, rest[0], _nest(rest[1:], value))


def delete(text: str, path: Path) -> str:
    """Remove a value, if it exists. The comments around it stay."""
    parent, rest = _walk(text, path[:-1])
    item = None if rest else _find_child(parent, path[-1])
    if item is None:
        return text
    if item.comma is not None:
        text = _splice(text, item.comma, item.comma + 1, "")
    before, after = text[: item.start].rstrip(" \t"), text[item.node.end :]
    if before.endswith("\n") and after.lstrip(" \t").startswith(("\n", "\r\n")):
        text = before + after.partition("\n")[2]
    else:
        text = _splice(text, item.start, item.node.end, "")
    if item.comma is None and len(parent.items) > 1 and (comma := parent.items[-2].comma) is not None:
        text = _splice(text, comma, comma + 1, "")
    emptied, _ = _walk(text, path[:-1])
    if text[emptied.start + 1 : emptied.end - 1].isspace():
        text = _splice(text, emptied.start + 1, emptied.end - 1, "")
    return delete(text, path) if isinstance(item.key, str) else text  # The name may be duplicated.


def prune(text: str, path: Path) -> str:
    """Remove a value, and then each object or array above it that is left with nothing in it, not even a comment."""
    while path and (shorter := delete(text, path)) != text:
        text, path = shorter, path[:-1]
        parent, _ = _walk(text, path)
        if parent.end - parent.start > len("{}"):
            break
    return text


def ensure_object(text: str) -> str:
    if not is_blank(text):
        return text
    return text + ("\n" if text and not text.endswith("\n") else "") + "{}\n"


def _insert(text: str, parent: _Node, key: str | int, value: Any) -> str:
    outer = _margin(text, parent.start)
    last = parent.items[-1] if parent.items else None
    on_own_line = last is not None and "\n" in text[parent.start : last.start]
    margin = _margin(text, last.start) if last and on_own_line else outer + _indent(text)
    label = f"{json.dumps(key)}: " if isinstance(key, str) else ""
    added = _newline(text) + margin + label + _render(text, value, margin)
    if last is None:
        at = parent.start + 1
    elif last.comma is None:
        at = last.node.end
    else:
        at = last.comma + 1
    at = _skip(text, at, _REST_OF_LINE)  # A comment stays beside what it describes.
    if last and last.comma is not None:
        added += ","
    if "\n" not in text[at : parent.end]:
        added += _newline(text) + outer
    text = _splice(text, at, at, added)
    return _splice(text, last.node.end, last.node.end, ",") if last and last.comma is None else text


def _nest(path: Path, value: Any) -> Any:
    for key in reversed(path):
        value = {key: value} if isinstance(key, str) else [value]
    return value


def _render(text: str, value: Any, margin: str) -> str:
    return json.dumps(value, indent=_indent(text), ensure_ascii=False).replace("\n", _newline(text) + margin)


def _splice(text: str, start: int, end: int, new: str) -> str:
    return text[:start] + new + text[end:]


def _newline(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\n"


def _indent(text: str) -> str:
    found = re.search(r'\n([ \t]+)"', text)
    return found[1] if found else "  "


def _margin(text: str, at: int) -> str:
    line = text[text.rfind("\n", 0, at) + 1 : at]
    return line[: len(line) - len(line.lstrip(" \t"))]


def _find_child(node: _Node, key: str | int) -> _Item | None:
    # Of two members with one name, clients take the last.
    return next((item for item in reversed(node.items) if item.key == key), None)


def _walk(text: str, path: Path) -> tuple[_Node, Path]:
    """Return the deepest node on the path, and the part of the path that does not exist."""
    node = _parse_root(text)
    for depth, key in enumerate(path):
        item = _find_child(node, key)
        if item is None:
            return node, path[depth:]
        node = item.node
    return node, ()


def _skip(text: str, at: int, pattern: re.Pattern[str] = _GAP) -> int:
    found = pattern.match(text, at)
    return found.end() if found else at


def _parse_root(text: str) -> _Node:
    node = _parse(text, _skip(text, 0), 0)
    if (end := _skip(text, node.end)) != len(text):
        raise json.JSONDecodeError("Extra data", text, end)
    return node


def _parse(text: str, start: int, depth: int) -> _Node:
    closer = {"{": "}", "[": "]"}.get(text[start : start + 1])
    if closer is None:
        value, end = _DECODER.raw_decode(text, start)
        return _Node(start, end, value)
    if depth > _MAX_DEPTH:
        raise json.JSONDecodeError("Nested too deeply", text, start)
    items: list[_Item] = []
    at = _skip(text, start + 1)
    while not text.startswith(closer, at):
        if items and items[-1].comma is None:
            raise json.JSONDecodeError(f"Expecting ',' or '{closer}'", text, at)
        key, value_at = _parse_name(text, at) if closer == "}" else (len(items), at)
        node = _parse(text, value_at, depth + 1)
        after = _skip(text, node.end)
        comma = after if text.startswith(",", after) else None
        items.append(_Item(key, at, node, comma))
        at = after if comma is None else _skip(text, comma + 1)
    members = {item.key: item.node.value for item in items}
    return _Node(start, at + 1, members if closer == "}" else list(members.values()), tuple(items))


def _parse_name(text: str, at: int) -> tuple[str, int]:
    if not text.startswith('"', at):
        raise json.JSONDecodeError("Expecting a name in double quotes", text, at)
    name, end = _DECODER.raw_decode(text, at)
    colon = _skip(text, end)
    if not text.startswith(":", colon):
        raise json.JSONDecodeError("Expecting ':'", text, colon)
    return name, _skip(text, colon + 1)
