"""The form that adds a memory, or replaces one. Whatever goes wrong, it comes back with what was typed."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from starlette.responses import Response

from ledger.api import Ledger
from ledger.errors import InputError, MemsealError
from ledger.web.actions import split_tags
from ledger.web.notices import Notice
from ledger.web.results import Fields, MaskedLedger, Page, Redirect, choose_view, find_back

_PARTS = ("mistake", "correction", "lesson")
_LABELS = ("type", "category", "project", "expires")
_LINES = ("when", "cues")
"""The lists that are typed one to a line."""
_NEW = "new"
"""The name of the form that adds a memory. One that replaces a memory is named after that."""
_END_OF_DAY = "T23:59:59.999Z"
"""A date stands for its last moment."""
_GONE = ("forgotten", "not_found", "record_altered")


def new_form(ledger: MaskedLedger, fields: Fields) -> Page:
    draft = ledger.drafts.read(_NEW)
    # What was typed on one tab starts the other.
    text = draft.get("content") or draft.get("mistake", "")
    typed = draft | {name: draft.get(name) or text for name in ("content", "mistake")} if draft else {}
    is_correction = fields["kind"] == "correction" if "kind" in fields else draft.get("kind") == "correction"
    values = {"old": {}, "labels": ledger.labels(), "has_parts": is_correction}
    return Page("editor", values | {"form": _NEW, "typed": {**fields, **typed}, "is_restored": bool(draft)})


def replace_form(ledger: MaskedLedger, fields: Fields) -> Page:
    memory = choose_view(ledger, fields).get_memory(fields.get("id", ""))
    if "key" in memory:
        raise InputError("A keyed value belongs to its program, which alone changes it. You can forget it.")
    if memory.get("masked"):  # a form with the masked text would save it over the real one
        return Page("masked", {"reply": memory})
    old, form = _read_form(memory), f"{memory['index']}@{memory['log']}"
    draft = ledger.drafts.read(form)
    values = {"old": old, "reply": memory, "labels": ledger.labels(), "has_parts": "mistake" in old}
    return Page("editor", values | {"form": form, "typed": draft, "is_restored": bool(draft)})


def keep_draft(ledger: MaskedLedger, fields: Fields) -> Response:
    """Take the form as it is now. The page's script sends it at every change."""
    form, texts = fields.get("form", ""), [fields.get(name, "") for name in ("content", *_PARTS)]
    if form != _NEW:  # a page that is still open must not bring a forgotten text back
        ledger.get_memory(fields.get("id", ""))
    if any(text.strip() for text in texts):
        typed = {name: value for name, value in fields.items() if name not in ("form", "id", "back", "whole")}
        kind = "correction" if "mistake" in fields else "memory"
        ledger.drafts.keep(form, {"private": "", "kind": kind} | typed)
    else:
        ledger.drafts.discard(form)
    return Response(status_code=204)


def discard_draft(ledger: MaskedLedger, fields: Fields) -> Redirect:
    """Cancel: drop what was typed, and return to where the person was."""
    ledger.drafts.discard(fields.get("form", ""))
    if "id" in fields and "back" not in fields:
        return Redirect("memory", {"id": fields["id"]})
    return find_back(fields)


def _read_form(memory: Mapping[str, Any]) -> dict[str, str]:
    """Return a memory as the form's fields."""
    details = memory.get("details", {})
    parts = {name: details[name] for name in _PARTS if isinstance(details.get(name), str)}
    form = {name: memory.get(name, "") for name in ("content", "type", "category", "project")}
    form["expires"] = memory.get("expires", "").removesuffix(_END_OF_DAY)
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
        is_gone = error.code in _GONE and "id" in fields
        values: dict[str, Any] = {"old": {}, "reply": old, "labels": {}, "is_gone": is_gone}
        values["form"] = _NEW if is_gone else fields.get("form", "")
        return Page("editor", values | {"typed": fields, "has_parts": "mistake" in fields}, error)
    ledger.drafts.discard(fields.get("form", ""))
    if not new:
        unchanged = Notice("warn", "Nothing was changed, so nothing was saved.")
        return Redirect("memory", {"id": fields["id"]}, unchanged)
    done = "Saved."
    if "supersedes" in new:
        done += " This memory now replaces the older one."
    if new["space"] != "personal":
        done += f" It went to the team {new['space']}."
    if old and back.path != "memory" and "back" in fields:
        return replace(back, done=Notice("good", done))
    origin = back.query if back.path == "memory" else fields
    came_from = {name: origin.get(name, "") for name in ("back", "row")}
    return Redirect("memory", {"id": new["id"], **came_from}, Notice("good", done))


def _read_values(fields: Fields) -> dict[str, Any]:
    texts = _PARTS if "mistake" in fields else ("content",)
    values: dict[str, Any] = {name: fields.get(name, "") for name in texts}
    values |= {name: fields[name].strip() for name in _LABELS if name in fields}
    if "tags" in fields:
        values["tags"] = split_tags(fields["tags"])
    for name in _LINES:
        if name in fields:
            values[name] = [line for line in fields[name].split("\n") if line.strip()]
    if "when" in fields:  # a box that is not ticked is not sent, so go by the field beside it
        values["private"] = "private" in fields
    return values


def _add(ledger: Ledger, fields: Fields) -> Any:
    values: dict[str, Any] = {"project": ""} | _read_values(
        fields
    )  # not the project in which the viewer was started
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
