"""OpenCode's database: the tables `session`, `message` and `part`. It is read in place, as it may hold tens of GB."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import apsw

from ledger.proof.errors import FormatError
from ledger.proof.record import Json
from ledger.proof.text import quoted
from ledger.system.progress import Progress
from ledger.transfer.readers.drafts import FileWarning, Skipped
from ledger.transfer.transcripts.lines import HUGE, MAX_LINE, SUBAGENTS, TORN, load_object
from ledger.transfer.transcripts.records import get_object, get_text
from ledger.transfer.transcripts.turns import Found, Session, check_version, read_action

_LATEST = 1
_WAIT_MS = 2000
_MESSAGES = (
    "SELECT id, time_created, data FROM message WHERE session_id = ? AND time_created >= ? ORDER BY 2, 1"
)
_PARTS = (
    f"SELECT id, iif(octet_length(data) > {MAX_LINE}, NULL, data) FROM part WHERE message_id = ? ORDER BY id"
)


def is_database(path: Path) -> bool:
    """Tell by the name, or else by the schema's text. SQLite would make files beside another program's database."""
    with path.open("rb") as file:
        schema = file.read(1 << 18)
    return path.name.startswith("opencode") or all(
        word in schema for word in (b"message_id", b"time_created")
    )


@contextmanager
def _open(path: Path) -> Iterator[apsw.Connection]:
    try:
        with closing(apsw.Connection(str(path), flags=apsw.SQLITE_OPEN_READONLY)) as db:
            db.set_busy_timeout(_WAIT_MS)
            db.config(apsw.SQLITE_DBCONFIG_ENABLE_VIEW, 0)
            yield db
    except apsw.SQLError as error:
        raise FormatError(
            f"It is from a version of OpenCode whose tables are not known ({quoted(str(error), 200)}). "
            "Upgrade OpenCode and memseal, and import it again."
        ) from None
    except (apsw.Error, UnicodeDecodeError) as error:
        advice = "Check that its folder is writable, or get a fresh copy, with its -wal file."
        raise FormatError(f"SQLite cannot read it ({quoted(str(error), 200)}). {advice}") from None


def count_sessions(path: Path) -> int:
    with _open(path) as db:
        return int(db.execute("SELECT count(*) FROM session WHERE parent_id IS NULL").get)


def read(path: Path, progress: Progress) -> Iterator[Found]:
    with _open(path) as db:
        sessions = [
            _name_columns(db, row) for row in db.execute("SELECT * FROM session ORDER BY rowid").fetchall()
        ]
        for number, about in enumerate(sessions):
            progress("Importing", number, len(sessions))
            yield from check_version("OpenCode", get_text(about, "version"), _LATEST)
            if about.get("parent_id"):
                yield Skipped(SUBAGENTS, f"session {quoted(get_text(about, 'id'))}")
            else:
                yield from _read_session(db, get_text(about, "id"), get_text(about, "directory"), 0)
        if sessions and not db.execute("SELECT 1 FROM message LIMIT 1").get:
            version = quoted(get_text(sessions[-1], "version"))
            yield FileWarning(
                f"OpenCode {version} has no messages where they are known to be. Upgrade memseal."
            )


def _name_columns(db: apsw.Connection, row: tuple[Any, ...]) -> Json:
    names = (name for (name,) in db.execute("SELECT name FROM pragma_table_info('session')"))
    return dict(zip(names, row, strict=False))


def read_latest(path: Path, id: str) -> Iterator[Found]:
    """Yield a session's last few turns."""
    with _open(path) as db:
        asked = "SELECT time_created FROM message WHERE session_id = ? AND data ->> 'role' = 'user'"
        since = db.execute(f"{asked} ORDER BY 1 DESC LIMIT 1 OFFSET 4", (id,)).get
        folder = db.execute("SELECT directory FROM session WHERE id = ?", (id,)).get
        yield from _read_session(db, id, str(folder or ""), since or 0)


def _read_session(db: apsw.Connection, id: str, folder: str, since: int) -> Iterator[Found]:
    session = Session("opencode", id)
    session.move_to(folder)
    for key, time, data in db.execute(_MESSAGES, (id, since)):
        if (message := load_object(data)) is None:
            session.lose_record()
            yield Skipped(TORN, f"message {quoted(str(key))}")
            continue
        parts = {}
        for part_id, part_data in db.execute(_PARTS, (key,)):
            if (part := load_object(part_data)) is None:
                yield Skipped(HUGE if part_data is None else TORN, f"part {quoted(str(part_id))}")
            else:
                parts[str(part_id)] = part
        if message.get("role") == "user":
            session.ask(str(key), time, "\n".join(map(_read_text, parts.values())))
        elif message.get("summary") is not True:  # of a compaction
            session.resume(str(key), time)
            for part_id, part in parts.items():
                _read_agents_part(session, part_id, part, message)
        yield from session.take_closed()
    yield from session.end()


def _read_text(part: Json) -> str:
    """A `synthetic` part is the client's own, or a hook's."""
    is_own = part.get("type") == "text" and not (part.get("synthetic") or part.get("ignored"))
    return get_text(part, "text") if is_own else ""


def _read_agents_part(session: Session, id: str, part: Json, message: Json) -> None:
    if part.get("type") != "tool":
        session.say(_read_text(part), is_final=message.get("finish") != "tool-calls")
        return
    state = get_object(part, "state")
    session.call(id, read_action(get_text(part, "tool"), get_object(state, "input")))
    if state.get("status") == "completed":
        session.end_call(
            id, get_text(state, "output"), failed=bool(get_object(state, "metadata").get("exit"))
        )
