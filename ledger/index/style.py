"""What the form of a text says to the ranking, packed into one integer."""

import re
from zlib import crc32

from ledger.format.record import Json
from ledger.index.english import CHANGE

ASKS, ANNOUNCES_CHANGE = 1, 2
SPEAKER_SHIFT = 2
"""The remaining bits are a short hash of the name that opens a turn of dialogue, or 0."""

_SPEAKER = re.compile(r"(\w[\w.'-]{0,24}(?: \w[\w.'-]{0,24})?)[:：]\s")


def read_style(memory: Json) -> int:
    text = memory["content"]
    style: int = ASKS * text.rstrip().endswith(("?", "？", "؟")) | ANNOUNCES_CHANGE * bool(
        CHANGE.search(text[:500].lower())
    )
    if memory["type"] not in ("correction", "antipattern") and (speaker := _SPEAKER.match(text)):
        style |= (crc32(speaker[1].encode()) % 8191 + 1) << SPEAKER_SHIFT
    return style
