"""The versions of each key, and which of them is live. The index has only hashes of keys and of their prefixes."""

from collections.abc import Collection, Sequence
from hashlib import sha256
from typing import NamedTuple

import apsw

from ledger.proof.keyed import is_deletion, list_parents, read_key, read_revision, to_parent
from ledger.proof.record import Json
from ledger.store.snapshot import VerifiedRecord
from ledger.store.tree import IN_LIST, in_list

OUTRANKED = 0
"""The `replaced_by` of each version but the last. No event replaces one, and none has an effect on one."""
LIVE = "SELECT pos, leaf FROM all_memories WHERE key = ? AND replaced_by IS NULL"
_LAST_FIRST = "ORDER BY revision DESC, id DESC, leaf DESC"


class Version(NamedTuple):
    """Of two versions of a key, the greater wins."""

    revision: int
    id: str
    leaf: bytes
    pos: int

    @staticmethod
    def of(record: VerifiedRecord) -> "Version":
        return Version(read_revision(record.data), record.data["id"], record.leaf, record.pos)


def hash_key(key: str) -> bytes:
    """It is longer than a label's, since a collision would let one customer replace another's value."""
    return sha256(key.encode()).digest()[:16]


def describe(memory: VerifiedRecord) -> Json:
    """Return the columns of `all_memories` in which a keyed value differs. Its text is no duplicate of any."""
    if (key := read_key(memory.data)) is None:
        return {"key": None, "revision": None, "replaced_by": None, "archived": False}
    return {
        "key": hash_key(key),
        "revision": read_revision(memory.data),
        "replaced_by": OUTRANKED,
        "archived": is_deletion(memory.data),
        "text": -memory.pos - 1,
    }


def add(db: apsw.Connection, memories: Sequence[VerifiedRecord]) -> set[bytes]:
    """Enter the keyed values among these under their prefixes, and return their keys' hashes."""
    keys = {memory.pos: key for memory in memories if (key := read_key(memory.data))}
    if keys:
        rows = [(hash_key(parent), pos) for pos, key in keys.items() for parent in list_parents(key)]
        db.executemany("INSERT INTO prefixes VALUES (?, ?)", rows)
    return set(map(hash_key, keys.values()))


def remove(db: apsw.Connection, positions: Collection[int]) -> set[bytes]:
    """Undo `add`, while the rows of `all_memories` are still there."""
    these = in_list(positions)
    keys = {key for (key,) in db.execute(f"SELECT key FROM all_memories WHERE pos {IN_LIST}", these) if key}
    if keys:
        db.execute(f"DELETE FROM prefixes WHERE pos {IN_LIST}", these)
    return keys


def list_hidden(db: apsw.Connection) -> set[bytes]:
    """Return the keys of an unfinished import."""
    sql = "SELECT key FROM all_memories WHERE key NOT NULL AND batch = (SELECT hidden FROM meta)"
    return {key for (key,) in db.execute(sql)}


def choose_live(db: apsw.Connection, keys: Collection[bytes]) -> None:
    """Make the last visible version of each of these keys the live one."""
    rows = [(key,) for key in sorted(keys)]
    db.executemany(
        f"UPDATE all_memories SET replaced_by = {OUTRANKED} WHERE key = ? AND replaced_by IS NULL", rows
    )
    db.executemany(
        "UPDATE all_memories SET replaced_by = NULL WHERE pos ="
        f" (SELECT pos FROM memories WHERE key = ? AND replaced_by = {OUTRANKED} {_LAST_FIRST} LIMIT 1)",
        rows,
    )


def find_live(db: apsw.Connection, key: str) -> Version | None:
    """Return the key's last version, which may be a deletion."""
    sql = "SELECT revision, id, leaf, pos FROM all_memories WHERE key = ? AND replaced_by IS NULL"
    row = db.execute(sql, (hash_key(key),)).get
    return Version(*row) if row else None


def is_version(db: apsw.Connection, pos: int) -> bool:
    return bool(db.execute("SELECT key NOT NULL FROM all_memories WHERE pos = ?", (pos,)).get)


def list_versions(db: apsw.Connection, pos: int) -> list[Version]:
    """Return every version of the key that the memory at this position has, the last first."""
    sql = "SELECT revision, id, leaf, pos FROM memories WHERE key = (SELECT key FROM all_memories WHERE pos = ?)"
    return [Version(*row) for row in db.execute(f"{sql} {_LAST_FIRST}", (pos,))]


def find_revision(db: apsw.Connection, key: str, revision: int) -> list[int]:
    """Return the key's versions that have this revision. Two machines may have chosen the same."""
    having = "SELECT pos FROM memories WHERE key = ?1 AND revision = ?2 AND replaced_by"
    sql = f"{having} = {OUTRANKED} UNION ALL {having} IS NULL"
    return [pos for (pos,) in db.execute(sql, (hash_key(key), revision))]


def find_next(db: apsw.Connection, pos: int) -> int | None:
    """Return the position of the version that replaced the one at this position."""
    later = (
        "SELECT n.revision, n.id, n.leaf, n.pos FROM all_memories m CROSS JOIN memories n USING (key) WHERE m.pos = ?1"
        " AND n.revision >= m.revision AND (n.revision, n.id, n.leaf) > (m.revision, m.id, m.leaf) AND n.replaced_by"
    )
    row = db.execute(f"{later} = {OUTRANKED} UNION ALL {later} IS NULL ORDER BY 1, 2, 3 LIMIT 1", (pos,)).get
    return Version(*row).pos if row else None


def find_previous(db: apsw.Connection, pos: int) -> int | None:
    """Return the position of the last version that is held from before the one at this position."""
    sql = (
        "SELECT p.pos FROM all_memories m CROSS JOIN memories p USING (key) WHERE m.pos = ?"
        f" AND p.replaced_by = {OUTRANKED} AND p.revision <= m.revision"
        " AND (p.revision, p.id, p.leaf) < (m.revision, m.id, m.leaf)"
        " ORDER BY p.revision DESC, p.id DESC, p.leaf DESC LIMIT 1"
    )
    return next((previous for (previous,) in db.execute(sql, (pos,))), None)


def list_live(db: apsw.Connection, positions: Collection[int]) -> list[int]:
    """Return those of these memories that are the last version of a key."""
    sql = f"SELECT pos FROM memories WHERE pos {IN_LIST} AND +key NOT NULL AND replaced_by IS NULL"
    return [pos for (pos,) in db.execute(sql, in_list(positions))]


def select_under(prefix: str) -> tuple[str, tuple[bytes, ...]]:
    """Return a query for the positions of every version under a prefix that is not empty, and its parameters."""
    sql = "SELECT pos FROM prefixes WHERE prefix = ? UNION ALL SELECT pos FROM all_memories WHERE key = ?"
    return sql, (hash_key(to_parent(prefix)), hash_key(prefix))
