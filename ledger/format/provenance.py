"""A memory's optional members that say how it came and when it applies.

Release 1 accepts any value there, so a malformed one is ignored and never makes a record invalid.
"""

import re

from ledger.format.record import HEX_HASH, MAX_LABEL_CHARS, Json, matches

VIAS = ("agent", "person", "import", "capture")
SESSION = re.compile(r"[\w.:-]{1,64}", re.ASCII)
MAX_PATTERNS = 32


def read_via(memory: Json) -> str | None:
    return memory["via"] if memory.get("via") in VIAS else None


def read_session(record: Json) -> str | None:
    return record["session"] if matches(SESSION, record.get("session")) else None


def read_when(memory: Json) -> list[str]:
    """Return the glob patterns of the commands and paths that a memory applies to."""
    given = memory["when"][:MAX_PATTERNS] if type(memory.get("when")) is list else []
    return [each for each in given if type(each) is str and 0 < len(each) <= MAX_LABEL_CHARS]


def is_private(memory: Json) -> bool:
    return memory.get("private") is True


def read_folder(memory: Json) -> str | None:
    """Return the folder that a memory with no project belongs to, if it is not for everywhere."""
    folder = memory.get("folder")
    return folder if type(folder) is str and folder and not memory.get("project") else None


def read_first_leaf(memory: Json) -> bytes | None:
    """Return the leaf hash of the version that first had this text, if only the labels changed since."""
    source = memory.get("source", {})
    is_relabelled = source.get("kind") == "relabel" and matches(HEX_HASH, source.get("first"))
    return bytes.fromhex(source["first"]) if is_relabelled else None
