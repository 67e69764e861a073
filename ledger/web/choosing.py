"""Which memories a button acts on: one, the ticked ones, or all that match. Some actions are confirmed first."""

import hashlib
from dataclasses import replace
from typing import Any

from ledger.api import Ledger
from ledger.errors import AUDIT, InputError, IntegrityError, MemsealError, NotFoundError
from ledger.web.actions import ACTIONS, list_handles, list_theirs
from ledger.web.lists import PAGE_SIZE, read_list
from ledger.web.related import find_related
from ledger.web.results import PAIRS, Fields, MaskedLedger, Page, Redirect, find_back, read_moment

_ASKS_FIRST = ("forget", "retag", "share")
_COMPARED = 500
"""How many of "all that match" must be the same memories when the person confirms."""


def apply(ledger: MaskedLedger, fields: Fields) -> Redirect:
    """Do the action in `do`, after asking if it needs that, and return to where the person was."""
    back = find_back(fields) if "back" in fields else Redirect("memory", fields)
    try:
        action, handles = _read_request(fields)
        if "confirmed" not in fields and (action in _ASKS_FIRST or handles is None):
            return Redirect("confirm", fields)
        if handles is None:
            chosen = _read_all(ledger, fields, -1)
            if _hash_list(chosen) != fields.get("expect"):
                raise InputError("The list has changed since you were asked. Nothing was done. Look again.")
            entries = chosen["entries"]
        else:
            entries = _look_up(ledger, handles, fields)["entries"]
        if not entries:
            raise NotFoundError("What you chose is no longer there. Nothing was done.")
        done = ACTIONS[action](ledger.unmasked(), entries, fields)
        if handles and (gone := len(set(handles)) - len(entries)):
            done = done.add(f"Left out, as forgotten or withheld meanwhile: {gone:,}.")
        if action == "forget" and back.path == "memory":
            back = find_back(back.query)
        return replace(back, done=done)
    except MemsealError as error:
        if "back" not in fields:
            raise
        asked = {name: value for name, value in fields.items() if name != "confirmed"}
        retry = Redirect("confirm", asked) if "confirmed" in fields else _tick_again(fields)
        return replace(retry, error=error)


def _tick_again(fields: Fields) -> Redirect:
    """Return the page from which the person came, with the rows that they had ticked."""
    back = find_back(fields)
    ticked = "all" if "all" in fields else fields.get("pick", "")
    return replace(back, query={**back.query, "ticked": ticked})


def confirm(ledger: Ledger, fields: Fields) -> Page:
    fields = {"do": "forget", **fields}
    action, handles = _read_request(fields)
    reply = _look_up(ledger, handles, fields) if handles else _read_all(ledger, fields, _COMPARED)
    if not (count := reply["total"]):
        raise NotFoundError("What you chose is no longer there.")
    values: dict[str, Any] = {"action": action, "count": count, "expect": _hash_list(reply)}
    values |= {"cancel": str(_tick_again(fields)), "is_pairs": _is_on_pairs(fields)}
    values["reply"] = reply | {"entries": reply["entries"][:PAGE_SIZE]}
    if action == "forget":
        values["theirs"] = list_theirs(reply["entries"])
        values |= find_related(ledger, reply["entries"])._asdict()
    if action == "retag":
        values["labels"] = ledger.labels()
    return Page("confirm", values)


def _is_on_pairs(fields: Fields) -> bool:
    if fields["do"] in ("done", "reopen"):
        return find_back(fields).path == PAIRS
    return fields["do"] in ("keep", "keep-older")


def _look_up(ledger: Ledger, handles: list[str], fields: Fields) -> Any:
    """Return the rows that these handles name. A pair is left out if one of the two is gone."""
    if not _is_on_pairs(fields):
        return _read_verified(ledger, handles)
    found = [_read_verified(ledger, pair.splitlines())["entries"] for pair in handles]
    pairs = [pair[0] | {"older": pair[1]} for pair in found if len(pair) == 2]
    return {"entries": pairs, "total": len(pairs)}


def _read_verified(ledger: Ledger, handles: list[str]) -> Any:
    """Return the memories that verify. No action reaches another: to forget it would erase its good copies too."""
    reply = ledger.browse(ids=handles)
    if reply.get("withheld") and not reply["entries"]:
        cause = "What you chose is not what was signed, so nothing was done. "
        raise IntegrityError(cause + "To restore it, " + AUDIT, code="record_altered")
    return reply


def _read_request(fields: Fields) -> tuple[str, list[str] | None]:
    """Return the action and the chosen handles, or None for all that match. A row's button beats the selection.

    A pair's handle is those of its memories, on two lines.
    """
    if (action := fields.get("do", "")) not in ACTIONS:
        raise InputError("There is no such action. Use one of the buttons.")
    if "all" in fields and not fields.get("id"):
        return action, None
    if not (handles := (fields.get("id") or fields.get("pick", "")).splitlines()):
        raise InputError("No memory is selected. Tick at least one.")
    if not _is_on_pairs(fields):
        return action, handles
    return action, [fields["id"]] if fields.get("id") else [pair.replace("+", "\n") for pair in handles]


def _read_all(ledger: Ledger, fields: Fields, limit: int) -> Any:
    back = find_back(fields)
    if read_moment(back.query):
        raise InputError("This list is of the past, which cannot be changed. Go back to today first.")
    reply = read_list(ledger, back.path, back.query, limit) if back.path != "memory" else {}
    is_same_kind = _is_on_pairs(fields) == (back.path == PAIRS)
    if "back" not in fields or not is_same_kind or "total" not in reply or reply.get("totalIsPartial"):
        raise InputError("This list cannot be selected whole. Narrow it, or tick its rows.")
    return reply


def _hash_list(reply: Any) -> str:
    """Tell one list from another, even if as many memories have come as have gone."""
    handles = sorted(list_handles(reply["entries"][:_COMPARED]))
    return hashlib.sha256(repr((reply["total"], handles)).encode()).hexdigest()[:16]
