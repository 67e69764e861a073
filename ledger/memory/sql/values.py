"""SQL values as JSON, in both directions, and rows within a reply's budget."""

import base64
import json
import math
from collections.abc import Iterable, Sequence
from typing import Any

from ledger.errors import InputError
from ledger.memory.paging import json_size

Row = dict[str, Any]
_SEPARATOR = len(", ")


def to_json(value: Any) -> Any:
    if isinstance(value, bytes):
        return {"base64": base64.b64encode(value).decode()}
    if isinstance(value, float) and math.isinf(value):
        return "Infinity" if value > 0 else "-Infinity"
    return value


def to_bindings(params: list[Any] | dict[str, Any] | None) -> Any:
    if isinstance(params, dict):
        return {name.lstrip(":@$"): _from_json(value) for name, value in params.items()}
    return [_from_json(value) for value in params or ()]


def _from_json(value: Any) -> Any:
    if isinstance(value, dict) and list(value) == ["base64"]:
        try:
            return base64.b64decode(value["base64"], validate=True)
        except (ValueError, TypeError):
            raise InputError('A blob in params is not base64. Write it as {"base64": "AAEC"}.') from None
    if isinstance(value, int) and not -(1 << 63) <= value < 1 << 63:
        raise InputError("A number in params does not fit SQLite's 64 bits. Pass it as text.")
    return json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else value


def distinct_names(names: Sequence[str]) -> list[str]:
    """Make column names unique, since a row is an object: the second `id` of a join becomes `id_2`."""
    taken, result = set(names), dict[str, None]()
    for name in names:
        free, count = name, 1
        while free in result or (free != name and free in taken):
            count += 1
            free = f"{name}_{count}"
        result[free] = None
    return list(result)


def fill_page(rows: Iterable[Row], budget: int) -> tuple[list[Row], bool, bool]:
    """Return the rows that fit, whether more follow, and whether a value was cut to fit."""
    page: list[Row] = []
    cut = False
    for row in rows:
        size = json_size(row) + _SEPARATOR
        if page and (cut or size > budget):
            return page, True, cut
        cut = size > budget
        page.append(_cut_row(row, budget) if cut else row)
        budget -= size
    return page, False, cut


def _cut_row(row: Row, budget: int) -> Row:
    keep = budget
    while keep:
        short = {name: _cut(value, keep) for name, value in row.items()}
        if json_size(short) + _SEPARATOR <= budget:
            return short
        keep = keep * 9 // 10
    raise InputError(f"One row does not fit in a reply of {budget:,} characters. Select fewer columns.")


def _cut(value: Any, keep: int) -> Any:
    if isinstance(value, dict) and len(value["base64"]) > keep:
        return "[a blob too long for one reply: read it in parts with substr()]"
    if isinstance(value, str) and len(value) > keep:
        return f"{value[:keep]}… [cut at {keep} of {len(value)} characters: read the rest with substr()]"
    return value
