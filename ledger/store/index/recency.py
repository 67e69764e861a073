"""Order memories by time, except where their log's order shows that a clock was wrong.

When a memory is dated before some that precede it in its log, either they or it are misdated, and the fewer give way.
"""

from collections.abc import Sequence

import apsw

from ledger.store.tree import log_of, position

_FEW = 50
_EARLIER_IN_LOG = "FROM all_memories WHERE +pos >= ?1 AND +pos < ?2 AND NOT copied"


def follow_log_order(db: apsw.Connection, added: Sequence[tuple[int, int]]) -> None:
    """Set `recency` for the memories just added to one log, which are given in order, each with its time."""
    if not added:
        return
    first = position(log_of(added[0][0]), 0)
    previous = (
        "SELECT recency FROM all_memories WHERE pos >= ? AND pos < ? AND NOT copied ORDER BY pos DESC LIMIT 1"
    )
    latest = db.execute(previous, (first, added[0][0])).get
    for pos, at in added:
        if latest is not None and at < latest:
            sql = f"SELECT pos {_EARLIER_IN_LOG} AND recency > ?3 LIMIT {_FEW + 1}"
            ahead = [other for (other,) in db.execute(sql, (first, pos, at))]
            if len(ahead) > _FEW:
                db.execute("UPDATE all_memories SET recency = ? WHERE pos = ?", (latest, pos))
                continue
            db.executemany(
                "UPDATE all_memories SET recency = ? WHERE pos = ?", [(at - 1, other) for other in ahead]
            )
        latest = at
