"""Signed notes: only the text that was signed is ever given back, and any text that can be signed comes back."""

from contextlib import suppress

from ledger.proof.note import NoteError, open_note
from tests.proof.verifier.forge import Log

ANA, BEN = Log("ana"), Log("ben")
TEXTS = ["one line\n", "two\n\nparagraphs, é 😀\n", "\n", "— looks like a signature\n"]


def seeds():
    notes = [ANA.signer.sign(text) for text in TEXTS]
    cosigned = notes[0] + BEN.signer.sign(TEXTS[0]).split("\n\n")[1]
    return [note.encode() for note in (*notes, cosigned, BEN.signer.sign("not by ana\n"))]


def check(data):
    note = data.decode(errors="surrogateescape")
    with suppress(NoteError):
        text = open_note(note, ANA.key)
        assert text in TEXTS
        assert note.startswith(text + "\n— ")
    try:
        signed = BEN.signer.sign(note)
    except ValueError:
        return
    assert open_note(signed, BEN.key) == note
