"""Witnesses' cosignatures (c2sp.org/tlog-cosignature), and the request for one (c2sp.org/tlog-witness).

A cosignature is one more signature line on a checkpoint:

    — <witness name> base64(<key id> || <seconds since 1970, 8 bytes> || <signature>)

The key and its id are as in note.py, with another byte in place of 0x01: 0x04 for Ed25519, and 0x06 for ML-DSA-44.
Each signs its own form of the time and the checkpoint, which `_build_message` gives.
"""

import re
from collections.abc import Callable, Sequence
from hashlib import sha256
from typing import NamedTuple

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from ledger.proof.checkpoint import ClaimedCheckpoint, peek_checkpoint
from ledger.proof.note import NoteError, from_base64, split_note, to_base64

_PLAIN, _ED25519, _ML_DSA = b"\x01", b"\x04", b"\x06"
_KEY_BYTES = {_PLAIN: 32, _ED25519: 32, _ML_DSA: 1312}
_MAX_NAME_BYTES = 255
"""ML-DSA-44's message gives the length of a name in one byte."""
_KEY = re.compile(r"([^\s+\x00-\x1f\ud800-\udfff]+)\+([0-9a-f]{8})\+(\S+)")


class UnsupportedKeyError(NoteError):
    """A key that was copied correctly, but whose signatures cannot be checked here."""


class WitnessKey(NamedTuple):
    name: str
    public: bytes

    @property
    def algorithm(self) -> bytes:
        return _ML_DSA if len(self.public) == _KEY_BYTES[_ML_DSA] else _ED25519

    @property
    def id(self) -> bytes:
        return _key_id(self.name, self.algorithm + self.public)

    @classmethod
    def parse(cls, text: str) -> "WitnessKey":
        """Parse a key. Many witnesses publish theirs as a plain Ed25519 key, so that form is read too."""
        match = _KEY.fullmatch(text)
        data = from_base64(match[3]) if match else None
        if not match or not data:
            raise NoteError("the key is not of the form NAME+ID+BASE64")
        name, algorithm, public = match[1], data[:1], data[1:]
        if _key_id(name, data).hex() != match[2]:
            raise NoteError("the key's id does not match its name and its bytes")
        if algorithm not in _KEY_BYTES:
            raise UnsupportedKeyError(
                f"keys of the type 0x{algorithm.hex()} are not supported. Ask for an Ed25519 or ML-DSA-44 key"
            )
        if len(public) != _KEY_BYTES[algorithm]:
            raise NoteError("the key has the wrong length for its type")
        if algorithm == _ML_DSA and len(name.encode()) > _MAX_NAME_BYTES:
            raise NoteError(f"the key's name is longer than {_MAX_NAME_BYTES} bytes")
        return cls(name, public)

    def load_verifier(self) -> Callable[[bytes, bytes], None]:
        """Return the function that checks a signature of a message. Raises UnsupportedKeyError."""
        if self.algorithm == _ED25519:
            return Ed25519PublicKey.from_public_bytes(self.public).verify
        try:
            from cryptography.hazmat.primitives.asymmetric.mldsa import MLDSA44PublicKey

            return MLDSA44PublicKey.from_public_bytes(self.public).verify
        except (ImportError, UnsupportedAlgorithm):
            raise UnsupportedKeyError(
                "ML-DSA-44 is not supported by the installed `cryptography`. "
                "Upgrade that package to version 48 or later, or ask for an Ed25519 key"
            ) from None

    def __str__(self) -> str:
        return f"{self.name}+{self.id.hex()}+{to_base64(self.algorithm + self.public)}"


class Cosignature(NamedTuple):
    seconds: int
    line: str


def find_cosignature(note: str, key: WitnessKey) -> Cosignature | None:
    """Return the key's first cosignature on a checkpoint, if it verifies. Raises NoteError for a malformed note."""
    text, signatures = split_note(note)
    data = next((data for name, data in signatures if (name, data[:4]) == (key.name, key.id)), None)
    checkpoint = peek_checkpoint(note)
    if data is None:
        return None
    if key.algorithm == _ML_DSA and len(checkpoint.origin.encode()) > _MAX_NAME_BYTES:
        return None
    seconds = int.from_bytes(data[4:12])
    try:
        key.load_verifier()(data[12:], _build_message(key, seconds, text, checkpoint))
    except InvalidSignature:
        return None
    return Cosignature(seconds, f"— {key.name} {to_base64(data)}\n")


def _build_message(key: WitnessKey, seconds: int, text: str, checkpoint: ClaimedCheckpoint) -> bytes:
    if key.algorithm == _ED25519:
        return f"cosignature/v1\ntime {seconds}\n{text}".encode()
    # The structure `cosigned_message`. A checkpoint is the subtree that starts at 0.
    name, origin = key.name.encode(), checkpoint.origin.encode()
    signer = len(name).to_bytes(1) + name + seconds.to_bytes(8)
    subtree = len(origin).to_bytes(1) + origin + bytes(8) + checkpoint.size.to_bytes(8) + checkpoint.root
    return b"subtree/v1\n\0" + signer + subtree


def format_request(old_size: int, proof: Sequence[bytes], note: str) -> bytes:
    """Return the body of `add-checkpoint`."""
    return "\n".join([f"old {old_size}", *map(to_base64, proof), "", note]).encode()


def _key_id(name: str, typed: bytes) -> bytes:
    return sha256(name.encode() + b"\n" + typed).digest()[:4]
