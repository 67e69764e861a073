"""The knowledge graph of @modelcontextprotocol/server-memory.

An entity, each of its observations and each relation becomes a memory that makes sense alone, tagged with
the entities' names. A relation also links the two entities' memories.
"""

from collections.abc import Iterable, Iterator

from ledger.proof.errors import FormatError
from ledger.proof.record import MAX_LABEL_CHARS, Json
from ledger.transfer.readers.drafts import Draft, Item, Link
from ledger.transfer.readers.rows import normalize_names, quote_value, read_time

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
        if not isinstance(observations, list):
            observations = [observations]
        self._entities.add(name)
        tags = _tags(name, kind)
        yield Draft(where, f"{name} ({kind})" if kind else name, tags, source=self._source, key=name)
        for observation in observations:
            text, time = _read_observation(observation)
            if text:
                yield Draft(where, f"{name}: {text}", tags, created_at=time, source=self._source)

    def _read_relation(self, where: str, row: Json) -> Draft:
        start, relation, end = (_read_name(row, member) for member in ("from", "relationType", "to"))
        self._links.append(Link(where, start, end, relation))
        return Draft(where, f"{start} {relation} {end}", _tags(start, end), source=self._source)


def _read_observation(value: object) -> tuple[str, str | None]:
    """Return its text and its time. Forks of that server store an object in place of a string."""
    row = normalize_names(value) if isinstance(value, dict) else {"content": value}
    text = row.get("content", row.get("observation", value)) or ""
    if not isinstance(text, str):
        raise FormatError(
            f"its observations have {quote_value(value)}. Use strings, or objects with a `content`"
        )
    return text, read_time(row.get("createdat"))


def _read_name(row: Json, member: str) -> str:
    value = row.get(member.lower())
    if not isinstance(value, str) or not value.strip():
        raise FormatError(f"its `{member}` is {quote_value(value)}. Use a name in double quotes")
    return value


def _tags(*names: str | None) -> tuple[str, ...]:
    """Return the names as tags. One that is too long for a tag is dropped, but is still in the text."""
    return tuple(dict.fromkeys(name for name in names if name and len(name) <= MAX_LABEL_CHARS))
