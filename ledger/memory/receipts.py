"""Draft the receipt for a reply, and list the receipts that the log holds."""

import os
import re
from base64 import urlsafe_b64encode
from collections.abc import Callable, Iterable
from hashlib import sha256
from itertools import islice
from typing import NamedTuple

from ledger.memory import ids
from ledger.memory.author import Author
from ledger.memory.paging import Page, Window, add_paging
from ledger.memory.receipt_index import list_receipts
from ledger.memory.render import machine_of, resolve_ref
from ledger.memory.replies import Entry, ReceiptEntry, ReceiptsReply
from ledger.proof.events import Ref
from ledger.proof.receipts import Receipt, read_receipt
from ledger.proof.record import Json
from ledger.proof.times import format_time, now_ms
from ledger.search import queries
from ledger.search.filters import Filters
from ledger.search.view import View
from ledger.store.index.snapshot import Snapshot
from ledger.store.snapshot import VerifiedRecord
from ledger.system.progress import batched

_MAX_SHOWN = 20_000  # more than this would not fit in a record

UNSAVED = (
    "This reply's receipt could not be saved, and may be lost. "
    "Tell the user to check the key directory's free space and permissions."
)


class Use(NamedTuple):
    """A memory that a reply shows, and the team that holds it, if any."""

    team: str | None
    ref: Ref

    @staticmethod
    def of(view: View, memory: VerifiedRecord) -> "Use":
        home = view.home(memory)
        return Use(None if home is view.personal else view.names[home], ids.ref_to(memory))


class ReceiptDraft:
    """Collects what one reply shows, until its exact text is known."""

    def __init__(self, tool: str, author: Author) -> None:
        self.tool, self._author = tool, author
        self.shown: dict[Ref, None] = {}
        self.used: list[Ref] = []
        """Those of the personal store that count as accessed."""
        self.when_sent: list[Callable[[], None]] = []
        self.nonce = urlsafe_b64encode(os.urandom(16)).decode().rstrip("=")
        """For the reply alone. Without it, the reply's hash would confirm a guess at an erased text."""

    def show(self, refs: Iterable[Ref]) -> None:
        self.shown |= dict.fromkeys(refs)

    def to_events(self, text: str) -> list[Json]:
        event = {
            "op": "access",
            "tool": self.tool,
            "session": self._author.session,
            "shownAt": format_time(now_ms()),
            "replySha256": sha256(text.encode()).hexdigest(),
        }
        if client := re.sub(r"[^\w.:/@ -]", "_", self._author.client or "", flags=re.ASCII)[:64]:
            event["client"] = client
        # A long list takes several events, and the first has all the counts.
        targets = [ref.members() | {"count": 1} for ref in self.used[:_MAX_SHOWN]]
        return [
            event | {"shown": [ref.members() for ref in refs], "targets": [] if part else targets}
            for part, refs in enumerate(batched(self.shown, limit=_MAX_SHOWN))
        ]


def find_receipts(view: View, filters: Filters, handle: str | None, window: Window) -> ReceiptsReply:
    leaf = None if handle is None else _find_leaf(ids.find_home(view, handle), handle)
    before = queries.parse_cursor(window.cursor, 2)
    rows = list_receipts(
        view.personal,
        session=filters.session,
        leaf=leaf,
        since=filters.since,
        until=filters.until,
        before=before,
    )
    page: Page[Entry] = Page()
    entries, names = [], dict[Ref, str]()
    for batch in batched(islice(rows, window.limit) if window.limit >= 0 else rows, limit=256):
        records = view.verify(pos for pos, _ in batch)
        for pos, cursor in batch:
            page.cursor = cursor
            if pos in view.personal.failed:
                page.withheld.append(pos)
            if pos not in records:
                continue
            receipt = read_receipt(records[pos].data)
            if receipt and (leaf is None or any(ref.leaf == leaf for ref in receipt.shown)):
                entries.append(_render(view, records[pos], receipt, names))
    if next(rows, None) is None:
        page.cursor = None
    return add_paging(view, page, ReceiptsReply(status="ok", count=len(entries), receipts=entries)).reply


def _find_leaf(snapshot: Snapshot, handle: str) -> bytes:
    """Return a memory's leaf hash, even if it was erased or altered since."""
    if (pos := ids.find(snapshot, handle)) is not None and (leaf := snapshot.leaf(pos)):
        return leaf
    forget = ids.find_forget(snapshot, handle)
    return forget.target.leaf if forget else ids.require(snapshot, handle).leaf


def name_shown(view: View, ref: Ref) -> str:
    """Return the id of a memory that a receipt names. That of an erased one is in its `forget`."""
    space = view.holder(ref.log)
    forgets = queries.list_forgets(space, [ref.leaf]) if ref.leaf in space.erased else []
    return next((id for _, _, id in forgets if id), None) or resolve_ref(space, ref)[0]


def _render(view: View, record: VerifiedRecord, receipt: Receipt, names: dict[Ref, str]) -> ReceiptEntry:
    names |= {ref: name_shown(view, ref) for ref in receipt.shown if ref not in names}
    entry: ReceiptEntry = {
        "id": ids.qualified_id(view.personal, record.pos, None),
        "tool": receipt.tool,
        "session": receipt.session,
        "shownAt": receipt.shown_at,
        "createdAt": record.data["createdAt"],
        "shown": [names[ref] for ref in receipt.shown],
        "replySha256": receipt.reply_sha256,
    }
    if receipt.client:
        entry["client"] = receipt.client
    if machine := machine_of(view.personal, record.pos):
        entry["machine"] = machine
    if erased := [names[ref] for ref in receipt.shown if ref.leaf in view.holder(ref.log).erased]:
        entry["erased"] = erased
    return entry
