"""verifiable-memory-mcp's hash chain, as stored in that server's memory.db and in its 0.1 bundles.

Its `.eco` file is an envelope: a report on a run, with a 0.1 bundle inside. Nobody signs it.
"""

import json
from collections.abc import Iterable, Iterator
from hashlib import sha256
from typing import Any

from ledger.proof.errors import FormatError, LimitError
from ledger.proof.record import MAX_CONTENT_BYTES, MAX_LABEL_CHARS, MAX_TAGS, Json, content_hash
from ledger.transfer.readers.drafts import Draft, FileWarning, Item, LeftOut
from ledger.transfer.readers.rows import normalize_names, quote_value, row_draft

ENVELOPE_FORMAT = "eco.evidence-artifact"

_SOURCE = {"kind": "verifiable-memory-mcp"}


def read_chain(entries: Iterable[tuple[str, Any]]) -> Iterator[Item]:
    """Read (location, entry) pairs in the order written. A bad entry is skipped, and the others are imported."""
    previous, breaks, first_break = None, 0, ""
    for where, entry in entries:
        row = normalize_names(entry) if isinstance(entry, dict) else {}
        if isinstance(row.get("id"), str):
            where = f"{quote_value(row['id'])} ({where})"
        try:
            yield _verify_entry(where, row)
        except FormatError as error:
            yield LeftOut(where, str(error).partition(". ")[0])
        if (row.get("prevhash") or None) != previous:
            breaks, first_break = breaks + 1, first_break or where
        previous = row.get("entryhash")
    if breaks:
        links = "link" if breaks == 1 else "links"
        yield FileWarning(
            f"The chain is forked or incomplete: it has {breaks:,} broken {links}, starting "
            f"at {first_break}. Several writers at once cause that, and so does exporting a selection. "
            "Memories are linked again on import, so entry hashes differ from the file's from there on."
        )


def _verify_entry(where: str, row: Json) -> Draft:
    content = row.get("content")
    content = _encode_like_node(content) if isinstance(content, str) else None
    if content is None or row.get("contenthash") != content_hash(content):
        raise FormatError("its contentHash is not the hash of its text")
    draft = row_draft(where, row | {"content": content}, _SOURCE)
    draft.keeps_hash = True
    # Some JSON tools reformat times on saving. The hash covers the instant either way.
    times = draft.created_at, row.get("createdat")
    if all(row.get("entryhash") != _entry_hash(row, time) for time in times):
        raise FormatError("its entryHash does not match its contentHash, prevHash and time")
    # That server has no limits, so a valid store may hold an entry that is past ours.
    if len(content.encode()) > MAX_CONTENT_BYTES:
        raise LimitError("its text is past the limit of 1 MiB")
    if len(draft.tags) > MAX_TAGS or any(len(tag) > MAX_LABEL_CHARS for tag in draft.tags):
        raise LimitError(f"it is past the limit of {MAX_TAGS} tags of {MAX_LABEL_CHARS} characters")
    return draft


def _entry_hash(row: Json, time: object) -> str:
    link = {"contentHash": row["contenthash"], "prevHash": row.get("prevhash") or None, "createdAt": time}
    return content_hash(json.dumps(link, separators=(",", ":")))


def _encode_like_node(text: str) -> str:
    """Replace each lone surrogate with U+FFFD, as Node does before hashing."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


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
    copy = envelope.get("bundle")
    try:
        is_same = copy is None or _list_hashed(copy) == _list_hashed(json.loads(text))
    except (ValueError, RecursionError, KeyError, TypeError):
        is_same = False
    if not is_same:
        raise FormatError("Its `bundle` differs from its `bundleText`, so it was changed. Get a fresh copy.")
    return text


def check_report(envelope: Json) -> Iterator[FileWarning]:
    """Warn about the rest of the envelope, which is not imported."""
    rest = {name: value for name, value in envelope.items() if name != "packageHash"}
    claimed = _get(envelope, "packageHash", "value")
    if claimed is not None and claimed != _hash(json.dumps(rest, indent=2, ensure_ascii=False)):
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
