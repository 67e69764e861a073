"""Finds the other memories that the question before forgetting offers to erase too."""

import time
from collections.abc import Iterator
from typing import NamedTuple

from ledger.api import Ledger
from ledger.memory.replies import Entry, Remaining
from ledger.system.progress import batched
from ledger.web.actions import list_erasable

_BATCH, _SECONDS = 5, 0.15
_MAX_OFFERED = 1000


class Related(NamedTuple):
    related: list[tuple[Remaining, Entry | None]]
    """Each with its entry. One that fails verification has none."""
    searched: int
    """For how many of the chosen there was time to seek copies and quotations."""
    traced: int
    """For how many the older versions were sought."""


def find_related(ledger: Ledger, chosen: list[Entry]) -> Related:
    erasable = set(list_erasable(chosen))
    going = [entry for entry in chosen if entry["handle"] in erasable]
    found, left, deadline = list[Remaining](), going, time.thread_time() + _SECONDS
    for batch in batched(going, limit=_BATCH):
        found += ledger.forget_many([entry["handle"] for entry in batch], dry_run=True)["related"]
        left = left[len(batch) :]
        if time.thread_time() > deadline:
            break
    found += (Remaining(id=id, reason="another version") for id in _iter_older(ledger, left))

    names = {name for entry in chosen for name in (entry["id"], entry["handle"])}
    others: dict[str, Remaining] = {}
    for each in found:
        if each["id"] not in names and len(others) < _MAX_OFFERED:
            others.setdefault(each["id"], each)
    entries = ledger.browse(ids=list(others))["entries"]
    by_name = {name: entry for entry in entries for name in (entry["id"], entry["handle"])}
    related = [(each, by_name.get(id)) for id, each in others.items()]
    return Related(related, len(chosen) - len(left), len(chosen))


def _iter_older(ledger: Ledger, entries: list[Entry]) -> Iterator[str]:
    """Yield the handles of these memories' older versions, which takes no search."""
    seen: set[str] = set()
    while ids := [id for entry in entries for id in entry.get("supersedes", ()) if id not in seen]:
        seen.update(ids)
        entries = ledger.browse(ids=ids)["entries"]
        stored = {name for entry in entries for name in (entry["id"], entry["handle"])}
        yield from (id for id in ids if id in stored)
