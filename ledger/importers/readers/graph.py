"""The knowledge graph of @modelcontextprotocol/server-memory.

An entity, each of its observations and each relation becomes a memory that makes sense alone, tagged with
the entities' names. A relation also links the two entities' memories.
"""

from collections.abc import Iterator

from ledger.errors import InputError
from ledger.format.record import MAX_LABEL_CHARS, Json
from ledger.importers.readers.drafts import Draft, Item, Link
from ledger.importers.readers.rows import shown

_SOURCE = {"kind": "server-memory"}


class Graph:
    """Takes folded rows. Links wait for the end, since a relation may come before its entities."""

    def __init__(self) -> None:
        self._entities: set[str] = set()
        self._links: list[Link] = []

    @staticmethod
    def holds(row: Json) -> bool:
        return "content" not in row and (
            "entitytype" in row or "observations" in row or "relationtype" in row
        )

    def read(self, where: str, row: Json) -> list[Draft]:
        return [self._relation(where, row)] if "relationtype" in row else self._entity(where, row)

    def finish(self) -> Iterator[Item]:
        for link in self._links:
            # That server lets a relation name an entity that was never created.
            for name in (link.from_key, link.to_key):
                if name not in self._entities:
                    yield from self._entity(link.where, {"name": name})
            yield link

    def _entity(self, where: str, row: Json) -> list[Draft]:
        name = _name(row, "name")
        kind = _name(row, "entitytype") if row.get("entitytype") else None
        observations = row.get("observations") or []
        if isinstance(observations, str):
            observations = [observations]
        if not isinstance(observations, list) or not all(isinstance(text, str) for text in observations):
            raise InputError(f'its observations are {shown(observations)}. Write them as ["one", "two"]')
        self._entities.add(name)
        tags = _tags(name, kind)
        head = Draft(where, f"{name} ({kind})" if kind else name, tags, source=_SOURCE, key=name)
        return [
            head,
            *(Draft(where, f"{name}: {text}", tags, source=_SOURCE) for text in observations if text),
        ]

    def _relation(self, where: str, row: Json) -> Draft:
        start, relation, end = (_name(row, member) for member in ("from", "relationtype", "to"))
        self._links.append(Link(where, start, end, relation))
        return Draft(where, f"{start} {relation} {end}", _tags(start, end), source=_SOURCE)


def _name(row: Json, member: str) -> str:
    value = row.get(member)
    if not isinstance(value, str) or not value.strip():
        raise InputError(
            f"its `{member.replace('type', 'Type')}` is {shown(value)}. Give it a name in quotes"
        )
    return value


def _tags(*names: str | None) -> tuple[str, ...]:
    """A name that is too long for a tag is still in the text."""
    return tuple(dict.fromkeys(name for name in names if name and len(name) <= MAX_LABEL_CHARS))
