"""A fast path for the most common record: a memory with no unusual member, already in canonical form.

One pattern shows that the text is canonical and valid, which saves checking each member and encoding the
record again. Anything that does not match falls back to record.py, which defines the rules.

This second validator exists because it saves about 30% of `memseal-verify`'s CPU time on a compact bundle of
30,000 memories. tests/format/test_fast_parse.py holds it equal to record.py, above all in
`test_every_one_byte_change_gets_the_same_result_on_both_paths`.
"""

import json
import re
from typing import Any

from ledger.format.errors import FormatError
from ledger.format.record import MAX_LABEL_CHARS, MAX_TAGS, NONCE, ORIGIN, Json, check_content, parse_record
from ledger.format.times import is_time

_LABEL = rf'"[^"\\]{{0,{MAX_LABEL_CHARS}}}+"'
_PATTERN = re.compile(
    rf'\{{(?:"category":{_LABEL},)?(?:"checkout":{_LABEL},)?(?:"client":{_LABEL},)?'
    r'"content":"(?:[^"\\]++|\\["\\bfnrt])*+",'
    rf'"contentHash":{_LABEL},"createdAt":{_LABEL},"entryHash":{_LABEL},"id":{_LABEL},"index":[0-9]{{1,15}},'
    rf'"log":"{ORIGIN.pattern}","nonce":"{NONCE.pattern}","op":"remember","prevHash":(?:null|{_LABEL}),'
    rf'(?:"project":{_LABEL},)?(?:"session":{_LABEL},)?(?:"source":\{{"at":{_LABEL},'
    rf'(?:"file":{_LABEL},)?(?:"folder":{_LABEL},)?"kind":{_LABEL}\}},)?'
    rf'"tags":\[(?:{_LABEL},?){{0,{MAX_TAGS}}}+\],"type":{_LABEL}(?:,"via":{_LABEL})?\}}'
)
_decode = json.JSONDecoder().raw_decode


class MatchedMemory(dict[str, Any]):
    """A record that has passed every rule, with its canonical bytes."""

    __slots__ = ("raw",)
    raw: bytes


def match_memory(text: str, at: int) -> tuple[MatchedMemory, int] | None:
    """Return the valid memory that starts at this offset and its end, or None if the fast path cannot tell."""
    if not (found := _PATTERN.match(text, at)):
        return None
    try:
        memory = MatchedMemory(_decode(text, at)[0])
        memory.raw = found[0].encode()
        check_content(memory)
    except (ValueError, FormatError):
        return None
    valid = is_time(memory["createdAt"]) and ("source" not in memory or is_time(memory["source"]["at"]))
    return (memory, found.end()) if valid else None


def read_record(raw: bytes) -> Json:
    """Return what `parse_record` would, by the fast path where it applies."""
    found = match_memory(raw.decode(errors="replace"), 0)
    return found[0] if found and found[0].raw == raw else parse_record(raw)
