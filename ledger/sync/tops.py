"""Finds a log's key and signed head in the first bytes of a file, so that the rest need not be fetched."""

import json
import re
from contextlib import suppress

from ledger.format.keys import log_key
from ledger.store.health import verify_checkpoint
from ledger.tlog.checkpoint import Checkpoint
from ledger.tlog.note import NoteError

HEADER_BYTES = 16 << 10

# Keys and checkpoints both begin with their log's name.
_STRING = re.compile(rb'"memseal/[0-9a-f]{32}(?:[^"\\]|\\.)*"')


def peek_key_and_head(top: bytes, origin: str, size: int) -> tuple[str | None, Checkpoint | None]:
    """The JSON around them is not parsed: a key fits only its own log's name, and a head only its key."""
    texts = []
    with suppress(ValueError):
        texts = [text for text in map(json.loads, _STRING.findall(top)) if text.startswith(origin)]
    for key in texts:
        with suppress(NoteError):
            if log_key(key).name == origin:
                heads = (verify_checkpoint(text, key) for text in texts)
                return key, next((head for head in heads if head and head.size == size), None)
    return None, None
