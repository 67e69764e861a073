"""The memories that one search is about: the saved facts, the past turns, or the keyed values under one prefix.

All share one inverted index. Each term's postings are cut down to the corpus before they are counted, so the words
of one corpus change no score in another. The one exception is `spelled_right`.
"""

from collections.abc import Iterable

import apsw
from pyroaring import BitMap64

from ledger.search import fulltext
from ledger.store.index.versions import select_under

_COMMON = 100


class Corpus:
    def __init__(self, db: apsw.Connection, prefix: str | None = None, *, of_turns: bool = False) -> None:
        self.db = db
        hidden = fulltext.read_hidden(db)
        self.only: BitMap64 | None = None
        """The keyed values or the past turns that it has."""
        self.without = BitMap64()
        """For the saved facts, the memories that it lacks."""
        self.spelled_right: set[str] = set()
        """With a prefix, the terms read so far that are too common in the store to be typos.

        A prefix lacks most words, and to seek a correction for each would be a quarter of a search's time.
        """
        self._has_prefix = prefix is not None
        if of_turns:
            self.only = read_turns(db) - hidden
            self.size: int = len(self.only)
        elif prefix is None:
            others = BitMap64().union(*fulltext.read(db, [fulltext.KEYED, fulltext.PAST_TURN]).values())
            self.without = others | hidden
            self.size = db.execute("SELECT memories FROM meta").get - len(others - hidden)
        else:
            under = (
                BitMap64(pos for (pos,) in db.execute(*select_under(prefix))) if prefix else _read_keyed(db)
            )
            self.only = under - hidden
            self.size = len(self.only)

    def leave_out(self, positions: Iterable[int]) -> None:
        """Take some of the saved facts out of it."""
        if leaving := BitMap64(positions):
            self.without |= leaving
            self.size -= len(leaving)

    def read(self, terms: Iterable[str]) -> dict[str, BitMap64]:
        found = fulltext.read(self.db, terms)
        if self._has_prefix:
            self.spelled_right.update(term for term, postings in found.items() if len(postings) >= _COMMON)
        return {term: self.keep(postings) for term, postings in found.items()}

    def keep(self, postings: BitMap64) -> BitMap64:
        if self.only is not None:
            return postings & self.only
        return postings - self.without if self.without else postings


def read_turns(db: apsw.Connection) -> BitMap64:
    return fulltext.read(db, [fulltext.PAST_TURN])[fulltext.PAST_TURN]


def _read_keyed(db: apsw.Connection) -> BitMap64:
    return fulltext.read(db, [fulltext.KEYED])[fulltext.KEYED]
