"""Detects a file's kind from its content, and passes the file to that kind's reader."""

import os
import re
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, Literal

from ledger.errors import InputError, StorageError, run
from ledger.proof.errors import FormatError
from ledger.system.note_files import MARKDOWN, NOTES, path_key
from ledger.system.progress import Progress, no_progress
from ledger.transfer.readers.drafts import Item
from ledger.transfer.readers.json_files import Shape, detect_shape, read_json, read_rows
from ledger.transfer.readers.memory_db import MAGIC, read_memory_db
from ledger.transfer.readers.notes import read_note
from ledger.transfer.readers.rows import quote_value
from ledger.transfer.readers.table import find_header, read_table
from ledger.transfer.readers.text import MAX_ITEM_CHARS, Text, refuse_bomb, too_long
from ledger.transfer.transcripts.files import detect_format, holds_history

Kind = Literal["bundle", "0.1", "memory.db", "json", "csv", "markdown", "folder", "transcripts"]

_KINDS: dict[Shape, Kind] = {Shape.BUNDLE: "bundle", Shape.CHAIN: "0.1", Shape.ENVELOPE: "0.1"}
# Notes may start with a [link] or a {{template}}, so a bracket alone is not enough.
_JSON = re.compile(r"""\{(?![{%])|\[\s*(?:[{"']|\[\s*["{\d]|null\b|\d+\s*,|\]?\s*\Z)""")
_JSON_LINE = re.compile(r'\s*(?:\[\s*)?\{\s*"|[\[{]\s*$')
_NOT_MEMORIES = re.compile(r"""["']?(?:memseal/[0-9a-f]{32}[+\n]|c2sp\.org/|PRIVATE\+KEY\+|-----BEGIN )""")


def detect_kind(path: Path) -> Kind:
    if os.path.isdir(path):
        return "transcripts" if holds_history(path) else "folder"
    if detect_format(path):
        return "transcripts"
    with open_file(path) as file:
        head = file.read(len(MAGIC))
        if head == MAGIC:
            return "memory.db"
        if head[8:12] == b"DUCK":
            raise FormatError(
                "It is a DuckDB database. Save the reply of memory-mcp-server's `query` for "
                "`SELECT * FROM memories`, and import that."
            )
        if head.startswith(b"PK\x03\x04"):
            raise FormatError(
                "It is a workbook, or a ZIP archive that is cut short or has no `conversations.json`. "
                "Save the sheet as CSV, or unpack the archive."
            )
        start = read_start(file).lstrip().lstrip("\ufeff")
        if not _JSON.match(start):
            return _detect_text(start, Path(path.name.lower().removesuffix(".gz")).suffix)
        return _KINDS.get(detect_shape(file), "json")


def read_file(
    path: Path, kind: Kind, progress: Progress = no_progress, folder: Path | None = None
) -> Generator[Item, None, None]:
    """Yield the items in a file that is no signed bundle and no transcript. An error may come after some of them."""
    source = {"kind": kind, "file": path_key(path)}
    with open_file(path) as file:
        if kind == "memory.db":
            yield from read_memory_db(path, progress)
        elif kind == "markdown":
            beside = {each.stem.casefold() for each in path.parent.glob("*") if each.suffix.lower() in NOTES}
            yield from read_note(Text(file, progress), path, source, beside, folder)
        elif kind == "csv":
            start = read_start(file)
            yield from read_rows(read_table(Text(file, progress), start), source)
        else:
            yield from read_json(file, detect_shape(file), source, progress)


@contextmanager
def open_file(path: Path) -> Iterator[BinaryIO]:
    try:
        if not path.is_file():
            what = "not a plain file" if path.exists() else "not there"
            raise InputError(f"It is {what}. Pass the path of a saved file or a folder.")
        with path.open("rb") as file:
            yield file
    except OSError as error:
        advice = "Check that the file is readable and that the disk has room."
        raise StorageError(f"Nothing was imported from {path}: {error.strerror or error}. {advice}") from None


def read_start(file: BinaryIO) -> str:
    """Return the start of the text, up to well past its first character that is not space."""
    refuse_bomb(file)
    text, blank = Text(file), ""
    while chunk := text.read():
        if chunk.lstrip().lstrip("\ufeff"):
            return blank + chunk + text.read(4096)
        if len(blank := blank + chunk) > MAX_ITEM_CHARS:
            raise too_long(1)
    return ""


def refuse_key(start: str) -> None:
    if _NOT_MEMORIES.match(start.lstrip()):
        raise FormatError(
            "It is a key, a checkpoint or a proof, not memories. Verify a proof with memseal-verify. "
            "To trust a key, " + run("trust", "add", "KEY") + "."
        )


def _detect_text(start: str, suffix: str) -> Kind:
    """Tell a table from notes. Reject files that would be mangled as notes, since any text is valid Markdown."""
    refuse_key(start)
    if suffix in MARKDOWN or not start:
        return "markdown"
    if suffix in (".csv", ".tsv") or ((header := find_header(start, ",;\t")) and header.is_certain()):
        return "csv"
    first, *later = [line[:1000] for line in start.split("\n", 20)[:20] if line.strip()] or [""]
    if (later and _JSON_LINE.match(later[0])) or suffix in (".json", ".jsonl", ".ndjson"):
        raise FormatError(f"It starts with {quote_value(first)}, which is not JSON. Keep only the JSON.")
    return "markdown"
