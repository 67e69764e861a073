"""The form that adds a memory, or replaces one. Whatever goes wrong, it comes back with what was typed."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ledger.api import Ledger
from ledger.errors import MemsealError
from ledger.web.actions import split_tags
from ledger.web.results import Fields, MaskedLedger, Page, Redirect, choose_view, find_back

_PARTS = ("mistake", "correction", "lesson")
_LINES = ("when", "cues")
"""The lists that are typed one to a line."""
_GONE = ("forgotten", "not_found", "record_altered")


def new_form(ledger: Ledger, fields: Fields) -> Page:
    return Page("editor", {"old": {}, "labels": ledger.labels()})


def replace_form(ledger: MaskedLedger, fields: Fields) -> Page:
    old = choose_view(ledger, fields).get_memory(fields.get("id", ""))
    if old.get("masked"):  # a form with the masked text would save it over the real one
        return Page("masked", {"reply": old})
    return Page("editor", {"old": _read_form(old), "reply": old, "labels": ledger.labels()})


def _read_form(memory: Mapping[str, Any]) -> dict[str, str]:
    """Return a memory as the form's fields."""
    details = memory.get("details", {})
    parts = {name: details[name] for name in _PARTS if isinstance(details.get(name), str)}
    form = {name: memory.get(name, "") for name in ("content", "type", "category", "project")}
    form["tags"] = ", ".join(memory["tags"])
    form |= {name: "\n".join(memory.get(name, ())) for name in _LINES}
    if "mistake" in parts:
        form |= parts
    if memory.get("private"):
        form["private"] = "on"
    return form


def save(ledger: MaskedLedger, fields: Fields) -> Page | Redirect:
    old, back = None, find_back(fields)
    try:
        if "id" in fields:
            old = ledger.get_memory(fields["id"])
            new = _edit(ledger.unmasked(), fields)
        else:
            new = _add(ledger.unmasked(), fields)
    except MemsealError as error:
        values: dict[str, Any] = {
            "old": {},
            "reply": old,
            "labels": {},
            "is_gone": error.code in _GONE and "id" in fields,
        }
        return Page("editor", values, error)
    if not new:
        return Redirect("memory", {"id": fields["id"]}, "Nothing was changed, so nothing was saved.")
    done = "Saved."
    if "supersedes" in new:
        done += " This memory now replaces the older one."
    if new["space"] != "personal":
        done += f" It went to the team {new['space']}."
    if old and back.path != "memory" and "back" in fields:
        return replace(back, done=done)
    came_from = back.query.get("back", "") if back.path == "memory" else fields.get("back", "")
    return Redirect("memory", {"id": new["id"], "back": came_from}, done)


def _read_values(fields: Fields) -> dict[str, Any]:
    texts = _PARTS if "mistake" in fields else ("content",)
    values: dict[str, Any] = {name: fields.get(name, "") for name in texts}
    values |= {name: fields[name].strip() for name in ("type", "category", "project") if name in fields}
    if "tags" in fields:
        values["tags"] = split_tags(fields["tags"])
    for name in _LINES:
        if name in fields:
            values[name] = [line for line in fields[name].split("\n") if line.strip()]
    if "when" in fields:  # a box that is not ticked is not sent, so go by the field beside it
        values["private"] = "private" in fields
    return values


def _add(ledger: Ledger, fields: Fields) -> Any:
    values = _read_values(fields)
    if "mistake" not in values:
        return ledger.remember(**values, similar=True)
    values.pop("type", None)
    return ledger.log_correction(**values)


def _edit(ledger: Ledger, fields: Fields) -> Any:
    """Pass only what was changed, since a form cannot show all exactly: a tag with a comma, or a line's ending.

    That also keeps what a later version changed meanwhile. A form that warned of one is saved whole.
    """
    memory = ledger.get_memory(fields["id"])
    old, values = _read_form(memory), _read_values(fields)
    same = {name for name in values if fields.get(name, "") == old.get(name, "").replace("\r\n", "\n")}
    if "whole" not in fields:
        changes = {name: value for name, value in values.items() if name not in same}
        return ledger.edit(fields["id"], **changes) if changes else None
    for name in same & {"tags", *_LINES}:
        values[name] = memory.get(name, [])
    return ledger.edit(fields["id"], **values)
