"""Receipts on their way to the log: files in the key directory, which outlive the process that wrote them.

A line holds one reply's receipts, as a JSON list. Each process appends to a `.open` file of its own, with no lock
and no fsync. Whoever holds the store's lock may take such a file, by renaming it to `.json`, and deletes it once
the log has its receipts. A line can be read twice, after a kill or a race, so the log is asked for each first.
"""

import json
import os
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ledger.memory.receipt_index import has_receipt
from ledger.proof.receipts import read_receipt
from ledger.proof.record import Json
from ledger.store.index.snapshot import Writer
from ledger.system.files import BINARY

FOLDER = "receipts"
_OPEN, _TAKEN = ".open", ".json"
_MAX_FILES = 1000


class ReceiptQueue:
    """One process's end of the queue."""

    def __init__(self) -> None:
        self._name = os.urandom(8).hex()
        self._lock = threading.Lock()

    def put(self, key_folder: Path, events: Sequence[Json]) -> None:
        """Queue receipts, or raise OSError."""
        line = b"\n" + json.dumps(events).encode()  # the line before may be torn
        with self._lock:
            while True:
                try:
                    path = self._add_line(key_folder, line)
                except PermissionError:  # Windows opens no file while another process renames it
                    self._name = os.urandom(8).hex()
                    path = self._add_line(key_folder, line)
                if os.path.exists(path):  # or it was taken, and perhaps read before the line was there
                    return

    def _add_line(self, key_folder: Path, line: bytes) -> str:
        path = f"{key_folder}/{FOLDER}/{self._name}-{os.getpid()}{_OPEN}"  # the name survives a fork
        _append(path, line)
        return path


def _append(path: str, line: bytes) -> None:
    flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT | BINARY
    try:
        descriptor = os.open(path, flags, 0o600)
    except FileNotFoundError:
        Path(path).parent.mkdir(0o700, exist_ok=True)
        descriptor = os.open(path, flags, 0o600)
    try:
        while line:
            line = line[os.write(descriptor, line) :]
    finally:
        os.close(descriptor)


def list_files(key_folder: Path) -> list[Path]:
    """Return the queue's files, up to as many as one transaction should take."""
    try:
        names = [name for name in os.listdir(key_folder / FOLDER) if name.endswith((_OPEN, _TAKEN))]
    except FileNotFoundError:
        return []
    return [key_folder / FOLDER / name for name in names[:_MAX_FILES]]


def take(key_folder: Path, writer: Writer) -> tuple[list[Json], list[Path]]:
    """Return the queued receipts that the log lacks, oldest first, and the files to delete after the commit."""
    lines, taken = list[bytes](), []
    for file in list_files(key_folder):
        if file.suffix == _OPEN:
            with suppress(OSError):  # Windows renames no open file. It is read now, and taken next time.
                file = file.rename(file.with_name(os.urandom(8).hex() + _TAKEN))
        with suppress(OSError):  # an earlier taker deletes its files after it has released the lock
            lines += file.read_bytes().splitlines()
            if file.suffix == _TAKEN:
                taken.append(file)
    return _select_new(writer, _parse_lines(lines)), taken


def _parse_lines(lines: Sequence[bytes]) -> list[Json]:
    """Return the events of the lines that are whole. A torn line's reply was never sent, or said so."""
    events = []
    for line in lines:
        with suppress(ValueError, TypeError, RecursionError):
            events += [event for event in json.loads(line) if isinstance(event, dict)]
    return events


def _select_new(writer: Writer, events: Sequence[Json]) -> list[Json]:
    new = {}
    for event in events:
        receipt = read_receipt(event)
        if receipt and not has_receipt(writer, receipt):
            new[receipt] = event
    return sorted(new.values(), key=lambda event: event["shownAt"])
