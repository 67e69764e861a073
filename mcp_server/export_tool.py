"""The `export` tool: the bundle in the reply, or in a file under the store. No client chooses a path."""

import io
import os
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from ledger import Ledger
from ledger.errors import InputError, StorageError, run, sentences
from ledger.memory.replies import ExportReply
from ledger.system.files import make_private_folder, open_output
from mcp_server.ledgers import REPLY_CHARS


class _PastLimitError(Exception):
    pass


class _Reply(io.BytesIO):
    """Stops the export as soon as it outgrows a reply."""

    def write(self, data: Any, /) -> int:
        if self.tell() + len(data) > REPLY_CHARS:
            raise _PastLimitError
        return super().write(data)


def run_export(
    ledger: Ledger,
    folder: Path,
    ids: list[str] | None = None,
    extends: str | None = None,
    limit: int | None = None,
    to_file: bool = False,
) -> tuple[list[str], dict[str, Any]]:
    """Return the bundle if it fits in a reply, with a summary if there are warnings. Otherwise name its file."""
    if to_file:
        return [], _export_to_file(ledger, folder, ids, extends, None)  # a limit only keeps a reply small
    try:
        reply = ledger.export(out := _Reply(), ids=ids, extends=extends, limit=limit)
    except _PastLimitError:
        summary = _export_to_file(ledger, folder, ids, extends, limit)
        return [], summary | {"note": "The bundle is too large for a reply, so it was written to a file."}
    return [out.getvalue().decode()], _summarize(reply) if reply["warnings"] else {}


def _export_to_file(
    ledger: Ledger, folder: Path, ids: list[str] | None, extends: str | None, limit: int | None
) -> dict[str, Any]:
    if ledger.read_only:
        text = "This server is read-only, so it writes no file. Ask for a few memories, without toFile, or "
        raise InputError(text + run("export", "-o", "FILE") + ".", code="read_only")
    path = folder / "exports" / f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{os.urandom(4).hex()}.json"
    try:
        make_private_folder(path.parent)
    except OSError as error:
        raise StorageError(
            f"Cannot write in {path.parent}: {error.strerror}. Check its permissions."
        ) from error
    with open_output(path) as out:
        reply = ledger.export(out, ids=ids, extends=extends, limit=limit)
    return {"status": "written", "path": str(path)} | _summarize(reply)


def _summarize(reply: ExportReply) -> dict[str, Any]:
    summary: dict[str, Any] = {name: reply[name] for name in ("memories", "events", "erased")}
    if reply["truncated"]:
        summary["truncated"] = True
    if "leftOut" in reply:
        summary["leftOut"] = reply["leftOut"]
    if reply["warnings"]:
        summary["warning"] = sentences(*reply["warnings"])
    return summary
