"""The `export` tool: the bundle in the reply, or in a file under the store. No client chooses a path."""

import io
import os
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from ledger import Ledger
from ledger.errors import StorageError, sentences
from ledger.memory.replies import ExportReply
from ledger.system.files import make_private_folder, open_output

DEFAULT_LIMIT = 10_000


def export_inline(
    ledger: Ledger, ids: list[str] | None = None, extends: str | None = None, limit: int = DEFAULT_LIMIT
) -> tuple[str, dict[str, Any]]:
    """Return the bundle, and a summary if there are warnings."""
    out = io.BytesIO()
    reply = ledger.export(out, ids=ids, extends=extends, limit=limit)
    summary = _summarize(reply) if reply["warnings"] else {}
    if reply["truncated"]:
        summary["warning"] += " For a file, pass toFile: true."
    return out.getvalue().decode(), summary


def export_to_file(
    ledger: Ledger, folder: Path, ids: list[str] | None = None, extends: str | None = None
) -> dict[str, Any]:
    path = folder / "exports" / f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{os.urandom(4).hex()}.json"
    try:
        make_private_folder(path.parent)
    except OSError as error:
        raise StorageError(f"Cannot write in {path.parent}: {error.strerror}. Leave out toFile.") from error
    with open_output(path) as out:
        reply = ledger.export(out, ids=ids, extends=extends)
    return {"status": "written", "path": str(path)} | _summarize(reply)


def _summarize(reply: ExportReply) -> dict[str, Any]:
    summary: dict[str, Any] = {name: reply[name] for name in ("memories", "events", "erased")}
    if reply["truncated"]:
        summary["truncated"] = True
    if reply["warnings"]:
        summary["warning"] = sentences(*reply["warnings"])
    return summary
