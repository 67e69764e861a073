"""Turns a list's pages. A cursor only leads forward, so the viewer remembers the way back."""

import hashlib
from collections.abc import Mapping

START = {"cursor": "", "page": "", "trail": ""}
"""The fields that say where in a list a page is. `trail` names the place of the page before."""


class Pager:
    def __init__(self) -> None:
        self._places: dict[str, dict[str, str]] = {}

    def turn_forward(self, fields: Mapping[str, str], cursor: str) -> dict[str, str]:
        place = {name: fields.get(name, "") for name in START}
        trail = hashlib.sha256(repr(place).encode()).hexdigest()[:12]
        self._places[trail] = place
        return {**fields, "cursor": cursor, "page": str(read_page_number(fields) + 1), "trail": trail}

    def turn_back(self, fields: Mapping[str, str]) -> dict[str, str]:
        return {**fields, **self._places.get(fields.get("trail", ""), START)}


def read_page_number(fields: Mapping[str, str]) -> int:
    number = fields.get("page", "")
    return int(number) if number.isdecimal() and len(number) < 10 else 1
