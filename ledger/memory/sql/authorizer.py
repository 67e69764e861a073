"""What a statement may do. SQLite asks as it compiles each one, so the text is never inspected."""

from pathlib import Path

import apsw

from ledger.errors import InputError, run
from ledger.memory.sql.limits import MAX_VALUE_BYTES, Limits
from ledger.memory.sql.replies import VIEWS

_READING = {apsw.SQLITE_SELECT, apsw.SQLITE_READ, apsw.SQLITE_RECURSIVE, apsw.SQLITE_FUNCTION}
_WRITING = {
    apsw.SQLITE_INSERT, apsw.SQLITE_UPDATE, apsw.SQLITE_DELETE,
    apsw.SQLITE_ALTER_TABLE, apsw.SQLITE_ANALYZE, apsw.SQLITE_REINDEX, apsw.SQLITE_SAVEPOINT,
    *(getattr(apsw, f"SQLITE_{verb}_VTABLE") for verb in ("CREATE", "DROP")),
    *(
        getattr(apsw, f"SQLITE_{verb}_{place}{kind}")
        for verb in ("CREATE", "DROP") for place in ("", "TEMP_") for kind in ("TABLE", "INDEX", "VIEW", "TRIGGER")
    ),
}  # fmt: skip
_MODULES = ("fts5", "fts5vocab", "json_each", "json_tree")
_ONE_TRANSACTION = "Each call is one transaction, so send all of its statements in one call."


def connect(path: Path, limits: Limits, *, writing: bool) -> apsw.Connection:
    """Open the workspace. The ledger is not attached, so no statement can name it."""
    # A reader asks for write access too: it may have to roll back the journal of a statement that was killed.
    flags = apsw.SQLITE_OPEN_READWRITE | (apsw.SQLITE_OPEN_CREATE if writing else 0)
    db = apsw.Connection(str(path) if writing or path.exists() else ":memory:", flags, statementcachesize=0)
    db.set_busy_timeout(int(limits.seconds * 1000))
    db.config(apsw.SQLITE_DBCONFIG_DEFENSIVE, 1)
    db.config(apsw.SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0)
    db.config(apsw.SQLITE_DBCONFIG_DQS_DML, 0)  # Or a misspelt "column" would quietly be a string.
    db.limit(apsw.SQLITE_LIMIT_ATTACHED, 0)
    db.limit(apsw.SQLITE_LIMIT_LENGTH, MAX_VALUE_BYTES)
    db.limit(apsw.SQLITE_LIMIT_WORKER_THREADS, limits.threads - 1)
    db.drop_modules(_MODULES)
    # Sorted and grouped memories must not spill into a file, where forgetting could not reach them.
    db.execute("PRAGMA temp_store = MEMORY; PRAGMA secure_delete = ON; PRAGMA foreign_keys = ON").fetchall()
    db.pragma("fullfsync", True)
    return db


def check_names(db: apsw.Connection) -> None:
    """Reject a table named like a view, which would shadow it and pass off unverified rows as memories."""
    for kind, name in db.execute("SELECT type, name FROM sqlite_schema WHERE type IN ('table', 'view')"):
        # A workspace may have had a table with one of these two names before there was such a view.
        if name.lower() in VIEWS and name.lower() not in ("receipts", "changes"):
            raise InputError(
                f"The name {name} belongs to a view of the ledger, so a {kind} in the workspace cannot have it. "
                f"Use another name. If it exists already, execute DROP {kind.upper()} {name}, or rename it."
            )


class Authorizer:
    """An allowlist of actions. It records the reason for a refusal."""

    def __init__(self, *, writing: bool, is_person: bool) -> None:
        self.writing, self._is_person = writing, is_person
        self.refusal: str | None = None
        self._begun = False

    def __call__(self, action: int, first: str | None, second: str | None, *_: str | None) -> int:
        expected = "COMMIT" if self._begun else "BEGIN"
        if self.writing and action == apsw.SQLITE_TRANSACTION and first == expected:
            self._begun = not self._begun
            return apsw.SQLITE_IGNORE  # A script's own BEGIN and COMMIT fall within the call's transaction.
        refusal = self._refuse(action, first or "", second or "")
        self.refusal = self.refusal or refusal
        return apsw.SQLITE_DENY if refusal else apsw.SQLITE_OK

    def finish(self) -> None:
        if self._begun:
            raise InputError(f"BEGIN has no COMMIT, so nothing was changed. {_ONE_TRANSACTION}")

    def _refuse(self, action: int, first: str, second: str) -> str | None:
        if action == apsw.SQLITE_FUNCTION and second in ("load_extension", "fts3_tokenizer"):
            return f"{second}() is not allowed. Use SQLite's built-in functions."
        # FTS5 reads data_version by itself.
        if action in _READING or (action, first) == (apsw.SQLITE_PRAGMA, "data_version"):
            return None
        if action == apsw.SQLITE_PRAGMA:
            return "PRAGMA is not allowed. To list the tables, query: SELECT sql FROM sqlite_schema"
        if action in (apsw.SQLITE_ATTACH, apsw.SQLITE_DETACH):
            return "ATTACH, DETACH and VACUUM are not allowed. SQL reaches only the workspace and the views."
        if not self.writing:
            return "A query only reads. To change the workspace, " + run("sql", "--write", "SQL") + "."
        if action == apsw.SQLITE_CREATE_TRIGGER and not self._is_person:
            return "Only a person may create a trigger: it reads as whoever fires it. Run its statements directly."
        if action == apsw.SQLITE_CREATE_VTABLE and second.lower() not in _MODULES:
            return "The only virtual tables allowed are those of fts5."
        if action == apsw.SQLITE_TRANSACTION:
            return f"{first} is not allowed here. {_ONE_TRANSACTION}"
        return None if action in _WRITING else "That kind of statement is not allowed in the workspace."
