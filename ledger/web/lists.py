"""The pages that list things: memories, the review queues, sessions and changes."""

from collections.abc import Mapping, Sequence
from typing import Any

from ledger.api import Ledger
from ledger.errors import InputError, NotFoundError
from ledger.web.results import PAIRS, QUEUES, Fields, MaskedLedger, Page, Redirect, read_moment

PAGE_SIZE = 50
FILTERS = ("type", "tag", "project", "category", "session", "since", "until", "prefix")
_CHANGE_FILTERS = ("since", "until", "session", "id")
KINDS = {"saved": "Saved", "turns": "Past turns", "keyed": "Keyed values"}


def read_list(ledger: Ledger, path: str, fields: Fields, limit: int, cursor: str | None = None) -> Any:
    """Return the list that a page shows, which is also what "all that match" means there."""
    if path in QUEUES:
        reply = ledger.review(path, done="done" in fields, limit=limit, cursor=cursor)
        return {**reply, "totalIsPartial": path == PAIRS and "pairsArePartial" in reply}
    return ledger.browse(
        fields.get("q", "").strip(),
        state=_read_state(fields),
        kind=_read_kind(fields),
        limit=limit,
        cursor=cursor,
        as_of=read_moment(fields),
        **_read_filters(fields),
    )


def _read_filters(fields: Fields, names: Sequence[str] = FILTERS) -> dict[str, Any]:
    return {name: fields[name] for name in names if fields.get(name, "").strip()}


def _read_kind(fields: Fields) -> str:
    return fields.get("kind") or "saved"


def _read_state(fields: Fields) -> str:
    if state := fields.get("state"):
        return state
    return "active" if fields.get("q", "").strip() or _read_kind(fields) == "keyed" else "all"


def memories(ledger: MaskedLedger, fields: Fields) -> Page | Redirect:
    """List one kind at a time, so that past turns and keyed values do not bury what was saved."""
    query, state, kind = fields.get("q", "").strip(), _read_state(fields), _read_kind(fields)
    values: dict[str, Any] = {"query": query, "filters": _read_filters(fields), "state": state, "kind": kind}
    values["labels"] = ledger.labels()
    try:
        values["reply"] = reply = read_list(ledger, "", fields, PAGE_SIZE, fields.get("cursor"))
    except InputError as error:
        return Page("memories", values, error)
    moment = {"as_of": fields.get("as_of", "")}
    values["kinds"] = counts = {each: _count(ledger, moment, kind=each) for each in KINDS}
    values["has_keyed"] = counts["keyed"] or _count(
        ledger, moment, kind="keyed", state="all"
    )  # even if deleted
    if not reply["total"]:
        if state == "active":
            values["inactive"] = _count(ledger, fields, state="all")
        others = (each for each in KINDS if each != kind and counts[each])
        values["elsewhere"] = [each for each in others if _count(ledger, fields, kind=each, prefix="")]
    return _step_back(ledger, "", fields, reply) or Page("memories", values)


def _count(ledger: Ledger, fields: Fields, **changed: str) -> int:
    return int(read_list(ledger, "", {**fields, **changed}, 0)["total"])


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
    wrote = {kind: ledger.browse(session=name, kind=kind, limit=20) for kind in KINDS}
    return Page("session", {"session": found[0], "reply": reply, "shown": shown, "wrote": wrote})


def changes(ledger: Ledger, fields: Fields) -> Page:
    filters = _read_filters(fields, _CHANGE_FILTERS)
    try:
        reply = ledger.log(limit=PAGE_SIZE, cursor=fields.get("cursor"), **filters)
    except InputError as error:
        return Page("changes", {"filters": filters}, error)
    return Page("changes", {"filters": filters, "reply": reply})


def _step_back(ledger: MaskedLedger, path: str, fields: Fields, reply: Mapping[str, Any]) -> Redirect | None:
    """Go to the page before, if this one has been emptied."""
    if fields.get("cursor") and not (reply["entries"] or reply.get("withheld")):
        return Redirect(path, ledger.pager.turn_back(fields))
    return None
