"""Detects a file's kind from its content, and passes the file to that kind's reader."""

import re
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, Literal

from ledger.errors import InputError, StorageError, run
from ledger.format.errors import FormatError
from ledger.format.text import quoted
from ledger.importers.readers.drafts import Item
from ledger.importers.readers.json_files import Shape, detect_shape, read_json
from ledger.importers.readers.markdown import read_markdown
from ledger.importers.readers.memory_db import MAGIC, read_memory_db
from ledger.importers.readers.text import MAX_ITEM_CHARS, Text, refuse_bomb, too_long
from ledger.system.progress import Progress, no_progress

Kind = Literal["bundle", "0.1", "memory.db", "json", "markdown"]

# Notes may start with a [link] or a {{template}}, so a bracket alone is not enough.
_JSON = re.compile(r"""\{(?![{%])|\[\s*(?:[{"']|\[\s*["{\d]|null\b|\d+\s*,|\]?\s*\Z)""")
_JSON_LINE = re.compile(r'\s*(?:\[\s*)?\{\s*"|[\[{]\s*$')
_NOT_MEMORIES = re.compile(r"""["']?(?:memseal/[0-9a-f]{32}[+\n]|c2sp\.org/|PRIVATE\+KEY\+|-----BEGIN )""")
_TABLE_HEADER = re.compile(r"""(?i)(?:[\w" ]*[,;\t])+"?content"?(?:[,;\t][\w" ]*)*$|"?content"?[,;\t]""")


def detect_kind(path: Path) -> Kind:
    with _open(path) as file:
        head = file.read(len(MAGIC))
        if head == MAGIC:
            return "memory.db"
        if head[8:12] == b"DUCK":
            raise FormatError(
                "It is a DuckDB database. Save the reply of memory-mcp-server's `query` for "
                "`SELECT * FROM memories`, and import that."
            )
        refuse_bomb(file)
        start = _read_start(Text(file))
        if not _JSON.match(start):
            _check_markdown(start, path.suffix.lower())
            return "markdown"
        shape = detect_shape(file)
        return "bundle" if shape is Shape.BUNDLE else "0.1" if shape is Shape.CHAIN else "json"


def read_file(path: Path, kind: Kind, progress: Progress = no_progress) -> Generator[Item, None, None]:
    """Yield the items in a file of any kind but "bundle". An error may come after some of them."""
    with _open(path) as file:
        if kind == "memory.db":
            yield from read_memory_db(path, progress)
        elif kind == "markdown":
            yield from read_markdown(Text(file, progress).lines())
        else:
            yield from read_json(file, Shape.CHAIN if kind == "0.1" else detect_shape(file), progress)


@contextmanager
def _open(path: Path) -> Iterator[BinaryIO]:
    try:
        if not path.is_file():
            what = "a folder" if path.is_dir() else "not a plain file" if path.exists() else "not there"
            raise InputError(f"It is {what}. Pass the path of a saved file.")
        with path.open("rb") as file:
            yield file
    except OSError as error:
        advice = "Check that the file is readable and that the disk has room."
        raise StorageError(f"Nothing was imported from {path}: {error.strerror or error}. {advice}") from None


def _read_start(text: Text) -> str:
    """Return the start of the text, from its first character that is not space."""
    blank = 0
    while chunk := text.read():
        if start := chunk.lstrip().lstrip("\ufeff"):
            return start + text.read(4096)
        if (blank := blank + len(chunk)) > MAX_ITEM_CHARS:
            raise too_long(1)
    return ""


def _check_markdown(start: str, suffix: str) -> None:
    """Reject files that would be mangled as notes, since any text is valid Markdown."""
    first, *later = [line[:1000] for line in start.split("\n", 20)[:20] if line.strip()] or [""]
    if _NOT_MEMORIES.match(start):
        raise FormatError(
            "It is a key, a checkpoint or a proof, not memories. Verify a proof with memseal-verify. "
            "To trust a key, " + run("trust", "add", "KEY") + "."
        )
    if _TABLE_HEADER.match(first) or suffix in (".csv", ".tsv"):
        raise FormatError("It is a table. Convert it to JSON, with each memory's text under `content`.")
    titled_json = later and _JSON_LINE.match(later[0]) and suffix not in (".md", ".markdown")
    if titled_json or (first and suffix in (".json", ".jsonl", ".ndjson")):
        raise FormatError(f"It starts with {quoted(first)}, which is not JSON. Keep only the JSON.")
