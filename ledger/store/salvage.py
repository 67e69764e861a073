"""Gets what can be got out of a broken file, and puts a new file in its place. Nothing here is checked."""

import json
import mmap
import re
import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import apsw

from ledger.format.record import FormatError, Json, record_bytes
from ledger.keydir.state import TrustedState
from ledger.store.database import CORRUPTION_ERRORS, connect, create_tables
from ledger.store.health import read_log_rows, verify_checkpoint
from ledger.store.scan import read_surviving_rows
from ledger.store.store import Store
from ledger.store.tree import LOG_SPAN, position
from ledger.system.files import make_private_folder, replace, sync_folder

_TABLES = {
    "logs": "no, CAST(key AS BLOB), CAST(checkpoint AS BLOB), own = 1, 0",
    "entries": "pos, CAST(record AS BLOB)",
    "leaves": "pos, CAST(hash AS BLOB)",
    "nodes": "place, CAST(hash AS BLOB)",
}
# Members are sorted, so these are all the ways in which a record of ours begins.
_RECORD_START = re.compile(rb'\{"(?:category|client|content|clock|below)":')
_LARGEST_PAGE = 65536


@contextmanager
def salvage_rows(store: Store, trust: TrustedState) -> Iterator[apsw.Connection]:
    """A sound scratch database with every row and record that can still be read from the file."""
    store.pool.close()
    with closing(connect("", create=True)) as scratch:
        with scratch:
            create_tables(scratch, store.projections.schema)
            whole = not store.path.exists() or _copy_rows(store.path, scratch)
            numbers = _number_logs(scratch, trust)
            if not whole:
                _copy_between_breaks(store.path, scratch)
            for record, raw in () if whole else _carve(store.path):
                no = numbers.setdefault(record["log"], max(numbers.values(), default=-1) + 1)
                scratch.execute(
                    "INSERT OR IGNORE INTO entries VALUES (?, ?)", (position(no, record["index"]), raw)
                )
            for leaf, erasure in trust.erased.items():
                if erasure.log in numbers:
                    pos = position(numbers[erasure.log], erasure.position)
                    scratch.execute("INSERT OR IGNORE INTO leaves VALUES (?, ?)", (pos, leaf))
        yield scratch


def _copy_rows(path: Path, scratch: apsw.Connection) -> bool:
    """Reads each table from both ends, up to the damage. False if there was any."""
    copied = set()
    with suppress(*CORRUPTION_ERRORS), closing(connect(path)) as old:
        for table, columns in _TABLES.items():
            insert = f"INSERT OR IGNORE INTO {table} VALUES ({', '.join('?' * (columns.count(',') + 1))})"
            for order in ("ASC", "DESC"):
                with suppress(*CORRUPTION_ERRORS, apsw.MismatchError):
                    if table not in copied:
                        scratch.executemany(
                            insert, old.execute(f"SELECT {columns} FROM {table} ORDER BY 1 {order}")
                        )
                        copied.add(table)
    return len(copied) == len(_TABLES)


def _copy_between_breaks(path: Path, scratch: apsw.Connection) -> None:
    """Asks for each position that a signed head covers, which reaches the rows between two broken pages."""
    with suppress(*CORRUPTION_ERRORS), closing(connect(path)) as old:
        for key, row in read_log_rows(scratch).items():
            head, first = verify_checkpoint(row.note, key), position(row.no, 0)
            for table in ("entries", "leaves") if head else ():
                sql = f"SELECT {_TABLES[table]} FROM {table} WHERE pos BETWEEN ? AND ?"
                with suppress(*CORRUPTION_ERRORS):
                    rows = read_surviving_rows(old, sql, first, first + (head.size if head else 0))
                    scratch.executemany(f"INSERT OR IGNORE INTO {table} VALUES (?, ?)", rows)


def _number_logs(scratch: apsw.Connection, trust: TrustedState) -> dict[str, int]:
    """Where a log's head is lost, its anchor stands in: the records may yet give that root."""
    rows = read_log_rows(scratch)
    numbers = {key.partition("+")[0]: row.no for key, row in rows.items()}
    for origin, note in trust.anchors.items():
        key = trust.state.signers[origin].key
        if key not in rows or not verify_checkpoint(rows[key].note, key):
            no = numbers.setdefault(origin, _free_number(scratch, origin, numbers))
            scratch.execute(
                "INSERT OR REPLACE INTO logs VALUES (?, ?, ?, ?, 0)",
                (no, key, note, origin == trust.state.current),
            )
    return numbers


def _free_number(scratch: apsw.Connection, origin: str, numbers: dict[str, int]) -> int:
    """The number under which the log's records lie, if any do."""
    found = scratch.execute(
        "SELECT pos FROM entries WHERE instr(record, ?) LIMIT 1", (f'"log":"{origin}","nonce"',)
    ).get
    no = found // LOG_SPAN if found is not None and found >= 0 else None
    return no if no is not None and no not in numbers.values() else max(numbers.values(), default=-1) + 1


def _carve(path: Path) -> Iterator[tuple[Json, bytes]]:
    """Records that lie whole within one page, wherever they are in the file and its WAL."""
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


def save_as_evidence(store: Store) -> Path:
    """Copies the file and its WAL, as they are, into the evidence."""
    store.pool.close()
    folder = store.evidence("salvaged")
    make_private_folder(folder)
    for file in (store.path, Path(f"{store.path}-wal")):
        if file.exists():
            shutil.copyfile(file, folder / file.name)
    return folder


def replace_file(store: Store, fresh: apsw.Connection) -> None:
    """Not through SQLite, which cannot write to a file that it cannot read."""
    new = store.path.with_suffix(".new")
    for leftover in (new, *(Path(f"{new}{suffix}") for suffix in ("-journal", "-wal", "-shm"))):
        leftover.unlink(missing_ok=True)
    with closing(connect(new, create=True)) as db:
        with db.backup("main", fresh, "main") as backup:
            backup.step()
        db.pragma("journal_mode", "wal")
    store.pool.close()
    for suffix in ("-wal", "-shm"):
        Path(f"{store.path}{suffix}").unlink(missing_ok=True)
    replace(new, store.path)
    sync_folder(store.folder)
