"""Checkpoints, exact or pasted: each has one spelling, and only one that was signed is opened."""

from base64 import b64encode
from contextlib import suppress

from ledger.proof.checkpoint import open_checkpoint
from ledger.proof.note import NoteError
from ledger.proof.verifier.consistency import pasted_checkpoint
from tests.proof.verifier.forge import ana

LOG = ana()
SIGNED = [LOG.checkpoint(size) for size in (0, 1, 11)]


def seeds():
    pasted = [f' "{SIGNED[2]}" '.replace("\n", "\r\n"), SIGNED[1].replace("\n", "\\n"), LOG.proof(1)]
    return [text.encode() for text in (*SIGNED, *pasted)]


def check(data):
    text = data.decode(errors="surrogateescape")
    notes = [text]
    with suppress(NoteError):
        claimed = pasted_checkpoint(text)
        assert claimed.note.startswith(spelling(claimed))
        notes.append(claimed.note)
    for note in notes:
        with suppress(NoteError):
            opened = spelling(open_checkpoint(note, LOG.key))
            assert any(signed.startswith(opened) for signed in SIGNED)


def spelling(checkpoint):
    return f"{checkpoint.origin}\n{checkpoint.size}\n{b64encode(checkpoint.root).decode()}\n\n"
