"""Read the members of another program's JSON. One that is absent, or of another type, is empty."""

from typing import Any

from ledger.memory.written_times import record_time
from ledger.proof.record import Json


def get_text(record: Json, *names: str) -> str:
    """Return the first of these members that has text."""
    for name in names:
        if (value := record.get(name)) and type(value) is str:
            return value
    return ""


def get_object(record: Json, name: str) -> Json:
    value = record.get(name)
    return value if type(value) is dict else {}


def list_objects(value: Any) -> list[Json]:
    return [each for each in value if type(each) is dict] if type(value) is list else []


def join_blocks(content: Any) -> str:
    """Return the text of a message, which is a string, a block, or a list of either. Thoughts are left out."""
    if type(content) is str:
        return content
    blocks = content if type(content) is list else [content]
    texts = []
    for block in blocks:
        if type(block) is str:
            texts.append(block)
        elif type(block) is dict and not block.get("thought"):
            texts.append(get_text(block, "text"))
    return "\n".join(filter(None, texts))


def to_time(value: Any) -> str | None:
    try:
        return record_time(value)
    except ValueError:
        return None
