"""The pages that list things: memories, the review queues and sessions."""

from collections.abc import Mapping
from typing import Any

from ledger.api import Ledger
from ledger.errors import InputError, NotFoundError
from ledger.web.results import PAIRS, QUEUES, Fields, MaskedLedger, Page, Redirect

PAGE_SIZE = 50
FILTERS = ("type", "tag", "project", "category", "session", "since", "until")


def read_list(ledger: Ledger, path: str, fields: Fields, limit: int, cursor: str | None = None) -> Any:
    """Return the list that a page shows, which is also what "all that match" means there."""
    if path in QUEUES:
        reply = ledger.review(path, done="done" in fields, limit=limit, cursor=cursor)
        return {**reply, "totalIsPartial": path == PAIRS and "pairsArePartial" in reply}
    query, filters = fields.get("q", "").strip(), _read_filters(fields)
    return ledger.browse(query, state=_read_state(fields), limit=limit, cursor=cursor, **filters)


def _read_filters(fields: Fields) -> dict[str, Any]:
    return {name: fields[name] for name in FILTERS if fields.get(name, "").strip()}


def _read_state(fields: Fields) -> str:
    if state := fields.get("state"):
        return state
    return "active" if fields.get("q", "").strip() else "all"


def memories(ledger: MaskedLedger, fields: Fields) -> Page | Redirect:
    query, state = fields.get("q", "").strip(), _read_state(fields)
    values = {"query": query, "filters": _read_filters(fields), "state": state, "labels": ledger.labels()}
    try:
        values["reply"] = reply = read_list(ledger, "", fields, PAGE_SIZE, fields.get("cursor"))
    except InputError as error:
        return Page("memories", values, error)
    if state == "active" and not reply["total"]:
        values["inactive"] = read_list(ledger, "", {**fields, "state": "all"}, 0)["total"]
    return _step_back(ledger, "", fields, reply) or Page("memories", values)


def review(queue: str, ledger: MaskedLedger, fields: Fields) -> Page | Redirect:
    is_pairs = queue == PAIRS  # a later page may have none, though nothing was removed
    reply = read_list(ledger, queue, fields, 20 if is_pairs else PAGE_SIZE, fields.get("cursor"))
    if not is_pairs and (earlier := _step_back(ledger, queue, fields, reply)):
        return earlier
    return Page("review", {"reply": reply})


def sessions(ledger: MaskedLedger, fields: Fields) -> Page | Redirect:
    reply = ledger.sessions(limit=PAGE_SIZE, cursor=fields.get("cursor"))
    return _step_back(ledger, "sessions", fields, reply) or Page("sessions", {"reply": reply})


def session(ledger: Ledger, fields: Fields) -> Page:
    name = fields.get("session", "").strip()
    if not (found := ledger.sessions(session=name)["entries"]):
        raise NotFoundError("No such session has a memory or a receipt here. Pick one under Sessions.")
    reply = ledger.receipts(session=name, limit=20, cursor=fields.get("cursor"))
    ids = list(dict.fromkeys(id for each in reply["receipts"] for id in each["shown"][:PAGE_SIZE]))
    shown = {memory["id"]: memory for memory in ledger.browse(ids=ids)["entries"]}
    shown |= {memory["handle"]: memory for memory in shown.values()}
    wrote = ledger.browse(session=name, limit=20)
    return Page("session", {"session": found[0], "reply": reply, "shown": shown, "wrote": wrote})


def _step_back(ledger: MaskedLedger, path: str, fields: Fields, reply: Mapping[str, Any]) -> Redirect | None:
    """Go to the page before, if this one has been emptied."""
    if fields.get("cursor") and not (reply["entries"] or reply.get("withheld")):
        return Redirect(path, ledger.pager.turn_back(fields))
    return None
