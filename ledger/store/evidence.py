"""Erase a prefix from the evidence folder, where repairs and removals have left copies of records."""

import json
from contextlib import closing, suppress
from pathlib import Path

import apsw

from ledger.errors import MemsealError
from ledger.proof.keyed import is_under, read_key
from ledger.store.database import connect, truncate_wal
from ledger.system.files import write_atomically


def erase_prefix(folder: Path, prefix: str) -> None:
    """Take out only the records under the prefix. A file that is too damaged stays, and the reply names its folder."""
    for path in folder.glob("evidence/*.jsonl"):
        lines = path.read_bytes().splitlines(keepends=True)
        kept = [line for line in lines if not is_record_under(line, prefix)]
        if len(kept) < len(lines):
            write_atomically(path, b"".join(kept))
    for path in folder.glob("evidence/**/*.db"):
        with suppress(apsw.Error, MemsealError), closing(connect(path)) as db:
            _erase_rows(db, prefix)


def _erase_rows(db: apsw.Connection, prefix: str) -> None:
    db.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1)  # a file that has none of them stays as it is
    for table in ("entries", "set_aside"):
        found = []
        with suppress(apsw.CorruptError):  # the rows before the damage still go
            sql = f"SELECT rowid, CAST(record AS BLOB) FROM {table} WHERE instr(record, '\"key\":')"
            for rowid, raw in db.execute(sql):
                if is_record_under(raw, prefix):
                    found.append((rowid,))
        if found:
            with db:
                db.executemany(f"DELETE FROM {table} WHERE rowid = ?", found)
            truncate_wal(db, 100)


def is_record_under(text: bytes, prefix: str) -> bool:
    """The text is a record, or a line that has an unsigned row's text as its `record`."""
    try:
        row = json.loads(text)
        key = read_key(json.loads(row["record"]) if "record" in row else row)
    except (ValueError, TypeError, AttributeError, RecursionError):
        return False
    return key is not None and is_under(key, prefix)
