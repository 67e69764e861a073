"""Where the agent clients on this machine keep their transcripts."""

import os
from contextlib import suppress
from pathlib import Path

from ledger.memory.replies import History
from ledger.proof.errors import FormatError
from ledger.transfer.transcripts import opencode
from ledger.transfer.transcripts.files import find_transcripts, is_subagents


def find_history() -> list[History]:
    """Return each folder or database that holds past sessions, with their number."""
    claude = _find_folder("CLAUDE_CONFIG_DIR", Path.home() / ".claude")
    codex = _find_folder("CODEX_HOME", Path.home() / ".codex")
    folders = [
        ("claude-code", claude / "projects"),
        ("codex", codex / "sessions"),
        ("codex", codex / "archived_sessions"),
        ("gemini", _find_folder("GEMINI_CLI_HOME", Path.home()) / ".gemini" / "tmp"),
    ]
    found = [
        History(client=client, path=str(folder), sessions=_count_sessions(folder))
        for client, folder in folders
    ]
    with suppress(FormatError):
        database = find_opencode_database()
        found.append(
            History(client="opencode", path=str(database), sessions=opencode.count_sessions(database))
        )
    return [each for each in found if each["sessions"]]


def _count_sessions(folder: Path) -> int:
    return sum(not is_subagents(each.path) for each in find_transcripts(folder))


def find_opencode_database() -> Path:
    folder = _find_folder("XDG_DATA_HOME", Path.home() / ".local" / "share") / "opencode"
    return folder / (os.environ.get("OPENCODE_DB") or "opencode.db")


def _find_folder(variable: str, default: Path) -> Path:
    return Path(os.environ.get(variable) or default).expanduser()
