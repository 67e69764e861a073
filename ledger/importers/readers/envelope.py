"""verifiable-memory-mcp's `.eco` file: a report on a run, with a 0.1 bundle inside. Nobody signs it."""

import json
from collections.abc import Iterator
from hashlib import sha256
from typing import Any

from ledger.format.errors import FormatError
from ledger.format.record import Json
from ledger.importers.readers.drafts import FileWarning

FORMAT = "eco.evidence-artifact"


def open_envelope(envelope: Json) -> str:
    """Return the bundle's text, after checking it against the envelope's hash of it and its second copy."""
    text = envelope.get("bundleText")
    if not isinstance(text, str):
        raise FormatError(
            "It is an .eco file with no `bundleText`. Export the memories from that server again."
        )
    if _get(envelope, "anchor", "bundleHash") != _hash(text):
        raise FormatError(
            "Its `bundleText` does not match `anchor.bundleHash`, so it was changed. Get a fresh copy."
        )
    try:
        is_same = envelope.get("bundle") is None or _list_hashed(envelope["bundle"]) == _list_hashed(
            json.loads(text)
        )
    except (ValueError, RecursionError, KeyError, TypeError):
        is_same = False
    if not is_same:
        raise FormatError("Its `bundle` differs from its `bundleText`, so it was changed. Get a fresh copy.")
    return text


def check_report(envelope: Json) -> Iterator[FileWarning]:
    """Warn about the rest of the envelope, which is not imported."""
    rest = {name: value for name, value in envelope.items() if name != "packageHash"}
    if _get(envelope, "packageHash", "value") not in (
        None,
        _hash(json.dumps(rest, indent=2, ensure_ascii=False)),
    ):
        yield FileWarning(
            "The .eco file does not match its `packageHash`: its report was edited or reformatted."
        )
    if _get(envelope, "verification", "integrity") == "TAMPERED":
        yield FileWarning("The .eco file itself reports that the memory had been tampered with.")


def _list_hashed(bundle: Any) -> list[tuple[Any, ...]]:
    """Leave out the times, which some JSON tools reformat on saving."""
    return [(entry["id"], entry["content"], entry["entryHash"]) for entry in bundle["entries"]]


def _get(envelope: Json, outer: str, inner: str) -> Any:
    return part.get(inner) if isinstance(part := envelope.get(outer), dict) else None


def _hash(text: str) -> str:
    return sha256(text.encode(errors="replace")).hexdigest()
