"""Which files agent clients read as instructions, the folder that each is for, and the key of an imported file."""

import os
from collections.abc import Sequence
from hashlib import sha256
from pathlib import Path, PurePath

MARKDOWN = (".md", ".markdown", ".mdc", ".mdx")
NOTES = (*MARKDOWN, ".txt")
NOT_NOTES = ("node_modules", "site-packages", "venv", "__pycache__", "__MACOSX")
"""Folders whose notes are not the user's."""
INSTRUCTIONS = (
    "CLAUDE.md",
    "CLAUDE.local.md",
    "AGENTS.md",
    "AGENTS.override.md",
    "GEMINI.md",
    ".claude/CLAUDE.md",
    ".claude/rules",
    ".cursor/rules",
    ".cursorrules",
    ".github/copilot-instructions.md",
    ".github/instructions",
    ".windsurf/rules",
    ".windsurfrules",
    ".clinerules",
)
"""Files, and folders of them, as seen from the folder that they are for."""
_PARTS = sorted((tuple(name.casefold().split("/")) for name in INSTRUCTIONS), key=len, reverse=True)


def find_instructions(parts: Sequence[str]) -> range | None:
    """Return which of a path's parts are one of `INSTRUCTIONS`. Those before name the folder that it is for."""
    folded = tuple(part.casefold() for part in parts)
    for start in range(len(folded)):
        for known in _PARTS:
            if folded[start : start + len(known)] == known:
                return range(start, start + len(known))
    return None


def is_instruction_file(path: str | PurePath) -> bool:
    return find_instructions(PurePath(path).parts) is not None


def path_key(path: Path) -> str:
    """Return what a memory's `source` calls its file. A hash is short, and tells others nothing of this machine."""
    return sha256(os.fsencode(os.path.normcase(os.path.realpath(path)))).hexdigest()[:12]
