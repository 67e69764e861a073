"""Memories with the same text. Recall shows them as one, so what is done to one bears on the others."""

from ledger.index.filters import ACTIVE
from ledger.index.schema import text_key
from ledger.store.snapshot import Snapshot, VerifiedRecord

MAX_DUPLICATES = 500


def duplicates(
    snapshot: Snapshot, memory: VerifiedRecord, limit: int = MAX_DUPLICATES, condition: str = "1"
) -> list[VerifiedRecord]:
    digest = memory.data["contentHash"]
    # A bound LIMIT would make SQLite plan the query anew on every write.
    sql = (
        f"SELECT pos FROM memories m WHERE text = ? AND pos <> ? AND {condition} ORDER BY pos LIMIT {limit:d}"
    )
    positions = [pos for (pos,) in snapshot.db.execute(sql, (text_key(digest), memory.pos))]
    if not positions:
        return []
    found = sorted(snapshot.verify(positions).items())
    return [twin for _, twin in found if twin.is_memory and twin.data["contentHash"] == digest]


def active_duplicates(snapshot: Snapshot, memory: VerifiedRecord) -> list[VerifiedRecord]:
    """Those that recall would show in its place. The same text in another project, or of another type, is not one."""
    return [
        twin
        for twin in duplicates(snapshot, memory, MAX_DUPLICATES, ACTIVE)
        if all(twin.data.get(name) == memory.data.get(name) for name in ("project", "type"))
    ]
