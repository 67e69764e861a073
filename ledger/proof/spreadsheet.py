"""Write rows as CSV in which text stays text when a spreadsheet opens it."""

import csv
import io
import json
from collections.abc import Mapping, Sequence
from typing import Any

_STARTS_FORMULA = ("=", "+", "-", "@")


def format_csv(rows: Sequence[Mapping[str, Any]], columns: Sequence[str] = ()) -> str:
    """Return a header and the rows. All text is quoted, since a spreadsheet may also split at `;` or a tab."""
    out = io.StringIO()
    lines = [list(rows[0] if rows else columns), *(list(row.values()) for row in rows)]
    csv.writer(out, quoting=csv.QUOTE_NONNUMERIC).writerows(map(_to_cell, line) for line in lines if line)
    return out.getvalue()


def _to_cell(value: Any) -> Any:
    if isinstance(value, dict):
        return json.dumps(value)
    if isinstance(value, str) and (
        value.startswith(("\t", "\r")) or value.lstrip().startswith(_STARTS_FORMULA)
    ):
        return f"'{value}"
    return value
