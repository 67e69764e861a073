"""The index of receipts: by time, by session and by the memories that they name."""

from collections.abc import Iterator

import apsw

from ledger.proof.receipts import Receipt
from ledger.proof.times import time_ms
from ledger.store.index.schema import hash_prefix, label_key, text_key
from ledger.store.index.snapshot import Snapshot


def add(db: apsw.Connection, pos: int, receipt: Receipt) -> None:
    row = pos, time_ms(receipt.shown_at), label_key(receipt.session), text_key(receipt.reply_sha256)
    db.execute("INSERT INTO receipts VALUES (?, ?, ?, ?)", row)
    shown = [(hash_prefix(ref.leaf), pos) for ref in receipt.shown]
    db.executemany("INSERT OR IGNORE INTO showings VALUES (?, ?)", shown)


def list_receipts(
    snapshot: Snapshot,
    *,
    session: str | None = None,
    leaf: bytes | None = None,
    since: int | None = None,
    until: int | None = None,
    before: tuple[int, ...] | None = None,
) -> Iterator[tuple[int, tuple[int, ...]]]:
    """Yield each matching receipt's position, newest first, with the `before` that continues after it."""
    tests = {
        "r.session = ?": session and label_key(session),
        "r.pos IN (SELECT pos FROM showings WHERE leaf = ?)": leaf and hash_prefix(leaf),
        "r.at >= ?": since,
        "r.at <= ?": until,
    }
    used = {test: value for test, value in tests.items() if isinstance(value, int)}
    where = " AND ".join([*used, "(r.at, r.pos) < (?, ?)"])
    sql = f"SELECT pos, r.at FROM receipts r CROSS JOIN events USING (pos) WHERE {where} ORDER BY r.at DESC, pos DESC"
    return ((pos, (at, pos)) for pos, at in snapshot.rows(sql, [*used.values(), *(before or (1 << 62, 0))]))


def has_receipt(snapshot: Snapshot, receipt: Receipt) -> bool:
    sql = "SELECT 1 FROM receipts WHERE at = ? AND reply = ? LIMIT 1"
    return bool(snapshot.index.execute(sql, (time_ms(receipt.shown_at), text_key(receipt.reply_sha256))).get)
