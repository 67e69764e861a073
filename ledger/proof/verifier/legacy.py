"""Verifies a version 0.1 bundle: verifiable-memory-mcp's unsigned hash chain."""

from collections.abc import Sequence
from typing import Any

from ledger.proof.bundle_reader import BundleReader
from ledger.proof.checkpoint import ClaimedCheckpoint
from ledger.proof.record import HEX_HASH, content_hash, entry_hash, matches
from ledger.proof.times import is_time
from ledger.proof.verifier.items import failure_of
from ledger.proof.verifier.report import Failure, Report

NEWER_MEMBERS = {"key", "logs", "events", "erased", "manifest"}


def check_legacy_bundle(reader: BundleReader, report: Report, earlier: Sequence[ClaimedCheckpoint]) -> None:
    report.kind = "bundle-0.1"
    if report.key_given:
        report.fail(Failure("signer", "bundle", "a key was given, but a version 0.1 bundle is not signed"))
    if earlier:
        report.fail(Failure("extends", "bundle", "a version 0.1 bundle has no checkpoint to compare"))
    arrays = set()
    for name, values in reader.arrays():
        arrays.add(name)
        if name != "entries":
            continue
        link = None
        for number, entry in enumerate(values):
            if problem := _find_problem(entry):
                report.fail(failure_of(entry, "record", f"entries[{number}]", problem))
            elif link is not None and entry["prevHash"] != link:
                why = "its `prevHash` is not the `entryHash` of the entry before it"
                report.fail(failure_of(entry, "link", f"entries[{number}]", why))
            link = None if problem else entry["entryHash"]
            report.memories += 1
    if "entries" not in arrays:
        report.fail(Failure("shape", "entries", "it is missing or is not an array"))
    if NEWER_MEMBERS & (arrays | reader.header.keys()):
        report.fail(Failure("shape", "version", "it says 0.1, but the bundle has members of version 1"))
    if type(reader.header.get("exportedAt")) is str:
        report.exported_at = reader.header["exportedAt"]


def _find_problem(entry: Any) -> str | None:
    if type(entry) is not dict or type(entry.get("content")) is not str:
        return "it is not an object with a `content`"
    previous = entry.get("prevHash", "")
    if not is_time(entry.get("createdAt")) or not (previous is None or matches(HEX_HASH, previous)):
        return "its `createdAt` or `prevHash` is missing or malformed"
    try:
        digest = content_hash(entry["content"])
    except UnicodeEncodeError:
        # JavaScript hashes each lone surrogate as U+FFFD.
        digest = content_hash(entry["content"].encode("utf-16", "surrogatepass").decode("utf-16", "replace"))
    if entry.get("contentHash") != digest:
        return "its `contentHash` is not the hash of its `content`"
    if entry.get("entryHash") != entry_hash(digest, previous, entry["createdAt"]):
        return "its `entryHash` does not match `contentHash`, `prevHash` and `createdAt`"
    return None
