"""Signed notes and their Ed25519 keys (c2sp.org/signed-note).

A note is a text that ends in a newline, an empty line, and one line for each signature:

    — <key name> base64(<key id> || <signature of the text>)

The key id is the first four bytes of SHA-256(<key name> || 0x0A || 0x01 || <public key>). A verifier key
is written <name>+<key id in hex>+base64(0x01 || <public key>). A signing key is written the same way with
its seed in place of the public key, after PRIVATE+KEY+.
"""

import binascii
import re
from hashlib import sha256
from typing import NamedTuple

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from ledger.errors import MemsealError
from ledger.proof.tree import HASH_SIZE

MAX_NOTE_CHARS = 1 << 20
MAX_SIGNATURES = 100
PRIVATE_PREFIX = "PRIVATE+KEY+"

_ED25519 = b"\x01"
_NAME = r"[^\s+\x00-\x1f\ud800-\udfff]+"
_KEY = re.compile(rf"({_NAME})\+([0-9a-f]{{8}})\+(\S{{44}})")
_SIGNATURE = re.compile(rf"— ({_NAME}) (\S+)")
_FORBIDDEN = re.compile(r"[\x00-\x09\x0b-\x1f\ud800-\udfff]")


class NoteError(MemsealError):
    """A key, note, checkpoint or proof that is malformed, or not signed by the key expected."""

    exit_code = 1


class VerifierKey(NamedTuple):
    name: str
    public: bytes

    @property
    def id(self) -> bytes:
        return sha256(self.name.encode() + b"\n" + _ED25519 + self.public).digest()[:4]

    @classmethod
    def parse(cls, text: str) -> "VerifierKey":
        name, key_id, public = _split_key(text)
        key = cls(name, public)
        _check_id(key, key_id)
        return key

    def __str__(self) -> str:
        return f"{self.name}+{self.id.hex()}+{to_base64(_ED25519 + self.public)}"


class SigningKey:
    def __init__(self, name: str, seed: bytes) -> None:
        self.name, self.seed = name, seed
        self._private = Ed25519PrivateKey.from_private_bytes(seed)
        self.verifier = VerifierKey(name, self._private.public_key().public_bytes_raw())

    def sign(self, text: str) -> str:
        """Return the whole note: the text and this key's signature."""
        if not text.endswith("\n") or _FORBIDDEN.search(text):
            raise ValueError("a note's text ends in a newline, and has no other control character")
        signature = self.verifier.id + self._private.sign(text.encode())
        return f"{text}\n— {self.name} {to_base64(signature)}\n"

    def encode(self) -> str:
        return f"{PRIVATE_PREFIX}{self.name}+{self.verifier.id.hex()}+{to_base64(_ED25519 + self.seed)}"

    @classmethod
    def parse(cls, text: str) -> "SigningKey":
        if not text.startswith(PRIVATE_PREFIX):
            raise NoteError(f"a signing key starts with {PRIVATE_PREFIX}, and this does not")
        name, key_id, seed = _split_key(text.removeprefix(PRIVATE_PREFIX))
        key = cls(name, seed)
        _check_id(key.verifier, key_id)
        return key


def open_note(note: str, key: VerifierKey) -> str:
    """Return the text of a note that this key signed. Signatures by other keys are ignored."""
    text, signatures = split_note(note)
    own = [data[4:] for name, data in signatures if name == key.name and data[:4] == key.id]
    if not own:
        raise NoteError(f"the note is not signed by {key.name}")
    public = Ed25519PublicKey.from_public_bytes(key.public)
    try:
        for signature in own:
            public.verify(signature, text.encode())
    except InvalidSignature:
        raise NoteError(f"the signature of {key.name} does not match the note's text") from None
    return text


def split_note(note: str) -> tuple[str, list[tuple[str, bytes]]]:
    """Return a note's text, and each signature's name and bytes. Nothing is verified."""
    if len(note) > MAX_NOTE_CHARS:
        raise NoteError(f"the note is longer than the limit of {MAX_NOTE_CHARS:,} characters")
    if _FORBIDDEN.search(note):
        raise NoteError("the note contains a control character, or is not valid Unicode")
    text, gap, block = note.rpartition("\n\n")
    if not gap or not block.endswith("\n"):
        raise NoteError("the note does not end in an empty line and signature lines")
    lines = block[:-1].split("\n")
    if len(lines) > MAX_SIGNATURES:
        raise NoteError(f"the note has more than the limit of {MAX_SIGNATURES} signatures")
    return text + "\n", [_parse_signature(line) for line in lines]


def _parse_signature(line: str) -> tuple[str, bytes]:
    match = _SIGNATURE.fullmatch(line)
    data = from_base64(match[2]) if match else None
    if not match or data is None or len(data) <= 4:
        raise NoteError("a signature line of the note is malformed")
    return match[1], data


def _split_key(text: str) -> tuple[str, str, bytes]:
    match = _KEY.fullmatch(text)
    data = from_base64(match[3]) if match else None
    if not match or data is None or len(data) != 33 or data[:1] != _ED25519:
        raise NoteError("the key is not an Ed25519 key of the form NAME+ID+BASE64")
    return match[1], match[2], data[1:]


def _check_id(key: VerifierKey, key_id: str) -> None:
    if key.id.hex() != key_id:
        raise NoteError("the key's id does not match its name and its bytes")


_DECIMAL = re.compile(r"0|[1-9][0-9]{0,18}")


def to_base64(data: bytes) -> str:
    return binascii.b2a_base64(data, newline=False).decode("ascii")


def from_base64(text: str) -> bytes | None:
    """Decode standard base64 that re-encodes to itself. Return None for anything else."""
    try:
        data = binascii.a2b_base64(text)
    except ValueError:
        return None
    return data if to_base64(data) == text else None


def hash_from_base64(text: str) -> bytes | None:
    data = from_base64(text)
    return data if data is not None and len(data) == HASH_SIZE else None


def from_decimal(text: str) -> int | None:
    """Parse a size or an index: no sign, no leading zero, and below 2**63."""
    return int(text) if _DECIMAL.fullmatch(text) and int(text) < 1 << 63 else None
