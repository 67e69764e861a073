"""The inverted index: for each term, a Roaring bitmap of the positions of the memories that have it.

Bitmaps are stored by block of 65,536 positions, so adding or erasing a memory costs the same at any size.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import lru_cache
from itertools import pairwise
from zlib import crc32

import apsw
from pyroaring import BitMap64

from ledger.proof.members import read_cues, read_when
from ledger.proof.record import Json
from ledger.search.english import STOP_WORDS
from ledger.search.tokenizer import SYMBOL, index_chunk, split_words, stem
from ledger.search.triggers import WHEN, WHEN_KEY, Action, list_patterns
from ledger.store.tree import IN_LIST, in_list, index_of, log_of

# Prefixes of terms that are not words: a word that is a tag, a word that occurs twice, an import's batch, and a day.
TAG, REPEATED, BATCH, DAY = "\x01", "\x02", "\x03", "\x04"
KEYED, PAST_TURN = "\x08", "\x0e"
"""The term that every keyed value has."""
DAY_MS = 24 * 3600 * 1000

_TERM_BITS = 31
_DAY_KEYS, _START_KEYS = 1 << 40, 1 << 42
_WITH_POSTINGS = "CROSS JOIN blocks b CROSS JOIN postings p ON p.id = b.first + t.id"


def load_bitmap(stored: bytes | int) -> BitMap64:
    try:
        return BitMap64((stored,)) if isinstance(stored, int) else BitMap64.deserialize(stored)
    except (ValueError, TypeError, IndexError, OverflowError) as error:
        raise apsw.CorruptError from error


def _dump_bitmap(bitmap: BitMap64) -> bytes | int:
    return bitmap.min() if len(bitmap) == 1 else bitmap.serialize()


class NewPostings:
    """Gathers the terms of new memories. Chunks of text recur, so each is split into terms once for them all."""

    def __init__(self) -> None:
        self._blocks: defaultdict[int, _Block] = defaultdict(_Block)

    def add(self, pos: int, memory: Json, more_terms: Iterable[str] = ()) -> int:
        """Take the terms of a memory's text, tags, cues and patterns, and return its length in words."""
        block = self._blocks[_block_of(pos)]
        text, terms = memory["content"], list(more_terms)
        for tag in memory["tags"]:
            text += " " + tag
            terms += _list_tag_terms(tag)
        if "cues" in memory:
            text += " " + " ".join(read_cues(memory))
        if "when" in memory:
            terms += [WHEN + pattern for pattern in read_when(memory)]
        for term in terms:
            block.terms[term].append(pos)
        length, chunks = 0, block.chunks
        for chunk in text.split():
            atoms, _, positions = chunks[chunk]
            length += atoms
            positions.append(pos)
        return length

    def write(self, db: apsw.Connection) -> None:
        for first, block in self._blocks.items():
            postings = block.list_postings()
            ids = _intern(db, postings)
            db.execute("INSERT OR IGNORE INTO blocks VALUES (?)", (first,))
            added = {first + ids[term]: found for term, found in postings.items()}
            stored = dict(iter(db.execute(f"SELECT * FROM postings WHERE id {IN_LIST}", in_list(added))))
            rows = [(id, _extend(stored.get(id), added[id])) for id in sorted(added)]
            db.executemany("INSERT OR REPLACE INTO postings VALUES (?, ?)", rows)


class _Chunks(dict[str, tuple[int, tuple[str, ...], list[int]]]):
    """For each chunk, its length in atoms, its terms, and a position for each time that it occurs."""

    def __missing__(self, chunk: str) -> tuple[int, tuple[str, ...], list[int]]:
        atoms, terms = index_chunk(chunk)
        return self.setdefault(chunk, (atoms, terms, []))


class _Block:
    def __init__(self) -> None:
        self.chunks = _Chunks()
        self.terms: defaultdict[str, list[int]] = defaultdict(list)
        """The terms that are no part of a text."""

    def list_postings(self) -> dict[str, list[int]]:
        """Return each term's positions, in any order and with repeats."""
        postings: defaultdict[str, list[int]] = defaultdict(list)
        for _, terms, positions in self.chunks.values():
            for term in terms:
                postings[term] += positions
        for term, positions in list(postings.items()):
            has_repeats = (
                len(positions) > 1 and term not in STOP_WORDS and len(set(positions)) < len(positions)
            )
            if has_repeats and term.isalnum():
                postings[REPEATED + term] += [
                    one for one, other in pairwise(sorted(positions)) if one == other
                ]
        for term, positions in self.terms.items():
            postings[term] += positions
        return postings


@lru_cache(maxsize=1024)
def _list_tag_terms(tag: str) -> tuple[str, ...]:
    """Return the term for a tag of one word."""
    chunks = tag.split()
    return tuple(TAG + term for term in index_chunk(chunks[0])[1][:1]) if len(chunks) == 1 else ()


def _extend(stored: bytes | int | None, positions: list[int]) -> bytes | int:
    if stored is None and len(positions) == 1:
        return positions[0]
    bitmap = BitMap64() if stored is None else load_bitmap(stored)
    bitmap.update(positions)
    return _dump_bitmap(bitmap)


def _block_of(pos: int) -> int:
    return (log_of(pos) << 16 | index_of(pos) >> 16) << _TERM_BITS


def _key(term: str) -> int:
    """Return a hash of the term's stem. Days are above all hashes, and in order."""
    if term[0] == WHEN and term[1:]:
        return WHEN_KEY
    return _DAY_KEYS + int(term[1:]) if term[0] == DAY and term[1:] else crc32(stem(term).encode())


def _start_key(term: str) -> int | None:
    """Return a word's second key, which orders it by its first two letters."""
    return _START_KEYS | ord(term[0]) << 21 | ord(term[1]) if len(term) > 2 and term.isalpha() else None


def _intern(db: apsw.Connection, terms: Collection[str]) -> dict[str, int]:
    keys = {term: _key(term) for term in terms}
    known = f"SELECT t.word, t.id FROM stems s JOIN terms t ON t.id = s.term WHERE s.key {IN_LIST}"
    ids: dict[str, int] = dict(iter(db.execute(known, in_list(keys.values()))))
    first = db.execute("SELECT ifnull(max(id), 0) + 1 FROM terms").get
    new = list(enumerate(sorted(keys.keys() - ids.keys()), first))
    db.executemany("INSERT INTO terms VALUES (?, ?)", new)
    rows = [(key, id) for id, term in new for key in (keys[term], _start_key(term)) if key is not None]
    db.executemany("INSERT INTO stems VALUES (?, ?)", sorted(rows))
    return ids | {term: id for id, term in new}


def remove(db: apsw.Connection, positions: Collection[int]) -> None:
    """Remove these memories, and the terms that only they had. Their text is gone, so whole blocks are searched."""
    gone, orphans = BitMap64(positions), set()
    for first in set(map(_block_of, positions)):
        rows = db.execute(
            "SELECT * FROM postings WHERE id > ?1 AND id <= ?2", (first, first | (1 << _TERM_BITS) - 1)
        )
        for id, rest in [
            (id, found - gone) for id, blob in rows if gone.intersect(found := load_bitmap(blob))
        ]:
            if rest:
                db.execute("UPDATE postings SET bitmap = ? WHERE id = ?", (_dump_bitmap(rest), id))
            else:
                db.execute("DELETE FROM postings WHERE id = ?", (id,))
                orphans.add(id - first)
    sql = (
        f"SELECT * FROM terms t WHERE id {IN_LIST} AND NOT EXISTS (SELECT 1 FROM (SELECT 1) {_WITH_POSTINGS})"
    )
    for id, term in list(db.execute(sql, in_list(orphans))):
        db.execute("DELETE FROM stems WHERE key IN (?, ?) AND term = ?", (_key(term), _start_key(term), id))
        db.execute("UPDATE terms SET word = ? WHERE id = ?", (" " * len(term.encode()), id))


def read(db: apsw.Connection, terms: Iterable[str]) -> dict[str, BitMap64]:
    """Return the postings of each term, including those of the other words that have its stem."""
    stems = {term: stem(term) for term in terms}
    found = {each: BitMap64() for each in stems.values()}
    sql = f"SELECT t.word, p.bitmap FROM stems s CROSS JOIN terms t ON t.id = s.term {_WITH_POSTINGS}"
    for word, blob in db.execute(
        f"{sql} WHERE s.key {IN_LIST}", in_list(crc32(each.encode()) for each in found)
    ):
        if (postings := found.get(stems.get(word) or stem(word))) is not None:  # keys can collide
            postings |= load_bitmap(blob)
    return {term: found[each] for term, each in stems.items()}


def find_triggered(db: apsw.Connection, action: Action) -> BitMap64:
    """Return the memories that have a `when` pattern which matches."""
    terms = in_list(id for id, pattern in list_patterns(db) if action.matches(pattern))
    rows = db.execute(f"SELECT p.bitmap FROM terms t {_WITH_POSTINGS} WHERE t.id {IN_LIST}", terms)
    return BitMap64().union(BitMap64(), *(load_bitmap(blob) for (blob,) in rows))


def find_substring(db: apsw.Connection, needle: str) -> BitMap64 | None:
    """Return at least the memories whose text or tags contain the needle, or None if that could be any."""
    atoms = {atom for chunk in needle[:200].split() for word in split_words(chunk) for atom in word}
    found = None
    for part in sorted(atoms or set(SYMBOL.findall(needle)), key=lambda part: (-len(part), part))[:3]:
        rows = db.execute(f"SELECT p.bitmap FROM terms t {_WITH_POSTINGS} WHERE instr(t.word, ?)", (part,))
        having = BitMap64.union(BitMap64(), *(load_bitmap(blob) for (blob,) in rows))
        if not (found := having if found is None else found & having):
            break
    return found


def find_quoting(db: apsw.Connection, quote: str) -> BitMap64 | None:
    """Like `find_substring`, where case counts. The quote's inner words are then whole, so no term is scanned."""
    inner = {atom for chunk in quote[:200].split()[1:-1] for word in split_words(chunk) for atom in word}
    if len(inner - STOP_WORDS) < 2:
        return find_substring(db, quote)
    return BitMap64.intersection(*read(db, inner - STOP_WORDS).values())


def read_hidden(db: apsw.Connection) -> BitMap64:
    """Return the memories of an unfinished import, which the postings include."""
    batch = db.execute("SELECT hidden FROM meta WHERE hidden_memories").get
    return read(db, [f"{BATCH}{batch}"]).popitem()[1] if batch else BitMap64()


def read_period(db: apsw.Connection, start: int, end: int) -> BitMap64:
    """Return the memories from a half-open range of milliseconds."""
    first, last = -(-start // DAY_MS), end // DAY_MS
    sql = "SELECT p.bitmap FROM stems s CROSS JOIN blocks b CROSS JOIN postings p ON p.id = b.first + s.term"
    days = db.execute(f"{sql} WHERE s.key >= ? AND s.key < ?", (_DAY_KEYS + first, _DAY_KEYS + last))
    found = BitMap64().union(BitMap64(), *(load_bitmap(blob) for (blob,) in days))
    for rest in ((start, min(first * DAY_MS, end)), (max(last * DAY_MS, start), end)):
        if rest[0] < rest[1]:
            found.update(
                [pos for (pos,) in db.execute("SELECT pos FROM all_memories WHERE at >= ? AND at < ?", rest)]
            )
    return found


def list_words(db: apsw.Connection, start: str, lengths: range) -> list[str]:
    """Return the indexed words that begin with these letters."""
    first = _START_KEYS | ord(start[0]) << 21 | (ord(start[1]) if start[1:] else 0)
    rows = db.execute(
        "SELECT t.word FROM stems s CROSS JOIN terms t ON t.id = s.term WHERE s.key BETWEEN ? AND ?"
        " AND instr(t.word, ?) = 1 AND length(t.word) BETWEEN ? AND ?",
        (first, first if start[1:] else first | (1 << 21) - 1, start, lengths.start, lengths.stop - 1),
    )
    return [word for (word,) in rows]
