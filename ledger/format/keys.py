"""A log is named after its key, so no other key can claim its name."""

import os
from hashlib import sha256

from ledger.errors import InputError
from ledger.format.text import unquote
from ledger.tlog.note import PRIVATE_PREFIX, NoteError, SigningKey, VerifierKey


def origin_of(public: bytes) -> str:
    return "memseal/" + sha256(public).hexdigest()[:32]


def new_key() -> SigningKey:
    return key_from_seed(os.urandom(32))


def key_from_seed(seed: bytes) -> SigningKey:
    return SigningKey(origin_of(SigningKey("unnamed", seed).verifier.public), seed)


def log_key(text: str) -> VerifierKey:
    """Parse a key that a program wrote. Raises NoteError unless it is canonical and named after its bytes."""
    key = VerifierKey.parse(text)
    if key.name != origin_of(key.public):
        raise NoteError("the key's name is not the one derived from its bytes")
    return key


def parse_key(pasted: str) -> VerifierKey:
    """Parse a key that a person pasted, with any spaces, quotes or line ends around it."""
    text = unquote(pasted)
    if text.startswith(PRIVATE_PREFIX):
        raise InputError("That is a private key: keep it secret. `memseal key` prints the key to share.")
    try:
        return log_key(text)
    except NoteError as error:
        raise InputError(
            f"That is not a memseal key: {error}. Copy the whole line from `memseal key`."
        ) from None
