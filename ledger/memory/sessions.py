"""List the sessions that wrote a memory or were shown one."""

from typing import NamedTuple, NotRequired, TypedDict

from ledger.memory.paging import Page, Window, add_paging
from ledger.memory.render import machine_of, signer_of
from ledger.memory.replies import Entry, Paged
from ledger.proof.members import read_session, read_via
from ledger.proof.times import format_time
from ledger.search import overview, queries
from ledger.search.view import PERSONAL, View
from ledger.store.index.schema import label_key


class SessionEntry(TypedDict):
    session: str
    first: str
    last: str
    wrote: int
    """How many of its memories are still stored."""
    turns: int
    """How many of those are its past turns."""
    wroteIn: list[str]
    """The spaces that hold its memories."""
    receipts: int
    via: NotRequired[str]
    client: NotRequired[str]
    machine: NotRequired[str]
    signer: NotRequired[str]


class SessionsReply(Paged):
    status: str
    total: int
    entries: list[SessionEntry]


class _Total(NamedTuple):
    """One session's, over all spaces. `pos` is that of a record which names it."""

    last: int
    pos: int
    first: int
    wrote: int
    turns: int
    receipts: int
    spaces: tuple[str, ...] = ()


def _add_up(view: View) -> dict[int, _Total]:
    totals: dict[int, _Total] = {}
    for space in view.spaces:
        for key, first, last, pos, wrote, turns, receipts in overview.list_sessions(space):
            total = totals.get(key) or _Total(last, view.across(space, pos), first, 0, 0, 0)
            totals[key] = total._replace(
                last=max(total.last, last),
                first=min(total.first, first),
                wrote=total.wrote + wrote,
                turns=total.turns + turns,
                receipts=total.receipts + receipts,
                spaces=(*total.spaces, view.names.get(space, PERSONAL)) if wrote else total.spaces,
            )
    return totals


def list_sessions(view: View, session: str | None, window: Window) -> SessionsReply:
    totals = [total for key, total in _add_up(view).items() if session is None or key == label_key(session)]
    rows = sorted(totals, reverse=True)
    if before := queries.parse_cursor(window.cursor, 2):
        rows = [row for row in rows if (row.last, row.pos) < before]
    page: Page[Entry] = Page()
    if 0 <= window.limit < len(rows):
        rows = rows[: window.limit]
        page.cursor = (rows[-1].last, rows[-1].pos) if rows else None
    records, entries = view.verify(row.pos for row in rows), []
    for last, pos, first, wrote, turns, receipts, spaces in rows:
        if pos not in records:
            if pos in view.failed:  # else it is hidden from this reader
                page.withheld.append(pos)
            continue
        data, name = records[pos].data, read_session(records[pos].data) or ""
        entry = SessionEntry(
            session=name,
            first=format_time(first),
            last=format_time(last),
            wrote=wrote,
            turns=turns,
            wroteIn=list(spaces),
            receipts=receipts,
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
