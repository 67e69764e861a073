"""Filters on memories: SQL for the index, which has only the labels' hashes, and a test on each verified record."""

from typing import NamedTuple

from ledger.proof.keyed import is_under, read_key
from ledger.proof.record import Json
from ledger.proof.times import time_ms
from ledger.search.style import PAST_TURN
from ledger.store.index.fitness import PROMOTED_FROM
from ledger.store.index.projects import project_key, project_keys
from ledger.store.index.schema import label_key
from ledger.store.index.snapshot import Snapshot
from ledger.store.index.versions import select_under

ACTIVE = "NOT m.archived AND m.superseded_by IS NULL"
UNEXPIRED = "(m.expires IS NULL OR m.expires >= ?)"
"""Its parameter is the snapshot's `now`."""
NO_TWIN = (
    f"NOT (m.flags & {PAST_TURN} AND EXISTS (SELECT 1 FROM memories twin"
    f" WHERE twin.id = m.id AND twin.flags & {PAST_TURN} AND twin.leaf < m.leaf))"
)
"""Two machines that imported one turn before they synced hold it twice. Each shows the same one of the two."""
USES = "m.accesses - m.briefed"
"""The accesses that show a memory's worth. Counting its own, a briefing would keep at the top what it once showed."""
PROMOTABLE = f"m.fitness >= {PROMOTED_FROM} AND (m.accesses >= 10 OR m.reinforcements >= 5)"


class Filters(NamedTuple):
    """`tag` and `category` are casefolded. `since` and `until` are in milliseconds, and both are inclusive.

    `project` and `scope` match only their exact label until `resolve` is called.
    """

    tag: str | None = None
    type: str | None = None
    category: str | None = None
    project: str | None = None
    since: int | None = None
    until: int | None = None
    active_only: bool = False
    """Only memories that are neither archived, superseded nor expired."""
    scope: str | None = None
    """Only global memories and this project's."""
    fitness_below: int | None = None
    promotable: bool = False
    pinned: bool = False
    """Only pinned memories."""
    disputed: bool = False
    used: bool = False
    """Only memories that were reinforced, or accessed outside a briefing."""
    session: str | None = None
    flagged: int = 0
    """Only memories with one of these `style` flags."""
    unflagged: int = 0
    """Only memories with none of these."""
    archived: bool = False
    superseded: bool = False
    expired: bool = False
    """Only archived, only superseded, or only expired memories."""
    not_before: int | None = None
    not_after: int | None = None
    """Bounds on `recency`."""
    prefix: str | None = None
    """Only the keyed values under it. Without one, no keyed value passes, unless `with_keyed` is set."""
    with_keyed: bool = False
    in_project: frozenset[int] | None = None
    in_scope: frozenset[int] | None = None

    def resolve(self, *spaces: Snapshot) -> "Filters":
        """Return filters in which `project` and `scope` match every name of their project."""
        return self._replace(
            in_project=project_keys(spaces, self.project) if self.project else None,
            in_scope=project_keys(spaces, self.scope) if self.scope else None,
        )

    def sql(self, snapshot: Snapshot) -> tuple[str, tuple[str | int | bytes, ...]]:
        """Return a condition on the snapshot's `memories m`, which includes its reader's, and the parameters."""
        tests = {
            "m.pos IN (SELECT pos FROM tags WHERE tag = ?)": _key(self.tag),
            # SQLite uses a partial index only when the query repeats its condition.
            "m.type = ?" if self.type == "fact" else "m.type = ? AND m.type <> 'fact'": self.type,
            "m.category = ?": _key(self.category),
            "m.session = ?": _key(self.session),
            "m.flags AND m.flags & ?": self.flagged or None,
            "NOT m.flags & ?": self.unflagged or None,
            "m.at >= ?": self.since,
            "m.at <= ?": self.until,
            "m.recency >= ?": self.not_before,
            "m.recency <= ?": self.not_after,
            "m.fitness < ?": self.fitness_below,
            UNEXPIRED: snapshot.now if self.active_only else None,
            "m.expires < ?": snapshot.now if self.expired else None,
        }
        used = {test: value for test, value in tests.items() if value is not None}
        switches = {
            ACTIVE: self.active_only,
            PROMOTABLE: self.promotable,
            "m.key IS NULL": self.prefix is None and not self.with_keyed,
            "+m.key NOT NULL": self.prefix == "",
            "m.pinned": self.pinned,
            "m.disputed": self.disputed,
            f"{USES} + m.reinforcements > 0": self.used,
            "m.archived": self.archived,
            "m.superseded_by NOT NULL": self.superseded,
        }
        flags = [test for test, is_on in switches.items() if is_on]
        if len(snapshot.logs) > 1:
            flags.append(NO_TWIN)
        if self.project is not None:
            flags.append(_project_sql(self.project, self.in_project))
        if self.scope is not None:
            flags.append(f"(m.project IS NULL OR {_project_sql(self.scope, self.in_scope)})")
        hashes: tuple[bytes, ...] = ()
        if self.prefix:
            under, hashes = select_under(self.prefix)
            flags.append(f"m.pos IN ({under})")
        return " AND ".join([*used, *flags, snapshot.gate.condition]), (*used.values(), *hashes)

    def matches(self, memory: Json) -> bool:
        """Test the conditions that a record alone decides. The others depend on later events."""
        return (
            (self.tag is None or any(tag.casefold() == self.tag for tag in memory["tags"]))
            and self._allows_key(read_key(memory))
            and self.type in (None, memory["type"])
            and self.category in (None, memory.get("category", "").casefold())
            and _has_project(memory, self.project, self.in_project)
            and (not memory.get("project") or _has_project(memory, self.scope, self.in_scope))
            and (self.since is None or time_ms(memory["createdAt"]) >= self.since)
            and (self.until is None or time_ms(memory["createdAt"]) <= self.until)
        )

    def _allows_key(self, key: str | None) -> bool:
        if self.prefix is None:
            return key is None or self.with_keyed
        return key is not None and is_under(key, self.prefix)


def _project_sql(name: str, keys: frozenset[int] | None) -> str:
    return (
        f"m.label = {_key(name)}" if keys is None else f"m.project IN ({', '.join(map(str, sorted(keys)))})"
    )


def _has_project(memory: Json, name: str | None, keys: frozenset[int] | None) -> bool:
    return name in (None, memory.get("project")) if keys is None else project_key(memory) in keys


def _key(label: str | None) -> int | None:
    return None if label is None else label_key(label) or 0
