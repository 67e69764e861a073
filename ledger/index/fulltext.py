"""The tables that search reads. Like every projection they follow from the records, and are not believed."""

import secrets
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import AbstractContextManager

import apsw

from ledger.format.record import Json
from ledger.index.tokenizer import TOKENIZER, indexed_text

SCHEMA = (
    # Without its text, and able to drop a row by number alone: an altered record no longer has its words.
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

# The one word of the column `asks`. It is a private-use character, which no query can hold.
_ASKS = "\ue000"
_PLACES_PER_SNAPSHOT = 500_000
_LOOKUPS_PER_SNAPSHOT = 1000

_Word = tuple[str, int, int | None]
"""A word, the number of its places, and the keyed sum over them."""


def add(db: apsw.Connection, rows: Sequence[tuple[int, Json]]) -> None:
    """Indexes memories by their text and tags. Rising positions are much the fastest order."""
    db.executemany(
        "INSERT INTO words(rowid, body, asks) VALUES (?, ?, ?)",
        [
            (
                pos,
                indexed_text(" ".join((record["content"], *record["tags"]))),
                _ASKS if record["content"].rstrip().endswith(("?", "？", "؟")) else None,
            )
            for pos, record in rows
        ],
    )


def count_rows(db: apsw.Connection) -> int:
    """How many memories are indexed. FTS5 keeps the number, where count(*) would scan."""
    return _varint(db.execute("SELECT CAST(block AS BLOB) FROM words_data WHERE id = 1").get or b"")


def read_shape(sizes: bytes) -> tuple[int, bool]:
    """A memory's length in words and whether it ends in a question, from its row of `words_docsize`."""
    return _varint(sizes), sizes[-1:] == b"\x01"


def _varint(data: bytes) -> int:
    if data and data[0] < 0x80:
        return data[0]
    number = 0
    for byte in data[:8]:
        number = number << 7 | byte & 0x7F
        if byte < 0x80:
            break
    return number


def remove(db: apsw.Connection, pos: int) -> None:
    """Takes a memory out of search. Its words stay in the file until `purge`."""
    db.execute("DELETE FROM words WHERE rowid = ?", (pos,))
    db.execute("DELETE FROM vectors WHERE pos = ?", (pos,))


def purge(db: apsw.Connection) -> None:
    """Writes the index anew, without the words of removed memories."""
    db.execute("INSERT INTO words(words) VALUES ('optimize')")


class IndexAudit:
    """Tells whether the word index is what the records give, in bounded memory.

    Each chunk of records is indexed in a scratch database. Both sides are reduced to a sum over every
    (word, memory, place) and every memory's length. The sum is keyed at random for each audit, so whoever
    edits the file cannot aim for it.
    """

    def __init__(self) -> None:
        self._salt = secrets.token_hex(16)
        a, b, c = (secrets.randbits(30) | 1 << 30 for _ in range(3))
        # Remainders by unknown numbers, and small enough that SQLite's sum() cannot overflow.
        self._mix = f"(doc % {a} + offset + 1) * (doc % {b} + 1) % {c}"
        self._expected = 0

    def expect(self, rows: Sequence[tuple[int, Json]]) -> None:
        scratch = apsw.Connection(":memory:")
        try:
            with scratch:
                scratch.execute(";".join(SCHEMA))
                add(scratch, rows)
            self._expected += self._sum_words(self._words(scratch, "1", ""))
            self._expected += self._sum_lengths(scratch.execute("SELECT id, sz FROM words_docsize"))
        finally:
            scratch.close()

    def differs(
        self, snapshot: OpenSnapshot, ranges: Iterable[tuple[int, int]], skip: Collection[int]
    ) -> bool:
        """Compares the index with what was expected, within `ranges` and but for the positions in `skip`."""
        spans = merge_ranges(ranges)
        within = " OR ".join(f"doc BETWEEN {first:d} AND {end - 1:d}" for first, end in spans) or "0"
        if skip:
            within = f"({within}) AND doc NOT IN ({','.join(f'{pos:d}' for pos in skip)})"
        found = 0
        start: str | None = ""
        try:
            while start is not None:
                with snapshot() as db:
                    words, start = _first_stretch(self._words(db, within, start))
                    if not _can_be_looked_up(db, words):
                        return True
                found += self._sum_words(words)
            with snapshot() as db:
                lengths = db.execute(f"SELECT id AS doc, sz FROM words_docsize WHERE {within}")
                found += self._sum_lengths(lengths)
                if count_rows(db) < db.execute("SELECT count(*) FROM words_docsize").get:
                    return True
            with snapshot() as db:
                # FTS5's check goes by the segments that this connection saw last. Only a search looks again.
                db.execute("SELECT rowid FROM words('a') LIMIT 1").fetchall()
                if db.execute("PRAGMA integrity_check(words)").get != "ok":
                    return True
        except (apsw.CorruptError, apsw.SQLError, UnicodeDecodeError):
            return True
        return found != self._expected

    def _words(self, db: apsw.Connection, within: str, start: str) -> apsw.Cursor:
        """A `_Word` for each word from `start` on."""
        return db.execute(
            f"SELECT term, count(*), sum({self._mix}) FILTER (WHERE {within}) FROM word_places"
            " WHERE term >= ? GROUP BY term",
            (start,),
        )

    def _sum_words(self, words: Iterable[_Word]) -> int:
        return sum(hash((self._salt, word)) * (mixed or 0) for word, _, mixed in words)

    def _sum_lengths(self, rows: Iterable[object]) -> int:
        return sum(hash((self._salt, row)) for row in rows)


def _first_stretch(cursor: apsw.Cursor) -> tuple[list[_Word], str | None]:
    """As many words as one short snapshot should read, and the word to go on from."""
    words: list[_Word] = []
    places = 0
    for word in cursor:
        if places >= _PLACES_PER_SNAPSHOT:
            cursor.close()
            return words, word[0]
        words.append(word)
        places += word[1] + 10  # a word costs about what ten of its places do
    return words, None


def _can_be_looked_up(db: apsw.Connection, words: Sequence[_Word]) -> bool:
    """A search finds its way by `words_idx`. A scan does not, and FTS5's check misses rows cut off its end."""
    return all(
        db.execute("SELECT count(*) FROM word_places WHERE term = ?", (word,)).get == places
        for word, places, _ in secrets.SystemRandom().sample(words, min(len(words), _LOOKUPS_PER_SNAPSHOT))
    )


def merge_ranges(ranges: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    """The same ranges, with those that touch or overlap made one."""
    spans: list[tuple[int, int]] = []
    for first, end in sorted(ranges):
        if spans and first <= spans[-1][1]:
            spans[-1] = (spans[-1][0], max(end, spans[-1][1]))
        else:
            spans.append((first, end))
    return spans
