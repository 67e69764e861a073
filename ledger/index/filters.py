"""Filters on memories: SQL for the index, which has only the labels' hashes, and a test on each verified record."""

from dataclasses import dataclass

from ledger.format.record import Json
from ledger.format.times import time_ms
from ledger.index.fitness import PROMOTED_FROM
from ledger.index.schema import label_key

ACTIVE = "NOT m.archived AND m.superseded_by IS NULL"
PROMOTABLE = f"m.fitness >= {PROMOTED_FROM} AND (m.accesses >= 10 OR m.reinforcements >= 5)"


@dataclass(frozen=True)
class Filters:
    """`tag` and `category` are casefolded. `since` and `until` are in milliseconds, and both are inclusive."""

    tag: str | None = None
    type: str | None = None
    category: str | None = None
    project: str | None = None
    since: int | None = None
    until: int | None = None
    active_only: bool = False
    scope: str | None = None
    """Only global memories and this project's."""
    fitness_below: int | None = None
    promotable: bool = False

    def sql(self) -> tuple[str, tuple[str | int, ...]]:
        """Return a condition on `memories m`, and its parameters."""
        tests = {
            "m.pos IN (SELECT pos FROM tags WHERE tag = ?)": _key(self.tag),
            # SQLite uses a partial index only when the query repeats its condition.
            "m.type = ?" if self.type == "fact" else "m.type = ? AND m.type <> 'fact'": self.type,
            "m.category = ?": _key(self.category),
            "m.project = ?": _key(self.project),
            "(m.project IS NULL OR m.project = ?)": _key(self.scope),
            "m.at >= ?": self.since,
            "m.at <= ?": self.until,
            "m.fitness < ?": self.fitness_below,
        }
        used = {test: value for test, value in tests.items() if value is not None}
        flags = [ACTIVE] * self.active_only + [PROMOTABLE] * self.promotable
        return " AND ".join([*used, *flags]) or "1", tuple(used.values())

    def matches(self, memory: Json) -> bool:
        """Test the conditions that a record alone decides. The others depend on later events."""
        return (
            (self.tag is None or any(tag.casefold() == self.tag for tag in memory["tags"]))
            and self.type in (None, memory["type"])
            and self.category in (None, memory.get("category", "").casefold())
            and self.project in (None, memory.get("project"))
            and self.scope in (None, memory.get("project") or self.scope)
            and (self.since is None or time_ms(memory["createdAt"]) >= self.since)
            and (self.until is None or time_ms(memory["createdAt"]) <= self.until)
        )


def _key(label: str | None) -> int | None:
    return None if label is None else label_key(label) or 0
