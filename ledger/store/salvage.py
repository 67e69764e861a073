"""Extract what is readable from a corrupt file, and replace the file. Nothing here is verified."""

import json
import mmap
import re
import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import apsw

from ledger.proof.record import FormatError, Json, record_bytes
from ledger.store.database import CORRUPTION_ERRORS, connect, create_tables
from ledger.store.health import read_log_rows, verify_checkpoint
from ledger.store.log import LogStore
from ledger.store.scan import read_surviving_rows
from ledger.store.state import TrustedState
from ledger.store.tree import LOG_SPAN, position
from ledger.system.files import make_private_folder, remove, replace, require_replaceable, sync_folder

_TABLES = {
    "logs": "no, CAST(key AS BLOB), CAST(checkpoint AS BLOB), own = 1, 0",
    "entries": "pos, CAST(record AS BLOB)",
    "leaves": "pos, CAST(hash AS BLOB)",
    "nodes": "place, CAST(hash AS BLOB)",
}
# Members are sorted, and every record has `createdAt`, so its first member's name starts with a, b or c.
_RECORD_START = re.compile(rb'\{"[a-c]\w*":')
_LARGEST_PAGE = 65536


@contextmanager
def salvage_rows(store: LogStore, trust: TrustedState) -> Iterator[apsw.Connection]:
    """Yield a scratch database with every row and record that can still be read from the file."""
    store.pool.close()
    with closing(connect("", create=True)) as scratch:
        with scratch:
            create_tables(scratch)
            undamaged = not store.path.exists() or _copy_rows(store.path, scratch)
            numbers = _number_logs(scratch, trust)
            if not undamaged:
                _copy_by_position(store.path, scratch)
                for record, raw in _carve(store.path):
                    no = numbers.setdefault(record["log"], max(numbers.values(), default=-1) + 1)
                    pos = position(no, record["index"])
                    scratch.execute("INSERT OR IGNORE INTO entries VALUES (?, ?)", (pos, raw))
            for leaf, erasure in trust.erased.items():
                if erasure.log in numbers:
                    pos = position(numbers[erasure.log], erasure.position)
                    scratch.execute("INSERT OR IGNORE INTO leaves VALUES (?, ?)", (pos, leaf))
        yield scratch


def _copy_rows(path: Path, scratch: apsw.Connection) -> bool:
    """Copy each table from both ends, up to the damage. Return whether there was none."""
    copied = set()
    with suppress(*CORRUPTION_ERRORS), closing(connect(path)) as old:
        for table, columns in _TABLES.items():
            values = ", ".join("?" for _ in columns.split(","))
            insert = f"INSERT OR IGNORE INTO {table} VALUES ({values})"
            for order in ("ASC", "DESC"):
                with suppress(*CORRUPTION_ERRORS, apsw.MismatchError):
                    rows = old.execute(f"SELECT {columns} FROM {table} ORDER BY 1 {order}")
                    scratch.executemany(insert, rows)
                    copied.add(table)
                    break
    return len(copied) == len(_TABLES)


def _copy_by_position(path: Path, scratch: apsw.Connection) -> None:
    """Read each position that a checkpoint covers, which reaches the rows between two corrupt pages."""
    with suppress(*CORRUPTION_ERRORS), closing(connect(path)) as old:
        for key, row in read_log_rows(scratch).items():
            head, first = verify_checkpoint(row.note, key), position(row.no, 0)
            if head is None:
                continue
            for table in ("entries", "leaves"):
                sql = f"SELECT {_TABLES[table]} FROM {table} WHERE pos BETWEEN ? AND ?"
                with suppress(*CORRUPTION_ERRORS):
                    rows = read_surviving_rows(old, sql, first, first + head.size)
                    scratch.executemany(f"INSERT OR IGNORE INTO {table} VALUES (?, ?)", rows)


def _number_logs(scratch: apsw.Connection, trust: TrustedState) -> dict[str, int]:
    """Return each log's number, by origin. A lost checkpoint is replaced by the anchor, which may still match."""
    rows = read_log_rows(scratch)
    numbers = {key.partition("+")[0]: row.no for key, row in rows.items()}
    for origin, note in trust.anchors.items():
        key = trust.state.signers[origin].key
        if key not in rows or not verify_checkpoint(rows[key].note, key):
            no = numbers.setdefault(origin, _pick_number(scratch, origin, numbers))
            own = origin == trust.state.current
            scratch.execute("INSERT OR REPLACE INTO logs VALUES (?, ?, ?, ?, 0)", (no, key, note, own))
    return numbers


def _pick_number(scratch: apsw.Connection, origin: str, numbers: dict[str, int]) -> int:
    """Return the number under which the log's records are stored, or else an unused one."""
    sql = "SELECT pos FROM entries WHERE instr(record, ?) LIMIT 1"
    found = scratch.execute(sql, (f'"log":"{origin}","nonce"',)).get
    no = found // LOG_SPAN if found is not None and found >= 0 else None
    return no if no is not None and no not in numbers.values() else max(numbers.values(), default=-1) + 1


def _carve(path: Path) -> Iterator[tuple[Json, bytes]]:
    """Yield each record that lies entirely within one page, anywhere in the file or its WAL."""
    decode = json.JSONDecoder().raw_decode
    for file in (path, Path(f"{path}-wal")):
        if file.exists() and file.stat().st_size:
            with file.open("rb") as opened, mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ) as content:
                for start in [found.start() for found in _RECORD_START.finditer(content)]:
                    with suppress(ValueError, RecursionError, FormatError):
                        record = decode(content[start : start + _LARGEST_PAGE].decode(errors="replace"))[0]
                        raw = record_bytes(record)
                        if record["index"] < LOG_SPAN:
                            yield record, raw


def save_as_evidence(store: LogStore) -> Path:
    """Copy the file and its WAL, unchanged, into a new evidence folder, and return it."""
    store.pool.close()
    require_replaceable(store.path)  # before any work is done, or any copy made
    folder = store.evidence("salvaged")
    make_private_folder(folder)
    for file in (store.path, Path(f"{store.path}-wal")):
        if file.exists():
            shutil.copyfile(file, folder / file.name)
    return folder


def replace_file(store: LogStore, scratch: apsw.Connection) -> None:
    """Replace the store's file by a rename, since SQLite cannot write to a file that it cannot read."""
    new = store.path.with_suffix(".new")
    for suffix in ("", "-journal", "-wal", "-shm"):
        Path(f"{new}{suffix}").unlink(missing_ok=True)
    with closing(connect(new, create=True)) as db:
        with db.backup("main", scratch, "main") as backup:
            backup.step()
        db.pragma("journal_mode", "wal")
    store.pool.close()
    require_replaceable(store.path)
    for suffix in ("-wal", "-shm"):
        remove(Path(f"{store.path}{suffix}"))
    replace(new, store.path)
    sync_folder(store.folder)
