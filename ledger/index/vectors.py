"""The table of vectors, and the setting that names their model.

Recomputing a vector costs milliseconds, too much for an audit of them all. So each is stored with an HMAC
under a secret in the key directory, and the audit verifies those.
"""

import hmac
import time
from collections.abc import Mapping
from typing import Any, NamedTuple

import apsw

from ledger.keydir.state import State
from ledger.store.store import Store

SETTING = "semantic"
_CHUNK = 20_000


class Setting(NamedTuple):
    model: str
    folder: str
    digest: str
    secret: str

    @staticmethod
    def of(state: State) -> "Setting | None":
        members = state.settings.get(SETTING)
        return Setting(**members) if members else None

    def sign(self, added: int, pos: int, vector: bytes) -> bytes:
        return hmac.digest(self.secret.encode(), f"{added} {pos} ".encode() + vector, "sha256")[:16]


def find_missing(db: apsw.Connection, first: int, end: int, limit: int) -> list[int]:
    """Return the first memories in this range that have no vector."""
    rows = db.execute(
        "SELECT pos FROM memories m WHERE pos >= ? AND pos < ?"
        " AND NOT EXISTS (SELECT 1 FROM vectors WHERE pos = m.pos) ORDER BY pos LIMIT ?",
        (first, end, limit),
    )
    return [pos for (pos,) in rows]


def save(store: Store, setting: Setting, vectors: Mapping[int, bytes]) -> None:
    """Store the vectors, except where the memory was forgotten or the model replaced in the meantime."""
    with store.write() as writer:
        if Setting.of(writer.state) != setting:
            return
        latest = writer.db.execute("SELECT max(added) FROM vectors WHERE added < 1 << 62").get or 0
        # Based on the clock, so that it also rises across a `repair`, which empties the table.
        first = max(latest + 1, time.time_ns() // 1000)
        writer.db.executemany(
            "INSERT OR IGNORE INTO vectors SELECT ?, pos, ?, ? FROM memories WHERE pos = ?",
            [
                (added, vectors[pos], setting.sign(added, pos, vectors[pos]), pos)
                for added, pos in enumerate(writer.verify(vectors), first)
            ],
        )


def vectors_differ(store: Store) -> bool:
    """Return whether any vector fails its HMAC or has no memory. A missing vector is not a problem."""
    after = -(2**63)
    while True:
        with store.read() as snapshot:
            rows: list[Any] = snapshot.db.execute(
                "SELECT added, pos, CAST(vector AS BLOB), CAST(seal AS BLOB),"
                " EXISTS (SELECT 1 FROM memories WHERE pos = v.pos) FROM vectors v"
                " WHERE added >= ? ORDER BY added LIMIT ?",
                (after, _CHUNK),
            ).fetchall()
            setting = Setting.of(snapshot.state)
        for added, pos, vector, mac, has_memory in rows:
            if not (setting and has_memory and vector and mac == setting.sign(added, pos, vector)):
                # Unless the model was changed after the snapshot read the key directory.
                return Setting.of(store.keys.state()) == setting
        if len(rows) < _CHUNK:
            return False
        after = rows[-1][0]
