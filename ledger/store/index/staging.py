"""Apply an import in short transactions, and keep it out of every reply until it is whole.

Copies for the store's own log are first written to a journal in the key directory. A small import is then one
transaction. A large one saves the setting `importing`, which makes the index hide its records, and goes on in
slices. If it is interrupted, the journal's rest is appended later, and the staged rows of other logs are discarded.

Slices let other writers have their turns. The own log's records are hidden by their `source.at`, and sync does not
send that log meanwhile. Another log's are stored past its checkpoint, which one last transaction then moves.
"""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import IO

from ledger.errors import InputError, StorageError
from ledger.proof.events import Ref
from ledger.proof.record import MAX_RECORD_BYTES, Json, canonical
from ledger.proof.times import format_time, now_ms
from ledger.store.index.index import Index
from ledger.store.index.snapshot import Snapshot, Writer
from ledger.store.tree import IN_LIST, index_of
from ledger.system.files import remove, sync_descriptor, sync_folder
from ledger.system.progress import Progress, batched, no_progress

SLICE = 1000
"""The most records that one transaction adds."""
SLICE_BYTES = 8 << 20

_ADDED_BYTES = 500  # what the writer adds to a draft: its position, nonce and hashes
_ENDS = ("target", "from", "to")

Settle = Callable[[Writer], None]
"""Runs in the last transaction of an import, before its records are visible."""


class Journal:
    """Drafts for `Writer.append`. An event may name a memory of the same import by its id, in place of a reference."""

    def __init__(self, index: Index, settle: Settle, file: IO[bytes]) -> None:
        self.at = format_time(now_ms())
        """Every record of the import has this as `source.at`."""
        self.count = 0
        self._index, self._settle, self._file = index, settle, file

    def add(self, draft: Json) -> None:
        line = canonical(draft | {"source": {"kind": "import", **draft.get("source", {}), "at": self.at}})
        if len(line) > MAX_RECORD_BYTES - _ADDED_BYTES:
            message = "This would make a record of more than 8 MiB. Split it into smaller memories."
            raise InputError(message, code="limit_exceeded")
        self._file.write((b"m" if draft["op"] == "remember" else b"e") + line + b"\n")
        self.count += 1

    @property
    def is_large(self) -> bool:
        return self.count > SLICE or self._file.tell() > SLICE_BYTES

    def hide_logs(self, sizes: Mapping[str, int]) -> None:
        """Hide these logs' records from these sizes on, and allow their rows to be staged."""
        self._index.log.keys.change(lambda state: state.with_settings(importing={"logs": sizes}))

    def commit(self, writer: Writer) -> None:
        """Append the drafts if they are few. Otherwise bind the store to appending them, when `importing` ends."""
        if self.count:
            writer.require("writes")
        self._file.flush()
        setting = writer.state.settings.get("importing")
        if self.count and (setting or self.is_large):
            sync_descriptor(self._file.fileno())
            sync_folder(self._index.log.keys.folder)
            writer.change_state(writer.state.with_settings(importing={**(setting or {}), "at": self.at}))
        elif not setting:
            for kind in (b"m", b"e"):
                _append(writer, _decode(_read_lines(self._index, kind)))
            self._settle(writer)


@contextmanager
def importing(index: Index, settle: Settle, progress: Progress) -> Iterator[Journal]:
    """Wait for any other import, and yield an empty journal. What the block commits is visible when it ends."""
    index.log.create()
    with index.log.translate_errors(), index.log.keys.import_lock:
        finish_import(index, settle, progress)
        try:
            with open(
                _journal_path(index), "wb", opener=lambda path, flags: os.open(path, flags, 0o600)
            ) as file:
                yield Journal(index, settle, file)
        finally:
            finish_import(index, settle, progress)


def has_unfinished_import(index: Index) -> bool:
    return "importing" in index.log.keys.state().settings or _journal_path(index).exists()


def finish_import(index: Index, settle: Settle, progress: Progress) -> None:
    """Complete and reveal the import that is under way, if any. The caller holds the import lock."""
    if setting := index.log.keys.state().settings.get("importing"):
        if "logs" in setting:
            with index.log.write(repairing=True) as writer:
                writer.discard_staged()
        index.catch_up(progress, thorough=True)
        if "at" in setting and _journal_path(index).exists():
            try:
                _append_journal(index, progress)
            except StorageError as error:
                resumes = " The import is hidden for now, and the next command finishes it."
                raise StorageError(error.message + resumes, code=error.code) from error
        remove(_journal_path(index))
        with index.write(repairing=True) as writer:
            settle(writer)
        index.log.keys.change(lambda state: state.without("importing"))
        index.catch_up(progress)
    remove(_journal_path(index))


def _append_journal(index: Index, progress: Progress) -> None:
    """Append the drafts that the log lacks: the memories, and then the events, which need their positions."""
    total, done = sum(1 for _ in _read_lines(index, b"")), 0
    is_resuming = True
    for number, lines in enumerate(batched(_read_lines(index, b"m"), len, SLICE), 1):
        drafts = _decode(lines)
        with index.append() as writer:
            present = _find_own(writer, [draft["id"] for draft in drafts]) if is_resuming else {}
            is_resuming = bool(present)
            _append(writer, [draft for draft in drafts if draft["id"] not in present])
        progress("Importing", done := done + len(lines), total)
        if number % 8 == 0:
            index.catch_up(no_progress)
    with index.read() as snapshot:
        appended = _count_hidden_events(snapshot, snapshot.own.span) if snapshot.own else 0
    for lines in batched(islice(_read_lines(index, b"e"), appended, None), limit=SLICE // 2):
        with index.write() as writer:
            _append(writer, _decode(lines))
        progress("Importing", done := done + len(lines), total)


def _append(writer: Writer, drafts: Sequence[Json]) -> None:
    if drafts and drafts[0]["op"] != "remember":
        found = _find_own(
            writer, [draft[end] for draft in drafts for end in _ENDS if type(draft.get(end)) is str]
        )
        drafts = [
            draft | {end: found.get(draft[end]) for end in _ENDS if type(draft.get(end)) is str}
            for draft in drafts
        ]
    if drafts:
        writer.append_all(drafts)


def _find_own(snapshot: Snapshot, ids: Iterable[str]) -> dict[str, Json]:
    own = snapshot.own
    assert own
    found = find_ids(snapshot, ids, own.span)
    return {id: Ref(own.origin, index_of(pos), leaf).members() for id, (pos, leaf) in found.items()}


def _journal_path(index: Index) -> Path:
    return index.log.keys.folder / "import.journal"


def _read_lines(index: Index, kind: bytes) -> Iterator[bytes]:
    with open(_journal_path(index), "rb") as file:
        yield from (line for line in file if line.startswith(kind))


def _decode(lines: Iterable[bytes]) -> list[Json]:
    drafts: list[Json] = json.loads(b"[%s]" % b",".join(line[1:] for line in lines))
    return drafts


def find_ids(
    snapshot: Snapshot, ids: Iterable[str], within: range = range(1 << 62)
) -> dict[str, tuple[int, bytes]]:
    """Return the position and leaf hash for each of these ids that is in use, even by an unfinished import."""
    sql = f"SELECT id, pos, leaf FROM all_memories WHERE id {IN_LIST} AND +pos BETWEEN ? AND ?"
    rows = snapshot.index.execute(sql, (json.dumps(list(ids)), within.start, within.stop - 1))
    return {id: (pos, leaf) for id, pos, leaf in rows}


def _count_hidden_events(snapshot: Snapshot, span: range) -> int:
    sql = "SELECT count(*) FROM all_events WHERE pos >= ? AND pos < ? AND batch = (SELECT hidden FROM meta)"
    return int(snapshot.index.execute(sql, (span.start, span.stop)).get)
