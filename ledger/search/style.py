"""What the form of a memory says to the ranking and to hooks, packed into integers."""

import re
from zlib import crc32

from ledger.proof.record import Json
from ledger.search.english import CHANGE

ASKS, ANNOUNCES_CHANGE = 1, 2
SPEAKER_SHIFT = 2
"""The remaining bits are a short hash of the name that opens a turn of dialogue, or 0."""

SECRET, PAST_TURN, PRIVATE, RULE = 1, 2, 4, 8
"""The bits of `flags`: it holds a suspected secret, is a past turn, is private, or is a person's rule."""

_SPEAKER = re.compile(r"(\w[\w.'-]{0,24}(?: \w[\w.'-]{0,24})?)[:：]\s")


def read_style(memory: Json) -> int:
    text, style = memory["content"], 0
    if text.rstrip().endswith(("?", "？", "؟")):
        style |= ASKS
    if CHANGE.search(text[:500].lower()):
        style |= ANNOUNCES_CHANGE
    if memory["type"] not in ("correction", "antipattern") and (speaker := _SPEAKER.match(text)):
        style |= (crc32(speaker[1].encode()) % 8191 + 1) << SPEAKER_SHIFT
    return style
