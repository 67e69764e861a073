"""The knowledge graph of @modelcontextprotocol/server-memory.

An entity, each of its observations and each relation becomes a memory that makes sense alone, tagged with
the entities' names. A relation also links the two entities' memories.
"""

from collections.abc import Iterable, Iterator

from ledger.proof.errors import FormatError
from ledger.proof.record import MAX_LABEL_CHARS, Json
from ledger.transfer.readers.drafts import Draft, Item, Link
from ledger.transfer.readers.rows import quote_value

_SOURCE = {"kind": "server-memory"}
_NAMES = ("entitytype", "observations", "relationtype", "relationship")


def is_graph_row(row: Json) -> bool:
    return "content" not in row and not row.keys().isdisjoint(_NAMES)


class Graph:
    """Reads normalized rows. Links are emitted last, since a relation may come before its entities."""

    def __init__(self, source: Json) -> None:
        self._source = source | _SOURCE
        self._entities: set[str] = set()
        self._links: list[Link] = []

    def read(self, where: str, row: Json) -> Iterable[Draft]:
        if "relationship" in row:  # as mem0 writes one
            end = row.get("target") or row.get("destination")
            row = {"from": row.get("source"), "relationtype": row["relationship"], "to": end} | row
        return [self._read_relation(where, row)] if "relationtype" in row else self._read_entity(where, row)

    def finish(self) -> Iterator[Item]:
        for link in self._links:
            # That server lets a relation name an entity that was never created.
            for name in (link.from_key, link.to_key):
                if name not in self._entities:
                    yield from self._read_entity(link.where, {"name": name})
            yield link

    def _read_entity(self, where: str, row: Json) -> Iterator[Draft]:
        name = _read_name(row, "name")
        kind = _read_name(row, "entityType") if row.get("entitytype") else None
        observations = row.get("observations") or []
        if isinstance(observations, str):
            observations = [observations]
        if not isinstance(observations, list) or not all(isinstance(text, str) for text in observations):
            raise FormatError(f"its observations are {quote_value(observations)}. Use a list of strings")
        self._entities.add(name)
        tags = _tags(name, kind)
        yield Draft(where, f"{name} ({kind})" if kind else name, tags, source=self._source, key=name)
        for text in filter(None, observations):
            yield Draft(where, f"{name}: {text}", tags, source=self._source)

    def _read_relation(self, where: str, row: Json) -> Draft:
        start, relation, end = (_read_name(row, member) for member in ("from", "relationType", "to"))
        self._links.append(Link(where, start, end, relation))
        return Draft(where, f"{start} {relation} {end}", _tags(start, end), source=self._source)


def _read_name(row: Json, member: str) -> str:
    value = row.get(member.lower())
    if not isinstance(value, str) or not value.strip():
        raise FormatError(f"its `{member}` is {quote_value(value)}. Use a name in double quotes")
    return value


def _tags(*names: str | None) -> tuple[str, ...]:
    """Return the names as tags. One that is too long for a tag is dropped, but is still in the text."""
    return tuple(dict.fromkeys(name for name in names if name and len(name) <= MAX_LABEL_CHARS))
