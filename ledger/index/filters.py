"""Which memories a list is about: as SQL to find them, and again on each checked record."""

from dataclasses import dataclass
from datetime import date

from ledger.format.record import Json
from ledger.format.times import time_ms
from ledger.memory import validation

ACTIVE = "NOT m.archived AND m.superseded_by IS NULL"


@dataclass(frozen=True)
class Filters:
    tag: str | None = None
    """Casefolded, as is the category."""
    type: str | None = None
    category: str | None = None
    project: str | None = None
    since: int | None = None
    until: int | None = None
    """Both ends count."""
    active_only: bool = False

    @staticmethod
    def given(
        *,
        tag: str | None = None,
        type: str | None = None,
        category: str | None = None,
        project: str | None = None,
        since: str | date | None = None,
        until: str | date | None = None,
        active_only: bool = False,
    ) -> "Filters":
        """From a caller's arguments, where a blank one is no filter."""
        tag, category = validation.check_label("tag", tag), validation.check_label("category", category)
        return Filters(
            tag and tag.casefold(),
            validation.check_type(type),
            category and category.casefold(),
            validation.check_label("project", project),
            validation.parse_time_span("since", since)[0] if since else None,
            validation.parse_time_span("until", until)[1] if until else None,
            active_only,
        )

    def sql(self) -> tuple[str, tuple[str | int, ...]]:
        """A condition on `memories m`, and its parameters."""
        tests = {
            "m.pos IN (SELECT pos FROM tags WHERE tag = ?)": self.tag,
            # SQLite uses a partial index only when the query repeats its condition.
            "m.type = ?" if self.type == "fact" else "m.type = ? AND m.type <> 'fact'": self.type,
            "m.category = ?": self.category,
            "m.project = ?": self.project,
            "m.at >= ?": self.since,
            "m.at <= ?": self.until,
        }
        used = {test: value for test, value in tests.items() if value is not None}
        return " AND ".join([*used, ACTIVE if self.active_only else "1"]), tuple(used.values())

    def matches(self, memory: Json) -> bool:
        """All but `active_only`, which no single record can tell."""
        return (
            (self.tag is None or any(tag.casefold() == self.tag for tag in memory["tags"]))
            and self.type in (None, memory["type"])
            and self.category in (None, memory.get("category", "").casefold())
            and self.project in (None, memory.get("project"))
            and (self.since is None or time_ms(memory["createdAt"]) >= self.since)
            and (self.until is None or time_ms(memory["createdAt"]) <= self.until)
        )
