"""What the index holds beyond the log's own facts: each memory's words, labels, flags and vector, and the receipts."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path

import apsw

from ledger.memory import change_index, moves, receipt_index, whereabouts
from ledger.memory.screening import find_secrets, join_texts, redact_memory
from ledger.proof.keyed import read_key
from ledger.proof.members import (
    EXPIRES,
    is_past_turn,
    is_private,
    read_first_leaf,
    read_folder,
    read_note_place,
    read_session,
)
from ledger.proof.receipts import read_receipt
from ledger.proof.record import Json
from ledger.proof.times import time_ms
from ledger.search import fulltext, path_terms, vectors
from ledger.search.style import PAST_TURN, PRIVATE, RULE, SECRET, read_style
from ledger.store.index import projects
from ledger.store.index.schema import import_key, label_key
from ledger.store.keydir import list_drafts
from ledger.store.snapshot import VerifiedRecord
from ledger.store.tree import IN_LIST, in_list
from ledger.system.files import remove


class MemoryIndexer:
    """See `Indexer` for what each method must do."""

    def __init__(self, *, with_history: bool = True) -> None:
        """An index of the past needs no changes, moves or receipts, since the live one has them all."""
        self._with_history = with_history

    def add_memories(self, db: apsw.Connection, memories: Sequence[VerifiedRecord], batch: int) -> list[Json]:
        rows, tags, postings = [], [], fulltext.NewPostings()
        places: defaultdict[projects.Place, list[int]] = defaultdict(list)
        for memory in memories:
            flags, place = read_flags(memory.data), projects.place_of(memory.data)
            length = _add_terms(postings, memory, flags, batch)
            rows.append(_describe(memory, place, flags, length))
            for tag in memory.data["tags"]:
                tags.append((label_key(tag.casefold()), memory.pos))
            if place:
                places[place].append(memory.pos)
        db.executemany("INSERT OR IGNORE INTO tags VALUES (?, ?)", tags)
        postings.write(db)
        projects.add_places(db, places, batch)
        if self._with_history:
            change_index.add(db, memories)
        return rows

    def add_event(self, db: apsw.Connection, event: VerifiedRecord) -> None:
        if not self._with_history:
            return
        if receipt := read_receipt(event.data):
            receipt_index.add(db, event.pos, receipt)
        change_index.add(db, [event])

    def remove(self, db: apsw.Connection, positions: Collection[int]) -> None:
        these = in_list(positions)
        memories = list(
            db.execute(f"SELECT pos, batch, project, checkout FROM all_memories WHERE pos {IN_LIST}", these)
        )
        fulltext.remove(db, [pos for pos, *_ in memories])
        projects.remove_from_places(db, memories)
        change_index.remove(db, positions)
        tables = ["tags", "vectors", "moves"]
        if db.execute(f"DELETE FROM receipts WHERE pos {IN_LIST} RETURNING 1", these).get:
            tables.append("showings")
        for table in tables:
            db.execute(f"DELETE FROM {table} WHERE pos {IN_LIST}", these)

    def add_erased(self, db: apsw.Connection, positions: Collection[int]) -> None:
        if self._with_history:
            change_index.add_erased(db, positions)

    def follow_replacements(self, db: apsw.Connection, texts: Collection[int]) -> None:
        if self._with_history:
            moves.update(db, texts)

    def carry_over(self, old: apsw.Connection, new: apsw.Connection) -> None:
        vectors.copy(old, new)

    def scrub(self, keys_folder: Path, db: apsw.Connection) -> None:
        whereabouts.drop_unused(keys_folder, db)
        remove_waiting_prompts(keys_folder)
        for draft in list_drafts(keys_folder):  # typed in the viewer, and not saved
            remove(draft)


def remove_waiting_prompts(keys_folder: Path) -> None:
    """Delete the prompts that hooks keep until their turns are captured."""
    for prompt in keys_folder.glob("sessions/*/prompt"):
        remove(prompt)


def _add_terms(postings: fulltext.NewPostings, memory: VerifiedRecord, flags: int, batch: int) -> int:
    """Add a memory's terms, and return its length. A suspected secret gives none, or searches could spell it out."""
    data = memory.data
    if flags & SECRET:
        data = redact_memory(data)[0] | {"when": data.get("when")}
    terms = [f"{fulltext.DAY}{time_ms(data['createdAt']) // fulltext.DAY_MS}"]
    terms += path_terms.list_terms(data)
    if read_key(memory.data):
        terms.append(fulltext.KEYED)
    if flags & PAST_TURN:
        terms.append(fulltext.PAST_TURN)
    if batch:
        terms.append(f"{fulltext.BATCH}{batch}")
    return postings.add(memory.pos, data, terms)


def _describe(memory: VerifiedRecord, place: projects.Place | None, flags: int, length: int) -> Json:
    data, expires = memory.data, EXPIRES.read(memory.data)
    return {
        "first_leaf": read_first_leaf(data),
        "category": label_key(data.get("category", "").casefold()),
        "project": place and place.key,
        "checkout": place and place.checkout,
        "label": label_key(data.get("project")),
        "folder": label_key(read_folder(data)),
        "session": label_key(read_session(data)),
        "imported": import_key(memory),
        "note": label_key(note.path) if (note := read_note_place(data)) else None,
        "expires": expires and time_ms(expires),
        "style": 0 if read_key(data) or flags & PAST_TURN else read_style(data),
        "marks": flags,
        "length": length,
    }


def read_flags(memory: Json) -> int:
    flags = 0
    if find_secrets(join_texts(memory)):
        flags |= SECRET
    if is_past_turn(memory):
        flags |= PAST_TURN
    if is_private(memory):
        flags |= PRIVATE
    if memory["type"] == "antipattern" and memory.get("via") == "person":
        flags |= RULE
    return flags
