"""The full-text index and its audit. Like all derived tables, it is untrusted."""

import secrets
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import AbstractContextManager, closing

import apsw

from ledger.format.record import Json
from ledger.index.tokenizer import TOKENIZER, indexed_text

SCHEMA = (
    # Contentless, with deletion by rowid alone, since an altered record no longer has the indexed words.
    f"""CREATE VIRTUAL TABLE words USING fts5(
        body, asks, content='', contentless_delete=1, tokenize="{TOKENIZER}")""",
    # Each commit adds a segment. Merging eight at a time, not four, makes a write cheaper and a search no slower.
    "INSERT INTO words(words, rank) VALUES ('automerge', 8)",
    "CREATE VIRTUAL TABLE word_places USING fts5vocab(words, instance)",
    # `added` only rises, so a process can tell which vectors it has not loaded yet.
    "CREATE TABLE vectors(added INTEGER PRIMARY KEY, pos INTEGER NOT NULL, vector BLOB NOT NULL, seal BLOB)",
    "CREATE UNIQUE INDEX vectors_by_pos ON vectors(pos)",
)

OpenSnapshot = Callable[[], AbstractContextManager[apsw.Connection]]

# The only token in the column `asks`: a private-use character, which no query can contain.
_ASKS = "\ue000"
_OCCURRENCES_PER_SNAPSHOT = 500_000
_LOOKUPS_PER_SNAPSHOT = 1000

_Word = tuple[str, int, int | None]
"""A word, its number of occurrences, and the keyed sum over them."""


def add(db: apsw.Connection, rows: Sequence[tuple[int, Json]]) -> None:
    """Index memories by their text and tags. Ascending positions are by far the fastest order."""
    db.executemany("INSERT INTO words(rowid, body, asks) VALUES (?, ?, ?)", [_to_row(*row) for row in rows])


def _to_row(pos: int, memory: Json) -> tuple[int, str, str | None]:
    asks = _ASKS if memory["content"].rstrip().endswith(("?", "？", "؟")) else None
    return pos, indexed_text(" ".join((memory["content"], *memory["tags"]))), asks


def count_rows(db: apsw.Connection) -> int:
    """Return the number of indexed memories from FTS5's own counter, since count(*) would scan."""
    return _read_varint(db.execute("SELECT CAST(block AS BLOB) FROM words_data WHERE id = 1").get or b"")


def read_shape(sizes: bytes) -> tuple[int, bool]:
    """Return a memory's length in words and whether it ends in a question, from its `words_docsize` row."""
    return _read_varint(sizes), sizes[-1:] == b"\x01"


def _read_varint(data: bytes) -> int:
    if data and data[0] < 0x80:
        return data[0]
    number = 0
    for byte in data[:8]:
        number = number << 7 | byte & 0x7F
        if byte < 0x80:
            break
    return number


def remove(db: apsw.Connection, pos: int) -> None:
    """Remove a memory from search. Its words stay in the file until `purge`."""
    db.execute("DELETE FROM words WHERE rowid = ?", (pos,))
    db.execute("DELETE FROM vectors WHERE pos = ?", (pos,))


def purge(db: apsw.Connection) -> None:
    """Rewrite the index without the words of removed memories."""
    db.execute("INSERT INTO words(words) VALUES ('optimize')")


class IndexAudit:
    """Check that the full-text index matches the records, in bounded memory.

    Each chunk of records is indexed in a scratch database. Both sides are reduced to a sum over every
    (word, memory, offset) and every memory's length. The sum is keyed at random for each audit, so that
    an attacker who edits the file cannot forge a match.
    """

    def __init__(self) -> None:
        self._salt = secrets.token_hex(16)
        a, b, c = (secrets.randbits(30) | 1 << 30 for _ in range(3))
        # The moduli are secret, and small enough that SQLite's sum() cannot overflow.
        self._mix = f"(doc % {a} + offset + 1) * (doc % {b} + 1) % {c}"
        self._expected = 0

    def expect(self, rows: Sequence[tuple[int, Json]]) -> None:
        with closing(apsw.Connection(":memory:")) as scratch:
            with scratch:
                scratch.execute(";".join(SCHEMA))
                add(scratch, rows)
            self._expected += self._sum_words(self._read_words(scratch, "1", ""))
            self._expected += self._sum_lengths(scratch.execute("SELECT id, sz FROM words_docsize"))

    def differs(
        self, snapshot: OpenSnapshot, ranges: Iterable[tuple[int, int]], skip: Collection[int]
    ) -> bool:
        """Compare the index with the expected rows, within `ranges` and except for the positions in `skip`."""
        spans = merge_ranges(ranges)
        within = " OR ".join(f"doc BETWEEN {first:d} AND {end - 1:d}" for first, end in spans) or "0"
        if skip:
            within = f"({within}) AND doc NOT IN ({','.join(f'{pos:d}' for pos in skip)})"
        found = 0
        start: str | None = ""
        try:
            while start is not None:
                with snapshot() as db:
                    words, start = _take_chunk(self._read_words(db, within, start))
                    if not _lookups_match(db, words):
                        return True
                found += self._sum_words(words)
            with snapshot() as db:
                lengths = db.execute(f"SELECT id AS doc, sz FROM words_docsize WHERE {within}")
                found += self._sum_lengths(lengths)
                if count_rows(db) < db.execute("SELECT count(*) FROM words_docsize").get:
                    return True
            with snapshot() as db:
                # FTS5's check uses the segment list that this connection cached. Only a search refreshes it.
                db.execute("SELECT rowid FROM words('a') LIMIT 1").fetchall()
                if db.execute("PRAGMA integrity_check(words)").get != "ok":
                    return True
        except (apsw.CorruptError, apsw.SQLError, UnicodeDecodeError):
            return True
        return found != self._expected

    def _read_words(self, db: apsw.Connection, within: str, start: str) -> apsw.Cursor:
        """Return a `_Word` for each word from `start` on."""
        sql = f"SELECT term, count(*), sum({self._mix}) FILTER (WHERE {within}) FROM word_places"
        return db.execute(f"{sql} WHERE term >= ? GROUP BY term", (start,))

    def _sum_words(self, words: Iterable[_Word]) -> int:
        return sum(hash((self._salt, word)) * (mixed or 0) for word, _, mixed in words)

    def _sum_lengths(self, rows: Iterable[object]) -> int:
        return sum(hash((self._salt, row)) for row in rows)


def _take_chunk(cursor: apsw.Cursor) -> tuple[list[_Word], str | None]:
    """Return as many words as one short snapshot should read, and the word to continue from."""
    words: list[_Word] = []
    occurrences = 0
    for word in cursor:
        if occurrences >= _OCCURRENCES_PER_SNAPSHOT:
            cursor.close()
            return words, word[0]
        words.append(word)
        occurrences += word[1] + 10  # a word costs about as much as ten occurrences
    return words, None


def _lookups_match(db: apsw.Connection, words: Sequence[_Word]) -> bool:
    """Check a sample through `words_idx`: a scan bypasses it, and FTS5's check misses rows cut off its end."""
    sample = secrets.SystemRandom().sample(words, min(len(words), _LOOKUPS_PER_SNAPSHOT))
    sql = "SELECT count(*) FROM word_places WHERE term = ?"
    return all(db.execute(sql, (word,)).get == occurrences for word, occurrences, _ in sample)


def merge_ranges(ranges: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    """Merge the ranges that touch or overlap."""
    spans: list[tuple[int, int]] = []
    for first, end in sorted(ranges):
        if spans and first <= spans[-1][1]:
            spans[-1] = (spans[-1][0], max(end, spans[-1][1]))
        else:
            spans.append((first, end))
    return spans
