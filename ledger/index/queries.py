"""Memories with the same text. Recall shows them as one, so what is done to one bears on the others."""

from ledger.index.filters import ACTIVE
from ledger.index.schema import text_mark
from ledger.store.snapshot import Checked, View

MOST = 500


def same_text(view: View, memory: Checked, limit: int = MOST, condition: str = "1") -> list[Checked]:
    digest = memory.data["contentHash"]
    # A bound LIMIT would make SQLite plan the query anew on every write.
    sql = (
        f"SELECT pos FROM memories m WHERE text = ? AND pos <> ? AND {condition} ORDER BY pos LIMIT {limit:d}"
    )
    positions = [pos for (pos,) in view.db.execute(sql, (text_mark(digest), memory.pos))]
    if not positions:
        return []
    found = sorted(view.check(positions).items())
    return [twin for _, twin in found if twin.is_memory and twin.data["contentHash"] == digest]


def repeats(view: View, memory: Checked) -> list[Checked]:
    """Those that recall would show in its place. The same text in another project, or of another type, is not one."""
    return [
        twin
        for twin in same_text(view, memory, MOST, ACTIVE)
        if all(twin.data.get(name) == memory.data.get(name) for name in ("project", "type"))
    ]
