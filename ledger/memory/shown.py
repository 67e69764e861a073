"""Find the memories in a reply that was not built from them one by one: SQL rows, and a bundle."""

import json
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from ledger.memory.render import CORRECTION_PARTS
from ledger.proof.events import Ref
from ledger.proof.record import canonical, content_hash
from ledger.proof.tree import leaf_hash
from ledger.search import queries
from ledger.search.view import View
from ledger.store.index.schema import text_key
from ledger.store.snapshot import VerifiedRecord
from ledger.system.progress import batched

_FRAGMENT = 12
"""How many characters of a text's start identify it."""
_FEW = 1000


def find_in_rows(view: View, rows: Iterable[dict[str, Any]], read: Collection[int]) -> list[VerifiedRecord]:
    """Return the memories whose text the rows show. `read` has those whose text the statement read.

    A statement also reads what it filters out, so a memory counts if the rows have its text or a part of it. If
    they have no recognizable part of any, and few were read, all of those count.
    """
    cells = [value for row in rows for value in row.values() if isinstance(value, str | dict)]
    if not cells:
        return []
    shown = {} if read else _find_copied(view, cells)
    output = rest = "\n".join(map(str, cells)).casefold()
    others = []
    for batch in batched(sorted(read)):
        for memory in view.verify(batch).values():
            if whole := next((form for form in _list_forms(memory) if form in output), None):
                shown[memory.leaf], rest = memory, rest.replace(whole, "\n")
            elif len(read) <= _FEW or memory.data["content"][:_FRAGMENT].casefold() in output:
                others.append(memory)
    parts = [part for line in rest.splitlines() if len(part := line.strip(". …")) >= _FRAGMENT // 2][:_FEW]
    for memory in others:
        text = memory.data["content"].casefold()
        if text[:_FRAGMENT] in rest or any(part in text for part in parts):
            shown[memory.leaf] = memory
    if not shown and len(read) <= _FEW:
        return others
    return list(shown.values())


def _find_copied(view: View, cells: list[Any]) -> dict[bytes, VerifiedRecord]:
    """Return the memories whose whole text is a cell, as when it was copied to one's own table."""
    keys = {text_key(content_hash(cell)) for cell in cells if isinstance(cell, str)}
    found = (space.verify(row[0] for row in queries.find_by_text(space, keys)) for space in view.spaces)
    return {memory.leaf: memory for memories in found for memory in memories.values()}


def _list_forms(memory: VerifiedRecord) -> list[str]:
    details = memory.data.get("details", {})
    texts = [memory.data["content"], *(str(details[part]) for part in CORRECTION_PARTS if part in details)]
    return [form.casefold() for text in texts for form in (text, json.dumps(text, ensure_ascii=False)[1:-1])]


def find_in_bundle(text: str) -> Iterator[Ref]:
    for entry in json.loads(text)["entries"]:
        entry.pop("proof", None)
        yield Ref(entry["log"], entry["index"], leaf_hash(canonical(entry)))
