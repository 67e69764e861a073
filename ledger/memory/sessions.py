"""List the sessions that wrote a memory or were shown one."""

from typing import NotRequired, TypedDict

from ledger.memory.paging import Page, Window, add_paging
from ledger.memory.render import machine_of, signer_of
from ledger.memory.replies import Entry, Paged
from ledger.proof.members import read_session, read_via
from ledger.proof.times import format_time
from ledger.search import overview, queries
from ledger.search.view import View
from ledger.store.index.schema import label_key


class SessionEntry(TypedDict):
    session: str
    first: str
    last: str
    wrote: int
    """How many of its memories are still stored."""
    receipts: int
    via: NotRequired[str]
    client: NotRequired[str]
    machine: NotRequired[str]
    signer: NotRequired[str]


class SessionsReply(Paged):
    status: str
    total: int
    entries: list[SessionEntry]


def list_sessions(view: View, session: str | None, window: Window) -> SessionsReply:
    totals: dict[int, tuple[int, int, int, int, int]] = {}
    for space in view.spaces:
        for key, first, last, pos, wrote, receipts in overview.list_sessions(space):
            was = totals.get(key) or (last, first, view.across(space, pos), 0, 0)
            totals[key] = max(was[0], last), min(was[1], first), was[2], was[3] + wrote, was[4] + receipts
    if session is not None:
        totals = {key: totals[key] for key in totals.keys() & {label_key(session)}}
    before = queries.parse_cursor(window.cursor, 2)
    rows = sorted((row for row in totals.values() if not before or (row[0], row[2]) < before), reverse=True)
    page: Page[Entry] = Page()
    if 0 < window.limit < len(rows):
        page.cursor = rows[window.limit - 1][0], rows[window.limit - 1][2]
    rows = rows[: window.limit] if window.limit >= 0 else rows
    records, entries = view.verify(row[2] for row in rows), []
    for last, first, pos, wrote, receipts in rows:
        if pos not in records:
            page.withheld.append(pos)
            continue
        data, name = records[pos].data, read_session(records[pos].data) or ""
        entry = SessionEntry(
            session=name, first=format_time(first), last=format_time(last), wrote=wrote, receipts=receipts
        )
        known = {
            "via": "agent" if receipts else read_via(data.get("source", {})) or read_via(data),
            "client": data.get("client"),
            "machine": machine_of(*view.resolve(pos)),
            "signer": signer_of(*view.resolve(pos)),
        }
        entry.update({name: value for name, value in known.items() if type(value) is str})  # type: ignore[typeddict-item]
        entries.append(entry)
    return add_paging(view, page, SessionsReply(status="ok", total=len(totals), entries=entries)).reply
