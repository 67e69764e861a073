"""What someone who can write to the data directory, but not to the key directory, might do."""

import json
import shutil
from contextlib import closing, contextmanager
from pathlib import Path

import apsw
import pytest

from ledger import MemsealError
from ledger.proof.record import canonical, content_hash, entry_hash
from ledger.proof.tree import Frontier, leaf_hash
from ledger.store.tree import node_key

PLANTED = "PLANTED"
"""In every text that an edit puts in, so that a test can look for it in every reply."""


@contextmanager
def raises(code):
    """Expect the block to fail with this error code."""
    with pytest.raises(MemsealError) as raised:
        yield raised
    assert raised.value.code == code, raised.value


def database(ledger):
    return ledger.data_dir / ledger.user / "ledger.db"


def sql(ledger, statement, params=None):
    with closing(apsw.Connection(str(database(ledger)))) as db:
        db.set_busy_timeout(5000)
        return db.execute(statement, params).fetchall()


def record_at(ledger, pos):
    return json.loads(sql(ledger, "SELECT record FROM entries WHERE pos = ?", (pos,))[0][0])


def put(ledger, pos, record):
    sql(ledger, "INSERT OR REPLACE INTO entries VALUES (?, ?)", (pos, canonical(record).decode()))


def rehashed(record, **changes):
    """Return the record with these changes, and with its own hashes recomputed to match."""
    record = record | changes
    record["contentHash"] = content_hash(record["content"])
    record["entryHash"] = entry_hash(record["contentHash"], record["prevHash"], record["createdAt"])
    return record


def change(ledger, pos, **changes):
    put(ledger, pos, rehashed(record_at(ledger, pos), **changes))


def recompute_tree(ledger):
    frontier = Frontier()
    leaves = dict(sql(ledger, "SELECT pos, hash FROM leaves"))
    leaves |= {pos: leaf_hash(raw.encode()) for pos, raw in sql(ledger, "SELECT pos, record FROM entries")}
    for pos, leaf in sorted(leaves.items()):
        sql(ledger, "INSERT OR REPLACE INTO leaves VALUES (?, ?)", (pos, leaf))
        for level, node in enumerate(frontier.append(leaf), 1):
            sql(ledger, "INSERT OR REPLACE INTO nodes VALUES (?, ?)", (node_key(pos, level), node))


def append_forged(ledger):
    (size,) = sql(ledger, "SELECT count(*) FROM leaves")[0]
    id = "mem_" + "f" * 16
    put(ledger, size, rehashed(record_at(ledger, 0), index=size, content=f"note {PLANTED}", id=id))
    recompute_tree(ledger)


def back_up(ledger, target):
    ledger.close()
    shutil.copytree(database(ledger).parent, target)
    return target


def restore(ledger, backup):
    ledger.close()
    shutil.rmtree(database(ledger).parent, ignore_errors=True)
    shutil.copytree(backup, database(ledger).parent)


def files_holding(ledger, text):
    """Return the names of the files that contain the text: the store's, except evidence, and the key directory's.

    Reading a file drops this process's POSIX locks on it, so first close any connection that needs them.
    """
    files = [*database(ledger).parent.glob("ledger.*"), *filter(Path.is_file, ledger.key_dir.rglob("*"))]
    return [file.name for file in files if text.lower().encode() in file.read_bytes().lower()]


def texts(ledger):
    return sorted(entry["content"] for entry in ledger.timeline(limit=-1, include_content=True)["entries"])
