"""Runs one call's SQL on a sandboxed connection of its own."""

import hashlib
import json
import re
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import Any

import apsw

from ledger.errors import Code, InputError, MemsealError, StorageError, argument, for_program
from ledger.memory.gate import Reader
from ledger.memory.sql import values
from ledger.memory.sql.authorizer import Authorizer, check_names, connect
from ledger.memory.sql.limits import MAX_VALUE_BYTES, Limits, out_of_memory, out_of_time
from ledger.memory.sql.replies import VIEWS, describe_views, list_columns
from ledger.memory.sql.views import Views
from ledger.memory.sql.vtable import add_views
from ledger.memory.store import Store

FILE = "workspace.db"
"""The user's own tables. They are not signed, synced or exported, and `forget` does not reach them."""
_ENVELOPE = 4000
"""The part of the reply budget that is reserved for everything except rows."""


@dataclass
class Call:
    store: Store
    limits: Limits
    reader: Reader
    sql: str = ""
    params: list[Any] | dict[str, Any] | None = None
    cursor: str | None = None
    reply_chars: int | None = None
    before_commit: Callable[[], None] = lambda: None
    db: apsw.Connection | None = None
    """While it is open, so that another thread can interrupt it."""


class _NumberedByName(Exception):
    """`$2` came before `$1`. To SQLite those are names, and a list would fill them in the wrong order."""


def run(kind: str, call: Call) -> dict[str, Any]:
    action = {"query": _query, "execute": _execute, "schema": _schema}[kind]
    try:
        return action(call)
    except _NumberedByName:
        call.params = {str(number): value for number, value in enumerate(call.params or (), 1)}
        return action(call)


def _query(call: Call) -> dict[str, Any]:
    started, digest = time.perf_counter(), _hash_sql(call)
    skip = _parse_cursor(call.cursor, digest)
    with _open(call, writing=False) as (db, views, authorizer):
        check_names(db)
        db.authorizer = authorizer
        cursor, names = _start(db, call, single=True)
        rows = (dict(zip(names, map(values.to_json, row), strict=True)) for row in islice(cursor, skip, None))
        chars = call.reply_chars
        budget = call.limits.memory // 4 if chars is None else max(chars - _ENVELOPE, 500)
        page, more, cut = values.fill_page(rows, budget)
        if chars is None and (more or cut):
            raise out_of_memory(call.limits)
        warnings = views.warnings()
    reply = {"rows": page, "rowCount": len(page), "executionTime": _elapsed_ms(started), **warnings}
    reply["read"] = views.texts_read
    if not page:
        reply["columns"] = names
    if more or cut:
        reply["truncated"] = True
    if more:
        reply["nextCursor"] = f"{skip + len(page)}.{digest}"
    return reply


def _execute(call: Call) -> dict[str, Any]:
    started = time.perf_counter()
    with _open(call, writing=True) as (db, views, authorizer):
        db.execute("BEGIN IMMEDIATE")
        db.authorizer = authorizer
        returned = sum(1 for _ in _start(db, call, single=False)[0])
        authorizer.finish()
        db.authorizer = None
        check_names(db)
        warnings, changed = views.warnings(), db.total_changes()
        call.before_commit()
        db.execute("COMMIT")
    message = f"Done: {changed:,} row{'' if changed == 1 else 's'} inserted, updated or deleted."
    if returned:
        message += " To see the rows that a statement returns, use query."
    return {"success": True, "message": message, "executionTime": _elapsed_ms(started), **warnings}


def _schema(call: Call) -> dict[str, Any]:
    tables = [{"name": name, "kind": "ledger", "columns": list(list_columns(name))} for name in VIEWS]
    with _open(call, writing=False) as (db, _, _):
        own = (
            "SELECT name, replace(type, 'virtual', 'table') FROM pragma_table_list WHERE schema = 'main'"
            " AND type <> 'shadow' AND substr(name, 1, 7) <> 'sqlite_' ORDER BY name"
        )
        for name, kind in list(db.execute(own)):
            try:
                columns = [row[0] for row in db.execute("SELECT name FROM pragma_table_info(?)", (name,))]
            except apsw.SQLError:  # a view of a table that was dropped
                columns = []
            tables.append({"name": name, "kind": kind, "columns": columns})
    return {"tables": tables}


@contextmanager
def _open(call: Call, *, writing: bool) -> Iterator[tuple[apsw.Connection, Views, Authorizer]]:
    """Open the workspace with its views. Closing it rolls back whatever was not committed."""
    authorizer = Authorizer(writing=writing, is_person=call.reader.role == "person")
    try:
        with closing(Views(call.store, call.reader)) as views:
            call.db = db = connect(call.store.log.folder / FILE, call.limits, writing=writing)
            try:
                add_views(db, views, call.limits)
                yield db, views, authorizer
            finally:
                call.db = None
                db.close(True)
    except (apsw.Error, MemsealError, MemoryError, KeyError, ValueError) as error:
        raise _translate_error(error, call, authorizer) from None


def _start(db: apsw.Connection, call: Call, *, single: bool) -> tuple[apsw.Cursor, list[str]]:
    """Execute up to the first row, and return the cursor and the column names."""
    names: list[str] = []
    started = 0

    def before_each(cursor: apsw.Cursor, sql: str, bindings: Any) -> bool:
        nonlocal started
        if cursor.has_vdbe:  # else it is empty, or a comment
            started += 1
        if single and started > 1:
            raise InputError("A query is one statement. Run one at a time.")
        params = enumerate(cursor.bindings_names, 1) if isinstance(call.params, list) else ()
        if any(name and name.isdecimal() and int(name) != at for at, name in params):
            raise _NumberedByName
        if cursor.has_vdbe:
            names[:] = values.distinct_names([column[0] for column in cursor.get_description()])
        return True

    cursor = db.cursor()
    cursor.exec_trace = before_each
    cursor.execute(call.sql, values.to_bindings(call.params))
    if not started:
        raise InputError("There is no statement to run. Try: SELECT id, content FROM memories LIMIT 10")
    return cursor, names


def _hash_sql(call: Call) -> str:
    return hashlib.sha256(json.dumps(call.sql.split()).encode()).hexdigest()[:8]


def _parse_cursor(cursor: str | None, digest: str) -> int:
    """Return how many rows to skip. The statement runs again for each page, so it needs an ORDER BY."""
    if not cursor:
        return 0
    if not (found := re.fullmatch(rf"([0-9]{{1,15}})\.{digest}", cursor)):
        raise InputError(
            argument("cursor")
            + " is not from this statement. Start from the first page."
            + for_program(" To go on, send the same SQL with its `nextCursor`.")
        )
    return int(found[1])


def _elapsed_ms(started: float) -> float:
    return round((time.perf_counter() - started) * 1000, 2)


def _translate_error(error: Exception, call: Call, authorizer: Authorizer) -> MemsealError:
    path, text = call.store.log.folder / FILE, str(error)[:500]
    if any(isinstance(each, MemoryError | apsw.NoMemError) for each in (error, error.__cause__)):
        return out_of_memory(call.limits)
    match error:
        case MemsealError():
            return error
        case apsw.AuthError() | apsw.SQLError() if authorizer.refusal:
            return InputError(authorizer.refusal, code="not_allowed")
        case apsw.InterruptError():
            return out_of_time(call.limits)
        case apsw.TooBigError():
            limit = f"the limit of {MAX_VALUE_BYTES >> 20} MiB"
            return InputError(f"A value or a row is past {limit}. Make it smaller.", code="limit_exceeded")
        case apsw.BindingsError():
            return InputError(
                "Wrong " + argument("params") + f": {text}. Pass a list for ?, or an object for :name."
            )
        case KeyError():
            return InputError(
                f"The statement has the parameter {text}, which " + argument("params") + " lacks. Add it."
            )
        case UnicodeError():
            return InputError("Some text is not valid Unicode. Correct it, or CAST the value AS BLOB.")
        case apsw.BusyError():
            return StorageError(f"Another program keeps {path} locked. Try again.", code="locked")
        case apsw.CorruptError() | apsw.NotADBError():
            return StorageError(f"{path} is damaged. The ledger is not. Restore the file, or move it away.")
        case apsw.FullError() | apsw.IOError() | apsw.CantOpenError() | apsw.ReadOnlyError():
            code: Code = "disk_full" if isinstance(error, apsw.FullError) else "storage"
            return StorageError(f"Cannot use {path}: {text}. Check permissions and free space.", code=code)
    sentence = text if text.endswith("?") else f"{text}."
    return InputError(f"SQLite says: {sentence} {_advice(text)}")


def _advice(message: str) -> str:
    if message.startswith(("no such table", "no such column")):
        return f"The views are {describe_views()}. Text goes in 'single quotes'."
    if message.endswith("may not be modified"):
        return "The views only show the ledger. To change a memory, replace, deprecate or forget it."
    return "Nothing was changed. Correct the statement; the dialect is SQLite's."
