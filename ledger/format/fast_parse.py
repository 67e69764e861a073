"""A short cut for the commonest record: a memory with no unusual member, already in canonical form.

One pattern shows that the text is canonical and within the rules, which saves checking each member and
writing the record out again. Whatever does not fit goes the long way, and loses only time.
"""

import json
import re
from typing import Any

from ledger.format.errors import FormatError
from ledger.format.record import MAX_LABEL_CHARS, MAX_TAGS, NONCE, ORIGIN, Json, check_content, parse_record
from ledger.format.times import is_time

_LABEL = rf'"[^"\\]{{0,{MAX_LABEL_CHARS}}}+"'
_PATTERN = re.compile(
    rf'\{{(?:"category":{_LABEL},)?(?:"client":{_LABEL},)?"content":"(?:[^"\\]++|\\["\\bfnrt])*+",'
    rf'"contentHash":{_LABEL},"createdAt":{_LABEL},"entryHash":{_LABEL},"id":{_LABEL},"index":[0-9]{{1,15}},'
    rf'"log":"{ORIGIN.pattern}","nonce":"{NONCE.pattern}","op":"remember","prevHash":(?:null|{_LABEL}),'
    rf'(?:"project":{_LABEL},)?(?:"source":\{{"at":{_LABEL},"kind":{_LABEL}\}},)?'
    rf'"tags":\[(?:{_LABEL},?){{0,{MAX_TAGS}}}+\],"type":{_LABEL}\}}'
)
_decode = json.JSONDecoder().raw_decode


class MatchedMemory(dict[str, Any]):
    """A record that has passed every rule, with its canonical bytes."""

    __slots__ = ("raw",)
    raw: bytes


def match_memory(text: str, at: int) -> tuple[MatchedMemory, int] | None:
    """The memory that starts at this offset, and where it ends."""
    if not (found := _PATTERN.match(text, at)):
        return None
    try:
        memory = MatchedMemory(_decode(text, at)[0])
        memory.raw = found[0].encode()
        check_content(memory)
    except (ValueError, FormatError):
        return None
    timely = is_time(memory["createdAt"]) and ("source" not in memory or is_time(memory["source"]["at"]))
    return (memory, found.end()) if timely else None


def read_record(raw: bytes) -> Json:
    """As `parse_record`, only quicker."""
    usual = match_memory(raw.decode(errors="replace"), 0)
    return usual[0] if usual and usual[0].raw == raw else parse_record(raw)
