"""The `export` tool: the bundle in the reply, or in a file under the store. No client chooses a path."""

import io
import os
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ledger import Ledger
from ledger.errors import StorageError
from ledger.system.files import make_private_folder
from ledger.system.outfile import whole_file

if TYPE_CHECKING:
    from ledger.export.run import ExportReply

DEFAULT_LIMIT = 10_000
_ADVICE = "Check the folder's permissions and the disk's free space, or leave out toFile."


def export_inline(
    ledger: Ledger, ids: list[str] | None = None, extends: str | None = None, limit: int = DEFAULT_LIMIT
) -> tuple[str, dict[str, Any]]:
    """The bundle, and whatever the model must be told about it."""
    out = io.BytesIO()
    reply = ledger.export(out, ids=ids, extends=extends, limit=limit)
    remarks = _summary(reply) if reply["warnings"] else {}
    if reply["truncated"]:
        remarks["warning"] += " For a file, pass toFile: true."
    return out.getvalue().decode(), remarks


def export_to_file(
    ledger: Ledger, folder: Path, ids: list[str] | None = None, extends: str | None = None
) -> dict[str, Any]:
    path = folder / "exports" / f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{os.urandom(4).hex()}.json"
    try:
        make_private_folder(path.parent)
    except OSError as error:
        raise StorageError(f"Cannot write in {path.parent}: {error.strerror}. {_ADVICE}") from error
    with whole_file(path, advice=_ADVICE) as scratch, scratch.open("wb") as out:
        reply = ledger.export(out, ids=ids, extends=extends)
    return {"status": "written", "path": str(path)} | _summary(reply)


def _summary(reply: "ExportReply") -> dict[str, Any]:
    summary: dict[str, Any] = {
        "memories": reply["memories"],
        "events": reply["events"],
        "erased": reply["erased"],
    }
    if reply["truncated"]:
        summary["truncated"] = True
    if reply["warnings"]:
        summary["warning"] = " ".join(reply["warnings"])
    return summary
