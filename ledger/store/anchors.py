"""An anchor is the latest checkpoint of one log, stored in the key directory to detect rollbacks.

The file has two slots, written in turn, in place and without a sync: a sync would triple the cost of a
commit. A slot is `<crc32> <sequence> <note>`, padded with NULs. A torn slot fails its CRC, and the other
one, which holds the previous checkpoint, is used. That is safe, because a store may be ahead of its anchor.

So after a power cut the anchor may be a few commits old, and a rollback of just those would not show.
`LogStore.publish` syncs it before any checkpoint leaves the store.
"""

import os
import zlib
from functools import lru_cache
from pathlib import Path

from ledger.system.files import BINARY

_SLOT = 512


def read_anchor(path: str | Path) -> str | None:
    """Return the signed note, or None if the log has no anchor or neither slot is intact.

    Then only the index can show a rollback, until the log is anchored again.
    """
    try:
        descriptor = os.open(path, os.O_RDONLY | BINARY)
    except FileNotFoundError:
        return None
    try:
        return _read_latest(descriptor)[1]
    finally:
        os.close(descriptor)


def write_anchor(path: str | Path, note: str) -> None:
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | BINARY, 0o600)
    try:
        sequence = _read_latest(descriptor)[0] + 1
        body = b"%d %s" % (sequence, note.encode())
        assert len(body) < _SLOT - 9, "a checkpoint with one signature always fits"
        os.lseek(descriptor, sequence % 2 * _SLOT, os.SEEK_SET)
        os.write(descriptor, (b"%08x %s" % (zlib.crc32(body), body)).ljust(_SLOT, b"\0"))
    finally:
        os.close(descriptor)


def _read_latest(descriptor: int) -> tuple[int, str | None]:
    return _parse_latest(os.read(descriptor, 2 * _SLOT))


@lru_cache(maxsize=256)
def _parse_latest(content: bytes) -> tuple[int, str | None]:
    """Return the newer intact slot's sequence number and note. Each call reads every anchor, so this is cached."""
    latest: tuple[int, str | None] = (-1, None)
    for slot in (content[:_SLOT], content[_SLOT:]):
        crc, _, body = slot.partition(b"\0")[0].partition(b" ")
        if body and crc == b"%08x" % zlib.crc32(body):
            sequence, _, note = body.partition(b" ")
            if int(sequence) > latest[0]:
                latest = (int(sequence), note.decode())
    return latest
