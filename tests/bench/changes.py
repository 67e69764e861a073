"""`log --since` a day, in a small store and in the largest. Both end with the same day."""

import json
import time
from functools import partial
from unittest.mock import patch

from ledger.memory import ids
from ledger.memory.author import Author
from ledger.memory.rating import status_event
from ledger.memory.receipts import ReceiptDraft
from ledger.memory.validation import build_draft
from ledger.store.index import schema
from tests.bench.report import at_most_times
from tests.bench.timing import race
from tests.insides import store_of

SMALL, A_DAY, LAST_DAY = 10_000, 1000, "2026-06-30"
_LAST_NOON = 1_782_820_800


def _build(bench, size, place):
    """Write a thousand records a day: 300 memories, 50 archivings and 650 receipts. Each is its own act."""
    texts, days = bench.memories(size), size // A_DAY
    with place.ledger() as ledger:
        store = store_of(ledger)
        store.log.create()
        for day in range(days):
            author = Author("agent", f"session-{day}")
            signed = {"via": author.via, "session": author.session}
            noon = (_LAST_NOON - (days - 1 - day) * 86400) * 10**9
            with patch.object(time, "time_ns", lambda noon=noon: noon), store.index.write() as writer:
                memories = writer.append_all(
                    [build_draft(next(texts)["content"]) | signed for _ in range(300)]
                )
                events = [status_event("archive", memory) | signed for memory in memories[:50]]
                for number in range(650):
                    receipt = ReceiptDraft("recall", author)
                    receipt.show(map(ids.ref_to, memories[number % 297 :][:3]))
                    events += receipt.to_events(f"reply {number}")
                writer.append_all(events)


def log_since(bench):
    places = [
        bench.kept(f"changes-{size}", partial(_build, bench, size), version=str(schema.VERSION))
        for size in (SMALL, bench.largest)
    ]
    for place in places:
        assert json.loads(place.memseal("log", "--since", LAST_DAY, "--json"))["count"] == 350
    what, base = f"of a day, at {bench.largest:,} records", f"at {SMALL:,}"
    with places[0].ledger() as small, places[1].ledger() as large:
        calls = race({each: (partial(each.log, since=LAST_DAY), 3) for each in (small, large)}, 10)
    yield at_most_times(f"`Ledger.log` {what}", calls[large], calls[small], 1.25, base)
    runs = race({each: (partial(each.memseal, "log", "--since", LAST_DAY), 1) for each in places}, 7)
    yield at_most_times(f"`memseal log --since` {what}", runs[places[1]], runs[places[0]], 1.25, base)
