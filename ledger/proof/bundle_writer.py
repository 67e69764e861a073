"""Writes a bundle as a stream, one item a line, with everything that a reader needs first at the top."""

from collections.abc import Iterable, Iterator, Sequence
from hashlib import sha256
from typing import IO, NamedTuple

from ledger.proof.bundle import FORMAT, VERSION, LogHeader, manifest_digest, manifest_text
from ledger.proof.note import SigningKey, to_base64
from ledger.proof.record import Json, canonical
from ledger.proof.times import format_time, now_ms
from ledger.proof.tree import leaf_hash

Proof = Sequence[bytes] | None
"""An inclusion proof, or None for an item in a compact log's range."""

Shown = tuple[bytes, Proof]
"""A record's canonical bytes, and its proof."""


class ErasedLeaf(NamedTuple):
    log: str
    position: int
    leaf: bytes
    proof: Proof


def write_bundle(
    out: IO[bytes],
    key: SigningKey,
    logs: Iterable[LogHeader],
    entries: Iterable[Shown],
    events: Iterable[Shown],
    erased: Iterable[ErasedLeaf],
    *,
    exported_at: str | None = None,
    machine: str = "",
) -> str:
    """Write a signed bundle, and return the manifest's digest in hex.

    The caller sorts each array by log name, then index. Each is consumed before the next is started.
    """
    header: Json = {
        "format": FORMAT,
        "version": VERSION,
        "exportedAt": exported_at or format_time(now_ms()),
        "key": str(key.verifier),
        "logs": [log.members() for log in sorted(logs, key=lambda log: log.key.name)],
        **({"machine": machine} if machine else {}),
    }
    out.write(b"{\n")
    for name, value in header.items():
        out.write(b"%b: %b,\n" % (canonical(name), canonical(value)))
    arrays = {
        "entries": _write_array(out, "entries", _records(entries)),
        "events": _write_array(out, "events", _records(events)),
        "erased": _write_array(out, "erased", _leaves(erased)),
    }
    digest = manifest_digest(header, arrays)
    out.write(b'"manifest": %b\n}\n' % canonical(key.sign(manifest_text(digest))))
    return digest


def _records(records: Iterable[Shown]) -> Iterator[tuple[bytes, bytes, Proof]]:
    return ((raw, leaf_hash(raw), proof) for raw, proof in records)


def _leaves(erased: Iterable[ErasedLeaf]) -> Iterator[tuple[bytes, bytes, Proof]]:
    for log, index, leaf, proof in erased:
        yield canonical({"log": log, "index": index, "leafHash": leaf.hex()}), leaf, proof


def _write_array(out: IO[bytes], name: str, items: Iterable[tuple[bytes, bytes, Proof]]) -> str:
    leaves, separator = sha256(), b"\n"
    out.write(b"%b: [" % canonical(name))
    for raw, leaf, proof in items:
        leaves.update(leaf)
        if proof is not None:
            # No record has a member of this name, so it can go in before the closing brace.
            raw = b'%b,"proof":%b}' % (raw[:-1], canonical(list(map(to_base64, proof))))
        out.write(separator + raw)
        separator = b",\n"
    out.write(b"\n],\n")
    return leaves.hexdigest()
