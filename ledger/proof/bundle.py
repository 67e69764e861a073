"""The parts of a bundle that its writer and its readers share. docs/formats.md states each rule."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from hashlib import sha256
from typing import Any, NamedTuple

from ledger.proof.checkpoint import Checkpoint, log_key, open_checkpoint
from ledger.proof.errors import RuleError
from ledger.proof.note import NoteError, VerifierKey, hash_from_base64, to_base64
from ledger.proof.proof_file import MAX_HASHES
from ledger.proof.record import MAX_INTEGER, Json, canonical, is_count

FORMAT = "verifiable-memory-bundle"
VERSION = "1"
OLD_VERSION = "0.1"
ARRAYS = ("entries", "events", "erased")


class Consistency(NamedTuple):
    checkpoint: Checkpoint
    proof: Sequence[bytes]


class Inactive(NamedTuple):
    """The indexes of a bundle's memories that were out of recall in the exporter's store."""

    archived: Sequence[int]
    superseded: Sequence[int]


@dataclass(frozen=True)
class LogHeader:
    """One member of `logs`. `start` is its `from`: None for a selection. A frontier makes it compact."""

    key: VerifierKey
    checkpoint: Checkpoint
    start: int | None = None
    frontier: Sequence[bytes] | None = None
    consistency: Sequence[Consistency] = ()
    inactive: Inactive | None = None

    def members(self) -> Json:
        members: Json = {"key": str(self.key), "checkpoint": self.checkpoint.note}
        if self.start is not None:
            members["from"] = self.start
        if self.frontier is not None:
            members["frontier"] = list(map(to_base64, self.frontier))
        members["consistency"] = [
            {"checkpoint": earlier.note, "proof": list(map(to_base64, proof))}
            for earlier, proof in self.consistency
        ]
        if self.inactive is not None:
            members |= self.inactive._asdict()
        return members


def read_log_header(members: Any) -> LogHeader:
    """Parse one member of `logs` and verify its signatures. Raises RuleError."""
    if type(members) is not dict:
        raise RuleError("it is not an object")
    key = read_key(members.get("key"))
    checkpoint = _read_checkpoint(members.get("checkpoint"), key, "`checkpoint`")
    start, frontier = members.get("from"), None
    if "from" in members and not (is_count(start) and members["from"] <= checkpoint.size):
        raise RuleError("`from` is not a position between 0 and the checkpoint's size")
    if "frontier" in members:
        frontier = read_hashes(members["frontier"], "frontier")
        if start is None or len(frontier) != start.bit_count():
            raise RuleError("`frontier` does not have one hash for each full subtree left of `from`")
    earlier = members.get("consistency", [])
    if type(earlier) is not list or any(type(item) is not dict for item in earlier):
        raise RuleError("`consistency` is not an array of objects")
    consistency = tuple(
        Consistency(
            _read_checkpoint(item.get("checkpoint"), key, f"`consistency[{number}]`"),
            read_hashes(item.get("proof"), f"consistency[{number}].proof"),
        )
        for number, item in enumerate(earlier)
    )
    return LogHeader(key, checkpoint, start, frontier, consistency, _read_inactive(members))


def _read_inactive(members: Json) -> Inactive | None:
    """Parse `archived` and `superseded`. Release 1 accepts any value there, so malformed ones are ignored."""
    lists: list[Any] = [members.get(name) for name in Inactive._fields]
    return (
        Inactive(*lists) if all(type(each) is list and all(map(is_count, each)) for each in lists) else None
    )


def read_key(value: object) -> VerifierKey:
    if type(value) is not str:
        raise RuleError("`key` is missing or is not text")
    try:
        return log_key(value)
    except NoteError as error:
        raise RuleError(str(error)) from None


def read_hashes(value: Any, name: str) -> tuple[bytes, ...]:
    # A consistency proof can have one hash more than an inclusion proof.
    if type(value) is list and len(value) <= MAX_HASHES + 1 and set(map(type, value)) <= {str}:
        hashes = tuple(filter(None, map(hash_from_base64, value)))
        if len(hashes) == len(value):
            return hashes
    raise RuleError(f"`{name}` is missing or is not an array of SHA-256 hashes in base64")


def manifest_digest(header: Json, arrays: Mapping[str, str]) -> str:
    """Return the digest that the manifest signs: of the header, with each array replaced by its digest."""
    covered = {name: value for name, value in header.items() if name != "manifest"}
    _check_plain(covered)
    try:
        return sha256(canonical({**covered, **arrays})).hexdigest()
    except UnicodeEncodeError:
        raise RuleError("the bundle contains a lone surrogate, which is not valid Unicode") from None


def manifest_text(digest: str) -> str:
    return f"memseal bundle 1\nsha256:{digest}\n"


def _read_checkpoint(note: object, key: VerifierKey, where: str) -> Checkpoint:
    if type(note) is not str:
        raise RuleError(f"{where} has no signed note")
    try:
        checkpoint = open_checkpoint(note, key)
    except NoteError as error:
        raise RuleError(f"in {where}, {error}") from None
    if checkpoint.size > MAX_INTEGER:
        raise RuleError(f"{where} claims {checkpoint.size:,} leaves, past the limit of 2^53 - 1")
    return checkpoint


def _check_plain(value: Any) -> None:
    """Check that names are ASCII and numbers are plain integers. Only then is `canonical` RFC 8785."""
    if type(value) is dict:
        if not "".join(value).isascii():
            raise RuleError("the bundle has a member whose name is not ASCII")
        value = list(value.values())
    if type(value) is list:
        for part in value:
            _check_plain(part)
    elif type(value) is float or (type(value) is int and abs(value) > MAX_INTEGER):
        raise RuleError("the bundle contains a number that is not a plain integer below 2^53")
