"""verifiable-memory-mcp's hash chain, as it stands in that server's memory.db and in its 0.1 bundles."""

import json
from collections.abc import Iterable, Iterator
from hashlib import sha256
from typing import Any

from ledger.errors import InputError
from ledger.format.record import MAX_CONTENT_BYTES, MAX_LABEL_CHARS, MAX_TAGS, Json
from ledger.format.text import quoted
from ledger.importers.readers.drafts import Draft, FileWarning, Item, LeftOut
from ledger.importers.readers.rows import fold, row_draft

_SOURCE = {"kind": "verifiable-memory-mcp"}


def read_chain(entries: Iterable[tuple[str, Any]]) -> Iterator[Item]:
    """Entries in the order written, each with its place. One bad entry never keeps the others out."""
    previous, breaks, first_break = None, 0, ""
    for where, entry in entries:
        row = fold(entry) if isinstance(entry, dict) else {}
        if isinstance(row.get("id"), str):
            where = f"{quoted(row['id'])} ({where})"
        try:
            yield _checked(where, row)
        except InputError as error:
            yield LeftOut(where, str(error).partition(". ")[0])
        if (row.get("prevhash") or None) != previous:
            breaks, first_break = breaks + 1, first_break or where
        previous = row.get("entryhash")
    if breaks:
        yield FileWarning(
            f"The chain is forked or incomplete: it has {breaks:,} broken link{'s' * (breaks > 1)}, starting "
            f"at {first_break}. Several writers at once cause that, and so does exporting a selection. "
            "Memories are linked anew as they come in, so entry hashes differ from the file's from there on."
        )


def _checked(where: str, row: Json) -> Draft:
    content = row.get("content")
    if not isinstance(content, str) or row.get("contenthash") != _hash(content := _as_node_encodes(content)):
        raise InputError("its contentHash is not the hash of its text")
    draft = row_draft(where, row | {"content": content}, _SOURCE)
    # Some JSON tools respell times on saving. The hash vouches for the moment either way.
    if all(row.get("entryhash") != _link(row, time) for time in (draft.created_at, row.get("createdat"))):
        raise InputError("its entryHash does not fit its contentHash, prevHash and time")
    # That server has no limits, so an honest store may hold an entry that is past ours.
    if len(content.encode()) > MAX_CONTENT_BYTES:
        raise InputError("its text is past the limit of 1 MiB", code="limit_exceeded")
    if len(draft.tags) > MAX_TAGS or any(len(tag) > MAX_LABEL_CHARS for tag in draft.tags):
        raise InputError(
            f"it is past the limit of {MAX_TAGS} tags of {MAX_LABEL_CHARS} characters", code="limit_exceeded"
        )
    return draft


def _link(row: Json, time: object) -> str:
    link = {"contentHash": row["contenthash"], "prevHash": row.get("prevhash") or None, "createdAt": time}
    return _hash(json.dumps(link, separators=(",", ":")))


def _as_node_encodes(text: str) -> str:
    """Node hashes half of a surrogate pair as U+FFFD, so that is the text which the hash vouches for."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _hash(text: str) -> str:
    return sha256(text.encode()).hexdigest()
