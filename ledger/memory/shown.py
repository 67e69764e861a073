"""Find the memories in a reply that was not built from them one by one: SQL rows, and a bundle."""

import json
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from ledger.format.events import Ref
from ledger.format.record import canonical, content_hash
from ledger.index import fulltext, queries
from ledger.index.schema import text_key
from ledger.store.snapshot import Snapshot, VerifiedRecord
from ledger.tlog.tree import leaf_hash

_SHORTEST_PART, _MAX_PARTS, _MAX_CANDIDATES = 20, 200, 50


def find_in_rows(snapshot: Snapshot, rows: Iterable[dict[str, Any]]) -> Iterator[VerifiedRecord]:
    """Yield the memories whose id or text is a cell, or of whose text a cell or one of its lines is a part."""
    cells = dict.fromkeys(value for row in rows for value in row.values() if isinstance(value, str))
    searches = _MAX_PARTS
    for cell in cells:
        found = [memory for space in snapshot.spaces for memory in _find_whole(space, cell)]
        for line in () if found else cell.splitlines():
            if (
                len(part := line.strip(". …").casefold()) >= _SHORTEST_PART
                and (searches := searches - 1) >= 0
            ):
                found += [memory for space in snapshot.spaces for memory in _find_part(space, part)]
        yield from found


def _find_whole(snapshot: Snapshot, cell: str) -> Iterable[VerifiedRecord]:
    by_text = (row[0] for row in queries.find_by_text(snapshot, [text_key(content_hash(cell))]))
    by_id = queries.find_by_id(snapshot, cell, cell, None, 2) if len(cell) <= 256 else []
    return snapshot.verify([*by_id, *islice(by_text, _MAX_CANDIDATES)]).values()


def _find_part(snapshot: Snapshot, part: str) -> Iterable[VerifiedRecord]:
    candidates = islice(fulltext.find_substring(snapshot.index, part) or (), _MAX_CANDIDATES)
    return (each for each in snapshot.verify(candidates).values() if part in each.data["content"].casefold())


def find_in_bundle(text: str) -> Iterator[Ref]:
    for entry in json.loads(text)["entries"]:
        entry.pop("proof", None)
        yield Ref(entry["log"], entry["index"], leaf_hash(canonical(entry)))
