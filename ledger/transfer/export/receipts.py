"""Choose an auditor's file: receipts, and the memories that they name or the `forget`s of those."""

from collections.abc import Collection
from typing import NamedTuple

from ledger.memory.erasure import list_forgets, may_erase
from ledger.memory.receipt_index import list_receipts
from ledger.proof.events import Ref
from ledger.proof.receipts import read_receipt
from ledger.search import queries
from ledger.search.filters import Filters
from ledger.store.index.schema import locate
from ledger.store.index.snapshot import Snapshot
from ledger.store.tree import log_of
from ledger.system.progress import batched
from ledger.transfer.export.bundle import is_forked


class Named(NamedTuple):
    """The sorted positions in one store of what receipts name."""

    memories: list[int]
    forgets: list[int]
    found: set[Ref]


def find_receipts(snapshot: Snapshot, filters: Filters, logs: Collection[int]) -> tuple[list[int], set[Ref]]:
    """Return the positions of these logs' matching receipts, and what those showed.

    One that fails verification is returned too, so that the export reports it as missing.
    """
    rows = list_receipts(snapshot, session=filters.session, since=filters.since, until=filters.until)
    positions = sorted(pos for pos, _ in rows if log_of(pos) in logs)
    shown: set[Ref] = set()
    for batch in batched(positions):
        receipts = (read_receipt(record.data) for record in snapshot.verify(batch).values())
        shown.update(ref for receipt in receipts if receipt for ref in receipt.shown)
    return positions, shown


def find_named(snapshot: Snapshot, shown: Collection[Ref]) -> Named:
    """Return where this store has these memories, or the `forget` of each that it has erased."""
    named = Named([], [], set())
    usable = {no for no, log in snapshot.logs.items() if not is_forked(snapshot, log)}
    held = {ref: pos for ref in shown if (pos := locate(snapshot, ref)) is not None and log_of(pos) in usable}
    leaves = snapshot.find_leaves(list(held.values()))
    for ref, pos in sorted(held.items(), key=lambda each: each[1]):
        if (
            leaves.get(pos) == ref.leaf
            and ref.leaf not in snapshot.erased
            and not queries.is_event(snapshot, pos)
        ):
            named.memories.append(pos)
            named.found.add(ref)
    for forget in list_forgets(snapshot, [ref.leaf for ref in shown if ref.leaf in snapshot.erased]):
        is_first = forget.target in shown and forget.target not in named.found
        if (
            is_first
            and log_of(forget.pos) in usable
            and may_erase(snapshot, forget.author, forget.target.log)
        ):
            named.forgets.append(forget.pos)
            named.found.add(forget.target)
    return named
