"""Format a memory as one line for a model that did not ask for it: quoted as data, with id, date and author."""

import json

from ledger.memory.checkouts import get_checkouts
from ledger.memory.render import is_mine, machine_of, signer_of
from ledger.proof.members import EXPIRES, is_past_turn, read_subfolder, read_via
from ledger.proof.record import Json, is_salvaged
from ledger.proof.text import printable
from ledger.search.queries import read_states
from ledger.search.view import View
from ledger.store.snapshot import VerifiedRecord

WORTH_SAVING = (
    "Nothing is saved yet. Use remember for what a later session would need and the code does not say: the user's "
    "preferences and corrections, decisions with their reasons, and the fix for a puzzling error."
)
"""What a briefing says while the store has no saved fact."""

_MIN_TEXT = 60
_MAX_NAME, _MAX_GONE = 60, 2
_AUTHORS = {"agent": "by an agent", "person": "by the user", "import": "imported", "capture": "captured"}


def attribute(view: View, memory: VerifiedRecord) -> str:
    """Return what a line says about its memory: the id, the date, who wrote it where, and what is gone."""
    data, space = memory.data, view.home(memory)
    notes = [quote(data["id"])[1:-1], data["createdAt"][:10]]
    if not is_mine(view, memory):
        notes.append(f"from {quote(signer_of(space, memory.pos) or '')}")
    else:
        machine = machine_of(space, memory.pos)
        notes.append(_AUTHORS.get(read_via(data) or "", "own") + (f" on {quote(machine)}" if machine else ""))
    if is_past_turn(data):
        notes.append("history: a past turn")
    if space is not view.personal:
        notes.append(f"team {quote(view.names[space])}")
    if expires := EXPIRES.read(data):
        notes.append(f"until {expires[:10]}")
    if is_salvaged(data):
        notes.append("salvaged, unverified")
    if any(state.disputed for state in read_states(space, [memory.pos]).values()):
        notes.append("disputed by an agent")  # one that a person disputes gets no line
    return ", ".join([*notes, *_describe_checkout(view, data)])


def _describe_checkout(view: View, memory: Json) -> list[str]:
    checkouts, notes = get_checkouts(view), []
    if view.here.folder and "project" in memory:  # a session above several repositories
        notes.append(f"project {_quote_name(memory['project'])}")
    if folder := read_subfolder(memory):
        notes.append(f"in {_quote_name(folder)}")
    if branch := checkouts.name_other_branch(memory):
        notes.append(f"on branch {_quote_name(branch)}")
    gone = checkouts.list_gone(memory)
    notes += [
        f"{_quote_name(each['path'])} is gone since commit {each['commit'][:8]}" for each in gone[:_MAX_GONE]
    ]
    if len(gone) > _MAX_GONE:
        notes.append(f"{len(gone) - _MAX_GONE} more gone")
    return notes


def _quote_name(name: str) -> str:
    """Quote a name, or the end of a long one, so that it leaves the line room for the text."""
    return quote(name if len(name) <= _MAX_NAME else "..." + name[-_MAX_NAME:])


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
