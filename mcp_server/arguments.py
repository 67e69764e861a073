"""Declares tool arguments, and coerces what models really send into what they meant."""

import json
import math
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

from ledger import errors
from ledger.errors import InputError

# A "string" is a name, an id or a date. "text" is free, and may itself be JSON.
Kind = Literal["string", "text", "integer", "number", "boolean", "strings", "patterns", "values"]


@dataclass(frozen=True)
class Argument:
    name: str
    kind: Kind = "string"
    description: str = ""
    required: bool = False
    choices: tuple[str, ...] = ()
    # Other names that models use for it. Case, `_` and `-` never matter.
    aliases: tuple[str, ...] = ()
    # The name of the `Ledger` method's parameter, where that is not `name` in snake case.
    keyword: str = ""
    listed: bool = True

    def schema(self) -> dict[str, Any]:
        """Return a flat schema: some clients refuse one with `anyOf`, `$ref` or a list of types."""
        schema: dict[str, Any] = {"type": "string" if self.kind == "text" else self.kind}
        if self.kind in ("strings", "patterns"):
            schema = {"type": "array", "items": {"type": "string"}}
        elif self.kind == "values":  # With no type, since to SQLite "2" is greater than every number.
            schema = {"type": "array", "items": {"description": "Text, number or null"}}
        if self.choices:
            schema["enum"] = list(self.choices)
        if self.description:
            schema["description"] = self.description
        return schema


class ArgumentReader:
    """Reads the arguments of one tool into keywords for its method."""

    def __init__(self, tool: str, arguments: tuple[Argument, ...]) -> None:
        self._tool = tool
        self._required = [argument for argument in arguments if argument.required]
        self._keywords = {a.name: a.keyword or re.sub("([A-Z])", r"_\1", a.name).lower() for a in arguments}
        self._by_spelling = {_fold(alias): argument for argument in arguments for alias in argument.aliases}
        self._by_spelling |= {_fold(argument.name): argument for argument in arguments}

    def read(self, given: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
        """Return the keywords, and the names that were ignored. A null counts as not given."""
        keywords: dict[str, Any] = {}
        ignored = []
        for name, value in given.items():
            argument = self._by_spelling.get(_fold(name))
            if argument is None or (
                name != argument.name and not _is_absent(argument, given.get(argument.name))
            ):
                ignored.append(name)
            elif not _is_absent(argument, value):
                keywords[self._keywords[argument.name]] = _read_value(argument, value)
        for argument in self._required:
            if self._keywords[argument.name] not in keywords:
                name = errors.argument(argument.name)
                raise InputError(f"{self._tool} needs " + name + ". Call it again with that argument.")
        return keywords, ignored


def _is_absent(argument: Argument, value: Any) -> bool:
    """Some models and clients spell a missing optional argument as the text "null"."""
    is_literal = argument.required or argument.name == "content"
    if not is_literal and value in (["null"], "null", "None", "undefined"):
        return True
    return value is None or (value == "" and argument.kind not in ("string", "text"))


def _fold(name: str) -> str:
    return name.replace("_", "").replace("-", "").lower()


def _read_value(argument: Argument, value: Any) -> Any:
    read, wanted = _READERS[argument.kind]
    try:
        return read(value)
    except (ValueError, OverflowError):
        shown = json.dumps(value, ensure_ascii=False)
        shown = shown if len(shown) <= 60 else shown[:60] + "..."
        problem = f" must be {wanted}, not {shown}. Fix it and call again."
        raise InputError(errors.argument(argument.name) + problem) from None


def _to_text(value: Any) -> str:
    # Some clients parse an argument that looks like JSON, so the text `42` or `{"a":1}` arrives as a value.
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _to_string(value: Any) -> str:
    if isinstance(value, list) and len(value) == 1:
        (value,) = value
    if isinstance(value, dict | list):
        raise ValueError(value)
    return _to_text(value)


def _to_number(value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float | str) or not math.isfinite(float(value)):
        raise ValueError(value)
    return float(value)


def _to_integer(value: Any) -> int:
    number = _to_number(value)
    if not number.is_integer():
        raise ValueError(value)
    # No count here comes near 2^53, and SQLite takes nothing past 2^63.
    return max(-(2**53), min(int(number), 2**53))


def _to_boolean(value: Any) -> bool:
    word = str(value).strip().lower()
    if word not in ("true", "yes", "1", "false", "no", "0"):
        raise ValueError(value)
    return word in ("true", "yes", "1")


def _parse_json(value: Any) -> Any:
    """Parse a string that holds a JSON array or object. Return any other value unchanged."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    return value


def _to_strings(value: Any, separator: str | None = ",") -> list[str]:
    value = _parse_json(value)
    if isinstance(value, str):
        return [part.strip() for part in (value.split(separator) if separator else [value]) if part.strip()]
    items = value if isinstance(value, list) else [value]
    if any(isinstance(item, dict | list) for item in items):
        raise ValueError(value)
    return [_to_text(item) for item in items if item is not None]


def _to_values(value: Any) -> list[Any] | dict[str, Any]:
    value = _parse_json(value)
    return value if isinstance(value, list | dict) else [value]


_READERS: dict[Kind, tuple[Callable[[Any], Any], str]] = {
    "string": (_to_string, "one string"),
    "text": (_to_text, "text"),
    "integer": (_to_integer, "a whole number"),
    "number": (_to_number, "a number"),
    "boolean": (_to_boolean, "true or false"),
    "strings": (_to_strings, "a list of strings"),
    "patterns": (lambda value: _to_strings(value, None), "a list of strings"),  # a pattern may hold a comma
    "values": (_to_values, "a list of values"),
}
