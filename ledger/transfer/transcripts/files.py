"""Recognize transcripts and chat exports by their content, find them in a folder, and pass each to its reader."""

import io
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import IO, Literal, NamedTuple

from ledger.errors import MemsealError, StorageError, run
from ledger.proof.errors import FormatError
from ledger.proof.record import Json
from ledger.proof.text import printable
from ledger.system.progress import Progress
from ledger.transfer.readers.drafts import FileWarning, LeftOut, Skipped
from ledger.transfer.readers.json_files import read_members
from ledger.transfer.readers.memory_db import MAGIC
from ledger.transfer.transcripts import chats, claude_code, codex, gemini, opencode
from ledger.transfer.transcripts.lines import Line, decode, load_object, read_array, read_lines
from ledger.transfer.transcripts.turns import Found

Format = Literal["claude-code", "codex", "gemini", "gemini document", "opencode", "chats", "zipped chats"]

_HEAD = 1 << 16
_FIRST_LINES = 50
_MESSAGES = re.compile(
    r'"(?:chat_messages|(?P<gemini>messages))"\s*:\s*\['
    r'|"mapping"\s*:\s*\{\s*"[^"]*"\s*:\s*\{\s*"(?:id|message|parent|children)"'
)
_OF_A_MEMORY = re.compile(r'"(?:content|value|details|metadata)"\s*:')
_OF_A_SUBAGENT = re.compile(r'"isSidechain": ?true|"source": ?\{"subagent"|"kind": ?"subagent"')
_NOTES = (".md", ".mdc", ".txt", ".csv")
_EXPORTED = re.compile(r"(?:^|/)conversations(?:[-_]\d+)?\.json$")
_CANDIDATE = re.compile(r"\.(?:jsonl?|ndjson)(?:\.zst|\.gz)?$|^opencode.*\.db$", re.IGNORECASE)
_CLIENT_FOLDERS = (".claude", ".codex", ".gemini", ".local")
_PASSED_OVER = ("node_modules", "__MACOSX", "subagents", "tool-results", "plugins", "skills")


class Transcript(NamedTuple):
    path: Path
    format: Format


def detect_format(path: Path) -> Format | None:
    """Return None for any other kind of file, and for one that cannot be read."""
    with suppress(OSError, ValueError, RuntimeError, FormatError, zipfile.BadZipFile):
        if not path.is_file():
            return None
        with path.open("rb") as file:
            magic = file.read(len(MAGIC))
            file.seek(0)
            if magic == MAGIC:
                return "opencode" if opencode.is_database(path) else None
            if magic.startswith(b"PK\x03\x04"):
                with zipfile.ZipFile(file) as archive:
                    return "zipped chats" if _list_exported(archive) else None
            return _detect_text(file, path.name)
    return None


def _detect_text(file: IO[bytes], name: str) -> Format | None:
    with decode(file) as text:
        head = text.read(_HEAD).lstrip()
    if format := _detect_record(load_object(head.partition("\n")[0]) or {}):
        return format
    if head.startswith(("{", "[")):
        if format := _detect_document(head):
            return format
    elif not head or name.lower().endswith(_NOTES):
        return None
    file.seek(0)
    with decode(file) as text:  # the first lines may be torn, or be of kinds that say nothing
        lines = islice(_choose_reader(head)(text), _FIRST_LINES)
        records = (line[1] for line in lines if not isinstance(line, Skipped))
        return next(filter(None, map(_detect_record, records)), None)


def _choose_reader(head: str) -> Callable[[io.TextIOWrapper], Iterator[Line]]:
    return read_array if re.match(r"\s*\[\s*\{", head) else read_lines


def _detect_record(record: Json) -> Format | None:
    if claude_code.is_record(record):
        return "claude-code"
    if codex.is_record(record):
        return "codex"
    return "gemini" if gemini.is_record(record) else None


def _detect_document(head: str) -> Format | None:
    """Tell by the member that holds the messages. After a memory's own members, that is only a part of its value."""
    found = _MESSAGES.search(head)
    if found is None or _OF_A_MEMORY.search(head, 0, found.start()):
        return None
    if found["gemini"]:
        return "gemini document" if re.search(r'"projectHash"|"type"\s*:\s*"gemini"', head) else None
    return "chats"


def _list_exported(archive: zipfile.ZipFile) -> list[zipfile.ZipInfo]:
    return [each for each in archive.infolist() if _EXPORTED.search(each.filename)]


def find_transcripts(folder: Path) -> Iterator[Transcript]:
    """Yield those in a folder and below it. A subagent's are passed over: its result is in its parent's turn."""
    for parent, folders, names in os.walk(folder):
        kept = (name for name in folders if name[0] != "." or name in _CLIENT_FOLDERS)
        folders[:] = sorted(name for name in kept if name not in _PASSED_OVER)
        for name in sorted(filter(_CANDIDATE.search, names)):
            if format := detect_format(path := Path(parent, name)):
                yield Transcript(path, format)


def is_subagents(path: Path) -> bool:
    """Return whether a transcript's first line says that it is a subagent's."""
    with suppress(OSError, FormatError), path.open("rb") as file, decode(file) as text:
        return _OF_A_SUBAGENT.search(text.readline(_HEAD)) is not None
    return False


def holds_history(folder: Path) -> bool:
    """Return whether a folder is to be read for its transcripts. A vault or a repository is read for its notes."""
    if folder.absolute().name not in _CLIENT_FOLDERS:
        with suppress(OSError):
            names = os.listdir(folder)
            notes = sum(name.lower().endswith(".md") for name in names)
            if {".git", ".obsidian"}.intersection(names) or notes > len(
                list(filter(_CANDIDATE.search, names))
            ):
                return False
    return any(find_transcripts(folder))


def read_transcripts(path: Path, progress: Progress) -> Generator[Found, None, None]:
    if os.path.isdir(path):
        yield from _read_folder(path, progress)
    elif format := detect_format(path):
        try:
            yield from _read_file(Transcript(path, format), progress)
        except OSError as error:
            raise StorageError(
                f"Nothing was imported from {path}: {error.strerror}. Check the disk."
            ) from None


def _read_folder(folder: Path, progress: Progress) -> Iterator[Found]:
    """Yield what each transcript holds. One that cannot be read to its end is named."""
    # Oldest first, so that a turn which a fork repeats keeps its own session.
    found = sorted(((_stat(each.path), each) for each in find_transcripts(folder)), key=lambda pair: pair[0])
    done, total = 0, sum(size for (_, size), _ in found)
    for (_, size), transcript in found:
        name = printable(transcript.path.relative_to(folder).as_posix()).replace("\n", " ")

        def report(what: str, part: int, whole: int, done: int = done, size: int = size) -> None:
            progress(what, done + size * part // max(whole, 1), total)

        try:
            for item in _read_file(transcript, report):
                yield replace(item, where=f"{name}, {item.where}") if isinstance(item, Skipped) else item
        except (MemsealError, FormatError, OSError) as error:
            yield LeftOut(name, str(getattr(error, "strerror", None) or error))
        done += size
    if any(folder.glob("memory/*.md")) or any(folder.glob("*/memory/*.md")):
        yield FileWarning(
            "Claude Code's memory folders were left alone. To import them, " + run("setup", "--import") + "."
        )


def _stat(path: Path) -> tuple[float, int]:
    """Return a file's time and size. A client may delete an old one at any moment."""
    with suppress(OSError):
        stat = path.stat()
        return stat.st_mtime, stat.st_size
    return 0, 0


def _read_file(transcript: Transcript, progress: Progress) -> Iterator[Found]:
    path = transcript.path
    if transcript.format == "opencode":
        yield from opencode.read(path, progress)
        return
    with path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        found = _read_archive(file) if transcript.format == "zipped chats" else read_stream(transcript, file)
        for item in found:
            progress("Importing", file.tell(), size)
            yield item


def read_stream(transcript: Transcript, file: IO[bytes]) -> Iterator[Found]:
    """Read from where the file stands, which may be within a line."""
    start = file.tell()
    with decode(file) as text:
        split = read_lines if start else _choose_reader(text.read(100))
    file.seek(start)
    with decode(file) as text:
        match transcript.format:
            case "claude-code":
                yield from claude_code.read(split(text))
            case "codex":
                yield from codex.read(split(text))
            case "gemini":
                yield from gemini.read(split(text), transcript.path)
            case "gemini document":
                yield from gemini.read(_split_document(text), transcript.path)
            case _:
                yield from chats.read(text)


def _split_document(text: io.TextIOWrapper) -> Iterator[Line]:
    """Yield a chat of Gemini's as the lines that later versions write."""
    for number, (line, name, value) in enumerate(read_members(text, "messages")):
        if name != "messages":
            yield line, {"$set": {name: value}}
        elif type(value) is dict:
            yield line, {"id": str(number), **value}


def _read_archive(file: IO[bytes]) -> Iterator[Found]:
    try:
        with zipfile.ZipFile(file) as archive:
            for member in _list_exported(archive):
                with archive.open(member) as packed, decode(packed) as text:
                    yield from chats.read(text)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError, ValueError):
        raise FormatError(
            "The ZIP archive is damaged or encrypted. Download it again, or unpack it."
        ) from None
