"""Lookups in the index for stamps, and for the times that they are compared with."""

from collections.abc import Iterator

from ledger.index.snapshot import Snapshot


def list_stamps(snapshot: Snapshot, span: range, limit: int = -1, *, newest_first: bool = False) -> list[int]:
    sql = "SELECT pos FROM events WHERE op = 'stamp' AND op <> 'access' AND pos >= ? AND pos < ? ORDER BY pos"
    rows = snapshot.index.execute(f"{sql}{' DESC' * newest_first} LIMIT {limit:d}", (span.start, span.stop))
    return [pos for (pos,) in rows]


def list_times(snapshot: Snapshot, span: range) -> Iterator[tuple[int, int, int, bool]]:
    """Yield each record but the stamps, in order: position, `Dates`, and whether it is a copy or precedes some."""
    return snapshot.rows(
        "SELECT pos, decay_start, max(at, decay_start), decay_start <> at FROM memories WHERE pos >= ?1 AND pos < ?2"
        " UNION ALL SELECT pos, e.at, max(e.at, ifnull(r.at, e.at)), op = 'recover'"
        " FROM events e LEFT JOIN receipts r USING (pos) WHERE pos >= ?1 AND pos < ?2 AND op <> 'stamp' ORDER BY 1",
        (span.start, span.stop),
    )


def list_memories_and_receipts(snapshot: Snapshot, span: range) -> Iterator[int]:
    """Yield the positions of the records that a verifier requires a stamp for."""
    sql = " UNION ALL ".join(
        f"SELECT pos FROM {table} WHERE pos >= ?1 AND pos < ?2" for table in ("memories", "receipts")
    )
    return (pos for (pos,) in snapshot.rows(sql, (span.start, span.stop)))
