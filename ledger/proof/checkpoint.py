"""Checkpoints (c2sp.org/tlog-checkpoint): signed notes whose text is a log's name, size and root.

A log has the same name as its key. Extension lines are refused.
"""

import os
from collections.abc import Sequence
from hashlib import sha256
from typing import NamedTuple

from ledger.errors import InputError
from ledger.proof.note import (
    PRIVATE_PREFIX,
    NoteError,
    SigningKey,
    VerifierKey,
    from_decimal,
    hash_from_base64,
    open_note,
    split_note,
    to_base64,
)
from ledger.proof.proofs import check_consistency
from ledger.proof.text import unquote
from ledger.proof.tree import EMPTY_ROOT


class ClaimedCheckpoint(NamedTuple):
    """What a note says, whoever wrote it. Open the note with its log's key before relying on it."""

    origin: str
    size: int
    root: bytes
    note: str


class Checkpoint(ClaimedCheckpoint):
    """One whose signature was verified. With no `note`, it was computed here and is not signed yet."""

    __slots__ = ()


def sign_checkpoint(key: SigningKey, size: int, root: bytes) -> Checkpoint:
    return Checkpoint(key.name, size, root, key.sign(f"{key.name}\n{size}\n{to_base64(root)}\n"))


def open_checkpoint(note: str, key: VerifierKey) -> Checkpoint:
    """Return the checkpoint if this key signed it for its own log."""
    claimed = _parse(open_note(note, key), note)
    if claimed.origin != key.name:
        raise NoteError(f"the checkpoint is signed by {key.name}, but names another log")
    return Checkpoint(*claimed)


def peek_checkpoint(note: str) -> ClaimedCheckpoint:
    """Parse a checkpoint without verifying any signature."""
    return _parse(split_note(note)[0], note)


def extends(checkpoint: Checkpoint, earlier: Checkpoint, proof: Sequence[bytes]) -> bool:
    """Return whether the proof shows that `earlier` is a prefix. An empty tree needs no proof."""
    if earlier.size == 0:
        return not proof
    return check_consistency(earlier.size, checkpoint.size, proof, earlier.root, checkpoint.root)


def _parse(text: str, note: str) -> ClaimedCheckpoint:
    lines = text[:-1].split("\n")
    if len(lines) != 3 or not lines[0]:
        raise NoteError("the checkpoint is not three lines: a log's name, its size and its root")
    size, root = from_decimal(lines[1]), hash_from_base64(lines[2])
    if size is None:
        raise NoteError("the checkpoint's size is not a plain decimal number below 2^63")
    if root is None:
        raise NoteError("the checkpoint's root is not a SHA-256 hash in base64")
    if size == 0 and root != EMPTY_ROOT:
        raise NoteError("the checkpoint has no leaves, but not the root of an empty tree")
    return ClaimedCheckpoint(lines[0], size, root, note)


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
