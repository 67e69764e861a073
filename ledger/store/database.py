"""The log's tables, and connections that never run SQL which someone else put in the file.

Triggers, views and foreign keys are off. SQLite would still maintain an index that someone added, so one stops
writes until `repair`. The file must be on a local disk, since the WAL does not work over a network share.
"""

import os
from functools import cache
from pathlib import Path

import apsw

from ledger.errors import InputError, IntegrityError, MemsealError, StorageError, run

VERSION = 2
APPLICATION_ID = 0x6D73656C  # "msel"
BUSY_MS = 30_000
WAL_LIMIT = 8 << 20


_SALVAGE = run("recover", "--salvage")
REPAIR_OR_SALVAGE = run("repair") + "; if that fails, " + _SALVAGE + "."
RESTORE_OR_SALVAGE = (
    "Restore a backup, or " + _SALVAGE + " to copy what is readable into a new log, marked as unverified."
)

SCHEMA = (
    # `own` is 1 for the log that was last written in this file, and 2 for earlier ones. It is not signed, and makes
    # no key trusted. It finds the keys of a moved store, lets `health._is_our_file` tell an older copy from a foreign
    # file, and tells recovery and sync which keys wrote here. `memories` is unused: version 1 counted in it.
    "CREATE TABLE logs (no INTEGER PRIMARY KEY, key TEXT NOT NULL, checkpoint TEXT NOT NULL,"
    " own INTEGER NOT NULL DEFAULT 0, memories INTEGER NOT NULL DEFAULT 0)",
    "CREATE TABLE entries (pos INTEGER PRIMARY KEY, record TEXT NOT NULL)",
    "CREATE TABLE leaves (pos INTEGER PRIMARY KEY, hash BLOB NOT NULL)",
    "CREATE TABLE nodes (place INTEGER PRIMARY KEY, hash BLOB NOT NULL)",
    "CREATE TABLE set_aside (pos INTEGER, record TEXT)",
)

V1_TABLES = ("words", "word_places", "memories", "tags", "copies", "events", "touches", "sweeps", "vectors")
"""The derived tables of version 1, which a backup or a store that is being migrated still has. Nothing uses them."""

CORRUPTION_ERRORS = (
    apsw.CorruptError,
    apsw.NotADBError,
    apsw.SQLError,
    apsw.ConstraintError,
    apsw.TooBigError,
    UnicodeDecodeError,
)
"""What reading a damaged or edited file can raise."""


def connect(path: Path | str, *, create: bool = False) -> apsw.Connection:
    """Open a hardened connection. An empty name opens a scratch database that leaves no file behind."""
    flags = apsw.SQLITE_OPEN_READWRITE | (apsw.SQLITE_OPEN_CREATE if create else 0)
    name = str(path)
    if isinstance(path, Path) and not os.access(path.parent, os.W_OK) and not os.path.exists(f"{path}-wal"):
        # SQLite cannot create its WAL files here, and without them nobody is writing.
        name, flags = f"{path.as_uri()}?immutable=1", apsw.SQLITE_OPEN_READONLY | apsw.SQLITE_OPEN_URI
    db = apsw.Connection(name, flags=flags)
    try:
        db.set_busy_timeout(BUSY_MS)
        db.config(apsw.SQLITE_DBCONFIG_DEFENSIVE, 1)
        for option in (
            apsw.SQLITE_DBCONFIG_ENABLE_TRIGGER,
            apsw.SQLITE_DBCONFIG_ENABLE_VIEW,
            apsw.SQLITE_DBCONFIG_ENABLE_FKEY,
            apsw.SQLITE_DBCONFIG_TRUSTED_SCHEMA,
        ):
            db.config(option, 0)
        db.limit(apsw.SQLITE_LIMIT_LENGTH, 64 << 20)
        _refuse_newer(db, path)
        db.execute(
            "PRAGMA synchronous=FULL; PRAGMA fullfsync=ON; PRAGMA secure_delete=ON; PRAGMA cell_size_check=ON;"
            f"PRAGMA cache_size=-32000; PRAGMA journal_size_limit={WAL_LIMIT}"
        ).fetchall()
    except BaseException:
        db.close()
        raise
    return db


def _refuse_newer(db: apsw.Connection, path: Path | str) -> None:
    if VERSION < (version := db.pragma("user_version")) < 256:  # a larger number is damage, not a release
        db.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1)
        raise InputError(
            f"{path} has schema version {version}, and this memseal supports {VERSION}. It was left untouched. "
            "Upgrade memseal to open it.",
            code="newer_version",
        )


def create_tables(db: apsw.Connection) -> None:
    for statement in SCHEMA:
        db.execute(statement)
    db.execute(f"PRAGMA user_version={VERSION}; PRAGMA application_id={APPLICATION_ID}")


def is_blank(db: apsw.Connection) -> bool:
    return db.execute("SELECT 1 FROM sqlite_schema LIMIT 1").get is None


def _read_schema(db: apsw.Connection) -> frozenset[tuple[str, bytes, bytes]]:
    ignored = {"sqlite_stat1", "sqlite_stat4"}
    if db.pragma("user_version") == 1:
        ignored |= {*V1_TABLES, *(f"words_{shadow}" for shadow in ("config", "data", "docsize", "idx"))}
    sql = "SELECT type, CAST(name AS BLOB), ifnull(CAST(sql AS BLOB), x''), tbl_name FROM sqlite_schema"
    return frozenset(
        (str(kind), name, sql) for kind, name, sql, table in db.execute(sql) if table not in ignored
    )


@cache
def _expected_schema() -> frozenset[tuple[str, bytes, bytes]]:
    db = apsw.Connection(":memory:")
    create_tables(db)
    return _read_schema(db)


def schema_changes(db: apsw.Connection) -> tuple[list[str], bool]:
    """Return the kinds of object that were added or changed, and whether one of ours is missing or changed."""
    found, expected = _read_schema(db), _expected_schema()
    kinds = {kind if kind in ("table", "view", "trigger") else "index" for kind, _, _ in found - expected}
    return sorted(kinds), bool(expected - found)


def truncate_wal(db: apsw.Connection, wait_ms: int) -> bool:
    """Move the WAL into the file and empty it. Return False if a reader blocks that for more than `wait_ms`."""
    db.set_busy_timeout(wait_ms)
    try:
        db.wal_checkpoint("main", apsw.SQLITE_CHECKPOINT_TRUNCATE)
        return True
    except apsw.BusyError:
        return False
    finally:
        db.set_busy_timeout(BUSY_MS)


def translate_error(error: Exception, path: Path) -> MemsealError:
    """Turn a failure of SQLite or the operating system into an error for the user."""
    if isinstance(error, CORRUPTION_ERRORS):
        # SQLite's message is left out, since it can quote the untrusted file.
        return IntegrityError(
            f"{path} is damaged or was edited ({type(error).__name__}). " + REPAIR_OR_SALVAGE,
            code="store_damaged",
        )
    if isinstance(error, apsw.BusyError | apsw.LockedError):
        return StorageError(f"Another program keeps {path} locked. Close it and try again.", code="locked")
    if isinstance(error, apsw.FullError):
        return StorageError(
            f"The disk that holds {path}, or the temporary folder, is full. Free some space and try again.",
            code="disk_full",
        )
    if isinstance(error, apsw.ReadOnlyError | apsw.CantOpenError | apsw.PermissionsError):
        return StorageError(
            f"{path} is read-only or cannot be opened. Check the permissions of the file and its folder, "
            "or set MEMSEAL_DATA_DIR to another folder."
        )
    if isinstance(error, FileExistsError | NotADirectoryError):
        return StorageError(f"{error.filename} is a file, or lies under one. Choose a folder instead.")
    if isinstance(error, OSError):
        return StorageError(
            f"Cannot use {error.filename or path}: {error.strerror or error}. Check its permissions and the "
            "disk's free space, or set MEMSEAL_DATA_DIR and MEMSEAL_KEY_DIR to other folders."
        )
    return StorageError(
        f"The disk failed while working on {path} ({type(error).__name__}). Check the disk and its free space, "
        "then try again."
    )
