"""Format a memory as one line for a model that did not ask for it: quoted as data, with id, date and author."""

import json

from ledger.format.provenance import read_via
from ledger.format.record import is_salvaged
from ledger.format.text import printable
from ledger.memory.render import is_mine, machine_of, signer_of
from ledger.store.snapshot import Snapshot, VerifiedRecord

_MIN_TEXT = 60
_AUTHORS = {"agent": "by an agent", "person": "by the user", "import": "imported", "capture": "captured"}


def format_line(
    snapshot: Snapshot, memory: VerifiedRecord, newer: str | None, room: int, text: str | None = None
) -> str | None:
    """Return the line, or None if it cannot fit. Quoted, a text cannot pass for a heading or another memory."""
    data, space = memory.data, snapshot.find_space(memory.data["log"])
    notes = [quote(data["id"])[1:-1], data["createdAt"][:10]]
    if not is_mine(snapshot, memory):
        notes.append(f"from {quote(signer_of(space, memory.pos) or '')}")
    else:
        machine = machine_of(space, memory.pos)
        notes.append(_AUTHORS.get(read_via(data) or "", "own") + (f" on {quote(machine)}" if machine else ""))
    if space is not snapshot:
        notes.append(f"team {quote(space.space or '')}")
    if newer:
        notes.append(f"may be outdated by {quote(newer)[1:-1]}")
    if is_salvaged(data):
        notes.append("salvaged, unverified")
    text, cut = (text or data["content"])[: max(room, 0) + 1], ""
    while len(line := f"- {quote(text)}{cut} ({', '.join(notes)})") > room:
        text, cut = text[: len(text) - max(1, (len(line) - room) // 6)], "..."
        if len(text) < _MIN_TEXT:
            return None
    return line


def quote(text: str) -> str:
    return printable(json.dumps(text, ensure_ascii=False))
