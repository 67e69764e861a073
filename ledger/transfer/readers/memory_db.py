"""verifiable-memory-mcp's memory.db.

Opening a WAL database, even to read it, creates or changes files beside it. So SQLite is given a private copy.
"""

import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

import apsw

from ledger.errors import InputError
from ledger.proof.errors import FormatError, LimitError
from ledger.proof.record import Json
from ledger.proof.text import quoted
from ledger.system.files import file_stamp
from ledger.system.progress import Progress
from ledger.transfer.readers.chain import read_chain
from ledger.transfer.readers.drafts import Item
from ledger.transfer.readers.text import MAX_ITEM_CHARS

MAGIC = b"SQLite format 3\0"
_COLUMNS = ("id", "created_at", "content", "tags", "content_hash", "prev_hash", "entry_hash")
_COPY_ATTEMPTS = 20


def read_memory_db(path: Path, progress: Progress) -> Iterator[Item]:
    with tempfile.TemporaryDirectory(prefix="memseal-") as folder:
        copy = Path(folder, "memory.db")
        _copy_consistently(path.resolve(), copy)
        try:
            with closing(apsw.Connection(str(copy), flags=apsw.SQLITE_OPEN_READWRITE)) as db:
                yield from read_chain(_rows(db, progress))
        except apsw.TooBigError:
            raise LimitError("A row is past the limit of 16 MiB. Delete that row from a copy.") from None
        except (apsw.Error, UnicodeDecodeError) as error:
            advice = "Get a fresh copy, with its -wal file if it has one."
            raise FormatError(f"SQLite cannot read it ({quoted(str(error), 200)}). {advice}") from None


def _copy_consistently(path: Path, copy: Path) -> None:
    """Copy the database and its WAL, which often has the newest memories. Retry if a server writes meanwhile."""
    files = {path: copy, Path(f"{path}-wal"): Path(f"{copy}-wal")}
    for _ in range(_COPY_ATTEMPTS):
        before = [file_stamp(source) for source in files]
        for source, target in files.items():
            target.unlink(missing_ok=True)
            with suppress(FileNotFoundError):
                shutil.copyfile(source, target)
        if before == [file_stamp(source) for source in files]:
            return
        time.sleep(0.05)
    raise InputError("Another program keeps writing to it. Stop that server first.", code="locked")


def _rows(db: apsw.Connection, progress: Progress) -> Iterator[tuple[str, Json]]:
    db.config(apsw.SQLITE_DBCONFIG_ENABLE_VIEW, 0)
    db.config(apsw.SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0)
    db.limit(apsw.SQLITE_LIMIT_LENGTH, MAX_ITEM_CHARS)
    _check_columns(db)
    total = db.execute("SELECT count(*) FROM entries").get
    columns = ", ".join(f"CAST({name} AS BLOB)" for name in _COLUMNS)
    # Rows were inserted in the chain's order. Their times may tie or run backwards.
    for number, row in enumerate(db.execute(f"SELECT {columns} FROM entries ORDER BY rowid"), 1):
        yield f"row {number}", {name: _decode(value) for name, value in zip(_COLUMNS, row, strict=True)}
        if number % 1000 == 0:
            progress("Importing", number, total)


def _check_columns(db: apsw.Connection) -> None:
    columns = {row[1] for row in db.execute("PRAGMA table_info(entries)")}
    if "record" in columns:
        raise FormatError(
            "It is a memseal store. Import a bundle that `memseal export` wrote from it, "
            "or put it in a data directory and run `memseal recover`."
        )
    if not columns.issuperset(_COLUMNS):
        raise FormatError(
            "It is an SQLite database, but has no `entries` table like verifiable-memory-mcp's. If it is "
            "that server's memory.db, its -wal file must be beside it. Otherwise, import its rows as JSON."
        )


def _decode(value: bytes | None) -> str | None:
    if value is None:
        return None
    try:
        return value.decode(errors="surrogatepass")
    except UnicodeDecodeError:
        return value.decode(errors="replace")  # the entry's hashes then fail, which names it
