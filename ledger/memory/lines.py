"""Format a memory as one line for a model that did not ask for it: quoted as data, with id, date and author."""

import json

from ledger.memory.render import is_mine, machine_of, signer_of
from ledger.proof.members import EXPIRES, read_via
from ledger.proof.record import is_salvaged
from ledger.proof.text import printable
from ledger.search.queries import read_states
from ledger.search.view import View
from ledger.store.snapshot import VerifiedRecord

_MIN_TEXT = 60
_AUTHORS = {"agent": "by an agent", "person": "by the user", "import": "imported", "capture": "captured"}


def attribute(view: View, memory: VerifiedRecord) -> str:
    """Return what a line says about its memory: the id, the date, and who wrote it where."""
    data, space = memory.data, view.home(memory)
    notes = [quote(data["id"])[1:-1], data["createdAt"][:10]]
    if not is_mine(view, memory):
        notes.append(f"from {quote(signer_of(space, memory.pos) or '')}")
    else:
        machine = machine_of(space, memory.pos)
        notes.append(_AUTHORS.get(read_via(data) or "", "own") + (f" on {quote(machine)}" if machine else ""))
    if space is not view.personal:
        notes.append(f"team {quote(view.names[space])}")
    if expires := EXPIRES.read(data):
        notes.append(f"until {expires[:10]}")
    if is_salvaged(data):
        notes.append("salvaged, unverified")
    if any(state.disputed for state in read_states(space, [memory.pos]).values()):
        notes.append("disputed by an agent")  # one that a person disputes gets no line
    return ", ".join(notes)


def format_line(text: str, about: str, room: int) -> str | None:
    """Return the line, or None if it cannot fit. Quoted, a text cannot pass for a heading or another memory."""
    text, cut = text[: max(room, 0) + 1], ""
    while len(line := f"- {quote(text)}{cut} ({about})") > room:
        text, cut = text[: len(text) - max(1, (len(line) - room) // 6)], "..."
        if len(text) < _MIN_TEXT:
            return None
    return line


def quote(text: str) -> str:
    return printable(json.dumps(text, ensure_ascii=False))
