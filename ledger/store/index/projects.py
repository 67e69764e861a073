"""Decide which project names are one project. The index has only their hashes.

1. Letter case does not matter. A repository with no remote is `folder#checkout`, so that two of them stay apart.
2. Names are one project if a `merge` says so, or if one checkout wrote under both, and they end alike or one had
   no remote.
3. A partial name (`shop`, `acme/shop`, or one whose host is an SSH alias) joins the project that it is the end
   of, if there is only one.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from hashlib import sha256
from typing import Any, NamedTuple

import apsw

from ledger.proof.events import Ref
from ledger.proof.record import Json, matches
from ledger.store.index.replay import NOT_UNDONE
from ledger.store.index.snapshot import Snapshot
from ledger.store.tree import IN_LIST, INDEX_BITS, in_list, index_of
from ledger.system.git import Project

_CHECKOUT = re.compile(r"[0-9a-f]{12}")
_LOCAL = re.compile(rf"([^/]+)#({_CHECKOUT.pattern})")
_DOMAIN = re.compile(r".+\.[a-z0-9]+")  # unlike the aliases `work` and `github.com-work`
_KEY = 8  # bytes


class Place(NamedTuple):
    """A project's name, as one checkout used it."""

    key: int
    """The `label_key` of the casefolded `full_name`."""
    checkout: str
    tails: bytes
    """The hashes of the name's endings, shortest first: `shop`, `acme/shop`, `github.com/acme/shop`."""
    local: bool
    """Whether it is a repository with no remote."""

    @property
    def short(self) -> bytes:
        return self.tails[:_KEY]


class Usage(NamedTuple):
    memories: int
    last: int
    """The position of one of them, from which the name can be read."""


def full_name(name: str) -> str:
    """Return the name, with its checkout if it is only a folder's."""
    return (
        f"{name}#{name.checkout}" if isinstance(name, Project) and name.checkout and "/" not in name else name
    )


def project_of(memory: Json) -> Project | None:
    """Return a memory's project, with the checkout that it was written in."""
    project = Project(memory.get("project", ""))
    if matches(_CHECKOUT, memory.get("checkout")):
        project.checkout = memory["checkout"]
    return project or None


def place_of(memory: Json) -> Place | None:
    return to_place(project) if "project" in memory and (project := project_of(memory)) else None


def project_key(memory: Json) -> int | None:
    """Return the value of `memories.project` for a memory."""
    return place.key if (place := place_of(memory)) else None


def to_place(name: str) -> Place:
    return _parse(full_name(name).casefold(), name.checkout if isinstance(name, Project) else "")


@lru_cache(maxsize=1024)
def _parse(name: str, checkout: str) -> Place:
    parts = name.split("/")
    if len(parts) > 2 and not _DOMAIN.fullmatch(parts[0]):  # the host is an alias
        parts = parts[1:]
    tails = ["/".join(parts[at:]) for at in reversed(range(len(parts)))]
    if local := _LOCAL.fullmatch(name):
        tails, checkout = [local[1], name], local[2]
    return Place(int.from_bytes(_hash(name), signed=True), checkout, b"".join(map(_hash, tails)), bool(local))


def _hash(text: str) -> bytes:
    return sha256(text.encode(errors="replace")).digest()[:_KEY]


def project_keys(spaces: Iterable[Snapshot], project: str | None) -> frozenset[int]:
    """Return the values of `memories.project` that count as this project. A submodule has its parent's too."""
    return frozenset[int]().union(*(_find_keys(space.present, project) for space in spaces))


def _find_keys(snapshot: Snapshot, project: str | None) -> frozenset[int]:
    if not project:
        return frozenset()
    here, stored = to_place(project), read_places(snapshot)
    groups = group_places(snapshot, stored, project)
    keys = groups[here.key]
    if here.local:  # a memory that names no checkout may be from any folder of this name
        keys |= {to_place(full_name(project).rpartition("#")[0]).key}
    elif here.tails == here.short and not here.checkout:  # and such a name means each of them
        keys |= {place.key for place in stored if place.local and place.short == here.short}
    if isinstance(project, Project):
        keys |= {to_place(alias).key for alias in project.aliases} | _find_keys(snapshot, project.parent)
    return keys


def is_accepted(personal: Snapshot, team: Snapshot, accepted: Sequence[str], project: str) -> bool:
    """Return whether a project, under any of its names, is among those that this member accepted for a team.

    Only the personal store's merges count, or a teammate could draw another project into the team.
    """
    personal, team = personal.present, team.present
    here, is_named = to_place(project), project.casefold() in map(str.casefold, accepted)
    if is_named and not here.local:
        return True
    used = read_places(team)
    places = [_complete(to_place(name), used) for name in accepted]
    if is_named and any(place.tails == here.short for place in places):
        return True
    group = group_places(personal, [*read_places(personal), *places], project)[here.key]
    return any(place.key in group for place in places)


def _complete(place: Place, used: Mapping[Place, Usage]) -> Place:
    """Return the repository that the team means by a partial name, lest `shop` take in a member's own `shop` too."""
    longer = [each for each in used if not each.local and each.tails[:-1].startswith(place.tails)]
    return max(longer, key=lambda each: used[each].memories)._replace(checkout="") if longer else place


def group_places(
    snapshot: Snapshot, stored: Iterable[Place], name: str | None
) -> Mapping[int, frozenset[int]]:
    """Return the keys of each key's project. `name` takes part, though it may have no memory yet."""
    merges = frozenset((old, new) for _, old, new in list_merges(snapshot))
    return _group(frozenset([*stored, to_place(name)] if name else stored), merges)


@lru_cache(maxsize=32)
def _group(places: frozenset[Place], merges: frozenset[tuple[int, int]]) -> Mapping[int, frozenset[int]]:
    groups = {place.key: frozenset([place.key]) for place in places}

    def join(keys: Iterable[int]) -> None:
        joined = frozenset[int]().union(*(groups.get(key, {key}) for key in keys))
        groups.update(dict.fromkeys(joined, joined))

    by_checkout, by_tails, by_start = defaultdict(list), defaultdict(set), defaultdict(set)
    for place in places:
        by_checkout[place.checkout].append(place)
        by_tails[place.tails].add(place.key)
        for end in range(_KEY, len(place.tails), _KEY):
            by_start[place.tails[:end]].add(place.key)
    for merge in merges:
        join(merge)
    for place in places:
        others = by_checkout[place.checkout] if place.checkout else []
        join(other.key for other in others if place.local or other.short == place.short)
    settled = {old for old, _ in merges}
    for tails in sorted(by_tails, key=lambda tails: (-len(tails), tails)):
        if len({groups[key] for key in by_start[tails]}) <= 1:
            join((by_tails[tails] - settled) | by_start[tails])
    return groups


def read_places(snapshot: Snapshot) -> dict[Place, Usage]:
    rows = snapshot.index.execute(
        "SELECT project, checkout, tails, local, sum(memories), max(last) FROM places"
        " WHERE batch <> (SELECT hidden FROM meta) GROUP BY project, checkout"
    )
    return {Place._make(row[:4]): Usage._make(row[4:]) for row in rows}


def list_used_keys(db: apsw.Connection) -> list[int]:
    """Return the keys of the projects that have a memory."""
    return [key for (key,) in db.execute("SELECT project FROM places")]


def list_merges(snapshot: Snapshot) -> list[tuple[Ref, int, int]]:
    """Return each merge that was not undone, once for each old key, and with the new key."""
    rows = snapshot.index.execute(
        "SELECT o.origin, e.pos, e.leaf, g.old, g.new FROM merges g CROSS JOIN events e USING (pos)"
        f" JOIN origins o ON o.no = e.pos >> {INDEX_BITS} WHERE {NOT_UNDONE}"
    )
    return [(Ref(origin, index_of(pos), leaf), old, new) for origin, pos, leaf, old, new in rows]


def add_places(db: apsw.Connection, places: Mapping[Place, Sequence[int]], batch: int) -> None:
    """Count the memories at these positions."""
    db.executemany(
        "INSERT INTO places (project, checkout, tails, local, batch, memories, last) VALUES (?, ?, ?, ?, ?, ?, ?)"
        " ON CONFLICT DO UPDATE SET memories = memories + excluded.memories, last = max(last, excluded.last)",
        [(*place, batch, len(positions), max(positions)) for place, positions in places.items()],
    )


def remove_from_places(db: apsw.Connection, removed: Sequence[tuple[Any, ...]]) -> None:
    """Uncount memories that are about to be deleted, given as position, batch, project and checkout."""
    sql = "UPDATE places SET memories = memories - 1 WHERE (batch, project, checkout) = (?, ?, ?)"
    db.executemany(sql, [row[1:] for row in removed])
    db.execute(
        "DELETE FROM places WHERE memories = 0; UPDATE places AS p SET last = (SELECT max(pos) FROM all_memories m"
        f" WHERE (m.batch, m.project, m.checkout) = (p.batch, p.project, p.checkout) AND pos NOT {IN_LIST})"
        f" WHERE last {IN_LIST}",
        2 * in_list([row[0] for row in removed]),
    )
