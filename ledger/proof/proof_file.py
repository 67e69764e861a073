"""One leaf's proof as a file (c2sp.org/tlog-proof).

c2sp.org/tlog-proof@v1
extra <base64>            optional
index <n>
<one hash a line, from the leaf's sibling up>
<an empty line>
<the checkpoint>
"""

from collections.abc import Sequence
from dataclasses import dataclass

from ledger.proof.note import NoteError, from_base64, from_decimal, hash_from_base64, to_base64

HEADER = "c2sp.org/tlog-proof@v1"
MAX_HASHES = 63


@dataclass(frozen=True)
class SingleProof:
    index: int
    proof: tuple[bytes, ...]
    checkpoint_note: str
    extra: bytes


def format_proof(index: int, proof: Sequence[bytes], checkpoint_note: str, extra: bytes = b"") -> str:
    extra_lines = [f"extra {to_base64(extra)}"] if extra else []
    return "\n".join([HEADER, *extra_lines, f"index {index}", *map(to_base64, proof), "", checkpoint_note])


def parse_proof(text: str) -> SingleProof:
    """Parse a proof. Nothing is verified."""
    head, gap, note = text.partition("\n\n")
    if not gap or not head.startswith(HEADER + "\n"):
        raise NoteError(f"the proof does not have the line {HEADER}, an index, and then a checkpoint")
    rest, extra = head.removeprefix(HEADER + "\n"), None
    if rest.startswith("extra "):
        line, _, rest = rest.partition("\n")
        extra = from_base64(line.removeprefix("extra "))
        if extra is None:
            raise NoteError("the proof's extra line is not base64")
    if rest.count("\n") > MAX_HASHES:
        raise NoteError(f"the proof has more than {MAX_HASHES} hashes")
    line, *lines = rest.split("\n")
    index = from_decimal(line.removeprefix("index ")) if line.startswith("index ") else None
    if index is None:
        raise NoteError("the proof's index line is missing or malformed")
    proof = tuple(filter(None, map(hash_from_base64, lines)))
    if len(proof) != len(lines):
        raise NoteError("a line of the proof is not a SHA-256 hash in base64")
    return SingleProof(index, proof, note, extra or b"")
