"""Finds the notes that Claude Code keeps, so that setup can offer to import them."""

import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ledger.agents.clients import files, jsonc
from ledger.agents.clients.catalog import find_client
from ledger.errors import MemsealError
from ledger.system.git import detect_project


class Notes(NamedTuple):
    path: Path
    project: str | None
    """Set where `import` could not tell it from the path."""


def find_notes() -> list[Notes]:
    """Return the user's CLAUDE.md, and each project's CLAUDE.md and memory folder."""
    client, known = find_client("claude-code"), None
    assert client.trace
    with suppress(MemsealError):  # setup reports a file that it cannot read
        known = files.read(client.file, lambda text: jsonc.get(text, ("projects",)))
    found: dict[Path, str | None] = {client.trace / "CLAUDE.md": None}
    folders = [Path(name) for name in known] if isinstance(known, dict) else []
    for folder in (Path.cwd(), *folders):
        # Any other folder's CLAUDE.md would apply everywhere.
        is_placed = folder in folders or folder == Path.home() or detect_project(folder)
        project = None if is_placed else folder.name
        memory = client.trace / "projects" / re.sub(r"[^A-Za-z0-9]", "-", str(folder)) / "memory"
        for path in (folder / "CLAUDE.md", folder / ".claude" / "CLAUDE.md", memory):
            found.setdefault(path, project)
    return [Notes(path, project) for path, project in found.items() if _has_text(path)]


def _has_text(path: Path) -> bool:
    with suppress(OSError, ValueError):
        return any(file.stat().st_size for file in (path.glob("*.md") if path.is_dir() else [path]))
    return False
