"""Witnesses' Ed25519 cosignatures (c2sp.org/tlog-cosignature), and the request for one (c2sp.org/tlog-witness).

A cosignature is one more signature line on a checkpoint:

    — <witness name> base64(<key id> || <seconds since 1970, 8 bytes> || <signature>)

What is signed is the line `cosignature/v1`, the line `time <seconds>`, and the checkpoint's text. The key and its
id are as in note.py, with the byte 0x04 in place of 0x01.
"""

import re
from collections.abc import Sequence
from hashlib import sha256
from typing import NamedTuple

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from ledger.tlog.encoding import from_base64, to_base64
from ledger.tlog.note import NoteError, split_note

_PLAIN, _COSIGNING = b"\x01", b"\x04"
_KEY = re.compile(r"([^\s+\x00-\x1f\ud800-\udfff]+)\+([0-9a-f]{8})\+(\S+)")


class WitnessKey(NamedTuple):
    name: str
    public: bytes

    @property
    def id(self) -> bytes:
        return _key_id(self.name, _COSIGNING + self.public)

    @classmethod
    def parse(cls, text: str) -> "WitnessKey":
        """Parse a key. Many witnesses publish theirs as a plain Ed25519 key, so that form is read too."""
        match = _KEY.fullmatch(text)
        data = from_base64(match[3]) if match else None
        if not match or data is None or len(data) != 33 or data[:1] not in (_PLAIN, _COSIGNING):
            raise NoteError("the key is not an Ed25519 key of the form NAME+ID+BASE64")
        if _key_id(match[1], data).hex() != match[2]:
            raise NoteError("the key's id does not match its name and its bytes")
        return cls(match[1], data[1:])

    def __str__(self) -> str:
        return f"{self.name}+{self.id.hex()}+{to_base64(_COSIGNING + self.public)}"


class Cosignature(NamedTuple):
    seconds: int
    line: str


def find_cosignature(note: str, key: WitnessKey) -> Cosignature | None:
    """Return the key's first cosignature on a checkpoint, if it verifies. Raises NoteError for a malformed note."""
    text, signatures = split_note(note)
    data = next((data for name, data in signatures if (name, data[:4]) == (key.name, key.id)), b"")
    seconds = int.from_bytes(data[4:12])
    try:
        message = f"cosignature/v1\ntime {seconds}\n{text}".encode()
        Ed25519PublicKey.from_public_bytes(key.public).verify(data[12:], message)
    except InvalidSignature:
        return None
    return Cosignature(seconds, f"— {key.name} {to_base64(data)}\n")


def format_request(old_size: int, proof: Sequence[bytes], note: str) -> bytes:
    """Return the body of `add-checkpoint`."""
    return "\n".join([f"old {old_size}", *map(to_base64, proof), "", note]).encode()


def _key_id(name: str, typed: bytes) -> bytes:
    return sha256(name.encode() + b"\n" + typed).digest()[:4]
