"""The texts of the records that the index has not reached, so that `remember` finds a duplicate among them."""

import re
from collections.abc import Sequence

from ledger.store.snapshot import LogSnapshot

_CONTENT_HASH = re.compile(rb'"contentHash":"([0-9a-f]{64})"')
_LIMIT = 2000


class Tail:
    """Reads each record once, without verifying it. Use it under the store's lock."""

    def __init__(self) -> None:
        self._read_up_to: dict[int, int] = {}
        self._positions: dict[str, list[int]] = {}

    def read(self, snapshot: LogSnapshot, spans: Sequence[range]) -> dict[str, list[int]]:
        """Return the positions in these spans by `contentHash`."""
        if self._read_up_to.keys() != {span.start for span in spans}:
            self._read_up_to, self._positions = {}, {}
        for span in spans:
            first = max(self._read_up_to.get(span.start, span.start), span.stop - _LIMIT)
            for pos, raw in snapshot.unverified.records(first, span.stop - 1, _LIMIT):
                if found := _CONTENT_HASH.search(raw or b""):
                    self._positions.setdefault(found[1].decode(), []).append(pos)
            self._read_up_to[span.start] = span.stop
        return self._positions
